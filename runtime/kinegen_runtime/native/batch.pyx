"""Describes NumPy's arrays to the C core, which runs a kernel over their rows."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawFree
from libc.string cimport memcpy, memset

from kinegen_runtime.native cimport c_core as c
from kinegen_runtime.native.arrays cimport (
    allocate, as_rows, checked_out, data, holds_float32, new_array, new_result, out_tuple,
    refuse_shared,
)
from kinegen_runtime.native.library cimport MOST_OWN_DIMENSIONS, Slot
from kinegen_runtime.native.load_buffer cimport LoadBuffer

import numpy as np

from kinegen_runtime import threads
from kinegen_runtime.errors import row_label
from kinegen_runtime.native.broadcasting import refuse_ambiguous
from kinegen_runtime.native.load_buffer import HeldLoads
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.signature import Role

cnp.import_array()

cdef enum:
    MOST_DIMENSIONS = 64  # NumPy's own limit.

# Once a batch of a kernel has taken less than this, that kernel is known not to be slow.
cdef double QUICK_SECONDS = 0.05
#: The address of `kinegen_apply`, for a host in C.
APPLY_ADDRESS = <size_t>&c.kinegen_apply


@cython.final
cdef class Batch:
    """A kernel that is bound to its arrays, and can run again when their numbers change.

    `inputs` are arrays by the name of an input or of a setting, with the batch's axes first.
    They and the outputs may be float64 or float32.
    With `step_count` it is a rollout: inputs that are not part of the state have time before their
    last axis, as the outputs do, and a state whose norm exceeds `bound` has diverged.
    If an `earlier` kernel takes all steps but the last, only the input "time" has that axis.
    """

    cdef Kernel kernel, earlier
    cdef LoadBuffer loads
    cdef c.kinegen_batch batch
    cdef c.kinegen_job *job
    cdef c.kinegen_stream *streams
    cdef c.kinegen_carry carries[c.KINEGEN_MOST_ARRAYS]
    cdef cnp.npy_intp shape[MOST_DIMENSIONS + MOST_OWN_DIMENSIONS]
    cdef Py_ssize_t *row_strides
    # Each stream's name for errors, and its array, which must stay alive.
    cdef list names, arrays
    cdef object interruption
    cdef int status
    cdef c.kinegen_failure failure

    def __init__(
        self, Kernel kernel, settings, dict inputs, LoadBuffer loads not None,
        int body=0, step_count=None, double bound=0, Kernel earlier=None,
    ):
        self.kernel, self.loads, self.names, self.arrays = kernel, loads, [], []
        self.batch.kernel, self.batch.body = &kernel.core, body
        self.batch.loads, self.batch.load_count = loads.raw, loads.count
        self.batch.should_stop, self.batch.argument = notice_signals, <void *>self
        timed = ()
        if step_count is not None:
            self.batch.step_count, self.batch.bound = step_count, bound
            state = self.carry_state()
            if earlier is None:
                timed = inputs.keys() - state
            else:
                self.earlier, self.batch.earlier_kernel = earlier, &earlier.core
                timed = ("time",) if "time" in inputs else ()

        # Each one's name, array, number of leading dimensions, and destination.
        sources = [("settings", settings.values, 0, kernel.destinations["settings"])]
        for name, array in (settings.by_row | inputs if settings.by_row else inputs).items():
            lead = (<cnp.ndarray?>array).ndim - 1 - (name in timed)
            sources.append((name, array, lead, kernel.destinations[name]))
        for name, array, offset in loads.by_row or ():
            sources.append((name, array, array.ndim - 1, (c.KINEGEN_LOADS, offset)))
        self.broadcast(sources)
        cdef Py_ssize_t count = len(sources) + kernel.output_count
        cdef Py_ssize_t stride_count = count * self.batch.dimension_count
        self.streams = <c.kinegen_stream *>allocate(count * sizeof(c.kinegen_stream))
        self.row_strides = <Py_ssize_t *>allocate(stride_count * sizeof(Py_ssize_t))
        self.batch.streams = self.streams
        for name, array, lead, (number, start) in sources:
            self.add_stream(name, array, lead, number, start)

    def __dealloc__(self):
        c.kinegen_close(self.job)
        PyMem_RawFree(self.streams)
        PyMem_RawFree(self.row_strides)

    cdef set carry_state(self):
        """Feed each output back as the next step's input. Returns the names of those inputs."""
        cdef c.kinegen_carry *carry
        state = set()
        for i, output in enumerate(self.kernel.description.outputs):
            if output.advances is not None:
                carry = self.carries + self.batch.carry_count
                carry.output = self.kernel.outputs[i].array
                carry.input, carry.start = self.kernel.destinations[output.advances]
                self.batch.carry_count += 1
                state.add(output.advances)
        self.batch.carries = self.carries
        return state

    cdef int broadcast(self, list sources) except -1:
        cdef cnp.ndarray array
        cdef cnp.npy_intp *length
        cdef int i, lead, ndim = 0
        for _, _, lead, _ in sources:
            ndim = max(ndim, lead)
        self.batch.dimension_count, self.batch.shape = ndim, <Py_ssize_t *>self.shape
        for i in range(ndim):
            self.shape[i] = 1
        for _, array, lead, _ in sources:
            for i in range(lead):
                length = self.shape + ndim - lead + i
                if length[0] == 1:
                    length[0] = array.shape[i]
                elif array.shape[i] != 1 and array.shape[i] != length[0]:
                    shapes = ", ".join([f"{other[0]} {other[1].shape}" for other in sources[1:]])
                    raise ValueError(f"the leading dimensions do not broadcast: {shapes}")
        return 0

    cdef tuple lead(self):
        cdef int i
        return tuple([self.shape[i] for i in range(self.batch.dimension_count)])

    cdef int add_stream(
        self, str name, cnp.ndarray array, int lead, int number, Py_ssize_t start
    ) except -1:
        """The array's axes are (*batch, entries), or (*batch, time, entries)."""
        cdef int i, ndim = self.batch.dimension_count, last = array.ndim - 1
        cdef c.kinegen_stream *stream = self.streams + self.batch.stream_count
        cdef Py_ssize_t *strides = self.row_strides + self.batch.stream_count * ndim
        stream.data, stream.array, stream.start = <char *>data(array), number, start
        stream.size, stream.entry_stride = array.shape[last], array.strides[last]
        stream.time_stride = array.strides[lead] if lead < last else 0
        stream.row_strides, stream.is_float32 = NULL, holds_float32(array)
        for i in range(-lead, 0):
            strides[ndim + i] = array.strides[lead + i] if array.shape[lead + i] != 1 else 0
            if strides[ndim + i]:
                stream.row_strides = strides
        for i in range(ndim - lead):
            strides[i] = 0
        self.names.append(name)
        self.arrays.append(array)
        self.batch.stream_count += 1
        return 0

    cpdef Batch writing(self, list outputs):
        """Give it an array for each output, whose leading dimensions are the batch's."""
        cdef int i, ndim = self.batch.dimension_count
        cdef bint writes_each_step = self.batch.carry_count and self.earlier is None
        cdef tuple steps = (self.batch.step_count,) if writes_each_step else ()
        for i in range(self.kernel.output_count):
            if outputs[i].shape != (*self.lead(), *steps, self.kernel.outputs[i].size):
                raise ValueError(f"a result of shape {outputs[i].shape} does not fit the batch")
            self.add_stream("out", outputs[i], ndim, self.kernel.outputs[i].array, 0)
        if c.kinegen_useful_threads(&self.batch) > 1:
            self.batch.thread_count = threads.limit()
        if c.kinegen_open(&self.batch, &self.job) != c.KINEGEN_OK:
            raise MemoryError()
        return self

    def marking(self, cnp.ndarray failed_steps):
        """Record the step at which each rollout fails, in place of raising an error.

        The array is contiguous `intp`. A rollout whose entry is already 0 or more is skipped.
        """
        if (<object>failed_steps).shape != self.lead():
            raise ValueError("the marks do not fit the batch")
        self.arrays.append(failed_steps)
        self.batch.failed_steps = <Py_ssize_t *>data(failed_steps)

    def __call__(self):
        """Run it. Errors name the first row that failed, and `failed_step` its step."""
        if self.kernel.may_be_slow:
            began = c.kinegen_clock()
            threads.run_aside(self.compute, self.stop)
            if c.kinegen_clock() - began < QUICK_SECONDS and 0 not in self.lead():
                self.kernel.may_be_slow = False
        else:
            self.compute()

    cpdef compute(self, bint only_checks=False):
        with nogil:
            if only_checks:
                self.status = c.kinegen_check(self.job, &self.failure)
            else:
                self.status = c.kinegen_run(self.job, &self.failure)
        if self.status != c.KINEGEN_OK:
            raise self.cause(row_label(self.failed_row))

    def stop(self):
        c.kinegen_stop(self.job)

    @property
    def failed_step(self):
        return self.failure.step

    @property
    def failed_in_function(self):
        """Whether a script's function gave a result that is not finite."""
        return self.status == Status.NOT_FINITE and self.failure.stream < 0

    @property
    def failed_row(self):
        return np.unravel_index(self.failure.row, self.lead())

    def cause(self, str where=""):
        """Why it failed, as an exception."""
        if self.status == c.KINEGEN_STOPPED:
            return self.interruption or KeyboardInterrupt()
        subject = self.names[self.failure.stream] if self.failure.stream >= 0 else None
        return self.kernel.error(self.status, subject, where)


