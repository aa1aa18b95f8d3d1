/* What the C interface promises beside its numbers, for the two robots of exports.py. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hopper.h"
#include "odd.h"

int hopper_self_test(void (*report)(const char *, int));
int odd_self_test(void (*report)(const char *, int));

#define CHECK(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
            exit(1); \
        } \
    } while (0)

#define REFUSED(call, status) CHECK((call) == (status) && is_untouched())

static double out[64];

static int is_untouched(void)
{
    for (int i = 0; i < 64; ++i) {
        if (out[i] != 42) return 0;
    }
    return 1;
}

static void names(void)
{
    CHECK(ODD_POSITION_COUNT == 3 && HOPPER_POSITION_COUNT == 8 && HOPPER_GENERALIZED_COUNT == 7);
    CHECK(odd_link_id("tool-0") == ODD_LINK_TOOL_0 && odd_link_id("tool_0") == ODD_LINK_TOOL_0_2);
    CHECK(odd_link_id("end */ \"of\\ ?\?/\n{{ it }} \303\251\360\237\246\276") == 4);
    CHECK(odd_link_id("tool") == -1 && odd_link_id(NULL) == -1);
    CHECK(strstr(odd_status_message(KINEGEN_NOT_FINITE), "NaN"));
    CHECK(strstr(hopper_status_message(KINEGEN_SINGULAR + 5), "floating base"));
    CHECK(strstr(odd_status_message(-5), "unknown"));
}

static void bad_states(void)
{
    const double bad[] = {NAN, INFINITY, -INFINITY};
    double state[22] = {0, 0, 0, 0, 0, 0, 1}, *q = state, *qd = state + 8, *qdd = state + 15;
    for (int i = 0; i < 22 * 3; ++i) {
        const double kept = state[i / 3];
        state[i / 3] = bad[i % 3];
        REFUSED(hopper_inverse_dynamics(NULL, q, qd, qdd, NULL, 0, out), KINEGEN_NOT_FINITE);
        state[i / 3] = kept;
    }
    REFUSED(hopper_inverse_dynamics(NULL, q, NULL, qdd, NULL, 0, out), KINEGEN_NULL_ARGUMENT);
    REFUSED(hopper_inverse_dynamics(NULL, q, qd, qdd, NULL, 0, NULL), KINEGEN_NULL_ARGUMENT);
    REFUSED(hopper_jacobian(NULL, q, -1, out), KINEGEN_BAD_TARGET);
    REFUSED(hopper_jacobian(NULL, q, HOPPER_TARGET_COUNT, out), KINEGEN_BAD_TARGET);
    REFUSED(hopper_mass_matrix(NULL, qd, out), KINEGEN_ZERO_QUATERNION);
    REFUSED(hopper_difference(NULL, q, qd, out), KINEGEN_ZERO_QUATERNION);
    double result[7];
    qd[0] = qd[1] = 1e200;
    CHECK(hopper_inverse_dynamics(NULL, q, qd, qdd, NULL, 0, result) == KINEGEN_OVERFLOW);
}

/* The terms of the whole body go to `own`, and the rows of targets to `rows`. */
static int terms(const int *targets, size_t count, double *rows)
{
    static const double q[3];
    static double own[5][18];
    return odd_whole_body_terms(
        NULL, q, q, targets, count, NULL, 0, own[0], own[1], rows, rows, rows, rows,
        own[2], own[3], own[4]);
}

static void lists_of_targets(void)
{
    CHECK(terms(NULL, 0, NULL) == KINEGEN_OK);
    REFUSED(terms(NULL, 1, out), KINEGEN_NULL_ARGUMENT);
    REFUSED(terms((const int[]){0}, 1, NULL), KINEGEN_NULL_ARGUMENT);
    REFUSED(terms((const int[]){0, -1}, 2, out), KINEGEN_BAD_TARGET);
    REFUSED(terms((const int[]){0, ODD_MARKER_ANGLE}, 2, out), KINEGEN_BAD_TARGET);
    REFUSED(terms((const int[]){0}, (size_t)-1, out), KINEGEN_BAD_TARGET);
}

