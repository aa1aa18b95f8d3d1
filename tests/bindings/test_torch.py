import numpy as np
import pytest
from numpy.testing import assert_allclose

import kinegen as kg
from support import legged, rigs, traced
from support.extras import optional

torch = optional("torch")


def leaves(*arrays):
    return [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in arrays]


@pytest.fixture(scope="module")
def robot():
    return traced.laden_arm()


@pytest.fixture(scope="module")
def leg():
    return kg.build(legged.one_leg())


def stepping(bound):
    def step(q, qd, forces, dt, mass):
        return bound.step(q, qd, forces, dt, parameters={"tool.mass": mass})

    return step


@pytest.fixture
def arguments(rng):
    return leaves(rng.normal(size=(2, 3)), rng.normal(size=3), [[0.0, 1, 2]], 0.01, [0.5, 2])


def test_gradcheck(robot, arguments):
    bound = kg.for_torch(robot)
    assert torch.autograd.gradcheck(stepping(bound), arguments)

    def pushed(push, twist):
        loads = [kg.Force("tool", push, body_fixed=True), kg.Torque("forearm", (0, twist, 1))]
        return bound.step([1, 2, 3], [0, 1, 0], None, 0.01, loads)

    assert torch.autograd.gradcheck(pushed, leaves([[1, 2, 3], [0, 0, 1]], 0.5))


@pytest.mark.parametrize(
    "active", [[1, 0, 0, 0, 0, 1], [1, 1, 1, 1, 1, 0]], ids=["free", "redundant"]
)
def test_contacts_and_a_quaternion_that_is_not_of_unit_length(leg, unoptimised, rng, active):
    bound, (q, qd) = kg.for_torch(leg), rigs.state(leg, rng)
    q[3:7] *= 1.7
    active = torch.tensor(active, dtype=torch.bool)

    def results(q, qd, forces, grip, restitution):
        motion = bound.contact_dynamics(q, qd, forces, active, parameters={"grip": grip})
        return *motion, *bound.impact(q, qd, active, restitution)

    arguments = leaves(q, qd, -qd, 5.0, 0.3)
    expected = *leg.contact_dynamics(q, qd, -qd, active), *leg.impact(q, qd, active, 0.3)
    for actual, wanted in zip(results(*arguments), expected, strict=True):
        assert_allclose(actual.detach(), wanted, atol=1e-12)
    assert torch.autograd.gradcheck(results, arguments, rtol=1e-6, atol=1e-6)


def test_a_step_with_contact_by_its_controls(unoptimised):
    robot, state = traced.puck()

    def step(q, qd, controls):
        return kg.for_torch(robot).step(q, qd, None, robot.timestep, controls=controls)

    assert torch.autograd.gradcheck(step, leaves(*state), eps=1e-7, rtol=1e-6, atol=1e-7)


def test_opcheck(robot, arguments):
    seen = {}

    class Watching(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, given=(), keywords=None):
            if operator.namespace == "kinegen":
                seen[operator] = given
            return operator(*given, **keywords or {})

    with Watching():
        stepping(kg.for_torch(robot))(*arguments)[1].sum().backward()
    assert len(seen) == 2
    for operator, given in seen.items():
        is_first = operator is torch.ops.kinegen.call.default
        given = torch.utils._pytree.tree_map_only(
            torch.Tensor,
            lambda x, is_first=is_first: x.detach().clone().requires_grad_(is_first),
            given,
        )
        torch.library.opcheck(operator, given)


def test_compile_makes_one_graph(robot, arguments):
    bound = kg.for_torch(robot)

    def cost(*arguments):
        return (stepping(bound)(*arguments)[1] ** 2).sum()

    compiled = torch.compile(cost, fullgraph=True, backend="aot_eager")
    actual, expected = (torch.autograd.grad(f(*arguments), arguments) for f in (compiled, cost))
    torch.testing.assert_close(actual, expected)


def test_vmap_and_jacobians(robot, rng):
    step, (q, qd) = stepping(kg.for_torch(robot)), torch.tensor(rng.normal(size=(2, 3, 5)))
    masses = torch.tensor([[0.5], [2.0]], dtype=torch.float64)
    mapped = torch.vmap(step, (1, 1, None, None, None))(q, qd, None, 0.01, masses[:, 0])[1]
    torch.testing.assert_close(mapped.transpose(0, 1), step(q.T, qd.T, None, 0.01, masses)[1])

    def next_rates(q, qd):
        return step(q, qd, None, 0.01, 1.0)[1]

    found = torch.vmap(torch.func.jacrev(next_rates), 1)(q, qd)
    expected = torch.autograd.functional.jacobian(lambda x: next_rates(x, qd[:, 4]), q[:, 4])
    torch.testing.assert_close(found[4], expected)


