cimport cython

from kinegen_runtime.native.library cimport Kernel
from kinegen_runtime.native.load_buffer cimport LoadBuffer
from kinegen_runtime.native.sparse cimport EntryList


cdef struct Constraints:
    # The outputs of the kernel constraint_equations.
    double *residual
    double *gradient
    double *velocity_residual
    double *jacobian
    double *bias
    double *directions


cdef struct Motion:
    const double *q
    const double *qd
    const double *qdd
    const double *multipliers


cdef struct Weights:
    # Of ∂r/∂q, ∂r/∂q̇ and ∂r/∂q̈.
    double stiffness, damping, mass


@cython.final
cdef class Residual:
    cdef int Q, G, row_count, aux_count
    cdef bint has_time, has_items, has_cables, has_constant_mass
    # The order in which to eliminate the coordinates.
    cdef readonly object order
    # Another thread sets it, to end the work.
    cdef bint must_stop
    cdef double operations
    cdef Kernel integrate_kernel, efforts_kernel, inelastic_kernel
    cdef Kernel elements_kernel, constraints_kernel, aux_kernel
    cdef LoadBuffer loads
    cdef list memory
    cdef double *work
    # A copy of the settings, and two of their parts.
    cdef double *settings
    cdef double *aux
    cdef double *time
    # Zeros, for rates or multipliers.
    cdef double *rest
    # Each element's number of coordinates, and then those.
    cdef int element_count
    cdef int *elements
    cdef double *element_values
    # By coordinate.
    cdef char *in_cable
    cdef char *is_differenced
    cdef double *probe
    cdef double *direction
    cdef double *slope
    # What a difference evaluates: positions, then four vectors of rates or efforts.
    cdef double *near
    cdef Constraints near_constraints

    cdef double *room(self, Py_ssize_t size) except NULL
    cdef void *keep(self, object values, object dtype) except NULL
    cdef Constraints room_for_constraints(self) except *

    cdef int call(self, Kernel kernel, void **arrays) except -1 nogil
    cdef int notice_signals(self) except -1 with gil
    cdef int integrate(self, const double *q, const double *dq, double *out) except -1 nogil
    cdef int efforts(
        self, const double *q, const double *qd, const double *qdd, double *out
    ) except -1 nogil
    cdef int aux_rates(self, const double *q, const double *qd, double *out) except -1 nogil
    cdef int constraints(
        self, const double *q, const double *qd, Constraints *out
    ) except -1 nogil

    cdef int mass(self, const double *q, EntryList out) except -1 nogil
    cdef int tangent(self, Motion at, Weights weights, EntryList out) except -1 nogil
    cdef int add_elements(self, Motion at, Weights weights, EntryList out) except -1 nogil
    cdef int mark_touched(self, Motion at, Weights weights) except -1 nogil
    cdef int find_slope(self, Motion at, Weights weights, const double *direction) except -1 nogil
    cdef int inelastic(self, Motion at, double *out) except -1 nogil


cdef object array_of(const double *numbers, Py_ssize_t size)
