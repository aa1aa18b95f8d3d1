"""Poses."""

cimport cython
cimport numpy as cnp
from libc.math cimport fabs, fmax, sqrt

from kinegen_runtime.native.arrays cimport as_floats, data, finite_copy
from kinegen_runtime.native.c_core cimport KINEGEN_ORDINARY_SQUARES, sum_of_squares

import numpy as np

cnp.import_array()

# How far from orthonormal a given rotation may be: float32 passes.
cdef double ROTATION_TOLERANCE = 1e-6


@cython.final
@cython.no_gc
cdef class Pose:
    """Pose(translation=(0, 0, 0), rotation_xyzw=(0, 0, 0, 1))
--

A frame in the world, or a batch of them: a view of the homogeneous `matrix`, (..., 4, 4).

    The matrix takes a point's coordinates in the frame to the world. The quaternion is normalised.
    """

    def __init__(self, translation=(0.0, 0.0, 0.0), rotation_xyzw=(0.0, 0.0, 0.0, 1.0)):
        p = finite_copy(translation, "translation", 3)
        q = finite_copy(rotation_xyzw, "rotation_xyzw", 4)
        largest = np.abs(q).max(axis=-1, keepdims=True)
        if not largest.all():
            raise ValueError("rotation_xyzw is zero; no rotation is (0, 0, 0, 1)")
        x, y, z, w = np.moveaxis(q / largest, -1, 0)
        s = 2 / (x * x + y * y + z * z + w * w)
        rows = [
            [1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w)],
            [s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w)],
            [s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y)],
        ]
        lead = np.broadcast_shapes(np.shape(p)[:p.ndim - 1], np.shape(w))
        self.matrix = np.zeros((*lead, 4, 4))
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
        cdef cnp.ndarray matrices = np.ascontiguousarray(self.matrix)
        result = np.empty((*self.matrix.shape[:matrices.ndim - 2], 4))
        cdef Py_ssize_t i
        for i in range(result.size // 4):
            quaternion_of(data(matrices) + 16 * i, 4, data(result) + 4 * i)
        return result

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


cpdef cnp.ndarray rigid_matrices(object value, str name):
    """A Pose or homogeneous matrices, as a contiguous array that is checked to hold rigid poses."""
    cdef cnp.ndarray array = as_floats(value.matrix if isinstance(value, Pose) else value, name)
    if array.ndim < 2 or array.shape[array.ndim - 1] != 4 or array.shape[array.ndim - 2] != 4:
        raise ValueError(f"{name} must be a Pose or a 4x4 matrix, not {(<object>array).shape}")
    array = finite_copy(array, name, 4)
    cdef Py_ssize_t n
    for n in range(cnp.PyArray_SIZE(array) // 16):
        if not is_rigid(data(array) + 16 * n):
            raise ValueError(
                f"{name} is not a rigid pose: its rotation must be orthonormal "
                f"(to {ROTATION_TOLERANCE:g}) and right-handed, and its last row 0 0 0 1"
            )
    return array


cdef bint is_rigid(const double *T) noexcept nogil:
    cdef int i, j, k
    cdef double error = fabs(T[12]) + fabs(T[13]) + fabs(T[14]) + fabs(T[15] - 1)
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        error = fmax(error, fabs(sum_of_squares(T + 4 * i, 3) - 1))
        error = fmax(error, fabs(T[j] * T[4 + k] - T[k] * T[4 + j] - T[8 + i]))
        error = fmax(error, fabs(T[0] * T[4] + T[1] * T[5] + T[2] * T[6]))
    return error < ROTATION_TOLERANCE and sum_of_squares(T, 12) < KINEGEN_ORDINARY_SQUARES


cpdef cnp.ndarray one_pose(object value, str name):
    """As `rigid_matrices`, for a single one."""
    cdef cnp.ndarray matrix = rigid_matrices(value, name)
    if matrix.ndim != 2:
        raise ValueError(f"{name} must be one pose, not a batch")
    return matrix
