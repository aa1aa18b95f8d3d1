"""Single calls. Batch axes, huge or non-finite inputs and slow kernels go to `run_batch`."""

cimport numpy as cnp
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF
from cpython.sequence cimport PySequence_Fast_ITEMS
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.math cimport INFINITY
from libc.string cimport memcpy

from kinegen_runtime.native cimport c_core as c
from kinegen_runtime.native.arrays cimport (
    as_rows, checked_out, data, holds_float32, is_abandoned, new_array, new_result, out_tuple,
    plain_floats, plain_vector, refuse_shared,
)
from kinegen_runtime.native.batch cimport run_batch
from kinegen_runtime.native.library cimport MOST_NARROWED_LOADS, Slot
from kinegen_runtime.native.load_buffer cimport LoadBuffer, packed
from kinegen_runtime.native.poses cimport matrix_of, pose_of
from kinegen_runtime.native.targets cimport Place

from kinegen_runtime.native.arguments import ONE_TOOL
from kinegen_runtime.native.arrays import one_per_row
from kinegen_runtime.native.broadcasting import refuse_ambiguous
from kinegen_runtime.native.distance import Distance
from kinegen_runtime.native.whole_body import WholeBodyTerms
from kinegen_runtime.package.integrators import COMPILED
from kinegen_runtime.package.own_step import own_method

cnp.import_array()

cdef extern from "Python.h":
    object PyType_GenericAlloc(PyTypeObject *kind, Py_ssize_t count)

cdef object DEFAULT_TIME = 0
# A result of more numbers is not kept for another call: its allocation is negligible.
cdef Py_ssize_t LARGEST_KEPT = 16_384
cdef type TERMS = WholeBodyTerms, DISTANCE = Distance
cdef object NO_MARGIN = one_per_row(0.0, "margin")
cdef dict STEPS = {method: f"step_{method}" for method in COMPILED}
cdef object last_number = one_per_row(0.0, "dt")
cdef int POSES = WholeBodyTerms._fields.index("poses")


