/* Transposes rows and lanes with x86's vectors. lanes.c includes this for each type of number
 * (IS_FLOAT32) and each size of vector (BYTES).
 *
 * A vector is made of parts of 16 bytes. Shuffling within the parts is cheap, and so is loading
 * each part from a place of its own. A tile is one such part from each of WIDTH places, which
 * transposes to DEPTH vectors. */

#define JOINED(name, type, bytes) name##_##type##_##bytes
#define EXPANDED(name, type, bytes) JOINED(name, type, bytes)
#define OWN(name) EXPANDED(name, IS_FLOAT32, BYTES)

#if BYTES == 64
#define TARGET __attribute__((target("avx512f")))
#define CALL(name) _mm512_##name
#elif BYTES == 32
#define TARGET __attribute__((target("avx")))
#define CALL(name) _mm256_##name
#else
#define TARGET
#define CALL(name) _mm_##name
#endif

#if IS_FLOAT32
#define NUMBER float
#else
#define NUMBER double
#endif
#define SPREAD(number) ((NUMBER)(number) - (OWN(vector)){0})
#define WIDTH (BYTES / (int)sizeof(NUMBER))
#define DEPTH (SMALLEST_VECTOR / (int)sizeof(NUMBER))

typedef NUMBER OWN(vector) __attribute__((vector_size(BYTES), aligned(4), may_alias));
typedef float OWN(floats) __attribute__((vector_size(BYTES)));
typedef double OWN(doubles) __attribute__((vector_size(BYTES)));

/* If it `narrows`, it reads four doubles and rounds them. */
TARGET INLINE __m128 OWN(part)(const char *place, int narrows)
{
    if (!narrows) return _mm_loadu_ps((const float *)place);
    const double *const x = (const double *)place;
    return _mm_movelh_ps(_mm_cvtpd_ps(_mm_loadu_pd(x)), _mm_cvtpd_ps(_mm_loadu_pd(x + 2)));
}

/* A part from every DEPTH-th place. */
TARGET INLINE OWN(floats) OWN(joined)(char *const *places, ptrdiff_t offset, int narrows)
{
#define PART(n) OWN(part)(places[n * DEPTH] + offset, narrows)
#if BYTES == 64
    const __m512 half = _mm512_insertf32x4(_mm512_castps128_ps512(PART(0)), PART(1), 1);
    return _mm512_insertf32x4(_mm512_insertf32x4(half, PART(2), 2), PART(3), 3);
#elif BYTES == 32
    return _mm256_insertf128_ps(_mm256_castps128_ps256(PART(0)), PART(1), 1);
#else
    return PART(0);
#endif
#undef PART
}

/* Returns the sum of the squares of what it stores. */
TARGET INLINE OWN(vector) OWN(interleave)(OWN(floats) a, OWN(floats) b, char *low, char *high)
{
    const OWN(vector) first = (OWN(vector))CALL(unpacklo_pd)((OWN(doubles))a, (OWN(doubles))b);
    const OWN(vector) second = (OWN(vector))CALL(unpackhi_pd)((OWN(doubles))a, (OWN(doubles))b);
    *(OWN(vector) *)low = first;
    *(OWN(vector) *)high = second;
    return first * first + second * second;
}

TARGET INLINE OWN(vector) OWN(transpose)(
    char *const *from, ptrdiff_t from_offset, char *const *to, ptrdiff_t to_offset, int narrows)
{
    const OWN(floats) a = OWN(joined)(from, from_offset, narrows);
    const OWN(floats) b = OWN(joined)(from + 1, from_offset, narrows);
#if IS_FLOAT32
    const OWN(floats) c = OWN(joined)(from + 2, from_offset, narrows);
    const OWN(floats) d = OWN(joined)(from + 3, from_offset, narrows);
    const OWN(vector) squares = OWN(interleave)(
        CALL(unpacklo_ps)(a, b), CALL(unpacklo_ps)(c, d), to[0] + to_offset, to[1] + to_offset);
    return squares + OWN(interleave)(
        CALL(unpackhi_ps)(a, b), CALL(unpackhi_ps)(c, d), to[2] + to_offset, to[3] + to_offset);
#else
    return OWN(interleave)(a, b, to[0] + to_offset, to[1] + to_offset);
#endif
}

/* Whether a < b in every lane, which is false for NaN. */
TARGET INLINE int OWN(is_below)(OWN(vector) a, OWN(vector) b)
{
#if BYTES == 64 && IS_FLOAT32
    return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ) == 0xffff;
#elif BYTES == 64
    return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ) == 0xff;
#else
    return CALL(movemask_ps)((OWN(floats))(a < b)) == (1 << BYTES / sizeof(float)) - 1;
#endif
}

/* For rows of DEPTH entries or more. The last tile may overlap the one before. Returns the sum of
 * the squares in each lane. */
