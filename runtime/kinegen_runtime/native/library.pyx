"""A robot's kernels: their compiled functions, joined to their descriptions."""

cimport cython
cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.limits cimport INT_MAX

from kinegen_runtime.native.arrays cimport data
from kinegen_runtime.native.c_core cimport (
    KINEGEN_MOST_LANES, KINEGEN_TABLE_VERSION, kinegen_host_load
)

import numpy as np

from kinegen_runtime.errors import BuildError
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.coordinates import Coordinates
from kinegen_runtime.package.signature import Role

cnp.import_array()

# Below both this scratch size and this operation count, a call takes well under a second. The count
# alone is not enough, since it takes a loop of variable length as one iteration.
cdef Py_ssize_t SMALL_WORK = 10_000, FEW_OPERATIONS = 1_000_000


@cython.final
cdef class Kernel:
    def __init__(self, description, manifest, coordinates):
        cdef int i
        self.description, self.name, self.coordinates = description, description.name, coordinates
        self.title = self.name
        if description.family in ("function", "function_derivatives"):
            kind = "the function" if description.family == "function" else "the derivatives of"
            self.title = f'{kind} "{manifest.functions[description.variant[0]].name}"'
        no_arrays = Role.BODY, Role.LOADS, Role.TARGETS, Role.SPHERES
        arrays = [p for p in description.parameters if p.role not in no_arrays]
        dimensions = max([len(parameter.for_targets(0).shape) for parameter in arrays])
        if len(arrays) > KINEGEN_MOST_ARRAYS or dimensions > MOST_OWN_DIMENSIONS:
            raise BuildError(
                f"the kernel {self.name} needs a newer kinegen: this one takes "
                f"{KINEGEN_MOST_ARRAYS} arrays of up to {MOST_OWN_DIMENSIONS} dimensions"
            )
        self.destinations = {part.name: (0, part.start) for part in manifest.settings}
        for i, parameter in enumerate(arrays):
            self.core.sizes[i] = parameter.for_targets(0).size
            self.core.holds_positions[i] = parameter.role == Role.POSITION
            if parameter.is_output:
                describe(self.outputs + self.output_count, i, parameter)
                self.output_count += 1
                continue
            self.destinations[parameter.name] = i, 0
            if parameter.is_argument:
                describe(self.arguments + self.argument_count, i, parameter)
                self.argument_count += 1
            elif parameter.role == Role.OFFSET:
                self.offset_name, self.offset_array = parameter.name, i
        self.earlier_results = [None] * (2 * self.output_count)
        self.argument_names = tuple([self.label_of(x) for x in description.arguments])
        self.core.array_count, self.core.first_output = len(arrays), len(arrays) - self.output_count
        self.core.work, self.core.operations = description.work, description.operations
        # A step feeds its results back into itself, so they can outgrow any ordinary input.
        is_step = description.takes(Role.DURATION)
        self.core.needs_result_check = description.needs_result_check or is_step or manifest.float32
        self.core.is_float32 = manifest.float32
        self.quaternion_starts = np.array(coordinates.quaternion_starts, dtype=np.intc)
        self.core.quaternion_starts = <int *>data(self.quaternion_starts)
        self.core.quaternion_count = len(self.quaternion_starts)
        self.may_be_slow = self.core.work > SMALL_WORK or self.core.operations > FEW_OPERATIONS

    def label_of(self, argument):
        """What messages call it. That leads to its array too, unless a setting has the name."""
        place = self.destinations[argument.name]
        is_free = argument.label and self.destinations.setdefault(argument.label, place) == place
        return argument.label if is_free else argument.name

    cdef Kernel listing(self, bytes target_ids):
        """The kernel with a list of targets built in, and a row for each in its outputs."""
        cdef Kernel other = self.latest
        if other is not None and other.target_ids == target_ids:
            return other
        cdef Py_ssize_t i, j, count = len(target_ids) // sizeof(int)
        cdef Slot *slot
        other = self.copy()
        other.target_ids = target_ids
        other.core.targets, other.core.target_count = <const int *><const char *>target_ids, count
        for i in range(self.output_count):
            slot = other.outputs + i
            if slot.is_per_target:
                slot.shape[0] = slot.size = count
                for j in range(1, slot.ndim):
                    slot.size *= slot.shape[j]
                if slot.size > INT_MAX:
                    raise ValueError(f"{count} targets are too many for one call")
                other.core.sizes[slot.array] = slot.size
        self.latest = other
        return other

    cdef Kernel among(self, object spheres):
        """The kernel with the tree of a `Spheres` built in."""
        tree = spheres._in_precision(self.core.is_float32)
        cdef Kernel other = self.latest
        if other is None or other.spheres is not tree:
            self.latest = other = self.copy()
            other.spheres, other.core.spheres = tree, data(tree)
        return other

    cdef Kernel keeping(self, list is_kept):
        """The kernel with only some of its outputs, by a boolean for each."""
        cdef Kernel other = self.copy()
        cdef int i
        other.output_count, dropped = 0, []
        for i in range(self.output_count):
            if is_kept[i]:
                other.outputs[other.output_count] = self.outputs[i]
                other.output_count += 1
            else:
                dropped.append((self.outputs[i].array, np.empty(self.outputs[i].size)))
        other.dropped = dropped or None
        return other

    cdef Kernel copy(self):
        cdef Kernel other = Kernel.__new__(Kernel)
        other.description, other.name, other.core = self.description, self.name, self.core
        other.coordinates, other.quaternion_starts = self.coordinates, self.quaternion_starts
        other.arguments, other.argument_count = self.arguments, self.argument_count
        other.outputs, other.output_count = self.outputs, self.output_count
        other.argument_names, other.destinations = self.argument_names, self.destinations
        other.offset_name, other.offset_array = self.offset_name, self.offset_array
        other.may_be_slow, other.title = self.may_be_slow, self.title
        other.earlier_results = [None] * (2 * self.output_count)
        return other

    cpdef object error(self, int status, str subject=None, str where=""):
        """The exception for a status. `subject` is the input at fault, if there is one."""
        if status < Status.SINGULAR:
            subject = subject or self.title
            if self.core.is_float32 and status in (Status.NOT_FINITE, Status.OVERFLOW):
                subject += " in float32"
            return Status(status).error(subject, where)
        joint = self.coordinates.owners[status - Status.SINGULAR]
        error = Status.SINGULAR.error(f'joint "{joint}"' if joint else "the floating base", where)
        error.status = status
        return error


