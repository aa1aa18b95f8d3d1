# The explicit integrators for efforts that a Python function gives, which is asked at every stage.

# A state with an entry as large as this has diverged.
cdef double LARGEST_ENTRY = 1e10
# For each stage of RK4: its weight, and how far into the step it lies. The fifth is the step's end.
cdef double[4] STAGE_WEIGHTS = [1.0 / 6, 1.0 / 3, 1.0 / 3, 1.0 / 6]
cdef double[5] STAGE_TIMES = [0, 0.5, 0.5, 1, 1]


@cython.final
cdef class BoundCall(Batch):
    """A kernel that runs again and again on the same arrays, without setting up each time."""

    cdef Worker worker
    cdef object memory

    cdef int repeat_call(self) except -1:
        if self.row_count > 1 and self.row_count * self.row_cost >= THREAD_WORK:
            return self.execute()
        if not self.run_rows(&self.worker, 0, self.row_count):
            raise self.failure(&self.worker)
        return 0


cdef BoundCall bound(Robot robot, str name, list inputs, list outputs, object loads):
    cdef BoundCall call = BoundCall()
    cdef Kernel kernel = robot.kernel(name)
    call.prepare(
        robot, kernel, [(key, x, 1) for key, x in zip(kernel.input_names, inputs)], NULL, loads
    )
    for array in outputs:
        call.add_stream("out", array, 1)
    call.memory = call.open_worker(&call.worker)
    return call


@cython.final
cdef class States:
    """q, qd and aux for every row, or their rates, as views of one run of numbers."""

    cdef cnp.ndarray q, qd, aux
    cdef double *numbers
    cdef Py_ssize_t size

    def __cinit__(self, tuple like):
        memory = np.concatenate([part.ravel() for part in like])
        parts = np.split(memory, [like[0].size, like[0].size + like[1].size])
        self.q, self.qd, self.aux = [part.reshape(x.shape) for part, x in zip(parts, like)]
        self.numbers, self.size = data(memory), memory.size

    cdef void advance(self, States start, double dt, States slope) noexcept:
        cdef Py_ssize_t i
        for i in range(self.size):
            self.numbers[i] = start.numbers[i] + dt * slope.numbers[i]

    cdef int check_bounded(self, double now) except -1:
        cdef Py_ssize_t i
        for i in range(self.size):
            if not fabs(self.numbers[i]) < LARGEST_ENTRY:
                refuse_diverged(now, (self.q, self.qd, self.aux))
        return 0


