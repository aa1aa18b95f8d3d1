#include <stdio.h>

#include "dragged.h"

int main(void)
{
    double q[] = DRAGGED_KEYFRAME_Q_RAISED, qd[7] = {0}, forces[7] = {0}, controls[] = {2};
    double mocap[] = DRAGGED_KEYFRAME_MOCAP_RAISED, aux[] = {0.5}, sensordata[7];
    static double scratch[DRAGGED_SCRATCH_COUNT + 1];
    dragged_context context = dragged_default_context();
    context.mocap = mocap, context.aux = aux, context.scratch = scratch;
    for (size_t steps = 0; steps < 4; ++steps) {
        const int status = dragged_advance(
            &context, q, qd, forces, controls, steps, NULL, 0, q, qd, aux, sensordata);
        if (status != (steps ? KINEGEN_OK : KINEGEN_BAD_VALUE)) return 1;
    }
    controls[0] = 1e15; /* This call fails, and writes nothing. */
    if (!dragged_advance(&context, q, qd, forces, controls, 2, NULL, 0, q, qd, aux, sensordata)) return 2;
    for (int i = 0; i < 7; ++i) printf("%.17g %.17g\n", qd[i], sensordata[i]);
    return 0;
}
