cimport cython

from kinegen_runtime.native.c_core cimport kinegen_host_load
from kinegen_runtime.native.targets cimport Targets


@cython.final
cdef class LoadBuffer:
    cdef Targets targets
    cdef kinegen_host_load *raw
    cdef int count, capacity
    # The vectors that differ by row, or None: each one's name, rows, and offset in bytes in `raw`.
    cdef list by_row

    cdef int check_free(self) except -1
    cdef int reserve(self, int capacity) except -1
    cdef int update(self, object item, object torque, object force, bint accumulate) except -1
    cdef int keep_rows(self, object rows, const double *vector) except -1
    cdef LoadBuffer copy(self)


cpdef LoadBuffer packed(object loads, Targets targets)
