#include "lanes.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))

enum { CACHE_LINE = 64 };

/* What tiles.h defines for one type of number and one size of vector. */
typedef struct tiling {
    int (*gather)(const kinegen_lanes *, const kinegen_lane_rows *);
    /* From entry `start`, as far as suits its vectors. Returns where it stopped. */
    ptrdiff_t (*scatter)(const kinegen_lanes *, const kinegen_lane_rows *, ptrdiff_t start);
    double (*squares)(const kinegen_lanes *);
    int (*is_bad_quaternion)(const char *numbers);
    void (*combine)(const kinegen_lanes *, const void *start, double factor, const void *x);
    ptrdiff_t (*run_strips)(const kinegen_strips *, ptrdiff_t start, ptrdiff_t end);
} tiling;

enum { SMALLEST_VECTOR = 16 };

#ifdef __x86_64__
#include <immintrin.h>

#define IS_FLOAT32 0
#define BYTES 16
#include "tiles.h"
#define BYTES 32
#include "tiles.h"
#define BYTES 64
#include "tiles.h"
#undef IS_FLOAT32

#define IS_FLOAT32 1
#define BYTES 16
#include "tiles.h"
#define BYTES 32
#include "tiles.h"
#define BYTES 64
#include "tiles.h"

/* Kernels have wide vectors only where the CPU has them, so this needs no test of the CPU. */
static const tiling *tiling_of(int bytes, int is_float32)
{
    static const tiling *const tilings[2][3] = {
        {&tiling_0_16, &tiling_0_32, &tiling_0_64}, {&tiling_1_16, &tiling_1_32, &tiling_1_64}};
    return bytes < SMALLEST_VECTOR ? NULL : tilings[is_float32][bytes / 32];
}
#else
static const tiling *tiling_of(int bytes, int is_float32)
{
    return (void)bytes, (void)is_float32, NULL;
}
#endif

static int entry_bytes(const kinegen_lanes *lanes)
{
    return lanes->width * kinegen_number_size(lanes->is_float32);
}

INLINE void move_typed(
    const kinegen_lanes *lanes, const kinegen_lane_rows *rows, ptrdiff_t start, int is_gather,
    int has_float_lanes, int has_float_rows)
{
    for (int lane = 0; lane < lanes->width; ++lane) {
        for (ptrdiff_t i = start; i < lanes->size; ++i) {
            char *const in_row = rows->starts[lane] + i * rows->step;
            const ptrdiff_t place = i * lanes->width + lane;
            if (is_gather) {
                const double value = kinegen_get(in_row, 0, has_float_rows);
                kinegen_set(lanes->numbers, place, has_float_lanes, value);
            } else {
                const double value = kinegen_get(lanes->numbers, place, has_float_lanes);
                kinegen_set(in_row, 0, has_float_rows, value);
            }
        }
    }
}

INLINE void move_singly(
    const kinegen_lanes *lanes, const kinegen_lane_rows *rows, ptrdiff_t start, int is_gather)
{
    if (!lanes->is_float32 && !rows->is_float32) move_typed(lanes, rows, start, is_gather, 0, 0);
    else if (!lanes->is_float32) move_typed(lanes, rows, start, is_gather, 0, 1);
    else if (!rows->is_float32) move_typed(lanes, rows, start, is_gather, 1, 0);
    else move_typed(lanes, rows, start, is_gather, 1, 1);
}

static int is_contiguous(const kinegen_lane_rows *rows)
{
    return rows->step == kinegen_number_size(rows->is_float32);
}

int kinegen_gather(const kinegen_lanes *lanes, const kinegen_lane_rows *rows)
{
    const tiling *const tiles = tiling_of(entry_bytes(lanes), lanes->is_float32);
    const int fills_tile = lanes->size * kinegen_number_size(lanes->is_float32) >= SMALLEST_VECTOR;
    if (tiles && fills_tile && is_contiguous(rows) && lanes->is_float32 >= rows->is_float32) {
        return tiles->gather(lanes, rows);
    }
    move_singly(lanes, rows, 0, 1);
    return kinegen_lane_squares(lanes) < KINEGEN_ORDINARY_SQUARES;
}

