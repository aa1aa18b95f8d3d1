/* Moves the rows of a batch to and from SIMD lanes, and checks the numbers there. */
#ifndef KINEGEN_LANES_H
#define KINEGEN_LANES_H

#include "kernel.h"

/* An array of a kernel: `size` entries, each with a number for `width` lanes. */
typedef struct {
    char *numbers;
    ptrdiff_t size;
    int width, is_float32;
} kinegen_lanes;

/* The caller's row for each lane. Their entries are `step` bytes apart. */
typedef struct {
    char *starts[KINEGEN_MOST_LANES];
    ptrdiff_t step;
    int is_float32;
} kinegen_lane_rows;

/* Contiguous rows in the kernel's type of number, `stride` bytes apart, and their place on lanes. */
typedef struct {
    char *rows, *numbers;
    ptrdiff_t stride, size;
    int holds_positions;
} kinegen_strip;

/* All that differs between the rows of a plain batch: the inputs, and then the outputs. */
typedef struct {
    const kinegen_kernel *kernel;
    const kinegen_call *call;
    int only_checks, checks_results, input_count, count;
    kinegen_strip all[KINEGEN_MOST_ARRAYS];
} kinegen_strips;

/* Gathers, computes and scatters whole blocks in one loop, which saves a small kernel half its time.
 * Returns the first row that is left: at the end, or in a block whose numbers need a closer look. */
ptrdiff_t kinegen_run_strips(const kinegen_strips *strips, ptrdiff_t start, ptrdiff_t end);

/* Both convert between the two types of number, if they differ. The first returns whether the
 * squares of each row sum to less than KINEGEN_ORDINARY_SQUARES. */
int kinegen_gather(const kinegen_lanes *lanes, const kinegen_lane_rows *rows);
void kinegen_scatter(const kinegen_lanes *lanes, const kinegen_lane_rows *rows);
/* Asks for the memory `ahead` bytes after each row, to arrive while the kernel runs. */
void kinegen_prefetch(const kinegen_lanes *lanes, const kinegen_lane_rows *rows, ptrdiff_t ahead);

/* out = start + factor x, for arrays like out, which may be one of them. NULL is zero. */
void kinegen_lanes_combine(const kinegen_lanes *out, const void *start, double factor, const void *x);

/* The sum of the squares in all lanes. In float32 it overflows from 3e38. */
double kinegen_lane_squares(const kinegen_lanes *lanes);
int kinegen_lanes_are_finite(const kinegen_lanes *lanes);
/* Whether a quaternion of q cannot be normalised, in any lane. */
int kinegen_lanes_have_bad_quaternion(const kinegen_kernel *kernel, const kinegen_lanes *q);

#endif
