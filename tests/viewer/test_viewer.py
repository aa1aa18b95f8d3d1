"""The viewer's server, its scene, and its page in Chromium."""

import signal
import socket
import subprocess
import sys
import time
import urllib.request
from dataclasses import replace

import numpy as np
import psutil
import pytest
import viser
from websockets.datastructures import Headers

import kinegen as kg
from kinegen.cli import main
from kinegen.viewer import server, stage
from support import flexible_rigs, rigs
from support.browser import Browser
from support.peers import assert_close
from support.pendulum import pendulum
from support.project import ARM, ROOT

ODD_NAME = "<img src=x onerror=alert(1)>/*é*"
#: A red box on a rail along y, with a marker, and a gear that turns a blue box.
SLIDE = """<mujoco model="{name}"><worldbody>
<body><joint name="{name}" type="slide" axis="0 1 0" range="-1 1"/><site name="{name}"/>
<geom type="box" size=".2 .2 .2" rgba="1 0 0 1"/></body>
<body pos="-1 0 0"><joint name="wheel"/><geom type="box" size=".1 .1 .1" rgba="0 0 1 1"/></body>
</worldbody><equality><joint joint1="wheel" joint2="{name}" polycoef="0.1 2 0 0 0"/></equality>
</mujoco>""".format(name=ODD_NAME.replace("<", "&lt;"))
FOUR_BAR = """<mujoco><default><joint axis="0 1 0"/><geom size=".02" contype="0"/></default>
<worldbody><body><joint name="crank"/><geom/><body name="rod" pos="0 0 .2"><joint/><geom/></body>
</body><body name="rocker" pos=".6 0 0"><joint name="rock"/><geom/></body></worldbody>
<equality><connect body1="rod" body2="rocker" anchor=".6 0 .25"/></equality></mujoco>"""

LIMITED = """<mujoco><compiler angle="radian"/><default><geom size=".1"/></default><worldbody>
<body><joint name="bent" range="-3.0718 -0.0698"/><geom/></body>
<body pos="1 0 0"><joint name="free"/><geom/></body>
<body pos="2 0 0"><joint name="lopsided" range="-0.7 1.9"/><geom/></body>
</worldbody><keyframe><key name="far" qpos="-1 4 1"/></keyframe></mujoco>"""
UPGRADE = [
    "Upgrade: websocket",
    "Connection: Upgrade",
    "Sec-WebSocket-Version: 13",
    f"Sec-WebSocket-Key: {'A' * 22}==",
    f"Sec-WebSocket-Protocol: viser-v{viser.__version__}",
]


def view(model, run=None, **options):
    return kg.view(model, run, **{"port": 0, "browser": False, "block": False, **options})


def node(viewer, key):
    return viewer._stage._nodes[key]


def slide(viewer, label, value):
    (slider,) = (slider for slider in viewer._sliders if slider.label == label)
    viewer._posture.move(slider, value)
    viewer._follow_posture()
    return {slider.label: control.value for slider, control in viewer._sliders.items()}


def red_arm():
    """The arm's fingerprint, with a ball at its tool."""
    ball = '<geometry><sphere radius=".1"/></geometry><material><color rgba="1 0 0 1"/></material>'
    tool = '<link name="tool">'
    return kg.Model.from_urdf(ARM.read_text().replace(tool, f"{tool}<visual>{ball}</visual>"))


def middle_of_red(picture):
    """In parts of the picture's width, from the left."""
    _, columns = np.nonzero(picture[..., 0] > picture[..., 1:].max(axis=-1) + 80)
    return columns.mean() / picture.shape[1] if len(columns) > 30 else None


@pytest.fixture(scope="module")
def browser():
    browser = Browser()
    yield browser
    browser.driver.quit()


def test_the_page_shows_the_robot_and_a_slider_moves_it(browser):
    with view(kg.Model.from_mjcf(SLIDE)) as viewer:
        browser.open(viewer.url, pictures=True)
        before = browser.until(lambda: middle_of_red(browser.picture()))
        browser.enter(ODD_NAME, 0.4)
        browser.until(lambda: browser.number("wheel") == pytest.approx(0.9))
        browser.until(lambda: middle_of_red(browser.picture()) > before + 0.05)
        browser.click("Visuals")
        browser.click("Markers")
        browser.until(lambda: middle_of_red(browser.picture()) is None)
        assert node(viewer, ("label", 0)).text == ODD_NAME
        assert browser.text.count(ODD_NAME) >= 2
        assert not browser.driver.execute_script("return document.querySelector('img[onerror]')")
        asked = [url for url in browser.requests() if not url.startswith(("blob:", "data:"))]
        assert asked and all(url.startswith(viewer.url) for url in asked)


