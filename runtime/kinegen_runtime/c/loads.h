/* Lays a host's loads out as a kernel reads them: in its type of number, and with `width` lanes. */
#ifndef KINEGEN_LOADS_H
#define KINEGEN_LOADS_H

#include <string.h>

#include "kernel.h"

#define KINEGEN_FIELD(name, reals) {offsetof(kinegen_host_load, name), reals},
static const struct {
    size_t offset;
    int reals;
} kinegen_load_fields[] = {KINEGEN_LOAD_FIELDS(KINEGEN_FIELD)};
enum { KINEGEN_LOAD_FIELD_COUNT = sizeof kinegen_load_fields / sizeof *kinegen_load_fields };

/* An integer takes eight bytes, except beside single numbers in float32. */
static inline size_t kinegen_field_bytes(int field, int width, int is_float32)
{
    const int reals = kinegen_load_fields[field].reals, size = kinegen_number_size(is_float32);
    return reals ? reals * width * size : width > 1 ? 8 : size;
}

/* How many bytes it takes to hold what precedes an offset in the host's array of loads. */
static inline size_t kinegen_load_bytes(size_t offset, int width, int is_float32)
{
    const size_t whole = offset / sizeof(kinegen_host_load);
    const size_t rest = offset % sizeof(kinegen_host_load);
    size_t bytes = 0;
    for (int i = 0; i < KINEGEN_LOAD_FIELD_COUNT; ++i) {
        const size_t count = whole + (kinegen_load_fields[i].offset < rest);
        bytes += count * kinegen_field_bytes(i, width, is_float32);
    }
    return bytes;
}

static inline void kinegen_spread_loads(
    char *place, const kinegen_host_load *loads, int count, int width, int is_float32)
{
    for (int n = 0; n < count; ++n) {
        for (int i = 0; i < KINEGEN_LOAD_FIELD_COUNT; ++i) {
            const void *const field = (const char *)(loads + n) + kinegen_load_fields[i].offset;
            if (!kinegen_load_fields[i].reals) memcpy(place, field, sizeof(int));
            for (int k = 0; k < kinegen_load_fields[i].reals * width; ++k) {
                kinegen_set(place, k, is_float32, ((const double *)field)[k / width]);
            }
            place += kinegen_field_bytes(i, width, is_float32);
        }
    }
}

#endif
