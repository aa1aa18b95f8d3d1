from kinegen_runtime.native.residual cimport Residual, Weights
from kinegen_runtime.native.sparse cimport EntryList, SaddleLU


cdef struct Formulas:
    # A step's displacement, q̇, q̈ and a are a guess times the rates, plus `weights` x for some x.
    # The first guess expects q̈ to stay. After a failure, the second expects q̇ to: stiff parts
    # make q̈ erratic.
    double guesses[2][4][3]
    double weights[4]


cdef class GeneralizedAlpha:
    cdef Residual model
    cdef int G
    # The start of the step that is under way.
    cdef readonly double time
    # The state. Its rates are q̇, q̈ and a, one after the other.
    cdef double *q
    cdef double *rates
    cdef double *aux
    cdef double *forces
    cdef bint is_driven, finds_a
    # Python functions, if any, that stand in for the forces and for the model's loads.
    cdef object controller, load_function
    # Newton's iterate: the displacement and the rates, q, the first-order states, and the residual.
    cdef double *X
    cdef double *trial_q
    cdef double *trial_aux
    cdef double *efforts
    cdef double h, slow, floor, noise, residual, bound
    cdef Formulas formulas
    # The second is room for any matrix on its way to be factored.
    cdef EntryList tangent, matrix
    cdef SaddleLU system, mass_system, aux_system
    cdef bint is_stale, has_mass
    # The rate of the first-order states at the step's start, and room for three more.
    cdef double *aux_rates

    cdef int drive(self, const double *forces, double t) except -1 nogil
    cdef int advance(self, double t, double h, int halvings) except -1 nogil
    cdef bint step(self, double t, bint careful) except -1 nogil

    # What constraints add to.
    cdef int accelerate(self, double *surplus) except -1 nogil
    cdef int set_out(self, double t) except -1 nogil
    cdef double begin(self) except -1 nogil
    cdef int move(self) except -1 nogil
    cdef int linearize(self) except -1 nogil
    cdef double correct(self) except -1 nogil
    cdef int accept(self) except -1 nogil
    cdef int fail(self) except -1 with gil

    # The model.
    cdef Weights weights(self) noexcept nogil
    cdef int go_to_start(self, double t) except -1 nogil
    cdef void set_time(self, double t) noexcept nogil
    cdef int find_efforts(
        self, double t, const double *q, const double *qd, const double *qdd
    ) except -1 nogil
    cdef int next_aux(self) except -1 nogil
    cdef int ask_efforts(self, double t, const double *q, const double *qd) except -1 with gil
    cdef int ask_loads(self, double t, const double *q, const double *qd) except -1 with gil
