"""Reading and setting a simulator's state, which is always one flat array of numbers."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import AcrobotEnv, PendulumEnv

STATE_ADVICE = "Give it get_state(), and a set_state(state) that returns the observation."
SMALLEST_FRAME_SIDE = 64  # anything smaller may be a board


@dataclass(frozen=True)
class Simulator:
    _read: Callable[[], Any]
    _write: Callable[[np.ndarray], Any] | None  # returns the observation
    angles: tuple[int, ...] = ()  # the places in the state that come round again after 2 pi
    positions: int | None = None  # MuJoCo: how many of the numbers are qpos

    @property
    def settable(self) -> bool:
        return self._write is not None

    def state(self) -> np.ndarray:
        return np.array(self._read(), np.float64).ravel()

    def restore(self, state: np.ndarray) -> Any:
        """Returns the observation there, as it is beneath all wrappers. Integers stay integers."""
        assert self._write is not None
        now = np.asarray(self._read())
        whole = now.dtype.kind in "iub" and (state == state.astype(now.dtype)).all()
        return self._write((state.astype(now.dtype) if whole else state.copy()).reshape(now.shape))


def find_simulator(task: Any) -> Simulator | None:
    """For an unwrapped environment that has been reset. None if it shows no state made of numbers."""
    simulator = _of_mujoco(task) or _of_own_methods(task) or _of_attribute(task)
    try:
        return simulator if simulator and simulator.state().size and np.isfinite(simulator.state()).all() else None
    except (TypeError, ValueError):
        return None


def _of_mujoco(task: Any) -> Simulator | None:
    body = getattr(task, "point_env", task)  # PointMaze holds its ball as a second environment
    mujoco = sys.modules.get("gymnasium.envs.mujoco.mujoco_env")
    if mujoco is None or not isinstance(body, mujoco.MujocoEnv):
        return None

    def write(state: np.ndarray) -> Any:
        body.set_state(state[: body.model.nq], state[body.model.nq :])
        return task._get_obs() if body is task else task._get_obs(body._get_obs()[0])

    def read() -> np.ndarray:
        return np.concatenate([body.data.qpos, body.data.qvel])

    return Simulator(read, write if hasattr(task, "_get_obs") else None, positions=body.model.nq)


def _of_own_methods(task: Any) -> Simulator | None:
    if not callable(getattr(task, "get_state", None)):
        return None

    def write(state: np.ndarray) -> Any:
        obs = task.set_state(state)
        return _observe(task, state) if obs is None else obs

    return Simulator(task.get_state, write if callable(getattr(task, "set_state", None)) else None)


def _of_attribute(task: Any) -> Simulator | None:
    """Classic control's `state` and toy text's `s`, and whatever is written after their pattern."""
    numbered = isinstance(task.observation_space, gym.spaces.Discrete) and hasattr(task, "s")
    name = "s" if numbered else "state"
    if getattr(task, name, None) is None or _is_frame(getattr(task, name)):
        return None

    def write(state: np.ndarray) -> Any:
        if numbered and not task.observation_space.contains(state.item()):
            raise ValueError(f"{state.item()} is not in {task.observation_space}")
        now = getattr(task, name)
        plain = tuple(state.tolist()) if isinstance(now, tuple) else state.tolist()
        setattr(task, name, state if isinstance(now, np.ndarray) else plain)
        if hasattr(task, "steps_beyond_terminated"):  # CartPole would remember a fall
            task.steps_beyond_terminated = None
        return _observe(task, state)

    angles = (0,) if isinstance(task, PendulumEnv) else (0, 1) if isinstance(task, AcrobotEnv) else ()
    return Simulator(lambda: getattr(task, name), write, angles)


def _is_frame(state: Any) -> bool:
    """CarRacing's `state` is the picture that it last drew. Putting that back moves nothing."""
    if not isinstance(state, np.ndarray) or state.dtype != np.uint8 or state.ndim != 3:
        return False
    return state.shape[2] == 3 and min(state.shape[:2]) >= SMALLEST_FRAME_SIDE


def _observe(task: Any, state: np.ndarray) -> Any:
    """By Gymnasium's habit, else the state is taken to be the observation. `find_settable` checks which."""
    if observe := getattr(task, "_get_obs", None) or getattr(task, "_get_ob", None):
        return observe()
    return state.astype(task.observation_space.dtype) if state.ndim else state.item()


def find_settable(task: Any, obs: Any) -> Simulator | None:
    """`obs` is the task's present observation, which putting its state back must give again."""
    simulator = find_simulator(task)
    if simulator is None or not simulator.settable:
        return None
    if simulator.positions is not None:  # MuJoCo's observations may hold forces, which are not part of the state
        return simulator
    expected = _flat(obs)  # a copy, since the task may change its array in place
    return simulator if same_observation(simulator.restore(simulator.state()), expected) else None


def same_observation(first: Any, second: Any) -> bool:
    first, second = _flat(first), _flat(second)
    return first.shape == second.shape and np.allclose(first, second, atol=1e-5)


def _flat(obs: Any) -> np.ndarray:
    if isinstance(obs, dict | tuple):
        parts = [obs[key] for key in sorted(obs, key=str)] if isinstance(obs, dict) else obs
        return np.concatenate([np.zeros(0), *map(_flat, parts)])
    return np.zeros(0) if isinstance(obs, str) else np.array(obs, np.float64).ravel()
