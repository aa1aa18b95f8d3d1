from kinegen_runtime.native.c_core cimport kinegen_apply_function
from kinegen_runtime.native.library cimport Kernel, Library
from kinegen_runtime.native.targets cimport Place


cdef object run_batch(
    Library library, Kernel kernel, object settings, list arguments, const Place *place,
    object loads, object out,
)
cdef kinegen_apply_function apply_function() noexcept
