import _thread
import io
import itertools
import pickle
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

import kinegen as kg
from kinegen_runtime import threads
from kinegen_runtime.simulation import progress as progress_bar
from kinegen_runtime.simulation import simulate
from support import rigs
from support.mocap_rigs import driven_pendulum
from support.peers import assert_close

each_method = pytest.mark.parametrize("method", ["rk4", "semi_implicit_euler"])
REST = np.zeros(3)


def idle(t, q, qd):
    return np.zeros_like(qd)


@pytest.fixture(scope="module")
def robot():
    return kg.build(rigs.everything())


@pytest.fixture
def flyer():
    return kg.build(rigs.conservative())


def accurate(robot, q, qd, duration, forces=None, loads=None, aux=()):
    f = robot.right_hand_side(forces, loads)
    return solve_ivp(f, (0, duration), [*q, *qd, *aux], "DOP853", rtol=1e-13, atol=1e-13).y[:, -1]


def test_energy_and_momentum_are_conserved(flyer, rng):
    flyer.set_gravity(REST)
    run = flyer.simulate(*rigs.state(flyer, rng), 2, 5e-4)
    kinetic = flyer.kinetic_energy(run.q, run.qd)
    assert np.ptp(kinetic) > 0.1 and np.ptp(kinetic + flyer.potential_energy(run.q)) < 1e-9
    momentum = np.einsum("tij,tj->ti", flyer.centroidal_momentum_matrix(run.q), run.qd)
    assert np.ptp(momentum, axis=0).max() < 1e-9
    assert np.abs(np.linalg.norm(run.q[:, 3:7], axis=1) - 1).max() < 1e-15


def test_the_centre_of_mass_falls_on_a_parabola(flyer, rng):
    q, qd = rigs.state(flyer, rng)
    run, speed = flyer.simulate(q, qd, 1), flyer.center_of_mass_jacobian(q) @ qd
    path = np.outer(run.t, speed) + np.outer(run.t**2 / 2, (0, 0, -9.80665))
    assert_close(flyer.center_of_mass(run.q), flyer.center_of_mass(q) + path)


@pytest.mark.parametrize(("method", "order"), [("rk4", 4), ("semi_implicit_euler", 1)])
@pytest.mark.parametrize("rig", [rigs.conservative, rigs.joints])
@pytest.mark.parametrize("forces", [None, lambda t, q, qd: np.cos(5 * t) - 0.1 * qd])
def test_order_of_convergence(method, order, rig, forces, rng):
    robot = kg.build(rig())
    q, qd = robot.assemble(*rigs.state(robot, rng))
    exact = accurate(robot, q, qd, 0.2, forces)[: len(q)]
    ends = [
        robot.simulate(q, qd, 0.2, dt, forces=forces, method=method).q[-1] for dt in (1e-2, 5e-3)
    ]
    coarse, fine = np.linalg.norm(robot.difference(exact, ends), axis=1)
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.15)


def test_solve_ivp_agrees_with_loads_and_first_order_states(robot, rng):
    (q, qd), loads = rigs.state(robot, rng, spread=0.3), [kg.CoordinateForce("pressure", 2)]
    forces = rng.normal(size=len(qd))
    run = robot.simulate(q, qd, 0.1, 1e-4, loads, forces=forces, aux=(1, 2))
    end = accurate(robot, q, qd, 0.1, forces, iter(loads), (1, 2))
    assert_close(np.concatenate([run.q[-1], run.qd[-1], run.aux[-1]]), end)
    f = robot.right_hand_side()
    assert_close(f(0, np.column_stack([end, end]))[:, 1], f(0, end), 1e-12)
    with pytest.raises(ValueError, match=r"13 \+ 12 \+ 2 entries"):
        f(0, end[1:])


def test_a_first_order_state_follows_its_closed_form(robot):
    """ṗ = shoulder's rate - 2 p + 3, so with the shoulder's part taken out it decays to 1.5."""
    run = robot.simulate(robot.neutral(), None, 0.2, 1e-4, [kg.CoordinateForce("pressure", 3)])
    driven = np.trapezoid(np.exp(2 * (run.t - 0.2)) * run.qd[:, 0], run.t)
    assert_close(run.aux[-1], [0.5, 1 + 1.5 * (1 - np.exp(-0.4)) + driven], 1e-7)


@pytest.mark.parametrize(
    ("duration", "dt", "count"), [(0.3, 0.1, 4), (0.25, 0.1, 4), (0, 0.1, 1), (0.01, 1, 2)]
)
def test_a_run_spans_its_duration(flyer, duration, dt, count):
    run = flyer.simulate(flyer.neutral(), None, duration, dt)
    assert (len(run.t), run.t[0], run.t[-1]) == (count, 0, duration)
    assert (run.q[0] == flyer.neutral()).all()
    momentum = flyer.centroidal_momentum_matrix(run.q[-1]) @ run.qd[-1]
    assert momentum[5] == pytest.approx(-4.5 * 9.80665 * duration, rel=1e-2)


