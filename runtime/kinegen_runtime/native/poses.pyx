"""Poses."""

cimport cython
cimport numpy as cnp
from libc.math cimport atan2, fabs, fmax, sqrt, tan

from kinegen_runtime.native.arrays cimport as_floats, data, finite_copy, holds_float32
from kinegen_runtime.native.c_core cimport KINEGEN_ORDINARY_SQUARES, sum_of_squares

import numpy as np

cnp.import_array()

# Tolerances on RᵀR - I. A rotation that was rounded to float32 meets the first, and one that was
# computed in float32 the second.
cdef double ROTATION_TOLERANCE = 1e-6, FLOAT32_TOLERANCE = 2e-5
# In radians. Below it, the first term of the Taylor series in the angle is exact to round-off.
cdef double SMALL_TURN = 1e-4


@cython.final
@cython.no_gc
cdef class Pose:
    """Pose(translation=(0, 0, 0), rotation_xyzw=(0, 0, 0, 1))
--

A frame in the world, or a batch of them: a view of the homogeneous `matrix`, (..., 4, 4).

    The matrix takes a point's coordinates in the frame to the world. The quaternion is normalised.
    """

    def __init__(self, translation=(0.0, 0.0, 0.0), rotation_xyzw=(0.0, 0.0, 0.0, 1.0)):
        p, q = part_of(translation, "translation", 3), part_of(rotation_xyzw, "rotation_xyzw", 4)
        if q.dtype != object:
            largest = np.abs(q).max(axis=-1, keepdims=True)
            if not largest.all():
                raise ValueError("rotation_xyzw is zero; no rotation is (0, 0, 0, 1)")
            q /= largest
        x, y, z, w = np.moveaxis(q, -1, 0)
        s = 2 / (x * x + y * y + z * z + w * w)
        rows = [
            [1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w)],
            [s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w)],
            [s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y)],
        ]
        lead = np.broadcast_shapes(np.shape(p)[:p.ndim - 1], np.shape(w))
        self.matrix = np.zeros((*lead, 4, 4), np.result_type(p, q))
        self.matrix[..., :3, :3] = np.moveaxis(np.array(rows), (0, 1), (-2, -1))
        self.matrix[..., :3, 3] = p
        self.matrix[..., 3, 3] = 1

    @property
    def translation(self):
        """The frame's origin, (..., 3)."""
        return self.matrix[..., :3, 3]

    @property
    def rotation(self):
        """The frame's axes as columns, (..., 3, 3)."""
        return self.matrix[..., :3, :3]

    @property
    def rotation_xyzw(self):
        """The rotation as a unit quaternion with w >= 0, (..., 4)."""
        cdef cnp.ndarray matrices = np.ascontiguousarray(self.matrix, float)
        result = np.empty((*self.matrix.shape[:matrices.ndim - 2], 4))
        cdef Py_ssize_t i
        for i in range(result.size // 4):
            quaternion_of(data(matrices) + 16 * i, 4, data(result) + 4 * i)
        return result

    def __matmul__(self, other):
        """world_T_a @ a_T_b is world_T_b. Batches broadcast."""
        return pose_of(self.matrix @ other.matrix) if type(other) is Pose else NotImplemented

    def inverse(self):
        """b_T_a for a_T_b."""
        matrix = np.array(self.matrix)
        matrix[..., :3, :3] = self.rotation.swapaxes(-1, -2)
        matrix[..., :3, 3:] = -matrix[..., :3, :3] @ self.matrix[..., :3, 3:]
        return pose_of(matrix)

    def error(self, desired):
        """The rotation vector and translation from this pose to `desired`, in world axes: (..., 6).

        It is the rotation vector of the shorter turn, and then the displacement of the origin.
        """
        cdef object here = self.matrix, there = rigid_matrices(desired, "desired")
        if here.shape != there.shape:
            here, there = np.broadcast_arrays(here, there)
        here, there = np.ascontiguousarray(here, float), np.ascontiguousarray(there)
        errors = np.empty((*here.shape[:here.ndim - 2], 6))
        cdef Py_ssize_t n
        for n in range(errors.size // 6):
            error_between(data(here) + 16 * n, data(there) + 16 * n, data(errors) + 6 * n)
        return errors

    def error_jacobian(self, desired):
        """The (..., 6, 6) matrix from this frame's velocity to the rate of `error`.

        Times the frame's `jacobian`, it is the error's derivative by q. It is -1 at no error.
        """
        errors = self.error(desired)
        jacobians = np.zeros((*errors.shape, 6))
        cdef Py_ssize_t n
        for n in range(errors.size // 6):
            error_rates(data(errors) + 6 * n, data(jacobians) + 36 * n)
        return jacobians

    def __len__(self):
        if self.matrix.ndim == 2:
            raise TypeError("a single pose has no length")
        return len(self.matrix)

    def __bool__(self):
        return True

    def __getitem__(self, index):
        """One pose, or several, of a batch."""
        if self.matrix.ndim == 2:
            raise TypeError("a single pose cannot be indexed; index its .matrix")
        lead = index if isinstance(index, tuple) else (index,)
        return pose_of(self.matrix[(*lead, slice(None), slice(None))])

    def __array__(self, dtype=None, copy=None):
        return np.array(self.matrix, dtype=dtype, copy=copy)

    def __reduce__(self):
        return Pose, (), self.matrix

    def __setstate__(self, matrix):
        self.matrix = matrix

    def __repr__(self):
        if self.matrix.ndim > 2:
            return f"<Pose batch {self.translation.shape[:self.matrix.ndim - 2]}>"
        p, q = (tuple(part.round(9).tolist()) for part in (self.translation, self.rotation_xyzw))
        return f"Pose(translation={p}, rotation_xyzw={q})"


cdef object part_of(object value, str name, int size):
    """Numbers or, within a `kinegen.Function`, a vector of SymPy's expressions."""
    try:
        return finite_copy(value, name, size)
    except (TypeError, ValueError):
        entries = np.array(value, dtype=object).ravel()
        if len(entries) != size or not any([getattr(x, "free_symbols", 0) for x in entries]):
            raise
        return entries


cpdef Pose pose_of(object matrix):
    cdef Pose pose = Pose.__new__(Pose)
    pose.matrix = matrix if cnp.PyArray_CheckExact(matrix) else np.asarray(matrix)
    return pose


cpdef object matrix_of(object out):
    """A Pose that is given as `out` stands for its matrix."""
    return (<Pose>out).matrix if type(out) is Pose else out


cdef void quaternion_of(const double *R, int stride, double *q) noexcept nogil:
    """Shepperd's method: start from the largest component."""
    cdef int i = 0, j, k
    cdef double trace = R[0] + R[stride + 1] + R[2 * stride + 2], scale
    for j in range(1, 3):
        if R[j * stride + j] > R[i * stride + i]:
            i = j
    if trace >= R[i * stride + i]:
        q[0], q[1] = R[2 * stride + 1] - R[stride + 2], R[2] - R[2 * stride]
        q[2], q[3] = R[stride] - R[1], 1 + trace
    else:
        j, k = (i + 1) % 3, (i + 2) % 3
        q[i], q[3] = 1 + 2 * R[i * stride + i] - trace, R[k * stride + j] - R[j * stride + k]
        q[j], q[k] = R[j * stride + i] + R[i * stride + j], R[k * stride + i] + R[i * stride + k]
    scale = (-1 if q[3] < 0 else 1) / sqrt(sum_of_squares(q, 4))
    for j in range(4):
        q[j] *= scale


cdef void error_between(const double *here, const double *there, double *error) noexcept nogil:
    """The logarithm of the relative rotation, by its quaternion: well conditioned at any angle."""
    cdef double turn[9]
    cdef double q[4]
    cdef const double *a
    cdef const double *b
    cdef int i, j
    for i in range(3):
        for j in range(3):
            a, b = there + 4 * i, here + 4 * j
            turn[3 * i + j] = a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
    quaternion_of(turn, 3, q)
    cdef double sine = sqrt(sum_of_squares(q, 3))
    cdef double scale = 2 * atan2(sine, q[3]) / sine if sine else 2
    for i in range(3):
        error[i], error[3 + i] = scale * q[i], there[4 * i + 3] - here[4 * i + 3]


cdef void error_rates(const double *e, double *jacobian) noexcept nogil:
    """Into a 6x6 matrix of zeros. A turn ω of the frame changes exp(e) to exp(e)·exp(-ω), so e
    changes by -ω times the inverse of the right Jacobian of SO(3): 1 + ê/2 + c·ê².
    """
    cdef double square = sum_of_squares(e, 3), angle = sqrt(square)
    cdef double c = 1 / 12.0 if angle < SMALL_TURN else (1 - angle / 2 / tan(angle / 2)) / square
    cdef int i, j, k
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        jacobian[6 * i + i] = -1 - c * (e[i] * e[i] - square)
        jacobian[6 * j + k] = -c * e[j] * e[k] + e[i] / 2
        jacobian[6 * k + j] = -c * e[j] * e[k] - e[i] / 2
        jacobian[6 * (3 + i) + 3 + i] = -1


cpdef cnp.ndarray rigid_matrices(object value, str name):
    """A Pose or homogeneous matrices, as a contiguous array that is checked to hold rigid poses."""
    cdef cnp.ndarray array = as_floats(matrix_of(value), name, True)
    cdef double tolerance = FLOAT32_TOLERANCE if holds_float32(array) else ROTATION_TOLERANCE
    if array.ndim < 2 or array.shape[array.ndim - 1] != 4 or array.shape[array.ndim - 2] != 4:
        raise ValueError(f"{name} must be a Pose or a 4x4 matrix, not {(<object>array).shape}")
    array = finite_copy(array, name, 4)
    cdef Py_ssize_t n
    for n in range(cnp.PyArray_SIZE(array) // 16):
        if not is_rigid(data(array) + 16 * n, tolerance):
            raise ValueError(
                f"{name} is not a rigid pose: its rotation must be orthonormal "
                f"(to {tolerance:g}) and right-handed, and its last row 0 0 0 1"
            )
    return array


cdef bint is_rigid(const double *T, double tolerance) noexcept nogil:
    cdef int i, j, k
    cdef double error = fabs(T[12]) + fabs(T[13]) + fabs(T[14]) + fabs(T[15] - 1)
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        error = fmax(error, fabs(sum_of_squares(T + 4 * i, 3) - 1))
        error = fmax(error, fabs(T[j] * T[4 + k] - T[k] * T[4 + j] - T[8 + i]))
        error = fmax(error, fabs(T[0] * T[4] + T[1] * T[5] + T[2] * T[6]))
    return error < tolerance and sum_of_squares(T, 12) < KINEGEN_ORDINARY_SQUARES


cpdef cnp.ndarray one_pose(object value, str name):
    """As `rigid_matrices`, for a single one."""
    cdef cnp.ndarray matrix = rigid_matrices(value, name)
    if matrix.ndim != 2:
        raise ValueError(f"{name} must be one pose, not a batch")
    return matrix
