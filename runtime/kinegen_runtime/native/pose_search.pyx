"""Damped least squares within joint limits, with Levenberg and Marquardt's rule for the damping."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fmax, fmin, sqrt
from libc.string cimport memcpy, memset

from kinegen_runtime.native.arrays cimport data
from kinegen_runtime.native.c_core cimport kinegen_call, sum_of_squares
from kinegen_runtime.native.library cimport Kernel, Library
from kinegen_runtime.native.poses cimport error_between
from kinegen_runtime.native.targets cimport Place

import math

import numpy as np

from kinegen_runtime.errors import SolverError, row_label

cnp.import_array()

cdef enum:
    # These take a fraction of a second on the largest model, and repay taking the GIL.
    ITERATIONS_BETWEEN_SIGNALS = 2048


@cython.final
cdef class PoseSearch:
    cdef Kernel pose_kernel, jacobian_kernel, integrate_kernel
    cdef Place place
    cdef object memory, bounds, indices
    cdef int Q, G, joint_count, first_row, max_iterations, restarts
    cdef size_t iteration_count
    cdef double translation_tolerance, rotation_tolerance, damping, max_step_norm
    cdef const double *goal
    cdef double *q
    cdef double *trial
    cdef double *step
    cdef double *J
    cdef double *work
    # Rows of `bounds`: the limits, and the range that restarts are drawn from.
    cdef double *lower
    cdef double *upper
    cdef double *sample_from
    cdef double *sample_to
    cdef int *position_of
    # The error at `q`, and the smallest that any start reached: rotation, then translation.
    cdef double error[6]
    cdef double best[6]

    cdef int prepare(
        self, Library library, const Place *place, bint with_rotation, object options
    ) except -1:
        coordinates, self.place = library.coordinates, place[0]
        self.pose_kernel = library.kernel("forward_kinematics")
        self.jacobian_kernel = library.kernel("jacobian")
        self.integrate_kernel = library.kernel("integrate")
        self.Q, self.G = len(coordinates.neutral), len(coordinates.owners)
        self.joint_count = self.G - coordinates.flexible_count
        self.first_row = 0 if with_rotation else 3
        self.max_iterations, self.restarts = options.max_iterations, options.restarts
        self.translation_tolerance = options.translation_tolerance
        self.rotation_tolerance = options.rotation_tolerance
        self.damping, self.max_step_norm = options.damping, options.max_step_norm
        kernels = self.pose_kernel, self.jacobian_kernel, self.integrate_kernel
        work = max([kernel.description.work for kernel in kernels])
        self.memory = np.empty(self.Q + 7 * self.G + work)
        self.trial = data(self.memory)
        self.step, self.J = self.trial + self.Q, self.trial + self.Q + self.G
        self.work = self.J + 6 * self.G
        self.bounds, self.indices = coordinates.bounds, coordinates.position_of
        self.lower, self.upper = data(self.bounds), data(self.bounds) + self.Q
        self.sample_from, self.sample_to = self.upper + self.Q, self.upper + 2 * self.Q
        self.position_of = <int *>data(self.indices)
        return 0

    cdef void evaluate(
        self, Kernel kernel, double *settings, double *a, double *b, double *out
    ) noexcept nogil:
        cdef void *arrays[4]
        cdef kinegen_call call
        arrays[0], arrays[1], arrays[2], arrays[3] = settings, a, b, out
        call.arrays, call.body, call.work = arrays, self.place.body, self.work
        kernel.core.single(&call)

    cdef bint solve(self, double *settings, double *q, const double *goal) except -1 nogil:
        """Move q to the goal, a homogeneous matrix or else a position."""
        cdef unsigned long long random = 0
        cdef double width
        cdef Py_ssize_t attempt
        cdef int k, i
        self.q, self.goal = q, goal
        for attempt in range(<Py_ssize_t>self.restarts + 1):
            if self.descend(settings):
                return True
            if attempt == 0 or sum_of_squares(self.error, 6) < sum_of_squares(self.best, 6):
                memcpy(self.best, self.error, sizeof(self.best))
            self.evaluate(self.jacobian_kernel, settings, q, self.place.offset, self.J)
            for k in range(self.G):  # Draw anew the joints that move the target.
                i = self.position_of[k]
                if i >= 0 and self.column_dot(k, NULL) > 0:
                    random = random * 6364136223846793005ULL + 1442695040888963407ULL
                    width = self.sample_to[i] - self.sample_from[i]
                    q[i] = self.sample_from[i] + width * (random >> 11) / 2.0**53
        return False

    cdef bint descend(self, double *settings) except -1 nogil:
        cdef double trial_error[6]
        cdef double damping = self.damping * self.damping
        cdef int iteration, row, k
        memset(self.step, 0, self.G * sizeof(double))
        self.try_step(settings, self.error)
        memcpy(self.q, self.trial, self.Q * sizeof(double))
        for iteration in range(self.max_iterations):
            self.iteration_count += 1
            if self.iteration_count % ITERATIONS_BETWEEN_SIGNALS == 0:
                with gil:
                    PyErr_CheckSignals()
            if self.has_arrived() or damping > 1e6:
                break
            self.evaluate(self.jacobian_kernel, settings, self.q, self.place.offset, self.J)
            for row in range(6):  # Flexible bodies keep their shape.
                for k in range(self.joint_count, self.G):
                    self.J[row * self.G + k] = 0
            self.choose_step(damping)
            while self.hold_joints_at_limits():
                self.choose_step(damping)
            self.try_step(settings, trial_error)
            if sum_of_squares(trial_error, 6) < sum_of_squares(self.error, 6):
                memcpy(self.q, self.trial, self.Q * sizeof(double))
                memcpy(self.error, trial_error, sizeof(trial_error))
                damping = fmax(damping / 4, 1e-14)
            else:
                damping *= 8
        return self.has_arrived()

    cdef bint has_arrived(self) noexcept nogil:
        return (
            sqrt(sum_of_squares(self.error, 3)) <= self.rotation_tolerance
            and sqrt(sum_of_squares(self.error + 3, 3)) <= self.translation_tolerance
        )

    cdef void try_step(self, double *settings, double *error) noexcept nogil:
        """Set `trial` to q moved by `step` within the limits, and find the error there."""
        cdef double pose[16]
        cdef int i
        self.evaluate(self.integrate_kernel, settings, self.q, self.step, self.trial)
        for i in range(self.Q):
            self.trial[i] = fmin(fmax(self.trial[i], self.lower[i]), self.upper[i])
        self.evaluate(self.pose_kernel, settings, self.trial, self.place.offset, pose)
        if self.first_row:
            for i in range(3):
                error[i], error[3 + i] = 0, self.goal[i] - pose[4 * i + 3]
        else:
            error_between(pose, self.goal, error)

    cdef double column_dot(self, int k, const double *other) noexcept nogil:
        """A column of J with six numbers, or with itself, over the rows that count."""
        cdef double entry, total = 0
        cdef int i
        for i in range(self.first_row, 6):
            entry = self.J[i * self.G + k]
            total += entry * (other[i] if other != NULL else entry)
        return total

    cdef void choose_step(self, double damping) noexcept nogil:
        """step = J' (J J' + damping)^-1 error, shortened to the longest allowed."""
        cdef double A[6][6]
        cdef double y[6]
        cdef double ratio
        cdef int i, j, k
        for i in range(self.first_row, 6):
            y[i] = self.error[i]
            for j in range(i, 6):
                A[i][j] = damping if i == j else 0
                for k in range(self.G):
                    A[i][j] += self.J[i * self.G + k] * self.J[j * self.G + k]
        for k in range(self.first_row, 6):
            for i in range(k + 1, 6):
                ratio = A[k][i] / A[k][k]
                y[i] -= ratio * y[k]
                for j in range(i, 6):
                    A[i][j] -= ratio * A[k][j]
        for k in range(5, self.first_row - 1, -1):
            for j in range(k + 1, 6):
                y[k] -= A[k][j] * y[j]
            y[k] /= A[k][k]
        for k in range(self.G):
            self.step[k] = self.column_dot(k, y)
        ratio = self.max_step_norm / sqrt(sum_of_squares(self.step, self.G))
        if ratio < 1:
            for k in range(self.G):
                self.step[k] *= ratio

    cdef bint hold_joints_at_limits(self) noexcept nogil:
        """Drop the columns of joints that the step pushes into a limit. Are there any?"""
        cdef bint found = False
        cdef int i, k, row
        for k in range(self.G):
            i = self.position_of[k]
            if i >= 0 and (
                self.step[k] < 0 and self.q[i] <= self.lower[i]
                or self.step[k] > 0 and self.q[i] >= self.upper[i]
            ):
                found = True
                for row in range(6):
                    self.J[row * self.G + k] = 0
        return found


def search_rows(Library library, target, tool, cnp.ndarray q, cnp.ndarray goals, settings, options):
    """Move each row of q, which is contiguous, to its goal: a position or a flat 4x4 matrix."""
    cdef PoseSearch search = PoseSearch()
    cdef Place room
    cdef Py_ssize_t row, goal_size = goals.shape[goals.ndim - 1]
    cdef double *positions = data(q)
    cdef double *goal = data(goals)
    cdef double *values
    cdef bint solved
    search.prepare(library, library.targets.place(target, tool, &room), goal_size == 16, options)
    lead, own = (<object>q).shape[:q.ndim - 1], settings
    for row in range(math.prod(lead)):
        if settings.by_row:
            own = settings.of_row(lead, np.unravel_index(row, lead))
        values = data(own.values)
        with nogil:
            solved = search.solve(values, positions + row * search.Q, goal + row * goal_size)
        if not solved:
            distance = math.hypot(search.best[3], search.best[4], search.best[5])
            angle = math.hypot(search.best[0], search.best[1], search.best[2])
            raise SolverError(
                f"{row_label(np.unravel_index(row, lead))}inverse kinematics did not converge: "
                f"the residual is {distance:.3g} m and {angle:.3g} rad. The goal may be out of "
                "reach within the joint limits",
                math.hypot(distance, angle),
            )
