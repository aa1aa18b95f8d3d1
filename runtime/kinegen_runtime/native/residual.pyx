"""The residual of the equations of motion, r = inverse dynamics + Gᵀλ, and its sparse tangent
matrix, c_q ∂r/∂q + c_v ∂r/∂q̇ + c_a ∂r/∂q̈.

It calls one robot's kernels with its own copy of the settings and workspace, so it needs no GIL.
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

# The step of a central difference, at which truncation and round-off are each about 1e-11, and the
# largest perturbation of q̇.
cdef double STEP = 5e-6, LONGEST_VELOCITY_STEP = 1e-3
# A difference quotient below this fraction of the largest effort is round-off.
cdef double NOISE = 1e-9
# Operations between two checks for Ctrl-C, which take the GIL, and the overhead of a kernel's call.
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
        layout, self.settings = settings.layout, <double *>self.own_copy(settings.values, float)
        self.aux, self.aux_count = self.settings + <int>layout.aux.start, layout.aux.size
        self.has_time = layout.time.size
        self.time = self.settings + <int>layout.time.start if self.has_time else self.allocate(1)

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
        self.work_size = max([each.description.work for each in used if each])
        self.work = self.allocate(self.work_size)

        in_cable, elements, value_count = np.zeros(self.G, bool), [np.zeros(0)], 0
        for body in manifest.flexible:
            blocks = np.array(body.blocks)
            count, size = blocks.shape
            in_cable[blocks] = bool(body.cable)
            elements.append(np.column_stack([np.full(count, size), blocks]).ravel())
            self.element_count += count
            value_count += count * size**2
        self.elements = <int *>self.own_copy(np.concatenate(elements), np.intc)
        self.element_values = self.allocate(value_count)
        self.in_cable = <char *>self.own_copy(in_cable, bool)
        self.has_cables, self.has_constant_mass = in_cable.any(), in_cable.all()
        self.order = np.argsort(~in_cable, kind="stable")  # Bands first, then their border.
        self.is_differenced = <char *>self.own_copy(in_cable, bool)
        probe = np.random.default_rng(0).uniform(0.5, 1, self.G) * in_cable
        self.probe, self.direction = <double *>self.own_copy(probe, float), self.allocate(self.G)
        self.derivative, self.perturbed = self.allocate(self.G), self.allocate(self.Q + 4 * self.G)
        self.zeros = self.allocate(max(self.G, self.row_count))
        self.constraint_terms = self.allocate_constraints()

    def add_drives(self, Kernel kernel not None):
        """From now on, subtract the efforts of the kernel `drive_efforts` from r."""
        self.drives_kernel, self.control_count = kernel, kernel.description.arguments[2].size
        self.controls, self.drive_efforts = self.allocate(self.control_count), self.allocate(self.G)
        if kernel.description.work > self.work_size:
            self.work = self.allocate(kernel.description.work)

    @property
    def changing_settings(self):
        """The first-order states and the time, as the kernels now get them."""
        aux, time = array_of(self.aux, self.aux_count), array_of(self.time, self.has_time)
        return {"aux": aux, "time": time}

    def tangent_at(self, q, qd, qdd, multipliers, factors):
        cdef EntryList out = EntryList()
        q, multipliers = finite_copy(q, "q", self.Q), finite_copy(multipliers, "λ", self.row_count)
        qd, qdd = finite_copy(qd, "qd", self.G), finite_copy(qdd, "qdd", self.G)
        cdef Motion at = Motion(data(q), data(qd), data(qdd), data(multipliers))
        cdef Coefficients c_qva = Coefficients(factors[0], factors[1], factors[2])
        with nogil:
            self.tangent(at, c_qva, out)
        return out

    # Memory that lives as long as this object

    cdef double *allocate(self, Py_ssize_t size) except NULL:
        return <double *>self.own_copy(np.zeros(size + 1), float)

    cdef void *own_copy(self, object values, object dtype) except NULL:
        self.memory.append(own := np.array(values, dtype))
        return data(own)

    cdef Constraints allocate_constraints(self) except *:
        cdef Py_ssize_t rows = self.row_count, entries = rows * self.G
        return Constraints(
            self.allocate(rows), self.allocate(entries), self.allocate(rows),
            self.allocate(entries), self.allocate(rows), self.allocate(6 * rows),
        )

    # The kernels

    cdef int call(self, Kernel kernel, void **arrays) except -1 nogil:
        """Fills in arrays[0], the settings."""
        cdef c.kinegen_call call
        arrays[0], call.arrays, call.work = self.settings, arrays, self.work
        call.loads, call.load_count = self.loads.raw, self.loads.count
        cdef int status = kernel.core.single(&call)
        if status == c.KINEGEN_OK:
            status = c.kinegen_check_results(&kernel.core, arrays)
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

    cdef int evaluate(
        self, Kernel kernel, const double *a, const double *b, const double *x, const double *y
    ) except -1 nogil:
        """Call a kernel with its inputs and then its output. If those are three, y is NULL."""
        cdef const void *arrays[5]
        arrays[1], arrays[2], arrays[3], arrays[4] = a, b, x, y
        return self.call(kernel, <void **>arrays)

    cdef int integrate(self, const double *q, const double *dq, double *out) except -1 nogil:
        return self.evaluate(self.integrate_kernel, q, dq, out, NULL)

    cdef int aux_rates(self, const double *q, const double *qd, double *out) except -1 nogil:
        return self.evaluate(self.aux_kernel, q, qd, out, NULL)

    cdef int subtract_drives(self, const double *q, const double *qd, double *r) except -1 nogil:
        if self.drives_kernel is not None:
            self.evaluate(self.drives_kernel, q, qd, self.controls, self.drive_efforts)
            combine(r, r, -1, self.drive_efforts, self.G)
        return 0

    cdef int constraints(self, const double *q, const double *qd, Constraints *out) except -1 nogil:
        cdef void *arrays[9]
        arrays[1], arrays[2] = <void *>q, <void *>qd
        arrays[3], arrays[4] = out.residual, out.gradient
        arrays[5], arrays[6] = out.velocity_residual, out.jacobian
        arrays[7], arrays[8] = out.bias, out.directions
        return self.call(self.constraints_kernel, arrays)

    # The tangent

    cdef int mass(self, const double *q, EntryList out) except -1 nogil:
        cdef Motion at_rest = Motion(q, self.zeros, self.zeros, self.zeros)
        return self.tangent(at_rest, Coefficients(0, 0, 1), out)

    cdef int tangent(self, Motion at, Coefficients factors, EntryList out) except -1 nogil:
        """The exact matrices of the finite elements, plus central differences of all other terms.
        Only the columns that those terms depend on are differenced, so the cost is linear in the
        number of a cable's elements.
        """
        cdef int row, k
        out.count = 0
        for k in range(self.G):
            self.is_differenced[k] = not self.in_cable[k]
        if self.has_cables and (self.has_items or self.loads.count):
            if factors.stiffness or factors.damping:
                self.find_dependencies(at, factors)
        if self.element_count:
            self.add_elements(at, factors, out)
        clear(self.direction, self.G)
        for k in range(self.G):
            if self.is_differenced[k]:
                self.direction[k] = 1
                self.differentiate(at, factors, self.direction)
                self.direction[k] = 0
                out.reserve(self.G)
                for row in range(self.G):
                    append(out, row, k, self.derivative[row])
        return 0

    cdef int add_elements(self, Motion at, Coefficients factors, EntryList out) except -1 nogil:
        cdef const int *element = self.elements
        cdef const double *value = self.element_values
        cdef int _, i, j, size
        self.evaluate(self.elements_kernel, at.q, at.qd, &factors.stiffness, value)
        for _ in range(self.element_count):
            size = element[0]
            out.reserve(size * size)
            for i in range(size):
                for j in range(size):
                    append(out, element[1 + i], element[1 + j], value[i * size + j])
            element, value = element + 1 + size, value + size * size
        return 0

    cdef int find_dependencies(self, Motion at, Coefficients factors) except -1 nogil:
        """Mark the cable coordinates that loads, connectors and constraints now depend on.
        One directional derivative along a random vector shows which elements they act on.
        """
        cdef const int *element = self.elements
        cdef bint is_loaded
        cdef int _, k
        self.inelastic(at, self.derivative)
        cdef double floor = NOISE * largest(self.derivative, self.G)
        self.differentiate(at, factors, self.probe)
        if not largest(self.derivative, self.G) > floor:
            return 0
        for _ in range(self.element_count):
            is_loaded = False
            for k in range(1, 1 + element[0]):
                is_loaded |= fabs(self.derivative[element[k]]) > floor
            for k in range(1, 1 + element[0]):
                self.is_differenced[element[k]] |= is_loaded
            element += 1 + element[0]
        # A force can also depend on a coordinate that it does not act on.
        for k in range(self.G):
            self.direction[k] = 0 if self.is_differenced[k] else self.probe[k]
        self.differentiate(at, factors, self.direction)
        if largest(self.derivative, self.G) > floor:
            for k in range(self.G):
                self.is_differenced[k] = True
        return 0

    cdef int differentiate(self, Motion at, Coefficients factors, double *along) except -1 nogil:
        """Set `derivative` to the tangent matrix of `inelastic` times the vector `along`."""
        cdef int G = self.G, side, k
        cdef double *q = self.perturbed
        cdef double *dq = q + self.Q
        cdef double *qd = dq + G
        cdef double *qdd = qd + G
        cdef double *efforts = qdd + G
        cdef double step = STEP if factors.stiffness or factors.damping else 1
        if factors.damping:
            step = min(step, LONGEST_VELOCITY_STEP / factors.damping)
        for side in range(2):
            combine(dq, self.zeros, factors.stiffness * step, along, G)
            self.integrate(at.q, dq, q)
            combine(qd, at.qd, factors.damping * step, along, G)
            for k in range(G):
                qdd[k] = at.qdd[k] + factors.mass * step * along[k] * (1 - self.in_cable[k])
            self.inelastic(Motion(q, qd, qdd, at.multipliers), efforts if side else self.derivative)
            step = -step
        for k in range(G):
            self.derivative[k] = (self.derivative[k] - efforts[k]) * (0.5 / step)
        return 0

    cdef int inelastic(self, Motion at, double *out) except -1 nogil:
        """The terms of r that the elements' matrices leave out."""
        self.evaluate(self.inelastic_kernel, at.q, at.qd, at.qdd, out)
        self.subtract_drives(at.q, at.qd, out)
        if largest(at.multipliers, self.row_count):
            self.constraints(at.q, at.qd, &self.constraint_terms)
            add_rows(out, at.multipliers, self.constraint_terms.jacobian, self.row_count, self.G)
        return 0
