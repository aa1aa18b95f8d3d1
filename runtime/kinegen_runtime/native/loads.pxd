from kinegen_runtime.native.c_core cimport kinegen_host_load
from kinegen_runtime.native.targets cimport Targets


cdef class AnyLoad:
    cdef object key
    cdef kinegen_host_load raw
    cdef int needs
    # A vector with leading dimensions is kept here instead of in `raw`.
    cdef object torque_rows, force_rows

    cdef int start(self, object target, int kind, int needs) except -1
    cdef bint is_batched(self) noexcept
    cdef bint is_symbolic(self) except -1
    cdef int write(self, Targets targets, kinegen_host_load *raw) except -1
    cdef object torque_value(self)
    cdef object force_value(self)
