# Runs a kernel over the rows of broadcast arrays: a block of rows at a time, one in each SIMD lane.

cdef extern from "lanes.h" nogil:
    double gather(double *lanes, char **rows, Py_ssize_t size, Py_ssize_t step, int width)
    double scatter(double *lanes, char **rows, Py_ssize_t size, Py_ssize_t step, int width)
    void prefetch(char **rows, Py_ssize_t ahead, Py_ssize_t size, int width)

cdef extern from "pool.h" nogil:
    bint pool_open(void (*task)(void *, int) noexcept nogil, void *argument, int count)
    void pool_close()
    void pool_forget()
    int pthread_atfork(void *, void *, void (*child)() noexcept nogil)
    Py_ssize_t claim(Py_ssize_t *counter, Py_ssize_t count)

pthread_atfork(NULL, NULL, pool_forget)

cdef enum:
    MOST_LANES = 16
    # In operations: the work that repays waking a thread, that a thread takes at a time, and
    # that it does between looks at Ctrl-C.
    THREAD_WORK = 500_000, CLAIM_WORK = 50_000, SIGNAL_WORK = 200_000_000


cdef struct Stream:
    # An array whose rows go to, or come from, one place in a block.
    char *data
    Py_ssize_t strides[MOST_DIMENSIONS]
    Py_ssize_t size, step, time_stride
    # An input's place is `slot` reals and `padding` doubles from the block's start.
    Py_ssize_t slot, padding
    bint is_position


cdef struct Block:
    # One thread's memory, for rows `width` at a time.
    double *memory
    int width
    void *arrays[MOST_ARRAYS]
    kinegen_call call
    kinegen_function function
    # What went wrong: the stream at fault or -1, and in a rollout the step.
    int culprit
    Py_ssize_t step


cdef struct Worker:
    # `narrow` takes one row at a time, to find which one failed.
    Block wide, narrow
    int status
    Py_ssize_t failed_row


