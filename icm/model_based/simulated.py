"""A second environment as the model."""

import copy
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from icm.envs.faults import ENV_FAILURES, close_env, env_error, seeded_reset
from icm.envs.rewards import read_reward
from icm.envs.simulators import STATE_ADVICE, Simulator, find_settable, find_simulator, same_observation
from icm.errors import EnvError, InputError
from icm.model_based.corrections import Corrections
from icm.model_based.real import RealEpisode
from icm.model_based.steps import REWARD, TERMINATED, StepLayout, flat, outcome_of


class SimulatedModel:
    """`build` makes a copy of the model. `model` is the one that real steps are replayed in."""

    def __init__(self, real: gym.Env, model: gym.Env, build: Callable[[], gym.Env], names: tuple[str, str]) -> None:
        self._real, self._model, self._build = real, model, build
        self._real_name, self._name = names
        self._require_same_spaces()
        self._simulator = self._settable(model)
        self._real_simulator = self._readable(real)
        self.layout = StepLayout(self._simulator.state().size, self._simulator.angles, real.action_space)

    def read_state(self, obs: Any) -> np.ndarray:
        """Of the real environment."""
        return self._real_simulator.state() if self._real_simulator else flat(self._real.observation_space, obs)

    def replay(self, episode: RealEpisode) -> np.ndarray:
        """The model's outcome of each real step, taken from the real state, so that errors do not add up."""
        outcomes, ended = [], True
        try:
            for state, action in zip(episode.states, episode.actions, strict=True):
                if ended:  # as the real episode was, for what the state leaves out, such as a goal
                    self._model.reset(seed=episode.seed, options=copy.deepcopy(episode.options))
                self._simulator.restore(state)
                _, reward, terminated, truncated, _ = self._model.step(copy.deepcopy(action))
                outcomes.append(outcome_of(self._simulator.state(), read_reward(reward), terminated))
                ended = terminated or truncated
        except ENV_FAILURES as error:
            raise env_error(error, f"in replaying a real step in the model {self._name}") from error
        if not np.isfinite(outcomes).all():
            raise EnvError(f"The state of the model {self._name} is not finite after a replayed step.")
        return np.stack(outcomes)

    def corrected(self, corrections: Corrections) -> gym.Env:
        model = self._build()
        try:
            return self._corrected(model, corrections)
        except BaseException:
            close_env(model)
            raise

    def _corrected(self, model: gym.Env, corrections: Corrections) -> gym.Env:
        simulator = self._settable(model)
        env = CorrectedModel(model, simulator, corrections)
        env.observation_space = self._real.observation_space  # the agent is for the real one
        if corrections.residual is not None:
            obs, _ = seeded_reset(model, 0)
            if simulator.positions is None and not same_observation(env.move_to(simulator.state()), obs):
                raise InputError(
                    f"The residual moves the model {self._name} to other states, and a wrapper of its own then gives "
                    "the wrong observation. Name that wrapper in env.wrappers instead."
                )
        return env

    def _require_same_spaces(self) -> None:
        for what in ("observation", "action"):
            ours, theirs = (getattr(env, f"{what}_space") for env in (self._model, self._real))
            # The bounds of an observed amount are never read, but those of an action give it its meaning.
            if ours != theirs and not (what == "observation" and _same_amounts(ours, theirs)):
                raise InputError(
                    f"The model {self._name} has the {what} space {_brief(ours)}, but the real environment "
                    f"{self._real_name} has {_brief(theirs)}. They must match."
                )

    def _settable(self, model: gym.Env) -> Simulator:
        if model.unwrapped is self._real.unwrapped:
            raise InputError(f"The model {self._name} is the real environment itself. Build a new one in each call.")
        try:
            simulator = find_settable(model.unwrapped, seeded_reset(model.unwrapped, 0)[0])
        except ENV_FAILURES as error:
            raise env_error(error, f"while the state of the model {self._name} was being set") from error
        if simulator is None:
            raise InputError(
                f"The state of the model {self._name} cannot be set. {STATE_ADVICE} Or use adapt.model=learned."
            )
        return simulator

    def _readable(self, real: gym.Env) -> Simulator | None:
        """None where the observation will do, because it is the model's whole state."""
        try:
            seeded_reset(real, 0)
            simulator, (obs, _) = find_simulator(real.unwrapped), seeded_reset(self._model, 0)
        except ENV_FAILURES as error:
            raise env_error(error, "in reset(seed=0)") from error
        state = self._simulator.state()
        if simulator is None:
            if not (isinstance(real.observation_space, gym.spaces.Box) and same_observation(obs, state)):
                raise InputError(
                    f"The state of the real environment {self._real_name} cannot be read. Give it a get_state() "
                    f"that returns the {state.size} number(s) of the model's state."
                )
        elif simulator.state().size != state.size:
            raise InputError(
                f"The state of the model {self._name} has {state.size} number(s), but that of the real environment "
                f"{self._real_name} has {simulator.state().size}. They must match."
            )
        return simulator


class CorrectedModel(gym.Wrapper):
    def __init__(self, env: gym.Env, simulator: Simulator, corrections: Corrections) -> None:
        super().__init__(env)
        self._simulator, self._corrections = simulator, corrections
        self._views: list[Callable[[Any], Any]] = []  # the model's own observation wrappers, innermost first
        while isinstance(env, gym.Wrapper):
            if isinstance(env, gym.ObservationWrapper):
                self._views.insert(0, env.observation)
            env = env.env

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        corrections = self._corrections
        step_input = corrections.layout.input_of(self._simulator.state(), action)
        obs, reward, terminated, truncated, info = self.env.step(action)
        reward = read_reward(reward) - corrections.cost(step_input)
        if corrections.residual is not None:
            gap = corrections.residual.predict(step_input)
            reward, terminated = reward + gap[REWARD], bool(terminated + gap[TERMINATED] > 0.5)
            with suppress(ValueError):  # the model refuses that state, so its own prediction stands
                obs = self.move_to(corrections.moved(self._simulator.state(), gap))
        return obs, reward, terminated, truncated, info

    def move_to(self, state: np.ndarray) -> Any:
        obs = self._simulator.restore(state)
        for view in self._views:
            obs = view(obs)
        return obs


def _same_amounts(first: gym.Space, second: gym.Space) -> bool:
    amounts = all(isinstance(space, gym.spaces.Box) and space.low.dtype.kind == "f" for space in (first, second))
    return amounts and first.shape == second.shape


def _brief(space: gym.Space) -> str:
    return " ".join(str(space).split())[:160]
