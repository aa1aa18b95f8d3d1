# Arithmetic on short runs of numbers, for solvers that run without the GIL.

from libc.math cimport fabs, sqrt
from libc.string cimport memcmp, memcpy, memset

from kinegen_runtime.native.c_core cimport sum_of_squares


cdef inline void copy(double *to, const double *x, Py_ssize_t count) noexcept nogil:
    memcpy(to, x, count * sizeof(double))


cdef inline void clear(double *x, Py_ssize_t count) noexcept nogil:
    memset(x, 0, count * sizeof(double))


cdef inline void combine(
    double *to, const double *x, double scale, const double *y, Py_ssize_t count
) noexcept nogil:
    """to = x + scale y"""
    cdef Py_ssize_t i
    for i in range(count):
        to[i] = x[i] + scale * y[i]


cdef inline void add_rows(
    double *to, const double *weights, const double *matrix, int rows, Py_ssize_t count
) noexcept nogil:
    """to += weights @ matrix"""
    cdef int r
    for r in range(rows):
        if weights[r] != 0:
            combine(to, to, weights[r], matrix + r * count, count)


cdef inline double dot(const double *x, const double *y, Py_ssize_t count) noexcept nogil:
    cdef double sums[4]
    cdef Py_ssize_t i, j
    clear(sums, 4)
    for i in range(count // 4):
        for j in range(4):
            sums[j] += x[4 * i + j] * y[4 * i + j]
    for i in range(count - count % 4, count):
        sums[0] += x[i] * y[i]
    return (sums[0] + sums[2]) + (sums[1] + sums[3])


cdef inline double norm(const double *x, Py_ssize_t count) noexcept nogil:
    return sqrt(sum_of_squares(x, count))


cdef inline double largest(const double *x, Py_ssize_t count) noexcept nogil:
    cdef double most = 0
    cdef Py_ssize_t i
    for i in range(count):
        most = max(most, fabs(x[i]))
    return most


cdef inline bint are_equal(const double *x, const double *y, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    if not memcmp(x, y, count * sizeof(double)):
        return True
    for i in range(count):  # A zero may have either sign.
        if x[i] != y[i]:
            return False
    return True
