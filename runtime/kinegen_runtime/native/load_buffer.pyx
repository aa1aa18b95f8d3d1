"""Loads in the form that kernels read: kept by the user in a LoadBuffer, or packed for one call."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree
from libc.string cimport memcpy

from kinegen_runtime.native.arrays cimport allocate, data
from kinegen_runtime.native.c_core cimport all_finite
from kinegen_runtime.native.loads cimport AnyLoad

import os

import numpy as np

from kinegen_runtime.native.loads import Force, Load, Torque

cnp.import_array()

cdef tuple NO_VECTOR = (0.0, 0.0, 0.0)
# A buffer for each running call that uses one. A forked child has none of those calls.
cdef list in_use = []
os.register_at_fork(after_in_child=in_use.clear)


@cython.final
cdef class LoadBuffer:
    """Loads that are changed in place between calls. `Robot.load_buffer()` makes one.

    `set` and `add` take a resisting wrench, like `Load`, or any one load object. Each target holds
    one load of each kind. A refused update changes nothing. The buffer serves its robot and that
    robot's forks, and cannot be changed while a batch or a simulation is using it.
    """

    def __init__(self):
        raise TypeError("a LoadBuffer comes from robot.load_buffer()")

    def __dealloc__(self):
        PyMem_RawFree(self.raw)

    def set(self, link_id, torque=None, force=None):
        """Replace the target's load of this kind."""
        self.update(link_id, torque, force, False)

    def add(self, link_id, torque=None, force=None):
        """Add to the target's load of this kind."""
        self.update(link_id, torque, force, True)

    def remove(self, link_id):
        """Remove all the target's loads, and keep their memory."""
        cdef int target = self.targets.index(link_id), kept = 0, i
        self.check_free()
        for i in range(self.count):
            if self.raw[i].link_id != target:
                self.raw[kept] = self.raw[i]
                kept += 1
        self.count = kept

    def clear(self):
        """Remove every load, and keep the memory."""
        self.check_free()
        self.count = 0

    def __len__(self):
        return self.count

    def __reduce__(self):
        raise TypeError("a LoadBuffer belongs to one robot; pickle a list of loads instead")

    cdef int check_free(self) except -1:
        if self in in_use:
            raise RuntimeError("the LoadBuffer cannot be changed while a call is using it")
        return 0

    cdef int reserve(self, int capacity) except -1:
        cdef kinegen_host_load *raw = <kinegen_host_load *>allocate(capacity * sizeof(raw[0]))
        if self.count:
            memcpy(raw, self.raw, self.count * sizeof(kinegen_host_load))
        PyMem_RawFree(self.raw)
        self.raw, self.capacity = raw, capacity
        return 0

    cdef int update(self, object item, object torque, object force, bint accumulate) except -1:
        cdef AnyLoad load
        cdef kinegen_host_load new
        cdef kinegen_host_load *old
        cdef int i = 0, k
        if not isinstance(item, AnyLoad):
            load = Load(
                item, NO_VECTOR if torque is None else torque, NO_VECTOR if force is None else force
            )
        elif torque is None and force is None:
            load = item
        else:
            raise TypeError("give a load, or a link with torque= and force=, but not both")
        load.write(self.targets, &new)
        if load.is_batched():
            raise ValueError("a LoadBuffer holds single vectors; pass per-row loads in a list")
        self.check_free()

        while i < self.count and not same_slot(self.raw + i, &new):
            i += 1
        if i < self.count:
            old = self.raw + i
            for k in range(3):  # A Force and a Torque share a slot, and leave each other alone.
                new.torque[k] += old.torque[k] if accumulate or isinstance(load, Force) else 0
                new.force[k] += old.force[k] if accumulate or isinstance(load, Torque) else 0
            if not (all_finite(new.torque, 3) and all_finite(new.force, 3)):
                raise ValueError("the accumulated load would not be finite")
        elif i == self.capacity:
            self.reserve(2 * self.capacity)
        self.raw[i] = new
        self.count = max(self.count, i + 1)
        return 0

    cdef int keep_rows(self, object rows, const double *vector) except -1:
        """Record a vector of the load being added, if it has batch dimensions."""
        if rows is not None:
            entry = f"loads[{self.count}]", rows, <char *>vector - <char *>self.raw
            self.by_row = [*(self.by_row or ()), entry]
        return 0

    cdef LoadBuffer copy(self):
        cdef LoadBuffer other = new_buffer(self.targets, self.count)
        memcpy(other.raw, self.raw, self.count * sizeof(kinegen_host_load))
        other.count, other.by_row = self.count, self.by_row
        return other


