/* XLA's custom call on the CPU: it hands its buffers to the plan that its attribute names. */
#include <stdatomic.h>
#include <stdlib.h>

#include "plan.h"
#include "xla/ffi/api/c_api.h"

#define EXPORT __attribute__((visibility("default")))

_Static_assert(sizeof(ptrdiff_t) == sizeof(int64_t), "XLA's dimensions are passed as they are");

typedef struct entry {
    uint64_t key;
    kinegen_apply_function apply;
    const kinegen_batch *plan;
    const struct entry *next;
} entry;

/* A graph holds a key and not an address, so one from another process is safe to run. */
enum { BUCKET_COUNT = 256 };
static _Atomic(const entry *) buckets[BUCKET_COUNT];

/* For one thread at a time. The plan must last as long as the process. Returns 0 without memory. */
EXPORT int kinegen_xla_enter(uint64_t key, kinegen_apply_function apply, const kinegen_batch *plan)
{
    entry *const added = malloc(sizeof(entry));
    if (!added) return 0;
    *added = (entry){key, apply, plan, buckets[key % BUCKET_COUNT]};
    buckets[key % BUCKET_COUNT] = added;
    return 1;
}

static const entry *find(const XLA_FFI_Attrs *attributes)
{
    if (attributes->size != 1 || attributes->types[0] != XLA_FFI_AttrType_SCALAR) return NULL;
    const XLA_FFI_Scalar *const scalar = attributes->attrs[0];
    if (scalar->dtype != XLA_FFI_DataType_U64) return NULL;
    const uint64_t key = *(const uint64_t *)scalar->value;
    const entry *found = buckets[key % BUCKET_COUNT];
    while (found && found->key != key) found = found->next;
    return found;
}

static XLA_FFI_Error *error(XLA_FFI_CallFrame *frame, XLA_FFI_Error_Code code, const char *message)
{
    XLA_FFI_Error_Create_Args arguments = {XLA_FFI_Error_Create_Args_STRUCT_SIZE, NULL, message, code};
    return frame->api->XLA_FFI_Error_Create(&arguments);
}

EXPORT XLA_FFI_Error *kinegen_xla_handler(XLA_FFI_CallFrame *frame)
{
    if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata) {
        XLA_FFI_Metadata *const own = ((XLA_FFI_Metadata_Extension *)frame->extension_start)->metadata;
        own->api_version = (XLA_FFI_Api_Version){
            XLA_FFI_Api_Version_STRUCT_SIZE, NULL, XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR};
        own->traits = 0;
        return NULL;
    }
    const entry *const found = find(&frame->attrs);
    if (!found) {
        return error(
            frame, XLA_FFI_Error_Code_NOT_FOUND,
            "this graph calls a kinegen robot that this process has not traced. "
            "Call the same method with the same robot once before running it");
    }
    const int inputs = (int)frame->args.size, count = inputs + (int)frame->rets.size;
    kinegen_array arrays[count + 1];
    for (int i = 0; i < count; ++i) {
        const XLA_FFI_Buffer *const buffer =
            i < inputs ? frame->args.args[i] : frame->rets.rets[i - inputs];
        const int is_float32 = buffer->dtype == XLA_FFI_DataType_F32;
        if (!is_float32 && buffer->dtype != XLA_FFI_DataType_F64) {
            return error(frame, XLA_FFI_Error_Code_INVALID_ARGUMENT, "kinegen takes only floats");
        }
        const ptrdiff_t *const shape = (const ptrdiff_t *)buffer->dims;
        arrays[i] = (kinegen_array){buffer->data, is_float32, (int)buffer->rank, shape, NULL};
    }
    const int status = found->apply(found->plan, arrays, count);
    if (status == KINEGEN_BAD_SHAPE) {
        return error(frame, XLA_FFI_Error_Code_INVALID_ARGUMENT, "shapes do not fit kinegen's call");
    }
    if (status < 0) return error(frame, XLA_FFI_Error_Code_RESOURCE_EXHAUSTED, "out of memory");
    return NULL;
}
