cimport cython
cimport numpy as cnp


@cython.final
cdef class Settings:
    cdef readonly object layout
    cdef readonly cnp.ndarray values
    # The parts that differ by row, which take the place of their `values`.
    cdef readonly dict by_row
    # The parameters that differ by row, by name and in the shapes that they were given.
    cdef readonly dict parameters_by_row

    cdef Settings copy(self)
    cpdef Settings replaced(self, str name, object given)
    cpdef Settings for_call(self, object aux, object time)