@cython.final
cdef class ControlledRollout:
    """As the step kernels, but all rows take a stage together, as the function needs."""

    cdef Robot robot
    cdef object controller
    cdef States state, stage, slope, end
    cdef cnp.ndarray efforts, travel, unit_q
    cdef BoundCall normalise, position_rates, dynamics, aux_rates, move, project

    def __cinit__(self, Robot robot, tuple start, controller, LoadBuffer loads):
        self.robot, self.controller = robot, controller
        self.state, self.stage, self.slope, self.end = [States(start) for _ in range(4)]
        state, stage, slope = self.state, self.stage, self.slope
        self.efforts, self.travel = np.zeros_like(state.qd), np.zeros_like(state.qd)
        self.unit_q = np.empty_like(state.q)
        staged = robot.with_rows("aux", stage.aux, AUX_START)
        self.normalise = bound(
            robot, "integrate", [stage.q, np.zeros_like(state.qd)], [self.unit_q], None
        )
        self.position_rates = bound(robot, "position_rates", [stage.q, stage.qd], [slope.q], None)
        self.dynamics = bound(
            staged, "forward_dynamics", [stage.q, stage.qd, self.efforts], [slope.qd], loads
        )
        self.move = bound(robot, "integrate", [self.end.q, self.travel], [state.q], None)
        if robot.aux_count:
            self.aux_rates = bound(staged, "aux_rates", [stage.q, stage.qd], [slope.aux], loads)
        if robot.constraint_names:
            self.project = bound(
                robot, "project_state", [state.q, state.qd], [state.q, state.qd], None
            )

    cdef int step(self, bint is_rk4, double now, double dt) except -1:
        cdef Py_ssize_t i
        cdef size_t size = self.state.size * sizeof(double)
        memcpy(self.stage.numbers, self.state.numbers, size)
        if is_rk4:
            for i in range(4):
                self.find_slope(now, now + STAGE_TIMES[i] * dt)
                self.end.advance(self.end if i else self.state, STAGE_WEIGHTS[i] * dt, self.slope)
                self.stage.advance(self.state, STAGE_TIMES[i + 1] * dt, self.slope)
        else:  # The position follows the new velocity.
            self.find_slope(now, now)
            self.end.advance(self.state, dt, self.slope)
            memcpy(data(self.end.q), data(self.state.q), cnp.PyArray_NBYTES(self.state.q))
            for i in range(cnp.PyArray_SIZE(self.travel)):
                data(self.travel)[i] = dt * data(self.end.qd)[i]
        memcpy(self.state.numbers, self.end.numbers, size)
        self.move.repeat_call()
        self.state.check_bounded(now)
        return solve_or_stop(self.project, now)

    cdef int find_slope(self, double now, double t) except -1:
        """At the stage, whose time is t, in the step that began at `now`."""
        self.stage.check_bounded(now)
        self.normalise.repeat_call()
        q = cnp.PyArray_NewCopy(self.unit_q, cnp.NPY_CORDER)
        qd = cnp.PyArray_NewCopy(self.stage.qd, cnp.NPY_CORDER)
        given = self.controller(t, q, qd)
        cdef Py_ssize_t G = self.robot.generalized_count
        cdef double *vector = plain_vector(given, G)
        if vector != NULL and self.efforts.ndim == 1 and all_finite(vector, G):
            memcpy(data(self.efforts), vector, G * sizeof(double))
        else:
            cnp.PyArray_CopyInto(self.efforts, checked_efforts(self.robot, t, given, self.stage.qd))
        self.position_rates.repeat_call()
        solve_or_stop(self.dynamics, now)
        return solve_or_stop(self.aux_rates, now)


cdef int solve_or_stop(BoundCall call, double now) except -1:
    try:
        return 0 if call is None else call.repeat_call()
    except SolverError as error:
        raise stopped(now, error) from None


cdef int refuse_diverged(double now, tuple state) except -1:
    for part in state:
        if not np.abs(part).max(initial=0) < LARGEST_ENTRY:
            row = np.argwhere(~(np.abs(part) < LARGEST_ENTRY))[0]
            raise stopped(now, None, row_label(row[:len(row) - 1]))
    return 0


cdef cnp.ndarray checked_efforts(Robot robot, double t, object given, object qd):
    """What a function returned, as an array that broadcasts to the shape of qd."""
    try:
        efforts = finite_copy(given, "forces", robot.generalized_count)
        shape = (<object>efforts).shape
        if shape != qd.shape and np.broadcast_shapes(shape, qd.shape) != qd.shape:
            raise ValueError(f"forces have shape {shape}, but qd has {qd.shape}")
    except (TypeError, ValueError) as error:
        raise type(error)(f"at t = {t:g} s, in what the function returned: {error}") from None
    return efforts


cdef int roll_out_controlled(
    Robot robot, str method, tuple start, object controller, object times, object loads, tuple ends
) except -1:
    """From the states `start` at the first of `times`, fill `ends` with those at the others."""
    cdef LoadBuffer buffer = packed(loads, robot.library.targets)
    cdef ControlledRollout rollout = ControlledRollout(robot, start, controller, buffer)
    cdef cnp.ndarray t = np.ascontiguousarray(times), record
    cdef Py_ssize_t k, row, size, step_count = len(t) - 1, row_count = rollout.dynamics.row_count
    cdef bint is_rk4 = method == "rk4"
    cdef const double *numbers
    # Views, since `ends` are slices in time of contiguous arrays.
    cdef list records = [
        end.reshape(row_count, step_count, end.shape[end.ndim - 1]) for end in ends
    ]
    buffer.users += 1
    try:
        for k in range(step_count):
            rollout.step(is_rk4, data(t)[k], data(t)[k + 1] - data(t)[k])
            numbers = rollout.state.numbers
            for record in records:
                size = record.shape[2]
                for row in range(row_count):
                    memcpy(cnp.PyArray_GETPTR2(record, row, k), numbers, size * sizeof(double))
                    numbers += size
    finally:
        buffer.users -= 1
    return 0
