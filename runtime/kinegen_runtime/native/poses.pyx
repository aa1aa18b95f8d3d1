"""Poses."""

cimport cython
cimport numpy as cnp
from libc.math cimport atan2, cos, fabs, sin, sqrt, tan
from libc.string cimport memcpy, memset

from kinegen_runtime.native.arrays cimport as_floats, as_rows, data, holds_float32, new_array
from kinegen_runtime.native.c_core cimport KINEGEN_ORDINARY_SQUARES, all_finite, sum_of_squares

from contextvars import ContextVar

import numpy as np

from kinegen_runtime.package.abi import Status

cnp.import_array()

cdef extern from *:
    """
    /* A writable view of `base`, if that is. It starts `offset` bytes into it. */
    static PyObject *view_of(PyArrayObject *base, int ndim, npy_intp *shape, npy_intp offset)
    {
        Py_INCREF(PyArray_DESCR(base));
        PyObject *view = PyArray_NewFromDescr(&PyArray_Type, PyArray_DESCR(base), ndim, shape,
            PyArray_STRIDES(base), PyArray_BYTES(base) + offset,
            PyArray_FLAGS(base) & NPY_ARRAY_WRITEABLE, NULL);
        if (!view) return NULL;
        Py_INCREF(base);
        if (PyArray_SetBaseObject((PyArrayObject *)view, (PyObject *)base) < 0) Py_CLEAR(view);
        return view;
    }
    """
    object view_of(cnp.ndarray base, int ndim, cnp.npy_intp *shape, cnp.npy_intp offset)

cdef enum:
    # The most axes that an array has in NumPy 2, and two more.
    MOST_AXES = 66

# Tolerances on RᵀR - I. A rotation that was rounded to float32 meets the first, and one that was
# computed in float32 the second.
cdef double ROTATION_TOLERANCE = 1e-6, FLOAT32_TOLERANCE = 2e-5
# In radians. Below it, the first term of the Taylor series in the angle is exact to round-off.
cdef double SMALL_TURN = 1e-4
cdef object ORIGIN = (0.0, 0.0, 0.0), NO_ROTATION = (0.0, 0.0, 0.0, 1.0)

#: While a `kinegen.Function` is traced, the class that stands in for a pose that holds symbols.
symbolic_type = ContextVar("symbolic_type", default=None)

# Writes the rotation of a homogeneous matrix, from one form of it.
ctypedef int (*Rotate)(const double *numbers, double *T) except -1
# Writes the result of two homogeneous matrices.
ctypedef void (*Combine)(const double *a, const double *b, double *result) noexcept nogil


