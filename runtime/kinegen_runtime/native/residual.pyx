"""The residual of the equations of motion, r = inverse dynamics + Gᵀλ, and its sparse tangent.

It calls one robot's kernels with settings and memory of its own, so it needs no GIL.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs

from kinegen_runtime.native cimport c_core as c
from kinegen_runtime.native.arrays cimport data, finite_copy, new_array
from kinegen_runtime.native.library cimport Library
from kinegen_runtime.native.load_buffer cimport packed
from kinegen_runtime.native.sparse cimport append
from kinegen_runtime.native.vectors cimport add_rows, clear, combine, copy, largest

import numpy as np

cnp.import_array()

# The step of a central difference, at which its two errors are each about 1e-11. It changes q̇ by
# no more than the second.
cdef double STEP = 5e-6, LONGEST_RATE_STEP = 1e-3
# A slope this small beside the efforts is the round-off of a difference.
cdef double NOISE = 1e-9
# These take some hundredths of a second, and repay taking the GIL. A call counts as the second.
cdef double OPERATIONS_BETWEEN_SIGNALS = 1e8, OPERATIONS_OF_A_CALL = 100


cdef object array_of(const double *numbers, Py_ssize_t size):
    cdef cnp.npy_intp length = size
    array = new_array(1, &length)
    copy(data(array), numbers, size)
    return array


cdef int refuse(Kernel kernel, int status) except -1 with gil:
    raise kernel.error(status)


@cython.final
cdef class Residual:
    def __init__(self, Library library not None, settings, loads):
        manifest, self.memory = library.manifest, []
        self.Q, self.G = len(library.coordinates.neutral), len(library.coordinates.owners)
        self.row_count = sum([constraint.rows for constraint in manifest.constraints])
        self.loads = packed(loads, library.targets)
        self.has_items = bool(manifest.items or manifest.permanent_load_count)
        layout, self.settings = settings.layout, <double *>self.keep(settings.values, float)
        self.aux, self.aux_count = self.settings + <int>layout.aux.start, layout.aux.size
        self.time, self.has_time = self.settings + <int>layout.time.start, layout.time.size

        def kernel(name, is_needed=True):
            return library.kernel(name) if is_needed else None

        self.integrate_kernel = kernel("integrate")
        self.efforts_kernel = kernel("inverse_dynamics")
        inelastic = kernel("inelastic_efforts", manifest.flexible)
        self.inelastic_kernel = inelastic or self.efforts_kernel
        self.elements_kernel = kernel("element_matrices", manifest.flexible)
        self.constraints_kernel = kernel("constraint_equations", self.row_count)
        self.aux_kernel = kernel("aux_rates", self.aux_count)
        used = self.integrate_kernel, self.efforts_kernel, self.inelastic_kernel
        used += self.elements_kernel, self.constraints_kernel, self.aux_kernel
        self.work = self.room(max([each.description.work for each in used if each]))

        in_cable, elements, value_count = np.zeros(self.G, bool), [np.zeros(0)], 0
        for body in manifest.flexible:
            blocks = np.array(body.blocks)
            count, size = blocks.shape
            in_cable[blocks] = bool(body.cable)
            elements.append(np.column_stack([np.full(count, size), blocks]).ravel())
            self.element_count += count
            value_count += count * size**2
        self.elements = <int *>self.keep(np.concatenate(elements), np.intc)
        self.element_values = self.room(value_count)
        self.in_cable = <char *>self.keep(in_cable, bool)
        self.has_cables, self.has_constant_mass = in_cable.any(), in_cable.all()
        self.order = np.argsort(~in_cable, kind="stable")  # What borders the bands comes last.
        self.is_differenced = <char *>self.keep(in_cable, bool)
        probe = np.random.default_rng(0).uniform(0.5, 1, self.G) * in_cable
        self.probe, self.direction = <double *>self.keep(probe, float), self.room(self.G)
        self.slope, self.near = self.room(self.G), self.room(self.Q + 4 * self.G)
        self.rest = self.room(max(self.G, self.row_count))
        self.near_constraints = self.room_for_constraints()

    @property
    def changing_settings(self):
        """The first-order states and the time, as the kernels are given them just now."""
        aux, time = array_of(self.aux, self.aux_count), array_of(self.time, self.has_time)
        return {"aux": aux, "time": time}

    def tangent_at(self, q, qd, qdd, multipliers, weights):
        cdef EntryList out = EntryList()
        q, multipliers = finite_copy(q, "q", self.Q), finite_copy(multipliers, "λ", self.row_count)
        qd, qdd = finite_copy(qd, "qd", self.G), finite_copy(qdd, "qdd", self.G)
        cdef Motion at = Motion(data(q), data(qd), data(qdd), data(multipliers))
        cdef Weights scales = Weights(weights[0], weights[1], weights[2])
        with nogil:
            self.tangent(at, scales, out)
        return out

    # Memory that lasts as long as this object does.

    cdef double *room(self, Py_ssize_t size) except NULL:
        self.memory.append(zeros := np.zeros(size + 1))
        return data(zeros)

    cdef void *keep(self, object values, object dtype) except NULL:
        self.memory.append(own := np.array(values, dtype))
        return data(own)

    cdef Constraints room_for_constraints(self) except *:
        cdef Py_ssize_t rows = self.row_count, entries = rows * self.G
        return Constraints(
            self.room(rows), self.room(entries), self.room(rows), self.room(entries),
            self.room(rows), self.room(6 * rows),
        )

    # The kernels

    cdef int call(self, Kernel kernel, void **arrays) except -1 nogil:
        """The first of the arrays is left for the settings."""
        cdef c.kinegen_call call
        arrays[0], call.arrays, call.work = self.settings, arrays, self.work
        call.loads, call.load_count = self.loads.raw, self.loads.count
        cdef int status = kernel.core.single(&call)
        if status == c.KINEGEN_OK:
            status = c.kinegen_check_results(&kernel.core, arrays, 1)
        if status != c.KINEGEN_OK:
            refuse(kernel, status)
        self.operations += kernel.core.operations + OPERATIONS_OF_A_CALL
        if self.operations > OPERATIONS_BETWEEN_SIGNALS:
            self.notice_signals()
        return 0

    cdef int notice_signals(self) except -1 with gil:
        self.operations = 0
        if self.must_stop:
            raise KeyboardInterrupt
        return PyErr_CheckSignals()

    cdef int integrate(self, const double *q, const double *dq, double *out) except -1 nogil:
        cdef void *arrays[4]
        arrays[1], arrays[2], arrays[3] = <void *>q, <void *>dq, out
        return self.call(self.integrate_kernel, arrays)

    cdef int efforts(
        self, const double *q, const double *qd, const double *qdd, double *out
    ) except -1 nogil:
        cdef void *arrays[5]
        arrays[1], arrays[2], arrays[3], arrays[4] = <void *>q, <void *>qd, <void *>qdd, out
        return self.call(self.efforts_kernel, arrays)

    cdef int aux_rates(self, const double *q, const double *qd, double *out) except -1 nogil:
        cdef void *arrays[4]
        arrays[1], arrays[2], arrays[3] = <void *>q, <void *>qd, out
        return self.call(self.aux_kernel, arrays)

    cdef int constraints(
        self, const double *q, const double *qd, Constraints *out
    ) except -1 nogil:
        cdef void *arrays[9]
        arrays[1], arrays[2] = <void *>q, <void *>qd
        arrays[3], arrays[4] = out.residual, out.gradient
        arrays[5], arrays[6] = out.velocity_residual, out.jacobian
        arrays[7], arrays[8] = out.bias, out.directions
        return self.call(self.constraints_kernel, arrays)

    # The tangent

    cdef int mass(self, const double *q, EntryList out) except -1 nogil:
        return self.tangent(Motion(q, self.rest, self.rest, self.rest), Weights(0, 0, 1), out)

    cdef int tangent(self, Motion at, Weights weights, EntryList out) except -1 nogil:
        """Elements bring their own matrices. The rest is differenced, but only by the coordinates
        that it depends on, so the cost is linear in a cable's length.
        """
        cdef int row, k
        out.count = 0
        for k in range(self.G):
            self.is_differenced[k] = not self.in_cable[k]
        if self.has_cables and (self.has_items or self.loads.count):
            if weights.stiffness or weights.damping:
                self.mark_touched(at, weights)
        if self.element_count:
            self.add_elements(at, weights, out)
        clear(self.direction, self.G)
        for k in range(self.G):
            if self.is_differenced[k]:
                self.direction[k] = 1
                self.find_slope(at, weights, self.direction)
                self.direction[k] = 0
                out.reserve(self.G)
                for row in range(self.G):
                    append(out, row, k, self.slope[row])
        return 0

    cdef int add_elements(self, Motion at, Weights weights, EntryList out) except -1 nogil:
        cdef void *arrays[5]
        cdef const int *element = self.elements
        cdef const double *value = self.element_values
        cdef int _, i, j, size
        arrays[1], arrays[2], arrays[3] = <void *>at.q, <void *>at.qd, &weights
        arrays[4] = self.element_values
        self.call(self.elements_kernel, arrays)
        for _ in range(self.element_count):
            size = element[0]
            out.reserve(size * size)
            for i in range(size):
                for j in range(size):
                    append(out, element[1 + i], element[1 + j], value[i * size + j])
            element, value = element + 1 + size, value + size * size
        return 0

    cdef int mark_touched(self, Motion at, Weights weights) except -1 nogil:
        """Add the cable coordinates that loads, connectors and constraints depend on just now."""
        cdef const int *element = self.elements
        cdef bint is_moved
        cdef int _, k
        self.inelastic(at, self.slope)
        cdef double floor = NOISE * largest(self.slope, self.G)
        self.find_slope(at, weights, self.probe)
        if not largest(self.slope, self.G) > floor:
            return 0
        for _ in range(self.element_count):
            is_moved = False
            for k in range(1, 1 + element[0]):
                is_moved |= fabs(self.slope[element[k]]) > floor
            for k in range(1, 1 + element[0]):
                self.is_differenced[element[k]] |= is_moved
            element += 1 + element[0]
        # A force can also depend on a coordinate that it does not act on.
        for k in range(self.G):
            self.direction[k] = 0 if self.is_differenced[k] else self.probe[k]
        self.find_slope(at, weights, self.direction)
        if largest(self.slope, self.G) > floor:
            for k in range(self.G):
                self.is_differenced[k] = True
        return 0

    cdef int find_slope(self, Motion at, Weights weights, const double *direction) except -1 nogil:
        """Of what the elements' matrices leave out, along a direction."""
        cdef int G = self.G, side, k
        cdef double *q = self.near
        cdef double *dq = q + self.Q
        cdef double *qd = dq + G
        cdef double *qdd = qd + G
        cdef double *efforts = qdd + G
        cdef double step = STEP if weights.stiffness or weights.damping else 1
        if weights.damping:
            step = min(step, LONGEST_RATE_STEP / weights.damping)
        for side in range(2):
            combine(dq, self.rest, weights.stiffness * step, direction, G)
            self.integrate(at.q, dq, q)
            combine(qd, at.qd, weights.damping * step, direction, G)
            for k in range(G):
                qdd[k] = at.qdd[k] + weights.mass * step * direction[k] * (1 - self.in_cable[k])
            self.inelastic(Motion(q, qd, qdd, at.multipliers), efforts if side else self.slope)
            step = -step
        for k in range(G):
            self.slope[k] = (self.slope[k] - efforts[k]) * (0.5 / step)
        return 0

    cdef int inelastic(self, Motion at, double *out) except -1 nogil:
        cdef void *arrays[5]
        arrays[1], arrays[2], arrays[3] = <void *>at.q, <void *>at.qd, <void *>at.qdd
        arrays[4] = out
        self.call(self.inelastic_kernel, arrays)
        if largest(at.multipliers, self.row_count):
            self.constraints(at.q, at.qd, &self.near_constraints)
            add_rows(out, at.multipliers, self.near_constraints.jacobian, self.row_count, self.G)
        return 0
