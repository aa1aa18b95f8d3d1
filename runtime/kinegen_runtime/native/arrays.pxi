# Checks on array arguments, through NumPy's C API: typed memoryviews cost more than a kernel.

cdef extern from *:
    """
    static inline double sum_of_squares(const double *x, Py_ssize_t count)
    {
        double sums[4] = {0, 0, 0, 0};
        Py_ssize_t i = 0;
        for (; i + 4 <= count; i += 4)
            for (int j = 0; j < 4; ++j) sums[j] += x[i + j] * x[i + j];
        for (; i < count; ++i) sums[0] += x[i] * x[i];
        return (sums[0] + sums[2]) + (sums[1] + sums[3]);
    }

    /* The data of a float64 vector of this size that a kernel can read in place, or NULL. */
    static inline double *plain_vector(PyObject *object, npy_intp size)
    {
        PyArrayObject *array = (PyArrayObject *)object;
        if (!PyArray_CheckExact(object) || PyArray_NDIM(array) != 1 || PyArray_DIM(array, 0) != size
            || PyArray_TYPE(array) != NPY_DOUBLE || !PyArray_ISCARRAY_RO(array)) return NULL;
        return (double *)PyArray_DATA(array);
    }

    static inline PyObject *new_array(PyObject *dtype, int ndim, npy_intp *shape)
    {
        Py_INCREF(dtype);
        return PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)dtype, ndim, shape, 0, 0, 0, 0);
    }
    """
    double sum_of_squares(const double *x, Py_ssize_t count) noexcept nogil
    double *plain_vector(object value, Py_ssize_t size) noexcept
    object new_array(object dtype, int ndim, cnp.npy_intp *shape)

cdef object FLOAT64 = np.dtype(np.float64)

# Inputs whose squares sum to less than this are finite, and cannot make a kernel overflow.
cdef double MODERATE = 1e30
# A quaternion whose squares sum to less than this has no direction to normalise.
cdef double ZERO_QUATERNION = 1e-100
# Past this its length can overflow, and every rotation would come out as none.
cdef double HUGE_QUATERNION = 1e100


cdef inline double *data(object array) noexcept:
    return <double *>cnp.PyArray_DATA(<cnp.ndarray>array)


cdef bint all_finite(const double *x, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    if sum_of_squares(x, count) < INFINITY:
        return True
    for i in range(count):
        if not isfinite(x[i]):
            return False
    return True


cdef bint is_finite_array(cnp.ndarray array) except -1:
    """Without a temporary of its size."""
    if cnp.PyArray_ISONESEGMENT(array):
        return all_finite(data(array), cnp.PyArray_SIZE(array))
    return isfinite(array.min(initial=0)) and isfinite(array.max(initial=0))


cdef cnp.ndarray as_floats(object value, str name):
    """Any array-like as aligned float64, without a copy if it is that already."""
    cdef cnp.ndarray array
    if value is None:
        raise TypeError(f"{name} must be an array of numbers, not None")
    try:
        array = value if cnp.PyArray_CheckExact(value) else np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} must be a rectangular array of numbers") from None
    if cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE and cnp.PyArray_ISBEHAVED_RO(array):
        return array
    kind = array.dtype.kind
    if kind in "fiub" or kind == "O" and all([hasattr(x, "__float__") for x in array.flat]):
        return array.astype(np.float64)
    raise TypeError(f"{name} must hold real numbers, not {array.dtype}")


cdef cnp.ndarray as_rows(object value, str name, Py_ssize_t size):
    """A vector of this size, or a batch of them."""
    cdef cnp.ndarray array = as_floats(value, name)
    if array.ndim == 0 or array.shape[array.ndim - 1] != size:
        raise ValueError(
            f"{name} must have {size} entries (in its last dimension), "
            f"but its shape is {(<object>array).shape}"
        )
    return array


cdef cnp.ndarray finite_copy(object value, str name, Py_ssize_t size):
    """As `as_rows`, checked and safe from later changes to the caller's array."""
    cdef cnp.ndarray array = cnp.PyArray_NewCopy(as_rows(value, name, size), cnp.NPY_CORDER)
    if not all_finite(data(array), cnp.PyArray_SIZE(array)):
        raise ValueError(f"{name} must be finite, but holds NaN or infinity")
    return array


cdef cnp.ndarray one_vector(object value, str name, Py_ssize_t size):
    cdef cnp.ndarray array = finite_copy(value, name, size)
    if array.ndim != 1:
        raise ValueError(f"{name} must have shape ({size},), not {(<object>array).shape}")
    return array


cdef cnp.ndarray checked_out(object out, int ndim, const cnp.npy_intp *shape):
    cdef int i
    if isinstance(out, Pose):
        out = (<Pose>out).matrix
    if not cnp.PyArray_Check(out):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    cdef cnp.ndarray array = <cnp.ndarray>out
    if cnp.PyArray_TYPE(array) != cnp.NPY_DOUBLE or not cnp.PyArray_ISNOTSWAPPED(array):
        raise TypeError(f"out must have dtype float64, not {out.dtype}")
    cdef bint fits = array.ndim == ndim
    for i in range(ndim if fits else 0):
        fits = fits and array.shape[i] == shape[i]
    if not fits:
        wanted = tuple([shape[i] for i in range(ndim)])
        raise ValueError(f"out must have shape {wanted}, not {out.shape}")
    if not cnp.PyArray_ISWRITEABLE(array):
        raise ValueError("out is read-only")
    for i in range(ndim if cnp.PyArray_SIZE(array) else 0):
        if array.strides[i] == 0 and shape[i] > 1:
            raise ValueError("out is a broadcast array, whose entries share memory")
    return array


cdef tuple out_tuple(object out, int count):
    if count == 1:
        return (out,)
    if not isinstance(out, (tuple, list)) or len(out) != count:
        raise TypeError(f"out must be a tuple of {count} arrays")
    return tuple(out)


cdef int refuse_shared(list outs) except -1:
    cdef Py_ssize_t i, j
    for i in range(len(outs)):
        for j in range(i):
            if np.shares_memory(outs[i], outs[j]):
                raise ValueError("the arrays of out share memory")
    return 0