@each_method
def test_constant_tabulated_and_callback_efforts(robot, method, rng):
    (q, qd), table = rigs.state(robot, rng), rng.normal(size=(150, 12))

    def run(forces):
        return robot.simulate(q, qd, 0.15, forces=forces, method=method)

    constant = run(table[0])
    for same in run(np.tile(table[0], (151, 1))), run(lambda t, q, qd: table[0]):
        assert_close(np.hstack([same.q, same.aux]), np.hstack([constant.q, constant.aux]), 1e-11)
    tabulated, aux = run(table), None
    for forces in table:
        q, qd, aux = robot.step(q, qd, forces, 1e-3, method=method, aux=aux)
    assert_close(np.hstack([tabulated.q[-1], tabulated.aux[-1]]), np.hstack([q, aux]), 1e-11)


@pytest.mark.parametrize("lead", [(1,), (7,), (3, 11)])
@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("rig", [rigs.everything, rigs.four_bar])
def test_batched_rollouts_equal_single_runs(rig, lead, count, rng, monkeypatch):
    monkeypatch.setattr(threads, "_chosen", count)
    robot = kg.build(rig())
    q, qd = robot.assemble(*rigs.state(robot, rng, lead, 0.3))
    pushes, aux = rng.normal(size=(*lead, 3)), rng.normal(size=(*lead, robot.aux_count))
    table, link = rng.normal(size=(*lead, 101, qd.shape[-1])), robot.link_names[2]

    def run(row):
        options = {
            "forces": table[row],
            "aux": aux[row],
            "sensors": kg.SensorMarker(link, "Rotation"),
        }
        return robot.simulate(
            q[row], qd[row], 0.101, loads=[kg.Force(link, pushes[row])], **options
        )

    batch = run(...)
    for row in np.ndindex(lead):
        ours, single = batch[row], run(row)
        for name in "q", "qd", "aux":
            assert_close(getattr(ours, name), getattr(single, name), 1e-10)
        assert_close(*(each.sensors[f"{link}.Rotation"] for each in (ours, single)), 1e-10)


def test_loads_alone_make_a_batch_for_a_callback_too(arm, rng):
    loads = [kg.Force("tool", rng.normal(size=(5, 3)))]
    native, asked = (arm.simulate(REST, None, 0.02, loads=loads, forces=f) for f in (None, idle))
    assert native.q.shape == (5, 21, 3)
    assert_close(asked.q, native.q, 1e-12)
    assert arm.simulate(np.zeros((0, 3)), None, 0.02).q.shape == (0, 21, 3)


def test_sensors(robot, rng):
    parts = {
        ("tip", "Position"): "position",
        ("ball", "Velocity"): "velocity",
        ("lower", "RotationMatrix"): "rotation",
        ("hull", "AngularVelocity"): "angular_velocity",
        ("hull", "angular_velocity_local"): "angular_velocity_local",
        ("pressure", "Coordinates"): "coordinates",
        ("pose", "Coordinates_t"): "coordinate_rates",
    }
    sensors = list(itertools.starmap(kg.SensorMarker, parts))
    sensors += [kg.SensorMarker(robot.marker_id("tip"), q, q) for q in ("Displacement", "Rotation")]
    run = robot.simulate(*rigs.state(robot, rng), 0.5, 1e-4, sensors=sensors)
    for (target, quantity), part in parts.items():
        state = robot.marker(target, run.q, run.qd, aux=run.aux)
        assert_close(run.sensors[f"{target}.{quantity}"], getattr(state, part), 1e-13)
    pose, start = (robot.forward_kinematics(q, "tip") for q in (run.q, robot.neutral()))
    assert_close(run.sensors["Displacement"], pose.translation - start.translation)
    assert_close(run.sensors["Rotation"], Rotation.from_matrix(pose.rotation).as_euler("XYZ"))
    assert_close(pickle.loads(pickle.dumps(run)).sensors["Rotation"], run.sensors["Rotation"], 0)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"duration": -1}, ValueError, "duration must be"),
        ({"duration": "1"}, TypeError, "duration must be one number"),
        ({"dt": [1e-3, 1e-3]}, TypeError, "dt must be one number"),
        ({"dt": np.nan}, ValueError, "dt positive"),
        ({"dt": 1e-15}, ValueError, "steps; simulate it in parts"),
        ({"dt": 1e-11}, ValueError, "numbers; simulate it in parts"),
        ({"method": "euler"}, ValueError, "semi_implicit_euler"),
        ({"q0": [0, 0]}, ValueError, "q0 must have 3"),
        ({"qd0": [0, 0, np.inf]}, ValueError, "qd0 must be finite"),
        ({"q0": np.zeros((2, 3)), "qd0": np.zeros((4, 3))}, ValueError, r"q0 \(2,\), qd0 \(4,\)"),
        ({"forces": np.zeros((4, 3))}, ValueError, "each of the 10 steps"),
        ({"forces": np.zeros((10, 3)), "q0": np.zeros((10, 3))}, ValueError, "by step or by"),
        ({"forces": lambda t, q, qd: None}, TypeError, "at t = 0 s, in what the function"),
        ({"forces": lambda t, q, qd: np.zeros((2, 3))}, ValueError, r"but qd has \(3,\)"),
        ({"forces": lambda t, q, qd: qd * (1, np.nan)[t > 0.0052]}, ValueError, "0.0055 s.*finite"),
        ({"forces": lambda t, q, qd: 1 / 0}, ZeroDivisionError, "division"),
        ({"sensors": [3]}, TypeError, "SensorMarkers"),
        ({"sensors": ["tool"]}, KeyError, "has no sensor"),
        ({"sensors": [kg.SensorMarker("tol", "Position")]}, ValueError, 'Did you mean "tool"'),
        ({"sensors": [kg.SensorMarker("tool", "Coordinates")]}, ValueError, 'provides "position"'),
        ({"sensors": [kg.SensorMarker("tool", "Position")] * 2}, ValueError, "two sensors"),
    ],
)
def test_bad_arguments(arm, options, error, message):
    with pytest.raises(error, match=message):
        arm.simulate(**{"q0": REST, "qd0": REST, "duration": 0.01} | options)


