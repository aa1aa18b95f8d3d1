"""The generalized-α method, in the form of Arnold and Brüls (2007), for one robot.

With an auxiliary acceleration a, a step of length h solves r(q₁, q̇₁, q̈₁) = τ together with

    (1 - α_m) a₁ + α_m a₀ = (1 - α_f) q̈₁ + α_f q̈₀
    q₁ = q₀ ⊕ Δq,  Δq = h q̇₀ + h² ((½ - β) a₀ + β a₁)
    q̇₁ = q̇₀ + h ((1 - γ) a₀ + γ a₁)

by Newton's method in Δq. It has order 2, is unconditionally stable for linear systems, and damps
high frequencies only. It takes the GIL only to call a user's function.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs

from kinegen_runtime.native.arrays cimport data, finite_copy
from kinegen_runtime.native.load_buffer cimport LoadBuffer
from kinegen_runtime.native.residual cimport Coefficients, Motion, array_of
from kinegen_runtime.native.sparse cimport append
from kinegen_runtime.native.vectors cimport are_equal, combine, copy, dot, norm

import numpy as np

from kinegen_runtime.errors import SolverError

cnp.import_array()

# ρ∞, the spectral radius at infinite frequency.
cdef double RHO = 0.9
cdef double ALPHA_M = (2 * RHO - 1) / (RHO + 1), ALPHA_F = RHO / (RHO + 1)
cdef double GAMMA = 0.5 + ALPHA_F - ALPHA_M
cdef double BETA = (GAMMA + 0.5) * (GAMMA + 0.5) / 4

# Newton's tolerance, relative to |Δq|. The errors of the steps add up over a run.
cdef double TOLERANCE = 1e-10
# Its absolute tolerance, relative to |q|: some tens of round-offs.
cdef double ROUND_OFF = 1e-14
# Corrections that have stopped shrinking count as converged below this, relative to |q|.
cdef double NOISE = 1e-11
cdef int ITERATIONS = 16, HALVINGS = 8
# With line searches: Newton's iterations, and the bisections of each search.
cdef int SEARCHED_ITERATIONS = 200, BISECTIONS = 50
# A line search ends where the slope is this fraction of the first (the strong Wolfe condition).
cdef double FLAT = 0.1
# Thresholds of the contraction ratio θ = |xₖ| / |xₖ₋₁| of Newton's corrections. A new tangent costs
# several iterations, so it is kept until θ > SLOW. The first iteration assumes θ = STALLED, and
# θ > GROWING gives up.
cdef double SLOW = 0.15, STALLED = 0.5, GROWING = 2
# The step of a forward difference by a first-order state y, relative to max(1, |y|).
cdef double AUX_STEP = 1e-7


cdef Newmark newmark(double h, bint extrapolates_a) noexcept nogil:
    """a approximates q̈ at t + (α_m - α_f) h. With `extrapolates_a`, a₀ is not known yet, and is
    extrapolated from q̈₀ and q̈₁.
    """
    cdef Newmark result
    cdef double ends[4][4]
    cdef double qd0, qdd0, a0, qdd1, a1
    cdef int i, j
    for j in range(4):  # They are linear in (q̇₀, q̈₀, a₀, q̈₁): this gives column j.
        qd0, qdd0, a0, qdd1 = j == 0, j == 1, j == 2, j == 3
        if extrapolates_a:
            a0 = qdd0 + (ALPHA_M - ALPHA_F) * (qdd1 - qdd0)
        a1 = ((1 - ALPHA_F) * qdd1 + ALPHA_F * qdd0 - ALPHA_M * a0) / (1 - ALPHA_M)
        ends[0][j] = h * qd0 + h * h * ((0.5 - BETA) * a0 + BETA * a1)
        ends[1][j] = qd0 + h * ((1 - GAMMA) * a0 + GAMMA * a1)
        ends[2][j], ends[3][j] = qdd1, a1
    for i in range(4):
        result.gains[i] = ends[i][3] / ends[0][3]
        for j in range(3):
            result.predictors[0][i][j] = ends[i][j] + ends[i][3] * (j == 1)
            result.predictors[1][i][j] = ends[i][j] + result.gains[i] * (h * (j == 0) - ends[0][j])
    return result


cdef cnp.ndarray series(array, Py_ssize_t steps, Py_ssize_t size):
    """The array, if it has a contiguous vector for each step."""
    is_plain = array.dtype == float and (size < 2 or array.strides[1] == sizeof(double))
    if array.shape != (steps, size) or not is_plain:
        raise ValueError(f"expected {steps} contiguous rows of {size} numbers")
    return array


cdef inline double *at(cnp.ndarray array, Py_ssize_t step) noexcept nogil:
    return <double *>cnp.PyArray_GETPTR1(array, step)


cdef class GeneralizedAlpha:
    """For a model without constraints. It reuses the tangent's factorization from step to step.

    `set_forces` and `prepare` evaluate the model at a step's start, and `newton` at its end.
    A correction or a velocity whose norm passes `bound` has diverged.
    """

    def __init__(self, Residual model not None, scales, q, qd, aux, double bound):
        self.model, self.G, self.bound = model, model.G, bound
        self.q, self.trial_q = model.allocate(model.Q), model.allocate(model.Q)
        self.rates, self.X = model.allocate(3 * self.G), model.allocate(4 * self.G)
        self.aux, self.trial_aux = model.allocate(model.aux_count), model.allocate(model.aux_count)
        self.forces, self.line = model.allocate(self.G), model.allocate(2 * self.G)
        self.residual = model.allocate(self.G + model.row_count)
        self.multipliers = model.allocate(model.row_count)
        self.aux_rates = model.allocate(4 * model.aux_count)
        q, qd = finite_copy(q, "q", model.Q), finite_copy(qd, "qd", self.G)
        aux = finite_copy(aux, "aux", model.aux_count)
        copy(self.q, data(q), model.Q)
        copy(self.rates, data(qd), self.G)
        copy(self.aux, data(aux), model.aux_count)
        self.tangent, self.matrix = EntryList(), EntryList()
        self.system, self.mass_system = SaddleLU(model.order, 0), SaddleLU(model.order, 0)
        self.aux_system = SaddleLU(np.arange(model.aux_count), 0)
        self.slow, self.is_stale, self.residual_norm = SLOW, True, INFINITY
        size = scales.of_positions(q)
        self.round_off, self.noise = ROUND_OFF * size, NOISE * size

    def roll_out(self, inputs, ends, controller=None, load_function=None):
        """Take a step for each row of the `inputs` time, dt, forces and controls, and fill the
        `ends` q, qd and aux. The functions take (t, q, qd), and give efforts and a `LoadBuffer`.
        """
        cdef Py_ssize_t k, steps = len(inputs["dt"])
        cdef cnp.ndarray times, dts, forces, q, qd, aux
        times, dts = series(inputs["time"], steps, 1), series(inputs["dt"], steps, 1)
        forces = series(inputs["forces"], steps, self.G) if controller is None else None
        q, qd = series(ends["q"], steps, self.model.Q), series(ends["qd"], steps, self.G)
        aux = series(ends["aux"], steps, self.model.aux_count)
        cdef int count = self.model.control_count
        cdef cnp.ndarray controls = series(inputs["controls"], steps, count) if count else None
        cdef bint forces_vary = forces is not None and forces.strides[0] != 0
        self.controller, self.load_function = controller, load_function
        with nogil:
            for k in range(steps):
                self.time = at(times, k)[0]
                if count and not are_equal(at(controls, k), self.model.controls, count):
                    copy(self.model.controls, at(controls, k), count)
                    self.has_forces = False  # The efforts jump.
                if k == 0 or forces_vary or not self.has_forces:
                    self.set_forces(self.forces if forces is None else at(forces, k), self.time)
                self.advance(self.time, at(dts, k)[0], 0)
                copy(at(q, k), self.q, self.model.Q)
                copy(at(qd, k), self.rates, self.G)
                copy(at(aux, k), self.aux, self.model.aux_count)

    def stop(self):
        """From any thread: `roll_out` soon raises KeyboardInterrupt."""
        self.model.must_stop = True

    cdef int set_forces(self, const double *forces, double t) except -1 nogil:
        """If the applied efforts jump, solve for q̈₀ again, and shift a₀ by the same change."""
        cdef int G = self.G, k
        if self.has_forces and are_equal(forces, self.forces, G):
            return 0
        self.has_forces = True
        if self.controller is None:
            copy(self.forces, forces, G)
        self.select_start(t)
        self.evaluate_residual(t, self.q, self.rates, self.model.zeros)
        combine(self.residual, self.model.zeros, -1, self.residual, G)
        self.accelerate(self.residual)
        for k in range(G):
            self.rates[2 * G + k] += self.residual[k] - self.rates[G + k]
        copy(self.rates + G, self.residual, G)
        return 0

    cdef int advance(self, double t, double h, int halvings) except -1 nogil:
        if h != self.h:
            self.h, self.newmark, self.is_stale = h, newmark(h, self.extrapolates_a), True
        self.prepare(t)
        self.model.time[0] = t + h
        if self.newton(t + h, False, False) or self.newton(t + h, True, False):
            return 0
        if halvings == HALVINGS:
            if not self.model.row_count and self.newton(t + h, True, True):
                return 0
            return self.fail()
        self.advance(t, h / 2, halvings + 1)
        return self.advance(t + h / 2, h / 2, halvings + 1)

    cdef bint newton(self, double t, bint is_full, bint searches) except -1 nogil:
        """Solve for the step's end by a modified Newton method or, with `is_full`, by one that
        updates the tangent in every iteration. Stops when the estimated error, |x| θ / (1 - θ), is
        within the tolerance. Returns whether it converged. `searches` adds a line search.
        """
        cdef int G = self.G, _, i, k
        cdef double *X = self.X
        cdef const double *rates = self.rates
        cdef const double *gains = self.newmark.gains
        cdef const double *p
        cdef Motion iterate = Motion(self.trial_q, X + G, X + 2 * G, self.multipliers)
        cdef Coefficients by_dq = Coefficients(gains[0], gains[1], gains[2])
        cdef double tolerance, size, ratio, previous = 0
        cdef bint is_noise
        for i in range(4):
            p = self.newmark.predictors[is_full][i]
            for k in range(G):
                X[i * G + k] = p[0] * rates[k] + p[1] * rates[G + k] + p[2] * rates[2 * G + k]
        copy(self.trial_aux, self.aux, self.model.aux_count)
        tolerance = self.start_newton()
        for _ in range(SEARCHED_ITERATIONS if searches else ITERATIONS):
            self.evaluate_iterate(t)
            self.residual_norm = norm(self.residual, G)
            if searches:
                copy(self.line, self.residual, G)
            if self.is_stale or is_full:
                self.model.tangent(iterate, by_dq, self.tangent)
                self.is_factored = False
            size = self.correct()
            ratio = size / previous if previous else STALLED
            is_noise = ratio > STALLED and size < self.noise
            if not size < self.bound or (ratio > GROWING and not (is_full or is_noise)):
                break
            if searches and size > tolerance and not is_noise:
                self.line_search(t)
                previous = size
                continue
            self.move(1, self.residual)
            if size * ratio <= tolerance * (1 - ratio) or is_noise:
                self.accept()
                return True
            self.is_stale, previous = previous != 0 and ratio > self.slow, size
        self.is_stale = True
        return False

    cdef int line_search(self, double t) except -1 nogil:
        """Follow Newton's correction x as far as xᵀr stays positive, by bisection.

        Whole corrections can cycle for ever around the steep middle of a friction law.
        """
        cdef double *x = self.line + self.G
        cdef double lower = 0, upper = 1, length = 1, moved = 0, slope
        copy(x, self.residual, self.G)
        cdef double flat = FLAT * fabs(dot(x, self.line, self.G))
        for _ in range(BISECTIONS):
            self.move(length - moved, x)
            self.evaluate_iterate(t)
            moved, slope = length, dot(x, self.residual, self.G)
            if fabs(slope) <= flat or (slope > 0 and length == 1):
                break
            lower, upper = (length, upper) if slope > 0 else (lower, length)
            length = (lower + upper) / 2
        return 0

    cdef int evaluate_iterate(self, double t) except -1 nogil:
        self.update_trial_q()
        if self.load_function is not None:
            self.update_loads(t, self.trial_q, self.X + self.G)
        self.update_aux()
        return self.evaluate_residual(t, self.trial_q, self.X + self.G, self.X + 2 * self.G)

    cdef void move(self, double length, const double *correction) noexcept nogil:
        cdef int G = self.G, i
        for i in range(4):
            combine(self.X + i * G, self.X + i * G, -length * self.newmark.gains[i], correction, G)

    # The stages that `StabilizedAlpha` overrides

    cdef int accelerate(self, double *efforts) except -1 nogil:
        """Solve M q̈ = efforts in place, at the step's start."""
        if not self.has_mass:
            self.model.mass(self.q, self.matrix)
            self.mass_system.factor(self.matrix, NULL, NULL, 0)
            self.has_mass = self.model.has_constant_mass
        self.mass_system.solve(efforts)
        return 0

    cdef int prepare(self, double t) except -1 nogil:
        """Evaluate the terms that depend only on the step's start."""
        if self.model.aux_count:
            self.select_start(t)
            self.model.aux_rates(self.q, self.rates, self.aux_rates)
        return 0

    cdef double start_newton(self) except -1 nogil:
        """`X` holds the predictor. Returns Newton's tolerance."""
        return TOLERANCE * norm(self.X, self.G) + self.round_off

    cdef int update_trial_q(self) except -1 nogil:
        return self.model.integrate(self.q, self.X, self.trial_q)

    cdef double correct(self) except -1 nogil:
        """Replace the residual by Newton's correction x. Returns |x|, or infinity to give up."""
        if not self.is_factored:
            self.system.factor(self.tangent, NULL, NULL, 0)
            self.is_factored = True
        self.system.solve(self.residual)
        return norm(self.residual, self.G)

    cdef int accept(self) except -1 nogil:
        self.update_trial_q()
        if not norm(self.X + self.G, self.G) < self.bound:
            raise SolverError("the motion has diverged")
        self.update_aux()
        copy(self.q, self.trial_q, self.model.Q)
        copy(self.rates, self.X + self.G, 3 * self.G)
        copy(self.aux, self.trial_aux, self.model.aux_count)
        self.is_stale = False
        if self.extrapolates_a:
            self.extrapolates_a, self.h = False, 0
        return 0

    cdef int fail(self) except -1 with gil:
        raise SolverError(
            f"Newton's method did not converge, even in steps of {self.h:.3g} s: "
            f"a residual force of {self.residual_norm:.3g} remains",
            self.residual_norm,
        )

    # The model

    cdef int select_start(self, double t) except -1 nogil:
        copy(self.model.aux, self.aux, self.model.aux_count)
        self.model.time[0] = t
        if self.load_function is not None:
            self.update_loads(t, self.q, self.rates)
        return 0

    cdef int evaluate_residual(
        self, double t, const double *q, const double *qd, const double *qdd
    ) except -1 nogil:
        self.model.evaluate(self.model.efforts_kernel, q, qd, qdd, self.residual)
        self.model.subtract_drives(q, qd, self.residual)
        if self.controller is not None:
            self.update_forces(t, q, qd)
        combine(self.residual, self.residual, -1, self.forces, self.G)
        return 0

    cdef int update_aux(self) except -1 nogil:
        """One Newton step of the trapezoidal rule, y₁ = y₀ + h (ẏ₀ + ẏ₁) / 2."""
        cdef int count = self.model.aux_count, i, j
        cdef const double *start_rate = self.aux_rates
        cdef double *rate = self.aux_rates + count
        cdef double *perturbed = rate + count
        cdef double *error = perturbed + count
        cdef double *guess = self.trial_aux
        cdef double delta
        if not count:
            return 0
        copy(self.model.aux, guess, count)
        self.model.aux_rates(self.trial_q, self.X + self.G, rate)
        self.matrix.count = 0
        self.matrix.reserve(count * count)
        for j in range(count):
            delta = AUX_STEP * max(1, fabs(guess[j]))
            self.model.aux[j] = guess[j] + delta
            self.model.aux_rates(self.trial_q, self.X + self.G, perturbed)
            self.model.aux[j] = guess[j]
            for i in range(count):
                append(self.matrix, i, j, (i == j) - self.h / 2 * (perturbed[i] - rate[i]) / delta)
            error[j] = guess[j] - self.aux[j] - self.h / 2 * (start_rate[j] + rate[j])
        self.aux_system.factor(self.matrix, NULL, NULL, 0)
        self.aux_system.solve(error)
        combine(guess, guess, -1, error, count)
        copy(self.model.aux, guess, count)
        return 0

    cdef int update_forces(self, double t, const double *q, const double *qd) except -1 with gil:
        given = self.controller(t, array_of(q, self.model.Q), array_of(qd, self.G))
        given = finite_copy(given, "forces", self.G)
        copy(self.forces, data(given), self.G)
        return 0

    cdef int update_loads(self, double t, const double *q, const double *qd) except -1 with gil:
        given = self.load_function(t, array_of(q, self.model.Q), array_of(qd, self.G))
        self.model.loads = <LoadBuffer?>given
        return 0