cdef inline bint same_slot(const kinegen_host_load *a, const kinegen_host_load *b) noexcept:
    return (
        a.link_id == b.link_id and a.kind == b.kind
        and a.point[0] == b.point[0] and a.point[1] == b.point[1] and a.point[2] == b.point[2]
    )


cpdef LoadBuffer new_buffer(Targets targets, int capacity):
    cdef LoadBuffer buffer = LoadBuffer.__new__(LoadBuffer)
    buffer.targets = targets
    buffer.reserve(capacity)
    return buffer


cpdef LoadBuffer packed(object loads, Targets targets):
    """A `loads` argument as a buffer. Forks share `targets`, and no other robots do."""
    if type(loads) is LoadBuffer:
        if (<LoadBuffer>loads).targets is not targets:
            raise ValueError(
                "the LoadBuffer belongs to another robot. Use this robot's load_buffer(), "
                "or a fork of the robot that made it"
            )
        return loads
    if isinstance(loads, AnyLoad):
        loads = (loads,)
    elif loads is None:
        loads = ()
    elif isinstance(loads, str) or not hasattr(loads, "__iter__"):
        raise TypeError(
            f"loads must be a list of loads or a LoadBuffer, not {type(loads).__name__}"
        )
    cdef tuple items = tuple(loads)
    cdef LoadBuffer buffer = new_buffer(targets, len(items))
    cdef kinegen_host_load *raw
    for item in items:
        if not isinstance(item, AnyLoad):
            raise TypeError(
                f"loads must be Load, Force, Torque and their like, not {type(item).__name__}"
            )
        raw = buffer.raw + buffer.count
        (<AnyLoad>item).write(targets, raw)
        buffer.keep_rows((<AnyLoad>item).torque_rows, raw.torque)
        buffer.keep_rows((<AnyLoad>item).force_rows, raw.force)
        buffer.count += 1
    return buffer


@cython.final
cdef class HeldLoads:
    """`with` gives a copy of a `loads` argument, and meanwhile a user's buffer refuses changes."""

    cdef LoadBuffer buffer

    def __cinit__(self, loads, Targets targets):
        self.buffer = packed(loads, targets)

    def __enter__(self):
        copy = self.buffer.copy()
        in_use.append(self.buffer)
        return copy

    def __exit__(self, kind, error, traceback):
        if self.buffer in in_use:
            in_use.remove(self.buffer)


def leading_shapes(LoadBuffer loads):
    """The batch shapes of the load vectors that have any."""
    return [rows.shape[:rows.ndim - 1] for _, rows, _ in loads.by_row or ()]


def loads_of_row(LoadBuffer loads, tuple lead, tuple row):
    """A copy with one row's vectors, or with several rows' if `row` holds index arrays."""
    cdef LoadBuffer own = loads.copy()
    cdef Py_ssize_t offset
    own.by_row = None
    for name, rows, offset in loads.by_row or ():
        vectors = np.ascontiguousarray(np.broadcast_to(rows, (*lead, 3))[row])
        if vectors.ndim > 1:
            own.by_row = [*(own.by_row or ()), (name, vectors, offset)]
        else:
            memcpy(<char *>own.raw + offset, data(vectors), 3 * sizeof(double))
    return own