def test_types_strides_and_rows_that_fail(robot):
    bound, q = kg.for_torch(robot), torch.linspace(0, 1, 120).reshape(6, 20)[::2].T
    q[7, 0] = torch.nan
    found = bound.inverse_dynamics(q, q[0].expand(20, 3), [1, 2, 3])
    assert found.dtype == torch.float32 and found[7].isnan().all()
    expected = robot.inverse_dynamics(np.delete(q.numpy(), 7, 0), q[0], [1, 2, 3])
    assert_allclose(np.delete(found.numpy(), 7, 0), expected, rtol=1e-6)
    assert bound.inverse_dynamics(q, q.double(), q).dtype == torch.float64
    assert bound.step(q, q, None, 0.01, kg.Force("tool", (1, 2, 3)))[0].dtype == torch.float32


def test_a_robot_still_takes_a_plain_tensor_as_a_load(robot):
    plain, learned = (kg.Force("tool", torch.ones(3, requires_grad=x)) for x in (False, True))
    assert_allclose(
        robot.gravity([1, 2, 3], plain), robot.gravity([1, 2, 3], kg.Force("tool", (1, 1, 1)))
    )
    with pytest.raises(TypeError, match="another library"):
        robot.gravity([1, 2, 3], learned)


def test_derivatives_that_it_lacks_are_errors(robot, arguments):
    def cost(q):
        return stepping(kg.for_torch(robot))(q, *arguments[1:])[1].sum()

    def pushed(push):
        return kg.for_torch(robot).gravity([1, 2, 3], kg.Force("tool", push))

    q = arguments[0]
    with pytest.raises(NotImplementedError, match="only first derivatives"):
        torch.autograd.functional.hessian(cost, q)
    with pytest.raises(NotImplementedError, match="only first derivatives"):
        torch.func.jacrev(torch.func.grad(cost))(q)
    with pytest.raises(NotImplementedError, match="no forward mode"):
        torch.func.jacfwd(cost)(q)
    with pytest.raises(RuntimeError, match="no forward mode"):
        torch.compile(lambda x: torch.func.jvp(cost, (x,), (x,)), backend="aot_eager")(q.detach())
    forward_mode = torch.autograd.forward_ad
    with forward_mode.dual_level(), pytest.raises(NotImplementedError, match="no forward mode"):
        pushed(forward_mode.make_dual(torch.ones(3), torch.ones(3)))


def test_wrong_arguments(robot):
    bound = kg.for_torch(robot)
    for error, message, q in [
        (ValueError, "q must have 3 entries", torch.ones(3, 2)),
        (ValueError, "q is on meta, and kinegen runs on the CPU", torch.ones(3, device="meta")),
        (TypeError, "not torch.int64", torch.arange(3)),
        (TypeError, "not torch.float16", torch.ones(3).half()),
        (TypeError, "dense", torch.ones(3).to_sparse()),
        (TypeError, "q must", "home"),
    ]:
        with pytest.raises(error, match=message):
            bound.gravity(q)


def test_a_gradient_does_not_depend_on_those_taken_before(robot, rng):
    bound, arguments = kg.for_torch(robot), rng.normal(size=(3, 3))

    def cost(q, qd, qdd):
        return bound.inverse_dynamics(q, qd, qdd) @ torch.arange(1.0, 4, dtype=torch.float64)

    def in_parts(*x):
        """Three calls in one loss, each differentiated by one argument."""
        held = [each.detach() for each in x]
        return sum(cost(*held[:i], x[i], *held[i + 1 :]) for i in range(3))

    def mapped(q, *rest):
        return torch.vmap(cost, (0, None, None))(q[None], *rest)[0]

    def by_autograd(function, by):
        given = [torch.tensor(x, requires_grad=i in by) for i, x in enumerate(arguments)]
        return torch.autograd.grad(function(*given), [given[i] for i in by])

    compiled = torch.compile(cost, backend="aot_eager", fullgraph=True)
    transforms = {
        "autograd": lambda by: by_autograd(cost, by),
        "in parts": lambda by: by_autograd(in_parts, by),
        "compile": lambda by: by_autograd(compiled, by),
        "grad of vmap": lambda by: torch.func.grad(mapped, by)(*torch.tensor(arguments)),
        "jacrev": lambda by: torch.func.jacrev(cost, by)(*torch.tensor(arguments)),
    }
    expected = traced.slopes(lambda *x: robot.inverse_dynamics(*x) @ np.arange(1, 4), *arguments)
    for name, by in traced.gradient_requests(rng, transforms, 3):
        found = torch.stack(transforms[name](by))
        assert_allclose(found, [expected[i] for i in by], atol=1e-7, err_msg=f"{name} by {by}")