/* Narrower vectors take what is left of a row. */
void kinegen_scatter(const kinegen_lanes *lanes, const kinegen_lane_rows *rows)
{
    ptrdiff_t start = 0;
    if (is_contiguous(rows) && lanes->is_float32 == rows->is_float32) {
        const ptrdiff_t row_bytes = lanes->size * rows->step;
        for (int bytes = entry_bytes(lanes); bytes && start < lanes->size; bytes /= 2) {
            const tiling *const tiles = tiling_of(bytes, rows->is_float32);
            if (tiles && bytes <= row_bytes) start = tiles->scatter(lanes, rows, start);
        }
    }
    if (start < lanes->size) move_singly(lanes, rows, start, 0);
}

/* It starts from the end, since the first cache line usually comes with the row before. */
void kinegen_prefetch(const kinegen_lanes *lanes, const kinegen_lane_rows *rows, ptrdiff_t ahead)
{
    const ptrdiff_t last = (lanes->size - 1) * kinegen_number_size(rows->is_float32);
    for (int lane = 0; lane < lanes->width; ++lane) {
        const char *const row = rows->starts[lane] + ahead;
        for (ptrdiff_t i = last; i >= 0; i -= CACHE_LINE) __builtin_prefetch(row + i, 1, 3);
    }
}

#define COMBINE(type, out, start, factor, x, count) \
    for (ptrdiff_t i = 0; i < count; ++i) { \
        const type change = (type)factor * ((const type *)x)[i]; \
        ((type *)out)[i] = start ? ((const type *)start)[i] + change : change; \
    }

void kinegen_lanes_combine(const kinegen_lanes *out, const void *start, double factor, const void *x)
{
    const tiling *const tiles = tiling_of(entry_bytes(out), out->is_float32);
    const ptrdiff_t count = out->size * out->width, bytes = out->size * entry_bytes(out);
    if (!x && !start) memset(out->numbers, 0, bytes);
    else if (!x) memmove(out->numbers, start, bytes);
    else if (tiles) tiles->combine(out, start, factor, x);
    else if (out->is_float32) COMBINE(float, out->numbers, start, factor, x, count)
    else COMBINE(double, out->numbers, start, factor, x, count)
}

ptrdiff_t kinegen_run_strips(const kinegen_strips *strips, ptrdiff_t start, ptrdiff_t end)
{
    const int is_float32 = strips->kernel->is_float32;
    const int bytes = strips->kernel->lane_count * kinegen_number_size(is_float32);
    const tiling *const tiles = tiling_of(bytes, is_float32);
    return tiles ? tiles->run_strips(strips, start, end) : start;
}

double kinegen_lane_squares(const kinegen_lanes *lanes)
{
    const tiling *const tiles = tiling_of(entry_bytes(lanes), lanes->is_float32);
    if (tiles) return tiles->squares(lanes);
    return kinegen_squares(lanes->numbers, lanes->size * lanes->width, lanes->is_float32);
}

int kinegen_lanes_are_finite(const kinegen_lanes *lanes)
{
    if (kinegen_lane_squares(lanes) < INFINITY) return 1;
    return kinegen_are_finite(lanes->numbers, lanes->size * lanes->width, lanes->is_float32);
}

int kinegen_lanes_have_bad_quaternion(const kinegen_kernel *kernel, const kinegen_lanes *q)
{
    const tiling *const tiles = tiling_of(entry_bytes(q), q->is_float32);
    if (!tiles) return kinegen_has_bad_quaternion(kernel, q->numbers, q->width);
    for (int n = 0; n < kernel->quaternion_count; ++n) {
        if (tiles->is_bad_quaternion(q->numbers + kernel->quaternion_starts[n] * entry_bytes(q))) {
            return 1;
        }
    }
    return 0;
}
