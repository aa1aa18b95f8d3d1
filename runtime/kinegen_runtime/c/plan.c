#include "plan.h"

#include "block.h"

/* A single row that needs no more memory than this takes it from the stack. */
enum { MOST_DIMENSIONS = 64, STACK_BYTES = 32768 };

/* Binds a stream to an array. Returns whether the array broadcasts to the batch. */
static int attach(
    const kinegen_batch *batch, kinegen_stream *stream, const kinegen_array *array,
    ptrdiff_t *row_strides)
{
    const int lead = array->dimension_count - 1, missing = batch->dimension_count - lead;
    const int is_output = stream->array >= batch->kernel->first_output;
    if (lead < 0 || missing < 0 || (missing && is_output)) return 0;
    if (array->shape[lead] != stream->size) return 0;
    ptrdiff_t contiguous = kinegen_number_size(array->is_float32);
    stream->data = array->data, stream->is_float32 = array->is_float32;
    stream->entry_stride = array->strides ? array->strides[lead] : contiguous;
    for (int i = 0; i < batch->dimension_count; ++i) row_strides[i] = 0;
    for (int i = lead - 1; i >= 0; --i) {
        const ptrdiff_t length = array->shape[i];
        if (length != batch->shape[missing + i] && (length != 1 || is_output)) return 0;
        contiguous *= array->shape[i + 1];
        if (length != 1) row_strides[missing + i] = array->strides ? array->strides[i] : contiguous;
        if (row_strides[missing + i]) stream->row_strides = row_strides;
    }
    return 1;
}

/* Opening a job would take longer than a small kernel does. */
static int run_one_row(const kinegen_batch *batch)
{
    _Alignas(64) char memory[STACK_BYTES];
    const kinegen_rows row = {.count = 1};
    kinegen_block block;
    block.batch = batch, block.memory = memory;
    kinegen_block_arrange(&block, 1);
    int status = kinegen_block_read(&block, row, 0);
    if (!status) status = kinegen_block_compute(&block);
    if (!status) status = kinegen_block_write(&block, row, 0);
    if (status) kinegen_block_write_nan(&block, 0);
    return status;
}

int kinegen_apply(const kinegen_batch *plan, const kinegen_array *arrays, int array_count)
{
    const int lead = array_count ? arrays[array_count - 1].dimension_count - 1 : -1;
    if (lead < 0 || lead > MOST_DIMENSIONS) return KINEGEN_BAD_SHAPE;
    kinegen_stream streams[plan->stream_count];
    ptrdiff_t row_strides[array_count][lead + 1];
    kinegen_batch batch = *plan;
    batch.dimension_count = lead, batch.shape = arrays[array_count - 1].shape;
    batch.streams = streams, batch.fails_with_nan = 1;
    int used = 0;
    for (int i = 0; i < plan->stream_count; ++i) {
        streams[i] = plan->streams[i];
        if (streams[i].data) continue;
        if (used == array_count) return KINEGEN_BAD_SHAPE;
        if (!attach(&batch, streams + i, arrays + used, row_strides[used])) {
            return KINEGEN_BAD_SHAPE;
        }
        ++used;
    }
    if (used < array_count) return KINEGEN_BAD_SHAPE;

    if (!lead && kinegen_block_size(&batch, 1) <= STACK_BYTES) return run_one_row(&batch);
    kinegen_job *job;
    int status = kinegen_open(&batch, &job);
    if (status) return status;
    status = kinegen_run(job, NULL);
    kinegen_close(job);
    return status;
}
