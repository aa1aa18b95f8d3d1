/* A kernel that is a sequence of other kernels and of vector sums, all on the same lanes. It joins
 * a controller to a step, so that neither is compiled for the other. */
#ifndef KINEGEN_SCRIPT_H
#define KINEGEN_SCRIPT_H

#include "kernel.h"

/* In place of the number of one of the script's arrays. */
enum { KINEGEN_NOWHERE = -1, KINEGEN_MEMORY = -2 };

/* An entry of one of the script's arrays, or of its own memory. */
typedef struct {
    int array;
    ptrdiff_t start;
} kinegen_place;

typedef struct {
    /* It is called with an array at each place. If it is NULL, the first three places are those in
     * out = start + (scale + dt_scale dt) x, for `size` entries, where KINEGEN_NOWHERE is zero. */
    const kinegen_kernel *kernel;
    kinegen_place places[KINEGEN_MOST_ARRAYS];
    ptrdiff_t size;
    double scale, dt_scale;
    /* If there is one, the operation is skipped when it is zero. It is the same in all lanes. */
    kinegen_place condition;
    /* If it is 1, a result that is not finite for ordinary inputs gives KINEGEN_NOT_FINITE. */
    int checks_result;
} kinegen_operation;

typedef struct kinegen_script {
    kinegen_operation *operations;
    int operation_count;
    /* It is the same in all lanes. */
    kinegen_place dt;
    /* The entries of its own memory, which start its work. The kernels' work follows. */
    ptrdiff_t memory;
} kinegen_script;

/* In place of the function of a kernel that has a script. It may overwrite its inputs. */
int kinegen_run_script(const kinegen_kernel *kernel, const kinegen_call *call, int width);

#endif
