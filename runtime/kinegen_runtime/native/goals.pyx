"""Checks the goals and limits of inverse kinematics, and lays them out for its kernel."""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.string cimport memcpy

from kinegen_runtime.native.arrays cimport as_floats, as_rows, data, finite_copy, new_array
from kinegen_runtime.native.library cimport Library
from kinegen_runtime.native.poses cimport matrix_of, rigid_matrices
from kinegen_runtime.native.targets cimport Place

import numpy as np

from kinegen_runtime.package.inverse_kinematics import Goal

cnp.import_array()

cdef int OFFSET = Goal.OFFSET, DESIRED = Goal.DESIRED, WEIGHTS = Goal.WEIGHTS
cdef int IN_GOAL_AXES = Goal.IN_GOAL_AXES, SIZE = Goal.SIZE
# Stands for infinity in a kernel's input. It fits single precision.
cdef double UNBOUNDED = 1e30
cdef object EVEN_WEIGHTS = np.ones(6)


def packed_goals(Library library, goals, weighting, tools, bint in_goal_axes, str name):
    """The targets' ids as C's integers, and for each batch entry the numbers of all its goals.

    `weighting` and `tools` are None, or dicts by target id. Messages call a goal `name`.
    """
    cdef bytes ids = PyBytes_FromStringAndSize(NULL, len(goals) * sizeof(int))
    cdef Place tool_place
    cdef const Place *place
    cdef Py_ssize_t n, row
    cdef cnp.ndarray desired, weights, rows
    cdef cnp.npy_intp size = len(goals) * SIZE
    cdef double *goal
    cdef list numbers = [], leads = []
    cdef int index
    for target, given in goals.items():
        index = library.targets.index(target)
        desired = checked_desired(given, name)
        weights = checked_weights(weighting.get(index) if weighting else None)
        numbers.append((index, desired, weights))
        if desired.ndim > 1 or weights.ndim > 1:
            leads += lead_of(desired), lead_of(weights)
    lead = broadcast(leads) if leads else ()
    rows = np.empty((*lead, size)) if leads else new_array(1, &size)
    for n in range(len(numbers)):
        index, desired, weights = numbers[n]
        tool = tools.get(index) if tools else None
        place = library.targets.place(library.targets.ids[index], tool, &tool_place)
        (<int *><char *>ids)[n] = index
        if leads:
            desired, weights = spread(desired, lead), spread(weights, lead)
        for row in range(cnp.PyArray_SIZE(rows) // size):
            goal = data(rows) + row * size + n * SIZE
            memcpy(goal + OFFSET, place.offset, sizeof(place.offset))
            memcpy(goal + WEIGHTS, row_of(weights, row), 6 * sizeof(double))
            goal[IN_GOAL_AXES] = in_goal_axes
            if desired.shape[desired.ndim - 1] == 3:
                write_position(goal, row_of(desired, row))
            else:
                memcpy(goal + DESIRED, row_of(desired, row), 12 * sizeof(double))
    return ids, rows


cdef void write_position(double *goal, const double *position) noexcept:
    cdef int i, j
    for i in range(3):
        for j in range(3):
            goal[DESIRED + 4 * i + j] = i == j
        goal[DESIRED + 4 * i + 3], goal[WEIGHTS + i] = position[i], 0


cdef cnp.ndarray checked_desired(object desired, str name):
    """Positions, or flattened homogeneous matrices."""
    cdef cnp.ndarray array = as_floats(matrix_of(desired), name)
    if array.ndim and array.shape[array.ndim - 1] == 3:
        return finite_copy(array, name, 3)
    if array.ndim < 2:
        raise ValueError(f"{name} must be a Pose, a 4x4 matrix, or a position of 3 entries")
    array = rigid_matrices(array, name)
    if array.ndim == 2:
        return cnp.PyArray_Ravel(array, cnp.NPY_CORDER)
    return array.reshape(*(<object>array).shape[:array.ndim - 2], 16)


cdef cnp.ndarray checked_weights(object weights):
    if weights is None:
        return EVEN_WEIGHTS
    array = as_floats(weights, "weights")
    array = finite_copy(array * EVEN_WEIGHTS if array.ndim == 0 else array, "weights", 6)
    if (array < 0).any():
        raise ValueError("weights cannot be negative")
    return array


cdef tuple lead_of(cnp.ndarray array):
    return (<object>array).shape[:array.ndim - 1]


cdef const double *row_of(cnp.ndarray array, Py_ssize_t row) noexcept:
    return data(array) + (row * array.shape[array.ndim - 1] if array.ndim > 1 else 0)


cpdef tuple broadcast(list leads):
    try:
        return np.broadcast_shapes(*leads)
    except ValueError:
        shapes = ", ".join([str(lead) for lead in leads if lead])
        raise ValueError(f"the leading dimensions do not broadcast: {shapes}") from None


cpdef cnp.ndarray spread(cnp.ndarray array, tuple lead):
    """The array, contiguous and broadcast to the batch's shape unless it is a single vector."""
    if array.ndim > 1:
        array = np.broadcast_to(array, (*lead, array.shape[array.ndim - 1]))
    return cnp.PyArray_GETCONTIGUOUS(array)


def packed_bounds(object coordinates, object limits):
    """For each batch entry, the lower and then the upper bounds of the velocity coordinates."""
    cdef cnp.ndarray position_of = coordinates.position_of, own_lower = coordinates.lower
    cdef cnp.npy_intp nv = position_of.shape[0], nq = own_lower.shape[0], size = 2 * nv
    cdef Py_ssize_t row, i, k
    if limits is None:
        bounds = new_array(1, &size)
        for k in range(nv):
            data(bounds)[k], data(bounds)[nv + k] = -UNBOUNDED, UNBOUNDED
        return bounds
    if not (isinstance(limits, (tuple, list, np.ndarray)) and len(limits) == 2):
        raise TypeError("limits must be a pair (lower, upper), each like q")
    lower, upper = as_rows(limits[0], "a lower limit", nq), as_rows(limits[1], "an upper limit", nq)
    if lower.ndim > 1 or upper.ndim > 1:
        lower, upper = np.broadcast_arrays(lower, upper)
        bounds = np.empty((*(<object>lower).shape[:lower.ndim - 1], size))
    else:
        bounds = new_array(1, &size)
    lower, upper = cnp.PyArray_GETCONTIGUOUS(lower), cnp.PyArray_GETCONTIGUOUS(upper)
    cdef const int *entries = <int *>data(position_of)
    cdef const double *least = data(own_lower)
    cdef const double *most = data(coordinates.upper)
    cdef double low, high
    for row in range(cnp.PyArray_SIZE(lower) // nq if nq else 0):
        for k in range(nv):
            data(bounds)[row * size + k], data(bounds)[row * size + nv + k] = -UNBOUNDED, UNBOUNDED
        k = 0
        for i in range(nq):
            low, high = data(lower)[row * nq + i], data(upper)[row * nq + i]
            while k < nv - 1 and entries[k] < i:
                k += 1
            overlaps = low <= min(most[i], UNBOUNDED) and high >= max(least[i], -UNBOUNDED)
            if not (low <= high and overlaps):
                fault = "leave no position within the model's own limits"
            elif entries[k] == i:
                data(bounds)[row * size + k] = max(low, -UNBOUNDED)
                data(bounds)[row * size + nv + k] = min(high, UNBOUNDED)
                continue
            elif low > least[i] or high < most[i]:
                fault = "must be infinite, since only a joint with one axis takes any"
            else:
                continue
            raise ValueError(f'the limits given for "{coordinates.labels["q"][i]}" {fault}')
    return bounds
