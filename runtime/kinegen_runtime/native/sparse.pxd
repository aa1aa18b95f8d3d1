cimport cython


cdef struct Entry:
    int row, column
    double value


@cython.final
cdef class EntryList:
    cdef Entry *entries
    cdef Py_ssize_t count, capacity

    cdef int reserve(self, Py_ssize_t more) except -1 nogil


cdef inline void append(EntryList matrix, int row, int column, double value) noexcept nogil:
    """Into room that has been reserved. A zero is left out."""
    cdef Entry *entry = matrix.entries + matrix.count
    if value != 0:
        entry.row, entry.column, entry.value = row, column, value
        matrix.count += 1


@cython.final
cdef class SaddleLU:
    # How many unknowns x has, how many x and y have together, and the most that they may.
    cdef int free_count, size, capacity
    cdef object integers, numbers
    # Column k of each factor is from its `starts[k]` to its `starts[k + 1]`. L's entries name their
    # row in the matrix, and U's name its place among the pivots.
    cdef EntryList L, U
    cdef int *L_starts
    cdef int *U_starts
    # The entries of x in their order, and for each row of B the last place there that it uses.
    cdef int *order
    cdef int *last_use
    # By place among the pivots.
    cdef int *pivot_column
    cdef int *pivot_row
    cdef double *inverse_pivot
    # By row: its place among the pivots or -1, and the last place at which it was a candidate.
    cdef int *place
    cdef int *listed_at
    cdef int *candidates
    # By row, the matrix's diagonal.
    cdef double *diagonals
    # By column, its last entry in the matrix.
    cdef int *last_entry
    cdef double *column

    cdef int factor(
        self, EntryList A, const double *G, const double *B, int count
    ) except -1 nogil
    cdef void order_columns(self, const double *G, const double *B, int count) noexcept nogil
    cdef int eliminate(self, const Entry *entries, int k) except -1 nogil
    cdef void solve(self, double *x) noexcept nogil
