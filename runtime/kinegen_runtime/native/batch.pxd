from kinegen_runtime.native.library cimport Kernel, Library
from kinegen_runtime.native.targets cimport Place


cdef object run_batch(
    Library library, Kernel kernel, object settings, list arguments, const Place *place,
    object loads, object out,
)
