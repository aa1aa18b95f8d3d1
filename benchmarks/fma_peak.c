/* Independent chains of fused multiply-adds on the widest vectors: one core's peak. */
#if defined(__AVX512F__)
#define BYTES 64
#elif defined(__AVX__)
#define BYTES 32
#else
#define BYTES 16
#endif
#define CHAINS 12

typedef double vector __attribute__((vector_size(BYTES)));

const int operations_per_repeat = 2 * CHAINS * BYTES / sizeof(double);

void repeat(int unused, long count, double *x)
{
    vector sums[CHAINS];
    for (int j = 0; j < CHAINS; ++j) sums[j] = (vector){0} + j * x[0];
    for (long i = 0; i < count; ++i) {
#pragma GCC unroll 12
        for (int j = 0; j < CHAINS; ++j) sums[j] = sums[j] * x[0] + x[1];
    }
    for (int j = 1; j < CHAINS; ++j) sums[0] += sums[j];
    for (unsigned lane = 0; lane < BYTES / sizeof(double); ++lane) x[2] += sums[0][lane];
    (void)unused;
}
