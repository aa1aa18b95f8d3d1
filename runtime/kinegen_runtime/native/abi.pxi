# The declarations of abi.h.

cdef extern from "abi.h" nogil:
    enum:
        KINEGEN_OK, KINEGEN_NOT_FINITE, KINEGEN_ZERO_QUATERNION, KINEGEN_OVERFLOW
        KINEGEN_MASSLESS, KINEGEN_NOT_ASSEMBLED, KINEGEN_SINGULAR, KINEGEN_TABLE_VERSION
        KINEGEN_LOAD_RESISTING, KINEGEN_LOAD_BODY_FIXED, KINEGEN_LOAD_WORLD
        KINEGEN_LOAD_MASS, KINEGEN_LOAD_COORDINATE

    ctypedef struct kinegen_call:
        void **arrays
        int body
        int load_count
        const void *loads
        void *work

    ctypedef int (*kinegen_function)(const kinegen_call *) noexcept nogil

    ctypedef struct kinegen_table:
        int version
        const char *content
        int count
        const kinegen_function *functions
        int lane_count
        const kinegen_function *lane_functions


# As in a generated header. In lanes, each double is repeated and the integers are not.
cdef struct RawLoad:
    int target
    double torque[3]
    double force[3]
    int kind
    double point[3]
