"""Kernel calls with everything fixed but their arrays. c/plan.h describes them."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree
from libc.string cimport memset

from kinegen_runtime.native cimport c_core as c
from kinegen_runtime.native.arrays cimport allocate, data
from kinegen_runtime.native.batch cimport apply_function
from kinegen_runtime.native.library cimport Kernel
from kinegen_runtime.native.load_buffer cimport LoadBuffer

from kinegen_runtime.package.signature import Role

cnp.import_array()

#: The address of `kinegen_apply`, for a host in C.
APPLY_ADDRESS = <size_t>apply_function()


@cython.final
cdef class Plan:
    """Each of the `streams` is (parameter name, start, size), inputs first.

    The first streams read the float64 arrays `constants`. Within the loads, load i starts at 6 i.
    `target` is a body, or the ids for a kernel that takes a list of targets.
    """

    cdef Kernel kernel
    cdef LoadBuffer loads
    cdef list constants
    cdef c.kinegen_kernel core
    cdef c.kinegen_batch batch
    cdef c.kinegen_stream *streams

    def __init__(
        self, Kernel kernel not None, target, LoadBuffer loads not None, streams, constants
    ):
        cdef c.kinegen_stream *stream
        cdef c.kinegen_host_load *load
        cdef int i
        cdef int body = 0
        if isinstance(target, tuple):
            kernel = kernel.listing(loads.targets.listed(target))
        else:
            body = target
        self.kernel, self.core, self.loads = kernel, kernel.core, loads.copy()
        self.constants = [cnp.PyArray_GETCONTIGUOUS(array) for array in constants]
        self.batch.kernel, self.batch.body = &self.core, body
        self.batch.loads, self.batch.load_count = self.loads.raw, loads.count
        self.batch.stream_count = len(streams)
        self.streams = <c.kinegen_stream *>allocate(len(streams) * sizeof(c.kinegen_stream))
        memset(self.streams, 0, len(streams) * sizeof(c.kinegen_stream))
        self.batch.streams = self.streams

        numbers = {name: place[0] for name, place in kernel.destinations.items()}
        for i, output in enumerate(kernel.description.outputs):
            numbers[output.name] = kernel.outputs[i].array
            if output.is_per_load:
                self.core.sizes[kernel.outputs[i].array] *= loads.count
        for argument in kernel.description.arguments:
            size = argument.for_targets(self.core.target_count).size
            self.core.sizes[<int>numbers[argument.name]] = size
        of_loads = [p.name for p in kernel.description.parameters if p.role == Role.LOADS]
        for i, (name, start, size) in enumerate(streams):
            stream = self.streams + i
            stream.size, stream.entry_stride = size, sizeof(double)
            if name in of_loads:
                load = self.loads.raw + <int>(start // 6)
                stream.array = c.KINEGEN_LOADS
                stream.start = <char *>(&load.force[0] if start % 6 else &load.torque[0]) - (
                    <char *>self.loads.raw
                )
            else:
                stream.array, stream.start = numbers[name], start
            if i < len(constants):
                stream.data = <char *>data(self.constants[i])

    def __dealloc__(self):
        PyMem_RawFree(self.streams)

    @property
    def address(self):
        """The address of its `kinegen_batch`."""
        return <size_t>&self.batch

    def allow_threads(self, int count):
        self.batch.thread_count = count

    def __call__(self, list arrays):
        """Fill the outputs. Returns the exception of a row that failed, or None."""
        cdef int i, status, count = len(arrays)
        cdef cnp.ndarray array
        cdef c.kinegen_apply_function apply = apply_function()
        cdef c.kinegen_array *given = <c.kinegen_array *>allocate(count * sizeof(c.kinegen_array))
        try:
            for i in range(count):
                array = <cnp.ndarray?>arrays[i]
                given[i].is_float32 = cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT
                if not given[i].is_float32 and cnp.PyArray_TYPE(array) != cnp.NPY_DOUBLE:
                    raise TypeError(f"arrays must hold float32 or float64, not {array.dtype}")
                given[i].data, given[i].dimension_count = data(array), array.ndim
                given[i].shape = <Py_ssize_t *>array.shape
                given[i].strides = <Py_ssize_t *>array.strides
            with nogil:
                status = apply(&self.batch, given, count)
        finally:
            PyMem_RawFree(given)
        if status == c.KINEGEN_BAD_SHAPE:
            shapes = ", ".join([str(other.shape) for other in arrays])
            raise ValueError(f"arrays of shapes {shapes} do not fit {self.kernel.name}")
        if status < 0:
            raise MemoryError()
        return self.kernel.error(status) if status else None
