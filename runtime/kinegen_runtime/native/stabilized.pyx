"""Generalized-α with constraints, in the stabilized index-2 form (Arnold, Brüls and Cardona).

The reactions hold G q̇ = 0 at the end of a step, and a shift of the displacement across the
constraints holds g = 0 there. The shift is as small as the step's own error and leaves the
velocities alone, so the order stays two. A projection after the step would lose it.

Which equations are independent is asked of Python, by a `RowChooser`, whenever that may change.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, fabs, hypot

from kinegen_runtime.native.arrays cimport data
from kinegen_runtime.native.generalized_alpha cimport GeneralizedAlpha
from kinegen_runtime.native.residual cimport Constraints, Motion, Residual, array_of
from kinegen_runtime.native.sparse cimport EntryList, SaddleLU
from kinegen_runtime.native.vectors cimport (
    add_rows, are_equal, clear, combine, copy, dot, largest, norm
)

import numpy as np

from kinegen_runtime.package.abi import Status

cnp.import_array()

# The error that Newton's method may leave, beside the step's change of q̇. What it leaves over a
# run then does not grow as the steps get shorter. It may always leave one round-off.
cdef double TOLERANCE = 1e-9, ROUND_OFF = 1e-16
# Rows of weight one that change by this much while Newton's method runs are those of another
# branch of the mechanism. A shorter step starts nearer to its own.
cdef double OTHER_BRANCH = 0.3
# Until they have changed by this much, a factorisation of independent rows serves later steps.
cdef double UNCHANGED = 0.01
# The shift and the motion answer each other an iteration late, whatever the tangent. So that is
# kept until an iteration leaves this part of the error.
cdef double SLOW = 0.25
# A scaled residual may grow by this much in a step where it has no slope.
cdef double LEAST_JUMP = 1e-4
# The scaled step of a central difference.
cdef double STEP = 1e-5


@cython.final
cdef class Held:
    """The independent equations near one state, and a linear system that they border.

    Their rows are T times the Jacobian or the gradient, plus `fixed`.
    """

    cdef Residual model
    cdef object chooser
    cdef SaddleLU system
    cdef bint is_of_gradient, is_final, is_complete
    cdef int count
    cdef double lightest
    cdef double *T
    cdef double *fixed
    # The Jacobian or the gradient that they were chosen for, and room for the rows.
    cdef double *chosen_for
    cdef double *rows
    # For each row, the solution for a unit error in it, if they have been found since `factor`.
    cdef double *responses
    cdef bint has_responses

    def __init__(self, Residual model, chooser, bint is_of_gradient):
        self.model, self.chooser, self.is_of_gradient = model, chooser, is_of_gradient
        self.system = SaddleLU(model.order, model.row_count)
        cdef Py_ssize_t rows = model.row_count
        self.T, self.fixed = model.room(rows * rows), model.room(rows * model.G)
        self.chosen_for, self.rows = model.room(rows * model.G), model.room(rows * model.G)
        self.responses = model.room(rows * (model.G + rows))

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
        self.count, self.lightest = len(T), choice.lightest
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
        """Replace efforts by the motion that meets the model's equations, then the reactions."""
        cdef Py_ssize_t rows = self.model.row_count, r
        for r in range(self.count):
            efforts[self.model.G + r] = dot(self.T + r * rows, errors, rows)
        self.system.solve(efforts)

    cdef void subtract_motion(self, double *motion, const double *errors) noexcept nogil:
        """That which `solve` gives without efforts, for less than a solve costs."""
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

    cdef void spread(self, const double *reactions, double *multipliers) noexcept nogil:
        """From the reactions of the held rows, λ of the model's equations."""
        clear(multipliers, self.model.row_count)
        add_rows(multipliers, reactions, self.T, self.count, self.model.row_count)

    cdef double change(self, const Constraints *state, const double *scales) noexcept nogil:
        """How far the rows are from those that were chosen."""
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
    cdef Held velocities, positions
    # Whether the first of them serves for both.
    cdef bint is_shared
    cdef bint must_choose, must_factor, is_reusable, has_jumped
    cdef double usual_noise, negligible
    cdef double *coordinate_scales
    cdef double *equation_scales
    # The constraints at the step's start, at Newton's iterate, and at any other state.
    cdef Constraints start, end, other
    # λ of the model's equations after the last step, and of the held rows within a step.
    cdef double *multipliers
    cdef double *reactions
    # A velocity at the start, its displacement over the step, and that with what holds g = 0.
    cdef double *start_drift
    cdef double *drift
    cdef double *shift
    # Room for a tangent vector with reactions, a number for each equation, and a scaled vector.
    cdef double *vector
    cdef double *errors
    cdef double *scaled

    def __init__(self, Residual model, scales, q, qd, aux, bound, of_jacobian, of_gradient):
        GeneralizedAlpha.__init__(self, model, scales, q, qd, aux, bound)
        cdef int G = model.G, rows = model.row_count
        self.row_count, self.negligible = rows, scales.redundancy.negligible
        self.usual_noise, self.finds_a, self.slow = self.noise, True, SLOW
        self.coordinate_scales = <double *>model.keep(np.broadcast_to(scales.coordinates, G), float)
        self.equation_scales = <double *>model.keep(np.broadcast_to(scales.equations, rows), float)
        self.velocities = Held(model, of_jacobian, False)
        self.positions = Held(model, of_gradient, True)
        self.start, self.end = model.room_for_constraints(), model.room_for_constraints()
        self.other = model.room_for_constraints()
        self.multipliers, self.reactions = model.room(rows), model.room(rows)
        self.start_drift, self.drift, self.shift = model.room(G), model.room(G), model.room(G)
        self.vector, self.errors = model.room(G + rows), model.room(rows)
        self.scaled = model.room(G)

    cdef int accelerate(self, double *surplus) except -1 nogil:
        self.model.constraints(self.q, self.rates, &self.start)
        self.velocities.choose(self.q, self.rates, &self.start)
        self.model.mass(self.q, self.matrix)
        self.velocities.factor(self.matrix, &self.start)
        self.find_bias_of_drift()
        combine(self.errors, self.errors, 1, self.start.bias, self.row_count)
        combine(self.errors, self.model.rest, -1, self.errors, self.row_count)
        self.velocities.solve(surplus, self.errors)
        self.velocities.spread(surplus + self.G, self.multipliers)
        self.is_reusable = False
        return 0

    cdef int set_out(self, double t) except -1 nogil:
        GeneralizedAlpha.set_out(self, t)
        self.find_drift(self.q, self.rates, &self.start)
        copy(self.start_drift, self.vector, self.G)
        return 0

    cdef double begin(self) except -1 nogil:
        cdef int G = self.G
        combine(self.drift, self.model.rest, self.h, self.start_drift, G)
        copy(self.shift, self.drift, G)
        if not self.is_exact(&self.start):  # Heun's rule.
            self.move()
            self.model.constraints(self.trial_q, self.X + G, &self.other)
            self.find_drift(self.trial_q, self.X + G, &self.other)
            combine(self.vector, self.vector, 1, self.start_drift, G)
            combine(self.drift, self.model.rest, self.h / 2, self.vector, G)
            copy(self.shift, self.drift, G)
        self.must_choose, self.has_jumped = True, False
        combine(self.vector, self.X + G, -1, self.rates, G)
        return TOLERANCE * self.h * self.length(self.vector) + ROUND_OFF

    cdef int move(self) except -1 nogil:
        combine(self.vector, self.X, 1, self.shift, self.G)
        return self.model.integrate(self.q, self.vector, self.trial_q)

    cdef int linearize(self) except -1 nogil:
        cdef const double *qd = self.X + self.G
        cdef Motion at = Motion(self.trial_q, qd, qd + self.G, self.multipliers)
        self.must_factor = True
        return self.model.tangent(at, self.weights(), self.tangent)

    cdef double correct(self) except -1 nogil:
        cdef int G = self.G, rows = self.row_count, r
        cdef Constraints *state = &self.end
        cdef double *x = self.efforts
        self.model.constraints(self.trial_q, self.X + G, state)
        self.has_jumped = self.jumps(state)
        cdef double change = self.velocities.change(state, self.coordinate_scales)
        if self.has_jumped or (not self.must_choose and change > OTHER_BRANCH):
            return INFINITY
        if self.is_reusable and change < UNCHANGED and self.is_same(state):
            self.must_choose = False
        self.factor(state)

        self.velocities.spread(self.reactions, self.errors)
        add_rows(x, self.errors, state.jacobian, rows, G)
        add_rows(x, self.reactions, self.velocities.fixed, self.velocities.count, G)
        for r in range(rows):
            self.errors[r] = state.velocity_residual[r] / self.weights().damping
        self.velocities.solve(x, self.errors)
        combine(self.reactions, self.reactions, -1, x + G, self.velocities.count)

        # The shift closes the gaps that x would leave.
        combine(self.vector, x, 1, self.shift, G)
        combine(self.vector, self.vector, -1, self.drift, G)
        for r in range(rows):
            self.errors[r] = state.residual[r] - dot(state.gradient + r * G, self.vector, G)
        copy(self.vector, self.drift, G)
        (<Held>self.shifter()).subtract_motion(self.vector, self.errors)
        combine(self.shift, self.vector, -1, self.shift, G)
        cdef double size = hypot(self.length(x), self.length(self.shift))
        copy(self.shift, self.vector, G)
        return size

    cdef void *shifter(self) noexcept nogil:
        """The rows that hold the positions."""
        return <void *>self.velocities if self.is_shared else <void *>self.positions

    cdef int factor(self, const Constraints *state) except -1 nogil:
        """The tangent outlasts the choice of rows: near a singular position they change fast."""
        self.is_reusable = False
        if not (self.must_choose or self.must_factor):
            return 0
        if self.must_choose:
            self.is_shared = self.is_same(state)
            self.velocities.choose(self.trial_q, self.X + self.G, state)
            if not self.is_shared:
                self.positions.choose(self.trial_q, self.X + self.G, state)
            clear(self.reactions, self.row_count)
            self.noise = self.usual_noise / self.velocities.lightest
        self.velocities.factor(self.tangent, state)
        if not self.is_shared:
            self.positions.factor(self.tangent, state)
        self.must_choose, self.must_factor = not (<Held>self.shifter()).is_final, False
        return 0

    cdef int accept(self) except -1 nogil:
        cdef double squares = 0
        cdef int r
        for r in range(self.row_count):
            squares += (self.end.residual[r] / self.equation_scales[r]) ** 2
        if squares > self.negligible ** 2:  # No part of a shorter residual is too long.
            (<Held>self.shifter()).check(self.end.residual)
        GeneralizedAlpha.accept(self)
        self.start, self.end = self.end, self.start
        self.velocities.spread(self.reactions, self.multipliers)
        self.is_reusable = self.is_shared and self.velocities.is_complete
        return 0

    cdef int fail(self) except -1 with gil:
        if self.has_jumped:
            raise Status.NOT_ASSEMBLED.error("")
        return GeneralizedAlpha.fail(self)

    cdef bint jumps(self, const Constraints *state) noexcept nogil:
        """Whether a residual has grown by more than twice what its slopes allow, as it does when an
        angle wraps. Newton's method would spin the mechanism to another state.
        """
        cdef int G = self.G, r, k
        cdef double growth, possible, by_time
        for r in range(self.row_count):
            growth = fabs(state.residual[r]) - fabs(self.start.residual[r])
            growth -= max(LEAST_JUMP, self.negligible) * self.equation_scales[r]
            if growth <= 0:
                continue
            possible = 0
            for k in range(G):
                possible += fabs(state.gradient[r * G + k] * (self.X[k] + self.drift[k]))
            if self.model.has_time:
                by_time = state.velocity_residual[r] - dot(state.jacobian + r * G, self.X + G, G)
                possible += self.h * fabs(by_time)
            if growth > 2 * possible:
                return True
        return False

    cdef int find_drift(
        self, const double *q, const double *qd, const Constraints *state
    ) except -1 nogil:
        """Where a row of G is not its gradient, q̇ alone leads off g = 0. The velocity that this
        leaves in `vector`, the least in the norm of M, makes up for that. It is what projections
        add to explicit steps.
        """
        cdef int G = self.G, r
        clear(self.vector, G)
        if self.is_exact(state):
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
        """In `errors`, how fast the drift changes G q̇ at the start. The model's bias leaves that
        out.
        """
        cdef int rows = self.row_count, side
        cdef double step
        self.find_drift(self.q, self.rates, &self.start)
        cdef double speed = self.length(self.vector)
        clear(self.errors, rows)
        if speed == 0:
            return 0
        for side in range(2):
            step = (-STEP if side else STEP) / speed
            combine(self.shift, self.model.rest, step, self.vector, self.G)
            self.model.integrate(self.q, self.shift, self.trial_q)
            self.model.constraints(self.trial_q, self.rates, &self.other)
            combine(self.errors, self.errors, 0.5 / step, self.other.velocity_residual, rows)
        return 0

    cdef double length(self, const double *tangent) noexcept nogil:
        cdef int k
        for k in range(self.G):
            self.scaled[k] = tangent[k] / self.coordinate_scales[k]
        return norm(self.scaled, self.G)

    cdef bint is_same(self, const Constraints *state) noexcept nogil:
        return are_equal(state.gradient, state.jacobian, self.row_count * self.G)

    cdef bint is_exact(self, const Constraints *state) noexcept nogil:
        """Whether G is the gradient, in every row that has one."""
        cdef int G = self.G, r
        for r in range(self.row_count):
            if not are_equal(state.gradient + r * G, state.jacobian + r * G, G):
                if largest(state.gradient + r * G, G):
                    return False
        return True
