cimport cython


cdef struct Place:
    # Where a target is: its body, and its rotation by rows and then its position in that.
    int body
    int provides
    double offset[12]


@cython.final
cdef class Targets:
    cdef readonly tuple names, ids
    cdef object manifest
    cdef dict by_name
    cdef Place *places
    cdef int count

    cpdef int index(self, object target) except -1
    cpdef int providing(self, object target, int needs, object user) except -1
    cdef bytes listed(self, object targets)
    cdef const Place *place(self, object target, object tool, Place *tool_place) except NULL


cdef int check_target(object target) except -1
