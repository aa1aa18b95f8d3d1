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
    """Needs an earlier `reserve`. Zeros are dropped."""
    cdef Entry *entry = matrix.entries + matrix.count
    if value != 0:
        entry.row, entry.column, entry.value = row, column, value
        matrix.count += 1


@cython.final
cdef class SaddleLU:
    # The length of x, that of (x, y), and the limit of the second.
    cdef int free_count, size, capacity
    cdef object integers, numbers
    # In compressed columns. L's row indices are the matrix's, and U's are in pivot order.
    cdef EntryList L, U
    cdef int *L_starts
    cdef int *U_starts
    # The elimination order of x, and for each row of B the last position in it with a nonzero.
    cdef int *order
    cdef int *last_use
    # In pivot order.
    cdef int *pivot_column
    cdef int *pivot_row
    cdef double *inverse_pivot
    # By row: its position in pivot order or -1, and the last column for which it was a candidate.
    cdef int *place
    cdef int *listed_at
    cdef int *candidates
    # By row, the matrix's diagonal.
    cdef double *diagonals
    # By column, the head of the linked list of its entries.
    cdef int *last_entry
    cdef double *column

    cdef int factor(
        self, EntryList A, const double *G, const double *B, int count
    ) except -1 nogil
    cdef void order_columns(self, const double *G, const double *B, int count) noexcept nogil
    cdef int eliminate(self, const Entry *entries, int k) except -1 nogil
    cdef void solve(self, double *x) noexcept nogil
