/* Runs a kernel over the rows of broadcast arrays, on SIMD lanes and threads, and rolls a step out
 * over time. It is plain C: compile this folder's files, and link with -pthread. */
#ifndef KINEGEN_BATCH_H
#define KINEGEN_BATCH_H

#include "kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How a job can end, besides with a kinegen_status. */
enum { KINEGEN_STOPPED = -1, KINEGEN_NO_MEMORY = -2, KINEGEN_PAST_CAPACITY = -3 };

/* In place of the number of one of the kernel's arrays. */
enum { KINEGEN_LOADS = -1 };

/* An array of the caller's, whose rows go to or come from one place. Strides are in bytes. */
typedef struct {
    char *data;
    /* The place: one of the kernel's arrays, and its first entry there. For KINEGEN_LOADS, `start`
     * is the offset in bytes of a vector within the batch's `loads`. */
    int array;
    ptrdiff_t start;
    /* The entries of one row. */
    ptrdiff_t size, entry_stride;
    /* For each dimension of the batch. NULL if all rows have the same entries. */
    const ptrdiff_t *row_strides;
    /* From one step to the next. Zero for an input that is given once. */
    ptrdiff_t time_stride;
    /* 1 if it holds floats, and 0 for doubles. They are converted if the kernel has the other. */
    int is_float32;
} kinegen_stream;

/* A part of a step's state: after each step, an output replaces an input from `start` on. */
typedef struct {
    int output, input;
    ptrdiff_t start;
} kinegen_carry;

typedef struct {
    const kinegen_kernel *kernel;
    int body;
    const kinegen_host_load *loads;
    int load_count;
    /* The leading dimensions, each entry of which is a row. */
    int dimension_count;
    const ptrdiff_t *shape;
    /* Inputs come first, and must fill every input array. One may cover part of an earlier one that
     * all rows share. An output without a stream is dropped. */
    const kinegen_stream *streams;
    int stream_count;
    /* A rollout has a state, and ends with KINEGEN_OVERFLOW when the length of what a step writes
     * passes `bound`. A plain batch leaves all of these zero. */
    const kinegen_carry *carries;
    int carry_count;
    ptrdiff_t step_count;
    double bound;
    /* If it is not NULL, an entry for each row, and a rollout that fails does not end the job. Its
     * entry becomes the step that failed. One whose entry is not negative at the start is skipped. */
    ptrdiff_t *failed_steps;
    /* The most threads to use, the caller's included. Their number never changes a result. */
    int thread_count;
    /* If it is not NULL, the caller's thread asks it about 20 times a second. */
    int (*should_stop)(void *argument);
    void *argument;
    /* If it is 1, a row that fails gets NaN for its results, and the batch goes on. The job then
     * returns the status of such a row. */
    int fails_with_nan;
    /* If it is not NULL, it takes all steps of a rollout but the last, and only the last step's
     * outputs are written. It is `kernel`, or lacks only some outputs that follow the state. */
    const kinegen_kernel *earlier_kernel;
} kinegen_batch;

/* The first row that failed, in C's order. */
typedef struct {
    ptrdiff_t row, step;
    /* The input at fault, or -1 for the kernel. */
    int stream;
} kinegen_failure;

typedef struct kinegen_job kinegen_job;

/* The number of threads whose share of the work outweighs their wake-up time. */
int kinegen_useful_threads(const kinegen_batch *batch);

/* Allocates all that the batch needs. The batch must outlive the job, and only the numbers that its
 * streams point to may change between runs. */
int kinegen_open(const kinegen_batch *batch, kinegen_job **job);
void kinegen_close(kinegen_job *job);

int kinegen_run(kinegen_job *job, kinegen_failure *failure);
/* Reads and checks the inputs as a run's first step would, and writes nothing. */
int kinegen_check(kinegen_job *job, kinegen_failure *failure);
/* From any thread: the job ends, for good, once the kernel calls that are under way return. */
void kinegen_stop(kinegen_job *job);

#ifdef __cplusplus
}
#endif

#endif
