from kinegen_runtime.native.c_core cimport kinegen_host_load
from kinegen_runtime.native.targets cimport Targets


cdef class AnyLoad:
    cdef readonly object target
    cdef kinegen_host_load raw
    cdef int needs
    # None if the vector is in `raw`. Otherwise an array with leading dimensions or of SymPy's
    # expressions, or a foreign value: one of CasADi, JAX or PyTorch, which only its binding reads.
    cdef object torque_rows, force_rows

    cdef int start(self, object target, int kind, int needs) except -1
    cdef bint is_batched(self) noexcept
    cdef int write(self, Targets targets, kinegen_host_load *raw) except -1
