"""Checks on array arguments, through NumPy's C API: typed memoryviews cost more than a kernel."""

cimport numpy as cnp
from cpython.mem cimport PyMem_RawMalloc
from libc.math cimport isfinite

from kinegen_runtime.native.c_core cimport all_finite, kinegen_are_finite

import numpy as np

from kinegen_runtime.package.abi import Status

cnp.import_array()


cdef void *allocate(size_t size) except NULL:
    cdef void *memory = PyMem_RawMalloc(size + 1)
    if memory == NULL:
        raise MemoryError()
    return memory


cpdef cnp.ndarray as_floats(object value, str name, bint keeps_float32=False):
    """Any array-like as aligned float64, without a copy if it is that already."""
    cdef cnp.ndarray array
    if value is None:
        raise TypeError(f"{name} must be an array of numbers, not None")
    if cnp.PyArray_CheckExact(value):
        array = value
    elif has_masked_entry(value, 0):
        raise ValueError(f"{name} holds masked entries. Fill them, or leave their rows out")
    else:
        try:
            array = np.asarray(value)
        except ValueError:
            raise ValueError(f"{name} must be a rectangular array of numbers") from None
    if cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE or keeps_float32 and holds_float32(array):
        if cnp.PyArray_ISBEHAVED_RO(array):
            return array
    kind = array.dtype.kind
    if kind in "fiub" or kind == "O" and all([hasattr(x, "__float__") for x in array.flat]):
        return array.astype(np.float64)
    raise TypeError(f"{name} must hold real numbers, not {array.dtype}")


def one_per_row(value, str name):
    """A scalar argument, or one for each batch entry, with a last axis of length 1."""
    cdef cnp.npy_intp size = 1
    if not (isinstance(value, float) or type(value) is int and abs(value) < 2**53):
        return as_floats(value, name)[..., None]
    array = new_array(1, &size)
    data(array)[0] = value
    return array


cdef bint has_masked_entry(object value, int depth) except -1:
    """NumPy's conversion drops a mask, also that of an array within lists."""
    if isinstance(value, (list, tuple)) and depth < cnp.NPY_MAXDIMS:
        for entry in value:
            if type(entry) is not float and has_masked_entry(entry, depth + 1):
                return True
    return cnp.PyArray_Check(value) and not cnp.PyArray_CheckExact(value) and np.ma.is_masked(value)


cdef cnp.ndarray as_rows(object value, str name, Py_ssize_t size, bint keeps_float32=False):
    """A vector of this size, or a batch of them."""
    cdef cnp.ndarray array = as_floats(value, name, keeps_float32)
    if array.ndim == 0 or array.shape[array.ndim - 1] != size:
        raise ValueError(
            f"{name} must have {size} entries (in its last dimension), "
            f"but its shape is {(<object>array).shape}"
        )
    return array


def finite_rows(value, str name, Py_ssize_t size, bint keeps_float32=False):
    """A vector of this size, or a batch of them, that is finite. A large one is not copied."""
    cdef cnp.ndarray array = as_rows(value, name, size, keeps_float32)
    if cnp.PyArray_ISONESEGMENT(array):
        is_finite = kinegen_are_finite(data(array), cnp.PyArray_SIZE(array), holds_float32(array))
    else:
        is_finite = isfinite(array.min(initial=0)) and isfinite(array.max(initial=0))
    if not is_finite:
        raise Status.NOT_FINITE.error(name)
    return array


cpdef cnp.ndarray finite_copy(object value, str name, Py_ssize_t size):
    """As `finite_rows`, but contiguous and safe from later changes to the caller's array."""
    cdef cnp.ndarray array = cnp.PyArray_NewCopy(as_rows(value, name, size), cnp.NPY_CORDER)
    if not all_finite(data(array), cnp.PyArray_SIZE(array)):
        raise Status.NOT_FINITE.error(name)
    return array


cdef cnp.ndarray checked_out(
    object out, int ndim, const cnp.npy_intp *shape, bint is_float32=False
):
    """The array itself, if results of this shape can be written to it."""
    cdef int i
    if not cnp.PyArray_Check(out):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    cdef cnp.ndarray array = <cnp.ndarray>out
    cdef int wanted_type = cnp.NPY_FLOAT if is_float32 else cnp.NPY_DOUBLE
    if cnp.PyArray_TYPE(array) != wanted_type or not cnp.PyArray_ISNOTSWAPPED(array):
        raise TypeError(f"out must have dtype float{32 if is_float32 else 64}, not {out.dtype}")
    cdef bint fits = array.ndim == ndim
    for i in range(min(ndim, array.ndim)):
        fits = fits and array.shape[i] == shape[i]
    if not fits:
        wanted = tuple([shape[i] for i in range(ndim)])
        raise ValueError(f"out must have shape {wanted}, not {out.shape}")
    if not cnp.PyArray_ISWRITEABLE(array):
        raise ValueError("out is read-only")
    for i in range(ndim):
        if array.strides[i] == 0 and shape[i] > 1 and cnp.PyArray_SIZE(array):
            raise ValueError("out is a broadcast array, whose entries share memory")
    if not cnp.PyArray_CheckExact(out) and np.ma.is_masked(out):
        raise ValueError("out holds masked entries, which would hide results")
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
            if share_memory(outs[i], outs[j]):
                raise ValueError("the arrays of out share memory")
    return 0


cdef bint share_memory(cnp.ndarray a, cnp.ndarray b) except -1:
    """`np.shares_memory` takes as long as a kernel, so only non-contiguous arrays use it."""
    if not (cnp.PyArray_ISONESEGMENT(a) and cnp.PyArray_ISONESEGMENT(b)):
        return np.shares_memory(a, b)
    cdef size_t a_start = <size_t>data(a), a_stop = a_start + cnp.PyArray_NBYTES(a)
    cdef size_t b_start = <size_t>data(b), b_stop = b_start + cnp.PyArray_NBYTES(b)
    return max(a_start, b_start) < min(a_stop, b_stop)


def delivered(tuple results, out):
    """The results, after copying them to `out` if that is given."""
    cdef cnp.ndarray result
    if out is None:
        return results
    given = out_tuple(out, len(results))
    arrays = [
        checked_out(given[i], result.ndim, result.shape, holds_float32(result))
        for i, result in enumerate(results)
    ]
    refuse_shared(arrays)
    for array, result in zip(arrays, results):
        array[...] = result
    return tuple(arrays)
