"""`Viewer`: the page with its scene, sliders, switches and player."""

from __future__ import annotations

import asyncio
import contextlib
import math
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kinegen.model.parameters import Parameter
from kinegen.model.records import Matrix
from kinegen.source import Model
from kinegen.viewer import playback, server
from kinegen.viewer.joints import Posture, Slider, reference
from kinegen.viewer.stage import FORCES, Stage, add_floors, bounds
from kinegen.viewer.surfaces import Looks
from kinegen_runtime import Robot, Run
from kinegen_runtime.mechanism import calls

_FRAME_TIME = 1 / 30
#: Seconds without an edit before a control is corrected. Sooner would garble what is being typed.
_QUIET_TIME = 0.3
#: The number of a run's states that the camera and the floor are fitted to.
_SAMPLES = 20
#: The camera's position, in diagonals of the scene's bounding box.
_EYE = np.array([1.25, -1.25, 0.65])
_NO_FORCES = 'These need a run with sensors, such as SensorMarker("foot", "ContactForce")'
_SPEEDS = {"0.05×": 0.05, "0.25×": 0.25, "1×": 1.0, "4×": 4.0}


class Viewer:
    """A page that `kinegen.view` serves until `close`, or the end of a `with` block."""

    #: Where a browser finds it.
    url: str

    def __init__(
        self,
        model: Model,
        robot: Robot,
        looks: Looks,
        run: Run | None,
        q: ArrayLike | None,
        address: tuple[str, int],
    ) -> None:
        self._run, self._sample = run, 0
        self._lock, self._closed = threading.RLock(), threading.Event()
        self._corrections: dict[int, asyncio.TimerHandle] = {}
        if run is None:
            start = None if q is None else _one_state(robot, q)
            states = (reference(robot) if start is None else start)[None, None]
        else:
            robot = playback.robot_of(run, robot, model.fingerprint)
            some = run.q[:, np.linspace(0, len(run.t) - 1, _SAMPLES).astype(int)]
            states = np.where(run.diverged[:, None, None], run.q[:, :1], some).swapaxes(0, 1)
        self._robot, self._q = robot, states[0]
        boxes = np.array([bounds(robot, looks, batch) for batch in states])
        low, high = boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)
        first = robot.fork()  # The first rollout's robot gives the scale of all.
        first.set_parameters({name: np.ravel(x)[0] for name, x in robot.parameters.items()})
        size = float(np.ptp(bounds(first, looks, self._q[:1]), axis=0).max()) or 1.0
        self._arrows = None if run is None else playback.arrows(robot, run, size)
        self._pitch = np.full(3, 1.1 * size)
        # Each rollout has a copy of the terrain, and shifted copies would cut through each other.
        self._spacing = 0.0 if looks.has_terrain else 1.0
        self._places = playback.side_by_side(len(self._q), self._spacing * self._pitch)

        self._server = server.start(*address, model.name)
        host = f"[{address[0]}]" if ":" in address[0] else address[0]
        self.url = f"http://{host}:{self._server.get_port()}"
        try:
            scene = self._server.scene
            self._stage = Stage(scene, robot, looks, _masses(model, robot), size)
            add_floors(scene, looks, min(0.0, low[2]), size)
            self._aim(low + self._places.min(axis=0), high + self._places.max(axis=0), size)
            if run is None:
                self._posture = Posture(robot, start, size)
                self._q = self._posture.q[None]
            else:
                self._add_player(run)
            self._add_switches()
            self._sliders = {} if run else self._add_sliders()
            self._draw()
        except BaseException:
            self.close()
            raise
        if run is not None and len(run.t) > 1:
            self._server.get_event_loop().call_soon_threadsafe(self._play, run, time.monotonic())

    def show(self, q: ArrayLike) -> None:
        """Put the robot, and its sliders, at a configuration."""
        if self._run is not None:
            raise ValueError("this viewer plays a run. Make one without, to show configurations")
        with self._lock:
            self._posture.q = _one_state(self._robot, q)
            self._follow_posture()

    def wait(self) -> None:
        """Serve until Ctrl-C, and then close."""
        with self, contextlib.suppress(KeyboardInterrupt):
            while not self._closed.wait(0.2):
                pass

    def close(self) -> None:
        """Stop serving, and free the port."""
        with self._lock:
            was_open = not self._closed.is_set()
            self._closed.set()
        if was_open:
            server.stop(self._server)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Viewer of {self._robot.name!r} at {self.url}>"

    def _draw(self) -> None:
        with self._lock:
            if not self._closed.is_set():
                arrows = None if self._arrows is None else self._arrows[self._sample]
                with self._server.atomic():
                    self._stage.show(self._q, self._places, arrows)

    def _aim(self, low: Matrix, high: Matrix, size: float) -> None:
        camera, extent = self._server.initial_camera, max(float(np.linalg.norm(high - low)), size)
        camera.look_at, camera.position = (low + high) / 2, (low + high) / 2 + extent * _EYE
        camera.fov, camera.near, camera.far = 0.6, size / 100, 1000 * extent

    def _on_change(self, control: Any, react: Callable[[Any], None]) -> None:
        """React to edits in a page. A coroutine, since viser runs plain callbacks in any order."""

        @control.on_update  # type: ignore[untyped-decorator]
        async def _(event: Any) -> None:
            if event.client_id is not None:
                with self._lock:
                    react(control.value)

    def _after_edits(self, control: Any, correct: Callable[[], None]) -> None:
        """From `_on_change`: calls `correct` once the user has left the control alone."""

        def call() -> None:
            with self._lock:
                if not self._closed.is_set():
                    correct()

        if pending := self._corrections.get(id(control)):
            pending.cancel()
        self._corrections[id(control)] = asyncio.get_running_loop().call_later(_QUIET_TIME, call)

    def _add_switches(self) -> None:
        gui, switches = self._server.gui, self._stage.switches
        switches[FORCES] = self._arrows is not None
        with gui.add_folder("Show"):
            for label, is_on in switches.items():
                checkbox = gui.add_checkbox(label, is_on)
                if label == FORCES and not is_on:
                    checkbox.disabled, checkbox.hint = True, _NO_FORCES
                self._on_change(checkbox, partial(self._switch, label))

    def _switch(self, label: str, is_on: bool) -> None:
        self._stage.switches[label] = is_on
        self._draw()

    # Without a run

    def _add_sliders(self) -> dict[Slider, Any]:
        gui, posture, controls = self._server.gui, self._posture, {}
        with gui.add_folder("Joints"):
            names = self._robot.keyframe_names
            self._keyframe = gui.add_dropdown("Keyframe", ["", *names], visible=bool(names))
            self._on_change(self._keyframe, self._show_keyframe)
            for slider in posture.sliders:
                control = gui.add_slider(slider.label, 0.0, 1.0, 1.0, 0.0, marks=())
                controls[slider] = control
                control.precision = max(0, 4 - math.floor(math.log10(slider.upper - slider.lower)))
                _set_slider(control, slider, posture.values)
                self._on_change(control, partial(self._move, slider))
        return controls

    def _move(self, slider: Slider, value: float) -> None:
        control, posture = self._sliders[slider], self._posture
        target = min(max(value, control.min), control.max)  # The box clamps itself on losing focus.
        posture.move(slider, target)
        self._follow_posture(edited=slider)

        def show_where_it_stopped() -> None:
            if round(posture.values[slider.coordinate] - target, control.precision):
                _set_slider(control, slider, posture.values)

        self._after_edits(control, show_where_it_stopped)

    def _show_keyframe(self, name: str) -> None:
        if name:
            self._posture.q = _one_state(self._robot, self._robot.keyframe(name))
            self._follow_posture(keyframe=name)

    def _follow_posture(self, edited: Slider | None = None, keyframe: str = "") -> None:
        """The list names a keyframe only while the robot is there, so it can be chosen again."""
        self._q, values = self._posture.q[None], self._posture.values
        self._keyframe.value = keyframe
        for slider, control in self._sliders.items():
            if slider != edited:
                _set_slider(control, slider, values)
        self._draw()

    # With a run

    def _add_player(self, run: Run) -> None:
        gui, (start, end) = self._server.gui, map(float, run.t[[0, -1]])
        with gui.add_folder("Run"):
            if end > start:
                step = float(run.t[1] - run.t[0])
                self._scrubber = gui.add_slider("Time (s)", start, end, step, start, marks=())
                self._playing = gui.add_checkbox("Play", True)
                self._speed = gui.add_dropdown("Speed", list(_SPEEDS), initial_value="1×")
                self._on_change(self._scrubber, lambda t: self._scrub(run, t))
            if len(run.q) > 1:
                spacing = gui.add_slider("Spacing", 0.0, 3.0, 0.1, self._spacing, marks=())
                self._on_change(spacing, self._space)
        self._time = start

    def _space(self, spacing: float) -> None:
        self._places = playback.side_by_side(len(self._q), spacing * self._pitch)
        self._draw()

    def _scrub(self, run: Run, t: float) -> None:
        self._playing.value = False
        self._seek(run, t)

        def send_again() -> None:
            """A time that the player sent may have reached the page after the click."""
            with self._server.atomic():  # viser sends only a value that has changed.
                self._scrubber.value = math.nextafter(t, math.inf)
                self._scrubber.value = t

        self._after_edits(self._scrubber, send_again)

    def _seek(self, run: Run, t: float) -> None:
        self._time, self._sample = t, int(np.abs(run.t - t).argmin())
        self._q = run.q[:, self._sample]
        self._draw()

    def _play(self, run: Run, last: float) -> None:
        """Shows one frame and schedules the next. It runs on viser's event loop, so it cannot come
        between a page's change of a control and the reaction to that.
        """
        now = time.monotonic()
        with self._lock:
            if self._closed.is_set():
                return
            if self._playing.value and self._server.get_clients():
                t = min(self._time + (now - last) * _SPEEDS[self._speed.value], run.t[-1])
                self._seek(run, run.t[0] if self._time >= run.t[-1] else t)
                # Off by a round-off, since viser drops a click on the value that it already has.
                self._scrubber.value = math.nextafter(round(run.t[self._sample], 9), math.inf)
        asyncio.get_running_loop().call_later(_FRAME_TIME, self._play, run, now)


def _set_slider(control: Any, slider: Slider, values: Matrix) -> None:
    value = float(values[slider.coordinate])
    control.min, control.max, control.step = slider.track(value)
    control.value = round(value, control.precision) + 0.0  # Never -0.


def _masses(model: Model, robot: Robot) -> dict[str, Any]:
    """Each link's mass at the robot's parameters."""
    links, values = model._layout().links, robot.parameters
    given = {name: x.variables[0] if x.variables else x.mass for name, x in links.items()}
    return {name: values[x.name] if isinstance(x, Parameter) else x for name, x in given.items()}


def _one_state(robot: Robot, q: ArrayLike) -> Matrix:
    q = calls.positions(robot, "q", q)
    if q.ndim != 1:
        raise ValueError(f"q must be one configuration, but its shape is {q.shape}")
    return robot.integrate(q, np.zeros(robot.generalized_count))
