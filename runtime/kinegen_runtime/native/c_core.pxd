# The declarations of ../c, which documents them.

cdef extern from "kinegen_abi.h" nogil:
    enum:
        KINEGEN_OK, KINEGEN_TABLE_VERSION
        KINEGEN_LOAD_RESISTING, KINEGEN_LOAD_BODY_FIXED, KINEGEN_LOAD_WORLD
        KINEGEN_LOAD_MASS, KINEGEN_LOAD_COORDINATE

    ctypedef struct kinegen_host_load:
        int link_id, kind
        double torque[3]
        double force[3]
        double point[3]

    ctypedef struct kinegen_call:
        void **arrays
        int body, load_count
        const void *loads
        void *work
        const int *targets
        int target_count
        const void *spheres

    ctypedef int (*kinegen_function)(const kinegen_call *) noexcept nogil

    ctypedef struct kinegen_table:
        int version, count, lane_count
        const char *content
        const kinegen_function *functions
        const kinegen_function *lane_functions


cdef extern from "kernel.h" nogil:
    enum:
        KINEGEN_MOST_ARRAYS, KINEGEN_MOST_LANES

    const double KINEGEN_ORDINARY_SQUARES

    struct kinegen_script:
        pass

    ctypedef struct kinegen_kernel:
        kinegen_function single, lanes
        int lane_count, array_count, first_output, needs_result_check, quaternion_count
        Py_ssize_t sizes[KINEGEN_MOST_ARRAYS]
        char holds_positions[KINEGEN_MOST_ARRAYS]
        Py_ssize_t work, operations
        const int *quaternion_starts
        int target_count
        const int *targets
        bint is_float32
        const kinegen_script *script
        const void *spheres

    double sum_of_squares "kinegen_sum_of_squares"(const double *x, Py_ssize_t count)
    bint all_finite "kinegen_all_finite"(const double *x, Py_ssize_t count)
    double kinegen_squares(const void *numbers, Py_ssize_t count, bint is_float32)
    bint kinegen_are_finite(const void *numbers, Py_ssize_t count, bint is_float32)
    bint kinegen_has_bad_quaternion(const kinegen_kernel *kernel, const void *q, int width)
    int kinegen_check_results(const kinegen_kernel *kernel, void **arrays)


cdef extern from "loads.h" nogil:
    void kinegen_spread_loads(
        char *place, const kinegen_host_load *loads, int count, int width, bint is_float32
    )


cdef extern from "batch.h" nogil:
    enum:
        KINEGEN_STOPPED, KINEGEN_LOADS

    ctypedef struct kinegen_stream:
        char *data
        int array
        Py_ssize_t start, size, entry_stride, time_stride
        const Py_ssize_t *row_strides
        bint is_float32

    ctypedef struct kinegen_carry:
        int output, input
        Py_ssize_t start

    ctypedef struct kinegen_batch:
        const kinegen_kernel *kernel
        const kinegen_kernel *earlier_kernel
        int body, load_count, dimension_count, stream_count, carry_count, thread_count
        const kinegen_host_load *loads
        const Py_ssize_t *shape
        const kinegen_stream *streams
        const kinegen_carry *carries
        Py_ssize_t step_count
        double bound
        Py_ssize_t *failed_steps
        int (*should_stop)(void *argument) noexcept nogil
        void *argument

    ctypedef struct kinegen_failure:
        Py_ssize_t row, step
        int stream

    ctypedef struct kinegen_job:
        pass

    int kinegen_useful_threads(const kinegen_batch *batch)
    int kinegen_open(const kinegen_batch *batch, kinegen_job **job)
    void kinegen_close(kinegen_job *job)
    int kinegen_run(kinegen_job *job, kinegen_failure *failure)
    int kinegen_check(kinegen_job *job, kinegen_failure *failure)
    void kinegen_stop(kinegen_job *job)


cdef extern from "pool.h" nogil:
    double kinegen_clock()
    int kinegen_pool_open(void (*task)(void *, int) noexcept nogil, void *argument, int count)
    void kinegen_pool_close(void (*meanwhile)(void *) noexcept nogil, void *argument)


cdef extern from "plan.h" nogil:
    enum:
        KINEGEN_BAD_SHAPE

    ctypedef struct kinegen_array:
        void *data
        bint is_float32
        int dimension_count
        const Py_ssize_t *shape
        const Py_ssize_t *strides

    int kinegen_apply(const kinegen_batch *plan, const kinegen_array *arrays, int array_count)
