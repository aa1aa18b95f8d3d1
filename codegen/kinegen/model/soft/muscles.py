"""The numbers of MuJoCo's muscle model, whose force is -F₀ (w F_L(L) F_V(V) + F_P(L))."""

from __future__ import annotations

from typing import NamedTuple

from kinegen.model.parameters import Varying

#: MuJoCo's time constants of activation and deactivation, in seconds.
TIME_CONSTANTS = 0.01, 0.04


class MuscleCurves(NamedTuple):
    """As an actuator's gain it is -F₀ F_L(L) F_V(V), and as its bias -F₀ F_P(L).

    For the actuator's length l, L = (l - tendon_length) / L₀ and V = l̇ / (L₀ vmax).
    """

    #: F₀, the active force at L = 1 and V = 0.
    force: Varying
    #: L₀.
    optimal_length: float
    tendon_length: float
    #: F_L is zero outside (lmin, lmax).
    lmin: float
    lmax: float
    vmax: float
    #: F_P is 1.5 fpmax at lmax, and F_V levels off at fvmax.
    fpmax: float
    fvmax: float