cdef int notice_signals(void *batch) noexcept with gil:
    try:
        return PyErr_CheckSignals()
    except BaseException as interruption:
        (<Batch>batch).interruption = interruption
        return True


cpdef refuse_misaligned(settings, LoadBuffer loads, states):
    """See `refuse_ambiguous`. aux and time are like states, and follow NumPy's rule."""
    of_loads = None if loads is None else loads.by_row
    if not (settings.by_row or of_loads):
        return
    leads = [x.shape[:x.ndim - 1] for x in states if x.ndim > 2]
    for name, rows, *_ in (*settings.by_row.items(), *(of_loads or ())) if leads else ():
        if name not in ("aux", "time"):
            refuse_ambiguous(name, rows.shape[:rows.ndim - 1], leads)


cdef object run_batch(
    Library library, Kernel kernel, object settings, list arguments, const Place *place,
    object loads, object out,
):
    """One call with a batch: makes or checks its results, and fills them."""
    cdef cnp.npy_intp offset_size = 12
    cdef int body = 0
    inputs = dict(zip(kernel.argument_names, arguments))
    if place != NULL:
        body, inputs[kernel.offset_name] = place.body, new_array(1, &offset_size)
        memcpy(data(inputs[kernel.offset_name]), place.offset, sizeof(place.offset))
    with HeldLoads(loads, library.targets) as held:
        refuse_misaligned(settings, held, arguments)
        results = fill(Batch(kernel, settings, inputs, held, body), out)
    return results[0] if kernel.output_count == 1 else tuple(results)


