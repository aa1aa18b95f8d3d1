# Repeats an integrator's step kernel over a batch, recording each state.

# A state whose squares sum to more than this has diverged.
cdef double DIVERGED = 1e20


@cython.final
cdef class Rollout(Batch):
    """The kernel takes q, qd, forces and dt, and gives the next q, qd and aux."""

    cdef Py_ssize_t step_count
    cdef object times

    cdef int run_block(self, Block *block, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef bint is_large = False
        cdef int status, i, first = self.kernel.first_output
        cdef void **arrays = block.arrays
        cdef size_t aux_bytes = self.kernel.outputs[2].size * block.width * sizeof(double)
        self.place_arrays(block)
        block.step = 0
        while block.step < self.step_count:
            status = self.read(block, start, stop, block.step, &is_large)
            if status == KINEGEN_OK:
                status = block.function(&block.call)
            if status != KINEGEN_OK:
                return status
            if not self.write(block, start, stop, block.step) < DIVERGED:
                return KINEGEN_OVERFLOW
            for i in range(2):  # The next q and qd trade places with the present ones.
                arrays[1 + i], arrays[first + i] = arrays[first + i], arrays[1 + i]
            memcpy(block.memory + AUX_START * block.width, arrays[first + 2], aux_bytes)
            block.step += 1
        return KINEGEN_OK

    cdef object error(self, int status, str subject, str where, Py_ssize_t step):
        error = self.library.error(status, subject, "")
        if not isinstance(error, SolverError):
            return self.library.error(status, subject, where)
        return stopped(self.times[step], None if status == KINEGEN_OVERFLOW else error, where)


cdef int roll_out(
    Robot robot, Kernel kernel, tuple start, object forces, object times, object dt, object loads,
    tuple ends,
) except -1:
    """From the states `start` (q, qd, aux), fill `ends`, which have time before their last axis."""
    cdef Rollout rollout = Rollout()
    inputs = [
        ("q0", start[0], 1), ("qd0", start[1], 1), ("forces", forces, 2), ("dt", dt[:, None], 2)
    ]
    rollout.prepare(robot.with_rows("aux", start[2], AUX_START), kernel, inputs, NULL, loads)
    rollout.step_count, rollout.times = len(dt), times
    rollout.row_cost *= len(dt)
    for end in ends:
        rollout.add_stream("out", end, 2)
    return rollout.execute()
