"""Sparse saddle-point systems, by left-looking LU with threshold partial pivoting.

A cable's matrix is a narrow band, bordered by rigid bodies and constraints. The overhead of a call
to SciPy would exceed such a solve, and it would hold the GIL.
"""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree, PyMem_RawRealloc
from libc.limits cimport INT_MAX
from libc.math cimport fabs

from kinegen_runtime.native.arrays cimport data
from kinegen_runtime.native.vectors cimport clear

import numpy as np

from kinegen_runtime.errors import SolverError

cnp.import_array()

cdef object ENTRY = np.dtype([("row", np.intc), ("column", np.intc), ("value", float)], align=True)
# Pivoting on the diagonal keeps a band narrow. It is taken if each other candidate wᵢ of column k
# has |wₖ| ≥ LEAST_DIAGONAL |wᵢ|, or wᵢ² ≤ wₖ aᵢᵢ. The second holds in a positive definite matrix,
# where elimination is stable in any units.
cdef double LEAST_DIAGONAL = 0.1


@cython.final
cdef class EntryList:
    """A sparse matrix in coordinate format. Duplicate entries are summed."""

    def __dealloc__(self):
        PyMem_RawFree(self.entries)

    cdef int reserve(self, Py_ssize_t more) except -1 nogil:
        cdef Py_ssize_t needed = self.count + more
        cdef void *memory = NULL
        if needed <= self.capacity:
            return 0
        if needed < INT_MAX:
            memory = PyMem_RawRealloc(self.entries, 2 * needed * sizeof(Entry))
        if memory == NULL:
            raise MemoryError()
        self.entries, self.capacity = <Entry *>memory, 2 * needed
        return 0

    def arrays(self):
        """The rows, columns and values."""
        records = np.frombuffer((<char *>self.entries)[:self.count * sizeof(Entry)], ENTRY)
        return tuple([records[name].copy() for name in ENTRY.names])


