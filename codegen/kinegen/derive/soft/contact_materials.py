"""The friction and softness of contacts, in tables, so that more materials need no more code."""

from __future__ import annotations

from collections.abc import Sequence

from kinegen.derive.soft.softness import SpringLaw
from kinegen.derive.tree.tree import Tree
from kinegen.model.parameters import Varying
from kinegen.model.soft.scene import ContactPair
from kinegen.program.arrays import Table, stored
from kinegen.program.operands import Scalar

_FRICTIONS = "sliding_1", "sliding_2", "torsional", "rolling_1", "rolling_2"


class Materials:
    """Making one records the coefficients of friction that depend on run-time parameters."""

    def __init__(self, tree: Tree, pairs: Sequence[ContactPair]) -> None:
        # A coefficient for which a pair has no row must not make it another material.
        frictions = [(*p.friction[: p.condim - 1], *[0.0] * (6 - p.condim)) for p in pairs]
        keys = list(zip(frictions, (pair.softness for pair in pairs), strict=True))
        numbers = {key: n for n, key in enumerate(dict.fromkeys(keys))}
        self._tree, self._pairs, self._of_pairs = tree, pairs, [numbers[key] for key in keys]
        materials = [(*friction, *SpringLaw.of(softness)) for friction, softness in numbers]
        names = _FRICTIONS + SpringLaw._fields
        #: Each number of a material, with its value in each.
        self._columns = {name: [each[n] for each in materials] for n, name in enumerate(names)}
        distinct = dict.fromkeys(x for own in self._columns.values() if _varies(own) for x in own)
        self._entries = {value: n for n, value in enumerate(distinct)}
        self._values = stored("frictions", map(tree.value, distinct))

    def of(self, pair: Scalar, among: slice) -> tuple[list[Scalar], SpringLaw]:
        """The coefficient of each friction row, and the spring, of a pair that may differ by lane.

        It is among some of one `condim`. A number that all of those share stays a constant.
        """
        table = Table("pair_material", "Of each pair.", self._of_pairs, noun="material")
        material, possible = table.gather(pair), set(self._of_pairs[among])

        def number(name: str) -> Scalar:
            values, summary = self._columns[name], f"Each material's {name}."
            if len(own := {values[n] for n in possible}) == 1:
                return self._tree.value(own.pop())
            if not _varies(values):
                return Table(f"material_{name}", summary, values).gather(material)
            entries = [self._entries[value] for value in values]
            entry = Table(f"material_{name}", summary, entries, noun="entry").gather(material)
            return self._values.gather(entry)

        friction = _FRICTIONS[: self._pairs[among.start].condim - 1]
        return [*map(number, friction)], SpringLaw(*map(number, SpringLaw._fields))


def _varies(values: Sequence[Varying]) -> bool:
    return not all(isinstance(value, float | int) for value in values)
