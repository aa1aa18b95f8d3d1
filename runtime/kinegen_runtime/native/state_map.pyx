"""Converts whole states between two libraries' coordinates, joint by joint."""

cimport cython
cimport numpy as cnp

from kinegen_runtime.native.arrays cimport as_rows, data, new_array
from kinegen_runtime.native.c_core cimport all_finite
from kinegen_runtime.native.conventions cimport MOST, Convention
from kinegen_runtime.native.vectors cimport clear, copy

import numpy as np

from kinegen_runtime.package.abi import Status

cnp.import_array()

cdef enum:
    Q, QD, QDD, FORCES, PART_COUNT

cdef tuple NAMES = ("q", "qd", "qdd", "forces")
cdef object IDENTITY = np.eye(MOST)


cdef struct Span:
    # Where a joint starts in the given positions and in the result's, and likewise in velocities.
    int given_q, result_q, given_v, result_v
    int velocity_count


@cython.final
cdef class StateMap:
    """One direction of a conversion.

    `copied` has two arrays, for positions and for velocities, with rows (given, result) of indices.
    Each other joint has a convention and a row of `spans`.
    """

    cdef bint to_theirs
    cdef cnp.npy_intp given_nq, result_nq, nv
    cdef cnp.ndarray copied_positions, copied_velocities, spans
    cdef tuple conventions

    def __init__(self, bint to_theirs, sizes, copied, conventions, spans):
        self.to_theirs, self.conventions = to_theirs, tuple(conventions)
        self.given_nq, self.result_nq, self.nv = sizes
        self.copied_positions, self.copied_velocities, self.spans = [
            np.array(x, np.intc, order="C") for x in (*copied, spans)
        ]

    def convert(self, q, qd, qdd, forces):
        """The same four in the other coordinates. What is None stays None."""
        cdef list arrays = [as_rows(q, "q", self.given_nq), qd, qdd, forces]
        cdef bint is_batch = False
        cdef Py_ssize_t row, count = 1
        cdef int i
        for i in range(PART_COUNT):
            if arrays[i] is not None:
                arrays[i] = finite(arrays[i], NAMES[i], self.nv if i else self.given_nq)
                is_batch |= cnp.PyArray_NDIM(arrays[i]) > 1
        if qd is None and qdd is not None:
            raise ValueError("converting qdd needs qd, since the libraries' axes turn")
        lead = ()
        if is_batch:
            lead = np.broadcast_shapes(*[leading(x) for x in arrays if x is not None])

        cdef list results = [None] * PART_COUNT
        cdef double *given[PART_COUNT]
        cdef double *result[PART_COUNT]
        cdef cnp.npy_intp size
        for i in range(PART_COUNT):
            given[i] = result[i] = NULL
            if arrays[i] is not None:
                size = self.nv if i else self.result_nq
                results[i] = np.empty((*lead, size)) if is_batch else new_array(1, &size)
                if is_batch and leading(arrays[i]) != lead:
                    shape = (*lead, self.nv if i else self.given_nq)
                    arrays[i] = np.broadcast_to(arrays[i], shape).copy()
                given[i], result[i] = data(arrays[i]), data(results[i])
        for size in lead:
            count *= size
        for row in range(count):
            self.convert_row(given, result)
            for i in range(PART_COUNT):
                if given[i]:
                    given[i] += self.nv if i else self.given_nq
                    result[i] += self.nv if i else self.result_nq
        return results

    cdef int convert_row(self, double **given, double **result) except -1:
        cdef const Span *spans = <Span *>data(self.spans)
        cdef Py_ssize_t i
        for i in range(PART_COUNT):
            if given[i]:
                gather(self.copied_velocities if i else self.copied_positions, given[i], result[i])
        for i in range(len(self.conventions)):
            self.convert_joint(<Convention>self.conventions[i], spans[i], given, result)
        return 0

    cdef int convert_joint(
        self, Convention joint, Span at, double **given, double **result
    ) except -1:
        cdef double T[MOST * MOST]
        cdef double inverse[MOST * MOST]
        cdef double drift[MOST]
        cdef double *own_q
        cdef int k, n = at.velocity_count
        if self.to_theirs:
            own_q = given[Q] + at.given_q
            joint.their_position(own_q, result[Q] + at.result_q)
        else:
            own_q = result[Q] + at.result_q
            joint.own_position(given[Q] + at.given_q, own_q)
        if not (given[QD] or given[FORCES]):
            return 0
        copy(T, data(IDENTITY), MOST * MOST)
        copy(inverse, T, MOST * MOST)
        joint.axes(own_q, T, inverse)
        cdef double *forward = &T[0] if self.to_theirs else &inverse[0]
        cdef double *back = &inverse[0] if self.to_theirs else &T[0]
        if given[QD]:
            multiply(forward, MOST, 1, n, given[QD] + at.given_v, result[QD] + at.result_v)
        if given[FORCES]:
            multiply(back, 1, MOST, n, given[FORCES] + at.given_v, result[FORCES] + at.result_v)
        if not given[QDD]:
            return 0
        clear(drift, MOST)
        if self.to_theirs:
            joint.drift(own_q, given[QD] + at.given_v, drift)
            for k in range(n):
                drift[k] += given[QDD][at.given_v + k]
            multiply(T, MOST, 1, n, drift, result[QDD] + at.result_v)
        else:
            joint.drift(own_q, result[QD] + at.result_v, drift)
            multiply(inverse, MOST, 1, n, given[QDD] + at.given_v, result[QDD] + at.result_v)
            for k in range(n):
                result[QDD][at.result_v + k] -= drift[k]
        return 0


cdef cnp.ndarray finite(object value, str name, Py_ssize_t size):
    cdef cnp.ndarray array = cnp.PyArray_GETCONTIGUOUS(as_rows(value, name, size))
    if not all_finite(data(array), cnp.PyArray_SIZE(array)):
        raise Status.NOT_FINITE.error(name)
    return array


cdef tuple leading(cnp.ndarray array):
    return (<object>array).shape[:array.ndim - 1]


cdef inline void gather(cnp.ndarray pairs, const double *given, double *result) noexcept:
    cdef const int *indices = <int *>data(pairs)
    cdef Py_ssize_t i
    for i in range(pairs.shape[0]):
        result[indices[2 * i + 1]] = given[indices[2 * i]]


cdef inline void multiply(
    const double *M, int row_stride, int column_stride, int n, const double *x, double *product
) noexcept:
    cdef double total
    cdef int i, j
    for i in range(n):
        total = 0
        for j in range(n):
            total += M[i * row_stride + j * column_stride] * x[j]
        product[i] = total
