cimport numpy as cnp

cdef extern from *:
    """
    /* The data of a float64 vector of this size that a kernel can read in place, or NULL. */
    static inline double *plain_vector(PyObject *object, npy_intp size)
    {
        PyArrayObject *array = (PyArrayObject *)object;
        if (!PyArray_CheckExact(object) || PyArray_NDIM(array) != 1 || PyArray_DIM(array, 0) != size
            || PyArray_TYPE(array) != NPY_DOUBLE || !PyArray_ISCARRAY_RO(array)) return NULL;
        return (double *)PyArray_DATA(array);
    }

    static inline PyObject *new_array(int ndim, const npy_intp *shape)
    {
        static PyArray_Descr *float64;
        if (!float64) float64 = PyArray_DescrFromType(NPY_DOUBLE);
        Py_INCREF(float64);
        return PyArray_NewFromDescr(&PyArray_Type, float64, ndim, shape, 0, 0, 0, 0);
    }

    /* A contiguous array of some of the numbers of another. */
    static inline PyObject *new_view(PyObject *base, double *start, int ndim, const npy_intp *shape)
    {
        PyArray_Descr *float64 = PyArray_DESCR((PyArrayObject *)base);
        Py_INCREF(float64);
        PyObject *view = PyArray_NewFromDescr(
            &PyArray_Type, float64, ndim, shape, 0, start, NPY_ARRAY_CARRAY, 0);
        if (view && PyArray_SetBaseObject((PyArrayObject *)view, Py_NewRef(base))) Py_CLEAR(view);
        return view;
    }
    """
    double *plain_vector(object value, Py_ssize_t size) noexcept
    object new_array(int ndim, const cnp.npy_intp *shape)
    object new_view(object base, double *start, int ndim, const cnp.npy_intp *shape)


cdef inline double *data(object array) noexcept:
    return <double *>cnp.PyArray_DATA(<cnp.ndarray>array)


cdef void *allocate(size_t size) except NULL
cpdef cnp.ndarray as_floats(object value, str name)
cdef cnp.ndarray as_rows(object value, str name, Py_ssize_t size)
cpdef cnp.ndarray finite_copy(object value, str name, Py_ssize_t size)
cdef cnp.ndarray checked_out(object out, int ndim, const cnp.npy_intp *shape)
cdef tuple out_tuple(object out, int count)
cdef int refuse_shared(list outs) except -1
