"""A robot's values of the settings."""

cimport cython
cimport numpy as cnp
from libc.string cimport memcpy

from kinegen_runtime.native.arrays cimport data, finite_copy, new_array

import numpy as np

from kinegen_runtime.native.arrays import one_per_row

cnp.import_array()


@cython.final
cdef class Settings:
    """They never change, so robots and running calls can share them."""

    @staticmethod
    def of(layout, values):
        cdef Settings own = Settings.__new__(Settings)
        own.values = finite_copy(values, "the settings", layout.size).reshape(layout.size)
        own.layout, own.by_row, own.parameters_by_row = layout, {}, {}
        return own

    cdef Settings copy(self):
        """With `values` of its own. It shares the dicts, so replace those to change them."""
        cdef Settings other = Settings.__new__(Settings)
        other.layout, other.by_row = self.layout, self.by_row
        other.parameters_by_row = self.parameters_by_row
        other.values = new_array(1, self.values.shape)
        memcpy(data(other.values), data(self.values), cnp.PyArray_NBYTES(self.values))
        return other

    def part(self, str name):
        return self.by_row[name] if name in self.by_row else self.values[self.layout[name].span]

    cpdef Settings replaced(self, str name, object given):
        """With another value of one part. Leading dimensions give each row its own."""
        setting = self.layout[name]
        cdef cnp.ndarray rows = finite_copy(given, name, len(setting.defaults))
        cdef Settings other = self.copy()
        if rows.ndim > 1:
            other.by_row = {**self.by_row, name: rows}
            return other
        memcpy(data(other.values) + <Py_ssize_t>setting.start, data(rows), cnp.PyArray_NBYTES(rows))
        if name in self.by_row:
            other.by_row = {part: x for part, x in self.by_row.items() if part != name}
            if name == "parameters":
                other.parameters_by_row = {}
        return other

    cpdef Settings for_call(self, object aux, object time):
        """With what a method was given for `aux` and `time`.

        Their defaults, None and the integer 0, change nothing: a solver's fork keeps its own time.
        """
        cdef Settings own = self if aux is None else self.replaced("aux", aux)
        if type(time) is int and time == 0:
            return own
        times = one_per_row(time, "time")
        if not self.layout.time.defaults:
            times = finite_copy(times, "time", 1)[..., :0]
        return own.replaced("time", times)

    @property
    def leading_shapes(self):
        return [rows.shape[:rows.ndim - 1] for rows in self.by_row.values()]

    def of_row(self, tuple lead, tuple row):
        cdef Settings own = self
        for name, rows in self.by_row.items():
            own = own.replaced(name, np.broadcast_to(rows, (*lead, rows.shape[rows.ndim - 1]))[row])
        return own

    def with_rank(self, int rank):
        """With axes of length 1 before each part by row, up to `rank` leading dimensions."""
        cdef Settings other = self.copy()
        other.by_row = {name: x[(None,) * (rank + 1 - x.ndim)] for name, x in self.by_row.items()}
        return other
