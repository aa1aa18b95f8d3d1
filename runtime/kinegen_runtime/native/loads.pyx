"""The loads that a call can take. They are immutable, and each is checked when it is made."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from kinegen_runtime.native cimport c_core as c
from kinegen_runtime.native.arrays cimport as_floats, data, finite_copy
from kinegen_runtime.native.targets cimport check_target

import numpy as np

from kinegen_runtime.native.foreign import is_foreign
from kinegen_runtime.package.abi import Quantity

cnp.import_array()

cdef int POSITION = Quantity.POSITION, ORIENTATION = Quantity.ORIENTATION
cdef int MASS = Quantity.MASS, COORDINATE = Quantity.COORDINATE
cdef tuple NO_VECTOR = (0.0, 0.0, 0.0)


cdef class AnyLoad:
    cdef int start(self, object target, int kind, int needs) except -1:
        if self.target is not None:
            raise TypeError("a load cannot be changed; make another")
        check_target(target)
        self.target, self.raw.kind, self.needs = target, kind, needs
        return 0

    cdef bint is_batched(self) noexcept:
        return self.torque_rows is not None or self.force_rows is not None

    cdef int write(self, Targets targets, kinegen_host_load *raw) except -1:
        if self.is_batched():
            refuse_foreign(self)
            if is_symbolic(self.torque_rows) or is_symbolic(self.force_rows):
                raise TypeError(
                    f"{self!r} holds an expression, which is compiled: give it to model.add. "
                    "In simulate, loads= may also be a function of (t, q, qd)"
                )
        raw[0] = self.raw
        raw.link_id = targets.providing(self.target, self.needs, self)
        return 0

    def _record(self):
        """For a model to keep: the target, what it must provide, the kind and the three vectors."""
        refuse_foreign(self)
        torque = vector_of(self.raw.torque, self.torque_rows)
        force = vector_of(self.raw.force, self.force_rows)
        if torque.ndim > 1 or force.ndim > 1 or not isinstance(self.target, str):
            raise ValueError("a load in a model has single vectors, and a target that is a name")
        needs = tuple([quantity.word for quantity in Quantity(self.needs)])
        vectors = tuple(torque.tolist()), tuple(force.tolist()), tuple(self.raw.point)
        return self.target, needs, self.raw.kind, *vectors

    def __repr__(self):
        _, given = self.__reduce__()
        shown = [tuple(x.tolist()) if cnp.PyArray_Check(x) and x.ndim == 1 else x for x in given]
        return f"{type(self).__name__}({', '.join(map(repr, shown))})"


cdef object kept_foreign(object value):
    return tuple(value) if isinstance(value, (list, np.ndarray)) else value


cdef bint is_kept_foreign(object rows) noexcept:
    return rows is not None and not cnp.PyArray_Check(rows)


cdef int refuse_foreign(AnyLoad load) except -1:
    if is_kept_foreign(load.torque_rows) or is_kept_foreign(load.force_rows):
        raise TypeError(
            f"{load!r} holds a value of another library, not numbers. "
            "Only kinegen's binding for that library, such as for_casadi, takes it"
        )
    return 0


cdef object read_vector(object value, str name, double *vector):
    """Store a plain vector in place. A batch, a symbolic or a foreign vector is returned."""
    cdef int i
    if type(value) is tuple and len(<tuple>value) == 3:
        for i in range(3):
            entry = (<tuple>value)[i]
            vector[i] = entry if type(entry) is float or type(entry) is int else INFINITY
        if c.all_finite(vector, 3):
            return None
    cdef bint is_numbers = cnp.PyArray_Check(value) and cnp.PyArray_ISNUMBER(value)
    if not is_numbers and is_foreign(value):
        memset(vector, 0, 3 * sizeof(double))
        return kept_foreign(value)
    cdef cnp.ndarray array
    try:
        array = finite_copy(value, name, 3)
    except TypeError:
        array = np.array(value, dtype=object)
        if array.size != 3 or not is_symbolic(array):
            raise
        array = array.ravel()
    if array.ndim == 1 and not is_symbolic(array):
        memcpy(vector, data(array), 3 * sizeof(double))
        return None
    memset(vector, 0, 3 * sizeof(double))
    return array


cdef bint is_symbolic(cnp.ndarray array) except -1:
    """Whether it holds a SymPy expression, or a parameter, which can become one."""
    if array is None or cnp.PyArray_TYPE(array) != cnp.NPY_OBJECT:
        return False
    return any([hasattr(x, "free_symbols") or hasattr(x, "_sympy_") for x in array.flat])


cdef object vector_of(const double *vector, object rows):
    """What `read_vector` read, as a read-only array unless it is foreign."""
    if is_kept_foreign(rows):
        return rows
    array = np.array([vector[0], vector[1], vector[2]]) if rows is None else rows.view()
    array.flags.writeable = False
    return array


@cython.final
cdef class Load(AnyLoad):
    """Load(link_id, torque=(0, 0, 0), force=(0, 0, 0))
