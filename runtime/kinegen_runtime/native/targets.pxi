# The links and markers of a model: one space of names and ids.

cdef enum:
    POSITION = 1, ORIENTATION = 2, MASS = 4, COORDINATE = 8

cdef dict QUANTITIES = {
    "position": POSITION, "orientation": ORIENTATION, "mass": MASS, "coordinate": COORDINATE
}


cdef struct Frame:
    int body
    int provides
    double offset[12]


@cython.final
cdef class Targets:
    cdef str robot, fingerprint
    cdef tuple names, ids
    cdef list records
    cdef dict by_name
    cdef Frame *frames
    cdef int count, link_count

    def __cinit__(self, manifest):
        cdef int i
        self.robot, self.fingerprint = manifest["name"], manifest["fingerprint"]
        self.records = manifest["targets"]
        self.count, self.link_count = len(self.records), manifest["link_count"]
        self.names = tuple([record["name"] for record in self.records])
        self.ids = tuple([TargetId(i, self.fingerprint) for i in range(self.count)])
        self.by_name = dict(zip(self.names, self.ids))
        self.frames = <Frame *>allocate(self.count * sizeof(Frame))
        for i, record in enumerate(self.records):
            self.frames[i].body, self.frames[i].offset = record["body"], record["offset"]
            self.frames[i].provides = sum([QUANTITIES.get(name, 0) for name in record["provides"]])

    def __dealloc__(self):
        PyMem_RawFree(self.frames)

    cdef inline int index(self, object target) except -1:
        cdef Py_ssize_t i
        if type(target) is str:
            target = self.by_name.get(target, target)
        if type(target) is TargetId:
            i = target
            if 0 <= i < self.count and self.ids[i] is target:
                return i
        return self.slow_index(target)

    cdef int slow_index(self, object target) except -1:
        if isinstance(target, str):
            if target in self.by_name:
                return self.by_name[target]
            raise ValueError(
                f'robot "{self.robot}" has no link or marker "{target}".'
                f"{suggestion(target, self.names)} It has {listing(self.names)}."
            )
        if isinstance(target, TargetId) and target.fingerprint != self.fingerprint:
            raise ValueError(
                f'the id {target} belongs to another model than "{self.robot}". '
                "Ask this robot for the id, or use the name"
            )
        check_target(target)
        index = operator.index(target)
        if not 0 <= index < self.count:
            raise ValueError(
                f'the id {index} is out of range: robot "{self.robot}" has 0 to {self.count - 1}'
            )
        return index

    cdef inline int providing(self, object target, int needs, str user) except -1:
        cdef int i = self.index(target)
        if self.frames[i].provides & needs != needs:
            needed = " and ".join([name for name, bit in QUANTITIES.items() if bit & needs])
            raise ValueError(
                f'{user} needs a target that provides {needed}, but "{self.names[i]}" provides '
                f"{' and '.join(self.records[i]['provides'])}"
            )
        return i

    cdef inline const Frame *frame(self, object target, object tool, Frame *room) except NULL:
        """A target's frame. With a tool, that frame in it, which is written to `room`."""
        cdef const Frame *frame = self.frames + self.providing(target, POSITION, "kinematics")
        if tool is None:
            return frame
        cdef double inner[12]
        cdef const double *R
        cdef int i, j
        read_pose(tool, "tool", inner)
        room.body = frame.body
        for i in range(3):
            R = frame.offset + 3 * i
            for j in range(3):
                room.offset[3 * i + j] = R[0] * inner[j] + R[1] * inner[3 + j] + R[2] * inner[6 + j]
            room.offset[9 + i] = (
                frame.offset[9 + i] + R[0] * inner[9] + R[1] * inner[10] + R[2] * inner[11]
            )
        return room


cdef inline int check_target(object target) except -1:
    if isinstance(target, (str, int, cnp.integer)) and type(target) is not bool:
        return 0
    raise TypeError(f"a target is a name or an id, not {type(target).__name__}")


cdef void *allocate(size_t size) except NULL:
    cdef void *memory = PyMem_RawMalloc(size + 1)
    if memory == NULL:
        raise MemoryError()
    return memory
