"""A user's function as the residuals r of a cost ½ rᵀr, and its Gauss-Newton model.

A row of the Jacobian J with few entries goes into JᵀJ here, in straight code that knows its zeros.
The other rows are dense, and are left to the Riccati step's products.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kinegen.derive.algebra.vectors import dot
from kinegen.derive.functions.evaluation import Evaluation
from kinegen.derive.functions.kernels import jacobians
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array
from kinegen.program.operands import Buffer, Scalar
from kinegen.program.recorder import Recorder, let, loop, note
from kinegen.program.statements import Program
from kinegen_runtime.package.optimize import FED

#: A row with more entries than this is dense.
_MOST_SPARSE = 16

Arguments = Mapping[str, Sequence[Scalar] | Array]
#: An entry of a step's results, such as ("wrenches", 5).
Output = tuple[str, int]


class Row(NamedTuple):
    value: Scalar
    #: Its derivatives that are not zero: by the entries of z, and by the step's results.
    direct: dict[int, Scalar]
    through: dict[Output, Scalar]


class Residuals:
    """Of the model's function with an index, or none at all.

    `columns` places each argument's derivatives in z, except for the first `idle` efforts. The
    arguments in `outputs` are results of the step, which depend on all of z.
    """

    def __init__(
        self,
        tree: Tree,
        index: int | None,
        columns: Mapping[str, range],
        idle: int = 0,
        outputs: Sequence[str] = (),
    ) -> None:
        self.tree, self._trace = tree, None if index is None else tree.functions[index]
        self.sizes = {x.name: x.size for x in self._trace.arguments} if self._trace else {}
        self.own_size = sum(size for name, size in self.sizes.items() if name not in FED)
        self._columns, self._idle = dict(columns), idle
        self._varied = [name for name in self.sizes if name in (*columns, *outputs)]

        with Recorder(Program("sparsity")).active():
            fed = {name: _input(name, size) for name, size in self.sizes.items() if name in FED}
            rows = self.rows(fed, _input("own", self.own_size))
        is_dense = [bool(row.through) or len(row.direct) > _MOST_SPARSE for row in rows]
        self.dense_rows = [r for r in range(len(rows)) if is_dense[r]]
        #: The entries of the step's results that it depends on.
        self.outputs = sorted({output for row in rows for output in row.through})
        sparse = (row.direct for r, row in enumerate(rows) if not is_dense[r])
        #: The entries of JᵀJ's lower triangle to which the sparse rows add.
        self.entries = sorted({(i, j) for row in sparse for i in row for j in row if j <= i})

    def values(self, fed: Arguments, own: Array) -> list[Scalar]:
        results = self._evaluation(fed, own).results if self._trace else []
        return [let(value) for result in results for value in result]

    def rows(self, fed: Arguments, own: Array) -> list[Row]:
        if not self._trace:
            return []
        evaluation = self._evaluation(fed, own)
        rows = [Row(let(value), {}, {}) for result in evaluation.results for value in result]
        for name, jacobian in zip(self._varied, jacobians(evaluation, self._varied), strict=True):
            first = self._idle if name == "forces" else 0
            for row, derivatives in zip(rows, jacobian, strict=True):
                for k, entry in enumerate(map(let, derivatives[first:]), start=first):
                    if entry != 0 and name in self._columns:
                        row.direct[self._columns[name][k]] = entry
                    elif entry != 0:
                        row.through[name, k] = entry
        return rows

    def write_model(
        self, rows: list[Row], scale: Scalar, of_outputs: Array | None, J: Array, gradient: Array
    ) -> list[Scalar]:
        """For the residuals times `scale`: writes J's dense rows and Jᵀr, and gives the `entries`.

        `of_outputs` has the Jacobian of each of the `outputs`.
        """
        note("The sparse rows.")
        slopes, products = defaultdict(list), defaultdict(list)
        for row in (row for r, row in enumerate(rows) if r not in self.dense_rows):
            for i, entry in row.direct.items():
                slopes[i].append((entry, row.value))
                for j in (j for j in row.direct if j <= i):
                    products[i, j].append((entry, row.direct[j]))
        weight = let(scale * scale)
        gradient.clear()
        for i, pairs in slopes.items():
            gradient[i] = weight * let(dot(*zip(*pairs, strict=True)))
        entries = {
            key: let(weight * let(dot(*zip(*x, strict=True)))) for key, x in products.items()
        }
        assert entries.keys() <= set(self.entries)

        note("The dense rows.")
        dense = [rows[r] for r in self.dense_rows]
        through = [{key: let(scale * x) for key, x in row.through.items()} for row in dense]
        with loop(0, len(gradient)) as j:
            column = dict(zip(self.outputs, (x[j] for x in of_outputs or ()), strict=True))
            for out, factors in zip(J, through, strict=True):
                out[j] = dot(factors.values(), (column[key] for key in factors))
        for out, row in zip(J, dense, strict=True):
            for i, entry in row.direct.items():
                out.add_at(i, scale * entry)
        values = [let(scale * row.value) for row in dense]
        with loop(0, len(gradient)) as j:
            gradient.add_at(j, dot(values, (row[j] for row in J)))
        return [entries.get(key, 0) for key in self.entries]

    def _evaluation(self, fed: Arguments, own: Array) -> Evaluation:
        """`own` has the arguments that are not fed, one after another. Others default to zero."""
        assert self._trace
        arguments = {}
        for name, size in self.sizes.items():
            if name in FED:
                arguments[name] = list(fed.get(name) or [let(0)] * size)
            else:
                arguments[name], own = list(own[:size]), own[size:]
        return Evaluation(self.tree, self._trace, arguments)


def _input(name: str, size: int) -> Array:
    return Array(Buffer(name, size, "input"), (size,))
