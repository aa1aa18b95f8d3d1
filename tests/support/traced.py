"""What the tests of JAX and of PyTorch share. Their robots' gradients are built once for both."""

import numpy as np

import kinegen as kg
from support.project import ARM

#: A driven ball that rolls down a slope.
PUCK = """
<mujoco>
  <option gravity="1 0 -9.81" integrator="implicitfast"/>
  <worldbody>
    <geom type="plane" size="1 1 1"/>
    <body pos="0 0 0.098">
      <joint type="slide" axis="1 0 0"/>
      <joint type="slide" axis="0 0 1"/>
      <joint name="roll" axis="0 1 0" damping="0.1"/>
      <geom size="0.1"/>
    </body>
  </worldbody>
  <actuator><position joint="roll" kp="5" kv="0.2"/></actuator>
</mujoco>
"""


def laden_arm():
    """The examples build the same."""
    return kg.build(kg.Model.from_urdf(ARM, variable_inertia=["tool"]))


def puck():
    """With q, qd and controls at which it touches the ground."""
    robot = kg.build(kg.Model.from_mjcf(PUCK))
    return robot, (np.array([0.1, 0.0005, 0.3]), np.array([0.2, -0.05, 1.0]), np.array([0.5]))


def slopes(function, *arguments, step=1e-6):
    """Of a function that gives a number, by central differences."""
    found = []
    for n, argument in enumerate(arguments):
        units = step * np.eye(np.size(argument)).reshape(-1, *np.shape(argument))

        def moved(change, n=n):
            return function(*arguments[:n], arguments[n] + change, *arguments[n + 1 :])

        rises = [moved(unit) - moved(-unit) for unit in units]
        found.append(np.reshape(rises, np.shape(argument)) / (2 * step))
    return found


def gradient_requests(rng, transforms, count):
    """Pairs of a transform and the arguments, of three, to differentiate by.

    Each transform meets a choice again after other choices, which is when a stale trace would show.
    """
    choices = [(0,), (1,), (2,), (0, 1), (0, 2), (1, 2), (0, 1, 2)]
    requests = []
    for transform in transforms:
        first, *others = (choices[i] for i in rng.choice(len(choices), count, replace=False))
        requests += [(transform, by) for by in (first, *others)]
        requests.insert(rng.integers(len(requests)), (transform, first))
    return requests + [requests[i] for i in rng.permutation(len(requests))]
