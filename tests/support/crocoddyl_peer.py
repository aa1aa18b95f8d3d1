"""Solves a problem of `optimal_control.py` with Crocoddyl's FDDP, in Crocoddyl's own environment.

The first line of input is the problem, as JSON. Each further line is a threshold to stop at, and is
answered by a line of JSON.
"""

import json
import sys
import time

import crocoddyl as cro
import numpy as np
import pinocchio as pin


def squares(state, residual, weights):
    weights = np.broadcast_to(weights, residual.nr) ** 2.0
    if np.ptp(weights) == 0:
        return cro.CostModelResidual(state, residual), weights[0]
    return cro.CostModelResidual(state, cro.ActivationModelWeightedQuad(weights), residual), 1


def summed(state, nu, costs):
    total = cro.CostModelSum(state, nu)
    for n, (cost, weight) in enumerate(costs):
        total.addCost(f"cost {n}", cost, weight)
    return total


def reach(p):
    whole = pin.buildModelFromUrdf(p["urdf"])
    model = pin.buildReducedModel(whole, [*map(whole.getJointId, p["locked"])], pin.neutral(whole))
    model.gravity.linear = np.array(p["gravity"])
    state, frame, goal = cro.StateMultibody(model), model.getFrameId(p["tip"]), np.array(p["goal"])
    actuation, x0 = cro.ActuationModelFull(state), np.append(p["q0"], np.zeros(model.nv))

    def knot(w, dt):
        costs = [
            (cro.ResidualModelFrameRotation(state, frame, goal[:3, :3]), w["pose"]),
            (cro.ResidualModelFrameTranslation(state, frame, goal[:3, 3]), w["pose"]),
            (cro.ResidualModelState(state, x0), np.repeat([w["posture"], w["speed"]], model.nv)),
        ]
        costs += [(cro.ResidualModelControl(state), w["effort"])] if dt else []
        costs = summed(state, model.nv, (squares(state, *cost) for cost in costs))
        dynamics = cro.DifferentialActionModelFreeFwdDynamics(state, actuation, costs)
        return cro.IntegratedActionModelEuler(dynamics, dt)

    return x0, [knot(p["running"], p["dt"])] * len(p["guess"]), knot(p["final"], 0)


def jump(p):
    model = pin.buildModelFromUrdf(p["urdf"], pin.JointModelFreeFlyer())
    assert list(model.names)[2:] == p["joints"]
    model.gravity.linear = np.array(p["gravity"])
    state = cro.StateMultibody(model)
    actuation, x0 = cro.ActuationModelFloatingBase(state), np.append(p["q0"], np.zeros(model.nv))
    nu, feet = actuation.nu, [*map(model.getFrameId, p["feet"])]
    cone = cro.FrictionCone(np.eye(3), p["friction"], 4, False, p["least_force"])
    barrier = cro.ActivationModelQuadraticBarrier(cro.ActivationBounds(cone.lb, cone.ub))
    gains = np.array([0, 1 / p["dt"]])  # Each step stops the feet, as an impact does.

    def knot(w, dt, active=(), places=(), foot_weight=0):
        contacts = cro.ContactModelMultiple(state, nu)
        weights = np.repeat([w["trunk"], w["posture"], w["speed"]], [6, nu, model.nv])
        costs = [squares(state, cro.ResidualModelState(state, x0, nu), weights)]
        costs += [squares(state, cro.ResidualModelControl(state, nu), w["effort"])] if dt else []
        for foot, is_active, place in zip(feet, active, np.reshape(places, (-1, 3)), strict=False):
            miss = cro.ResidualModelFrameTranslation(state, foot, place, nu)
            costs.append(squares(state, miss, foot_weight))
            if is_active:
                held = cro.ContactModel3D(state, foot, place, pin.LOCAL_WORLD_ALIGNED, nu, gains)
                contacts.addContact(f"foot {foot}", held)
                outside = cro.ResidualModelContactFrictionCone(state, foot, cone, nu)
                costs.append((cro.CostModelResidual(state, barrier, outside), w["cone"] ** 2))
        dynamics = cro.DifferentialActionModelContactFwdDynamics(
            state, actuation, contacts, summed(state, nu, costs), 0, True
        )
        return cro.IntegratedActionModelEuler(dynamics, dt)

    steps = zip(p["active"], p["places"], p["foot_weights"], strict=True)
    return x0, [knot(p["running"], p["dt"], *step) for step in steps], knot(p["final"], 0)


def main():
    problem = json.loads(sys.stdin.readline())
    x0, running, final = {"reach": reach, "jump": jump}[problem["kind"]](problem)
    shooting = cro.ShootingProblem(x0, running, final)
    shooting.nthreads = 1
    solver = cro.SolverFDDP(shooting)
    states, efforts = [x0] * (len(running) + 1), [*np.array(problem["guess"])[:, -running[0].nu :]]
    for line in sys.stdin:
        solver.th_stop, start = float(line), time.perf_counter()
        converged = solver.solve(states, efforts, 200, False)
        seconds = time.perf_counter() - start
        answer = {"cost": solver.cost, "iterations": solver.iter + 1, "converged": converged}
        print(json.dumps(answer | {"seconds": seconds}), flush=True)


if __name__ == "__main__":
    main()
