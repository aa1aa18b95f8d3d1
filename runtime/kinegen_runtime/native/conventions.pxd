cdef enum:
    # The most velocities of one joint. It is also the row stride of T and its inverse.
    MOST = 6


cdef class Convention:
    cdef int their_position(self, const double *q, double *theirs) except -1
    cdef int own_position(self, const double *theirs, double *q) except -1
    cdef int axes(self, const double *q, double *T, double *inverse) except -1
    cdef int drift(self, const double *q, const double *qd, double *drift) except -1