def advanced(
    Kernel earlier not None, Kernel last not None, settings, dict inputs, LoadBuffer loads not None,
    Py_ssize_t step_count, double bound,
):
    """The outputs of the last of some steps, and then whether each row failed. Those have NaN.

    `inputs` are as for `Batch`, but unchecked, and an argument that is None is zero.
    """
    cdef Py_ssize_t i
    cdef cnp.npy_intp size
    cdef dict checked = {}
    for i in range(last.argument_count):
        name, size = last.argument_names[i], last.arguments[i].size
        if (value := inputs[name]) is None:
            checked[name] = cnp.PyArray_ZEROS(1, &size, cnp.NPY_DOUBLE, 0)
        else:
            checked[name] = as_rows(value, name, size, True)
    for name, value in inputs.items():
        if value is not None and name not in checked:
            checked[name] = as_rows(value, name, settings.layout[name].size, True)

    refuse_misaligned(settings, loads, (checked["q"], checked["qd"]))
    cdef Batch batch = Batch(last, settings, checked, loads, 0, step_count, bound, earlier)
    cdef int ndim = batch.batch.dimension_count
    cdef list results = []
    for i in range(last.output_count):
        batch.shape[ndim] = last.outputs[i].size
        results.append(new_result(ndim + 1, batch.shape, last.core.is_float32))
    cdef cnp.ndarray failed_steps = cnp.PyArray_EMPTY(ndim, batch.shape, cnp.NPY_INTP, 0)
    cdef Py_ssize_t *marks = <Py_ssize_t *>data(failed_steps)
    for i in range(cnp.PyArray_SIZE(failed_steps)):
        marks[i] = -1
    batch.batch.failed_steps = marks
    batch.arrays.append(failed_steps)
    batch.writing(results)()

    cdef cnp.ndarray diverged = cnp.PyArray_EMPTY(ndim, batch.shape, cnp.NPY_BOOL, 0)
    cdef cnp.npy_bool *flags = <cnp.npy_bool *>data(diverged)
    cdef bint has_failure = False
    for i in range(cnp.PyArray_SIZE(diverged)):
        flags[i] = marks[i] >= 0
        has_failure |= flags[i]
    if has_failure:
        for result in results:
            result[diverged] = np.nan
    return results, diverged


