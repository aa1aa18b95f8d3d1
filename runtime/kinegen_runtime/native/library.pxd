cimport cython
cimport numpy as cnp

from kinegen_runtime.native.c_core cimport KINEGEN_MOST_ARRAYS, kinegen_kernel, kinegen_table
from kinegen_runtime.native.targets cimport Targets

cdef enum:
    # The most axes of an output, without the batch's.
    MOST_OWN_DIMENSIONS = 4
    # A single call in float32 converts up to this many loads. With more it runs as a batch.
    MOST_NARROWED_LOADS = 64


cdef struct Slot:
    # An argument or output of a kernel. `array` is its index in `kinegen_call.arrays`.
    int array
    Py_ssize_t size
    int ndim
    bint is_per_target
    cnp.npy_intp shape[MOST_OWN_DIMENSIONS]


@cython.final
cdef class Kernel:
    cdef readonly object description
    cdef readonly str name
    # What messages call it.
    cdef str title
    cdef object coordinates, quaternion_starts
    cdef kinegen_kernel core
    cdef Slot arguments[KINEGEN_MOST_ARRAYS]
    cdef Slot outputs[KINEGEN_MOST_ARRAYS]
    cdef int argument_count, output_count
    cdef tuple argument_names
    # The name and the array's number of a target's offset, if it takes one.
    cdef str offset_name
    cdef int offset_array
    # By name, each input and each part of the settings: its array, and its start there.
    cdef dict destinations
    # Whether one call could take so long that Ctrl-C would have to wait.
    cdef bint may_be_slow
    # If it takes a list of targets: their ids as C's integers, and the last result of `listing`.
    cdef bytes target_ids
    cdef Kernel latest
    # If it takes a tree of spheres: that array. `latest` is then the last result of `among`.
    cdef object spheres
    # After `keeping`: for each other output, its array's number and memory for a single call.
    cdef list dropped
    # For each output, its arrays of two earlier single calls, the later one first, or None.
    cdef list earlier_results

    cdef Kernel listing(self, bytes target_ids)
    cdef Kernel among(self, object spheres)
    cdef Kernel keeping(self, list is_kept)
    cdef Kernel copy(self)
    cpdef object error(self, int status, str subject=*, str where=*)


@cython.final
cdef class Library:
    cdef readonly object source, manifest, coordinates
    cdef readonly Targets targets
    cdef dict kernels
    # For each formulation of `optimize` that has run, its kernels and their sizes.
    cdef readonly dict optimizers
    cdef object memory
    # Scratch memory of single calls. They hold the GIL throughout, so one copy serves all.
    cdef double *work
    cdef double *input_copies
    cdef Py_ssize_t work_size, input_size

    cpdef Kernel kernel(self, str name)
    cdef add(self, description, const kinegen_table *table, int place)
    cdef reserve(self, Py_ssize_t work, Py_ssize_t inputs)
