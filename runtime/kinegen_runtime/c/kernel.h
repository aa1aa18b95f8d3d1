/* A kernel as a host sees it, and the checks of what goes into and comes out of one. */
#ifndef KINEGEN_KERNEL_H
#define KINEGEN_KERNEL_H

#include <math.h>
#include <stddef.h>

#include "kinegen_abi.h"

enum { KINEGEN_MOST_ARRAYS = 32, KINEGEN_MOST_LANES = 16 };

/* Inputs whose squares sum to less than this are finite, and their products cannot overflow. */
#define KINEGEN_ORDINARY_SQUARES 1e30
/* Below the first, a quaternion's squares leave no direction to normalise. Above the second, its
 * length can overflow, and every rotation would come out as none. */
#define KINEGEN_LEAST_QUATERNION 1e-100
#define KINEGEN_MOST_QUATERNION 1e100

/* The functions come from a package's table, and the rest from its manifest. */
typedef struct {
    kinegen_function single, lanes;
    int lane_count;
    /* Its arrays, in order: the settings, the other inputs, and from `first_output` the outputs. */
    int array_count, first_output;
    ptrdiff_t sizes[KINEGEN_MOST_ARRAYS];
    char holds_positions[KINEGEN_MOST_ARRAYS];
    ptrdiff_t work, operations;
    int needs_result_check;
    /* Where quaternions start in an array of positions. */
    int quaternion_count;
    const int *quaternion_starts;
    /* If it takes a list of targets, the one that `sizes` is for. */
    int target_count;
    const int *targets;
} kinegen_kernel;

static inline double kinegen_sum_of_squares(const double *x, ptrdiff_t count)
{
    double sums[4] = {0, 0, 0, 0};
    ptrdiff_t i = 0;
    for (; i + 4 <= count; i += 4) {
        for (int j = 0; j < 4; ++j) sums[j] += x[i + j] * x[i + j];
    }
    for (int j = 0; j < count % 4; ++j) sums[0] += x[i + j] * x[i + j];
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

static inline int kinegen_all_finite(const double *x, ptrdiff_t count)
{
    if (kinegen_sum_of_squares(x, count) < INFINITY) return 1;
    for (ptrdiff_t i = 0; i < count; ++i) {
        if (!isfinite(x[i])) return 0;
    }
    return 1;
}

/* In any of `width` lanes of the positions q. */
static inline int kinegen_has_bad_quaternion(
    const kinegen_kernel *kernel, const double *q, int width)
{
    for (int n = 0; n < kernel->quaternion_count; ++n) {
        for (int lane = 0; lane < width; ++lane) {
            const double *const v = q + kernel->quaternion_starts[n] * width + lane;
            const double x = v[0], y = v[width], z = v[2 * width], w = v[3 * width];
            const double squares = x * x + y * y + z * z + w * w;
            if (!(squares >= KINEGEN_LEAST_QUATERNION && squares <= KINEGEN_MOST_QUATERNION)) {
                return 1;
            }
        }
    }
    return 0;
}

static inline int kinegen_check_results(
    const kinegen_kernel *kernel, void *const *arrays, int width)
{
    for (int i = kernel->first_output; i < kernel->array_count; ++i) {
        const double *const result = (const double *)arrays[i];
        if (!kinegen_all_finite(result, kernel->sizes[i] * width)) return KINEGEN_OVERFLOW;
        /* Normalising a quaternion whose length has overflowed makes it zero. */
        if (kernel->holds_positions[i] && kinegen_has_bad_quaternion(kernel, result, width)) {
            return KINEGEN_OVERFLOW;
        }
    }
    return KINEGEN_OK;
}

#endif
