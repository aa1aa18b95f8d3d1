"""The text of each `ModelWarning` about a model that is valid, but probably a mistake."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kinegen.model.limits import leader_ranges
from kinegen.model.tree.layout import Layout
from kinegen.model.values import PRINTED
from kinegen_runtime.errors import listing


def model_warnings(layout: Layout) -> Iterator[str]:
    if names := _unphysical_links(layout):
        yield (
            f"no real body has the inertia tensor of {listing(names, most=len(names))} (the two "
            "smaller principal moments add up to less than the largest). The values are used as "
            "given."
        )
    if names := _floating_on_floating_base(layout):
        yield (
            f"it already floats, on the joint {listing(names)}. floating_base=True "
            "(--floating-base) adds six more velocities before that; leave it out unless the "
            "root link is a free body of its own."
        )
    if names := leader_ranges(layout)[1]:
        yield (
            f"the limits of the mimic joints {listing(names)} would leave their leaders no room to "
            "move, so they are ignored. Check their signs against the multipliers."
        )


def _unphysical_links(layout: Layout) -> list[str]:
    tensors = np.reshape([link.inertia for link in layout.links.values()], (-1, 3, 3))
    moments = np.linalg.eigvalsh(tensors)
    # The triangle inequality also rules out a negative moment.
    slack = moments[:, 0] + moments[:, 1] - moments[:, 2]
    wrong = slack < -PRINTED * np.abs(moments).max(axis=1)
    return [name for name, is_wrong in zip(layout.links, wrong, strict=True) if is_wrong]


def _floating_on_floating_base(layout: Layout) -> list[str]:
    base = {joint.child for joint in layout.joints if not joint.name}
    names = []
    for joint in layout.joints:
        if joint.parent in base and joint.child in layout.held:
            base.add(joint.child)
        elif joint.parent in base and joint.type == "floating":
            names.append(joint.name)
    return names
