/* How the runtime moves the numbers of ddp.h to and from SIMD lanes, with the kernels' vectors. */
#ifndef KINEGEN_DDP_LANES_H
#define KINEGEN_DDP_LANES_H

#include "ddp.h"
#include "lanes.c"

#ifdef __x86_64__
#define KINEGEN_TARGET(name) __attribute__((target(name)))
#else
#define KINEGEN_TARGET(name)
#endif

#define KINEGEN_MOVES(width, instructions) \
    KINEGEN_TARGET(instructions) static void kinegen_spread_##width( \
        double *lanes, const double *numbers, size_t count) \
    { \
        typedef double vector __attribute__((vector_size(8 * width), may_alias)); \
        _Pragma("GCC unroll 4") \
        for (size_t i = 0; i < count; ++i) ((vector *)lanes)[i] = numbers[i] - (vector){0}; \
    } \
    static void kinegen_separate_##width(double *rows, size_t stride, const double *lanes, size_t count) \
    { \
        const kinegen_lanes from = {(char *)lanes, (ptrdiff_t)count, width, 0}; \
        kinegen_lane_rows to = {{NULL}, sizeof(double), 0}; \
        for (size_t lane = 0; lane < width; ++lane) to.starts[lane] = (char *)(rows + lane * stride); \
        kinegen_scatter(&from, &to); \
    }

KINEGEN_MOVES(2, "sse2")
KINEGEN_MOVES(4, "avx")
KINEGEN_MOVES(8, "avx512f")

/* Kernels have wide vectors only where the CPU has them, so this needs no test of the CPU. */
static inline void kinegen_ddp_choose_moves(kinegen_ddp_kernels *k)
{
    const size_t w = k->lane_count;
    k->spread = w == 8 ? kinegen_spread_8 : w == 4 ? kinegen_spread_4 : kinegen_spread_2;
    k->separate = w == 8 ? kinegen_separate_8 : w == 4 ? kinegen_separate_4 : kinegen_separate_2;
}

#endif
