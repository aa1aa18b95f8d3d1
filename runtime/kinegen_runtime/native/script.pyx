"""Joins kernels into one that the C core runs: see c/script.h."""

cimport cython
from cpython.mem cimport PyMem_RawFree

from kinegen_runtime.native.arrays cimport allocate
from kinegen_runtime.native.c_core cimport kinegen_kernel, kinegen_script
from kinegen_runtime.native.library cimport Kernel

cdef extern from "script.h":
    enum:
        KINEGEN_NOWHERE, KINEGEN_MEMORY

    ctypedef struct kinegen_place:
        int array
        Py_ssize_t start

    ctypedef struct kinegen_operation:
        const kinegen_kernel *kernel
        kinegen_place *places
        Py_ssize_t size
        double scale, dt_scale
        kinegen_place condition
        bint checks_result

    ctypedef struct whole_script "kinegen_script":
        kinegen_operation *operations
        int operation_count
        kinegen_place dt
        Py_ssize_t memory

MEMORY = KINEGEN_MEMORY


def can_join(Kernel first not None, Kernel second not None):
    """Whether they have the same type of number and the same lanes."""
    has_same_lanes = first.core.lane_count == second.core.lane_count
    return has_same_lanes and first.core.is_float32 == second.core.is_float32


@cython.final
cdef class Script:
    """Makes `kernel`, which has no functions yet, run some operations. Keep it while that is in use."""

    cdef readonly Kernel kernel
    cdef tuple operations
    cdef whole_script script

    def __init__(self, Kernel kernel not None, operations, dt, Py_ssize_t memory):
        cdef kinegen_operation *own
        cdef Kernel callee
        cdef Py_ssize_t i, j, work = 0
        self.kernel, self.operations = kernel, tuple(operations)
        self.script.operation_count = len(self.operations)
        self.script.operations = <kinegen_operation *>allocate(
            self.script.operation_count * sizeof(kinegen_operation)
        )
        self.script.dt, self.script.memory = place_of(dt), memory
        for i, operation in enumerate(self.operations):
            own, callee = self.script.operations + i, operation.kernel
            own.kernel = NULL if callee is None else &callee.core
            for j, place in enumerate(operation.places):
                own.places[j] = place_of(place)
            own.size, own.condition = operation.places[0].size, place_of(operation.condition)
            own.scale, own.dt_scale = operation.scale, operation.dt_scale
            own.checks_result = operation.checks_result
            if callee is not None:
                work = max(work, callee.core.work)
                kernel.core.operations += callee.core.operations
                kernel.core.lane_count = callee.core.lane_count
                kernel.may_be_slow |= callee.may_be_slow
        kernel.core.work, kernel.core.script = memory + work, <kinegen_script *>&self.script

    def __dealloc__(self):
        PyMem_RawFree(self.script.operations)


cdef kinegen_place place_of(place) except *:
    if place is None:
        return kinegen_place(KINEGEN_NOWHERE, 0)
    return kinegen_place(place.array, place.start)