--

A resisting wrench, in the link's axes and at its origin.

    It adds to the effort of `gravity` and `inverse_dynamics`, and is subtracted from the effort in
    `forward_dynamics`: the opposite of a force applied to the robot.
    """

    def __init__(self, link_id, torque=NO_VECTOR, force=NO_VECTOR):
        self.start(link_id, c.KINEGEN_LOAD_RESISTING, POSITION | ORIENTATION)
        self.torque_rows = read_vector(torque, "torque", self.raw.torque)
        self.force_rows = read_vector(force, "force", self.raw.force)

    @property
    def link_id(self):
        return self.target

    @property
    def torque(self):
        return vector_of(self.raw.torque, self.torque_rows)

    @property
    def force(self):
        return vector_of(self.raw.force, self.force_rows)

    def __reduce__(self):
        return Load, (self.target, self.torque, self.force)


@cython.final
cdef class Force(AnyLoad):
    """Force(target, vector, body_fixed=False, point=(0, 0, 0))
--

A force applied to the robot, in world axes or, with `body_fixed`, the target's own.

    It acts at the target's origin, or at `point` in the target's frame.
    """

    cdef readonly bint body_fixed

    def __init__(self, target, vector, bint body_fixed=False, point=NO_VECTOR):
        if body_fixed:
            self.start(target, c.KINEGEN_LOAD_BODY_FIXED, POSITION | ORIENTATION)
        else:
            self.start(target, c.KINEGEN_LOAD_WORLD, POSITION)
        self.body_fixed = body_fixed
        self.force_rows = read_vector(vector, "vector", self.raw.force)
        if read_vector(point, "point", self.raw.point) is not None:
            raise ValueError("point must be one vector of numbers, not a batch or an expression")

    @property
    def vector(self):
        return vector_of(self.raw.force, self.force_rows)

    @property
    def point(self):
        return vector_of(self.raw.point, None)

    def __reduce__(self):
        return Force, (self.target, self.vector, self.body_fixed, self.point)


@cython.final
cdef class Torque(AnyLoad):
    """Torque(target, vector, body_fixed=False)
--

A torque applied to the robot, in world axes or, with `body_fixed`, the target's own."""

    cdef readonly bint body_fixed

    def __init__(self, target, vector, bint body_fixed=False):
        kind = c.KINEGEN_LOAD_BODY_FIXED if body_fixed else c.KINEGEN_LOAD_WORLD
        self.start(target, kind, ORIENTATION)
        self.body_fixed = body_fixed
        self.torque_rows = read_vector(vector, "vector", self.raw.torque)

    @property
    def vector(self):
        return vector_of(self.raw.torque, self.torque_rows)

    def __reduce__(self):
        return Torque, (self.target, self.vector, self.body_fixed)


@cython.final
cdef class MassLoad(AnyLoad):
    """MassLoad(target, acceleration)
--

The link's own mass times a world acceleration, applied at its centre of mass.

    Links that are fixed to it do not count.
    """

    def __init__(self, target, acceleration):
        self.start(target, c.KINEGEN_LOAD_MASS, MASS)
        self.force_rows = read_vector(acceleration, "acceleration", self.raw.force)

    @property
    def acceleration(self):
        return vector_of(self.raw.force, self.force_rows)

    def __reduce__(self):
        return MassLoad, (self.target, self.acceleration)


@cython.final
cdef class CoordinateForce(AnyLoad):
    """CoordinateForce(target, value)
--

A force applied along a coordinate marker. On a first-order state, it adds to the rate."""

    def __init__(self, target, value):
        self.start(target, c.KINEGEN_LOAD_COORDINATE, COORDINATE)
        if is_foreign(value):
            self.force_rows = kept_foreign(value)
            return
        try:
            values = as_floats(value, "value")
        except TypeError:
            values = np.array(value, dtype=object)
            if values.ndim or not is_symbolic(values):
                raise
        vector = np.full((*np.shape(values), 3), 0.0, values.dtype)
        vector[..., 0] = values
        self.force_rows = read_vector(vector, "value", self.raw.force)

    @property
    def value(self):
        if is_kept_foreign(self.force_rows):
            return self.force_rows
        return self.raw.force[0] if self.force_rows is None else self.force_rows.take(0, -1)

    def __reduce__(self):
        return CoordinateForce, (self.target, self.value)