def test_a_batch_plays_and_the_scrubber_stops_it(browser, arm, tmp_path):
    run = arm.simulate(np.outer([1, 2, 3], [0, -0.3, 0.2]), None, 0.5, 0.01)
    run.save(tmp_path / "run.npz")
    with view(red_arm(), tmp_path / "run.npz") as viewer:
        browser.open(viewer.url)
        browser.until(lambda: browser.number("Time (s)") > 0)
        browser.click("Play")
        browser.until(lambda: not viewer._playing.value)
        browser.until(lambda: browser.number("Time (s)") == round(run.t[viewer._sample], 2))
        browser.enter("Spacing", 0)
        browser.enter("Time (s)", 0.3)
        expected = arm.forward_kinematics(run.q[:, 30], "tool").translation
        tools = node(viewer, (stage.VISUALS, "tool"))
        browser.until(lambda: np.allclose(tools.batched_positions, expected, atol=1e-6))
        for fraction in 0.2, 0.9, 0.5:
            browser.click("Play")
            browser.until(lambda: viewer._playing.value)
            time.sleep(0.2)  # Frames pile up on their way to the page.
            browser.press(fraction, "Time (s)")
            browser.until(lambda: not browser.control("Play").is_selected())
            assert run.t[viewer._sample] == pytest.approx(0.5 * fraction, abs=0.021)
            browser.until(lambda: browser.number("Time (s)") == round(run.t[viewer._sample], 2), 20)


def test_a_click_on_the_present_time_pauses_too(browser, arm):
    """The first state is shown for a minute."""
    run = replace(arm.simulate(arm.neutral(), None, 0.002), t=np.array([0, 120, 240.0]))
    with view(ARM, run) as viewer:
        browser.open(viewer.url)
        browser.until(lambda: viewer._time > 0)
        assert browser.number("Time (s)") == 0
        browser.press(0.1, "Time (s)")
        browser.until(lambda: not browser.control("Play").is_selected(), 20)
        assert viewer._sample == browser.number("Time (s)") == 0


def test_sliders_take_what_is_typed_dragged_and_chosen(browser):
    with view(kg.Model.from_mjcf(LIMITED)) as viewer:
        browser.open(viewer.url)
        browser.type("bent", "-0.5")  # On the way, -0 is past the limit.
        browser.until(lambda: viewer._q[0, 0] == browser.number("bent") == -0.5, 20)
        browser.type("bent", "-0.08")
        browser.until(lambda: viewer._q[0, 0] == browser.number("bent") == -0.08, 20)
        for _ in range(2):
            browser.until(lambda: not browser.control("Keyframe").get_attribute("value"), 20)
            browser.choose("Keyframe", "far")
            browser.until(lambda: browser.number("free") == viewer._q[0, 1] == 4, 20)
            browser.press(np.pi / (np.pi + 4), "free")
            browser.until(lambda: browser.number("free") == viewer._q[0, 1] == 0, 20)
        for fraction, value in (0, -0.7), (0.7 / 2.6, 0), (1, 1.9):
            browser.press(fraction, "lopsided")
            browser.until(lambda x=value: browser.number("lopsided") == viewer._q[0, 2] == x, 20)


def test_a_linkage_starts_as_near_to_q_as_it_can_and_its_sliders_show_that(browser):
    with pytest.warns(UserWarning, match=r"starts with b at .*, d at") as caught:
        viewer = view(rigs.four_bar(), q=[1, 0, 0])
    with viewer:
        browser.open(viewer.url)
        assert f"d at {browser.number('d'):.3g}"[:-1] in str(caught[0].message)
        assert browser.number("a") == viewer._q[0, 0] == 1
        closed = viewer._q[0].copy()
        browser.enter("d", -3)  # The rocker only rocks.
        browser.until(
            lambda: browser.number("d") == round(viewer._q[0, 2], 4) != round(closed[2], 4), 20
        )
    with view(rigs.four_bar(), q=closed) as viewer:
        assert_close(viewer._q[0], closed)


def test_a_ground_leaves_the_collision_shapes_of_the_file(browser):
    ball = '<collision><geometry><sphere radius=".2"/></geometry></collision>'
    tool = '<link name="tool">'
    model = kg.Model.from_urdf(ARM.read_text().replace(tool, tool + ball))
    model.add(kg.Shape(kg.GROUND, "plane"))
    with view(model) as viewer:
        browser.open(viewer.url)
        assert browser.control("Collision shapes").is_selected()
        assert node(viewer, (stage.COLLISIONS, "tool")).visible


