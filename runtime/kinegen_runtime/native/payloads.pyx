"""The inertial parameters of a link that carries a payload."""

cimport numpy as cnp
from libc.math cimport fabs

from kinegen_runtime.native.arrays cimport data, new_array
from kinegen_runtime.native.parameters cimport finite

import numpy as np

cnp.import_array()

cdef enum:
    # The mass, the centre of mass, and the upper triangle of the inertia about that, by rows.
    BODY_SIZE = 10

cdef object NO_INERTIA = np.zeros((3, 3))
cdef str FORM = "a payload has a mass of 0 or more, a com of 3, and a 3x3 inertia or its diagonal"


def payload(manifest, int link, mass, com, inertia):
    """The parameters by name. Each has the leading dimensions of the arguments it depends on."""
    target = manifest.targets[link]
    cdef tuple names = tuple(target.inertia_parameters)
    if not names:
        raise ValueError(
            f'the inertia of "{target.name}" is compiled in. To change it at run time, '
            f'make the model with variable_inertia=["{target.name}"]'
        )
    cdef double own[BODY_SIZE]
    cdef double both[BODY_SIZE]
    cdef int k
    known, values = manifest.parameters, manifest.parameter_values
    for k in range(BODY_SIZE):
        own[k] = values[known.index(names[k])]

    m, c = finite("mass", mass), finite("com", com)
    I = NO_INERTIA if inertia is None else as_matrices(finite("inertia", inertia))
    if (m < 0 if type(m) is float else (m < 0).any()) or not ends_in_threes(c, 1):
        raise ValueError(FORM)
    check_inertias(I)
    if type(m) is float and cnp.PyArray_NDIM(c) == 1 and cnp.PyArray_NDIM(I) == 2:
        combine(own, m, data(c), data(I), both)
        return {names[k]: both[k] for k in range(BODY_SIZE)}
    centres, bodies = combined(own, m, c, NO_INERTIA), combined(own, m, c, I)
    columns = [(centres if k < 4 else bodies)[..., k] for k in range(1, BODY_SIZE)]
    return dict(zip(names, [own[0] + m, *columns]))


cdef bint ends_in_threes(object value, int count) noexcept:
    if type(value) is float or cnp.PyArray_NDIM(value) < count:
        return False
    cdef cnp.npy_intp *last = cnp.PyArray_DIMS(value) + cnp.PyArray_NDIM(value) - count
    return last[0] == 3 and last[count - 1] == 3


cdef object as_matrices(object inertia):
    cdef cnp.npy_intp shape[2]
    cdef int k
    if ends_in_threes(inertia, 2):
        return inertia
    if not ends_in_threes(inertia, 1) or cnp.PyArray_NDIM(inertia) > 1:
        raise ValueError(FORM)
    shape[0] = shape[1] = 3
    matrix = new_array(2, shape)
    for k in range(9):
        data(matrix)[k] = data(inertia)[k // 4] if k % 4 == 0 else 0
    return matrix


cdef int check_inertias(cnp.ndarray matrices) except -1:
    cdef Py_ssize_t row
    cdef const double *I
    cdef int i, j
    for row in range(cnp.PyArray_SIZE(matrices) // 9):
        I = data(matrices) + 9 * row
        for i in range(3):
            for j in range(3):
                if fabs(I[3 * i + j] - I[3 * j + i]) > 1e-15 + 1e-9 * fabs(I[3 * j + i]):
                    raise ValueError("the inertia is not symmetric")
        if not is_semidefinite(I):
            raise ValueError("the inertia has a negative principal moment")
    return 0


cdef bint is_semidefinite(const double *I) noexcept:
    """Whether I / trace + 1e-9·1 has positive pivots in its LDLᵀ factorisation, or I is zero."""
    cdef double trace = I[0] + I[4] + I[8]
    if trace <= 0:
        return I[0] == I[3] == I[4] == I[6] == I[7] == I[8] == 0
    cdef double yx = I[3] / trace, zx = I[6] / trace, dx = I[0] / trace + 1e-9
    cdef double dy = I[4] / trace + 1e-9 - yx * yx / dx, zy = I[7] / trace - zx * yx / dx
    return dx > 0 and dy > 0 and I[8] / trace + 1e-9 - zx * zx / dx - zy * zy / dy > 0


cdef object combined(const double *own, m, c, I):
    """`combine` for each batch entry."""
    lead = np.broadcast_shapes(np.shape(m), c.shape[:c.ndim - 1], I.shape[:I.ndim - 2])
    m, c, I = [
        np.broadcast_to(x, lead + shape).copy() for x, shape in ((m, ()), (c, (3,)), (I, (3, 3)))
    ]
    bodies = np.empty((*lead, BODY_SIZE))
    cdef Py_ssize_t i
    for i in range(cnp.PyArray_SIZE(m)):
        combine(own, data(m)[i], data(c) + 3 * i, data(I) + 9 * i, data(bodies) + BODY_SIZE * i)
    return bodies


cdef void combine(
    const double *own, double m, const double *c, const double *I, double *both
) noexcept:
    """Two bodies about their common centre: the parallel-axis term has their reduced mass."""
    cdef double apart[3]
    cdef double total = own[0] + m, share = m / total if total > 0 else 0, squares = 0, spread
    cdef int i, j, k = 4
    both[0] = total
    for i in range(3):
        apart[i] = c[i] - own[1 + i]
        both[1 + i] = own[1 + i] + share * apart[i]
        squares += apart[i] * apart[i]
    for i in range(3):
        for j in range(i, 3):
            spread = (squares if i == j else 0) - apart[i] * apart[j]
            both[k] = own[k] + (I[3 * i + j] + own[0] * share * spread)
            k += 1
