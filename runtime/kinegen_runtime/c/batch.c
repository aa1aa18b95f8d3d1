#define _POSIX_C_SOURCE 200809L
#include "batch.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "block.h"
#include "pool.h"

/* In operations: what moving a row costs, the work that repays waking a thread, the work that a
 * thread claims at a time, and the work between two looks at the clock. */
enum { ROW_WORK = 100, THREAD_WORK = 500000, CLAIM_WORK = 50000, CLOCK_WORK = 200000 };
enum { CACHE_LINE = 64 };
#define POLL_SECONDS 0.05

typedef struct {
    _Alignas(CACHE_LINE) kinegen_block block;
    ptrdiff_t calls_until_clock;
    int status;
    kinegen_failure failure;
} worker;

struct kinegen_job {
    const kinegen_batch *batch;
    ptrdiff_t row_count, portion;
    int width, only_checks;
    double next_poll;
    atomic_int is_stopped, nan_status;
    _Alignas(CACHE_LINE) atomic_ptrdiff_t next_row;
    int worker_count;
    worker workers[]; /* The first is the caller's thread. Their blocks' memory follows. */
};

static ptrdiff_t row_count(const kinegen_batch *batch)
{
    ptrdiff_t count = 1;
    for (int i = 0; i < batch->dimension_count; ++i) count *= batch->shape[i];
    return count;
}

static ptrdiff_t step_count(const kinegen_batch *batch)
{
    return batch->carry_count ? batch->step_count : 1;
}

static double row_cost(const kinegen_batch *batch)
{
    return (double)(batch->kernel->operations + ROW_WORK) * step_count(batch) + 1;
}

static ptrdiff_t least(ptrdiff_t a, ptrdiff_t b)
{
    return a < b ? a : b;
}

