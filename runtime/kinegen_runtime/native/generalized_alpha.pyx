"""The generalized-α method, in the form of Arnold and Brüls (2007), for one robot.

It is of second order, and stiffness does not limit its step. It damps only motions that are too
fast for the step to follow. It takes the GIL only to ask a user's function.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs

from kinegen_runtime.native.arrays cimport data, finite_copy
from kinegen_runtime.native.load_buffer cimport LoadBuffer
from kinegen_runtime.native.residual cimport Motion, array_of
from kinegen_runtime.native.sparse cimport append
from kinegen_runtime.native.vectors cimport are_equal, combine, copy, norm

import numpy as np

from kinegen_runtime.errors import SolverError

cnp.import_array()

# What each step leaves of a vibration that is far too fast for it.
cdef double RHO = 0.9
cdef double ALPHA_M = (2 * RHO - 1) / (RHO + 1), ALPHA_F = RHO / (RHO + 1)
cdef double GAMMA = 0.5 + ALPHA_F - ALPHA_M
cdef double BETA = (GAMMA + 0.5) * (GAMMA + 0.5) / 4

# The error that Newton's method may leave, beside the step's displacement. It adds up over a run.
cdef double TOLERANCE = 1e-10
# The error that it may always leave, beside q: some tens of round-offs.
cdef double ROUND_OFF = 1e-14
# Corrections that have stopped shrinking are noise, if they are within this, beside q.
cdef double NOISE = 1e-11
cdef int ITERATIONS = 16, HALVINGS = 8
# The part of the error that an iteration leaves. A tangent costs several iterations, so it is kept
# until that is slow. It has stalled at a half, which is also assumed of the first, and is given up
# when the error doubles.
cdef double SLOW = 0.15, STALLED = 0.5, GROWING = 2
# The step of a forward difference by a first-order state, beside that state or one.
cdef double NUDGE = 1e-7


cdef Formulas formulas(double h, bint finds_a) noexcept nogil:
    """The method's own acceleration a is q̈ at a slightly earlier time. With `finds_a` it is not
    known at the start, and is extrapolated from q̈ at both ends.
    """
    cdef Formulas made
    cdef double ends[4][4]
    cdef double qd0, qdd0, a0, qdd1, a1
    cdef int i, j
    for j in range(4):  # The formulas are linear, so take them for each unit vector.
        qd0, qdd0, a0, qdd1 = j == 0, j == 1, j == 2, j == 3
        if finds_a:
            a0 = qdd0 + (ALPHA_M - ALPHA_F) * (qdd1 - qdd0)
        a1 = ((1 - ALPHA_F) * qdd1 + ALPHA_F * qdd0 - ALPHA_M * a0) / (1 - ALPHA_M)
        ends[0][j] = h * qd0 + h * h * ((0.5 - BETA) * a0 + BETA * a1)
        ends[1][j] = qd0 + h * ((1 - GAMMA) * a0 + GAMMA * a1)
        ends[2][j], ends[3][j] = qdd1, a1
    for i in range(4):
        made.weights[i] = ends[i][3] / ends[0][3]
        for j in range(3):
            made.guesses[0][i][j] = ends[i][j] + ends[i][3] * (j == 1)
            made.guesses[1][i][j] = ends[i][j] + made.weights[i] * (h * (j == 0) - ends[0][j])
    return made


cdef struct Series:
    # A contiguous row of numbers for each step.
    char *start
    Py_ssize_t stride


cdef Series series(cnp.ndarray array, Py_ssize_t steps, Py_ssize_t size) except *:
    is_plain = array.dtype == float and (size < 2 or array.strides[1] == sizeof(double))
    if (<object>array).shape != (steps, size) or not is_plain:
        raise ValueError(f"expected {steps} contiguous rows of {size} numbers")
    return Series(<char *>data(array), array.strides[0])


cdef inline double *at(Series numbers, Py_ssize_t step) noexcept nogil:
    return <double *>(numbers.start + step * numbers.stride)


cdef class GeneralizedAlpha:
    """For a model without constraints. It keeps what it has factored from step to step.

    `drive` and `set_out` evaluate the model at a step's start, and `step` at its end.
    A motion that is longer than `bound` has diverged.
    """

    def __init__(self, Residual model not None, scales, q, qd, aux, double bound):
        self.model, self.G, self.bound = model, model.G, bound
        self.q, self.trial_q = model.room(model.Q), model.room(model.Q)
        self.rates, self.X = model.room(3 * self.G), model.room(4 * self.G)
        self.aux, self.trial_aux = model.room(model.aux_count), model.room(model.aux_count)
        self.forces, self.efforts = model.room(self.G), model.room(self.G + model.row_count)
        self.aux_rates = model.room(4 * model.aux_count)
        q, qd = finite_copy(q, "q", model.Q), finite_copy(qd, "qd", self.G)
        aux = finite_copy(aux, "aux", model.aux_count)
        copy(self.q, data(q), model.Q)
        copy(self.rates, data(qd), self.G)
        copy(self.aux, data(aux), model.aux_count)
        self.tangent, self.matrix = EntryList(), EntryList()
        self.system, self.mass_system = SaddleLU(model.order, 0), SaddleLU(model.order, 0)
        self.aux_system = SaddleLU(np.arange(model.aux_count), 0)
        self.slow, self.is_stale, self.residual = SLOW, True, INFINITY
        self.floor, self.noise = ROUND_OFF * scales.of_positions(q), NOISE * scales.of_positions(q)

    def roll_out(self, inputs, ends, controller=None, load_function=None):
        """Take a step for each row of the `inputs` time, dt and forces, and fill the `ends` q, qd
        and aux. The functions take (t, q, qd), and give checked efforts and a `LoadBuffer`.
        """
        cdef Py_ssize_t k, steps = len(inputs["dt"])
        cdef Series times = series(inputs["time"], steps, 1), dts = series(inputs["dt"], steps, 1)
        cdef Series forces = Series(<char *>self.forces, 0)
        if controller is None:
            forces = series(inputs["forces"], steps, self.G)
        cdef Series q = series(ends["q"], steps, self.model.Q)
        cdef Series qd = series(ends["qd"], steps, self.G)
        cdef Series aux = series(ends["aux"], steps, self.model.aux_count)
        self.controller, self.load_function = controller, load_function
        with nogil:
            for k in range(steps):
                self.time = at(times, k)[0]
                if k == 0 or forces.stride:
                    self.drive(at(forces, k), self.time)
                self.advance(self.time, at(dts, k)[0], 0)
                copy(at(q, k), self.q, self.model.Q)
                copy(at(qd, k), self.rates, self.G)
                copy(at(aux, k), self.aux, self.model.aux_count)

    def stop(self):
        """From any thread: `roll_out` soon raises KeyboardInterrupt."""
        self.model.must_stop = True

    cdef int drive(self, const double *forces, double t) except -1 nogil:
        """Take the efforts that act from now on, and the accelerations that they cause."""
        cdef int G = self.G, k
        if self.is_driven and are_equal(forces, self.forces, G):
            return 0
        self.is_driven = True
        if self.controller is None:
            copy(self.forces, forces, G)
        self.go_to_start(t)
        self.find_efforts(t, self.q, self.rates, self.model.rest)
        combine(self.efforts, self.model.rest, -1, self.efforts, G)
        self.accelerate(self.efforts)
        for k in range(G):
            self.rates[2 * G + k] += self.efforts[k] - self.rates[G + k]
        copy(self.rates + G, self.efforts, G)
        return 0

    cdef int advance(self, double t, double h, int halvings) except -1 nogil:
        if h != self.h:
            self.h, self.formulas, self.is_stale = h, formulas(h, self.finds_a), True
        self.set_out(t)
        self.set_time(t + h)
        if self.step(t + h, False) or self.step(t + h, True):
            return 0
        if halvings == HALVINGS:
            return self.fail()
        self.advance(t, h / 2, halvings + 1)
        return self.advance(t + h / 2, h / 2, halvings + 1)

    cdef bint step(self, double t, bint careful) except -1 nogil:
        """Newton's method, which factors anew in each iteration only if it has to be careful."""
        cdef int G = self.G, _, i, k
        cdef double *X = self.X
        cdef const double *rates = self.rates
        cdef double tolerance, size, ratio, previous = 0, by_qd, by_qdd, by_a
        cdef bint is_noise
        for i in range(4):
            by_qd, by_qdd, by_a = (
                self.formulas.guesses[careful][i][0],
                self.formulas.guesses[careful][i][1],
                self.formulas.guesses[careful][i][2],
            )
            for k in range(G):
                X[i * G + k] = by_qd * rates[k] + by_qdd * rates[G + k] + by_a * rates[2 * G + k]
        copy(self.trial_aux, self.aux, self.model.aux_count)
        tolerance = self.begin()
        for _ in range(ITERATIONS):
            self.move()
            if self.load_function is not None:
                self.ask_loads(t, self.trial_q, X + G)
            self.next_aux()
            self.find_efforts(t, self.trial_q, X + G, X + 2 * G)
            self.residual = norm(self.efforts, G)
            if self.is_stale or careful:
                self.linearize()
            size = self.correct()
            ratio = size / previous if previous else STALLED
            is_noise = ratio > STALLED and size < self.noise
            if not size < self.bound or (ratio > GROWING and not (careful or is_noise)):
                break
            for i in range(4):
                combine(X + i * G, X + i * G, -self.formulas.weights[i], self.efforts, G)
            if size * ratio <= tolerance * (1 - ratio) or is_noise:
                self.accept()
                return True
            self.is_stale, previous = previous != 0 and ratio > self.slow, size
        self.is_stale = True
        return False

    # What constraints add to.

    cdef int accelerate(self, double *surplus) except -1 nogil:
        """Replace efforts by the accelerations that they cause at the start."""
        if not self.has_mass:
            self.model.mass(self.q, self.matrix)
            self.mass_system.factor(self.matrix, NULL, NULL, 0)
            self.has_mass = self.model.has_constant_mass
        self.mass_system.solve(surplus)
        return 0

    cdef int set_out(self, double t) except -1 nogil:
        """Evaluate what a step needs of its start."""
        if self.model.aux_count:
            self.go_to_start(t)
            self.model.aux_rates(self.q, self.rates, self.aux_rates)
        return 0

    cdef double begin(self) except -1 nogil:
        """Take `X` as a guess of the step's end. Returns the error that Newton may leave."""
        return TOLERANCE * norm(self.X, self.G) + self.floor

    cdef int move(self) except -1 nogil:
        return self.model.integrate(self.q, self.X, self.trial_q)

    cdef int linearize(self) except -1 nogil:
        cdef Motion at = Motion(self.trial_q, self.X + self.G, self.X + 2 * self.G, self.model.rest)
        self.model.tangent(at, self.weights(), self.tangent)
        return self.system.factor(self.tangent, NULL, NULL, 0)

    cdef double correct(self) except -1 nogil:
        """Replace `efforts` by Newton's step x. Returns its length, or infinity to give up."""
        self.system.solve(self.efforts)
        return norm(self.efforts, self.G)

    cdef int accept(self) except -1 nogil:
        self.move()
        if not norm(self.X + self.G, self.G) < self.bound:
            raise SolverError("the motion has diverged")
        self.next_aux()
        copy(self.q, self.trial_q, self.model.Q)
        copy(self.rates, self.X + self.G, 3 * self.G)
        copy(self.aux, self.trial_aux, self.model.aux_count)
        self.is_stale = False
        if self.finds_a:
            self.finds_a, self.h = False, 0
        return 0

    cdef int fail(self) except -1 with gil:
        raise SolverError(
            f"Newton's method did not converge, even in steps of {self.h:.3g} s: "
            f"a residual force of {self.residual:.3g} remains",
            self.residual,
        )

    # The model

    cdef Weights weights(self) noexcept nogil:
        """How q, q̇ and q̈ change with x."""
        return Weights(self.formulas.weights[0], self.formulas.weights[1], self.formulas.weights[2])

    cdef int go_to_start(self, double t) except -1 nogil:
        copy(self.model.aux, self.aux, self.model.aux_count)
        self.set_time(t)
        if self.load_function is not None:
            self.ask_loads(t, self.q, self.rates)
        return 0

    cdef void set_time(self, double t) noexcept nogil:
        if self.model.has_time:
            self.model.time[0] = t

    cdef int find_efforts(
        self, double t, const double *q, const double *qd, const double *qdd
    ) except -1 nogil:
        self.model.efforts(q, qd, qdd, self.efforts)
        if self.controller is not None:
            self.ask_efforts(t, q, qd)
        combine(self.efforts, self.efforts, -1, self.forces, self.G)
        return 0

    cdef int next_aux(self) except -1 nogil:
        """First-order states follow the trapezoidal rule: one Newton step of it, for the trial."""
        cdef int count = self.model.aux_count, i, j
        cdef const double *start_rate = self.aux_rates
        cdef double *rate = self.aux_rates + count
        cdef double *nudged = rate + count
        cdef double *error = nudged + count
        cdef double *guess = self.trial_aux
        cdef double nudge
        if not count:
            return 0
        copy(self.model.aux, guess, count)
        self.model.aux_rates(self.trial_q, self.X + self.G, rate)
        self.matrix.count = 0
        self.matrix.reserve(count * count)
        for j in range(count):
            nudge = NUDGE * max(1, fabs(guess[j]))
            self.model.aux[j] = guess[j] + nudge
            self.model.aux_rates(self.trial_q, self.X + self.G, nudged)
            self.model.aux[j] = guess[j]
            for i in range(count):
                append(self.matrix, i, j, (i == j) - self.h / 2 * (nudged[i] - rate[i]) / nudge)
            error[j] = guess[j] - self.aux[j] - self.h / 2 * (start_rate[j] + rate[j])
        self.aux_system.factor(self.matrix, NULL, NULL, 0)
        self.aux_system.solve(error)
        combine(guess, guess, -1, error, count)
        copy(self.model.aux, guess, count)
        return 0

    cdef int ask_efforts(self, double t, const double *q, const double *qd) except -1 with gil:
        given = self.controller(t, array_of(q, self.model.Q), array_of(qd, self.G))
        given = finite_copy(given, "forces", self.G)
        copy(self.forces, data(given), self.G)
        return 0

    cdef int ask_loads(self, double t, const double *q, const double *qd) except -1 with gil:
        given = self.load_function(t, array_of(q, self.model.Q), array_of(qd, self.G))
        if given is None:
            raise TypeError("expected a LoadBuffer")
        self.model.loads = <LoadBuffer?>given
        return 0