cdef class Core:
    """The part of a `Robot` for which a Python method would cost as much as the kernel does."""

    def _open(self, Library library not None, settings):
        self._library, self._settings = library, settings
        self._parameter_table = ParameterTable(library.manifest)
        self.position_count = len(library.coordinates.neutral)
        self.generalized_count = len(library.coordinates.owners)

    @property
    def _settings(self):
        return self.settings

    @_settings.setter
    def _settings(self, Settings settings not None):
        shared = None if settings.by_row else settings.values
        self.settings, self.shared_settings = settings, shared

    def fork(self):
        """The same model with a copy of the settings. It accepts this robot's load buffers."""
        cdef Core other = Core.__new__(type(self))
        other._library, other._parameter_table = self._library, self._parameter_table
        other.position_count, other.generalized_count = self.position_count, self.generalized_count
        other.settings, other.shared_settings = self.settings, self.shared_settings
        return other

    def _call(
        self, str name, tuple arguments, parameters=None, out=None, loads=None, aux=None, time=0
    ):
        """Any kernel that takes no target."""
        cdef Kernel kernel = checked_kernel(self, name, arguments, False)
        own = changed(self, parameters, aux, time)
        return run(self, kernel, PySequence_Fast_ITEMS(arguments), NULL, loads, own, out)

    def _call_at(
        self, str name, tuple arguments, target, tool, parameters, out, loads=None, aux=None, time=0
    ):
        """Any kernel that takes one target."""
        cdef Place tool_place
        cdef const Place *place = self._library.targets.place(target, tool, &tool_place)
        cdef Kernel kernel = checked_kernel(self, name, arguments, True)
        own = changed(self, parameters, aux, time)
        return run(self, kernel, PySequence_Fast_ITEMS(arguments), place, loads, own, out)

    def _call_listing(self, str name, tuple arguments, targets, parameters, out, loads=None):
        """Any kernel that takes a list of targets."""
        cdef Kernel kernel = checked_kernel(self, name, arguments, False)
        kernel = kernel.listing(self._library.targets.listed(targets))
        own = changed(self, parameters)
        return run(self, kernel, PySequence_Fast_ITEMS(arguments), NULL, loads, own, out)

    def _call_among(self, str name, tuple arguments, spheres, parameters=None, out=None):
        """Any kernel that takes a `Spheres`."""
        cdef Kernel kernel = checked_kernel(self, name, arguments, False).among(spheres)
        own = changed(self, parameters)
        return run(self, kernel, PySequence_Fast_ITEMS(arguments), NULL, None, own, out)

    def integrate(self, q, dq, *, parameters=None, out=None):
        """q moved by the tangent vector dq. A rotation becomes exp(dθ)·R, for dθ in world axes."""
        if self.integrate_kernel is None:
            self.integrate_kernel = self._library.kernel("integrate")
        own = changed(self, parameters)
        return run_with(self, self.integrate_kernel, q, dq, None, NULL, None, own, out)

    def forward_kinematics(self, q, target, *, tool=None, parameters=None, out=None):
        """The target's `Pose` in the world. A list of T targets gives a matrix of (T, 4, 4)."""
        if type(target) is list or not isinstance(target, (str, int)) and hasattr(target, "__iter__"):
            return listed_poses(self, q, target, tool, parameters, out)
        cdef Place tool_place
        cdef const Place *place = self._library.targets.place(target, tool, &tool_place)
        out = matrix_of(out)
        if self.pose_kernel is None:
            self.pose_kernel = self._library.kernel("forward_kinematics")
        own = changed(self, parameters)
        return pose_of(run_with(self, self.pose_kernel, q, None, None, place, None, own, out))

    def jacobian(self, q, target, *, tool=None, parameters=None, out=None):
        """The (6, G) matrix from qd to the target's angular and linear velocity, in world axes."""
        cdef Place tool_place
        cdef const Place *place = self._library.targets.place(target, tool, &tool_place)
        if self.jacobian_kernel is None:
            self.jacobian_kernel = self._library.kernel("jacobian")
        own = changed(self, parameters)
        return run_with(self, self.jacobian_kernel, q, None, None, place, None, own, out)

    def mass_matrix(self, q, *, parameters=None, out=None):
        """The symmetric joint-space inertia M, armature included: (G, G)."""
        if self.mass_kernel is None:
            self.mass_kernel = self._library.kernel("mass_matrix")
        own = changed(self, parameters)
        return run_with(self, self.mass_kernel, q, None, None, NULL, None, own, out)

    def gravity(self, q, loads=None, *, aux=None, time=0, parameters=None, out=None):
        """The efforts that hold the robot still: (G,).

        A `Load` resists, and adds to them. A `Force` or `Torque` is applied, and subtracts Jᵀf.
        """
        own = changed(self, parameters, aux, time)
        if self.gravity_kernel is None:
            self.gravity_kernel = self._library.kernel("gravity")
        return run_with(self, self.gravity_kernel, q, None, None, NULL, loads, own, out)

    def inverse_dynamics(
        self, q, qd, qdd, loads=None, *, aux=None, time=0, parameters=None, out=None
    ):
        """The efforts that give the accelerations qdd: (G,). Loads count as in `gravity`."""
        own = changed(self, parameters, aux, time)
        if self.inverse_dynamics_kernel is None:
            self.inverse_dynamics_kernel = self._library.kernel("inverse_dynamics")
        return run_with(self, self.inverse_dynamics_kernel, q, qd, qdd, NULL, loads, own, out)

    def forward_dynamics(
        self, q, qd, forces, loads=None, *, aux=None, time=0, parameters=None, out=None
    ):
        """The accelerations that the efforts `forces` cause: (G,). It undoes `inverse_dynamics`.

        Raises `SolverError`, naming the joint, if the mass matrix is singular.
        """
        own = changed(self, parameters, aux, time)
        if self.forward_dynamics_kernel is None:
            self.forward_dynamics_kernel = self._library.kernel("forward_dynamics")
        return run_with(self, self.forward_dynamics_kernel, q, qd, forces, NULL, loads, own, out)

    def inverse_dynamics_derivatives(
        self, q, qd, qdd, loads=None, *, aux=None, time=0, parameters=None, out=None
    ):
        """The derivatives of the efforts by q, qd and qdd: each (G, G), and the last is M."""
        cdef Kernel kernel = self._library.kernel("inverse_dynamics_derivatives")
        own = changed(self, parameters, aux, time)
        return run_with(self, kernel, q, qd, qdd, NULL, loads, own, out)

    def forward_dynamics_derivatives(
        self, q, qd, forces, loads=None, *, aux=None, time=0, parameters=None, out=None
    ):
        """The derivatives of `forward_dynamics` by q, qd and forces: each (G, G)."""
        cdef Kernel kernel = self._library.kernel("forward_dynamics_derivatives")
        own = changed(self, parameters, aux, time)
        return run_with(self, kernel, q, qd, forces, NULL, loads, own, out)

    def contact_dynamics(
        self, q, qd, forces, active, loads=None, *, aux=None, time=0, parameters=None, out=None
    ):
        """The accelerations (G,) while the `active` contacts hold, and the wrenches (C, 6).

        A wrench is what the ground applies at the target's origin, in world axes. Where contacts
        are redundant, the wrenches are the least that will do.
        """
        cdef Kernel kernel = self._library.kernel("contact_dynamics")
        cdef PyObject *given[4]
        active = flags_as_numbers(active)
        given[:] = [<PyObject *>q, <PyObject *>qd, <PyObject *>forces, <PyObject *>active]
        own = changed(self, parameters, aux, time)
        return run(self, kernel, given, NULL, loads, own, out)

    def step(
        self, q, qd, forces, dt, loads=None, *, controls=None, active=None, method="auto", aux=None,
        time=0, parameters=None, out=None,
    ):
        """The state (q, qd) after one step of `simulate`, with aux as a third if there is any.

        `forces` and `controls` are held over it, and None stands for zeros. The rigid contacts that
        are `active` hold, after an inelastic impact if they are moving.
        """
        cdef Kernel kernel = loaded_step(self, method)
        cdef PyObject *given[5]
        is_plain = kernel is not None and type(dt) is float and active is None and out is None
        if not is_plain or forces is None or kernel.argument_count != 4 + (controls is not None):
            held = forces, controls, active
            return self._step(q, qd, held, dt, loads, method, aux, time, parameters, out)
        duration = one_number(dt)
        given[:4] = [<PyObject *>q, <PyObject *>qd, <PyObject *>forces, <PyObject *>controls]
        given[kernel.argument_count - 1] = <PyObject *>duration
        own = changed(self, parameters, aux, time)
        cdef tuple state = run(self, kernel, given, NULL, loads, own, None)
        return state if kernel.outputs[2].size else state[:2]

    def whole_body_terms(
        self, q, qd, targets, loads=None, *, aux=None, time=0, parameters=None, out=None
    ):
        """All that a whole-body controller needs for a list of targets, as `WholeBodyTerms`.

        `out` may be the result of an earlier call.
        """
        cdef Kernel kernel = self._library.kernel("whole_body_terms")
        kernel = kernel.listing(self._library.targets.listed(targets))
        if isinstance(out, (tuple, list)):
            out = [matrix_of(array) for array in out]
        own = changed(self, parameters, aux, time)
        return as_terms(run_with(self, kernel, q, qd, None, NULL, loads, own, out))

    def collides(self, q, margin=0.0, *, to=None, spheres=None, mocap=None, parameters=None, out=None):
        """Whether any two shapes are nearer than `margin`: a boolean for each row.

        With `to`, it is whether that happens anywhere on the straight motion from q to there.
        """
        is_zero = type(margin) in (float, int) and margin == 0
        margin = NO_MARGIN if is_zero else one_per_row(margin, "margin")
        if to is not None:
            return self._query("motion_collides", (q, to, margin), mocap, parameters, out, spheres)
        if mocap is not None or out is not None or spheres is not None:
            return self._query("collides", (q, margin), mocap, parameters, out, spheres)
        if self.collides_kernel is None:
            self.collides_kernel = self._library.kernel("collides")
        own = changed(self, parameters)
        flags = run_with(self, self.collides_kernel, q, margin, None, NULL, None, own, None)
        return flags > 0 if (<cnp.ndarray>flags).ndim else entry(flags, 0) > 0

    def distance(self, q, *, spheres=None, mocap=None, parameters=None, out=None):
        """The least signed distance of two shapes, with its gradient, its pair and its points."""
        if mocap is not None or out is not None or spheres is not None:
            return Distance(*self._query("distance", (q,), mocap, parameters, out, spheres))
        if self.distance_kernel is None:
            self.distance_kernel = self._library.kernel("distance")
        own = changed(self, parameters)
        return as_distance(run_with(self, self.distance_kernel, q, None, None, NULL, None, own, None))


