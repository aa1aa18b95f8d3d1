"""A few steps of one state, by single calls. Setting up a rollout costs as much as a hundred."""

cimport numpy as cnp
from libc.string cimport memcpy

from kinegen_runtime.native cimport c_core as c
from kinegen_runtime.native.arrays cimport as_floats, data, holds_float32, new_array, new_result

from kinegen_runtime.errors import SolverError
from kinegen_runtime.package.own_step import DIVERGED

cnp.import_array()

cdef Py_ssize_t MOST_STEPS = 32


def short_run(robot, q0, qd0, grid, str method, forces, controls):
    """t, q, qd and aux. None for any other run, and for one that fails: a rollout tells why."""
    model = robot._library.manifest
    if model.constraints or model.aux or robot._settings.by_row or method == "implicit":
        return None
    if not 0 < grid.step_count <= MOST_STEPS or callable(forces) or callable(controls):
        return None
    try:
        return stepped(robot, q0, qd0, grid, method, forces, controls)
    except (SolverError, TypeError, ValueError):
        return None


cdef tuple stepped(robot, q0, qd0, grid, str method, forces, controls):
    cdef Py_ssize_t k, count = grid.step_count
    cdef cnp.npy_intp size = robot.generalized_count, length = count + 1
    cdef double start = grid.start, duration = grid.duration, dt = grid.dt, squares = 0
    rest = cnp.PyArray_ZEROS(1, &size, cnp.NPY_DOUBLE, 0)
    cdef cnp.ndarray q = as_floats(q0, "q0"), qd = rest if qd0 is None else as_floats(qd0, "qd0")
    if q.ndim != 1 or qd.ndim != 1 or qd.shape[0] != size:
        return None
    forces, controls = by_step(rest if forces is None else forces, count), by_step(controls, count)
    q = robot.integrate(q, rest)
    t, positions, velocities = new_array(1, &length), rows(q, length, q.shape[0]), rows(q, length, size)
    positions[0], velocities[0] = q, qd
    has_time, step = robot._library.manifest.has_time, robot.step
    for k in range(count):
        data(t)[k] = start + k * dt
        q, qd = step(
            q, qd, forces[k], min(dt, duration - k * dt),
            controls=controls[k], method=method, time=data(t)[k] if has_time else <object>0,
        )
        squares += recorded(q, positions, k + 1) + recorded(qd, velocities, k + 1)
    data(t)[count] = start + duration
    return (t, positions, velocities, rows(q, length, 0)) if squares < DIVERGED**2 else None


cdef object by_step(given, Py_ssize_t count):
    """The rows of a table, or a constant for each step."""
    if given is None:
        return [None] * count
    cdef cnp.ndarray array = as_floats(given, "an input")
    if array.ndim == 1:
        return [array] * count
    if array.ndim != 2 or array.shape[0] != count:
        raise ValueError("it is not a table with a row for each step")
    return array


cdef object rows(like, cnp.npy_intp count, cnp.npy_intp size):
    cdef cnp.npy_intp shape[2]
    shape[0], shape[1] = count, size
    return new_result(2, shape, holds_float32(like))


cdef double recorded(cnp.ndarray part, table, Py_ssize_t row) noexcept:
    """Copies a step's result to a row. Returns the sum of its squares."""
    cdef Py_ssize_t size = cnp.PyArray_NBYTES(part)
    memcpy(<char *>data(table) + row * size, data(part), size)
    return c.kinegen_squares(data(part), part.shape[0], holds_float32(part))