static void bad_loads(void)
{
    const double q[3] = {0};
    const odd_load loads[] = {
        {.link_id = ODD_TARGET_COUNT}, {.link_id = -1}, {.kind = 5}, {.kind = -1},
        {.kind = KINEGEN_LOAD_COORDINATE}, {.link_id = ODD_MARKER_TIP1},
        {.link_id = ODD_MARKER_TIP1, .torque = {1}, .kind = KINEGEN_LOAD_WORLD},
        {.torque = {0, 0, NAN}}, {.force = {INFINITY}}, {.point = {0, NAN}},
    };
    for (int i = 0; i < 10; ++i) {
        const odd_load pair[] = {{.link_id = 1}, loads[i]};
        REFUSED(odd_gravity(NULL, q, pair, 2, out), i < 7 ? KINEGEN_BAD_TARGET : KINEGEN_NOT_FINITE);
    }
    REFUSED(odd_jacobian(NULL, q, ODD_MARKER_ANGLE, out), KINEGEN_BAD_TARGET);
    REFUSED(odd_step_rk4(NULL, q, q, q, NAN, NULL, 0, out, out + 3, out + 6), KINEGEN_NOT_FINITE);
    REFUSED(odd_gravity(NULL, q, NULL, 1, out), KINEGEN_NULL_ARGUMENT);
}

static void contexts(void)
{
    const double q[3] = {0.1, 0.2, 0.3};
    double implied[3], given[3];
    odd_context context = odd_default_context();
    CHECK(!odd_gravity(NULL, q, NULL, 0, implied) && !odd_gravity(&context, q, NULL, 0, given));
    CHECK(!memcmp(implied, given, sizeof given));
    context.size -= 1;
    REFUSED(odd_gravity(&context, q, NULL, 0, out), KINEGEN_BAD_CONTEXT);
    context = (odd_context){.size = sizeof context, .gravity = {0, 0, -1}};
    REFUSED(odd_gravity(&context, q, NULL, 0, out), KINEGEN_BAD_CONTEXT);
    context = odd_default_context();
    context.base_rotation[8] = -1;
    REFUSED(odd_gravity(&context, q, NULL, 0, out), KINEGEN_BAD_CONTEXT);
    context.gravity[2] = NAN;
    REFUSED(odd_gravity(&context, q, NULL, 0, out), KINEGEN_NOT_FINITE);
}

static void parameters(void)
{
    const double q[3] = {0.1, 0.2, 0.3}, rest[3] = {0};
    double parameters[ODD_PARAMETER_COUNT], usual[3], stiffer[3];
    odd_context context = odd_default_context();
    CHECK(context.parameters[ODD_PARAMETER_COUNT_0] == 12 && context.aux[0] == 0.5);
    parameters[ODD_PARAMETER_COUNT_0] = 24;
    context.parameters = parameters;
    CHECK(!odd_passive_forces(NULL, q, rest, usual) && !odd_passive_forces(&context, q, rest, stiffer));
    CHECK(usual[0] != 0 && fabs(stiffer[0] - 2 * usual[0]) < 1e-12);
    parameters[0] = NAN;
    REFUSED(odd_passive_forces(&context, q, rest, out), KINEGEN_NOT_FINITE);
}

/* The output at every offset from the inputs. */
static void overlaps(void)
{
    double memory[40], expected[7];
    const double *q = memory + 8, *qd = memory + 16, *forces = memory + 23;
    const hopper_load load = {.link_id = HOPPER_LINK_LEG, .force = {1, 2, 3}};
    for (int offset = 0; offset < 33; ++offset) {
        for (int i = 0; i < 40; ++i) memory[i] = sin(i);
        CHECK(!hopper_inverse_dynamics(NULL, q, qd, forces, &load, 1, expected));
        CHECK(!hopper_inverse_dynamics(NULL, q, qd, forces, &load, 1, memory + offset));
        CHECK(!memcmp(expected, memory + offset, sizeof expected));
    }
}

int main(void)
{
    for (int i = 0; i < 64; ++i) out[i] = 42;
    CHECK(hopper_self_test(NULL) == 0 && odd_self_test(NULL) == 0);
    names();
    bad_states();
    lists_of_targets();
    bad_loads();
    contexts();
    parameters();
    overlaps();
    puts("done");
    return 0;
}