cdef class FunctionCore:
    """The calls of a `CompiledFunction`."""

    cdef Core core
    cdef Kernel value_kernel, derivatives_kernel
    cdef int number
    # For each argument, its bound value or None, and its record.
    cdef tuple values, arguments
    # Whether each is a vector, which the kernel takes as it comes.
    cdef bytes are_vectors
    cdef Py_ssize_t free_count
    cdef bint has_scalars, returns_tuple, binds_batch

    def _open(self, Core robot not None, int index, tuple values not None):
        record = robot._library.manifest.functions[index]
        self.core, self.number, self.values, self.arguments = robot, index, values, record.arguments
        self.are_vectors = bytes([len(x.shape) == 1 and x.size != 1 for x in record.arguments])
        self.free_count = sum([value is None for value in values])
        self.binds_batch = any([value is not None and value.ndim > 1 for value in values])
        self.has_scalars, self.returns_tuple = () in record.results, record.returns_tuple

    def __call__(self, *given, **named):
        if self.value_kernel is None:
            self.value_kernel = self.core._library.kernel(f"function_{self.number}")
        has_numbers = self.has_scalars and named.get("out") is None
        results = self.run(self.value_kernel, given, named, self.returns_tuple)
        return with_numbers(results) if has_numbers else results

    def derivatives(self, *given, **named):
        """The derivatives by each argument that is not bound, as a tuple. That by q is in its tangent.

        Each has the result's axes, and then the argument's. A tuple of results counts as one vector.
        """
        if not self.free_count:
            return self._in_order(given, named)
        if self.derivatives_kernel is None:
            kernel = self.core._library.kernel(f"function_derivatives_{self.number}")
            self.derivatives_kernel = (<Kernel>kernel).keeping([x is None for x in self.values])
        return self.run(self.derivatives_kernel, given, named, True)

    cdef object run(self, Kernel kernel, tuple given, dict named, bint as_tuple):
        cdef PyObject *arrays[c.KINEGEN_MOST_ARRAYS]
        cdef Py_ssize_t i, taken = 0
        cdef list converted = None
        cdef bint wraps = as_tuple and kernel.output_count == 1
        own = out = None
        if named:
            own, out = changed(self.core, named.pop("parameters", None)), named.pop("out", None)
            if wraps and isinstance(out, (tuple, list)) and len(out) == 1:
                out = out[0]
        if named or len(given) != self.free_count:
            given = self._in_order(given, named)
        for i in range(len(self.values)):
            value = self.values[i]
            if value is None:
                value, taken = given[taken], taken + 1
                if not (<const char *>self.are_vectors)[i]:
                    value = self.entries_of(i, value)
                    converted = [converted, value]  # This keeps it alive.
            arrays[i] = <PyObject *>value
        if self.binds_batch:
            self.check_bound(kernel, arrays)
        results = run(self.core, kernel, arrays, NULL, None, own, out)
        return (results,) if wraps else results

    cdef int check_bound(self, Kernel kernel, PyObject **arrays) except -1:
        leads = [x.shape[:x.ndim - 1] for x in converted(kernel, arrays)]
        free = [lead for lead, value in zip(leads, self.values) if value is None and len(lead) > 1]
        for argument, lead, value in zip(self.arguments, leads, self.values) if free else ():
            if value is not None:
                refuse_ambiguous(argument.name, lead, free)
        return 0

    cdef object entries_of(self, Py_ssize_t i, object value):
        cdef cnp.npy_intp one = 1
        if not isinstance(value, float) or self.arguments[i].shape:
            return self._entries(self.arguments[i], value)
        array = new_array(1, &one)
        data(array)[0] = value
        return array


