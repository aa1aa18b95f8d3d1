cimport cython

from kinegen_runtime.native.settings cimport Settings


@cython.final
cdef class ParameterTable:
    # By name: each one's index among the settings, and what it is if it cannot be negative.
    cdef dict places, nonnegative

    cpdef Settings applied(self, Settings settings, object values, bint refuses_negative=*)
    cpdef dict read(self, Settings settings)


cdef object finite(str name, object value)