@cython.final
@cython.no_gc
cdef class Pose:
    """Pose(translation=(0, 0, 0), rotation_xyzw=(0, 0, 0, 1), *, rotation=None, rpy=None, matrix=None)
--

A frame in the world, or a batch of them: a view of the homogeneous `matrix`, (..., 4, 4).

    The matrix takes a point's coordinates in the frame to the world. Give it, or a translation and
    at most one of a quaternion, a 3x3 `rotation`, and URDF's roll, pitch and yaw (R = Rz Ry Rx).
    The quaternion is normalised. A matrix must be rigid, and is copied.
    """

    def __init__(
        self, translation=ORIGIN, rotation_xyzw=NO_ROTATION, *, rotation=None, rpy=None, matrix=None
    ):
        cdef int forms = (rotation_xyzw is not NO_ROTATION) + (rotation is not None) + (rpy is not None)
        if forms > 1:
            raise TypeError("give only one of rotation_xyzw, rotation and rpy")
        if matrix is not None and (forms or translation is not ORIGIN):
            raise TypeError("matrix holds the translation and the rotation, so give it alone")
        cdef str form = (
            "matrix" if matrix is not None else "rotation" if rotation is not None
            else "rpy" if rpy is not None else "rotation_xyzw"
        )
        given = (
            matrix if matrix is not None else rotation if rotation is not None
            else rpy if rpy is not None else rotation_xyzw
        )
        try:
            if matrix is not None:
                self.matrix = rigid_matrices(matrix, form)
            elif rotation is not None:
                self.matrix = assembled(translation, rotation_rows(rotation), form, 9, copy_rotation)
            elif rpy is not None:
                self.matrix = assembled(translation, rpy, form, 3, rotate_by_angles)
            else:
                self.matrix = assembled(translation, given, form, 4, rotate_by_quaternion)
        except (TypeError, ValueError):
            if not holds_symbols(translation, given):
                raise
            self.matrix = symbolic_type.get().made(translation, form, given).matrix

    @property
    def translation(self):
        """The frame's origin, (..., 3)."""
        return corner(self.matrix, 1) if is_numeric(self) else symbolic(self).translation

    @property
    def rotation(self):
        """The frame's axes as columns, (..., 3, 3)."""
        return corner(self.matrix, 2) if is_numeric(self) else symbolic(self).rotation

    @property
    def rotation_xyzw(self):
        """The rotation as a unit quaternion with w >= 0, (..., 4)."""
        if not is_numeric(self):
            return symbolic(self).rotation_xyzw
        cdef cnp.ndarray matrices = numbers_of(self)
        result = new_batch(matrices, matrices.ndim - 2, 4, 0)
        cdef Py_ssize_t n
        for n in range(cnp.PyArray_SIZE(matrices) // 16):
            quaternion_of(data(matrices) + 16 * n, 4, data(result) + 4 * n)
        return result

    def __matmul__(self, other):
        """world_T_a @ a_T_b is world_T_b. Batches broadcast."""
        if not is_numeric(self) or type(other) is Pose and not is_numeric(other):
            return symbolic(self) @ other
        if type(other) is not Pose:
            return NotImplemented
        product = combined(numbers_of(self), numbers_of(other), multiply, 4, 4)
        is_float32 = holds_float32(self.matrix) and holds_float32((<Pose>other).matrix)
        return pose_of(cnp.PyArray_Cast(product, cnp.NPY_FLOAT) if is_float32 else product)

    def inverse(self):
        """b_T_a for a_T_b."""
        if not is_numeric(self):
            return symbolic(self).inverse()
        cdef cnp.ndarray matrices = numbers_of(self)
        result = new_array(matrices.ndim, matrices.shape)
        cdef Py_ssize_t n
        for n in range(cnp.PyArray_SIZE(matrices) // 16):
            invert(data(matrices) + 16 * n, data(result) + 16 * n)
        is_float32 = holds_float32(self.matrix)
        return pose_of(cnp.PyArray_Cast(result, cnp.NPY_FLOAT) if is_float32 else result)

    def error(self, desired):
        """The rotation vector and translation from this pose to `desired`, in world axes: (..., 6).

        It is the rotation vector of the shorter turn, and then the displacement of the origin.
        """
        there = numeric_goal(self, desired)
        if there is None:
            return symbolic(self).error(desired)
        return combined(numbers_of(self), there, error_between, 6, 0)

    def error_jacobian(self, desired):
        """The (..., 6, 6) matrix from this frame's velocity to the rate of `error`.

        Times the frame's `jacobian`, it is the error's derivative by q. It is -1 at no error.
        """
        there = numeric_goal(self, desired)
        if there is None:
            return symbolic(self).error_jacobian(desired)
        return combined(numbers_of(self), there, error_rates, 6, 6)

    def __len__(self):
        if not is_batch(self):
            raise TypeError("a single pose has no length")
        return len(self.matrix)

    def __bool__(self):
        return True

    def __getitem__(self, index):
        """One pose, or several, of a batch."""
        if not is_batch(self):
            raise TypeError("a single pose cannot be indexed; index its .matrix")
        if type(index) is int or type(index) is slice:
            return pose_of(self.matrix[index])
        lead = index if isinstance(index, tuple) else (index,)
        return pose_of(self.matrix[(*lead, slice(None), slice(None))])

    def __array__(self, dtype=None, copy=None):
        return np.array(self.matrix, dtype=dtype, copy=copy)

    def __reduce__(self):
        return Pose, (), self.matrix

    def __setstate__(self, matrix):
        self.matrix = matrix

    def __repr__(self):
        if not is_numeric(self):
            return "<Pose of symbols>"
        if is_batch(self):
            return f"<Pose batch {self.translation.shape[:self.matrix.ndim - 2]}>"
        p, q = (tuple(part.round(9).tolist()) for part in (self.translation, self.rotation_xyzw))
        return f"Pose(translation={p}, rotation_xyzw={q})"


cdef inline bint is_numeric(Pose pose) except -1:
    """Otherwise it holds SymPy's matrix. The shape is checked, since a user may set an array's."""
    if not cnp.PyArray_Check(pose.matrix):
        return False
    if not ends_in_square(<cnp.ndarray>pose.matrix, 4):
        raise ValueError(f"a pose's matrix must be (..., 4, 4), not {pose.matrix.shape}")
    return True


cdef inline bint is_batch(Pose pose) except -1:
    return is_numeric(pose) and (<cnp.ndarray>pose.matrix).ndim > 2


cdef inline bint ends_in_square(cnp.ndarray array, int size) noexcept:
    return array.ndim >= 2 and array.shape[array.ndim - 1] == array.shape[array.ndim - 2] == size


cdef bint holds_symbols(object first, object second) except -1:
    kind = symbolic_type.get()
    return kind is not None and (kind.is_needed(first) or kind.is_needed(second))


cdef object symbolic(Pose pose):
    kind = symbolic_type.get()
    if kind is None:
        raise TypeError("a pose of symbols works only within the kinegen.Function that made it")
    return kind.of(pose, "the pose")


cdef object numeric_goal(Pose pose, object desired):
    """The checked matrices of `desired`, or None if either pose holds symbols."""
    try:
        return checked_matrices(desired, "desired") if is_numeric(pose) else None
    except (TypeError, ValueError):
        if not holds_symbols(pose, desired):
            raise


cdef object corner(cnp.ndarray matrix, int axes):
    """A view of the translation, which has one axis, or of the rotation, which has two."""
    cdef cnp.npy_intp shape[MOST_AXES]
    cdef int lead = matrix.ndim - 2
    memcpy(shape, matrix.shape, lead * sizeof(cnp.npy_intp))
    shape[lead] = shape[lead + 1] = 3
    return view_of(matrix, lead + axes, shape, 3 * matrix.strides[lead + 1] if axes == 1 else 0)


cdef inline cnp.ndarray numbers_of(Pose pose):
    return cnp.PyArray_GETCONTIGUOUS(as_floats(pose.matrix, "the pose"))


cdef object new_batch(cnp.ndarray like, int lead, int rows, int columns):
    """An array with the first `lead` axes of another, and a vector or a matrix in each entry."""
    cdef cnp.npy_intp shape[MOST_AXES]
    if lead:
        memcpy(shape, like.shape, lead * sizeof(cnp.npy_intp))
    shape[lead], shape[lead + 1] = rows, columns
    return new_array(lead + (2 if columns else 1), shape)


cdef tuple aligned(cnp.ndarray a, cnp.ndarray b, int axes):
    """Two contiguous arrays with the same leading axes, unless one has none before its `axes`."""
    if a.ndim == axes or b.ndim == axes:
        return a, b
    if a.ndim == b.ndim and cnp.PyArray_CompareLists(a.shape, b.shape, a.ndim - axes):
        return a, b
    first, second = (<object>a).shape, (<object>b).shape
    try:
        lead = np.broadcast_shapes(first[:a.ndim - axes], second[:b.ndim - axes])
    except ValueError:
        raise ValueError(f"the leading dimensions do not broadcast: {first}, {second}") from None
    return (
        np.ascontiguousarray(np.broadcast_to(a, lead + first[a.ndim - axes:])),
        np.ascontiguousarray(np.broadcast_to(b, lead + second[b.ndim - axes:])),
    )


cdef object combined(cnp.ndarray a, cnp.ndarray b, Combine combine, int rows, int columns):
    """A vector or a matrix for each two homogeneous matrices."""
    a, b = aligned(a, b, 2)
    cdef cnp.ndarray longer = a if a.ndim > b.ndim else b
    cdef Py_ssize_t n, size = rows * max(columns, 1)
    cdef Py_ssize_t a_step = 16 * (a.ndim > 2), b_step = 16 * (b.ndim > 2)
    result = new_batch(longer, longer.ndim - 2, rows, columns)
    for n in range(cnp.PyArray_SIZE(longer) // 16):
        combine(data(a) + a_step * n, data(b) + b_step * n, data(result) + size * n)
    return result


cdef object assembled(object translation, object rotation, str form, int size, Rotate rotate):
    """The homogeneous matrices of translations, and of rotations that have `size` numbers."""
    cdef double one_translation[3]
    cdef double one_rotation[9]
    if read_vector(translation, 3, one_translation) and read_vector(rotation, size, one_rotation):
        result = new_batch(None, 0, 4, 4)
        rotate(one_rotation, data(result))
        translate(one_translation, data(result))
        return result
    cdef cnp.ndarray p = finite(as_rows(translation, "translation", 3), "translation")
    cdef cnp.ndarray r = finite(as_rows(rotation, form, size), form)
    p, r = aligned(p, r, 1)
    cdef cnp.ndarray longer = p if p.ndim > r.ndim else r
    cdef Py_ssize_t n, p_step = 3 * (p.ndim > 1), r_step = size * (r.ndim > 1)
    result = new_batch(longer, longer.ndim - 1, 4, 4)
    for n in range(cnp.PyArray_SIZE(result) // 16):
        rotate(data(r) + r_step * n, data(result) + 16 * n)
        translate(data(p) + p_step * n, data(result) + 16 * n)
    return result


cdef bint read_vector(object value, int size, double *numbers) except -1:
    """Whether it is one finite vector in a common form. NumPy's conversion is slower than a kernel."""
    cdef int i
    cdef cnp.ndarray array
    if cnp.PyArray_CheckExact(value):
        array = <cnp.ndarray>value
        if array.ndim != 1 or array.shape[0] != size or cnp.PyArray_TYPE(array) != cnp.NPY_DOUBLE:
            return False
        if not cnp.PyArray_ISBEHAVED_RO(array):
            return False
        for i in range(size):
            numbers[i] = (<double *>cnp.PyArray_GETPTR1(array, i))[0]
    elif (type(value) is tuple or type(value) is list) and len(value) == size:
        for i in range(size):
            entry = value[i]
            if not isinstance(entry, float) and type(entry) is not int:
                return False
            numbers[i] = entry
    else:
        return False
    return all_finite(numbers, size)


cdef cnp.ndarray finite(cnp.ndarray array, str name):
    """The array, contiguous."""
    array = cnp.PyArray_GETCONTIGUOUS(array)
    if not all_finite(data(array), cnp.PyArray_SIZE(array)):
        raise Status.NOT_FINITE.error(name)
    return array


cdef object rotation_rows(object value):
    """Rotation matrices that are checked, with nine entries each."""
    cdef cnp.ndarray array = orthonormal(value, "rotation", 3)
    cdef cnp.npy_intp shape[MOST_AXES]
    cdef cnp.PyArray_Dims dims
    dims.ptr, dims.len = &shape[0], array.ndim - 1
    memcpy(shape, array.shape, dims.len * sizeof(cnp.npy_intp))
    shape[dims.len - 1] = 9
    return cnp.PyArray_Newshape(array, &dims, cnp.NPY_CORDER)


cdef inline void translate(const double *p, double *T) noexcept nogil:
    T[3], T[7], T[11] = p[0], p[1], p[2]
    T[12], T[13], T[14], T[15] = 0, 0, 0, 1


cdef int copy_rotation(const double *R, double *T) except -1:
    cdef int i
    for i in range(3):
        memcpy(T + 4 * i, R + 3 * i, 3 * sizeof(double))
    return 0


cdef int rotate_by_angles(const double *rpy, double *T) except -1:
    cdef double cr = cos(rpy[0]), cp = cos(rpy[1]), cy = cos(rpy[2])
    cdef double sr = sin(rpy[0]), sp = sin(rpy[1]), sy = sin(rpy[2])
    T[0], T[1], T[2] = cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr
    T[4], T[5], T[6] = sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr
    T[8], T[9], T[10] = -sp, cp * sr, cp * cr
    return 0


cdef int rotate_by_quaternion(const double *q, double *T) except -1:
    """It is scaled first, so that no square overflows or vanishes."""
    cdef double largest = max(fabs(q[0]), fabs(q[1]), fabs(q[2]), fabs(q[3]))
    if not largest:
        raise ValueError("rotation_xyzw is zero; no rotation is (0, 0, 0, 1)")
    cdef double x = q[0] / largest, y = q[1] / largest, z = q[2] / largest, w = q[3] / largest
    cdef double s = 2 / (x * x + y * y + z * z + w * w)
    T[0], T[1], T[2] = 1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w)
    T[4], T[5], T[6] = s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w)
    T[8], T[9], T[10] = s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y)
    return 0


cdef void multiply(const double *a, const double *b, double *product) noexcept nogil:
    cdef double T[16]
    cdef int i, j
    for i in range(0, 12, 4):
        for j in range(4):
            T[i + j] = a[i] * b[j] + a[i + 1] * b[4 + j] + a[i + 2] * b[8 + j] + a[i + 3] * b[12 + j]
    T[12], T[13], T[14], T[15] = 0, 0, 0, 1
    memcpy(product, T, sizeof(T))


cdef void invert(const double *T, double *inverse) noexcept nogil:
    cdef double p[3]
    cdef int i
    for i in range(3):
        p[i] = -(T[i] * T[3] + T[4 + i] * T[7] + T[8 + i] * T[11])
        inverse[4 * i], inverse[4 * i + 1], inverse[4 * i + 2] = T[i], T[4 + i], T[8 + i]
    translate(p, inverse)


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


cdef void error_rates(const double *here, const double *there, double *jacobian) noexcept nogil:
    """A turn ω of the frame changes exp(e) to exp(e)·exp(-ω), so the error e changes by -ω times
    the inverse of the right Jacobian of SO(3): 1 + ê/2 + c·ê².
    """
    cdef double e[6]
    error_between(here, there, e)
    memset(jacobian, 0, 36 * sizeof(double))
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
    """A Pose or homogeneous matrices, as a contiguous copy that is checked to hold rigid poses."""
    return cnp.PyArray_NewCopy(checked_matrices(value, name), cnp.NPY_CORDER)


cdef inline cnp.ndarray checked_matrices(object value, str name):
    return orthonormal(matrix_of(value), name, 4)


cdef cnp.ndarray orthonormal(object value, str name, int size):
    """Rotation matrices (size 3) or homogeneous ones (4), checked and contiguous."""
    cdef cnp.ndarray array = as_floats(value, name, True)
    cdef double tolerance = FLOAT32_TOLERANCE if holds_float32(array) else ROTATION_TOLERANCE
    if not ends_in_square(array, size):
        wanted = "a Pose or a 4x4 matrix" if size == 4 else "a 3x3 matrix"
        raise ValueError(f"{name} must be {wanted}, not {(<object>array).shape}")
    array = finite(as_floats(array, name), name)
    cdef Py_ssize_t n
    for n in range(0, cnp.PyArray_SIZE(array), size * size):
        if size == 3 and not is_rotation(data(array) + n, 3, tolerance):
            raise ValueError(f"{name} must be orthonormal (to {tolerance:g}) and right-handed")
        if size == 4 and not is_rigid(data(array) + n, tolerance):
            raise ValueError(
                f"{name} is not a rigid pose: its rotation must be orthonormal "
                f"(to {tolerance:g}) and right-handed, and its last row 0 0 0 1"
            )
    return array


cdef inline bint is_rotation(const double *R, int stride, double tolerance) noexcept nogil:
    """Whether the rows have unit length, the first two are orthogonal, and the third is x × y."""
    cdef const double *x = R
    cdef const double *y = R + stride
    cdef const double *z = R + 2 * stride
    cdef bint fits = fabs(x[0] * y[0] + x[1] * y[1] + x[2] * y[2]) < tolerance
    cdef int i, j, k
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        fits &= fabs(sum_of_squares(R + stride * i, 3) - 1) < tolerance
        fits &= fabs(x[j] * y[k] - x[k] * y[j] - z[i]) < tolerance
    return fits


cdef bint is_rigid(const double *T, double tolerance) noexcept nogil:
    if not fabs(T[12]) + fabs(T[13]) + fabs(T[14]) + fabs(T[15] - 1) < tolerance:
        return False
    return is_rotation(T, 4, tolerance) and sum_of_squares(T, 12) < KINEGEN_ORDINARY_SQUARES


cpdef cnp.ndarray one_pose(object value, str name):
    """As `rigid_matrices`, for a single one."""
    cdef cnp.ndarray matrix = rigid_matrices(value, name)
    if matrix.ndim != 2:
        raise ValueError(f"{name} must be one pose, not a batch")
    return matrix
