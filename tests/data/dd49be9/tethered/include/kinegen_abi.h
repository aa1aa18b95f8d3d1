/* What generated code and its callers agree on. It changes only by addition. */
#ifndef KINEGEN_ABI_H
#define KINEGEN_ABI_H

/* Each comment is also the message of its status. */
typedef enum {
    KINEGEN_OK = 0, /* no error */
    KINEGEN_NULL_ARGUMENT = 1, /* an argument is NULL */
    KINEGEN_NOT_FINITE = 2, /* an input holds NaN or infinity */
    KINEGEN_BAD_TARGET = 3, /* an id is out of range, or the target cannot be used so */
    KINEGEN_ZERO_QUATERNION = 4, /* a quaternion is zero; no rotation is (0, 0, 0, 1) */
    KINEGEN_BAD_CONTEXT = 5, /* the context's size, scratch memory or base rotation is wrong */
    KINEGEN_OVERFLOW = 6, /* the result is not finite */
    KINEGEN_MASSLESS = 7, /* the robot has no mass, so it has no centre of mass */
    KINEGEN_NOT_ASSEMBLED = 8, /* no state nearby satisfies the constraints */
    KINEGEN_SINGULAR = 1000 /* plus the coordinate at which the mass matrix is singular */
} kinegen_status;

typedef enum {
    KINEGEN_LOAD_RESISTING = 0, /* in the target's axes; adds to the effort that a motion needs */
    KINEGEN_LOAD_BODY_FIXED = 1, /* applied to the robot, in the target's axes */
    KINEGEN_LOAD_WORLD = 2, /* applied to the robot, in world axes */
    KINEGEN_LOAD_MASS = 3, /* `force` is a world acceleration, applied to the link's own mass */
    KINEGEN_LOAD_COORDINATE = 4 /* `force[0]` is applied along a coordinate marker */
} kinegen_load_kind;

/* The rest is how the Python runtime reaches a package's kernels. */

#define KINEGEN_TABLE_VERSION 1

typedef struct {
    void *const *arrays; /* in the order of the kernel's parameters in the manifest */
    int body;
    int load_count;
    const void *loads;
    void *work;
} kinegen_call;

typedef int (*kinegen_function)(const kinegen_call *);

typedef struct kinegen_table {
    int version;
    const char *content; /* the same hash as in the manifest */
    int count;
    const kinegen_function *functions;
    int lane_count; /* in lane functions, each number is this many, one for each row */
    const kinegen_function *lane_functions;
} kinegen_table;

#endif
