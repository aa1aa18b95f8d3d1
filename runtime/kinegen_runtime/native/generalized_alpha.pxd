from kinegen_runtime.native.residual cimport Residual
from kinegen_runtime.native.sparse cimport EntryList, SaddleLU


cdef struct Newmark:
    # The step's end, (Δq, q̇₁, q̈₁, a₁), is predictors[n] @ (q̇₀, q̈₀, a₀) + gains x, where x
    # corrects Δq. Predictor 0 assumes q̈₁ = q̈₀. Predictor 1, for the retry, assumes Δq = h q̇₀,
    # since stiff modes make q̈ erratic.
    double predictors[2][4][3]
    double gains[4]


cdef class GeneralizedAlpha:
    cdef Residual model
    cdef int G
    # The start of the step that is under way.
    cdef readonly double time
    # The state at that time. `rates` joins q̇, q̈ and a.
    cdef double *q
    cdef double *rates
    cdef double *aux
    cdef double *forces
    cdef bint has_forces, extrapolates_a
    # The user's functions, if any, for the efforts and for the loads.
    cdef object controller, load_function
    # Newton's iterate X = (Δq, q̇₁, q̈₁, a₁), with its q, first-order states and residual.
    cdef double *X
    cdef double *trial_q
    cdef double *trial_aux
    cdef double *residual
    # For a line search: the residual where it starts, and then its direction.
    cdef double *line
    # λ after the last step, if there are constraints.
    cdef double *multipliers
    cdef double h, slow, round_off, noise, residual_norm, bound
    cdef Newmark newmark
    # `matrix` is a workspace, for M and for the Jacobian of the first-order states.
    cdef EntryList tangent, matrix
    cdef SaddleLU system, mass_system, aux_system
    cdef bint is_stale, is_factored, has_mass
    # ẏ₀ of the first-order states, followed by a workspace of three such vectors.
    cdef double *aux_rates

    cdef int set_forces(self, const double *forces, double t) except -1 nogil
    cdef int advance(self, double t, double h, int halvings) except -1 nogil
    cdef bint newton(self, double t, bint is_full, bint searches) except -1 nogil
    cdef int line_search(self, double t) except -1 nogil
    cdef int evaluate_iterate(self, double t) except -1 nogil
    cdef void move(self, double length, const double *correction) noexcept nogil

    # The stages that `StabilizedAlpha` overrides.
    cdef int accelerate(self, double *efforts) except -1 nogil
    cdef int prepare(self, double t) except -1 nogil
    cdef double start_newton(self) except -1 nogil
    cdef int update_trial_q(self) except -1 nogil
    cdef double correct(self) except -1 nogil
    cdef int accept(self) except -1 nogil
    cdef int fail(self) except -1 with gil

    # The model.
    cdef int select_start(self, double t) except -1 nogil
    cdef int evaluate_residual(
        self, double t, const double *q, const double *qd, const double *qdd
    ) except -1 nogil
    cdef int update_aux(self) except -1 nogil
    cdef int update_forces(self, double t, const double *q, const double *qd) except -1 with gil
    cdef int update_loads(self, double t, const double *q, const double *qd) except -1 with gil
