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


cdef struct Coefficients:
    # c_q, c_v and c_a: the factors of ∂r/∂q, ∂r/∂q̇ and ∂r/∂q̈ in the tangent matrix.
    double stiffness, damping, mass


@cython.final
cdef class Residual:
    cdef int Q, G, row_count, aux_count, control_count
    cdef bint has_time, has_items, has_cables, has_constant_mass
    # The order in which to eliminate the coordinates.
    cdef readonly object order
    # Set by another thread, to interrupt.
    cdef bint must_stop
    cdef double operations
    cdef Kernel integrate_kernel, efforts_kernel, inelastic_kernel
    cdef Kernel elements_kernel, constraints_kernel, aux_kernel, drives_kernel
    cdef LoadBuffer loads
    cdef list memory
    cdef double *work
    cdef Py_ssize_t work_size
    # The input and the output of `drives_kernel`, if there is one.
    cdef double *controls
    cdef double *drive_efforts
    # A copy of the settings, and two of their parts. `time` may be written in any model.
    cdef double *settings
    cdef double *aux
    cdef double *time
    # Long enough for a velocity or for the multipliers.
    cdef double *zeros
    # For each finite element: its number of coordinates, followed by their indices.
    cdef int element_count
    cdef int *elements
    cdef double *element_values
    # By coordinate.
    cdef char *in_cable
    cdef char *is_differenced
    cdef double *probe
    cdef double *direction
    cdef double *derivative
    # The workspace of a finite difference: q, then dq, qd, qdd and the efforts.
    cdef double *perturbed
    cdef Constraints constraint_terms

    cdef double *allocate(self, Py_ssize_t size) except NULL
    cdef void *own_copy(self, object values, object dtype) except NULL
    cdef Constraints allocate_constraints(self) except *

    cdef int call(self, Kernel kernel, void **arrays) except -1 nogil
    cdef int notice_signals(self) except -1 with gil
    cdef int integrate(self, const double *q, const double *dq, double *out) except -1 nogil
    cdef int evaluate(
        self, Kernel kernel, const double *a, const double *b, const double *x, const double *y
    ) except -1 nogil
    cdef int aux_rates(self, const double *q, const double *qd, double *out) except -1 nogil
    cdef int subtract_drives(self, const double *q, const double *qd, double *r) except -1 nogil
    cdef int constraints(self, const double *q, const double *qd, Constraints *out) except -1 nogil

    cdef int mass(self, const double *q, EntryList out) except -1 nogil
    cdef int tangent(self, Motion at, Coefficients factors, EntryList out) except -1 nogil
    cdef int add_elements(self, Motion at, Coefficients factors, EntryList out) except -1 nogil
    cdef int find_dependencies(self, Motion at, Coefficients factors) except -1 nogil
    cdef int differentiate(self, Motion at, Coefficients factors, double *along) except -1 nogil
    cdef int inelastic(self, Motion at, double *out) except -1 nogil


cdef object array_of(const double *numbers, Py_ssize_t size)
