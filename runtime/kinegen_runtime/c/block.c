#include "block.h"

#include <string.h>

#include "loads.h"
#include "script.h"

/* The bytes of one entry of a kernel's array, over all lanes. */
static size_t entry_bytes(const kinegen_batch *batch, int width)
{
    return (size_t)width * kinegen_number_size(batch->kernel->is_float32);
}

static ptrdiff_t work_size(const kinegen_batch *batch)
{
    const ptrdiff_t earlier = batch->earlier_kernel ? batch->earlier_kernel->work : 0;
    return earlier > batch->kernel->work ? earlier : batch->kernel->work;
}

size_t kinegen_block_size(const kinegen_batch *batch, int width)
{
    const size_t host_loads = batch->load_count * sizeof(kinegen_host_load);
    size_t count = work_size(batch);
    for (int i = 0; i < batch->kernel->array_count; ++i) count += batch->kernel->sizes[i];
    return count * entry_bytes(batch, width)
        + kinegen_load_bytes(host_loads, width, batch->kernel->is_float32);
}

void kinegen_block_arrange(kinegen_block *block, int width)
{
    const kinegen_batch *const batch = block->batch;
    char *place = block->memory;
    for (int i = 0; i < batch->kernel->array_count; ++i) {
        block->arrays[i] = place;
        place += batch->kernel->sizes[i] * entry_bytes(batch, width);
    }
    char *const loads = place + work_size(batch) * entry_bytes(batch, width);
    kinegen_spread_loads(loads, batch->loads, batch->load_count, width, batch->kernel->is_float32);
    block->call = (kinegen_call){
        block->arrays, batch->body, batch->load_count, loads, place,
        batch->kernel->targets, batch->kernel->target_count, batch->kernel->spheres,
    };
    block->width = width;
    block->has_constants = block->has_large_input = 0;
}

static inline kinegen_lanes lanes_of(const kinegen_block *block, const kinegen_stream *stream)
{
    const int width = block->width, is_float32 = block->batch->kernel->is_float32;
    char *const numbers = stream->array == KINEGEN_LOADS
        ? (char *)block->call.loads + kinegen_load_bytes(stream->start, width, is_float32)
        : (char *)block->arrays[stream->array] + stream->start * entry_bytes(block->batch, width);
    return (kinegen_lanes){numbers, stream->size, width, is_float32};
}

