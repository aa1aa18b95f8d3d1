"""Reads and writes run-time parameters by name."""

cimport cython
cimport numpy as cnp
from libc.math cimport isfinite

from kinegen_runtime.native.arrays cimport as_floats, data
from kinegen_runtime.native.c_core cimport all_finite

from collections.abc import Mapping

import numpy as np

from kinegen_runtime.errors import suggestion
from kinegen_runtime.package.abi import Status

cnp.import_array()


@cython.final
cdef class ParameterTable:
    """The run-time parameters of one model."""

    def __init__(self, manifest):
        start = manifest.settings.parameters.start
        self.places = {name: start + i for i, name in enumerate(manifest.parameters)}
        # A moment that is negative in the model itself has been warned of, and is used as given.
        own = dict(zip(manifest.parameters, manifest.parameter_values))
        self.nonnegative = {}
        for what, names in (
            ("a shape's size", manifest.scene.size_parameters if manifest.scene else ()),
            ("a moment of inertia", manifest.moments),
            ("a mass", manifest.masses),
        ):
            self.nonnegative.update({name: what for name in names if own[name] >= 0})

    def refuse_negative(self, name):
        """Raises unless this parameter may be negative."""
        if what := self.nonnegative.get(name):
            raise ValueError(f'the parameter "{name}" is {what}, and cannot be negative')

    cpdef dict read(self, Settings settings):
        """Each one's value, in order: a float, or an array if it differs by row."""
        cdef Py_ssize_t place
        values = {name: data(settings.values)[place] for name, place in self.places.items()}
        for name, rows in settings.parameters_by_row.items():
            values[name] = rows.copy()
        return values

    cpdef Settings applied(self, Settings settings, object values, bint refuses_negative=True):
        """The settings with these values, which are checked."""
        if type(values) is not dict:
            if not isinstance(values, Mapping):
                raise TypeError(f"give the parameters as a dict by name, not {type(values).__name__}")
            values = dict(values)
        cdef Settings other = settings.copy()
        cdef dict by_row = dict(settings.parameters_by_row)
        cdef double *numbers = data(other.values)
        cdef Py_ssize_t place
        for name, value in (<dict>values).items():
            if (known := self.places.get(name)) is None:
                refuse_unknown([name], self.places)
            place, value = known, finite(str(name), value)
            if type(value) is float:
                numbers[place] = value
                is_negative = numbers[place] < 0
                by_row.pop(name, None)
            else:
                numbers[place], by_row[name] = 0, value
                is_negative = refuses_negative and name in self.nonnegative and (value < 0).any()
            if is_negative and refuses_negative:
                self.refuse_negative(name)
        if by_row or "parameters" in settings.by_row:
            other = other.replaced("parameters", stacked(other, self.places, by_row))
            other.parameters_by_row = by_row
        return other


def refuse_unknown(names, known):
    for name in names:
        if name not in known:
            hint = suggestion(name, known) or " Mark it with kinegen.Parameter, and build again."
            raise ValueError(f'there is no parameter "{name}".{hint}')


cdef object stacked(Settings settings, dict places, dict by_row):
    """All parameters along the last axis, after the dimensions of those that differ by row."""
    part = settings.layout.parameters
    try:
        lead = np.broadcast_shapes(*{rows.shape for rows in by_row.values()})
    except ValueError:
        shapes = ", ".join([f"{name} {by_row[name].shape}" for name in places if name in by_row])
        raise ValueError(f"the parameters' rows do not broadcast: {shapes}") from None
    table = np.empty((*lead, part.size))
    table[...] = settings.values[part.span]
    for name, rows in by_row.items():
        table[..., places[name] - part.start] = rows
    return table


cdef object finite(str name, object value):
    """A float, or a contiguous copy of an array that has dimensions."""
    cdef cnp.ndarray array
    if isinstance(value, float):
        if not isfinite(value):
            raise Status.NOT_FINITE.error(name)
        return float(value)
    array = cnp.PyArray_FROM_O(value)
    if not (cnp.PyArray_ISFLOAT(array) or cnp.PyArray_ISINTEGER(array)):
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    array = cnp.PyArray_NewCopy(as_floats(value, name), cnp.NPY_CORDER)
    if not all_finite(data(array), cnp.PyArray_SIZE(array)):
        raise Status.NOT_FINITE.error(name)
    return array if array.ndim else <object>data(array)[0]