cdef object listed_poses(Core robot, q, targets, tool, parameters, out):
    if tool is not None:
        raise TypeError(ONE_TOOL)
    cdef bytes ids = robot._library.targets.listed(targets)
    cdef Kernel kernel = (<Kernel>robot._library.kernel("forward_kinematics_list")).listing(ids)
    own = changed(robot, parameters)
    return pose_of(run_with(robot, kernel, q, None, None, NULL, None, own, matrix_of(out)))


cdef object with_numbers(object results):
    """A result, or a tuple of them, with a float in place of each array of no dimensions."""
    if type(results) is tuple:
        return tuple([with_numbers(result) for result in results])
    return results if (<cnp.ndarray?>results).ndim else float(results)


cdef object one_number(double value):
    """An array of it. The last one is filled again, unless a call is still using that."""
    global last_number
    cdef cnp.npy_intp size = 1
    if not is_abandoned(<PyObject *>last_number, 1, &size, False):
        last_number = new_array(1, &size)
    data(last_number)[0] = value
    return last_number


cdef Kernel loaded_step(Core robot, object method):
    """The kernel of an explicit method, if an earlier call has found that the robot has it."""
    if type(method) is not str:
        return None
    if method == "auto":
        method = own_method(robot._library.manifest)
    return robot._library.kernels.get(STEPS.get(method))


