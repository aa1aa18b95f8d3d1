"""What every method accepts, and how it refuses the rest."""

import ast
import inspect
import math
import weakref
from fractions import Fraction

import numpy as np
import pytest

import kinegen as kg
from kinegen_runtime.native.core import Core
from support.calls import call, every_method, states
from support.peers import assert_close
from support.project import ARM, ROOT


def spoiled(array, value):
    copy = array.copy()
    copy.flat[-1] = value
    return copy


@every_method
@pytest.mark.parametrize("lead", [(), (9,)])
def test_a_bad_array_is_named_and_out_is_untouched(hopper, method, lead, rng):
    good = states(hopper, method, rng, lead)
    out = np.full_like(call(hopper, method, good), 7)
    for name, array in good.items():
        faults = [(spoiled(array, x), ValueError) for x in (math.nan, math.inf, -math.inf)]
        faults += [(x, ValueError) for x in (array[..., 1:], 1.0, [], [[1, 2], [3]])]
        faults += [(x, TypeError) for x in (None, "text", array + 1j, array.astype(str), {})]
        if array.shape[-1] == hopper.position_count:
            faults += [(array * [1, 1, 1, x, x, x, x, 1, 1], ValueError) for x in (0, 1e200)]
        for value, error in faults:
            with pytest.raises(error, match=rf"^(row \d: )?{name} (must|holds)"):
                call(hopper, method, good | {name: value}, out=out)
            assert (out == 7).all()


@every_method
@pytest.mark.parametrize("lead", [(), (5,)])
def test_out_is_filled_or_refused(hopper, method, lead, rng):
    arguments = states(hopper, method, rng, lead)
    expected = call(hopper, method, arguments)
    shape = expected.shape
    strided = np.full((*shape, 2), np.nan)[..., 1]
    for out in np.full(shape, np.nan), np.full(shape, np.nan, order="F"), strided:
        assert call(hopper, method, arguments, out=out) is out
        assert_close(out, expected, 1e-13)
    frozen = np.zeros(shape)
    frozen.flags.writeable = False
    for out, error in [
        (frozen, ValueError),
        (np.zeros((*shape, 1)), ValueError),
        (np.zeros(shape, np.float32), TypeError),
        (np.zeros(shape, np.dtype(float).newbyteorder()), TypeError),
        (expected.tolist(), TypeError),
    ]:
        with pytest.raises(error, match=r"^out "):
            call(hopper, method, arguments, out=out)


@every_method
def test_a_result_is_fresh_and_the_inputs_stay(hopper, method, rng):
    arguments = states(hopper, method, rng)
    copies = {name: array.copy() for name, array in arguments.items()}
    first = call(hopper, method, arguments)
    kept = first.copy()
    call(hopper, method, states(hopper, method, rng))
    assert np.array_equal(first, kept) and np.array_equal(call(hopper, method, arguments), kept)
    assert all(np.array_equal(arguments[name], copies[name]) for name in copies)


@every_method
def test_quaternions_are_normalised(hopper, method, rng):
    arguments = states(hopper, method, rng)
    expected = call(hopper, method, arguments)
    for scale in 1e-30, 1e3, 1e30:
        scaled = {
            name: x * [1, 1, 1, *[scale] * 4, 1, 1] if len(x) == hopper.position_count else x
            for name, x in arguments.items()
        }
        assert_close(call(hopper, method, scaled), expected)


@every_method
def test_a_huge_input_never_gives_a_result_that_is_not_finite(hopper, method, rng):
    arguments = states(hopper, method, rng)
    for name in arguments:
        for scale in 1e14, 1e80, 1e160, 1e307:
            try:
                result = call(hopper, method, arguments | {name: arguments[name] * scale})
            except (kg.SolverError, ValueError) as error:
                assert "too large" in str(error) or "singular" in str(error)
            else:
                assert np.isfinite(result).all()


@pytest.mark.parametrize("keep", [lambda M: M, lambda M: M[1:], memoryview, weakref.ref])
def test_a_result_that_anything_refers_to_is_not_used_again(arm, keep):
    expected, kept = np.array(arm.mass_matrix([1, 2, 3])), keep(arm.mass_matrix([1, 2, 3]))
    for _ in range(3):
        arm.mass_matrix([0, 0, 0])
    found = kept() if callable(kept) else kept
    assert found is None or np.array_equal(np.asarray(found)[-1], expected[-1])


@pytest.mark.parametrize(
    "spoil",
    [lambda M: M.setflags(write=False), lambda M: M.resize(2, 2, refcheck=False)],
)
def test_a_result_that_was_changed_and_dropped_is_not_used_again(arm, spoil):
    expected = np.array(arm.mass_matrix([1, 2, 3]))
    for _ in range(3):
        M = arm.mass_matrix([1, 2, 3])
        assert M.flags.writeable and np.array_equal(M, expected)
        spoil(M)
        del M


def test_any_array_like_is_accepted(arm):
    q = np.array([1.0, 0.0, 2.0])
    unaligned = np.frombuffer(b" " + q.tobytes(), offset=1)
    for same in (
        [1, 0, 2],
        (1.0, False, np.int8(2)),
        [Fraction(1), 0, 2],
        q.astype(np.float32),
        q.astype(q.dtype.newbyteorder()),
        q[::-1].copy()[::-1],
        memoryview(q),
        unaligned,
    ):
        assert np.array_equal(arm.gravity(same), arm.gravity(q))


@pytest.mark.parametrize("lead", [(), (37,)])
@pytest.mark.parametrize("method", ["inverse_dynamics", "forward_dynamics", "integrate", "gravity"])
def test_out_may_be_an_input(arm, method, lead, rng):
    for name in states(arm, method, rng):
        arguments = states(arm, method, rng, lead)
        expected = call(arm, method, arguments)
        assert_close(call(arm, method, arguments, out=arguments[name]), expected, 1e-13)


