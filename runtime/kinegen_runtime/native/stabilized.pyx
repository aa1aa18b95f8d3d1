"""Generalized-α with constraints, in the stabilized index-2 form (Arnold, Brüls and Cardona).

At a step's end, the multipliers λ enforce the velocity constraints G q̇₁ = 0, and a shift of the
displacement, q₁ = q₀ ⊕ (Δq + shift), enforces the position constraints g(q₁) = 0. The shift is of
the size of the local error and does not change q̇, so the order stays 2, which a projection after
the step would lose.

The "Jacobian" is G = ∂ġ/∂q̇ and the "gradient" is ∂g/∂q. Where they differ, q̇ alone leads off
g = 0, and a drift velocity compensates. A `RowChooser`, in Python, picks the independent equations
whenever their rank may have changed.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, fabs, hypot

from kinegen_runtime.native.arrays cimport data
from kinegen_runtime.native.generalized_alpha cimport GeneralizedAlpha
from kinegen_runtime.native.residual cimport Constraints, Residual, array_of
from kinegen_runtime.native.sparse cimport EntryList, SaddleLU
from kinegen_runtime.native.vectors cimport (
    add_rows, are_equal, clear, combine, copy, dot, largest, norm
)

import numpy as np

from kinegen_runtime.package.abi import Status

cnp.import_array()

# Newton's tolerance, relative to h |q̇₁ - q̇₀|, so that the sum over a run does not grow as h
# shrinks. And its absolute tolerance.
cdef double TOLERANCE = 1e-9, ROUND_OFF = 1e-16
# If an entry of the orthonormalised rows changes by this much within Newton's method, the iterate
# is on another branch of the mechanism, and the step is retried shorter.
cdef double OTHER_BRANCH = 0.3
# While no entry has changed by this much, later steps reuse the rows and their factorization.
cdef double UNCHANGED = 0.01
# The contraction ratio that renews the tangent. It is higher than without constraints: the shift
# and Δq are solved in turn, so even an exact tangent converges only linearly.
cdef double SLOW = 0.25
# A scaled residual that grows by less than this in a step never counts as a jump.
cdef double LEAST_JUMP = 1e-4
# The step of a central difference, in scaled coordinates.
cdef double STEP = 1e-5


@cython.final
cdef class IndependentRows:
    """The independent constraint rows B = T J + F near one state, and the factors of the KKT
    matrix [A Bᵀ; B 0]. J is the Jacobian or the gradient, and F is `fixed`: see `Choice`.
    """

    cdef Residual model
    cdef object chooser
    cdef SaddleLU system
    cdef bint is_of_gradient, is_final, is_complete
    cdef int count
    cdef double least_singular_value
    cdef double *T
    cdef double *fixed
    # J at the state for which T was chosen, and B.
    cdef double *chosen_for
    cdef double *rows
    # Column r of the KKT matrix's inverse, for each row r of B. Computed on first use.
    cdef double *responses
    cdef bint has_responses

    def __init__(self, Residual model, chooser, bint is_of_gradient):
        self.model, self.chooser, self.is_of_gradient = model, chooser, is_of_gradient
        self.system = SaddleLU(model.order, model.row_count)
        cdef Py_ssize_t rows = model.row_count
        self.T, self.fixed = model.allocate(rows * rows), model.allocate(rows * model.G)
        self.chosen_for, self.rows = model.allocate(rows * model.G), model.allocate(rows * model.G)
        self.responses = model.allocate(rows * (model.G + rows))

    cdef const double *matrix(self, const Constraints *state) noexcept nogil:
        return state.gradient if self.is_of_gradient else state.jacobian

    cdef int choose(
        self, const double *q, const double *qd, const Constraints *state
    ) except -1 with gil:
        cdef Py_ssize_t rows = self.model.row_count, G = self.model.G
        terms = (
            array_of(state.residual, rows),
            array_of(state.gradient, rows * G).reshape(rows, G),
            array_of(state.velocity_residual, rows),
            array_of(state.jacobian, rows * G).reshape(rows, G),
            array_of(state.bias, rows),
        )
        choice = self.chooser.choose(array_of(q, self.model.Q), array_of(qd, G), terms)
        T, fixed = np.ascontiguousarray(choice.T, float), np.ascontiguousarray(choice.fixed, float)
        if len(T) > rows or (T.shape, fixed.shape) != ((len(T), rows), (len(T), G)):
            raise ValueError("the chosen rows do not fit the constraints")
        self.count, self.least_singular_value = len(T), choice.least_singular_value
        self.is_final, self.is_complete = choice.is_final, choice.is_complete
        copy(self.T, data(T), T.size)
        copy(self.fixed, data(fixed), fixed.size)
        copy(self.chosen_for, self.matrix(state), rows * G)
        return 0

    cdef int check(self, const double *residual) except -1 with gil:
        self.chooser.check(array_of(residual, self.model.row_count))
        return 0

    cdef int factor(self, EntryList A, const Constraints *state) except -1 nogil:
        cdef Py_ssize_t rows = self.model.row_count, G = self.model.G, r
        copy(self.rows, self.fixed, self.count * G)
        for r in range(self.count):
            add_rows(self.rows + r * G, self.T + r * rows, self.matrix(state), rows, G)
        self.has_responses = False
        return self.system.factor(A, self.rows, self.rows, self.count)

    cdef void solve(self, double *efforts, const double *errors) noexcept nogil:
        """Solve A x + Bᵀ y = efforts with B x = T errors. (x, y) replaces the efforts."""
        cdef Py_ssize_t rows = self.model.row_count, r
        for r in range(self.count):
            efforts[self.model.G + r] = dot(self.T + r * rows, errors, rows)
        self.system.solve(efforts)

    cdef void subtract_motion(self, double *motion, const double *errors) noexcept nogil:
        """Subtract the x that `solve` gives for zero efforts, using the cached responses."""
        cdef Py_ssize_t rows = self.model.row_count, G = self.model.G, r
        cdef double *response
        for r in range(self.count):
            response = self.responses + r * (G + rows)
            if not self.has_responses:
                clear(response, G + rows)
                response[G + r] = 1
                self.system.solve(response)
            combine(motion, motion, -dot(self.T + r * rows, errors, rows), response, G)
        self.has_responses = True

    cdef void expand(self, const double *reactions, double *multipliers) noexcept nogil:
        """λ = Tᵀ y: the multipliers of all the model's equations, from those of B."""
        clear(multipliers, self.model.row_count)
        add_rows(multipliers, reactions, self.T, self.count, self.model.row_count)

    cdef double change(self, const Constraints *state, const double *scales) noexcept nogil:
        """The largest scaled entry of T (J - J when T was chosen)."""
        cdef Py_ssize_t rows = self.model.row_count, G = self.model.G, r, i, k
        cdef const double *now = self.matrix(state)
        cdef double entry, most = 0
        if are_equal(now, self.chosen_for, rows * G):
            return 0
        for k in range(G):
            i = 0
            while i < rows and now[i * G + k] == self.chosen_for[i * G + k]:
                i += 1
            if i == rows:
                continue
            for r in range(self.count):
                entry = 0
                for i in range(rows):
                    entry += self.T[r * rows + i] * (now[i * G + k] - self.chosen_for[i * G + k])
                most = max(most, fabs(entry * scales[k]))
        return most


