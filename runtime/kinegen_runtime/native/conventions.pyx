"""How another library writes each type of joint. The pointers are to one joint's coordinates."""

cimport numpy as cnp
from libc.math cimport atan2, cos, isfinite, sin

from kinegen_runtime.native.arrays cimport data
from kinegen_runtime.native.poses cimport rotate_by_quaternion
from kinegen_runtime.native.vectors cimport copy, norm

import numpy as np

from kinegen_runtime.package.abi import Status

cnp.import_array()


cdef class Convention:
    """Their velocity is T(q)·qd, their acceleration T·(qdd + drift), and their effort T⁻ᵀ·forces.

    In this base class nothing differs, and a converter copies such a joint's coordinates.
    """

    cdef int their_position(self, const double *q, double *theirs) except -1:
        raise NotImplementedError

    cdef int own_position(self, const double *theirs, double *q) except -1:
        raise NotImplementedError

    cdef int axes(self, const double *q, double *T, double *inverse) except -1:
        """T and T⁻¹, which both start as the identity."""
        return 0

    cdef int drift(self, const double *q, const double *qd, double *drift) except -1:
        """T⁻¹·Ṫ·qd, which starts as zero."""
        return 0


cdef class CosineAndSine(Convention):
    """Pinocchio's continuous joint. It forgets whole turns."""

    cdef int their_position(self, const double *q, double *theirs) except -1:
        theirs[0], theirs[1] = cos(q[0]), sin(q[0])
        return 0

    cdef int own_position(self, const double *theirs, double *q) except -1:
        if theirs[0] == theirs[1] == 0:
            raise ValueError("q holds a cosine and a sine that are both zero; no turn is (1, 0)")
        q[0] = atan2(theirs[1], theirs[0])
        return 0


cdef class PinocchioPlanar(CosineAndSine):
    """The angle as its cosine and sine, and the velocity in the child's axes."""

    cdef int their_position(self, const double *q, double *theirs) except -1:
        copy(theirs, q, 2)
        return CosineAndSine.their_position(self, q + 2, theirs + 2)

    cdef int own_position(self, const double *theirs, double *q) except -1:
        copy(q, theirs, 2)
        return CosineAndSine.own_position(self, theirs + 2, q + 2)

    cdef int axes(self, const double *q, double *T, double *inverse) except -1:
        T[0] = T[MOST + 1] = cos(q[2])
        T[1], T[MOST] = sin(q[2]), -sin(q[2])
        transpose(T, MOST, inverse)
        return 0

    cdef int drift(self, const double *q, const double *qd, double *drift) except -1:
        drift[0], drift[1] = qd[2] * qd[1], -qd[2] * qd[0]
        return 0


cdef class MujocoPlanar(Convention):
    """Two slides and a hinge, whose axes need not be ours. `to_theirs` is a 3x3 matrix."""

    cdef object to_theirs, to_ours

    def __init__(self, to_theirs):
        self.to_theirs, self.to_ours = np.eye(MOST), np.eye(MOST)
        self.to_theirs[:3, :3], self.to_ours[:3, :3] = to_theirs, np.linalg.inv(to_theirs)

    cdef int their_position(self, const double *q, double *theirs) except -1:
        rotate(data(self.to_theirs), MOST, q, theirs)
        return 0

    cdef int own_position(self, const double *theirs, double *q) except -1:
        rotate(data(self.to_ours), MOST, theirs, q)
        return 0

    cdef int axes(self, const double *q, double *T, double *inverse) except -1:
        copy(T, data(self.to_theirs), MOST * MOST)
        copy(inverse, data(self.to_ours), MOST * MOST)
        return 0


cdef class Spherical(Convention):
    """A quaternion, and the angular velocity in the child's axes.

    MuJoCo's has its scalar first. So has a ball joint of ours, whose velocity is in those axes too.
    """

    cdef bint is_scalar_first, is_ball

    def __init__(self, bint is_scalar_first, bint is_ball):
        self.is_scalar_first, self.is_ball = is_scalar_first, is_ball

    cdef int their_position(self, const double *q, double *theirs) except -1:
        return unit(q, self.is_scalar_first - self.is_ball, theirs)

    cdef int own_position(self, const double *theirs, double *q) except -1:
        return unit(theirs, self.is_ball - self.is_scalar_first, q)

    cdef int axes(self, const double *q, double *T, double *inverse) except -1:
        cdef double R[16]
        if not self.is_ball:
            rotate_by_quaternion(q, R)
            transpose(R, 4, T)
            transpose(T, MOST, inverse)
        return 0


cdef struct Placement:
    double matrix[16]
    double position[3]
    double quaternion[4]


