"""The table of markers in the docs, made from the classes themselves."""

from __future__ import annotations

from collections.abc import Iterable

from kinegen.model.items.connectors import Pair
from kinegen.model.items.markers import Marker
from kinegen_runtime import CoordinateForce, Force, MassLoad, Torque


def marker_table(public: Iterable[object]) -> str:
    """In Markdown, for the markers and items among the given objects."""
    classes = [value for value in public if isinstance(value, type)]
    zero = (0, 0, 0)
    loads = Force("", zero), Torque("", zero), CoordinateForce("", 0), MassLoad("", zero)
    users: dict[str, tuple[tuple[str, ...], ...]]
    users = {type(load).__name__: (load._record()[1],) for load in loads}
    users |= {
        item.__name__: item.needs + item.second_needs for item in classes if issubclass(item, Pair)
    }
    lines = ["| marker | attached to | provides | usable by |", "|---|---|---|---|"]
    for marker in (marker for marker in classes if issubclass(marker, Marker)):
        usable = [
            name
            for name, needs in users.items()
            if any(set(need) <= set(marker.provides) for need in needs)
        ]
        cells = (
            f"`{marker.__name__}`",
            marker.attached_to,
            ", ".join(marker.provides),
            ", ".join(usable),
        )
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
