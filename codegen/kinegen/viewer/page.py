"""`Viewer`: the page with its scene, sliders, switches and player."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kinegen.model.records import Matrix
from kinegen.source import Model
from kinegen.viewer import forces, playback, server
from kinegen.viewer.joints import Posture, Slider
from kinegen.viewer.stage import FORCES, Stage, add_floors, bounds
from kinegen.viewer.surfaces import Looks
from kinegen_runtime import Robot, Run
from kinegen_runtime.mechanism import calls

_FRAME_TIME = 1 / 30
#: The camera and the floor are placed for so many states of a run.
_SAMPLES = 20
#: Where the camera looks from, in the sizes of all that it must see.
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
        self._robot, self._run, self._sample = robot, run, 0
        self._lock, self._closed = threading.RLock(), threading.Event()
        if run is None:
            within_limits = np.clip(robot.neutral(), robot.lower_limits, robot.upper_limits)
            self._q = states = _one_state(robot, within_limits if q is None else q)[None]
        else:
            playback.require_run_of(robot, run)
            self._q = run.q[:, 0]
            some = np.linspace(0, len(run.t) - 1, _SAMPLES).astype(int)
            sound = run.q[~run.diverged][:, some].reshape(-1, robot.position_count)
            states = np.concatenate([self._q, sound])
        size = float(np.ptp(bounds(robot, looks, self._q[:1]), axis=0).max()) or 1.0
        low, high = bounds(robot, looks, states)
        self._arrows = None if run is None else forces.arrows(robot, run, size)
        self._pitch = np.full(3, 1.1 * size)
        self._places = playback.side_by_side(len(self._q), self._pitch)

        self._server = server.start(*address, model.name)
        host = f"[{address[0]}]" if ":" in address[0] else address[0]
        self.url = f"http://{host}:{self._server.get_port()}"
        try:
            scene, masses = self._server.scene, {link.name: link.mass for link in model.links}
            self._stage = Stage(scene, robot, looks, masses, size)
            add_floors(scene, looks, min(0.0, low[2]), size)
            self._aim(low + self._places.min(axis=0), high + self._places.max(axis=0), size)
            if run is None:
                self._posture = Posture(robot, self._q[0], size)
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
            threading.Thread(target=self._play, args=(run,), daemon=True).start()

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
                arrows = None if self._arrows is None else self._arrows[:, self._sample]
                with self._server.atomic():
                    self._stage.show(self._q, self._places, arrows)

    def _aim(self, low: Matrix, high: Matrix, size: float) -> None:
        camera, extent = self._server.initial_camera, max(float(np.linalg.norm(high - low)), size)
        camera.look_at, camera.position = (low + high) / 2, (low + high) / 2 + extent * _EYE
        camera.fov, camera.near, camera.far = 0.6, size / 100, 1000 * extent

    def _on_change(self, control: Any, react: Callable[[Any], None]) -> None:
        """For changes made in a page. viser runs coroutines in order, and functions in any."""

        @control.on_update  # type: ignore[untyped-decorator]
        async def _(event: Any) -> None:
            if event.client_id is not None:
                with self._lock:
                    react(control.value)

    def _add_switches(self) -> None:
        gui, switches = self._server.gui, self._stage.switches
        switches[FORCES] = self._arrows is not None
        with gui.add_folder("Show"):
            for label, is_on in switches.items():

                def switch(value: bool, label: str = label) -> None:
                    switches[label] = value
                    self._draw()

                lacks = (
                    {"disabled": True, "hint": _NO_FORCES} if label == FORCES and not is_on else {}
                )
                self._on_change(gui.add_checkbox(label, is_on, **lacks), switch)

    # Without a run

    def _add_sliders(self) -> dict[Slider, Any]:
        gui, posture, controls = self._server.gui, self._posture, {}
        with gui.add_folder("Joints"):
            if names := self._robot.keyframe_names:
                choice = gui.add_dropdown("Keyframe", ["", *names])
                self._on_change(choice, self._show_keyframe)
            for slider in posture.sliders:

                def move(value: float, slider: Slider = slider) -> None:
                    posture.move(slider, float(np.clip(value, slider.lower, slider.upper)))
                    self._follow_posture()

                ends, value = (slider.lower, slider.upper), _shown(slider, posture.values)
                step = 10 ** np.floor(np.log10((slider.upper - slider.lower) / 200))
                controls[slider] = gui.add_slider(slider.label, *ends, step, value, marks=())
                self._on_change(controls[slider], move)
        return controls

    def _show_keyframe(self, name: str) -> None:
        if name:
            self.show(self._robot.keyframe(name))

    def _follow_posture(self) -> None:
        self._q, values = self._posture.q[None], self._posture.values
        for slider, control in self._sliders.items():
            if abs(control.value - values[slider.coordinate]) > control.step / 2:
                control.value = _shown(slider, values)
        self._draw()

    # With one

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
                self._on_change(
                    gui.add_slider("Spacing", 0.0, 3.0, 0.1, 1.0, marks=()), self._space
                )
        self._time = start

    def _space(self, spacing: float) -> None:
        self._places = playback.side_by_side(len(self._q), spacing * self._pitch)
        self._draw()

    def _scrub(self, run: Run, t: float) -> None:
        self._playing.value = False
        self._seek(run, t)

    def _seek(self, run: Run, t: float) -> None:
        self._time, self._sample = t, int(np.abs(run.t - t).argmin())
        self._q = run.q[:, self._sample]
        self._draw()

    def _play(self, run: Run) -> None:
        """By the clock, over and over, while anybody looks."""
        last = time.monotonic()
        while not self._closed.wait(_FRAME_TIME):
            now = time.monotonic()
            elapsed, last = now - last, now
            with self._lock:
                if self._playing.value and self._server.get_clients() and not self._closed.is_set():
                    t = min(self._time + elapsed * _SPEEDS[self._speed.value], run.t[-1])
                    self._seek(run, run.t[0] if self._time >= run.t[-1] else t)
                    self._scrubber.value = round(float(run.t[self._sample]), 9)


def _shown(slider: Slider, values: Matrix) -> float:
    """Without round-off, and within the slider's range."""
    return float(np.clip(round(values[slider.coordinate], 9) + 0.0, slider.lower, slider.upper))


def _one_state(robot: Robot, q: ArrayLike) -> Matrix:
    q = calls.positions(robot, "q", q)
    if q.ndim != 1:
        raise ValueError(f"q must be one configuration, but its shape is {q.shape}")
    return robot.integrate(q, np.zeros(robot.generalized_count))
