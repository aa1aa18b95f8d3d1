/* A kernel as a host sees it, and the checks of what goes into and comes out of one. */
#ifndef KINEGEN_KERNEL_H
#define KINEGEN_KERNEL_H

#include <math.h>
#include <stddef.h>

#include "kinegen_abi.h"

enum { KINEGEN_MOST_ARRAYS = 32, KINEGEN_MOST_LANES = 16 };

/* Inputs whose squares sum to less than this are finite, and their products cannot overflow. */
#define KINEGEN_ORDINARY_SQUARES 1e30
/* A quaternion whose squared norm is below this cannot be normalised. Above its inverse the norm can
 * overflow, and normalising would give zero. */
#define KINEGEN_LEAST_QUATERNION(is_float32) ((is_float32) ? 1e-30 : 1e-100)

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
    /* 1 if its numbers are floats. Ordinary inputs can overflow those: check the results. */
    int is_float32;
    /* If it is not NULL, it takes the place of the functions: see script.h. */
    const struct kinegen_script *script;
    /* If it takes a tree of spheres, that tree, which all rows share. */
    const void *spheres;
} kinegen_kernel;

static inline int kinegen_number_size(int is_float32)
{
    return is_float32 ? sizeof(float) : sizeof(double);
}

static inline double kinegen_get(const void *numbers, ptrdiff_t i, int is_float32)
{
    return is_float32 ? ((const float *)numbers)[i] : ((const double *)numbers)[i];
}

static inline void kinegen_set(void *numbers, ptrdiff_t i, int is_float32, double value)
{
    if (is_float32) ((float *)numbers)[i] = (float)value;
    else ((double *)numbers)[i] = value;
}

/* The sum of squares, in 16-byte vectors, which every processor has, and with four accumulators. */
#define KINEGEN_RETURN_SQUARES(type, x, count) \
    typedef type vector __attribute__((vector_size(16), aligned(4), may_alias)); \
    enum { WIDTH = sizeof(vector) / sizeof(type) }; \
    const vector *v = (const vector *)x, *const end = v + (size_t)count / WIDTH; \
    vector a = {0}, b = {0}, c = {0}, d = {0}; \
    for (; end - v >= 4; v += 4) { \
        a += v[0] * v[0], b += v[1] * v[1], c += v[2] * v[2], d += v[3] * v[3]; \
    } \
    for (; v < end; ++v) a += *v * *v; \
    a = (a + b) + (c + d); \
    type sum = a[0]; \
    for (int j = 1; j < WIDTH; ++j) sum += a[j]; \
    for (size_t j = (size_t)count % WIDTH; j; --j) sum += x[count - j] * x[count - j]; \
    return sum

static inline double kinegen_sum_of_squares(const double *x, ptrdiff_t count)
{
    KINEGEN_RETURN_SQUARES(double, x, count);
}

/* The same for either type of number. In float32 it overflows from 3e38. */
static inline double kinegen_squares(const void *numbers, ptrdiff_t count, int is_float32)
{
    if (!is_float32) return kinegen_sum_of_squares((const double *)numbers, count);
    const float *const x = (const float *)numbers;
    KINEGEN_RETURN_SQUARES(float, x, count);
}

static inline int kinegen_are_finite(const void *numbers, ptrdiff_t count, int is_float32)
{
    if (kinegen_squares(numbers, count, is_float32) < INFINITY) return 1;
    for (ptrdiff_t i = 0; i < count; ++i) {
        if (!isfinite(kinegen_get(numbers, i, is_float32))) return 0;
    }
    return 1;
}

static inline int kinegen_all_finite(const double *x, ptrdiff_t count)
{
    return kinegen_are_finite(x, count, 0);
}

/* Whether a quaternion of q cannot be normalised, in any of `width` lanes. */
static inline int kinegen_has_bad_quaternion(const kinegen_kernel *kernel, const void *q, int width)
{
    const double least = KINEGEN_LEAST_QUATERNION(kernel->is_float32);
    for (int n = 0; n < kernel->quaternion_count; ++n) {
        for (int lane = 0; lane < width; ++lane) {
            double squares = 0;
            for (int k = 0; k < 4; ++k) {
                const ptrdiff_t place = (kernel->quaternion_starts[n] + k) * width + lane;
                const double x = kinegen_get(q, place, kernel->is_float32);
                squares += x * x;
            }
            if (!(squares >= least && squares * least <= 1)) return 1;
        }
    }
    return 0;
}

/* For a single call. */
static inline int kinegen_check_results(const kinegen_kernel *kernel, void *const *arrays)
{
    const int is_float32 = kernel->is_float32;
    for (int i = kernel->first_output; i < kernel->array_count; ++i) {
        if (!kinegen_are_finite(arrays[i], kernel->sizes[i], is_float32)) return KINEGEN_OVERFLOW;
        /* Normalising a quaternion whose length has overflowed makes it zero. */
        if (kernel->holds_positions[i] && kinegen_has_bad_quaternion(kernel, arrays[i], 1)) {
            return KINEGEN_OVERFLOW;
        }
    }
    return KINEGEN_OK;
}

#endif
