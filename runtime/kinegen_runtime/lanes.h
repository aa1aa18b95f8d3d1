/* Moves the rows of a batch to and from SIMD lanes. */
#ifndef KINEGEN_LANES_H
#define KINEGEN_LANES_H

#include <stddef.h>

#define INLINE static inline __attribute__((always_inline))
#define ENTRY(lane) (*(double *)(rows[lane] + i * step))

typedef double pair __attribute__((vector_size(2 * sizeof(double)), aligned(sizeof(double))));

INLINE double gather_pairs(double *lanes, char *const *from, ptrdiff_t size, ptrdiff_t step, int width)
{
    char *rows[8];
    pair squares[4] = {{0}};
    for (int lane = 0; lane < width; ++lane) rows[lane] = from[lane];
    for (ptrdiff_t i = 0; i < size; ++i) {
#pragma GCC unroll 4
        for (int lane = 0; lane < width; lane += 2) {
            const pair two = {ENTRY(lane), ENTRY(lane + 1)};
            *(pair *)(lanes + i * width + lane) = two;
            squares[lane / 2] += two * two;
        }
    }
    const pair total = (squares[0] + squares[1]) + (squares[2] + squares[3]);
    return total[0] + total[1];
}

/* From `width` rows, whose entries are `step` bytes apart. Returns the sum of their squares. */
static double gather(double *lanes, char *const *rows, ptrdiff_t size, ptrdiff_t step, int width)
{
    if (width == 8) return gather_pairs(lanes, rows, size, step, 8);
    if (width == 4) return gather_pairs(lanes, rows, size, step, 4);
    double total = 0;
    for (ptrdiff_t i = 0; i < size; ++i) {
        for (int lane = 0; lane < width; ++lane) {
            lanes[i * width + lane] = ENTRY(lane);
            total += ENTRY(lane) * ENTRY(lane);
        }
    }
    return total;
}

/* A row at a time, since stores within a cache line are cheapest, in pieces that stay in cache. */
static void scatter(const double *lanes, char *const *rows, ptrdiff_t size, ptrdiff_t step, int width)
{
    for (ptrdiff_t start = 0; start < size; start += 64) {
        const ptrdiff_t stop = start + 64 < size ? start + 64 : size;
        for (int lane = 0; lane < width; ++lane) {
            const double *from = lanes + lane;
            char *const row = rows[lane];
            ptrdiff_t i = start;
            for (; step == sizeof(double) && i + 2 <= stop; i += 2) {
                *(pair *)(row + i * sizeof(double)) = (pair){from[i * width], from[(i + 1) * width]};
            }
            for (; i < stop; ++i) *(double *)(row + i * step) = from[i * width];
        }
    }
}

#endif
