/* One thread's memory for a few rows of a batch, each in a SIMD lane: the kernel's arrays in order,
 * its working memory, and the loads. */
#ifndef KINEGEN_BLOCK_H
#define KINEGEN_BLOCK_H

#include "batch.h"
#include "lanes.h"

typedef struct {
    const kinegen_batch *batch;
    char *memory;
    int width;
    void *arrays[KINEGEN_MOST_ARRAYS];
    kinegen_call call;
    /* Inputs that never change are read for the first rows only. */
    int has_constants;
    /* Whether an input has been so large that results have to be checked. */
    int has_large_input;
    /* The stream that was being read, or -1. */
    int stream;
} kinegen_block;

/* Spare lanes repeat the last row, and so do those whose bit is set in `skipped`. It fits in two
 * registers: passing a larger one through memory stalls each block. */
typedef struct {
    ptrdiff_t start;
    int count;
    unsigned skipped;
} kinegen_rows;

/* How many bytes of memory a block needs. */
size_t kinegen_block_size(const kinegen_batch *batch, int width);
/* Lays the block's memory out for one lane, or for the kernel's. */
void kinegen_block_arrange(kinegen_block *block, int width);

/* Whether the batch is plain enough for kinegen_run_strips. If so, it fills them. They leave out the
 * inputs that all rows share, so the block must have read those. */
int kinegen_block_strips(const kinegen_block *block, kinegen_strips *strips);

/* Gathers and checks the inputs. After the first step, only those that vary in time. */
int kinegen_block_read(kinegen_block *block, kinegen_rows rows, ptrdiff_t step);
int kinegen_block_compute(kinegen_block *block);
/* Scatters the outputs, and makes the state among them the next step's input. */
int kinegen_block_write(kinegen_block *block, kinegen_rows rows, ptrdiff_t step);
/* In place of those two: a step by the batch's `earlier_kernel`, which writes nothing. */
int kinegen_block_step_unwritten(kinegen_block *block);
void kinegen_block_write_nan(kinegen_block *block, ptrdiff_t row);

#endif