cdef list fill(Batch batch, object out):
    cdef Kernel kernel = batch.kernel
    cdef Slot *slot
    cdef int i, ndim = batch.batch.dimension_count
    cdef list results = [], rows = [], copies = []
    given = None if out is None else out_tuple(out, kernel.output_count)
    for i in range(kernel.output_count):
        slot = kernel.outputs + i
        memcpy(batch.shape + ndim, slot.shape, sizeof(slot.shape))
        if out is None:
            results.append(new_result(ndim + slot.ndim, batch.shape, kernel.core.is_float32))
            result = results[i]
            rows.append(result if slot.ndim == 1 else result.reshape(*batch.lead(), slot.size))
            continue
        results.append(checked_out(given[i], ndim + slot.ndim, batch.shape, kernel.core.is_float32))
        result = np.asarray(results[i])  # A subclass, such as a matrix, reshapes in its own way.
        rows.append(result.reshape(*batch.lead(), slot.size))
        if not can_write_directly(rows[i], result, batch.arrays):
            rows[i] = np.empty(rows[i].shape, result.dtype)
            copies.append((result, rows[i]))
    batch.writing(rows)
    if out is not None:  # Bad inputs must leave `out` untouched.
        refuse_shared(results)
        batch.compute(only_checks=True)
    batch()
    for result, own in copies:
        result[...] = own.reshape(result.shape)
    return results


cdef bint can_write_directly(object rows, object result, list inputs) except -1:
    """Whether `rows` is a view of the result in which each row overwrites only its own inputs."""
    if not (rows.flags.aligned and np.may_share_memory(rows, result)):
        return False
    for other in inputs:
        has_same_layout = other.shape == rows.shape and other.strides == rows.strides
        is_same = has_same_layout and data(other) == data(rows)
        if not is_same and np.may_share_memory(rows, other):
            return False
    return True


