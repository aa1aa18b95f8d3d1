# Loads in the form that kernels read: kept by the user in a LoadBuffer, or packed for one call.

@cython.final
cdef class LoadBuffer:
    """Loads that are changed in place between calls. `Robot.load_buffer()` makes one.

    `set` and `add` take a resisting wrench, like `Load`, or any one load object. Each target holds
    one load of each kind. A refused update changes nothing. The buffer serves its robot and that
    robot's forks, and cannot be changed while a batch in another thread is using it.
    """

    cdef Targets targets
    cdef RawLoad *raw
    cdef int count, capacity, users
    # The loads with a vector for each row, each with its index.
    cdef list batched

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
        """Remove all the target's loads, and keep their room."""
        cdef int target = self.targets.index(link_id), kept = 0, i
        self.check_free()
        for i in range(self.count):
            if self.raw[i].target != target:
                self.raw[kept] = self.raw[i]
                kept += 1
        self.count = kept

    def clear(self):
        """Remove every load, and keep the room."""
        self.check_free()
        self.count = 0

    def __len__(self):
        return self.count

    def __reduce__(self):
        raise TypeError("a LoadBuffer belongs to one robot; pickle a list of loads instead")

    cdef int check_free(self) except -1:
        if self.users:
            raise RuntimeError("the LoadBuffer cannot be changed while a call is using it")
        return 0

    cdef int reserve(self, int capacity) except -1:
        cdef RawLoad *raw = <RawLoad *>allocate(capacity * sizeof(RawLoad))
        if self.count:
            memcpy(raw, self.raw, self.count * sizeof(RawLoad))
        PyMem_RawFree(self.raw)
        self.raw, self.capacity = raw, capacity
        return 0

    cdef int update(self, object item, object torque, object force, bint accumulate) except -1:
        cdef AnyLoad load
        cdef RawLoad new
        cdef RawLoad *old
        cdef int i = 0, k
        if not isinstance(item, AnyLoad):
            load = Load(
                item, NO_VECTOR if torque is None else torque, NO_VECTOR if force is None else force
            )
        elif torque is None and force is None:
            load = item
        else:
            raise TypeError("give a load, or a link with torque= and force=, but not both")
        if load.is_batched():
            raise ValueError("a LoadBuffer holds single vectors; pass per-row loads in a list")
        load.write(self.targets, &new)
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


cdef inline bint same_slot(const RawLoad *a, const RawLoad *b) noexcept:
    return (
        a.target == b.target and a.kind == b.kind
        and a.point[0] == b.point[0] and a.point[1] == b.point[1] and a.point[2] == b.point[2]
    )


cdef LoadBuffer new_buffer(Targets targets, int capacity):
    cdef LoadBuffer buffer = LoadBuffer.__new__(LoadBuffer)
    buffer.targets = targets
    buffer.reserve(capacity)
    return buffer


cdef LoadBuffer packed(object loads, Targets targets):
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
    cdef AnyLoad load
    for item in items:
        load = as_load(item)
        load.write(targets, buffer.raw + buffer.count)
        if load.is_batched():
            buffer.batched = [*(buffer.batched or ()), (buffer.count, load)]
        buffer.count += 1
    return buffer


cdef LoadBuffer loads_of_row(LoadBuffer loads, tuple lead, tuple row):
    """A copy with one row's vectors, or None if it would be empty."""
    if not loads.count:
        return None
    cdef LoadBuffer buffer = new_buffer(loads.targets, loads.count)
    cdef AnyLoad load
    cdef int i
    memcpy(buffer.raw, loads.raw, loads.count * sizeof(RawLoad))
    buffer.count = loads.count
    for i, load in loads.batched or ():
        if load.torque_rows is not None:
            read_vector(row_of(load.torque_rows, lead, row), "torque", buffer.raw[i].torque)
        if load.force_rows is not None:
            read_vector(row_of(load.force_rows, lead, row), "force", buffer.raw[i].force)
    return buffer


cdef object row_of(object rows, tuple lead, tuple row):
    return np.broadcast_to(rows, (*lead, rows.shape[rows.ndim - 1]))[row]
