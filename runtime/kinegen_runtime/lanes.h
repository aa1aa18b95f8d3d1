/* What the batch driver needs from C: moving rows to and from SIMD lanes, and shared counters. */
#ifndef KINEGEN_LANES_H
#define KINEGEN_LANES_H

#include <sched.h>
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

/* A row at a time, since stores that stay within a cache line are the cheapest. */
static void scatter(const double *lanes, char *const *rows, ptrdiff_t size, ptrdiff_t step, int width)
{
    for (int lane = 0; lane < width; ++lane) {
        const double *from = lanes + lane;
        char *const row = rows[lane];
        ptrdiff_t i = 0;
        if (step == sizeof(double)) {
            for (; i + 2 <= size; i += 2) {
                *(pair *)(row + i * step) = (pair){from[i * width], from[(i + 1) * width]};
            }
        }
        for (; i < size; ++i) *(double *)(row + i * step) = from[i * width];
    }
}

/* Adds to a counter that threads share, and returns what it held. */
INLINE ptrdiff_t claim(ptrdiff_t *counter, ptrdiff_t count)
{
    return __atomic_fetch_add(counter, count, __ATOMIC_ACQ_REL);
}

/* For waits that are shorter than falling asleep and waking would take. */
static void wait_for_zero(ptrdiff_t *counter)
{
    while (__atomic_load_n(counter, __ATOMIC_ACQUIRE)) sched_yield();
}

#endif
