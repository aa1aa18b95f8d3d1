# A package's kernels, as its manifest describes them.

cdef enum:
    MOST_ARRAYS = 16, MOST_DIMENSIONS = 64
    # In the settings, first-order states follow gravity and the base's pose.
    AUX_START = 15

cdef struct Slot:
    Py_ssize_t size
    int ndim
    cnp.npy_intp shape[4]
    bint is_position


@cython.final
cdef class Kernel:
    """Its arrays are the settings, the inputs, a frame's offset if it has one, and the outputs."""

    cdef str name
    cdef list input_names, output_names
    cdef kinegen_function single, lanes
    cdef Slot inputs[MOST_ARRAYS]
    cdef Slot outputs[MOST_ARRAYS]
    cdef int input_count, output_count, first_output
    cdef bint takes_frame
    # Whether moderate inputs can give a result that is not finite.
    cdef bint is_partial
    cdef Py_ssize_t work, operations

    def __cinit__(self, record):
        cdef Slot *slot
        self.name, self.work, self.operations = record["name"], record["work"], record["operations"]
        self.is_partial = record.get("partial", False)
        self.input_names, self.output_names = [], []
        for name, kind, shape in record["parameters"][1:]:
            if name == "offset":
                self.takes_frame = True
                continue
            if kind == "input":
                slot = self.inputs + self.input_count
                self.input_count += 1
                self.input_names.append(name)
            elif kind == "output":
                slot = self.outputs + self.output_count
                self.output_count += 1
                self.output_names.append(name)
            else:
                continue
            slot.size, slot.ndim = math.prod(shape), len(shape)
            slot.is_position = name in ("q", "q0", "q1")
            for i, length in enumerate(shape):
                slot.shape[i] = length
        self.first_output = 1 + self.input_count + self.takes_frame


@cython.final
cdef class Library:
    """What a robot shares with its forks."""

    cdef object package, coordinates
    cdef Targets targets
    cdef dict kernels
    cdef int lane_count, quaternion_count
    cdef Py_ssize_t setting_count
    cdef object quaternion_memory, single_memory
    cdef int *quaternion_starts
    # For single calls, which hold the GIL from the first write here to the last read.
    cdef double *work
    cdef double *input_copies

    def __cinit__(self, package):
        cdef const kinegen_table *table = <const kinegen_table *>PyCapsule_GetPointer(
            package.module.table, "kinegen.table"
        )
        cdef Kernel kernel
        cdef Py_ssize_t work = 0, inputs = 0
        cdef int i, k
        manifest = package.manifest
        if table.version > KINEGEN_TABLE_VERSION:
            raise BuildError(f"the package at {package.location} needs a newer kinegen")
        if table.content.decode() != manifest["content"] or table.count != len(manifest["kernels"]):
            raise BuildError(f"the manifest at {package.location} is not that of its kernels")
        self.package, self.targets = package, Targets(manifest)
        self.coordinates = Coordinates(manifest["joints"])
        self.lane_count, self.setting_count = table.lane_count, len(manifest["settings"])
        self.kernels = {}
        for i, record in enumerate(manifest["kernels"]):
            self.kernels[record["name"]] = kernel = Kernel(record)
            kernel.single, kernel.lanes = table.functions[i], table.lane_functions[i]
            work = max(work, kernel.work)
            inputs = max(inputs, sum([kernel.inputs[k].size for k in range(kernel.input_count)]))
        self.single_memory = np.empty(work + inputs + 8)
        self.work = aligned(data(self.single_memory))
        self.input_copies = self.work + work
        self.quaternion_memory = np.array(self.coordinates.quaternion_starts, dtype=np.intc)
        self.quaternion_starts = <int *>data(self.quaternion_memory)
        self.quaternion_count = len(self.quaternion_memory)

    cdef inline bint has_zero_quaternion(self, const double *q, int width) noexcept nogil:
        """In any of `width` lanes."""
        cdef int n, lane
        cdef const double *v
        for n in range(self.quaternion_count):
            for lane in range(width):
                v = q + self.quaternion_starts[n] * width + lane
                if not ZERO_QUATERNION <= (
                    v[0] * v[0] + v[width] * v[width] + v[2 * width] * v[2 * width]
                    + v[3 * width] * v[3 * width]
                ) <= HUGE_QUATERNION:
                    return True
        return False

    cdef object error(self, int status, str subject, str where=""):
        """The exception for a status. `subject` is the input at fault, or else the kernel."""
        if status == KINEGEN_NOT_FINITE:
            return ValueError(f"{where}{subject} must be finite, but holds NaN or infinity")
        if status == KINEGEN_ZERO_QUATERNION:
            return ValueError(
                f"{where}{subject} holds a zero quaternion, or one too large to normalise. "
                "No rotation is (0, 0, 0, 1), as in robot.neutral()"
            )
        if status == KINEGEN_MASSLESS:
            return SolverError(f"{where}the robot has no mass, so it has no centre of mass")
        if status == KINEGEN_NOT_ASSEMBLED:
            return SolverError(
                f"{where}no state nearby satisfies the constraints: they conflict, the step was "
                "too long, or an angle that one of them uses has wrapped at ±π"
            )
        if status >= KINEGEN_SINGULAR:
            name = self.coordinates.owners[status - KINEGEN_SINGULAR]
            joint = f'joint "{name}"' if name else "the floating base"
            return SolverError(
                f"{where}the mass matrix is singular at {joint}: it moves no inertia that other "
                "joints do not. Give its links mass and inertia, add armature, or lock it"
            )
        return SolverError(
            f"{where}the result of {subject} is not finite: an input is too large, "
            "or a formula is undefined there"
        )


cdef inline double *aligned(double *memory) noexcept nogil:
    """The next address that suits the widest vector."""
    return <double *>((<size_t>memory + 63) & ~<size_t>63)