static size_t whole_lines(size_t bytes)
{
    return (bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
}

int kinegen_useful_threads(const kinegen_batch *batch)
{
    const ptrdiff_t rows = row_count(batch), width = batch->kernel->lane_count;
    const double blocks = (rows + width - 1) / width;
    return (int)fmax(1, fmin(fmin(rows * row_cost(batch) / THREAD_WORK, blocks), INT_MAX));
}

int kinegen_open(const kinegen_batch *batch, kinegen_job **opened)
{
    const kinegen_kernel *const kernel = batch->kernel;
    if (kernel->array_count > KINEGEN_MOST_ARRAYS || kernel->lane_count > KINEGEN_MOST_LANES) {
        return KINEGEN_PAST_CAPACITY;
    }
    const ptrdiff_t rows = row_count(batch);
    const int width = rows > 1 ? kernel->lane_count : 1;
    const int count = (int)fmax(1, fmin(batch->thread_count, kinegen_useful_threads(batch)));
    const size_t head = sizeof(kinegen_job) + count * sizeof(worker);
    const size_t each = whole_lines(kinegen_block_size(batch, width));
    void *memory;
    if (posix_memalign(&memory, CACHE_LINE, head + count * each)) return KINEGEN_NO_MEMORY;

    kinegen_job *const job = *opened = memory;
    *job = (kinegen_job){.batch = batch, .row_count = rows, .width = width, .worker_count = count};
    job->portion = width * (1 + (ptrdiff_t)(CLAIM_WORK / (row_cost(batch) * width)));
    for (int i = 0; i < count; ++i) {
        job->workers[i].block.batch = batch;
        job->workers[i].block.memory = (char *)memory + head + i * each;
    }
    return KINEGEN_OK;
}

void kinegen_close(kinegen_job *job)
{
    free(job);
}

void kinegen_stop(kinegen_job *job)
{
    job->is_stopped = 1;
}

/* On the caller's thread: calls the host's should_stop, at most once in POLL_SECONDS. */
static void poll_host(void *argument)
{
    kinegen_job *const job = argument;
    if (!job->batch->should_stop || job->is_stopped) return;
    const double now = kinegen_clock();
    if (now < job->next_poll) return;
    if (job->next_poll && job->batch->should_stop(job->batch->argument)) kinegen_stop(job);
    job->next_poll = now + POLL_SECONDS;
}

static ptrdiff_t calls_between_clocks(const kinegen_job *job)
{
    return CLOCK_WORK / (job->batch->kernel->operations + ROW_WORK);
}

static inline int should_stop(kinegen_job *job, worker *self)
{
    if (self == job->workers && self->calls_until_clock-- <= 0) {
        self->calls_until_clock = calls_between_clocks(job);
        poll_host(job);
    }
    return atomic_load_explicit(&job->is_stopped, memory_order_relaxed);
}

static int run_block(kinegen_job *job, worker *self, kinegen_rows rows)
{
    kinegen_block *const block = &self->block;
    if (job->only_checks) {
        return should_stop(job, self) ? KINEGEN_STOPPED : kinegen_block_read(block, rows, 0);
    }
    for (ptrdiff_t step = 0, count = step_count(job->batch); step < count; ++step) {
        const int writes = !job->batch->earlier_kernel || step == count - 1;
        int status = kinegen_block_read(block, rows, step);
        if (!status) status = (writes ? kinegen_block_compute : kinegen_block_step_unwritten)(block);
        if (should_stop(job, self)) return KINEGEN_STOPPED;
        if (!status && writes) status = kinegen_block_write(block, rows, step);
        self->failure.step = step;
        if (status) return status;
    }
    return KINEGEN_OK;
}

/* A SIMD call returns one status for all lanes, so its rows run singly to find the one at fault.
 * Lanes share the contact pool, and can fill it with no row at fault. Their rows then stay on lanes,
 * so that their numbers do not depend on it. */
static int run_rows_singly(kinegen_job *job, worker *self, kinegen_rows rows)
{
    kinegen_block_arrange(&self->block, self->status == KINEGEN_TOO_MANY_CONTACTS ? job->width : 1);
    for (ptrdiff_t row = rows.start; row < rows.start + rows.count; ++row) {
        self->failure.row = row;
        const int status = run_block(job, self, (kinegen_rows){row, 1, 0});
        if (!status) continue;
        if (status < 0 || !job->batch->fails_with_nan) return status;
        kinegen_block_write_nan(&self->block, row);
        job->nan_status = status;
    }
    kinegen_block_arrange(&self->block, job->width);
    return KINEGEN_OK;
}

/* Runs the rollouts that have not failed before, and marks those that do now. They stay on lanes
 * when they run one at a time, so a row's numbers are the same whatever its neighbours do. */
static int run_and_mark(kinegen_job *job, worker *self, kinegen_rows rows)
{
    ptrdiff_t *const failed = job->batch->failed_steps + rows.start;
    while (rows.count && failed[rows.count - 1] >= 0) --rows.count;
    for (int lane = 0; lane < rows.count; ++lane) {
        rows.skipped |= (unsigned)(failed[lane] >= 0) << lane;
    }
    const int status = rows.count ? run_block(job, self, rows) : KINEGEN_OK;
    if (status <= 0) return status;
    for (int lane = 0; lane < rows.count; ++lane) {
        if (failed[lane] >= 0) continue;
        const int own = run_block(job, self, (kinegen_rows){rows.start + lane, 1, 0});
        if (own < 0) return own;
        if (own) failed[lane] = self->failure.step;
    }
    return KINEGEN_OK;
}

/* Takes portions of rows until none is left or a row fails. */
static void work(void *argument, int seat)
{
    kinegen_job *const job = argument;
    worker *const self = job->workers + seat;
    kinegen_block_arrange(&self->block, job->width);
    kinegen_strips strips;
    strips.only_checks = job->only_checks;
    const int has_strips = job->portion > job->width && kinegen_block_strips(&self->block, &strips);
    while (!self->status) {
        ptrdiff_t start = atomic_fetch_add(&job->next_row, job->portion);
        const ptrdiff_t end = least(start + job->portion, job->row_count);
        if (start >= end) break;
        for (; start < end && !self->status; start += job->width) {
            if (has_strips && self->block.has_constants && !self->block.has_large_input) {
                /* It leaves the portion's last block, which looks at the clock. */
                const ptrdiff_t left = kinegen_run_strips(&strips, start, end - 1);
                self->calls_until_clock -= (left - start) / job->width;
                start = left;
            }
            const kinegen_rows rows = {start, (int)least(job->width, end - start), 0};
            self->failure.row = start;
            self->status = (job->batch->failed_steps ? run_and_mark : run_block)(job, self, rows);
            if (self->status > 0 && (job->width > 1 || job->batch->fails_with_nan)) {
                self->status = run_rows_singly(job, self, rows);
            }
        }
    }
    if (self->status) job->next_row = job->row_count; /* The others finish what they have. */
    self->failure.stream = self->block.stream;
}

static int run_on_workers(kinegen_job *job, kinegen_failure *failure)
{
    atomic_store_explicit(&job->next_row, 0, memory_order_relaxed);
    atomic_store_explicit(&job->nan_status, KINEGEN_OK, memory_order_relaxed);
    job->next_poll = 0;
    job->workers[0].calls_until_clock = calls_between_clocks(job);
    for (int i = 0; i < job->worker_count; ++i) {
        job->workers[i].status = KINEGEN_OK;
        job->workers[i].failure.step = 0;
    }
    const int is_shared = kinegen_pool_open(work, job, job->worker_count - 1);
    work(job, 0);
    if (is_shared) kinegen_pool_close(poll_host, job);
    if (job->is_stopped) return KINEGEN_STOPPED;

    const worker *first = NULL;
    for (const worker *other = job->workers; other < job->workers + job->worker_count; ++other) {
        if (other->status && (!first || other->failure.row < first->failure.row)) first = other;
    }
    if (first && failure) *failure = first->failure;
    return first ? first->status : job->nan_status;
}

int kinegen_run(kinegen_job *job, kinegen_failure *failure)
{
    job->only_checks = 0;
    return run_on_workers(job, failure);
}

int kinegen_check(kinegen_job *job, kinegen_failure *failure)
{
    job->only_checks = 1;
    return run_on_workers(job, failure);
}
