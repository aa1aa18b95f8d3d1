"""Checks of what `optimize` returns, by the robot's other methods alone."""

import numpy as np

import kinegen as kg


def replayed(robot, plan, inputs, dt, by="forces", active=None, time=0, **options):
    """The states that `step` gives for some rows of inputs, which may be a batch."""
    options = {"method": "semi_implicit_euler"} | options
    lead = inputs.shape[:-2]
    states = [[np.broadcast_to(x[0], (*lead, x.shape[-1])) for x in (plan.q, plan.qd, plan.aux)]]
    for k in range(inputs.shape[-2]):
        q, qd, aux = states[-1]
        given = {"forces": None, by: inputs[..., k, :], "aux": aux if robot.aux_count else None}
        given |= {} if active is None else {"active": active[k]}
        states.append([*robot.step(q, qd, dt=dt, time=time + k * dt, **given, **options), aux][:3])
    return [np.stack(part, axis=-2) for part in zip(*states, strict=True)]


def mean_wrenches(robot, steps, dt, loads=None, **_):
    """Those that `simulate` records in each step, taken alone."""
    sensors = [kg.SensorObject(name, "Reaction") for name in robot.contact_names]
    given = {
        key: steps[key][..., None, :] for key in ("forces", "controls", "active") if key in steps
    }
    aux = steps["aux"] if robot.aux_count else None
    run = robot.simulate(
        steps["q"], steps["qd"], dt, dt, aux=aux, loads=loads, sensors=sensors, **given
    )
    return np.stack([readings[..., 0, :] for readings in run.sensors.values()], axis=-2)


def total_cost(running, final, dt, steps, at_end):
    """Each function takes what it names of the values."""

    def squares(function, values):
        results = function(**{argument.name: values[argument.name] for argument in function.free})
        results = results if isinstance(results, tuple) else (results,)
        lead = values["q"].shape[:-1]
        return sum((np.reshape(x, (*lead, -1)) ** 2).sum(-1) for x in results)

    return (dt * squares(running, steps).sum(-1) + squares(final, at_end)) / 2


def assert_optimal(robot, plan, dt, running, final, *, bounds=None, by="forces", **options):
    """Replaying its inputs gives its states and its cost, and no small change within the bounds
    lowers that cost to first order.
    """
    assert plan.converged
    own = getattr(plan, by)
    lower, upper = bounds or (-np.inf, np.inf)
    assert (own >= lower).all() and (own <= upper).all()
    changes = 1e-5 * np.abs(own).max() * np.random.default_rng(0).normal(size=(24, *own.shape))
    changes *= (own - np.abs(changes) > lower) & (own + np.abs(changes) < upper)
    inputs = np.concatenate([[own], own + changes, own - changes])
    q, qd, aux = replayed(robot, plan, inputs, dt, by, **options)
    for found, expected in (plan.q, q), (plan.qd, qd), (plan.aux, aux):
        np.testing.assert_allclose(found, expected[0], rtol=0, atol=1e-8)

    times = options.get("time", 0) + dt * np.arange(len(own) + 1)
    states = {"q": q, "qd": qd, "aux": aux}
    steps = {name: x[:, :-1] for name, x in states.items()} | {by: inputs, "time": times[:-1]}
    steps["qdd"] = np.diff(qd, axis=1) / dt
    if "active" in options:
        steps["active"] = options["active"]
        steps["wrenches"] = mean_wrenches(robot, steps, dt, **options)
        np.testing.assert_allclose(plan.wrenches, steps["wrenches"][0], rtol=1e-7, atol=1e-7)
    at_end = {name: x[:, -1] for name, x in states.items()} | {"time": times[-1]}
    cost, *others = total_cost(running, final, dt, steps, at_end)
    np.testing.assert_allclose(plan.cost, cost, rtol=1e-8)
    above, below = np.split(np.array(others) - cost, 2)
    # Along each line, the parabola through the three costs has its least value this far below.
    assert (above + below > 0).all()
    assert ((above - below) ** 2 / (8 * (above + below))).max() < 1e-9 * cost
