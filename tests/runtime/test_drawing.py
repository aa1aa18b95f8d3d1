import sys

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import kinegen as kg
from kinegen.cli import main
from support import rigs
from support.peers import assert_close
from support.project import ARM, run_python


@pytest.fixture(scope="module")
def robot():
    return kg.build(rigs.everything())


def drawn(robot, q=None, **settings):
    """The points of each line by its name, and the axes."""
    ax = Figure().add_subplot(projection="3d")
    assert robot.draw(q, ax=ax, **settings) is ax.figure
    return {line.get_gid(): np.transpose(line.get_data_3d()) for line in ax.lines}, ax


def named(lines, kind):
    return {name.partition(" ")[2] for name in lines if name.startswith(kind)}


def test_everything_is_drawn_where_it_is(robot, rng):
    q, _ = rigs.state(robot, rng)
    lines, ax = drawn(robot, q)
    at = {name: robot.marker(name, q).position for name in ("anchor", "tip", "lower", "slider")}
    assert named(lines, "link") == set(robot.link_names)
    assert named(lines, "marker") == {"anchor", "tip", "mid", "ball", "hull"}
    assert len(named(lines, "connector")) == 5  # Two more are between coordinates.
    assert_close(lines["link lower"], [at["lower"], at["slider"]])
    assert_close(lines["connector SpringDamper0"][[0, -1]], [at["anchor"], at["tip"]])
    assert_close(np.nanmean(lines["marker tip"], axis=0), at["tip"])
    points, limits = np.vstack(list(lines.values())), np.reshape(ax.get_w_lims(), (3, 2))
    assert (np.nanmin(points, 0) > limits[:, 0]).all() and (
        np.nanmax(points, 0) < limits[:, 1]
    ).all()
    assert np.ptp(ax.get_box_aspect() / np.ptp(limits, axis=1)) < 1e-9


@pytest.mark.parametrize("kind", ["link", "connector", "marker", "constraint"])
def test_each_kind_can_be_hidden(robot, kind):
    robot = kg.build(rigs.joints()) if kind == "constraint" else robot
    assert named(drawn(robot)[0], kind)
    assert not named(drawn(robot, **{f"show_{kind}s": False})[0], kind)


def test_a_markers_own_show():
    lines, ax = drawn(kg.build(rigs.joints()), show_names=True, show_basis=True)
    assert named(lines, "marker") == {text.get_text() for text in ax.texts} == {"rail", "hub"}
    assert "basis x slide" not in lines


@pytest.mark.parametrize(("simplified", "count"), [(True, 3), (False, 12)])
def test_marker_settings(robot, simplified, count):
    settings = {"marker_size": 0.2, "marker_color": "red", "basis_size": 0.3, "view": (5, 6)}
    lines, ax = drawn(robot, simplified=simplified, show_basis=True, show_numbers=True, **settings)
    edges = np.linalg.norm(np.diff(lines["marker tip"], axis=0), axis=1)
    assert_close(edges[np.isfinite(edges)], [0.2] * count)
    assert {line.get_color() for line in ax.lines if line.get_gid().startswith("marker")} == {"red"}
    axes = [np.diff(lines[f"basis {axis} tip"], axis=0)[0] for axis in "xyz"]
    assert_close(axes, 0.3 * robot.marker("tip", robot.neutral()).rotation.T)
    assert "basis x ball" not in lines and (ax.elev, ax.azim) == (5, 6)
    assert str(int(robot.marker_id("tip"))) in [text.get_text() for text in ax.texts]


def test_names_stay_text(tmp_path):
    """As mathematics, "$tip_{$" is a syntax error."""
    robot = kg.build(rigs.conservative())
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        robot.draw(None, tmp_path / "robot.svg", show_names=True)
        run = robot.simulate(
            robot.neutral(), None, 0.01, sensors=kg.SensorMarker("$tip_{$", "Position")
        )
        run.labels["q"][:2] = "_hidden", "$x_{$"
        run.plot(tmp_path / "run.svg")
    assert "$tip_{$" in (tmp_path / "robot.svg").read_text("utf-8")
    text = (tmp_path / "run.svg").read_text("utf-8")
    assert all(name in text for name in ("$tip_{$.Position", "_hidden", "$x_{$"))


