/* Moves the rows of a batch to and from SIMD lanes. There are `width` rows of `size` entries, which
 * are `step` bytes apart. Both directions return a sum of the squares of what they moved, in which
 * some may count twice. */
#ifndef KINEGEN_LANES_H
#define KINEGEN_LANES_H

#include <stddef.h>

#define INLINE static inline __attribute__((always_inline))

INLINE double move_singly(
    double *lanes, char *const *rows, ptrdiff_t size, ptrdiff_t step, int width, int is_gather)
{
    double total = 0;
    for (ptrdiff_t i = 0; i < size; ++i) {
        double squares = 0;
        for (int lane = 0; lane < width; ++lane) {
            double *const in_row = (double *)(rows[lane] + i * step);
            double *const in_lanes = lanes + i * width + lane;
            const double value = is_gather ? (*in_lanes = *in_row) : (*in_row = *in_lanes);
            squares += value * value;
        }
        total += squares;
    }
    return total;
}

#ifdef __x86_64__
#include <immintrin.h>

/* Kernels have four lanes or more only where there is AVX, so this needs no test of the CPU. */
#define AVX __attribute__((target("avx")))

AVX INLINE __m256d two_pairs(const double *low, const double *high)
{
    return _mm256_insertf128_pd(_mm256_castpd128_pd256(_mm_loadu_pd(low)), _mm_loadu_pd(high), 1);
}

/* Transposes four rows of four numbers. */
AVX INLINE __m256d move_tile(double *const from[4], double *const to[4])
{
    const __m256d a = two_pairs(from[0], from[2]);
    const __m256d b = two_pairs(from[1], from[3]);
    const __m256d c = two_pairs(from[0] + 2, from[2] + 2);
    const __m256d d = two_pairs(from[1] + 2, from[3] + 2);
    _mm256_storeu_pd(to[0], _mm256_unpacklo_pd(a, b));
    _mm256_storeu_pd(to[1], _mm256_unpackhi_pd(a, b));
    _mm256_storeu_pd(to[2], _mm256_unpacklo_pd(c, d));
    _mm256_storeu_pd(to[3], _mm256_unpackhi_pd(c, d));
    return (a * a + b * b) + (c * c + d * d);
}

/* For contiguous rows of four entries or more. The last tile may overlap the one before. */
AVX INLINE double move_tiles(
    double *lanes, char *const *rows, ptrdiff_t size, int width, int is_gather)
{
    __m256d squares = {0};
    for (int lane = 0; lane < width; lane += 4) {
        double *const a = (double *)rows[lane], *const b = (double *)rows[lane + 1];
        double *const c = (double *)rows[lane + 2], *const d = (double *)rows[lane + 3];
        for (ptrdiff_t next = 0; next < size; next += 4) {
            const ptrdiff_t i = next < size - 4 ? next : size - 4;
            double *const x = lanes + i * width + lane;
            double *const in_rows[4] = {a + i, b + i, c + i, d + i};
            double *const in_lanes[4] = {x, x + width, x + 2 * width, x + 3 * width};
            squares += is_gather ? move_tile(in_rows, in_lanes) : move_tile(in_lanes, in_rows);
        }
    }
    return (squares[0] + squares[1]) + (squares[2] + squares[3]);
}

AVX static double gather_tiles(double *lanes, char *const *rows, ptrdiff_t size, int width)
{
    return move_tiles(lanes, rows, size, width, 1);
}

AVX static double scatter_tiles(double *lanes, char *const *rows, ptrdiff_t size, int width)
{
    return move_tiles(lanes, rows, size, width, 0);
}

#define TRY_TILES(move) \
    if (width >= 4 && size >= 4 && step == sizeof(double)) return move(lanes, rows, size, width)
#else
#define TRY_TILES(move)
#endif

static double gather(double *lanes, char *const *rows, ptrdiff_t size, ptrdiff_t step, int width)
{
    TRY_TILES(gather_tiles);
    return move_singly(lanes, rows, size, step, width, 1);
}

static double scatter(double *lanes, char *const *rows, ptrdiff_t size, ptrdiff_t step, int width)
{
    TRY_TILES(scatter_tiles);
    return move_singly(lanes, rows, size, step, width, 0);
}

/* Asks for the memory `ahead` bytes after each row, to arrive while the kernel runs. It starts from
 * the end, since the first cache line usually comes with the row before. */
static void prefetch(char *const *rows, ptrdiff_t ahead, ptrdiff_t size, int width)
{
    for (int lane = 0; lane < width; ++lane) {
        const double *const row = (const double *)(rows[lane] + ahead);
        for (ptrdiff_t i = size - 1; i >= 0; i -= 8) __builtin_prefetch(row + i, 1, 3);
    }
    __asm__ volatile(""); /* Otherwise gcc finds that the function does nothing, and drops it. */
}

#endif