cdef int describe(Slot *slot, int array, object parameter) except -1:
    slot.is_per_target, parameter = parameter.is_per_target, parameter.for_targets(0)
    slot.array, slot.size, slot.ndim = array, parameter.size, len(parameter.shape)
    for i, length in enumerate(parameter.shape):
        slot.shape[i] = length
    return 0


@cython.final
cdef class Library:
    """What a robot shares with its forks."""

    def __cinit__(self, source):
        self.source, self.manifest, self.kernels = source, source.manifest, {}
        self.optimizers = {}
        self.targets, self.coordinates = Targets(self.manifest), Coordinates(self.manifest.joints)
        self.load([kernel.name for kernel in self.manifest.kernels])

    def __contains__(self, name):
        return name in self.kernels or name in self.source

    @property
    def loaded(self):
        return [kernel.description for kernel in list(self.kernels.values())]

    cpdef Kernel kernel(self, str name):
        """It is compiled now if it has to be."""
        kernel = self.kernels.get(name)
        if kernel is None:
            self.load([name])
            kernel = self.kernels[name]
        return <Kernel>kernel

    def load(self, names):
        if missing := [name for name in names if name not in self.kernels]:
            for description, table, place in self.source.load(missing):
                self.add(description, table_at(table), place)

    cdef add(self, description, const kinegen_table *table, int place):
        name = self.manifest.name
        if table.version > KINEGEN_TABLE_VERSION or table.lane_count > KINEGEN_MOST_LANES:
            raise BuildError(f'the package of robot "{name}" needs a newer kinegen')
        if table.content.decode() != self.manifest.content or place >= table.count:
            raise BuildError(f'the manifest of robot "{name}" is not that of its kernels')
        cdef Kernel kernel = Kernel(description, self.manifest, self.coordinates)
        kernel.core.single, kernel.core.lanes = table.functions[place], table.lane_functions[place]
        kernel.core.lane_count = table.lane_count
        cdef Py_ssize_t inputs = sum([kernel.core.sizes[k] for k in range(kernel.core.first_output)])
        self.reserve(kernel.core.work, inputs)
        self.kernels.setdefault(kernel.name, kernel)

    cdef reserve(self, Py_ssize_t work, Py_ssize_t inputs):
        """Grow the memory of single calls. `np.empty` may let another thread run meanwhile."""
        inputs += MOST_NARROWED_LOADS * sizeof(kinegen_host_load) // sizeof(double)
        while work > self.work_size or inputs > self.input_size:
            work, inputs = max(work, self.work_size), max(inputs, self.input_size)
            memory = np.empty(work + inputs + 8)
            if work >= self.work_size and inputs >= self.input_size:
                self.work = <double *>((<size_t>data(memory) + 63) & ~<size_t>63)  # A cache line.
                self.input_copies = self.work + work
                self.work_size, self.input_size, self.memory = work, inputs, memory


cdef const kinegen_table *table_at(object table) except NULL:
    if isinstance(table, int):
        return <const kinegen_table *><size_t>table
    return <const kinegen_table *>PyCapsule_GetPointer(table, "kinegen.table")
