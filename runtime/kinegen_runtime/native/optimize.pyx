"""The binding to c/ddp.h, which documents its structs."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawFree
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from kinegen_runtime.native.arrays cimport allocate, data
from kinegen_runtime.native.c_core cimport kinegen_function, kinegen_spread_loads
from kinegen_runtime.native.library cimport Kernel
from kinegen_runtime.native.load_buffer cimport LoadBuffer

cnp.import_array()

cdef extern from "loads.h" nogil:
    size_t kinegen_load_bytes(size_t offset, int width, bint is_float32)

cdef extern from "ddp_lanes.h" nogil:
    ctypedef struct kinegen_ddp_kernels:
        kinegen_function step, gap, linearize, final, riccati
        size_t lane_count, settings, nq, nv, aux, wrenches, knot, final_knot, model, quadratic, work
        size_t idle, inputs

    ctypedef struct kinegen_ddp_series:
        const double *values
        size_t size, stride

    ctypedef struct kinegen_ddp_problem:
        size_t steps, running_count, final_count, shift
        double dt, time, tolerance
        const double *settings
        const double *q
        const double *qd
        const double *aux
        const void *loads
        int load_count, is_warm, max_iterations
        kinegen_ddp_series lower, upper
        const kinegen_ddp_series *running
        const kinegen_ddp_series *final
        int (*should_stop)(void *argument) noexcept nogil
        void *argument

    ctypedef struct kinegen_ddp_plan:
        double *q
        double *qd
        double *aux
        double *inputs
        double *gains
        double *wrenches
        double cost
        int iterations
        bint converged, failed_backward
        size_t failed_step

    void kinegen_ddp_choose_moves(kinegen_ddp_kernels *kernels)
    size_t kinegen_ddp_memory(const kinegen_ddp_kernels *kernels, size_t steps)
    int kinegen_ddp_solve(
        const kinegen_ddp_kernels *, const kinegen_ddp_problem *, kinegen_ddp_plan *, double *memory
    )

# How long Ctrl-C may wait, besides an iteration.
cdef double WAKING_SECONDS = 0.05


cdef struct Watch:
    void *solver
    double next_check


@cython.final
cdef class Solver:
    """What the problems of a batch share. Any number of threads may call `solve`."""

    cdef kinegen_ddp_kernels kernels
    cdef kinegen_ddp_problem shared
    cdef bint is_stopped
    cdef object interruption

    def __init__(self, kernels, sizes, steps, is_warm, shift, max_iterations, tolerance):
        cdef Kernel step, gap, linearize, final, riccati
        cdef kinegen_ddp_kernels *k = &self.kernels
        step, gap, linearize, final, riccati = kernels
        k.step, k.gap = step.core.lanes, gap.core.lanes
        k.linearize, k.final = linearize.core.lanes, final.core.lanes
        k.riccati, k.lane_count = riccati.core.single, step.core.lane_count
        k.settings, k.nq, k.nv, k.aux = sizes["settings"], sizes["nq"], sizes["nv"], sizes["aux"]
        k.wrenches, k.knot, k.final_knot = sizes["wrenches"], sizes["knot"], sizes["final_knot"]
        k.model, k.quadratic, k.work = sizes["model"], sizes["quadratic"], sizes["work"]
        k.idle, k.inputs = sizes["idle"], sizes["inputs"]
        kinegen_ddp_choose_moves(k)
        self.shared.steps, self.shared.is_warm, self.shared.shift = steps, is_warm, shift
        self.shared.max_iterations, self.shared.tolerance = max_iterations, tolerance

    def stop(self):
        self.is_stopped = True

    def solve(self, given, series, size_t final_count, LoadBuffer loads, plan):
        """One problem. All arrays are of doubles, and have contiguous rows.

        `given` has dt, the time, the settings, q, qd and aux. `series` has the bounds, and then what
        the running and the final cost take, each with a row for all steps or for each. `plan` has
        the arrays of a `kinegen_ddp_plan`. Gives the status, and then the rest of that struct.
        """
        cdef kinegen_ddp_problem p = self.shared
        cdef kinegen_ddp_plan result
        cdef Watch watch = Watch(<void *>self, seconds() + WAKING_SECONDS)
        cdef size_t i, count = len(series), width = self.kernels.lane_count
        cdef cnp.ndarray rows
        cdef int status
        p.dt, p.time = (<double *>data(given[0]))[0], (<double *>data(given[1]))[0]
        p.settings, p.q = <double *>data(given[2]), <double *>data(given[3])
        p.qd, p.aux = <double *>data(given[4]), <double *>data(given[5])
        result.q, result.qd = <double *>data(plan[0]), <double *>data(plan[1])
        result.aux, result.inputs = <double *>data(plan[2]), <double *>data(plan[3])
        result.gains, result.wrenches = <double *>data(plan[4]), <double *>data(plan[5])
        result.cost = 0
        p.should_stop, p.argument = should_stop, &watch
        p.load_count = 0 if loads is None else loads.count

        cdef size_t numbers = kinegen_ddp_memory(&self.kernels, p.steps)
        cdef size_t load_bytes = kinegen_load_bytes(p.load_count * sizeof(loads.raw[0]), width, False)
        cdef double *memory = <double *>allocate(
            numbers * sizeof(double) + count * sizeof(kinegen_ddp_series) + load_bytes
        )
        cdef kinegen_ddp_series *listed = <kinegen_ddp_series *>(memory + numbers)
        try:
            for i in range(count):
                rows = series[i]
                listed[i].values, listed[i].size = <double *>data(rows), cnp.PyArray_DIM(rows, 1)
                listed[i].stride = listed[i].size if cnp.PyArray_DIM(rows, 0) > 1 else 0
            p.lower, p.upper = listed[0], listed[1]
            p.running, p.running_count = listed + 2, count - 2 - final_count
            p.final, p.final_count = listed + count - final_count, final_count
            p.loads = listed + count
            if p.load_count:
                kinegen_spread_loads(<char *>p.loads, loads.raw, p.load_count, width, False)
            with nogil:
                status = kinegen_ddp_solve(&self.kernels, &p, &result, memory)
        finally:
            PyMem_RawFree(memory)
        if self.interruption is not None:
            raise self.interruption
        return (
            status, result.cost, result.iterations, result.converged, result.failed_step,
            result.failed_backward,
        )


cdef double seconds() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec + 1e-9 * now.tv_nsec


cdef int should_stop(void *argument) noexcept nogil:
    cdef Watch *watch = <Watch *>argument
    if seconds() > watch.next_check:
        watch.next_check = seconds() + WAKING_SECONDS
        with gil:
            try:
                PyErr_CheckSignals()
            except BaseException as interruption:
                (<Solver>watch.solver).interruption = interruption
                (<Solver>watch.solver).is_stopped = True
    return (<Solver>watch.solver).is_stopped