def test_a_plot_has_a_line_for_each_column_and_rollout(arm, rng, tmp_path):
    sensor = kg.SensorMarker("tool", "Velocity")
    run = arm.simulate(rng.normal(size=(2, 3)), None, 0.05, sensors=sensor)
    panels = run.plot(tmp_path / "run.png").axes
    assert [ax.get_title("left") for ax in panels] == ["q", "qd", "sensor tool.Velocity"]
    assert_close(
        [line.get_ydata() for line in panels[1].lines], np.vstack(run.qd.transpose(2, 0, 1))
    )


def test_a_gif_plays_in_real_time_and_moves(arm, tmp_path):
    arm.animate(arm.simulate(arm.neutral(), None, 0.4), tmp_path / "run.gif", fps=10, speed=0.5)
    with Image.open(tmp_path / "run.gif") as gif:
        assert (gif.n_frames, gif.info["duration"]) == (9, 100)
        first = np.asarray(gif.convert("L"), float)
        gif.seek(8)
        below_the_clock = np.abs(np.asarray(gif.convert("L")) - first)[50:]
    assert np.count_nonzero(below_the_clock > 60) > 500


def test_bad_arguments(arm, robot, tmp_path):
    run, gif = arm.simulate(arm.neutral(), None, 0.01), tmp_path / "run.gif"
    for call, error, message in [
        (lambda: arm.draw(np.zeros((2, 3))), ValueError, "one q"),
        (lambda: arm.draw([0, 0, np.nan]), ValueError, "finite"),
        (lambda: arm.draw(show_marker=False), TypeError, 'Did you mean "show_markers"'),
        (lambda: arm.draw(marker_size=-1), ValueError, "positive length"),
        (lambda: arm.draw(marker_color="redd"), ValueError, "not a colour"),
        (lambda: arm.draw(view=3), ValueError, "elevation"),
        (lambda: arm.draw(ax=Figure().add_subplot()), TypeError, "3d"),
        (lambda: arm.draw(None, tmp_path / "picture"), ValueError, "suffix"),
        (lambda: arm.animate(run, tmp_path / "run.mp4"), ValueError, "gif"),
        (lambda: arm.animate(run, gif, fps=0), ValueError, "fps"),
        (lambda: robot.animate(run, gif), ValueError, 'made with the model "arm"'),
        (lambda: arm.animate(arm.simulate(run.q, None, 0), gif), ValueError, "one rollout"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert not list(tmp_path.iterdir())


def test_the_command_needs_no_display(arm, tmp_path):
    """An interactive backend could not start here, so this also shows that none is asked for."""
    command = "-m", "kinegen", "draw", ARM, "-o", "arm.png", "--q", "0", "-1", "1", "--cubes"
    assert "arm.png" in run_python(*command, cwd=tmp_path, DISPLAY="", MPLBACKEND="TkAgg")
    with Image.open(tmp_path / "arm.png") as image:
        pixels = np.asarray(image.convert("RGB"))
    assert np.count_nonzero((pixels == (0x4A, 0x67, 0x85)).all(axis=2)) > 1000


def test_without_matplotlib(arm, tmp_path, monkeypatch, capsys):
    for name in [name for name in sys.modules if name.startswith("matplotlib")]:
        monkeypatch.setitem(sys.modules, name, None)
    assert main(["draw", str(ARM), "-o", str(tmp_path / "arm.png")]) == 1
    assert 'extra "plot": pip install matplotlib' in capsys.readouterr().err
    with pytest.raises(ImportError, match='extra "plot"'):
        arm.simulate(arm.neutral(), None, 0.01).plot()


@pytest.mark.parametrize("body", [kg.GROUND, "ball"])
def test_terrain_is_drawn_around_the_robot(body):
    x, y = np.meshgrid(np.linspace(-4, 4, 81), np.linspace(-2, 2, 21))
    model = kg.Model()
    model.add(kg.PointMass("ball", mass=1))
    heights, xyz = np.sin(x) * y, np.array([1, 0, 0])
    model.add(kg.Shape(body, "height_field", (4, 2, 1), xyz, heights=heights, name="hills"))
    robot, q = kg.build(model), np.array([2, 1, 0.5])
    points = drawn(robot, q)[0]["terrain hills"]
    points = points[np.isfinite(points[:, 0])]
    assert np.abs(points - q)[:, :2].max() < 0.5
    x, y, z = (points - xyz - (q if body == "ball" else 0)).T
    np.testing.assert_allclose(z, np.sin(x) * y, atol=np.ptp(heights) / 500)
    assert not named(drawn(robot, q, show_terrain=False)[0], "terrain")
