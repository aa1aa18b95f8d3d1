"""Gymnasium's HalfCheetah-v5 as a vector environment, with one call of `advance` for each step."""

from importlib.resources import files

import mujoco
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

import kinegen as kg

FILE = files("gymnasium") / "envs/mujoco/assets/half_cheetah.xml"
FRAME_SKIP, CONTROL_COST, RESET_NOISE = 5, 0.1, 0.1


class HalfCheetah(VectorEnv):
    def __init__(self, num_envs, max_episode_steps=1000):
        self.robot, self.num_envs, self.limit = kg.build(FILE), num_envs, max_episode_steps
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_action_space = Box(*self.robot.control_limits.T.astype(np.float32))
        self.single_observation_space = Box(-np.inf, np.inf, (17,), np.float64)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.q, self.qd = np.zeros((2, num_envs, 9))
        self.age, self.ended = np.zeros(num_envs, int), np.zeros(num_envs, bool)
        self.rngs = np.random.default_rng().spawn(num_envs)

    def reset(self, *, seed=None, options=None):
        """The state is plain arrays, so resetting some rows is an assignment."""
        for i in np.flatnonzero((options or {}).get("reset_mask", np.ones(self.num_envs))):
            rng = self.rngs[i] = self.rngs[i] if seed is None else np.random.default_rng(seed + i)
            self.q[i] = self.robot.neutral() + rng.uniform(-RESET_NOISE, RESET_NOISE, 9)
            self.qd[i] = RESET_NOISE * rng.standard_normal(9)
            self.age[i], self.ended[i] = 0, False
        return np.hstack([self.q[:, 1:], self.qd]), {}

    def step(self, actions):
        end = self.robot.advance(self.q, self.qd, actions, steps=FRAME_SKIP)
        speed = (end.q[:, 0] - self.q[:, 0]) / (FRAME_SKIP * self.robot.timestep)
        rewards = speed - CONTROL_COST * np.square(actions).sum(axis=1)
        # A row that diverged keeps its last state and terminates. One that had ended starts anew.
        moved = ~(end.diverged | self.ended)
        self.q[moved], self.qd[moved], self.age = end.q[moved], end.qd[moved], self.age + 1
        terminated = end.diverged & ~self.ended
        observations, info = self.reset(options={"reset_mask": self.ended})
        truncated = self.age >= self.limit
        self.ended = terminated | truncated
        return observations, np.where(moved, rewards, 0), terminated, truncated, info


if __name__ == "__main__":
    mujoco.set_mju_user_warning(print)  # It notes a deprecated attribute in Gymnasium's file.
    envs = HalfCheetah(64)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    returns = sum(envs.step(envs.action_space.sample())[1] for _ in range(100))
    print(f"mean return of 100 random actions: {returns.mean():.0f}")
    assert -50 < returns.mean() < 0  # Each action costs 0.2 on average, and goes nowhere.