cdef class Free(Convention):
    """The pose `before`·(ours)·`after`; its linear velocity, then the angular in the child's axes.

    With r from our child's origin to theirs, theirs moves at v + ω × r. Pinocchio has that in the
    child's axes. MuJoCo has it in the parent's, and the quaternion's scalar first.
    """

    cdef bint is_mujoco
    cdef Placement before, after, before_inverse, after_inverse

    def __init__(self, bint is_mujoco, before, after):
        self.is_mujoco = is_mujoco
        place(before, &self.before, &self.before_inverse)
        place(after, &self.after, &self.after_inverse)

    cdef int their_position(self, const double *q, double *theirs) except -1:
        cdef double turn[4]
        unit(q + 3, 0, turn)
        compose(&self.before, q, turn, &self.after, theirs)
        return unit(turn, self.is_mujoco, theirs + 3)

    cdef int own_position(self, const double *theirs, double *q) except -1:
        unit(theirs + 3, -self.is_mujoco, q + 3)
        return compose(&self.before_inverse, theirs, q + 3, &self.after_inverse, q)

    cdef int axes(self, const double *q, double *T, double *inverse) except -1:
        """With A and L the rotations into their axes, T = [[-L r×, L], [A, 0]]."""
        cdef double R[16]
        cdef double r[3]
        cdef double *A
        cdef double *L
        cdef int i, j
        self.lever(q, R, r)
        for i in range(3):
            A, L = T + (3 + i) * MOST, T + i * MOST + 3
            for j in range(3):
                A[j] = dot3(R + 4 * j, self.after.matrix + i, 4)
                A[3 + j], L[j] = 0, self.before.matrix[4 * i + j] if self.is_mujoco else A[j]
            cross(r, L, T + i * MOST)
        # T⁻¹ = [[0, Aᵀ], [Lᵀ, r× Aᵀ]]
        cdef double column[3]
        transpose(T + 3 * MOST, MOST, inverse + 3)
        transpose(T + 3, MOST, inverse + 3 * MOST)
        for j in range(3):
            cross(r, T + (3 + j) * MOST, column)
            for i in range(3):
                inverse[i * MOST + j], inverse[(3 + i) * MOST + 3 + j] = 0, column[i]
        return 0

    cdef int drift(self, const double *q, const double *qd, double *drift) except -1:
        cdef double R[16]
        cdef double r[3]
        cdef double velocity[3]
        if self.is_mujoco:
            self.lever(q, R, r)
            cross(qd, r, velocity)
            cross(qd, velocity, drift + 3)
        else:
            cross(qd + 3, qd, drift + 3)
        return 0

    cdef int lever(self, const double *q, double *R, double *r) except -1:
        """Our child's rotation, within a 4x4 matrix, and r."""
        rotate_by_quaternion(q + 3, R)
        rotate(R, 4, self.after.position, r)
        return 0


cdef int place(pose, Placement *own, Placement *inverse) except -1:
    """The quaternions are conjugates, so that the way back restores a quaternion's sign."""
    own.matrix, inverse.matrix = pose.matrix.ravel(), pose.inverse().matrix.ravel()
    own.position, inverse.position = pose.translation, pose.inverse().translation
    own.quaternion, inverse.quaternion = pose.rotation_xyzw, pose.rotation_xyzw * (-1, -1, -1, 1)
    return 0


cdef int compose(
    const Placement *before, const double *p, double *turn, const Placement *after, double *position
) except -1:
    """before·(p, turn)·after, as `position` and `turn`. The quaternion keeps its sign."""
    cdef double R[16]
    cdef double origin[3]
    cdef double partial[4]
    cdef int i
    rotate_by_quaternion(turn, R)
    for i in range(3):
        origin[i] = p[i] + dot3(R + 4 * i, after.position, 1)
    for i in range(3):
        position[i] = before.position[i] + dot3(before.matrix + 4 * i, origin, 1)
    multiply_quaternions(before.quaternion, turn, partial)
    multiply_quaternions(partial, after.quaternion, turn)
    return 0


cdef int unit(const double *quaternion, int shift, double *result) except -1:
    """It normalised, with each entry moved `shift` places on, cyclically."""
    cdef double length = norm(quaternion, 4)
    cdef int i
    if not (length > 0 and isfinite(length)):
        raise Status.ZERO_QUATERNION.error("q")
    for i in range(4):
        result[(i + shift + 4) % 4] = quaternion[i] / length
    return 0


cdef inline void multiply_quaternions(const double *a, const double *b, double *product) noexcept:
    """Their scalar is last."""
    cdef int i
    cross(a, b, product)
    for i in range(3):
        product[i] += a[3] * b[i] + b[3] * a[i]
    product[3] = a[3] * b[3] - dot3(a, b, 1)


cdef inline void cross(const double *a, const double *b, double *product) noexcept:
    product[0] = a[1] * b[2] - a[2] * b[1]
    product[1] = a[2] * b[0] - a[0] * b[2]
    product[2] = a[0] * b[1] - a[1] * b[0]


cdef inline double dot3(const double *a, const double *b, int b_stride) noexcept:
    return a[0] * b[0] + a[1] * b[b_stride] + a[2] * b[2 * b_stride]


cdef inline void rotate(const double *R, int stride, const double *x, double *product) noexcept:
    cdef int i
    for i in range(3):
        product[i] = dot3(R + i * stride, x, 1)


cdef inline void transpose(const double *R, int stride, double *transposed) noexcept:
    """Of a 3x3 block. The result has the stride MOST."""
    cdef int i, j
    for i in range(3):
        for j in range(3):
            transposed[i * MOST + j] = R[j * stride + i]
