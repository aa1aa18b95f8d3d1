/* kinegen_run_strips for one type of number and one size of vector. It is a part of tiles.h. */

TARGET INLINE OWN(vector) OWN(gather_strip)(const kinegen_strip *strip, ptrdiff_t row)
{
    char *from[WIDTH], *const numbers = strip->numbers;
#pragma GCC unroll 16
    for (int k = 0; k < WIDTH; ++k) from[k] = strip->rows + (row + k) * strip->stride;
    if (strip->size >= DEPTH) return OWN(gather_tiles)(numbers, strip->size, from, 0);

    OWN(vector) squares = {0};
    for (ptrdiff_t i = 0, size = strip->size; i < size; ++i) {
        OWN(vector) entry = {0};
#pragma GCC unroll 16
        for (int k = 0; k < WIDTH; ++k) entry[k] = ((const NUMBER *)from[k])[i];
        ((OWN(vector) *)numbers)[i] = entry;
        squares += entry * entry;
    }
    return squares;
}

TARGET INLINE void OWN(scatter_strip)(const kinegen_strip *strip, ptrdiff_t row)
{
    const ptrdiff_t size = strip->size, stride = strip->stride, step = sizeof(NUMBER);
    char *const first = strip->rows + row * stride, *const numbers = strip->numbers;
    if (size < WIDTH) {
        for (ptrdiff_t i = 0; i < size; ++i) {
#pragma GCC unroll 16
            for (int k = 0; k < WIDTH; ++k) {
                ((NUMBER *)(first + k * stride))[i] = ((const NUMBER *)numbers)[i * WIDTH + k];
            }
        }
        return;
    }
    char *from[WIDTH], *to[WIDTH];
#pragma GCC unroll 16
    for (int k = 0; k < WIDTH; ++k) from[k] = numbers + k * BYTES, to[k] = first + k * stride;
    for (ptrdiff_t next = 0; next < size; next += WIDTH) {
        const ptrdiff_t i = next < size - WIDTH ? next : size - WIDTH;
#pragma GCC unroll 4
        for (int lane = 0; lane < WIDTH; lane += DEPTH) {
            OWN(transpose)(from, (i * WIDTH + lane) * step, to + lane, i * step, 0);
        }
    }
}

TARGET INLINE int OWN(has_bad_quaternion)(const kinegen_kernel *kernel, const kinegen_strip *strip)
{
    for (int n = 0; strip->holds_positions && n < kernel->quaternion_count; ++n) {
        if (OWN(is_bad_quaternion)(strip->numbers + kernel->quaternion_starts[n] * BYTES)) return 1;
    }
    return 0;
}

TARGET static ptrdiff_t OWN(run_strips)(const kinegen_strips *strips, ptrdiff_t row, ptrdiff_t end)
{
    const kinegen_kernel *const kernel = strips->kernel;
    const kinegen_strip *const outputs = strips->all + strips->input_count, *strip;
    const kinegen_strip *const stop = strips->all + strips->count;
    for (; row + WIDTH <= end; row += WIDTH) {
        OWN(vector) squares = {0};
        for (strip = strips->all; strip < outputs; ++strip) {
            squares += OWN(gather_strip)(strip, row);
            if (OWN(has_bad_quaternion)(kernel, strip)) return row;
        }
        if (!OWN(is_below)(squares, SPREAD(KINEGEN_ORDINARY_SQUARES))) return row;
        if (strips->only_checks) continue;
        if (kernel->lanes(strips->call)) return row;
        if (strips->checks_results) {
            for (strip = outputs; strip < stop; ++strip) {
                squares += OWN(squares_by_lane)(strip->numbers, strip->size);
                if (OWN(has_bad_quaternion)(kernel, strip)) return row;
            }
            if (!OWN(is_below)(squares, SPREAD(INFINITY))) return row;
        }
        for (strip = outputs; strip < stop; ++strip) OWN(scatter_strip)(strip, row);
    }
    return row;
}
