#include "script.h"

#include "lanes.h"

typedef struct {
    const kinegen_call *call;
    int width, is_float32;
} frame;

static char *address(const frame *at, kinegen_place place)
{
    if (place.array == KINEGEN_NOWHERE) return NULL;
    char *const array = place.array == KINEGEN_MEMORY ? at->call->work : at->call->arrays[place.array];
    return array + place.start * at->width * kinegen_number_size(at->is_float32);
}

static double first_lane(const frame *at, kinegen_place place)
{
    return kinegen_get(address(at, place), 0, at->is_float32);
}

static kinegen_lanes lanes_at(const frame *at, kinegen_place place, ptrdiff_t size)
{
    return (kinegen_lanes){address(at, place), size, at->width, at->is_float32};
}

/* Within a step the state is unchecked, so the fault may be that it has diverged. */
static int check_result(const frame *at, const kinegen_operation *operation)
{
    const kinegen_kernel *const kernel = operation->kernel;
    const int last = kernel->first_output;
    const kinegen_lanes result = lanes_at(at, operation->places[last], kernel->sizes[last]);
    if (kinegen_lanes_are_finite(&result)) return KINEGEN_OK;
    for (int i = 0; i < last; ++i) {
        const kinegen_lanes input = lanes_at(at, operation->places[i], kernel->sizes[i]);
        if (!(kinegen_lane_squares(&input) < KINEGEN_ORDINARY_SQUARES)) return KINEGEN_OVERFLOW;
    }
    return KINEGEN_NOT_FINITE;
}

static int call_kernel(const frame *at, const kinegen_operation *operation, char *work)
{
    const kinegen_kernel *const kernel = operation->kernel;
    void *arrays[KINEGEN_MOST_ARRAYS];
    for (int i = 0; i < kernel->array_count; ++i) arrays[i] = address(at, operation->places[i]);
    kinegen_call call = *at->call;
    call.arrays = arrays, call.work = work;
    const int status = (at->width == 1 ? kernel->single : kernel->lanes)(&call);
    return status || !operation->checks_result ? status : check_result(at, operation);
}

int kinegen_run_script(const kinegen_kernel *kernel, const kinegen_call *call, int width)
{
    const kinegen_script *const script = kernel->script;
    const frame at = {call, width, kernel->is_float32};
    const double dt = first_lane(&at, script->dt);
    char *const work = address(&at, (kinegen_place){KINEGEN_MEMORY, script->memory});
    for (int i = 0; i < script->operation_count; ++i) {
        const kinegen_operation *const operation = script->operations + i;
        const kinegen_place condition = operation->condition, *const places = operation->places;
        if (condition.array != KINEGEN_NOWHERE && !first_lane(&at, condition)) continue;
        if (operation->kernel) {
            const int status = call_kernel(&at, operation, work);
            if (status) return status;
        } else {
            const kinegen_lanes out = lanes_at(&at, places[0], operation->size);
            const double factor = operation->scale + operation->dt_scale * dt;
            kinegen_lanes_combine(&out, address(&at, places[1]), factor, address(&at, places[2]));
        }
    }
    return KINEGEN_OK;
}