def test_bad_sensors():
    with pytest.raises(ValueError, match='no quantity "Jerk"'):
        kg.SensorMarker("tool", "Jerk")
    with pytest.raises(TypeError, match="strings"):
        kg.SensorMarker("tool", "Position", name=3)


@each_method
@pytest.mark.parametrize("forces", [None, idle])
def test_divergence_gives_the_row_and_the_time_reached(flyer, method, forces):
    qd = np.outer([0, 0, 0, 40 if method == "rk4" else 12, 0], np.ones(flyer.generalized_count))

    def run(duration):
        return flyer.simulate(flyer.neutral(), qd, duration, 0.03, forces=forces, method=method)

    with pytest.raises(kg.SolverError, match=r"row 3: .*diverged") as error:
        run(5)
    reached = error.value.time
    assert 0 < reached < 5 and f"t = {reached:g} s" in str(error.value)
    assert np.isfinite(run(reached).q).all()
    with pytest.raises(kg.SolverError):
        run(reached + 0.03)
    assert pickle.loads(pickle.dumps(error.value)).time == reached


def test_ctrl_c_stops_a_run_part_of_the_way(arm, monkeypatch):
    reached, running, segments = [], threading.Event(), progress_bar.segments

    def watched(*arguments):
        for first, last in segments(*arguments):
            reached.append(last)
            running.set()
            yield first, last

    monkeypatch.setattr(simulate, "segments", watched)
    user = threading.Thread(target=lambda: running.wait(60) and _thread.interrupt_main())
    user.start()
    with pytest.raises(KeyboardInterrupt):
        arm.simulate(REST, None, 5000)
    user.join()
    assert reached[-1] < 5_000_000
    assert arm.simulate(REST, None, 0.1).t[-1] == 0.1


def test_memory_goes_by_what_is_recorded(arm):
    tracemalloc.start()
    run = arm.simulate(REST, None, 1, 1e-6, record_every=250_000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert_close(run.t, np.linspace(0, 1, 5), 1e-12)
    assert peak < 8e6  # Less than one number for each step.


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "progress", "has_tqdm", "shows"),
    [
        (io.StringIO, True, True, True),
        (io.StringIO, None, True, False),
        (Terminal, None, True, True),
        (Terminal, False, True, False),
        (Terminal, None, False, False),
    ],
)
def test_progress(arm, stream, progress, has_tqdm, shows, monkeypatch):
    monkeypatch.setattr(progress_bar, "_QUIET_SECONDS", -1)
    monkeypatch.setattr(sys, "stderr", stream())
    if not has_tqdm:
        monkeypatch.setitem(sys.modules, "tqdm", None)
    arm.simulate(REST, None, 0.2, progress=progress)
    assert ("/200" in sys.stderr.getvalue()) == shows


@pytest.mark.parametrize("method", ["rk4", "semi_implicit_euler"])
@pytest.mark.parametrize("shape", [(), (4,)], ids=["constant", "table"])
def test_a_short_run_of_one_state_is_the_rollout(method, shape, rng):
    """It takes single calls, unless it is given a list of sensors."""
    robot, forces = kg.build(driven_pendulum()), rng.normal(size=(*shape, 1))
    short, rollout = (
        robot.simulate([0.3], [1], 0.0035, forces=forces, method=method, time=0.7, **options)
        for options in ({}, {"sensors": []})
    )
    for name in "t", "q", "qd", "aux":
        np.testing.assert_array_equal(getattr(short, name), getattr(rollout, name), strict=True)
    assert short.labels == rollout.labels and vars(short.model) == vars(rollout.model)
    with pytest.raises(kg.SolverError, match="diverged at t = 0 s"):
        robot.simulate([0], [1e12], 0.002, method=method)
