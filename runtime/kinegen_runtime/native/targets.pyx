"""The links and markers of a model: one space of names and ids."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_RawFree

from kinegen_runtime.native.arrays cimport allocate, data
from kinegen_runtime.native.poses cimport one_pose

import operator
from collections.abc import Iterable, Set

from kinegen_runtime.errors import listing, suggestion
from kinegen_runtime.package.abi import Quantity
from kinegen_runtime.package.manifest import TargetId

cnp.import_array()

cdef object ID_TYPE = TargetId
cdef int POSITION = Quantity.POSITION


@cython.final
cdef class Targets:
    def __cinit__(self, manifest):
        cdef int i
        self.manifest, self.count = manifest, len(manifest.targets)
        self.names = tuple([target.name for target in manifest.targets])
        self.ids = tuple([TargetId(i, manifest.fingerprint) for i in range(self.count)])
        self.by_name = dict(zip(self.names, self.ids))
        self.places = <Place *>allocate(self.count * sizeof(Place))
        for i, target in enumerate(manifest.targets):
            self.places[i].body, self.places[i].offset = target.body, target.offset
            self.places[i].provides = Quantity.among(target.provides)

    def __dealloc__(self):
        PyMem_RawFree(self.places)

    cpdef int index(self, object target) except -1:
        cdef Py_ssize_t i
        if type(target) is str:
            target = self.by_name.get(target, target)
        if type(target) is ID_TYPE:
            i = target
            if 0 <= i < self.count and self.ids[i] is target:
                return i
        robot = self.manifest.name
        if isinstance(target, str):
            if target in self.by_name:
                return self.by_name[target]
            raise ValueError(
                f'robot "{robot}" has no link or marker "{target}".'
                f"{suggestion(target, self.names)} It has {listing(self.names)}."
            )
        if isinstance(target, TargetId) and target.fingerprint != self.manifest.fingerprint:
            raise ValueError(
                f'the id {target} belongs to another model than "{robot}". '
                "Ask this robot for the id, or use the name"
            )
        check_target(target)
        index = operator.index(target)
        if not 0 <= index < self.count:
            raise ValueError(
                f'the id {index} is out of range: robot "{robot}" has 0 to {self.count - 1}'
            )
        return index

    cpdef int providing(self, object target, int needs, object user) except -1:
        """The target's index. It raises if the target does not provide what `user` needs."""
        cdef int i = self.index(target)
        if self.places[i].provides & needs != needs:
            raise ValueError(
                f"{user} needs a target that provides {Quantity(needs).word}, but "
                f'"{self.names[i]}" provides {" and ".join(self.manifest.targets[i].provides)}'
            )
        return i

    cdef bytes listed(self, object targets):
        """The ids of targets that have a position, as an array of C's integers."""
        if type(targets) is not list and type(targets) is not tuple:
            if isinstance(targets, (str, bytes, Set)) or not isinstance(targets, Iterable):
                raise TypeError(
                    f"targets must be a list of names or ids, not {type(targets).__name__}"
                )
        cdef tuple given = tuple(targets)
        cdef bytes ids = PyBytes_FromStringAndSize(NULL, len(given) * sizeof(int))
        cdef Py_ssize_t i
        for i in range(len(given)):
            (<int *><char *>ids)[i] = self.providing(given[i], POSITION, "kinematics")
        return ids

    def placement(self, target, tool):
        """`place` for Python: the body, and the twelve numbers of the offset."""
        cdef Place tool_place
        cdef const Place *place = self.place(target, tool, &tool_place)
        return place.body, [place.offset[i] for i in range(12)]

    cdef const Place *place(self, object target, object tool, Place *tool_place) except NULL:
        """A target's body and pose in it. With a tool, the tool's, written to `tool_place`."""
        cdef const Place *place = self.places + self.providing(target, POSITION, "kinematics")
        if tool is None:
            return place
        matrix = one_pose(tool, "tool")
        cdef const double *T = data(matrix)
        cdef const double *R
        cdef int i, j
        tool_place.body = place.body
        for i in range(3):
            R = place.offset + 3 * i
            for j in range(3):
                tool_place.offset[3 * i + j] = R[0] * T[j] + R[1] * T[4 + j] + R[2] * T[8 + j]
            tool_place.offset[9 + i] = place.offset[9 + i] + R[0] * T[3] + R[1] * T[7] + R[2] * T[11]
        return tool_place


cdef int check_target(object target) except -1:
    if isinstance(target, (str, int, cnp.integer)) and type(target) is not bool:
        return 0
    raise TypeError(f"a target is a name or an id, not {type(target).__name__}")