cdef object flags_as_numbers(object flags):
    """NumPy takes a quarter of a kernel's time to convert a few booleans. Anything else passes."""
    if not cnp.PyArray_CheckExact(flags):
        return flags
    cdef cnp.ndarray array = <cnp.ndarray>flags
    if array.ndim != 1 or cnp.PyArray_TYPE(array) != cnp.NPY_BOOL:
        return flags
    numbers = new_array(1, array.shape)
    cdef Py_ssize_t i
    for i in range(array.shape[0]):
        data(numbers)[i] = (<char *>cnp.PyArray_GETPTR1(array, i))[0] != 0
    return numbers


cdef object as_terms(tuple arrays):
    """A named tuple's own constructor runs Python code, which is slow relative to the kernel."""
    poses, terms = pose_of(arrays[POSES]), PyType_GenericAlloc(<PyTypeObject *>TERMS, len(arrays))
    cdef Py_ssize_t i
    for i in range(len(arrays)):
        put(terms, i, poses if i == POSES else arrays[i])
    return terms


cpdef object as_distance(tuple arrays):
    """With integers for the pair, and a float for the distance of a single call."""
    cdef cnp.ndarray distance = arrays[0], ids = arrays[2]
    cdef cnp.ndarray pair = cnp.PyArray_EMPTY(ids.ndim, ids.shape, cnp.NPY_INTP, 0)
    cdef Py_ssize_t i
    for i in range(cnp.PyArray_SIZE(ids)):
        (<cnp.npy_intp *>data(pair))[i] = <cnp.npy_intp>entry(ids, i)
    fields = distance if distance.ndim else entry(distance, 0), arrays[1], pair, arrays[3]
    result = PyType_GenericAlloc(<PyTypeObject *>DISTANCE, len(fields))
    for i in range(len(fields)):
        put(result, i, fields[i])
    return result


cdef inline double entry(object result, Py_ssize_t i) noexcept:
    return (<float *>data(result))[i] if holds_float32(result) else data(result)[i]


cdef inline void put(object new_tuple, Py_ssize_t index, object item) noexcept:
    Py_INCREF(item)
    PyTuple_SET_ITEM(new_tuple, index, item)


cdef Kernel checked_kernel(Core robot, str name, tuple arguments, bint has_target):
    cdef Kernel kernel = robot._library.kernel(name)
    if len(arguments) != kernel.argument_count or has_target != (kernel.offset_name is not None):
        raise TypeError(f"the kernel {name} takes other arguments than these")
    return kernel


cdef inline object changed(Core robot, parameters, aux=None, time=DEFAULT_TIME):
    """The call's own settings, or None if it uses the robot's."""
    if parameters is not None:
        return robot._parameter_table.applied(robot.settings, parameters).for_call(aux, time)
    return None if aux is None and time is DEFAULT_TIME else robot.settings.for_call(aux, time)