@cython.final
cdef class Plan:
    """A batch with everything fixed but its arrays, for JAX and PyTorch: see c/plan.h.

    Each of the `streams` is (parameter name, start, size), inputs first. The first streams read the
    float64 arrays `constants`. Within the loads, load i starts at 6 i. `target` is a body, or the
    ids for a kernel that takes a list of targets.
    """

    cdef Kernel kernel
    cdef LoadBuffer loads
    cdef list constants
    cdef c.kinegen_kernel core
    cdef c.kinegen_batch batch
    cdef c.kinegen_stream *streams

    def __init__(
        self, Kernel kernel not None, target, LoadBuffer loads not None, streams, constants
    ):
        cdef c.kinegen_stream *stream
        cdef c.kinegen_host_load *load
        cdef int i
        if isinstance(target, tuple):
            kernel = kernel.listing(loads.targets.listed(target))
        else:
            self.batch.body = target
        self.kernel, self.core, self.loads = kernel, kernel.core, loads.copy()
        self.constants = [cnp.PyArray_GETCONTIGUOUS(array) for array in constants]
        self.batch.kernel = &self.core
        self.batch.loads, self.batch.load_count = self.loads.raw, loads.count
        self.batch.stream_count = len(streams)
        self.streams = <c.kinegen_stream *>allocate(len(streams) * sizeof(c.kinegen_stream))
        memset(self.streams, 0, len(streams) * sizeof(c.kinegen_stream))
        self.batch.streams = self.streams

        numbers = {name: place[0] for name, place in kernel.destinations.items()}
        for i, output in enumerate(kernel.description.outputs):
            numbers[output.name] = kernel.outputs[i].array
            if output.is_per_load:
                self.core.sizes[kernel.outputs[i].array] *= loads.count
        for argument in kernel.description.arguments:
            size = argument.for_targets(self.core.target_count).size
            self.core.sizes[<int>numbers[argument.name]] = size
        of_loads = [p.name for p in kernel.description.parameters if p.role == Role.LOADS]
        for i, (name, start, size) in enumerate(streams):
            stream = self.streams + i
            stream.size, stream.entry_stride = size, sizeof(double)
            if name in of_loads:
                load = self.loads.raw + <int>(start // 6)
                vector = <char *>(&load.force[0] if start % 6 else &load.torque[0])
                stream.array, stream.start = c.KINEGEN_LOADS, vector - <char *>self.loads.raw
            else:
                stream.array, stream.start = numbers[name], start
            if i < len(constants):
                stream.data = <char *>data(self.constants[i])

    def __dealloc__(self):
        PyMem_RawFree(self.streams)

    @property
    def address(self):
        """The address of its `kinegen_batch`."""
        return <size_t>&self.batch

    def allow_threads(self, int count):
        self.batch.thread_count = count

    def __call__(self, list arrays):
        """Fill the outputs. Returns the exception of a row that failed, or None."""
        cdef int i, status, count = len(arrays)
        cdef cnp.ndarray array
        cdef c.kinegen_array *given = <c.kinegen_array *>allocate(count * sizeof(c.kinegen_array))
        try:
            for i in range(count):
                array = <cnp.ndarray?>arrays[i]
                given[i].is_float32 = holds_float32(array)
                if not given[i].is_float32 and cnp.PyArray_TYPE(array) != cnp.NPY_DOUBLE:
                    raise TypeError(f"arrays must hold float32 or float64, not {array.dtype}")
                given[i].data, given[i].dimension_count = data(array), array.ndim
                given[i].shape = <Py_ssize_t *>array.shape
                given[i].strides = <Py_ssize_t *>array.strides
            with nogil:
                status = c.kinegen_apply(&self.batch, given, count)
        finally:
            PyMem_RawFree(given)
        if status == c.KINEGEN_BAD_SHAPE:
            shapes = ", ".join([str(other.shape) for other in arrays])
            raise ValueError(f"arrays of shapes {shapes} do not fit {self.kernel.name}")
        if status < 0:
            raise MemoryError()
        return self.kernel.error(status) if status else None


def for_each(work, list items, int thread_count, stop):
    """Call `work` on each item, on the caller's thread and the pool's. It should release the GIL.

    After an exception, such as Ctrl-C, no item is begun, and `stop` is called to end the others.
    """
    cdef SharedLoop loop = SharedLoop()
    loop.work, loop.items, loop.stop = work, iter(items), stop
    cdef bint is_shared
    with nogil:
        is_shared = c.kinegen_pool_open(take_items, <void *>loop, thread_count - 1)
        take_items(<void *>loop, 0)
        if is_shared:
            c.kinegen_pool_close(await_items, <void *>loop)
    if loop.failure is not None:
        raise loop.failure


@cython.final
cdef class SharedLoop:
    cdef object work, items, stop, failure
    cdef double next_check

    cdef int fail(self, object failure) except -1:
        self.failure = self.failure or failure
        self.stop()
        return 0


cdef void take_items(void *argument, int seat) noexcept with gil:
    cdef SharedLoop loop = <SharedLoop>argument
    try:
        for item in loop.items:
            if loop.failure is None:
                loop.work(item)
    except BaseException as failure:
        loop.fail(failure)


cdef void await_items(void *argument) noexcept nogil:
    """`stop` is repeated, for an item that had not yet begun its work at the last call."""
    if c.kinegen_clock() < (<SharedLoop>argument).next_check:
        return
    (<SharedLoop>argument).next_check = c.kinegen_clock() + QUICK_SECONDS
    with gil:
        try:
            PyErr_CheckSignals()
            if (<SharedLoop>argument).failure is not None:
                (<SharedLoop>argument).stop()
        except BaseException as failure:
            (<SharedLoop>argument).fail(failure)
