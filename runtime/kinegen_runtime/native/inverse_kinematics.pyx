"""Schedules the attempts of inverse kinematics on SIMD lanes, with a problem for each batch entry.

A lane takes new work as soon as its attempt is done. When no problem is left to begin, spare lanes
run a problem's later attempts speculatively. The answer is still that of its first solved attempt,
and a single problem runs on lanes too, so no answer depends on lanes, threads or other problems.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawFree
from libc.math cimport INFINITY
from libc.string cimport memset

from kinegen_runtime.native.arrays cimport allocate, data, finite_copy, new_array
from kinegen_runtime.native.c_core cimport (
    KINEGEN_MOST_ARRAYS, KINEGEN_MOST_LANES, kinegen_call, kinegen_has_bad_quaternion
)
from kinegen_runtime.native.library cimport Kernel, Library

import itertools
import math

import numpy as np

from kinegen_runtime import threads
from kinegen_runtime.errors import BuildError, row_label
from kinegen_runtime.native.batch import for_each, refuse_misaligned
from kinegen_runtime.native.goals import broadcast, packed_bounds, spread
from kinegen_runtime.package import inverse_kinematics as described
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.inverse_kinematics import Option, Progress

cnp.import_array()

cdef enum:
    CACHE_LINE = 64
    # In operations: the work between two checks for Ctrl-C, and the least that a thread takes at a
    # time, counting one iteration for each problem.
    SIGNAL_WORK = 2_000_000
    SHARE_WORK = 400_000

cdef str KERNEL = described.KERNEL, CLEAR_KERNEL = described.CLEAR_KERNEL
cdef int LAST = described.LAST, OPTION_SIZE = len(Option), PROGRESS_SIZE = len(Progress)
cdef int HAS_POSTURE = Option.HAS_POSTURE, ASSEMBLES = Option.ASSEMBLES
cdef tuple OPTION_NAMES = tuple([Option(i).name.lower() for i in range(HAS_POSTURE)])
cdef int ITERATIONS = Progress.ITERATIONS, DONE = Progress.DONE
cdef int SOLVED = Progress.SOLVED, COST = Progress.COST


cdef struct Stream:
    # Numbers for one of the kernel's arrays. The stride is zero if all problems share them.
    const double *numbers
    Py_ssize_t array, start, size, stride


cdef struct Problem:
    Py_ssize_t number
    # The next attempt to begin, and the one whose result is stored.
    long long next_attempt, kept_attempt
    double kept_cost
    int lane_count
    bint is_solved, has_begun_last


cdef struct Lane:
    # NULL while it has no work.
    Problem *problem
    long long attempt
    # The problem whose inputs it holds.
    Py_ssize_t loaded


def minimize(
    Library library, settings, options, tuple goals, q0, posture, free, alignment,
    clearance=None, spheres=None, limits=None,
):
    """For each batch entry, its q and its `Progress`.

    `options` is an `IkOptions`, and `goals` what `packed_goals` gives. Those after q0 may be None.
    `alignment` asks for assembly. A `clearance` has a last axis of one, and needs a `Spheres`.
    `limits` are a pair (lower, upper) like q.
    """
    cdef ProblemBatch batch = ProblemBatch.__new__(ProblemBatch)
    cdef Kernel kernel = (
        library.kernel(KERNEL) if clearance is None else library.kernel(CLEAR_KERNEL).among(spheres)
    )
    batch.kernel, batch.ids, batch.restarts = kernel, goals[0], options.restarts
    q0 = positions(kernel, q0, "q0")
    cdef list inputs = [
        ("q0", q0),
        ("goals", goals[1]),
        ("posture", q0 if posture is None else positions(kernel, posture, "posture")),
        ("free", library.coordinates.all_free if free is None else free),
        ("options", option_numbers(options, posture is not None, alignment is not None)),
        ("settings", settings.values),
    ]
    if "bounds" in kernel.destinations:
        inputs.append(("bounds", packed_bounds(library.coordinates, limits)))
    elif limits is not None:
        raise BuildError("this package's inverse kinematics takes no limits: generate it again")
    if alignment is not None:
        inputs.append(("alignment", alignment))
    if clearance is not None:
        inputs.append(("clearance", clearance))
    if settings.by_row:
        refuse_misaligned(settings, None, (q0, goals[1]))
        inputs += settings.by_row.items()
    batch.prepare(inputs)
    batch.run()
    if batch.kernel.core.is_float32:
        return batch.q.astype(np.float32), batch.progress.astype(np.float32)
    return batch.q, batch.progress


@cython.final
cdef class ProblemBatch:
    """The inputs and results of one call, which its threads share."""

    cdef object q, progress
    cdef Kernel kernel
    cdef bytes ids
    cdef list arrays
    cdef Stream streams[KINEGEN_MOST_ARRAYS]
    cdef int stream_count
    # The first two streams: q0, and the goals.
    cdef Stream start, goals
    cdef int attempt_array
    cdef Py_ssize_t count
    cdef long long restarts
    cdef double *positions
    cdef double *outcomes
    cdef bint is_stopped

    cdef int prepare(self, list inputs) except -1:
        """Each input is the kernel's name for it, and a float64 vector or batch of vectors."""
        cdef cnp.ndarray array
        cdef cnp.npy_intp sizes[2]
        cdef list leads = []
        for _, array in inputs:
            if array.ndim > 1:
                leads.append((<object>array).shape[:array.ndim - 1])
        lead, self.arrays = broadcast(leads) if leads else (), []
        for name, array in inputs:
            self.add_stream(name, spread(array, lead) if leads else array)
        self.start, self.goals = self.streams[0], self.streams[1]
        self.attempt_array = self.kernel.destinations["attempt"][0]
        sizes[0], sizes[1] = self.start.size, PROGRESS_SIZE
        if leads:
            self.q, self.progress = np.empty((*lead, sizes[0])), np.empty((*lead, sizes[1]))
        else:
            self.q, self.progress = new_array(1, sizes), new_array(1, sizes + 1)
        self.count = math.prod(lead) if leads else 1
        self.positions, self.outcomes = data(self.q), data(self.progress)
        return 0

    cdef int add_stream(self, str name, cnp.ndarray array) except -1:
        cdef Stream *stream = self.streams + self.stream_count
        stream.array, stream.start = self.kernel.destinations[name]
        if not cnp.PyArray_ISCARRAY_RO(array):
            array = cnp.PyArray_NewCopy(array, cnp.NPY_CORDER)
        stream.numbers, stream.size = data(array), array.shape[array.ndim - 1]
        stream.stride = stream.size if array.ndim > 1 else 0
        self.arrays.append(array)
        self.stream_count += 1
        return 0

    cdef run(self):
        cdef Py_ssize_t share = max(
            8 * self.kernel.core.lane_count, SHARE_WORK // (self.kernel.core.operations + 1)
        )
        if self.count < 2 * share or (thread_count := threads.limit()) == 1:
            return self.solve((0, self.count))
        share = max(share, self.count // (16 * thread_count))
        bounds = [*range(0, self.count, share), self.count]
        for_each(self.solve, list(itertools.pairwise(bounds)), thread_count, self.stop)

    cpdef solve(self, tuple bounds):
        if bounds[0] == bounds[1]:
            return
        cdef Lanes lanes = Lanes.__new__(Lanes)
        lanes.prepare(self, bounds[0], bounds[1])
        cdef int iterations = 1 + SIGNAL_WORK // (self.kernel.core.operations + 1)
        cdef bint is_busy = True
        while is_busy and not self.is_stopped:
            with nogil:
                is_busy = lanes.advance(iterations)
            PyErr_CheckSignals()

    def stop(self):
        self.is_stopped = True


cdef object option_numbers(object options, bint has_posture, bint assembles):
    cdef cnp.npy_intp size = OPTION_SIZE
    cdef int i
    numbers = new_array(1, &size)
    for i in range(len(OPTION_NAMES)):
        data(numbers)[i] = getattr(options, OPTION_NAMES[i])
    data(numbers)[HAS_POSTURE], data(numbers)[ASSEMBLES] = has_posture, assembles
    return numbers


cdef object positions(Kernel kernel, object value, str name):
    """A checked argument like q."""
    cdef Py_ssize_t row, size = kernel.outputs[0].size
    cdef cnp.ndarray q = finite_copy(value, name, size)
    cdef cnp.ndarray narrowed = q
    if kernel.core.is_float32:
        if not np.abs(q).max(initial=0) <= np.finfo(np.float32).max:
            raise kernel.error(Status.NOT_FINITE, name)
        narrowed = q.astype(np.float32)
    for row in range(cnp.PyArray_SIZE(q) // size if kernel.core.quaternion_count else 0):
        start = <char *>data(narrowed) + row * size * cnp.PyArray_ITEMSIZE(narrowed)
        if kinegen_has_bad_quaternion(&kernel.core, start, 1):
            where = row_label(np.unravel_index(row, (<object>q).shape[:q.ndim - 1]))
            raise kernel.error(Status.ZERO_QUATERNION, name, where)
    return q


@cython.final
@cython.no_gc
cdef class Lanes:
    """One thread's memory for the kernel, and the attempt that each lane is running."""

    cdef ProblemBatch batch
    cdef void *memory
    cdef void *arrays[KINEGEN_MOST_ARRAYS]
    cdef kinegen_call call
    cdef int width, q_array, progress_array
    cdef bint is_float32
    cdef Lane lanes[KINEGEN_MOST_LANES]
    # The problems under way. Each has a lane, so there are no more of them than of lanes.
    cdef Problem problems[KINEGEN_MOST_LANES]
    cdef Py_ssize_t next_number, stop

    def __dealloc__(self):
        PyMem_RawFree(self.memory)

    cdef int prepare(self, ProblemBatch batch, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Kernel kernel = batch.kernel
        cdef Py_ssize_t starts[KINEGEN_MOST_ARRAYS + 1]
        cdef Py_ssize_t size
        cdef int i, count = kernel.core.array_count
        self.batch, self.next_number, self.stop = batch, start, stop
        self.width, self.is_float32 = kernel.core.lane_count, kernel.core.is_float32
        self.q_array, self.progress_array = kernel.outputs[0].array, kernel.outputs[1].array
        cdef Py_ssize_t entry = self.width * (sizeof(float) if self.is_float32 else sizeof(double))
        starts[0] = 0
        for i in range(count):
            size = batch.goals.size if i == batch.goals.array else kernel.core.sizes[i]
            starts[i + 1] = starts[i] + size * entry
        self.memory = allocate(starts[count] + kernel.core.work * entry + CACHE_LINE)
        cdef char *first = <char *>((<size_t>self.memory + CACHE_LINE - 1) & -<size_t>CACHE_LINE)
        memset(first, 0, starts[count])
        for i in range(count):
            self.arrays[i] = first + starts[i]
        self.call.arrays, self.call.work = self.arrays, first + starts[count]
        self.call.targets = <const int *><const char *>batch.ids
        self.call.target_count = len(batch.ids) // sizeof(int)
        self.call.spheres = kernel.core.spheres
        # An idle lane computes too, so it needs valid inputs.
        for i in range(batch.stream_count):
            self.fill(batch.streams[i], start)
        self.fill(Stream(batch.start.numbers, self.q_array, 0, batch.start.size, 0), 0)
        for i in range(self.width):
            self.lanes[i].loaded = start
        return 0

    cdef bint advance(self, int iterations) noexcept nogil:
        """Run at most this number of iterations. Returns whether work is left."""
        cdef int i
        cdef bint has_changed = True
        for _ in range(iterations):
            if has_changed and not self.assign_idle_lanes():
                return False
            self.batch.kernel.core.lanes(&self.call)
            has_changed = False
            for i in range(self.width):
                if self.lanes[i].problem != NULL and self.get(self.progress_array, DONE, i):
                    self.collect(i)
                    has_changed = True
        return True

    cdef bint assign_idle_lanes(self) noexcept nogil:
        """Give an attempt to each idle lane. Returns whether any lane is busy."""
        cdef int i
        cdef Problem *problem
        cdef bint is_busy = False
        for i in range(self.width):
            if self.lanes[i].problem == NULL:
                problem = self.next_problem()
                if problem != NULL:
                    self.begin(i, problem)
            is_busy |= self.lanes[i].problem != NULL
        return is_busy

    cdef Problem *next_problem(self) noexcept nogil:
        """One that has no lane, or else a new one, or else the one with the fewest lanes."""
        cdef Problem *problem
        cdef Problem *chosen = NULL
        cdef Problem *unused = NULL
        cdef int i
        for i in range(self.width):
            problem = self.problems + i
            if self.has_attempt_left(problem):
                if chosen == NULL or problem.lane_count < chosen.lane_count:
                    chosen = problem
            elif not problem.lane_count:
                unused = problem
        if self.next_number == self.stop or chosen != NULL and not chosen.lane_count:
            return chosen
        unused[0] = Problem(self.next_number, 0, -1, INFINITY, 0, False, False)
        self.next_number += 1
        return unused

    cdef bint has_attempt_left(self, const Problem *problem) noexcept nogil:
        if not problem.next_attempt or problem.is_solved or problem.has_begun_last:
            return False
        if problem.next_attempt <= self.batch.restarts:
            return True
        return self.batch.restarts > 0 and not problem.lane_count

    cdef void begin(self, int i, Problem *problem) noexcept nogil:
        cdef Lane *lane = self.lanes + i
        cdef const Stream *stream = &self.batch.start
        cdef const double *start = stream.numbers + problem.number * stream.stride
        cdef int n
        lane.problem, lane.attempt = problem, problem.next_attempt
        problem.lane_count += 1
        problem.next_attempt += 1
        if lane.attempt > self.batch.restarts:
            lane.attempt, problem.has_begun_last = LAST, True
            start = self.batch.positions + problem.number * stream.size
        self.put(self.q_array, 0, i, start, stream.size)
        cdef double attempt = lane.attempt, iterations = 0
        self.put(self.batch.attempt_array, 0, i, &attempt, 1)
        self.put(self.progress_array, ITERATIONS, i, &iterations, 1)
        if lane.loaded == problem.number:
            return
        lane.loaded = problem.number
        for n in range(self.batch.stream_count):
            stream = self.batch.streams + n
            if stream.stride:
                start = stream.numbers + problem.number * stream.stride
                self.put(stream.array, stream.start, i, start, stream.size)

    cdef void collect(self, int i) noexcept nogil:
        """Keep a lane's result if it is its problem's best, in whatever order the attempts end."""
        cdef Problem *problem = self.lanes[i].problem
        cdef long long attempt = self.lanes[i].attempt
        cdef double cost = self.get(self.progress_array, COST, i)
        cdef Py_ssize_t n, size = self.batch.start.size
        cdef double *outcome = self.batch.outcomes + problem.number * PROGRESS_SIZE
        if not cost < INFINITY:
            cost = INFINITY
        self.release(i)
        if self.get(self.progress_array, SOLVED, i):
            problem.is_solved = True
            for n in range(self.width):
                if self.lanes[n].problem == problem and self.lanes[n].attempt > attempt:
                    self.release(n)
        elif problem.is_solved or not (attempt == LAST or is_better(problem, attempt, cost)):
            return
        problem.kept_attempt, problem.kept_cost = attempt, cost
        for n in range(size):
            self.batch.positions[problem.number * size + n] = self.get(self.q_array, n, i)
        for n in range(PROGRESS_SIZE):
            outcome[n] = self.get(self.progress_array, n, i)

    cdef inline void release(self, int i) noexcept nogil:
        self.lanes[i].problem.lane_count -= 1
        self.lanes[i].problem = NULL

    cdef inline double get(self, int array, Py_ssize_t entry, int lane) noexcept nogil:
        if self.is_float32:
            return (<float *>self.arrays[array])[entry * self.width + lane]
        return (<double *>self.arrays[array])[entry * self.width + lane]

    cdef inline void put(
        self, int array, Py_ssize_t start, int lane, const double *numbers, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t n, width = self.width, first = start * width + lane
        if self.is_float32:
            for n in range(count):
                (<float *>self.arrays[array])[first + n * width] = <float>numbers[n]
        else:
            for n in range(count):
                (<double *>self.arrays[array])[first + n * width] = numbers[n]

    cdef void fill(self, Stream stream, Py_ssize_t problem) noexcept nogil:
        cdef const double *numbers = stream.numbers + problem * stream.stride
        cdef Py_ssize_t n, lane, width = self.width
        cdef float *floats = <float *>self.arrays[stream.array] + stream.start * width
        cdef double *doubles = <double *>self.arrays[stream.array] + stream.start * width
        cdef double number
        for n in range(stream.size):
            number = numbers[n]
            # Every width is even, and a compiler stores a pair at once.
            if self.is_float32:
                for lane in range(n * width, (n + 1) * width, 2):
                    floats[lane] = floats[lane + 1] = <float>number
            else:
                for lane in range(n * width, (n + 1) * width, 2):
                    doubles[lane] = doubles[lane + 1] = number


cdef inline bint is_better(const Problem *problem, long long attempt, double cost) noexcept nogil:
    if problem.kept_attempt < 0 or cost < problem.kept_cost:
        return True
    return cost == problem.kept_cost and attempt < problem.kept_attempt
