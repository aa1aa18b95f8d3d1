cimport cython
cimport numpy as cnp


@cython.final
cdef class Pose:
    cdef readonly object matrix


cpdef Pose pose_of(object matrix)
cpdef object matrix_of(object out)
cpdef cnp.ndarray rigid_matrices(object value, str name)
cpdef cnp.ndarray one_pose(object value, str name)
cdef int rotate_by_quaternion(const double *q, double *T) except -1
