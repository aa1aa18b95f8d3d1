/* A host with no Python: runs the arm's kernels through the C core, and compares each row with a
 * single call of the public interface. The test defines the kernels' numbers and sizes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "arm.h"
#include "batch.h"

#define CHECK(condition) \
    if (!(condition)) return printf("line %d: %s\n", __LINE__, #condition), 1

enum { ROWS = 5003, STEPS = 20, N = ARM_POSITION_COUNT, ROW = N * sizeof(double) };

extern const kinegen_table kinegen_package_table;

static double settings[] = {SETTINGS};
static double q[ROWS][N], qd[ROWS][N], forces[STEPS][N], efforts[ROWS][N];
static double q_run[ROWS][STEPS][N], qd_run[ROWS][STEPS][N], dt = 1e-3;
static const ptrdiff_t shape[] = {ROWS}, by_row[] = {ROW}, by_run[] = {STEPS * ROW};

static kinegen_kernel from_table(int number, kinegen_kernel kernel)
{
    kernel.single = kinegen_package_table.functions[number];
    kernel.lanes = kinegen_package_table.lane_functions[number];
    kernel.lane_count = kinegen_package_table.lane_count;
    return kernel;
}

static kinegen_stream stream(void *data, int array, int size, const ptrdiff_t *rows, ptrdiff_t time)
{
    return (kinegen_stream){data, array, 0, size, sizeof(double), rows, time, 0};
}

static int run(const kinegen_batch *batch, kinegen_failure *failure)
{
    kinegen_job *job = NULL;
    int status = kinegen_open(batch, &job);
    if (!status) status = kinegen_run(job, failure);
    kinegen_close(job);
    return status;
}

static int is_close(const double *a, const double *b)
{
    return fabs(a[0] - b[0]) + fabs(a[1] - b[1]) + fabs(a[2] - b[2]) < 1e-10;
}

static int at_once(void *unused)
{
    return unused == NULL;
}

static int test_batch(void)
{
    const kinegen_kernel kernel = from_table(DYNAMICS, (kinegen_kernel){DYNAMICS_SIZES});
    const kinegen_host_load load = {.link_id = ARM_LINK_TOOL, .kind = KINEGEN_LOAD_WORLD};
    kinegen_stream streams[] = {
        stream(settings, 0, sizeof settings / sizeof(double), NULL, 0),
        stream(q, 1, N, by_row, 0),
        stream(qd, 2, N, by_row, 0),
        stream(forces, 3, N, NULL, 0),
        stream(qd, KINEGEN_LOADS, 3, by_row, 0),
        stream(efforts, 4, N, by_row, 0),
    };
    streams[4].start = offsetof(kinegen_host_load, force);
    const kinegen_batch batch = {
        .kernel = &kernel, .loads = &load, .load_count = 1, .dimension_count = 1, .shape = shape,
        .streams = streams, .stream_count = 6, .thread_count = 3};
    kinegen_failure failure;
    CHECK(kinegen_useful_threads(&batch) > 1);
    CHECK(run(&batch, &failure) == KINEGEN_OK);
    for (int i = 0; i < ROWS; ++i) {
        arm_load own = {.link_id = ARM_LINK_TOOL, .kind = KINEGEN_LOAD_WORLD};
        double expected[N];
        memcpy(own.force, qd[i], ROW);
        CHECK(!arm_inverse_dynamics(NULL, q[i], qd[i], forces[0], &own, 1, expected));
        CHECK(is_close(efforts[i], expected));
    }
    qd[4999][0] = qd[1234][2] = NAN;
    CHECK(run(&batch, &failure) == KINEGEN_NOT_FINITE);
    CHECK(failure.row == 1234 && failure.stream == 2);
    qd[4999][0] = qd[1234][2] = 0;
    return 0;
}

static int test_rollout(void)
{
    kinegen_kernel kernel = from_table(STEP, (kinegen_kernel){STEP_SIZES});
    kinegen_stream streams[] = {
        stream(settings, 0, sizeof settings / sizeof(double), NULL, 0),
        stream(q, 1, N, by_row, 0),
        stream(qd, 2, N, by_row, 0),
        stream(forces, 3, N, NULL, ROW),
        stream(&dt, 4, 1, NULL, 0),
        stream(q_run, 5, N, by_run, ROW),
        stream(qd_run, 6, N, by_run, ROW),
    };
    const kinegen_carry carries[] = {{5, 1, 0}, {6, 2, 0}};
    kinegen_batch batch = {
        .kernel = &kernel, .dimension_count = 1, .shape = shape, .streams = streams,
        .stream_count = 7, .carries = carries, .carry_count = 2, .step_count = STEPS,
        .bound = 1e10, .thread_count = 3};
    CHECK(run(&batch, NULL) == KINEGEN_OK);
    for (int i = 0; i < ROWS; i += 41) {
        double x[N], v[N];
        memcpy(x, q[i], ROW);
        memcpy(v, qd[i], ROW);
        for (int k = 0; k < STEPS; ++k) {
            CHECK(!arm_step_rk4(NULL, x, v, forces[k], dt, NULL, 0, x, v, NULL));
            CHECK(is_close(q_run[i][k], x) && is_close(qd_run[i][k], v));
        }
    }
    /* A run without an end, which records nothing, until the host stops it. */
    streams[3].time_stride = 0;
    batch.stream_count = 5, batch.step_count = 1L << 40, batch.should_stop = at_once, dt = 0;
    CHECK(run(&batch, NULL) == KINEGEN_STOPPED);
    kernel.array_count = KINEGEN_MOST_ARRAYS + 1;
    CHECK(run(&batch, NULL) == KINEGEN_PAST_CAPACITY);
    return 0;
}

int main(void)
{
    for (int k = 0; k < N; ++k) {
        for (int i = 0; i < ROWS; ++i) q[i][k] = sin(i + k), qd[i][k] = cos(3 * i - k);
        for (int i = 0; i < STEPS; ++i) forces[i][k] = 0.1 * (i - k);
    }
    return test_batch() || test_rollout();
}
