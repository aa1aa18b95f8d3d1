"""The friction and softness of contacts, in tables, so that more materials need no more code."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from kinegen.derive.soft.softness import SpringLaw
from kinegen.derive.tree.tree import Tree
from kinegen.model.parameters import Varying
from kinegen.model.soft.scene import ContactPair
from kinegen.program.arrays import Table, stored
from kinegen.program.operands import Scalar

_FRICTIONS = "sliding_1", "sliding_2", "torsional", "rolling_1", "rolling_2"


class Materials:
    """Those of the pairs in a range. A number that all of them share stays a constant."""

    def __init__(self, tree: Tree, pairs: Sequence[ContactPair], among: slice) -> None:
        keys = [(pair.friction, pair.softness) for pair in pairs]
        numbers = {key: n for n, key in enumerate(dict.fromkeys(keys))}
        of_pairs = [numbers[key] for key in keys]
        self._tree, self._used = tree, set(of_pairs[among])
        self._material = Table("pair_material", "Of each pair.", of_pairs, noun="material")
        frictions = zip(*(friction for friction, _ in numbers), strict=True)
        laws = zip(*(SpringLaw.of(softness) for _, softness in numbers), strict=True)
        names = _FRICTIONS[: pairs[among.start].condim - 1]
        self._frictions = list(map(self._column, names, frictions))
        self._law = list(map(self._column, SpringLaw._fields, laws))

    def of(self, pair: Scalar) -> tuple[list[Scalar], SpringLaw]:
        """The coefficient of each friction row, and the spring. The pair may differ by lane."""
        material = self._material.gather(pair)
        friction, law = ([read(material) for read in x] for x in (self._frictions, self._law))
        return friction, SpringLaw(*law)

    def _column(self, name: str, values: Sequence[Varying]) -> Callable[[Scalar], Scalar]:
        """Gives one of the numbers of a material."""
        name, summary = f"material_{name}", f"Each material's {name}."
        if len(used := {values[n] for n in self._used}) == 1:
            shared = self._tree.value(used.pop())
            return lambda _: shared
        if all(isinstance(value, float | int) for value in values):
            return Table(name, summary, values).gather
        # Only values that have run-time parameters need code.
        numbers = {value: n for n, value in enumerate(dict.fromkeys(values))}
        distinct = stored(name, map(self._tree.value, numbers))
        index = Table(f"{name}_index", summary, [numbers[x] for x in values], noun="index")
        return lambda material: distinct.gather(index.gather(material))