def test_a_run_is_drawn_with_its_parameters_and_base_frame(browser, tmp_path):
    robot = kg.build(pendulum())
    robot.set_parameters({"length": [0.5, 2], "centre": [0.2, 0.4], "mass": [1, 2]})
    robot.set_base_frame(kg.Pose((0, 0, 3)))
    robot.simulate([0.0], None, 0.002).save(tmp_path / "run.npz")
    with view(pendulum(), tmp_path / "run.npz") as viewer:
        browser.open(viewer.url)
        browser.click("Frames")
        browser.click("Centres of mass")
        browser.until(lambda: "centre" in viewer._stage._nodes)
        assert_close(node(viewer, stage.FRAMES).batched_positions[:, 2], [3, 3, 3, 3, 3.5, 5], 1e-6)
        assert_close(node(viewer, "centres").batched_positions[1::3, 2], [3.2, 3.4], 1e-6)


def test_a_run_of_another_model_does_not_pass_for_this_ones():
    run = kg.build(pendulum()).simulate([0.0], None, 0.002)
    with pytest.raises(ValueError, match='made with the model "pendulum", not "tall"'):
        view(pendulum("tall", height=2), run)
    with pytest.warns(kg.ModelWarning, match='another version of "pendulum"'):
        view(pendulum(height=2), run).close()
    view(ARM, ROOT / "tests/data/dd49be9/run_format_1.npz").close()


def test_only_its_own_page_connects():
    """Every request goes to this viewer. The names are only the text of headers."""
    with view(ARM) as viewer:
        port = int(viewer.url.rpartition(":")[2])

        def status(host, origin):
            lines = ["GET / HTTP/1.1", f"Host: {host}", *UPGRADE]
            lines += [f"Origin: {origin}"] if origin else []
            with socket.create_connection(("127.0.0.1", port)) as connection:
                connection.sendall("\r\n".join([*lines, "", ""]).encode())
                return int(connection.makefile("rb").readline().split()[1])

        own = f"127.0.0.1:{port}"
        for host in own, f"LocalHost:{port}", "localhost:9000", "[::1]:9000", "localhost":
            assert status(host, f"http://{host.lower()}") == 101
        for origin in (
            "https://site.invalid",
            "http://127.0.0.1:1",
            f"http://{own}.invalid",
            "null",
            "",
        ):
            assert status(own, origin) == 403
        for host in f"site.invalid:{port}", "localhost.invalid", "127.0.0.1.invalid", "[":
            assert status(host, f"http://{host}") == 403


@pytest.mark.parametrize(
    ("host", "name", "is_own"),
    [
        ("0.0.0.0", "bench", True),
        ("0.0.0.0", "bench.local", True),
        ("0.0.0.0", "bench.lab.example", True),
        ("0.0.0.0", "192.0.2.7", True),
        ("0.0.0.0", "bench.site.invalid", False),
        ("Alias.lab.example", "alias.lab.example", True),
        ("127.0.0.1", "alias.lab.example", False),
    ],
)
def test_the_names_that_a_viewer_answers_to(host, name, is_own, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "Bench")
    monkeypatch.setattr(socket, "getfqdn", lambda: "bench.lab.example")
    headers = Headers(Host=f"{name}:8080", Origin=f"http://{name}:8080", Upgrade="websocket")
    assert (server.refusal(headers, host) is None) == is_own


def test_sliders_keep_a_loop_closed_and_stop_where_it_ends():
    robot = kg.build(rigs.four_bar())
    with view(rigs.four_bar()) as viewer:
        values = slide(viewer, "a", 2.5)
        assert values["a"] == pytest.approx(2.5) and abs(values["d"]) > 0.05
        assert np.abs(robot.constraints(viewer._q[0]).residual).max() < 1e-9
        assert slide(viewer, "d", 3.0)["d"] < 1  # The rocker only rocks.
        assert np.abs(robot.constraints(viewer._q[0]).residual).max() < 1e-9


def test_sliders_keep_a_soft_loop_closed():
    with view(kg.Model.from_mjcf(FOUR_BAR)) as viewer:
        rock = slide(viewer, "crank", 1.0)["rock"]
        pin, end = 0.2 * np.exp(1j), 0.6j + 0.45 * np.exp(1j * viewer._q[0, 2])
        assert rock > 0.1 and abs(end - pin) == pytest.approx(0.65)