cdef inline object run_with(
    Core robot, Kernel kernel, first, second, third, const Place *place, loads, own, out
):
    cdef PyObject *given[3]
    given[0], given[1], given[2] = <PyObject *>first, <PyObject *>second, <PyObject *>third
    return run(robot, kernel, given, place, loads, own, out)


cdef inline object run(
    Core robot, Kernel kernel, PyObject **given, const Place *place, loads, own, out
):
    cdef void *arrays[c.KINEGEN_MOST_ARRAYS]
    cdef LoadBuffer buffer = None
    cdef Slot *slot
    cdef double *vector
    cdef double squares = 0
    cdef bint is_float32 = kernel.core.is_float32
    cdef int i

    settings = robot.shared_settings
    if own is not None:
        settings = None if (<Settings>own).by_row else (<Settings>own).values
    if loads is not None:
        loads = buffer = packed(loads, robot._library.targets)
    for i in range(kernel.argument_count):
        slot = kernel.arguments + i
        arrays[slot.array] = vector = plain_vector(<object>given[i], slot.size)
        if vector == NULL and not (is_float32 and plain_floats(<object>given[i], slot.size)):
            return convert_and_run(robot, kernel, given, place, loads, own, out)
        if is_float32:  # It is checked once it is narrowed.
            continue
        squares += c.sum_of_squares(vector, slot.size)
        if kernel.core.holds_positions[slot.array]:
            if c.kinegen_has_bad_quaternion(&kernel.core, vector, 1):
                squares = INFINITY
    cdef bint is_by_row = settings is None or buffer is not None and buffer.by_row is not None
    if is_by_row or kernel.may_be_slow or not squares < c.KINEGEN_ORDINARY_SQUARES:
        return as_batch(robot, kernel, converted(kernel, given), place, loads, own, out)

    if out is None and kernel.output_count == 1:
        result = fresh_result(kernel, 0, arrays)
    elif out is None:
        result = PyTuple_New(kernel.output_count)
        for i in range(kernel.output_count):
            put(result, i, fresh_result(kernel, i, arrays))
    else:
        result = given_results(kernel, out, arrays)
        if result is None:
            return as_batch(robot, kernel, converted(kernel, given), place, loads, own, out)

    # From here no Python code runs, so no other thread does.
    cdef c.kinegen_call call
    arrays[0] = data(settings)
    if kernel.dropped is not None:
        for i, array in kernel.dropped:
            arrays[i] = data(array)
    call.arrays, call.work, call.load_count = arrays, robot._library.work, 0
    call.targets, call.target_count = kernel.core.targets, kernel.core.target_count
    call.spheres = kernel.core.spheres
    if place != NULL:
        call.body, arrays[kernel.offset_array] = place.body, <void *>place.offset
    if buffer is not None:
        call.loads, call.load_count = buffer.raw, buffer.count
    if is_float32:
        if not narrowed(kernel, given, &call, <float *>robot._library.input_copies):
            return as_batch(robot, kernel, converted(kernel, given), place, loads, own, out)
    elif out is not None:
        copy_arguments(kernel, arrays, robot._library.input_copies)
    cdef int status = kernel.core.single(&call)
    if status == c.KINEGEN_OK and (call.load_count or kernel.core.needs_result_check):
        status = c.kinegen_check_results(&kernel.core, arrays)
        if status != c.KINEGEN_OK and kernel.dropped:  # A batch checks only those that are kept.
            return as_batch(robot, kernel, converted(kernel, given), place, loads, own, out)
    if status != c.KINEGEN_OK:
        raise kernel.error(status)
    return result


