cimport numpy as cnp
from cpython.object cimport PyObject

cdef extern from *:
    """
    /* The data of a vector of this size and type that a kernel can read in place, or NULL. */
    static inline void *plain_of_type(PyObject *object, npy_intp size, int type)
    {
        PyArrayObject *array = (PyArrayObject *)object;
        if (!PyArray_CheckExact(object) || PyArray_NDIM(array) != 1 || PyArray_DIM(array, 0) != size
            || PyArray_TYPE(array) != type || !PyArray_ISCARRAY_RO(array)) return NULL;
        return PyArray_DATA(array);
    }
    #define plain_vector(object, size) ((double *)plain_of_type(object, size, NPY_DOUBLE))
    #define plain_floats(object, size) ((float *)plain_of_type(object, size, NPY_FLOAT))

    static PyArray_Descr *result_types[2];

    static inline PyObject *new_result(int ndim, const npy_intp *shape, int is_float32)
    {
        PyArray_Descr **const type = result_types + is_float32;
        if (!*type) *type = PyArray_DescrFromType(is_float32 ? NPY_FLOAT : NPY_DOUBLE);
        Py_INCREF(*type);
        return PyArray_NewFromDescr(&PyArray_Type, *type, ndim, shape, 0, 0, 0, 0);
    }
    #define new_array(ndim, shape) new_result(ndim, shape, 0)

    /* Whether only its keeper refers to an array of new_result's, which is still as it was made. */
    static inline int is_abandoned(PyObject *object, int ndim, const npy_intp *shape, int is_float32)
    {
        PyArrayObject *array = (PyArrayObject *)object;
        const int flags = NPY_ARRAY_CARRAY | NPY_ARRAY_OWNDATA;
        if (Py_REFCNT(object) != 1 || ((PyArrayObject_fields *)object)->weakreflist
            || PyArray_DESCR(array) != result_types[is_float32] || !PyArray_CHKFLAGS(array, flags)
            || PyArray_NDIM(array) != ndim) return 0;
        for (int i = 0; i < ndim; ++i) {
            if (PyArray_DIM(array, i) != shape[i]) return 0;
        }
        return 1;
    }
    """
    double *plain_vector(object value, Py_ssize_t size) noexcept
    float *plain_floats(object value, Py_ssize_t size) noexcept
    object new_result(int ndim, const cnp.npy_intp *shape, bint is_float32)
    object new_array(int ndim, const cnp.npy_intp *shape)
    bint is_abandoned(PyObject *array, int ndim, const cnp.npy_intp *shape, bint is_float32) noexcept


cdef inline double *data(object array) noexcept:
    return <double *>cnp.PyArray_DATA(<cnp.ndarray>array)


cdef inline bint holds_float32(object array) noexcept:
    return cnp.PyArray_TYPE(<cnp.ndarray>array) == cnp.NPY_FLOAT


cdef void *allocate(size_t size) except NULL
cpdef cnp.ndarray as_floats(object value, str name, bint keeps_float32=*)
cdef cnp.ndarray as_rows(object value, str name, Py_ssize_t size, bint keeps_float32=*)
cpdef cnp.ndarray finite_copy(object value, str name, Py_ssize_t size)
cdef cnp.ndarray checked_out(object out, int ndim, const cnp.npy_intp *shape, bint is_float32=*)
cdef tuple out_tuple(object out, int count)
cdef int refuse_shared(list outs) except -1
