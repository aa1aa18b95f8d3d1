"""Transmissions through frames: MuJoCo's sites, with or without a refsite, and slider-cranks."""

from __future__ import annotations

from dataclasses import dataclass

from kinegen.model.items.markers import Marker
from kinegen.model.items.tendons import Attachment, attachment, coordinates_between
from kinegen.model.records import GROUND
from kinegen.model.tree.scope import Scope


@dataclass(frozen=True)
class FrameTransmission:
    """A wrench at the origin of `frame`, per unit of an actuator's force.

    - Alone, it is `gear`, angular first, in the frame's axes. The length is zero.
    - With a `reference`, it is in that one's axes, and only the joints between the two take it. The
      length is gear · (rotation vector, position) of the frame in the reference.
    - With a `rod`, the frame is a crank's pin, and a slider runs along the reference's z axis. The
      length is gear[0] times the slider's position.
    """

    frame: Attachment
    reference: Attachment | None
    gear: tuple[float, ...]
    rod: float | None
    #: The indices in qd at which its Jacobian may differ from zero.
    coordinates: tuple[int, ...]


@dataclass(frozen=True)
class AtMarker:
    """What an actuator acts on, if that is a frame. `FrameTransmission` describes the fields."""

    frame: Marker
    reference: Marker | None = None
    rod: float | None = None

    @property
    def name(self) -> str | None:
        return self.frame.name

    def attachments(self, scope: Scope) -> tuple[Attachment, Attachment | None]:
        frame = attachment(self.frame, scope, "an actuator")
        return frame, attachment(self.reference, scope, "an actuator") if self.reference else None

    def compiled(self, scope: Scope, gear: list[float]) -> FrameTransmission:
        frame, reference = self.attachments(scope)
        between = coordinates_between(scope, frame.link, reference.link if reference else GROUND)
        return FrameTransmission(frame, reference, tuple(gear), self.rod, tuple(sorted(between)))
