#include "block.h"

#include <string.h>

#include "lanes.h"

#define FIELD(name, reals) {offsetof(kinegen_host_load, name), reals},
static const struct {
    size_t offset;
    int reals;
} load_fields[] = {KINEGEN_LOAD_FIELDS(FIELD)};
enum { LOAD_FIELD_COUNT = sizeof load_fields / sizeof *load_fields };

/* How many numbers it takes to hold on lanes what precedes an offset in an array of loads. */
static ptrdiff_t load_numbers(size_t offset, int width)
{
    const size_t whole = offset / sizeof(kinegen_host_load);
    const size_t rest = offset % sizeof(kinegen_host_load);
    ptrdiff_t count = 0;
    for (int i = 0; i < LOAD_FIELD_COUNT; ++i) {
        const int numbers = load_fields[i].reals ? load_fields[i].reals * width : 1;
        count += numbers * (whole + (load_fields[i].offset < rest));
    }
    return count;
}

static void spread_loads(double *place, const kinegen_batch *batch, int width)
{
    for (int n = 0; n < batch->load_count; ++n) {
        for (int i = 0; i < LOAD_FIELD_COUNT; ++i) {
            const void *const field = (const char *)(batch->loads + n) + load_fields[i].offset;
            if (!load_fields[i].reals) memcpy(place++, field, sizeof(int));
            for (int k = 0; k < load_fields[i].reals; ++k) {
                for (int lane = 0; lane < width; ++lane) *place++ = ((const double *)field)[k];
            }
        }
    }
}

size_t kinegen_block_size(const kinegen_batch *batch, int width)
{
    size_t count = batch->kernel->work;
    for (int i = 0; i < batch->kernel->array_count; ++i) count += batch->kernel->sizes[i];
    return count * width + load_numbers(batch->load_count * sizeof(kinegen_host_load), width);
}

void kinegen_block_arrange(kinegen_block *block, int width)
{
    const kinegen_batch *const batch = block->batch;
    double *place = block->memory;
    for (int i = 0; i < batch->kernel->array_count; ++i) {
        block->arrays[i] = place;
        place += batch->kernel->sizes[i] * width;
    }
    double *const loads = place + batch->kernel->work * width;
    spread_loads(loads, batch, width);
    block->call = (kinegen_call){
        block->arrays, batch->body, batch->load_count, loads, place,
        batch->kernel->targets, batch->kernel->target_count,
    };
    block->width = width;
    block->has_constants = block->has_large_input = 0;
}

static double *lanes_of(const kinegen_block *block, const kinegen_stream *stream)
{
    if (stream->array == KINEGEN_LOADS) {
        return (double *)block->call.loads + load_numbers(stream->start, block->width);
    }
    return (double *)block->arrays[stream->array] + stream->start * block->width;
}

static inline void find_rows(
    const kinegen_block *block, const kinegen_stream *stream, kinegen_rows rows, ptrdiff_t step,
    char **found)
{
    const kinegen_batch *const batch = block->batch;
    const ptrdiff_t *const strides = stream->row_strides;
    char *const first = stream->data + step * stream->time_stride;
    const int width = block->width;
    if (!strides || !batch->dimension_count) {
        for (int lane = 0; lane < width; ++lane) found[lane] = first;
    } else if (batch->dimension_count == 1 && rows.stop - rows.start == width) {
        const ptrdiff_t stride = strides[0];
        for (int lane = 0; lane < width; ++lane) found[lane] = first + (rows.start + lane) * stride;
    } else {
        for (int lane = 0; lane < width; ++lane) {
            ptrdiff_t row = rows.start + lane < rows.stop ? rows.start + lane : rows.stop - 1;
            ptrdiff_t offset = 0;
            for (int i = batch->dimension_count - 1; i > 0; --i) {
                offset += row % batch->shape[i] * strides[i];
                row /= batch->shape[i];
            }
            found[lane] = first + offset + row * strides[0];
        }
    }
}