@cython.final
cdef class SaddleLU:
    """Solves A x + Gᵀ y = a with B x = b, for at most `most_rows` of B.

    The entries of x are eliminated in the `order` given, and each multiplier yᵣ right after the
    last entry of x that row r involves. So a constraint at one node stays within the band.
    """

    def __init__(self, order, int most_rows):
        self.free_count, self.capacity = len(order), len(order) + most_rows
        cdef int n = self.capacity + 1
        self.integers, self.numbers = np.zeros((10, n), np.intc), np.zeros((3, n))
        self.integers[0, :len(order)], self.order = order, <int *>data(self.integers)
        self.last_use, self.pivot_column = self.order + n, self.order + 2 * n
        self.pivot_row, self.place = self.pivot_column + n, self.pivot_column + 2 * n
        self.L_starts, self.U_starts = self.place + n, self.place + 2 * n
        self.listed_at, self.candidates = self.U_starts + n, self.U_starts + 2 * n
        self.last_entry = self.candidates + n
        self.inverse_pivot, self.column = data(self.numbers), data(self.numbers) + n
        self.diagonals = self.column + n
        self.L, self.U = EntryList(), EntryList()

    def factor_arrays(self, rows, columns, values, G, B):
        cdef EntryList A = EntryList()
        cdef Py_ssize_t i
        G, B = np.ascontiguousarray(G, float), np.ascontiguousarray(B, float)
        if G.shape != B.shape or G.shape[1] != self.free_count:
            raise ValueError("the rows do not fit the system")
        records = np.empty(len(values), ENTRY)
        records["row"], records["column"], records["value"] = rows, columns, values
        cdef const Entry *given = <Entry *>data(records)
        A.reserve(len(records))
        for i in range(len(records)):
            append(A, given[i].row, given[i].column, given[i].value)
        self.factor(A, data(G), data(B), len(G))

    def solved(self, right_side):
        """(x, y) for the right side (a, b), each as one vector."""
        x = np.array(right_side, float).reshape(self.size)
        self.solve(data(x))
        return x

    cdef int factor(
        self, EntryList A, const double *G, const double *B, int count
    ) except -1 nogil:
        cdef Py_ssize_t i, own = A.count, n = self.free_count
        cdef int r, k
        if n + count > self.capacity:
            raise ValueError("the rows do not fit the system")
        self.size = n + count
        self.order_columns(G, B, count)
        for r in range(count):
            A.reserve(2 * n)
            for k in range(n):
                append(A, k, n + r, G[r * n + k])
                append(A, n + r, k, B[r * n + k])
        for k in range(self.size):
            self.last_entry[k] = self.place[k] = self.listed_at[k] = -1
        clear(self.diagonals, self.size)
        for i in range(A.count):  # Link each column's entries into a list, through `column`.
            k = A.entries[i].column
            if k == A.entries[i].row:
                self.diagonals[k] += A.entries[i].value
            A.entries[i].column, self.last_entry[k] = self.last_entry[k], i
        clear(self.column, self.size)
        self.L.count = self.U.count = 0
        cdef bint is_regular = True
        for k in range(self.size):
            is_regular = is_regular and self.eliminate(A.entries, k)
        for k in range(self.size):  # Undo the linking.
            i = self.last_entry[k]
            while i >= 0:
                r, A.entries[i].column = A.entries[i].column, k
                i = r
        A.count = own
        if not is_regular:
            raise SolverError(
                "the equations are singular: some motion has neither mass nor stiffness"
            )
        return 0

    cdef void order_columns(self, const double *G, const double *B, int count) noexcept nogil:
        cdef Py_ssize_t n = self.free_count, r, k, filled = 0
        for r in range(count):
            k = n - 1
            while k >= 0 and G[r * n + self.order[k]] == 0 and B[r * n + self.order[k]] == 0:
                k -= 1
            self.last_use[r] = k
        for k in range(-1, n):
            if k >= 0:
                self.pivot_column[filled] = self.order[k]
                filled += 1
            for r in range(count):
                if self.last_use[r] == k:
                    self.pivot_column[filled] = n + r
                    filled += 1

    cdef int eliminate(self, const Entry *entries, int k) except -1 nogil:
        """Compute column k of L and U from the earlier columns. Returns whether it has a pivot."""
        cdef double *w = self.column
        cdef int *place = self.place
        cdef int *listed_at = self.listed_at
        cdef int *candidates = self.candidates
        cdef int diagonal = self.pivot_column[k], first = k, count = 0, i, j, row, pivot = -1
        cdef double u, size, best = 0
        i = self.last_entry[diagonal]
        while i >= 0:
            row = entries[i].row
            w[row] += entries[i].value
            if place[row] >= 0:
                first = min(first, place[row])
            elif listed_at[row] != k:
                listed_at[row], candidates[count] = k, row
                count += 1
            i = entries[i].column

        self.U.reserve(k - first)
        cdef const Entry *lower = self.L.entries
        for j in range(first, k):
            u, w[self.pivot_row[j]] = w[self.pivot_row[j]], 0
            if u == 0:
                continue
            append(self.U, j, k, u)
            for i in range(self.L_starts[j], self.L_starts[j + 1]):
                row = lower[i].row
                w[row] -= lower[i].value * u
                if listed_at[row] != k and place[row] < 0:
                    listed_at[row], candidates[count] = k, row
                    count += 1

        cdef bint is_stable = w[diagonal] != 0
        for i in range(count):
            row, size = candidates[i], fabs(w[candidates[i]])
            if not size <= best:
                pivot, best = row, size
            if LEAST_DIAGONAL * size > fabs(w[diagonal]):
                is_stable &= size * size <= w[diagonal] * self.diagonals[row]
        if pivot < 0:
            return False
        if is_stable:
            pivot = diagonal
        place[pivot], self.pivot_row[k], self.inverse_pivot[k] = k, pivot, 1 / w[pivot]
        w[pivot] = 0
        self.L.reserve(count)
        for i in range(count):
            append(self.L, candidates[i], k, w[candidates[i]] * self.inverse_pivot[k])
            w[candidates[i]] = 0
        self.L_starts[k + 1], self.U_starts[k + 1] = self.L.count, self.U.count
        return True

    cdef void solve(self, double *x) noexcept nogil:
        """Replace (a, b) by (x, y), by forward and back substitution."""
        cdef const Entry *entry = self.L.entries
        cdef const Entry *end
        cdef double *y = self.column
        cdef double known
        cdef int k
        for k in range(self.size):
            y[k] = known = x[self.pivot_row[k]]
            end = self.L.entries + self.L_starts[k + 1]
            while entry != end:
                x[entry.row] -= entry.value * known
                entry += 1
        entry = self.U.entries + self.U.count
        for k in range(self.size - 1, -1, -1):
            x[self.pivot_column[k]] = known = y[k] * self.inverse_pivot[k]
            end = self.U.entries + self.U_starts[k]
            while entry != end:
                entry -= 1
                y[entry.row] -= entry.value * known
