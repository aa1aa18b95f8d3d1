/* A kernel call with everything fixed but its arrays, for hosts that have arrays of their own,
 * such as XLA. It cannot raise an error for one row, so a row that fails gives NaN. */
#ifndef KINEGEN_PLAN_H
#define KINEGEN_PLAN_H

#include "batch.h"

/* A status in addition to those of batch.h. */
enum { KINEGEN_BAD_SHAPE = -4 };

/* Leading dimensions, which broadcast as NumPy's do, and then a row. */
typedef struct {
    void *data;
    int is_float32, dimension_count;
    const ptrdiff_t *shape;
    /* In bytes. NULL for an array that is contiguous, in C's order. */
    const ptrdiff_t *strides;
} kinegen_array;

/* A plan is a batch without a shape. Each of its streams that has no data gets one of the arrays,
 * in order. All outputs must have the leading dimensions of the last.
 *
 * Returns KINEGEN_OK, the status of a row that failed, or a negative number if nothing was run. */
int kinegen_apply(const kinegen_batch *plan, const kinegen_array *arrays, int array_count);

typedef int (*kinegen_apply_function)(const kinegen_batch *, const kinegen_array *, int);

#endif