static int is_input(const kinegen_batch *batch, const kinegen_stream *stream)
{
    return stream->array < batch->kernel->first_output;
}

/* Whether the block still holds what the stream gave it for earlier rows or steps. */
static int is_held(const kinegen_block *block, const kinegen_stream *stream, ptrdiff_t step)
{
    if (stream->time_stride) return 0;
    return step || (block->has_constants && !stream->row_strides && !block->batch->carry_count);
}

int kinegen_block_read(kinegen_block *block, kinegen_rows rows, ptrdiff_t step)
{
    const kinegen_batch *const batch = block->batch;
    const int width = block->width;
    char *found[KINEGEN_MOST_LANES];
    for (int i = 0; i < batch->stream_count && is_input(batch, batch->streams + i); ++i) {
        const kinegen_stream *const stream = batch->streams + i;
        if (is_held(block, stream, step)) continue;
        double *const lanes = lanes_of(block, stream);
        block->stream = i;
        find_rows(block, stream, rows, step, found);
        const double squares = gather(lanes, found, stream->size, stream->entry_stride, width);
        if (!(squares < KINEGEN_ORDINARY_SQUARES)) {
            if (!kinegen_all_finite(lanes, stream->size * width)) return KINEGEN_NOT_FINITE;
            block->has_large_input = 1;
        }
        if (stream->time_stride) prefetch(found, stream->time_stride, stream->size, width);
        const int is_q = stream->array >= 0 && batch->kernel->holds_positions[stream->array];
        if (is_q && kinegen_has_bad_quaternion(batch->kernel, lanes, width)) {
            return KINEGEN_ZERO_QUATERNION;
        }
    }
    block->stream = -1;
    block->has_constants = 1;
    return KINEGEN_OK;
}

int kinegen_block_compute(kinegen_block *block)
{
    const kinegen_batch *const batch = block->batch;
    const kinegen_kernel *const kernel = batch->kernel;
    const int status = (block->width == 1 ? kernel->single : kernel->lanes)(&block->call);
    if (status || batch->carry_count) return status; /* A state is checked as it is written. */
    if (kernel->needs_result_check || block->has_large_input || batch->load_count) {
        return kinegen_check_results(kernel, block->arrays, block->width);
    }
    return KINEGEN_OK;
}

static void carry_state(kinegen_block *block)
{
    const kinegen_batch *const batch = block->batch;
    for (int i = 0; i < batch->carry_count; ++i) {
        const kinegen_carry *const carry = batch->carries + i;
        const ptrdiff_t size = batch->kernel->sizes[carry->output];
        double *const input = block->arrays[carry->input];
        double *const output = block->arrays[carry->output];
        if (size == batch->kernel->sizes[carry->input]) { /* Trading places spares a copy. */
            block->arrays[carry->input] = output;
            block->arrays[carry->output] = input;
        } else if (size) {
            const int width = block->width;
            memcpy(input + carry->start * width, output, size * width * sizeof(double));
        }
    }
}

int kinegen_block_write(kinegen_block *block, kinegen_rows rows, ptrdiff_t step)
{
    const kinegen_batch *const batch = block->batch;
    char *found[KINEGEN_MOST_LANES];
    double squares = 0;
    for (int i = 0; i < batch->stream_count; ++i) {
        const kinegen_stream *const stream = batch->streams + i;
        if (is_input(batch, stream) || !stream->size) continue;
        find_rows(block, stream, rows, step, found);
        double *const lanes = lanes_of(block, stream);
        squares += scatter(lanes, found, stream->size, stream->entry_stride, block->width);
        if (stream->time_stride) prefetch(found, stream->time_stride, stream->size, block->width);
    }
    if (!batch->carry_count) return KINEGEN_OK;
    carry_state(block);
    return squares < batch->bound * batch->bound ? KINEGEN_OK : KINEGEN_OVERFLOW;
}
