"""Runs one integrator step that was recorded as a list of operations on preallocated arrays.

The arrays are contiguous float64. They are short, so NumPy's overhead would be ten times the work.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport fabs

from kinegen_runtime.native.arrays cimport data, new_array
from kinegen_runtime.native.c_core cimport all_finite
from kinegen_runtime.native.vectors cimport combine, copy

cnp.import_array()


cdef class Operation:
    cdef int run(self, double now, double dt) except -1:
        raise NotImplementedError


@cython.final
cdef class Interpreter:
    """An operation is an `Operation`, or any function without arguments."""

    cdef list operations
    #: The operation that is running or, after an error, that raised it.
    cdef readonly object current

    def __init__(self):
        self.operations = []

    def append(self, operation):
        self.operations.append(operation)

    def run(self, double now, double dt):
        """For the step of length dt that begins now."""
        for self.current in self.operations:
            if isinstance(self.current, Operation):
                (<Operation>self.current).run(now, dt)
            else:
                self.current()


@cython.final
cdef class Axpy(Operation):
    """out = start + (scale + dt_scale dt) x, for arrays of one size."""

    cdef cnp.ndarray out, start, x
    cdef double scale, dt_scale

    def __init__(self, out, start, x, *, scale=0, dt_scale=0):
        self.out, self.start, self.x, self.scale, self.dt_scale = out, start, x, scale, dt_scale

    cdef int run(self, double now, double dt) except -1:
        cdef double factor = self.scale + self.dt_scale * dt
        combine(data(self.out), data(self.start), factor, data(self.x), size(self.out))
        return 0


@cython.final
cdef class CheckBounds(Operation):
    """Calls `refuse` unless each entry of some arrays is below the bound."""

    cdef tuple arrays
    cdef double bound
    cdef object refuse

    def __init__(self, arrays, bound, refuse):
        self.arrays, self.bound, self.refuse = tuple(arrays), bound, refuse

    cdef int run(self, double now, double dt) except -1:
        cdef Py_ssize_t i
        for array in self.arrays:
            for i in range(size(array)):
                if not fabs(data(array)[i]) < self.bound:
                    self.refuse()
        return 0


@cython.final
cdef class CallController(Operation):
    """Calls function(t, q, qd) with copies, at t = now + fraction dt, and then take(t, answer).

    As a fast path, an answer that is finite and laid out like `out` is copied there instead.
    """

    cdef object function, take
    cdef double fraction
    cdef cnp.ndarray q, qd, out

    def __init__(self, function, fraction, q, qd, take, out=None):
        self.function, self.fraction, self.take = function, fraction, take
        self.q, self.qd, self.out = q, qd, out

    cdef int run(self, double now, double dt) except -1:
        cdef object t = now + self.fraction * dt
        answer = self.function(t, copy_of(self.q), copy_of(self.qd))
        if self.out is not None and is_like(answer, self.out):
            copy(data(self.out), data(answer), size(self.out))
        else:
            self.take(t, answer)
        return 0


cdef inline Py_ssize_t size(object array) noexcept:
    return cnp.PyArray_SIZE(<cnp.ndarray>array)


cdef object copy_of(cnp.ndarray array):
    result = new_array(array.ndim, array.shape)
    copy(data(result), data(array), size(array))
    return result


cdef bint is_like(object value, cnp.ndarray out) noexcept:
    return (
        cnp.PyArray_CheckExact(value)
        and cnp.PyArray_TYPE(<cnp.ndarray>value) == cnp.NPY_DOUBLE
        and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>value)
        and cnp.PyArray_SAMESHAPE(<cnp.ndarray>value, out)
        and all_finite(data(value), size(out))
    )
