"""Shares the attempts of a search, for one row or many, among SIMD lanes.

A lane takes new work as soon as its attempt is done. When no rows are left to begin, spare lanes
try a row's later attempts ahead of need. The answer is still that of its first solved attempt, and
a single row runs on lanes too, so no answer depends on the lanes, the threads or the other rows.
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

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from kinegen_runtime import threads
from kinegen_runtime.errors import row_label
from kinegen_runtime.native.goals import broadcast, spread
from kinegen_runtime.package import search as described
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.search import Option, Progress

cnp.import_array()

cdef enum:
    CACHE_LINE = 64
    # In operations of one pass: the work between two looks for Ctrl-C, and that of a thread's share.
    SIGNAL_WORK = 2_000_000
    SHARE_WORK = 400_000

cdef str KERNEL = described.KERNEL
cdef int LAST = described.LAST, OPTION_SIZE = len(Option), PROGRESS_SIZE = len(Progress)
cdef int HAS_POSTURE = Option.HAS_POSTURE, ASSEMBLES = Option.ASSEMBLES
cdef tuple OPTION_NAMES = tuple([Option(i).name.lower() for i in range(HAS_POSTURE)])
cdef int PASSES = Progress.PASSES, DONE = Progress.DONE
cdef int SOLVED = Progress.SOLVED, COST = Progress.COST


cdef struct Stream:
    # Numbers for one of the kernel's arrays. The stride is zero if all rows have the same.
    const double *numbers
    Py_ssize_t array, start, size, stride


cdef struct Row:
    Py_ssize_t number
    # The next attempt to begin, and the one whose result the row holds.
    long long next_attempt, kept_attempt
    double kept_cost
    int lane_count
    bint is_solved, has_begun_last


cdef struct Lane:
    # NULL while it has no work.
    Row *row
    long long attempt
    # The row whose inputs it holds.
    Py_ssize_t loaded


def search(Library library, settings, options, tuple goals, q0, posture, free, senses):
    """For each row, its q and its `Progress`.

    `options` is an `IkOptions`, and `goals` what `goal_rows` gives. The last three may be None,
    and `senses` asks for assembly.
    """
    cdef Search own = Search.__new__(Search)
    cdef Kernel kernel = library.kernel(KERNEL)
    own.kernel, own.ids, own.restarts = kernel, goals[0], options.restarts
    q0 = positions(kernel, q0, "q0")
    cdef list inputs = [
        ("q0", q0),
        ("goals", goals[1]),
        ("posture", q0 if posture is None else positions(kernel, posture, "posture")),
        ("free", library.coordinates.all_free if free is None else free),
        ("options", option_numbers(options, posture is not None, senses is not None)),
        ("settings", settings.values),
    ]
    if senses is not None:
        inputs.append(("senses", senses))
    if settings.by_row:
        inputs += settings.by_row.items()
    own.prepare(inputs)
    own.run()
    if own.kernel.core.is_float32:
        return own.q.astype(np.float32), own.progress.astype(np.float32)
    return own.q, own.progress


@cython.final
cdef class Search:
    """What the threads of one search share."""

    cdef object q, progress
    cdef Kernel kernel
    cdef bytes ids
    cdef list arrays
    cdef Stream streams[KINEGEN_MOST_ARRAYS]
    cdef int stream_count
    # The first two streams: q0, and the goals.
    cdef Stream start, goals
    cdef int attempt_array
    cdef Py_ssize_t row_count
    cdef long long restarts
    cdef double *positions
    cdef double *outcomes
    cdef bint is_stopped

    cdef int prepare(self, list inputs) except -1:
        """Each input is the kernel's name for it, and a float64 array with a row last."""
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
        self.row_count = math.prod(lead) if leads else 1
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
        if self.row_count < 2 * share or (count := threads.limit()) == 1:
            return self.run_rows(0, self.row_count)
        share = max(share, self.row_count // (16 * count))
        starts = range(0, self.row_count, share)
        with ThreadPoolExecutor(count, "kinegen") as pool:
            try:
                list(pool.map(self.run_rows, starts, [*starts[1:], self.row_count]))
            finally:
                self.is_stopped = True

    cpdef run_rows(self, Py_ssize_t start, Py_ssize_t stop):
        if start == stop:
            return
        cdef Lanes lanes = Lanes.__new__(Lanes)
        lanes.prepare(self, start, stop)
        cdef int passes = 1 + SIGNAL_WORK // (self.kernel.core.operations + 1)
        cdef bint is_busy = True
        while is_busy and not self.is_stopped:
            with nogil:
                is_busy = lanes.advance(passes)
            PyErr_CheckSignals()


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
    """One thread's memory for the kernel, and who has each lane of it."""

    cdef Search search
    cdef void *memory
    cdef void *arrays[KINEGEN_MOST_ARRAYS]
    cdef kinegen_call call
    cdef int width, q_array, progress_array
    cdef bint is_float32
    cdef Lane lanes[KINEGEN_MOST_LANES]
    # Those that have begun and are not finished have lanes, so there are no more than of those.
    cdef Row rows[KINEGEN_MOST_LANES]
    cdef Py_ssize_t next_row, stop

    def __dealloc__(self):
        PyMem_RawFree(self.memory)

    cdef int prepare(self, Search search, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Kernel kernel = search.kernel
        cdef Py_ssize_t starts[KINEGEN_MOST_ARRAYS + 1]
        cdef Py_ssize_t size
        cdef int i, count = kernel.core.array_count
        self.search, self.next_row, self.stop = search, start, stop
        self.width, self.is_float32 = kernel.core.lane_count, kernel.core.is_float32
        self.q_array, self.progress_array = kernel.outputs[0].array, kernel.outputs[1].array
        cdef Py_ssize_t entry = self.width * (sizeof(float) if self.is_float32 else sizeof(double))
        starts[0] = 0
        for i in range(count):
            size = search.goals.size if i == search.goals.array else kernel.core.sizes[i]
            starts[i + 1] = starts[i] + size * entry
        self.memory = allocate(starts[count] + kernel.core.work * entry + CACHE_LINE)
        cdef char *first = <char *>((<size_t>self.memory + CACHE_LINE - 1) & -<size_t>CACHE_LINE)
        memset(first, 0, starts[count])
        for i in range(count):
            self.arrays[i] = first + starts[i]
        self.call.arrays, self.call.work = self.arrays, first + starts[count]
        self.call.targets = <const int *><const char *>search.ids
        self.call.target_count = len(search.ids) // sizeof(int)
        # A lane without work computes too, so it needs numbers that make sense.
        for i in range(search.stream_count):
            self.fill(search.streams[i], start)
        self.fill(Stream(search.start.numbers, self.q_array, 0, search.start.size, 0), 0)
        for i in range(self.width):
            self.lanes[i].loaded = start
        return 0

    cdef bint advance(self, int passes) noexcept nogil:
        """Make up to so many passes. Is there work left?"""
        cdef int i
        cdef bint has_changed = True
        for _ in range(passes):
            if has_changed and not self.hand_out():
                return False
            self.search.kernel.core.lanes(&self.call)
            has_changed = False
            for i in range(self.width):
                if self.lanes[i].row != NULL and self.get(self.progress_array, DONE, i):
                    self.collect(i)
                    has_changed = True
        return True

    cdef bint hand_out(self) noexcept nogil:
        """Give work to the lanes that have none. Has any lane work then?"""
        cdef int i
        cdef Row *row
        cdef bint is_busy = False
        for i in range(self.width):
            if self.lanes[i].row == NULL:
                row = self.neediest_row()
                if row != NULL:
                    self.begin(i, row)
            is_busy |= self.lanes[i].row != NULL
        return is_busy

    cdef Row *neediest_row(self) noexcept nogil:
        """One that waits for its next attempt, or else a new one, or else that with fewest lanes."""
        cdef Row *row
        cdef Row *neediest = NULL
        cdef Row *unused = NULL
        cdef int i
        for i in range(self.width):
            row = self.rows + i
            if self.has_attempt_left(row):
                if neediest == NULL or row.lane_count < neediest.lane_count:
                    neediest = row
            elif not row.lane_count:
                unused = row
        if self.next_row == self.stop or neediest != NULL and not neediest.lane_count:
            return neediest
        unused[0] = Row(self.next_row, 0, -1, INFINITY, 0, False, False)
        self.next_row += 1
        return unused

    cdef bint has_attempt_left(self, const Row *row) noexcept nogil:
        if not row.next_attempt or row.is_solved or row.has_begun_last:
            return False
        if row.next_attempt <= self.search.restarts:
            return True
        return self.search.restarts > 0 and not row.lane_count

    cdef void begin(self, int i, Row *row) noexcept nogil:
        cdef Lane *lane = self.lanes + i
        cdef const Stream *stream = &self.search.start
        cdef const double *start = stream.numbers + row.number * stream.stride
        cdef int n
        lane.row, lane.attempt = row, row.next_attempt
        row.lane_count += 1
        row.next_attempt += 1
        if lane.attempt > self.search.restarts:
            lane.attempt, row.has_begun_last = LAST, True
            start = self.search.positions + row.number * stream.size
        self.put(self.q_array, 0, i, start, stream.size)
        cdef double attempt = lane.attempt, passes = 0
        self.put(self.search.attempt_array, 0, i, &attempt, 1)
        self.put(self.progress_array, PASSES, i, &passes, 1)
        if lane.loaded == row.number:
            return
        lane.loaded = row.number
        for n in range(self.search.stream_count):
            stream = self.search.streams + n
            if stream.stride:
                start = stream.numbers + row.number * stream.stride
                self.put(stream.array, stream.start, i, start, stream.size)

    cdef void collect(self, int i) noexcept nogil:
        """Keep a lane's result if it is its row's best, in whatever order the attempts end."""
        cdef Row *row = self.lanes[i].row
        cdef long long attempt = self.lanes[i].attempt
        cdef double cost = self.get(self.progress_array, COST, i)
        cdef Py_ssize_t n, size = self.search.start.size
        if not cost < INFINITY:
            cost = INFINITY
        self.release(i)
        if self.get(self.progress_array, SOLVED, i):
            row.is_solved = True
            for n in range(self.width):
                if self.lanes[n].row == row and self.lanes[n].attempt > attempt:
                    self.release(n)
        elif row.is_solved or not (attempt == LAST or is_better(row, attempt, cost)):
            return
        row.kept_attempt, row.kept_cost = attempt, cost
        for n in range(size):
            self.search.positions[row.number * size + n] = self.get(self.q_array, n, i)
        for n in range(PROGRESS_SIZE):
            self.search.outcomes[row.number * PROGRESS_SIZE + n] = self.get(self.progress_array, n, i)

    cdef inline void release(self, int i) noexcept nogil:
        self.lanes[i].row.lane_count -= 1
        self.lanes[i].row = NULL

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

    cdef void fill(self, Stream stream, Py_ssize_t row) noexcept nogil:
        cdef const double *numbers = stream.numbers + row * stream.stride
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


cdef inline bint is_better(const Row *row, long long attempt, double cost) noexcept nogil:
    if row.kept_attempt < 0 or cost < row.kept_cost:
        return True
    return cost == row.kept_cost and attempt < row.kept_attempt