@pytest.mark.parametrize(
    ("target", "error", "message"),
    [
        ("Fore_arm", ValueError, 'Did you mean "forearm"'),
        ("elbow", ValueError, 'no link or marker "elbow"'),
        (-1, ValueError, "out of range"),
        (2**70, ValueError, "out of range"),
        (1.0, TypeError, "name or an id"),
        (True, TypeError, "name or an id"),
        (None, TypeError, "name or an id"),
        (["tool"], TypeError, "name or an id"),
        (np.array([1, 2]), TypeError, "name or an id"),
    ],
)
def test_bad_targets(arm, target, error, message):
    with pytest.raises(error, match=message):
        arm.jacobian(arm.neutral(), target)


def test_a_tuple_of_results(arm, rng):
    q, qd = rng.normal(size=(2, 3))
    expected = (
        arm.forward_kinematics(q, "tool").matrix,
        arm.jacobian(q, "tool"),
        arm.mass_matrix(q),
        arm.inverse_dynamics(q, qd, [0, 0, 0]),
    )
    out = tuple(np.zeros_like(part) for part in expected)
    for bad, error in (out[:3], TypeError), ((*out[:3], out[2][0]), ValueError):
        with pytest.raises(error, match="out"):
            arm.control_terms(q, qd, "tool", out=bad)
    assert not any(part.any() for part in out)
    arm.control_terms(q, qd, "tool", out=out)
    for pair in zip(out, expected, strict=True):
        assert_close(*pair)


def test_a_masked_entry_is_refused_wherever_it_comes_in(arm):
    q, hidden = arm.neutral(), np.ma.array([1.0, 2.0, 3.0], mask=[0, 1, 0])
    for use in (
        lambda x: arm.gravity(x),
        lambda x: arm.gravity([q, x]),
        lambda x: arm.gravity(q, out=x.copy()),
        lambda x: arm.set_gravity(x),
        lambda x: arm.marker("tool", q, x),
        lambda x: arm.step(q, q, q, x / 1e3),
        lambda x: arm.simulate(q, q, 0.01, forces=x),
        lambda x: arm.simulate(q, q, 0.01, forces=lambda t, q, qd: x),
        lambda x: arm.right_hand_side()(0, np.ma.concatenate([x, x])),
        lambda x: arm.inverse_kinematics(x, "tool", (0.4, 0, 0.4)),
        lambda x: kg.Force("tool", x),
        lambda x: kg.CoordinateForce("tool", x[1]),
        lambda x: kg.Pose(x),
    ):
        with pytest.raises(ValueError, match="masked"):
            use(hidden)
        use(np.ma.array(hidden.data, mask=False))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_serves_as_an_argument_and_as_out(arm, rng):
    q = rng.normal(size=(5, 3))
    for method, given in (arm.gravity, np.matrix(q)), (arm.mass_matrix, q[0]):
        expected = method(np.asarray(given))
        for order in "CF":
            out = np.asmatrix(np.zeros(expected.shape, order=order))
            assert method(given, out=out) is out
            assert_close(np.asarray(out), expected)
    pose = arm.forward_kinematics(q[0], "tool", out=np.matrix(np.eye(4)))
    assert np.array_equal(pose.translation, arm.forward_kinematics(q[0], "tool").translation)


@pytest.mark.parametrize("lead", [(), (9,)])
@pytest.mark.parametrize("method", ["rk4", "semi_implicit_euler"])
def test_a_diverging_step_raises(hopper, method, lead):
    q, qd = np.broadcast_to(hopper.neutral(), (*lead, 9)), np.full(8, 1e3)
    with pytest.raises(kg.SolverError):
        for _ in range(1000):
            q, qd = hopper.step(q, qd, np.zeros(8), 1e9, method=method)
            assert np.isfinite(q).all() and np.isfinite(qd).all()


def test_editors_and_help_show_the_same_text_for_native_methods():
    declared = {}
    for file in "native/core.pyi", "mechanism/methods.py", "mechanism/distances.py":
        module = ast.parse((ROOT / "runtime/kinegen_runtime" / file).read_text("utf-8"))
        declared |= {n.name: n for n in ast.walk(module) if isinstance(n, ast.FunctionDef)}
    native = [name for name, x in vars(Core).items() if callable(x) and name[0] != "_"]
    assert {"forward_dynamics", "collides"} <= set(native)
    for name in native:
        node, method = declared[name], getattr(kg.Robot, name)
        assert method is getattr(Core, name)
        assert ast.get_docstring(node) == inspect.getdoc(method)
        names = [argument.arg for argument in (*node.args.args, *node.args.kwonlyargs)]
        assert names == list(inspect.signature(method).parameters)


def test_parameters_for_one_call(rng):
    robot = kg.build(kg.Model.from_urdf(ARM, variable_inertia=["tool"]))
    given, other = {"tool.mass": [1.5, 4.0]}, robot.fork()
    other.set_parameters(given)
    q, qd, before = *rng.normal(size=(2, 3)), robot.parameters
    for name, arguments in {
        "mass_matrix": (q,),
        "forward_dynamics": (q, qd, qd),
        "forward_dynamics_derivatives": (q, qd, qd),
        "kinetic_energy": (q, qd),
        "step": (q, qd, None, 0.01),
    }.items():
        found = getattr(robot, name)(*arguments, parameters=given)
        np.testing.assert_array_equal(found, getattr(other, name)(*arguments), strict=True)
    assert robot.parameters == before