@cython.final
cdef class StabilizedAlpha(GeneralizedAlpha):
    cdef int row_count
    cdef IndependentRows velocities, positions
    # Whether the Jacobian equals the gradient, so that `velocities` serves for both.
    cdef bint is_shared
    cdef bint must_choose, is_reusable, has_jumped
    cdef double usual_noise, negligible
    cdef double *coordinate_scales
    cdef double *equation_scales
    # The constraints at the step's start, at Newton's iterate, and at any other state.
    cdef Constraints start, end, other
    # y, the multipliers of the independent rows, within a step.
    cdef double *reactions
    # The drift velocity at the start, its integral, and the shift, which includes the integral.
    cdef double *start_drift
    cdef double *drift
    cdef double *shift
    # Workspaces: (x, y) of a KKT system, a number for each equation, and a scaled tangent vector.
    cdef double *vector
    cdef double *errors
    cdef double *scaled

    def __init__(self, Residual model, scales, q, qd, aux, bound, of_jacobian, of_gradient):
        GeneralizedAlpha.__init__(self, model, scales, q, qd, aux, bound)
        cdef int G = model.G, rows = model.row_count
        self.row_count, self.negligible = rows, scales.redundancy.negligible
        self.usual_noise, self.extrapolates_a, self.slow = self.noise, True, SLOW
        self.coordinate_scales = <double *>model.own_copy(scales.coordinates.reshape(G), float)
        self.equation_scales = <double *>model.own_copy(scales.equations.reshape(rows), float)
        self.velocities = IndependentRows(model, of_jacobian, False)
        self.positions = IndependentRows(model, of_gradient, True)
        self.start, self.end = model.allocate_constraints(), model.allocate_constraints()
        self.other = model.allocate_constraints()
        self.reactions, self.errors = model.allocate(rows), model.allocate(rows)
        self.start_drift, self.drift = model.allocate(G), model.allocate(G)
        self.shift, self.scaled = model.allocate(G), model.allocate(G)
        self.vector = model.allocate(G + rows)

    cdef int accelerate(self, double *efforts) except -1 nogil:
        self.model.constraints(self.q, self.rates, &self.start)
        self.velocities.choose(self.q, self.rates, &self.start)
        self.model.mass(self.q, self.matrix)
        self.velocities.factor(self.matrix, &self.start)
        self.find_bias_of_drift()
        combine(self.errors, self.errors, 1, self.start.bias, self.row_count)
        combine(self.errors, self.model.zeros, -1, self.errors, self.row_count)
        self.velocities.solve(efforts, self.errors)
        self.velocities.expand(efforts + self.G, self.multipliers)
        self.is_reusable = False
        return 0

    cdef int prepare(self, double t) except -1 nogil:
        GeneralizedAlpha.prepare(self, t)
        self.find_drift(self.q, self.rates, &self.start)
        copy(self.start_drift, self.vector, self.G)
        return 0

    cdef double start_newton(self) except -1 nogil:
        cdef int G = self.G
        combine(self.drift, self.model.zeros, self.h, self.start_drift, G)
        copy(self.shift, self.drift, G)
        if not self.has_no_drift(&self.start):  # Heun's rule.
            self.update_trial_q()
            self.model.constraints(self.trial_q, self.X + G, &self.other)
            self.find_drift(self.trial_q, self.X + G, &self.other)
            combine(self.vector, self.vector, 1, self.start_drift, G)
            combine(self.drift, self.model.zeros, self.h / 2, self.vector, G)
            copy(self.shift, self.drift, G)
        self.must_choose, self.has_jumped = True, False
        combine(self.vector, self.X + G, -1, self.rates, G)
        return TOLERANCE * self.h * self.scaled_norm(self.vector) + ROUND_OFF

    cdef int update_trial_q(self) except -1 nogil:
        combine(self.vector, self.X, 1, self.shift, self.G)
        return self.model.integrate(self.q, self.vector, self.trial_q)

    cdef double correct(self) except -1 nogil:
        cdef int G = self.G, rows = self.row_count, r
        cdef Constraints *state = &self.end
        cdef double *x = self.residual
        self.model.constraints(self.trial_q, self.X + G, state)
        self.has_jumped = self.jumps(state)
        cdef double change = self.velocities.change(state, self.coordinate_scales)
        if self.has_jumped or (not self.must_choose and change > OTHER_BRANCH):
            return INFINITY
        if self.is_reusable and change < UNCHANGED and self.jacobian_is_gradient(state):
            self.must_choose = False
        self.factor(state)

        self.velocities.expand(self.reactions, self.errors)
        add_rows(x, self.errors, state.jacobian, rows, G)
        add_rows(x, self.reactions, self.velocities.fixed, self.velocities.count, G)
        for r in range(rows):
            self.errors[r] = state.velocity_residual[r] / self.newmark.gains[1]
        self.velocities.solve(x, self.errors)
        combine(self.reactions, self.reactions, -1, x + G, self.velocities.count)

        # The new shift zeroes the linearisation of g after the correction x.
        combine(self.vector, x, 1, self.shift, G)
        combine(self.vector, self.vector, -1, self.drift, G)
        for r in range(rows):
            self.errors[r] = state.residual[r] - dot(state.gradient + r * G, self.vector, G)
        copy(self.vector, self.drift, G)
        (<IndependentRows>self.position_rows()).subtract_motion(self.vector, self.errors)
        combine(self.shift, self.vector, -1, self.shift, G)
        cdef double size = hypot(self.scaled_norm(x), self.scaled_norm(self.shift))
        copy(self.shift, self.vector, G)
        return size

    cdef void *position_rows(self) noexcept nogil:
        """The rows of the position constraints. A pointer, since a reference needs the GIL."""
        return <void *>self.velocities if self.is_shared else <void *>self.positions

    cdef int factor(self, const Constraints *state) except -1 nogil:
        """Near a singularity the rows change fast, so they are chosen more often than the tangent
        is renewed.
        """
        self.is_reusable = False
        if self.is_factored and not self.must_choose:
            return 0
        if self.must_choose:
            self.is_shared = self.jacobian_is_gradient(state)
            self.velocities.choose(self.trial_q, self.X + self.G, state)
            if not self.is_shared:
                self.positions.choose(self.trial_q, self.X + self.G, state)
            clear(self.reactions, self.row_count)
            self.noise = self.usual_noise / self.velocities.least_singular_value
        self.velocities.factor(self.tangent, state)
        if not self.is_shared:
            self.positions.factor(self.tangent, state)
        self.must_choose = not (<IndependentRows>self.position_rows()).is_final
        self.is_factored = True
        return 0

    cdef int accept(self) except -1 nogil:
        cdef double squares = 0
        cdef int r
        for r in range(self.row_count):
            squares += (self.end.residual[r] / self.equation_scales[r]) ** 2
        if squares > self.negligible ** 2:  # Otherwise `check` could not fail.
            (<IndependentRows>self.position_rows()).check(self.end.residual)
        GeneralizedAlpha.accept(self)
        self.start, self.end = self.end, self.start
        self.velocities.expand(self.reactions, self.multipliers)
        self.is_reusable = self.is_shared and self.velocities.is_complete
        return 0

    cdef int fail(self) except -1 with gil:
        if self.has_jumped:
            raise Status.NOT_ASSEMBLED.error("")
        return GeneralizedAlpha.fail(self)

    cdef bint jumps(self, const Constraints *state) noexcept nogil:
        """Whether some |g| has grown by over twice the bound Σ |∂g/∂qₖ Δqₖ| + h |∂g/∂t|, as when
        an angle wraps. Newton's method would then turn the mechanism to another branch.
        """
        cdef int G = self.G, r, k
        cdef double growth, bound, by_time
        for r in range(self.row_count):
            growth = fabs(state.residual[r]) - fabs(self.start.residual[r])
            growth -= max(LEAST_JUMP, self.negligible) * self.equation_scales[r]
            if growth <= 0:
                continue
            bound = 0
            for k in range(G):
                bound += fabs(state.gradient[r * G + k] * (self.X[k] + self.drift[k]))
            if self.model.has_time:
                by_time = state.velocity_residual[r] - dot(state.jacobian + r * G, self.X + G, G)
                bound += self.h * fabs(by_time)
            if growth > 2 * bound:
                return True
        return False

    cdef int find_drift(
        self, const double *q, const double *qd, const Constraints *state
    ) except -1 nogil:
        """Set `vector` to the drift velocity: the v that minimises vᵀM v subject to
        (∂g/∂q) v = (G - ∂g/∂q) q̇. The projection after an explicit step has the same effect.
        """
        cdef int G = self.G, r
        clear(self.vector, G)
        if self.has_no_drift(state):
            return 0
        self.positions.choose(q, qd, state)
        self.model.mass(q, self.matrix)
        self.positions.factor(self.matrix, state)
        for r in range(self.row_count):
            combine(self.vector, state.jacobian + r * G, -1, state.gradient + r * G, G)
            self.errors[r] = dot(self.vector, qd, G)
        clear(self.vector, G)
        self.positions.solve(self.vector, self.errors)
        return 0

    cdef int find_bias_of_drift(self) except -1 nogil:
        """Set `errors` to the derivative of G q̇ along the drift, which the model's bias omits."""
        cdef int rows = self.row_count, side
        cdef double step
        self.find_drift(self.q, self.rates, &self.start)
        cdef double speed = self.scaled_norm(self.vector)
        clear(self.errors, rows)
        if speed == 0:
            return 0
        for side in range(2):
            step = (-STEP if side else STEP) / speed
            combine(self.shift, self.model.zeros, step, self.vector, self.G)
            self.model.integrate(self.q, self.shift, self.trial_q)
            self.model.constraints(self.trial_q, self.rates, &self.other)
            combine(self.errors, self.errors, 0.5 / step, self.other.velocity_residual, rows)
        return 0

    cdef double scaled_norm(self, const double *tangent) noexcept nogil:
        cdef int k
        for k in range(self.G):
            self.scaled[k] = tangent[k] / self.coordinate_scales[k]
        return norm(self.scaled, self.G)

    cdef bint jacobian_is_gradient(self, const Constraints *state) noexcept nogil:
        return are_equal(state.gradient, state.jacobian, self.row_count * self.G)

    cdef bint has_no_drift(self, const Constraints *state) noexcept nogil:
        """Whether G equals the gradient in every row that constrains positions."""
        cdef int G = self.G, r
        for r in range(self.row_count):
            if not are_equal(state.gradient + r * G, state.jacobian + r * G, G):
                if largest(state.gradient + r * G, G):
                    return False
        return True