TARGET INLINE OWN(vector) OWN(gather_tiles)(
    char *numbers, ptrdiff_t size, char *const *rows, int narrows)
{
    const ptrdiff_t step = narrows ? sizeof(double) : sizeof(NUMBER);
    OWN(vector) squares = {0};
    char *from[WIDTH], *to[DEPTH];
#pragma GCC unroll 16
    for (int k = 0; k < WIDTH; ++k) from[k] = rows[k];
#pragma GCC unroll 4
    for (int k = 0; k < DEPTH; ++k) to[k] = numbers + k * BYTES;
    for (ptrdiff_t next = 0; next < size; next += DEPTH) {
        const ptrdiff_t i = next < size - DEPTH ? next : size - DEPTH;
        squares += OWN(transpose)(from, i * step, to, i * BYTES, narrows);
    }
    return squares;
}

TARGET static int OWN(gather)(const kinegen_lanes *lanes, const kinegen_lane_rows *rows)
{
    const OWN(vector) squares = IS_FLOAT32 && !rows->is_float32
        ? OWN(gather_tiles)(lanes->numbers, lanes->size, rows->starts, 1)
        : OWN(gather_tiles)(lanes->numbers, lanes->size, rows->starts, 0);
    return OWN(is_below)(squares, SPREAD(KINEGEN_ORDINARY_SQUARES));
}

/* The same transposition with the sides swapped, for rows of WIDTH entries or more. It leaves what
 * fits in a vector of half the size. */
TARGET static ptrdiff_t OWN(scatter)(
    const kinegen_lanes *lanes, const kinegen_lane_rows *rows, ptrdiff_t start)
{
    const ptrdiff_t size = lanes->size, width = lanes->width, step = sizeof(NUMBER);
    char *from[WIDTH];
#pragma GCC unroll 16
    for (int k = 0; k < WIDTH; ++k) from[k] = lanes->numbers + k * width * step;
    for (; size - start > (BYTES > SMALLEST_VECTOR ? WIDTH / 2 : 0); start += WIDTH) {
        if (start > size - WIDTH) start = size - WIDTH;
        for (int lane = 0; lane < width; lane += DEPTH) {
            char *const *const to = rows->starts + lane;
            OWN(transpose)(from, (start * width + lane) * step, to, start * step, 0);
        }
    }
    return start;
}

TARGET INLINE OWN(vector) OWN(squares_by_lane)(const char *numbers, ptrdiff_t size)
{
    const OWN(vector) *x = (const OWN(vector) *)numbers, *const end = x + size;
    OWN(vector) a = {0}, b = {0}, c = {0}, d = {0};
    for (; end - x >= 4; x += 4) a += x[0] * x[0], b += x[1] * x[1], c += x[2] * x[2], d += x[3] * x[3];
    for (; x < end; ++x) a += *x * *x;
    return (a + b) + (c + d);
}

TARGET static double OWN(squares)(const kinegen_lanes *lanes)
{
    typedef NUMBER part __attribute__((vector_size(SMALLEST_VECTOR)));
    const union {
        OWN(vector) whole;
        part parts[WIDTH / DEPTH];
    } sums = {OWN(squares_by_lane)(lanes->numbers, lanes->size)};
    part total = sums.parts[0];
#pragma GCC unroll 4
    for (int k = 1; k < WIDTH / DEPTH; ++k) total += sums.parts[k];
#if IS_FLOAT32
    return (total[0] + total[2]) + (total[1] + total[3]);
#else
    return total[0] + total[1];
#endif
}

TARGET static inline int OWN(is_bad_quaternion)(const char *numbers)
{
    const OWN(vector) *const v = (const OWN(vector) *)numbers;
    const OWN(vector) squares = v[0] * v[0] + v[1] * v[1] + v[2] * v[2] + v[3] * v[3];
    const double least = KINEGEN_LEAST_QUATERNION(IS_FLOAT32);
    return !OWN(is_below)(SPREAD(least), squares) || !OWN(is_below)(squares, SPREAD(1 / least));
}

TARGET static void OWN(combine)(
    const kinegen_lanes *out, const void *start, double factor, const void *x)
{
    OWN(vector) *const sum = (OWN(vector) *)out->numbers;
    const OWN(vector) *const first = start, *const second = x, weight = SPREAD(factor);
    for (ptrdiff_t i = 0, size = out->size; i < size; ++i) {
        sum[i] = first ? first[i] + weight * second[i] : weight * second[i];
    }
}

#include "strips.h"

static const tiling OWN(tiling) = {
    OWN(gather), OWN(scatter), OWN(squares), OWN(is_bad_quaternion), OWN(combine), OWN(run_strips)};

#undef TARGET
#undef CALL
#undef NUMBER
#undef SPREAD
#undef WIDTH
#undef DEPTH
#undef BYTES