def test_each_switch_shows_its_things_where_they_are(rng):
    robot = kg.build(model := rigs.everything())
    with view(model) as viewer:
        assert len(viewer._sliders) == robot.generalized_count
        viewer._stage.switches.update(dict.fromkeys(viewer._stage.switches, True))
        viewer.show(q := rigs.state(robot, rng)[0])
        links = robot.forward_kinematics_all(q)
        assert_close(node(viewer, stage.FRAMES).batched_positions, links.translation, 1e-6)
        turns = np.roll(node(viewer, stage.FRAMES).batched_wxyzs, -1, axis=1)
        assert_close(kg.Pose(rotation_xyzw=turns).rotation, links.rotation, 1e-6)
        assert_close(node(viewer, "centre").batched_positions[0], robot.center_of_mass(q), 1e-6)
        assert_close(node(viewer, "connector").points[0, 0], (0.5, 0.6, 0.9), 1e-6)
        assert node(viewer, ("label", 0)).text == "anchor"
        viewer._stage.switches.update(dict.fromkeys(viewer._stage.switches, False))
        viewer.show(q)
        assert {key for key, x in viewer._stage._nodes.items() if x.visible} == {"bars", "joints"}


def test_a_cable_bends():
    robot = flexible_rigs.build(flexible_rigs.cantilever)
    q = robot.static_equilibrium(robot.neutral(), kg.Force("tip", (0, -50, 0)))
    with view(flexible_rigs.cantilever(), q=q) as viewer:
        tip = robot.marker("tip", q).position
        assert tip[1] < -0.2
        assert_close(node(viewer, "cables").batched_positions[-1], tip, 0.02)


def test_a_reaction_is_an_arrow():
    robot, sensor = kg.build(rigs.four_bar()), kg.SensorObject("c", "Reaction")
    run = robot.simulate(robot.neutral(), None, 0.01, sensors=[sensor])
    with view(rigs.four_bar(), run) as viewer:
        ((tail, head),), force = node(viewer, stage.FORCES).points, run.sensors["c.Reaction"][0, 3:]
        assert_close(tail, robot.marker("c.1", run.q[0]).position, 1e-6)
        assert_close(
            (head - tail) / np.linalg.norm(head - tail), force / np.linalg.norm(force), 1e-5
        )


def test_a_contact_force_is_on_its_line_of_action_and_a_lost_rollout_stays(arm):
    run = arm.simulate(np.outer([1, 2], [0, 0.3, 0.2]), None, 0.002)
    force = np.tile([0.0, 0, 9], (2, 3, 1))
    sensors = {"tool.contact_force": force, "tool.ContactTorque": np.cross((0.1, 0, 0), force)}
    tools = arm.forward_kinematics(run.q, "tool").translation
    for values in run.q, run.qd, *sensors.values():
        values[1, 2] = np.nan
    with view(red_arm(), replace(run, sensors=sensors)) as viewer:
        viewer._seek(viewer._run, 0.002)
        ((tail, head),) = node(viewer, stage.FORCES).points
        assert_close(tail - tools[0, 2], (0.1, 0, 0), 1e-6)
        assert head[2] > tail[2] + 0.1
        lost = node(viewer, (stage.VISUALS, "tool")).batched_positions[1]
        assert_close(lost - viewer._places[1], tools[1, 1], 1e-6)


def test_runs_that_do_not_fit(arm, hopper):
    run = arm.simulate(np.zeros((3, 6, 3)), None, 0.002)
    with pytest.warns(UserWarning, match="first 16 of 18"), view(red_arm(), run) as viewer:
        assert len(np.unique(node(viewer, (stage.VISUALS, "tool")).batched_positions, axis=0)) == 16
    with pytest.raises(ValueError, match=r"where robot .arm. has .waist.*floating_base"):
        view(ARM, hopper.simulate(hopper.neutral(), None, 0.002))
    with pytest.raises(ValueError, match="has the coordinate"):
        view(rigs.four_bar(), run[0])
    with pytest.raises(TypeError, match="must be a Run"):
        view(ARM, run.q)
    with pytest.raises(ValueError, match="not both"):
        view(ARM, run, q=[0, 0, 0])
    with pytest.raises(ValueError, match="one configuration"):
        view(ARM, q=np.zeros((2, 3)))


def test_a_taken_port_is_named(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert main(["view", str(ARM), "--port", str(port), "--no-browser"]) == 1
    assert f"port {port} on 127.0.0.1 is taken" in capsys.readouterr().err
    with pytest.raises(ValueError, match="from 0 to 65535"):
        view(ARM, port=70000)


def test_without_viser_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "viser", None)
    with pytest.raises(ImportError, match='extra "view": pip install viser'):
        kg.view(ARM)


def test_the_command_serves_this_computer_alone_until_ctrl_c(arm):
    command = [sys.executable, "-m", "kinegen", "view", ARM, "--port", "0", "--no-browser"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            url = process.stdout.readline().split()[1]
            sockets = psutil.Process(process.pid).net_connections()
            assert [f"http://{x.laddr.ip}:{x.laddr.port}" for x in sockets] == [url]
            assert url.startswith("http://127.0.0.1:")
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert direct.open(url).status == 200
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=60), process.returncode) == (("", ""), 0)
        finally:
            process.kill()