cdef inline object fresh_result(Kernel kernel, int number, void **arrays):
    """An array for an output, that nothing else refers to.

    NumPy takes as long to allocate and free one as a small kernel runs, so one that the caller has
    dropped is reused. Two are kept, since a loop holds one result while it asks for the next.
    """
    cdef Slot *slot = kernel.outputs + number
    cdef PyObject *earlier
    cdef int k
    for k in range(2 * number, 2 * number + 2):
        earlier = PyList_GET_ITEM(kernel.earlier_results, k)
        if is_abandoned(earlier, slot.ndim, slot.shape, kernel.core.is_float32):
            arrays[slot.array] = data(<object>earlier)
            return <object>earlier
    array = new_result(slot.ndim, slot.shape, kernel.core.is_float32)
    if slot.size <= LARGEST_KEPT:
        kept = kernel.earlier_results
        kept[2 * number], kept[2 * number + 1] = array, kept[2 * number]
    arrays[slot.array] = data(array)
    return array


cdef object given_results(Kernel kernel, object out, void **arrays):
    """The array, or the tuple of them, for the kernel to write. None if one is not contiguous."""
    cdef list checked = []
    cdef Slot *slot
    cdef int i
    given = out_tuple(out, kernel.output_count)
    for i in range(kernel.output_count):
        slot = kernel.outputs + i
        array = checked_out(given[i], slot.ndim, slot.shape, kernel.core.is_float32)
        if not cnp.PyArray_ISCARRAY(<cnp.ndarray>array):
            return None
        arrays[slot.array] = data(array)
        if kernel.output_count == 1:
            return array
        checked.append(array)
    refuse_shared(checked)
    return tuple(checked)


cdef void copy_arguments(Kernel kernel, void **arrays, double *copies) noexcept:
    """Point the call at copies of its arguments, since `out` may alias one."""
    cdef Slot *slot
    cdef int i
    for i in range(kernel.argument_count):
        slot = kernel.arguments + i
        arrays[slot.array] = memcpy(copies, arrays[slot.array], slot.size * sizeof(double))
        copies += slot.size


cdef bint narrowed(Kernel kernel, PyObject **given, c.kinegen_call *call, float *copies) noexcept:
    """Point a call at copies of its inputs in float32. False if any is huge or not finite."""
    cdef void **arrays = <void **>call.arrays
    cdef float *first = copies
    cdef Py_ssize_t k, size
    cdef int i
    cdef int argument = 0
    for i in range(kernel.core.first_output):
        size = kernel.core.sizes[i]
        if arrays[i] == NULL:  # It is no vector of doubles, so it is an argument in float32.
            while kernel.arguments[argument].array != i:
                argument += 1
            memcpy(copies, data(<object>given[argument]), size * sizeof(float))
        else:
            for k in range(size):
                copies[k] = <float>(<double *>arrays[i])[k]
        if kernel.core.holds_positions[i] and c.kinegen_has_bad_quaternion(&kernel.core, copies, 1):
            return False
        arrays[i] = copies
        copies += size
    if call.load_count > MOST_NARROWED_LOADS:
        return False
    cdef const c.kinegen_host_load *loads = <const c.kinegen_host_load *>call.loads
    c.kinegen_spread_loads(<char *>copies, loads, call.load_count, 1, True)
    call.loads = copies
    return c.kinegen_squares(first, copies - first, True) < c.KINEGEN_ORDINARY_SQUARES


cdef list converted(Kernel kernel, PyObject **given):
    cdef int i
    cdef bint is_float32 = kernel.core.is_float32
    return [
        as_rows(<object>given[i], kernel.argument_names[i], kernel.arguments[i].size, is_float32)
        for i in range(kernel.argument_count)
    ]


cdef object convert_and_run(
    Core robot, Kernel kernel, PyObject **given, const Place *place, loads, own, out
):
    cdef list arguments = converted(kernel, given)
    cdef int i
    for i in range(kernel.argument_count):
        if (<cnp.ndarray>arguments[i]).ndim > 1:
            return as_batch(robot, kernel, arguments, place, loads, own, out)
        arguments[i] = cnp.PyArray_GETCONTIGUOUS(arguments[i])
    return run(robot, kernel, PySequence_Fast_ITEMS(arguments), place, loads, own, out)


cdef object as_batch(
    Core robot, Kernel kernel, list arguments, const Place *place, loads, own, out
):
    settings = robot.settings if own is None else own
    return run_batch(robot._library, kernel, settings, arguments, place, loads, out)