cdef class Batch:
    """A block holds the kernel's arrays in order, its working memory, and then the loads."""

    cdef Library library
    cdef Kernel kernel
    cdef LoadBuffer loads
    cdef Frame frame
    cdef object settings
    cdef Py_ssize_t slots[MOST_ARRAYS]
    cdef Py_ssize_t work_slot, loads_slot
    cdef Stream *streams
    # The streams that are read come first, and then one for each of the kernel's outputs.
    cdef int stream_count, read_count, ndim
    cdef list names, kept
    cdef cnp.npy_intp shape[MOST_DIMENSIONS + 4]
    cdef Py_ssize_t row_count, next_row, row_cost, portion
    cdef Worker *workers
    cdef bint only_check

    def __dealloc__(self):
        PyMem_RawFree(self.streams)

    cdef int prepare(
        self, Robot robot, Kernel kernel, list inputs, const Frame *frame, object loads
    ) except -1:
        """`inputs` has a name, an array and a count of its own dimensions for each kernel input."""
        cdef int i, n = 1
        cdef Stream *stream
        cdef AnyLoad load
        self.library, self.kernel = robot.library, kernel
        self.settings, self.loads = robot.setting_memory.copy(), packed(loads, self.library.targets)
        self.names, self.kept = [], []
        self.row_cost = kernel.operations + 100
        self.slots[0], self.slots[1] = 0, self.library.setting_count
        for i in range(kernel.input_count):
            self.slots[n + 1] = self.slots[n] + kernel.inputs[i].size
            n += 1
        if frame != NULL:
            self.frame, self.slots[n + 1] = frame[0], self.slots[n] + 12
            n += 1
        for i in range(kernel.output_count):
            self.slots[n + 1] = self.slots[n] + kernel.outputs[i].size
            n += 1
        self.work_slot, self.loads_slot = self.slots[n], self.slots[n] + kernel.work

        sources = [(*inputs[i], self.slots[1 + i], 0) for i in range(kernel.input_count)]
        sources += [(name, rows, 1, slot, 0) for name, rows, slot in robot.row_settings or ()]
        for i, load in self.loads.batched or ():
            for rows, slot in (load.torque_rows, 0), (load.force_rows, 3):
                if rows is not None:
                    sources.append(
                        (f"loads[{i}]", rows, 1, self.loads_slot + 9 * i + slot, 2 * i + 1)
                    )
        self.broadcast(sources)
        self.streams = <Stream *>allocate((len(sources) + MOST_ARRAYS) * sizeof(Stream))
        for name, array, own, slot, padding in sources:
            stream = self.add_stream(name, array, own)
            stream.slot, stream.padding = slot, padding
        self.read_count = self.stream_count
        for i in range(kernel.input_count):
            self.streams[i].is_position = kernel.inputs[i].is_position
        return 0

    cdef int broadcast(self, list sources) except -1:
        cdef cnp.ndarray array
        cdef int i, lead
        self.ndim = max([(<cnp.ndarray>source[1]).ndim - source[2] for source in sources] or [0])
        for i in range(self.ndim):
            self.shape[i] = 1
        for source in sources:
            array, lead = source[1], source[1].ndim - source[2]
            for i in range(lead):
                if self.shape[self.ndim - lead + i] == 1:
                    self.shape[self.ndim - lead + i] = array.shape[i]
                elif array.shape[i] != 1 and array.shape[i] != self.shape[self.ndim - lead + i]:
                    shapes = ", ".join([f"{other[0]} {other[1].shape}" for other in sources])
                    raise ValueError(f"the leading dimensions do not broadcast: {shapes}")
        self.row_count = math.prod(self.lead())
        return 0

    cdef tuple lead(self):
        cdef int i
        return tuple([self.shape[i] for i in range(self.ndim)])

    cdef Stream *add_stream(self, str name, cnp.ndarray array, int own) except NULL:
        """For an array whose last dimension is one row. With `own` at 2, time comes before that."""
        cdef Stream *stream = self.streams + self.stream_count
        cdef int i, lead = array.ndim - own
        memset(stream, 0, sizeof(Stream))
        stream.data = <char *>data(array)
        stream.size, stream.step = array.shape[array.ndim - 1], array.strides[array.ndim - 1]
        stream.time_stride = array.strides[lead] if own == 2 else 0
        for i in range(lead):
            stream.strides[self.ndim - lead + i] = array.strides[i] if array.shape[i] != 1 else 0
        self.names.append(name)
        self.kept.append(array)
        self.stream_count += 1
        return stream

    cdef int execute(self) except -1:
        cdef int width = self.width()
        cdef Py_ssize_t blocks = (self.row_count + width - 1) // width
        cdef Py_ssize_t useful = min(self.row_count * self.row_cost // THREAD_WORK, blocks)
        cdef int i, count = max(1, min(useful, threads.limit))
        cdef Worker *worker
        cdef Worker *first = NULL
        cdef bint is_shared = False, is_done = False
        cdef cnp.ndarray workers = np.zeros(count * sizeof(Worker), np.uint8)
        self.workers, self.next_row = <Worker *>data(workers), 0
        self.portion = width * (1 + CLAIM_WORK // (self.row_cost * width))
        memory = [self.open_worker(self.workers + i) for i in range(count)]
        self.loads.users += 1
        try:
            is_shared = pool_open(help_with, <void *>self, count - 1)
            while not is_done:
                with nogil:
                    is_done = self.work(0, 1 + SIGNAL_WORK // (self.portion * self.row_cost))
                PyErr_CheckSignals()
        finally:
            claim(&self.next_row, self.row_count)
            if is_shared:
                with nogil:
                    pool_close()
            self.loads.users -= 1
        for i in range(count):
            worker = self.workers + i
            if worker.status and (first == NULL or worker.failed_row < first.failed_row):
                first = worker
        if first != NULL:
            raise self.failure(first)
        return 0

    cdef object failure(self, Worker *worker):
        cdef int culprit = worker.narrow.culprit
        subject = self.names[culprit] if culprit >= 0 else self.kernel.name
        where = row_label(np.unravel_index(worker.failed_row, self.lead()))
        return self.error(worker.status, subject, where, worker.narrow.step)

    cdef object error(self, int status, str subject, str where, Py_ssize_t step):
        return self.library.error(status, subject, where)

    cdef bint work(self, int seat, Py_ssize_t portions) noexcept nogil:
        """Take up to so many portions of rows, and say whether that was the end."""
        cdef Py_ssize_t start, stop, taken
        for taken in range(portions):
            start = claim(&self.next_row, self.portion)
            if start >= self.row_count:
                return True
            stop = min(start + self.portion, self.row_count)
            if not self.run_rows(self.workers + seat, start, stop):
                claim(&self.next_row, self.row_count)  # The others stop too.
                return True
        return False

    cdef bint run_rows(self, Worker *worker, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Whether all succeeded. If not, the worker says which failed."""
        cdef Py_ssize_t end, row
        while start < stop:
            end = min(start + worker.wide.width, stop)
            if self.run_block(&worker.wide, start, end) != KINEGEN_OK:
                for row in range(start, end):
                    worker.failed_row = row
                    worker.status = self.run_block(&worker.narrow, row, row + 1)
                    if worker.status != KINEGEN_OK:
                        return False
            start = end
        return True

    cdef object open_worker(self, Worker *worker):
        """Set up a worker's blocks, and return their memory."""
        return self.open_block(&worker.wide, self.width()), self.open_block(&worker.narrow, 1)

    cdef inline int width(self) noexcept:
        return self.library.lane_count if self.row_count > 1 else 1

    cdef object open_block(self, Block *block, int width):
        """Set up a block with what all rows share, and return its memory."""
        cdef int i, count = self.loads.count
        cdef RawLoad *load
        cdef double *place
        memory = np.empty((self.loads_slot + 9 * count) * width + 2 * count + 8)
        block.memory, block.width = aligned(data(memory)), width
        block.function = self.kernel.single if width == 1 else self.kernel.lanes
        self.place_arrays(block)
        place = block.memory + self.loads_slot * width
        block.call.arrays, block.call.work = block.arrays, block.memory + self.work_slot * width
        block.call.body, block.call.loads, block.call.load_count = self.frame.body, place, count
        repeat(block.memory, data(self.settings), self.library.setting_count, width)
        if self.kernel.takes_frame:
            repeat(
                <double *>block.arrays[self.kernel.first_output - 1], self.frame.offset, 12, width
            )
        for i in range(count):
            load = self.loads.raw + i
            (<int *>place)[0], (<int *>(place + 1 + 6 * width))[0] = load.target, load.kind
            repeat(place + 1, load.torque, 3, width)
            repeat(place + 1 + 3 * width, load.force, 3, width)
            repeat(place + 2 + 6 * width, load.point, 3, width)
            place += 2 + 9 * width
        return memory

    @cython.final
    cdef inline void place_arrays(self, Block *block) noexcept nogil:
        cdef int i
        for i in range(self.kernel.first_output + self.kernel.output_count):
            block.arrays[i] = block.memory + self.slots[i] * block.width

    cdef int run_block(self, Block *block, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef bint is_large = False
        cdef int status = self.read(block, start, stop, 0, &is_large)
        if status != KINEGEN_OK or self.only_check:
            return status
        status = block.function(&block.call)
        if status == KINEGEN_OK and (is_large or block.call.load_count or self.kernel.is_partial):
            status = check_outputs(self.kernel, block.arrays, block.width)
        if status == KINEGEN_OK:
            self.write(block, start, stop, 0)
        return status

    cdef int read(
        self, Block *block, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step, bint *is_large
    ) noexcept nogil:
        """Gather and check the inputs. After the first step, only those that vary in time."""
        cdef char *rows[MOST_LANES]
        cdef Stream *stream
        cdef double *lanes
        cdef int i
        for i in range(self.read_count):
            stream, block.culprit = self.streams + i, i
            if step and not stream.time_stride:
                continue
            lanes = block.memory + stream.slot * block.width + stream.padding
            self.find_rows(stream, start, stop, step, block.width, rows)
            if not gather(lanes, rows, stream.size, stream.step, block.width) < MODERATE:
                is_large[0] = True
                if not all_finite(lanes, stream.size * block.width):
                    return KINEGEN_NOT_FINITE
            if stream.time_stride:
                prefetch(rows, stream.time_stride, stream.size, block.width)
            if stream.is_position and self.library.has_zero_quaternion(lanes, block.width):
                return KINEGEN_ZERO_QUATERNION
        block.culprit = -1
        return KINEGEN_OK

    cdef double write(
        self, Block *block, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step
    ) noexcept nogil:
        """Scatter the outputs, and return about the sum of their squares."""
        cdef char *rows[MOST_LANES]
        cdef Stream *stream
        cdef double *lanes
        cdef double squares = 0
        cdef int i
        for i in range(self.kernel.output_count):
            stream = self.streams + self.read_count + i
            if stream.size:
                lanes = <double *>block.arrays[self.kernel.first_output + i]
                self.find_rows(stream, start, stop, step, block.width, rows)
                squares += scatter(lanes, rows, stream.size, stream.step, block.width)
                if stream.time_stride:
                    prefetch(rows, stream.time_stride, stream.size, block.width)
        return squares

    @cython.final
    cdef inline void find_rows(
        self, Stream *stream, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step, int width,
        char **rows,
    ) noexcept nogil:
        """Spare lanes repeat the last row."""
        cdef Py_ssize_t row
        cdef int lane, i
        if self.ndim == 1 and stop - start == width:
            rows[0] = stream.data + step * stream.time_stride + start * stream.strides[0]
            for lane in range(1, width):
                rows[lane] = rows[lane - 1] + stream.strides[0]
            return
        for lane in range(width):
            row = min(start + lane, stop - 1)
            rows[lane] = stream.data + step * stream.time_stride
            for i in range(self.ndim - 1, 0, -1):
                rows[lane] += row % self.shape[i] * stream.strides[i]
                row //= self.shape[i]
            rows[lane] += row * stream.strides[0]


cdef void help_with(void *batch, int seat) noexcept nogil:
    (<Batch>batch).work(seat, PY_SSIZE_T_MAX)


cdef void repeat(double *lanes, const double *values, Py_ssize_t count, int width) noexcept nogil:
    cdef Py_ssize_t i
    cdef int lane
    for i in range(count):
        for lane in range(width):
            lanes[i * width + lane] = values[i]
