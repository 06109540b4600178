"""A trained policy, in the form that people use."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
import torch
from gymnasium import Space

from icm.agents.prediction import State, predict
from icm.config.settings import EnvSettings
from icm.envs.footprints import has_footprints, with_footprints
from icm.envs.spaces.actions import BadMask
from icm.envs.spaces.batches import BadBatch
from icm.envs.spaces.observations import BadObservation, FrameStack
from icm.envs.spaces.reader import Reader
from icm.envs.spaces.spaces import Spaces
from icm.envs.stepping.probing import spaces_after_reset
from icm.envs.wrapper_state import RunningWrappers, Statistics
from icm.errors import InputError
from icm.nets.distributions import draw_noise
from icm.nets.policy import Policy
from icm.rollout.holding import hold, nothing_held
from icm.rollout.storage import Observations

Choice = tuple[Any, torch.Tensor | None]  # an action for the environment, and a policy's row for it


class Runner(Protocol):
    """Whoever plays one episode."""

    def observe(self, obs: Any) -> Any: ...

    def choose(self, obs: Any, mask: np.ndarray | None) -> Choice:
        """`obs` is as `observe` returned it."""


class PolicyRunner:
    """A policy in one episode: its stack of frames, its memory, the action that it holds and its random stream.

    With `actor_only`, `observe` reads only the actor's part of an observation, and the rest may be missing.
    """

    def __init__(
        self, policy: Policy, seed: int | None = None, actor_only: bool = False, stochastic: bool = False
    ) -> None:
        self.policy, self.spaces, self._actor_only, self._stochastic = policy, policy.spaces, actor_only, stochastic
        self._layout = policy.actor_view.layout if actor_only else policy.spaces.observations
        self._frames = FrameStack(self.spaces.observations.frames)
        readings = self.spaces.observations.readings
        self.reader = Reader(readings, self.spaces.actions.size) if readings else None
        self.state = policy.first_state(1)
        self.held = nothing_held(self.spaces.actions, 1)
        self.rng = np.random.default_rng(seed)

    def observe(self, obs: Any) -> Observations:
        packed = (self.reader or self._frames).push(self._layout.pack(obs))
        return {name: torch.from_numpy(part)[None].to(self.policy.device) for name, part in packed.items()}

    def choose(self, obs: Observations, mask: np.ndarray | None) -> Choice:
        row = self.decide(obs, mask, self._stochastic)
        return self.spaces.actions.decode(row[0].numpy()), row

    @torch.no_grad()
    def decide(self, obs: Observations, mask: np.ndarray | None, stochastic: bool) -> torch.Tensor:
        """The action row, [1, size], on the CPU."""
        actions, device = self.spaces.actions, self.policy.device
        allowed = None if mask is None else torch.from_numpy(mask)[None].to(device)
        noise = draw_noise(actions, (1,), self.rng).to(device) if stochastic else None
        obs = obs if self._actor_only else self.policy.actor_view(obs)
        action, _, self.state = self.policy.act(obs, self.state, allowed, noise)
        action = action.cpu()
        if self.policy.action_repeat > 1:
            hold(self.held, action.numpy(), None if mask is None else mask[None], actions, self.policy.action_repeat)
            action = torch.tensor(self.held[:, 1:])
        if self.reader:
            self.reader.note(action.numpy())
        return action


class Agent:
    """Acts on raw observations, with the statistics of training frozen. `icm.train` and `icm.load` return one."""

    def __init__(
        self,
        policy: Policy,
        env: EnvSettings,
        folder: Path,
        step: int,
        statistics: Callable[[], Statistics] = list,
        max_steps: int | None = None,
        threads: int = 1,
        saw_masks: bool = False,
        saw_success: bool = False,
    ) -> None:
        self._policy, self._env, self._statistics = policy, env, statistics
        self._max_steps, self._threads = max_steps, threads
        self._saw_masks, self._saw_success = saw_masks, saw_success  # in training
        self.folder, self.step = folder, step
        self._carried_state: str | None = None  # the evidence, if its environment kept any between episodes
        # Asked, with the settings' keys and `trust`, before what a saved agent names is built.
        self._require_trust: Callable[[Collection[str], bool], None] = lambda keys, trust: None
        self.reset()

    @property
    def observation_space(self) -> Space:
        return self._policy.spaces.observations.space

    @property
    def action_space(self) -> Space:
        return self._policy.spaces.actions.space

    def reset(self, seed: int | None = None) -> None:
        """Clear all that it keeps of earlier steps, as an episode starts. `seed` fixes stochastic actions."""
        self._runner = PolicyRunner(self._policy, seed, actor_only=True)

    def act(self, obs: Any, *, action_mask: Any = None, stochastic: bool = False) -> Any:
        """The action for one observation, ready for `env.step`. Pass the mask, unless the observation holds it."""
        spaces = self._policy.spaces
        self._require_mask(action_mask, "act(obs, action_mask=mask)")
        try:
            mask = spaces.mask_in(obs) if action_mask is None else action_mask
            allowed = spaces.actions.read_mask(mask) if mask is not None and spaces.actions.choices else None
            action = self._runner.decide(self._runner.observe(obs), allowed, stochastic)
        except (BadObservation, BadMask) as error:
            raise self._cannot_act(error) from None
        return self._policy.spaces.actions.decode(action[0].numpy())

    def predict(
        self,
        obs: Any,
        state: State | None = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, State | None]:
        """The actions for a batch of observations, or for one, and the state to pass next time, as in SB3.

        The state holds all that the agent keeps of earlier steps, or is None. `episode_start` clears it.
        """
        self._require_mask(action_masks, "predict(obs, action_masks=masks), as sb3-contrib's evaluate_policy does")
        try:
            rng = None if deterministic else self._runner.rng
            return predict(self._policy, obs, state, episode_start, action_masks, rng)
        except (BadBatch, BadMask) as error:
            raise self._cannot_act(error) from None

    def prepare(self, env: gym.Env) -> gym.Env:
        """Give the environment's NormalizeObservation and NormalizeReward the statistics of training, frozen.

        Use the environment that is returned: it also has footprints, if training had.
        """
        RunningWrappers(env).load(self._statistics(), freeze=True)
        return with_footprints(env) if has_footprints(self.observation_space) else env

    @property
    def _spaces(self) -> Spaces:
        return self._policy.spaces

    def _meet(self, env: gym.Env) -> None:
        """Before it plays there."""
        try:
            Spaces.of(env, self._env).require_same_as(self._spaces, "The agent")
        except InputError:
            spaces_after_reset(env, self._env).require_same_as(self._spaces, "The agent")

    def _begin(self, env: gym.Env, seed: int, stochastic: bool) -> Runner:
        self.prepare(env)
        return PolicyRunner(self._policy, seed, stochastic=stochastic)

    def _described(self, stochastic: bool) -> str:
        return f"{'stochastic' if stochastic else 'deterministic'} actions, from the checkpoint at step {self.step:,}"

    def _require_mask(self, given: Any, call: str) -> None:
        if given is None and self._saw_masks and not self._policy.spaces.mask_leaves:
            raise InputError(
                "This agent was trained with action masks, and would take illegal actions without one. "
                f"Pass it in {call}. Where every action is legal, pass all ones."
            )

    def _cannot_act(self, error: Exception) -> InputError:
        hint = " It was trained with env.footprints: use env = agent.prepare(env)."
        return InputError(f"The agent cannot act: {error}.{hint * has_footprints(self.observation_space)}")

    def __repr__(self) -> str:
        return f"<icm.Agent for {self._env.id}, step {self.step:,}, in {self.folder}>"