static inline void find_rows(
    const kinegen_block *block, const kinegen_stream *stream, kinegen_rows rows, ptrdiff_t step,
    kinegen_lane_rows *found)
{
    const kinegen_batch *const batch = block->batch;
    const ptrdiff_t *const strides = stream->row_strides;
    char *const first = stream->data + step * stream->time_stride, **const starts = found->starts;
    const int width = block->width;
    found->step = stream->entry_stride, found->is_float32 = stream->is_float32;
    if (!strides || !batch->dimension_count) {
        for (int lane = 0; lane < width; ++lane) starts[lane] = first;
    } else if (batch->dimension_count == 1 && rows.count == width && !rows.skipped) {
        const ptrdiff_t stride = strides[0];
        char *row = first + rows.start * stride;
        for (int lane = 0; lane < width; ++lane, row += stride) starts[lane] = row;
    } else {
        for (int lane = 0; lane < width; ++lane) {
            const int is_spare = lane >= rows.count || (rows.skipped >> lane & 1);
            ptrdiff_t row = rows.start + (is_spare ? rows.count - 1 : lane), offset = 0;
            for (int i = batch->dimension_count - 1; i > 0; --i) {
                offset += row % batch->shape[i] * strides[i];
                row /= batch->shape[i];
            }
            starts[lane] = first + offset + row * strides[0];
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

/* Whether each row lies the same distance after the one before, through all leading dimensions. */
static int has_one_stride(const kinegen_batch *batch, const ptrdiff_t *strides)
{
    for (int i = 1; i < batch->dimension_count; ++i) {
        if (strides[i - 1] != batch->shape[i] * strides[i]) return 0;
    }
    return 1;
}

int kinegen_block_strips(const kinegen_block *block, kinegen_strips *strips)
{
    const kinegen_batch *const batch = block->batch;
    const kinegen_kernel *const kernel = batch->kernel;
    if (batch->carry_count || batch->failed_steps || kernel->script || block->width == 1) return 0;
    strips->kernel = kernel, strips->call = &block->call, strips->input_count = strips->count = 0;
    strips->checks_results = kernel->needs_result_check || batch->load_count;
    for (int i = 0; i < batch->stream_count; ++i) {
        const kinegen_stream *const stream = batch->streams + i;
        if (!stream->size || (is_input(batch, stream) && !stream->row_strides)) continue;
        const int is_contiguous = stream->entry_stride == kinegen_number_size(kernel->is_float32);
        if (stream->is_float32 != kernel->is_float32 || (stream->size > 1 && !is_contiguous)
            || !stream->row_strides || !has_one_stride(batch, stream->row_strides)
            || strips->count == KINEGEN_MOST_ARRAYS) {
            return 0;
        }
        strips->all[strips->count++] = (kinegen_strip){
            stream->data, lanes_of(block, stream).numbers,
            stream->row_strides[batch->dimension_count - 1], stream->size,
            stream->array >= 0 && kernel->holds_positions[stream->array],
        };
        strips->input_count += is_input(batch, stream);
    }
    return 1;
}

int kinegen_block_read(kinegen_block *block, kinegen_rows rows, ptrdiff_t step)
{
    const kinegen_batch *const batch = block->batch;
    kinegen_lane_rows found;
    for (int i = 0; i < batch->stream_count && is_input(batch, batch->streams + i); ++i) {
        const kinegen_stream *const stream = batch->streams + i;
        if (is_held(block, stream, step)) continue;
        const kinegen_lanes lanes = lanes_of(block, stream);
        block->stream = i;
        find_rows(block, stream, rows, step, &found);
        if (!kinegen_gather(&lanes, &found)) {
            if (!kinegen_lanes_are_finite(&lanes)) return KINEGEN_NOT_FINITE;
            block->has_large_input = 1;
        }
        if (stream->time_stride) kinegen_prefetch(&lanes, &found, stream->time_stride);
        const int is_q = stream->array >= 0 && batch->kernel->holds_positions[stream->array];
        if (is_q && kinegen_lanes_have_bad_quaternion(batch->kernel, &lanes)) {
            return KINEGEN_ZERO_QUATERNION;
        }
    }
    block->stream = -1;
    block->has_constants = 1;
    return KINEGEN_OK;
}

/* As kinegen_check_results, a vector at a time, and only of the results that the caller takes: the
 * gradient by one input may be infinite while that by another is not. */
static int check_results(const kinegen_block *block)
{
    const kinegen_batch *const batch = block->batch;
    const kinegen_kernel *const kernel = batch->kernel;
    for (int i = 0; i < batch->stream_count; ++i) {
        if (is_input(batch, batch->streams + i)) continue;
        const kinegen_lanes result = lanes_of(block, batch->streams + i);
        if (!kinegen_lanes_are_finite(&result)) return KINEGEN_OVERFLOW;
        const int is_q = kernel->holds_positions[batch->streams[i].array];
        if (is_q && kinegen_lanes_have_bad_quaternion(kernel, &result)) {
            return KINEGEN_OVERFLOW;
        }
    }
    return KINEGEN_OK;
}

int kinegen_block_compute(kinegen_block *block)
{
    const kinegen_batch *const batch = block->batch;
    const kinegen_kernel *const kernel = batch->kernel;
    const int status = kernel->script
        ? kinegen_run_script(kernel, &block->call, block->width)
        : (block->width == 1 ? kernel->single : kernel->lanes)(&block->call);
    if (status || batch->carry_count) return status; /* A state is checked as it is written. */
    if (kernel->needs_result_check || block->has_large_input || batch->load_count) {
        return check_results(block);
    }
    return KINEGEN_OK;
}

/* `squares` is the squared length of the step's results, over all lanes. */
static int carry_state(kinegen_block *block, double squares)
{
    const kinegen_batch *const batch = block->batch;
    for (int i = 0; i < batch->carry_count; ++i) {
        const kinegen_carry *const carry = batch->carries + i;
        const ptrdiff_t size = batch->kernel->sizes[carry->output];
        char *const input = block->arrays[carry->input];
        char *const output = block->arrays[carry->output];
        if (size == batch->kernel->sizes[carry->input]) { /* Swapping pointers saves a copy. */
            block->arrays[carry->input] = output;
            block->arrays[carry->output] = input;
        } else if (size) {
            const size_t bytes = entry_bytes(batch, block->width);
            memcpy(input + carry->start * bytes, output, size * bytes);
        }
    }
    return squares < batch->bound * batch->bound ? KINEGEN_OK : KINEGEN_OVERFLOW;
}

int kinegen_block_step_unwritten(kinegen_block *block)
{
    const kinegen_batch *const batch = block->batch;
    const kinegen_kernel *const kernel = batch->earlier_kernel;
    const int status = (block->width == 1 ? kernel->single : kernel->lanes)(&block->call);
    if (status) return status;
    double squares = 0;
    for (int i = kernel->first_output; i < kernel->array_count; ++i) {
        const kinegen_lanes part = {
            block->arrays[i], kernel->sizes[i], block->width, kernel->is_float32};
        if (part.size) squares += kinegen_lane_squares(&part);
    }
    return carry_state(block, squares);
}

int kinegen_block_write(kinegen_block *block, kinegen_rows rows, ptrdiff_t step)
{
    const kinegen_batch *const batch = block->batch;
    kinegen_lane_rows found;
    double squares = 0;
    for (int i = 0; i < batch->stream_count; ++i) {
        const kinegen_stream *const stream = batch->streams + i;
        if (is_input(batch, stream) || !stream->size) continue;
        const kinegen_lanes lanes = lanes_of(block, stream);
        find_rows(block, stream, rows, step, &found);
        kinegen_scatter(&lanes, &found);
        if (batch->carry_count) squares += kinegen_lane_squares(&lanes);
        if (stream->time_stride) kinegen_prefetch(&lanes, &found, stream->time_stride);
    }
    return batch->carry_count ? carry_state(block, squares) : KINEGEN_OK;
}

void kinegen_block_write_nan(kinegen_block *block, ptrdiff_t row)
{
    const kinegen_kernel *const kernel = block->batch->kernel;
    for (int i = kernel->first_output; i < kernel->array_count; ++i) {
        for (ptrdiff_t k = 0; k < kernel->sizes[i] * block->width; ++k) {
            kinegen_set(block->arrays[i], k, kernel->is_float32, NAN);
        }
    }
    kinegen_block_write(block, (kinegen_rows){row, 1, 0}, 0);
}
