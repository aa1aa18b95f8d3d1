/* Repeats a call of the public C interface, which is compiled apart and so is not inlined. */
#include "robot.h"

__attribute__((visibility("default"))) void repeat(
    int forward, long count, const double *q, const double *qd, const double *x, double *out)
{
    for (long i = 0; i < count; ++i) {
        if (forward) robot_forward_dynamics(NULL, q, qd, x, NULL, 0, out);
        else robot_inverse_dynamics(NULL, q, qd, x, NULL, 0, out);
    }
}
