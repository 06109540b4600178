"""From the environments into the storage."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from icm.config import Settings
from icm.envs.coordinates import Coordinates
from icm.envs.spaces.observations import Packed
from icm.envs.spaces.spaces import Spaces
from icm.envs.stepping.copies import Envs
from icm.envs.stepping.episodes import Ending, Note
from icm.errors import EnvError, InputError
from icm.nets.distributions import draw_noise
from icm.nets.policy import Policy
from icm.ppo.engines import Engine
from icm.rollout.storage import RolloutStorage
from icm.rollout.updates import Episode, found_reward
from icm.system.resources import available_memory, format_bytes
from icm.system.seeding import stream_seed

log = logging.getLogger(__name__)
WORKING_COPIES = 3  # an update also holds the next observations, and normalised copies


def build_storage(policy: Policy, settings: Settings, device: str = "cpu") -> RolloutStorage:
    """On the `meta` device it allocates nothing, and still knows its size."""
    spaces = policy.spaces
    parts = {
        name: (shape, torch.from_numpy(np.zeros(0, dtype)).dtype)
        for name, (shape, dtype) in spaces.observations.parts.items()
    }
    return RolloutStorage(
        settings.rollout.num_steps,
        settings.ppo.mini_batch_num,
        parts,
        num_envs=settings.env.num_envs,
        num_streams=len(policy.streams),
        action_size=spaces.actions.size,
        action_dtype=torch.float32,
        num_choices=spaces.actions.num_choices,
        memory_size=policy.state_size,
        distribution_size=0 if settings.ppo.kl_target is None else policy.distribution.recorded_size,
        bonus_clip=settings.curiosity.clip,
        device=device,
    )


def require_room_for_rollout(policy: Policy, settings: Settings) -> None:
    needed, available = WORKING_COPIES * build_storage(policy, settings, "meta").nbytes, available_memory()
    kept = settings.imitation.steps + settings.imitation.episode_steps * settings.env.num_envs
    if settings.imitation.weight and needed <= available < needed * (1 + kept / settings.steps_per_update):
        raise InputError(
            f"Self-imitation keeps {kept:,} steps, and {format_bytes(available)} of free memory is too little for "
            "that. Lower imitation.steps or imitation.episode_steps."
        )
    if needed > available:
        raise InputError(
            f"A rollout of {settings.steps_per_update:,} steps needs about {format_bytes(needed)} of memory, and "
            f"{format_bytes(available)} is free. Lower rollout.num_steps or env.num_envs, or shrink the observations."
        )


class Collector:
    """Writes through NumPy views of the storage, since a tensor operation costs as much as a small env's step."""

    def __init__(self, envs: Envs, storage: RolloutStorage, engine: Engine, spaces: Spaces, settings: Settings) -> None:
        self.envs, self.storage, self.engine, self.spaces, self.seed = envs, storage, engine, spaces, settings.seed
        fields = storage.fields
        self._obs = {name: part.numpy() for name, part in fields.obs.items()}
        self._masks, self._allowed = fields.masks.numpy(), fields.allowed.numpy()
        self._truncated, components = fields.truncated.numpy(), len(settings.env.reward_weights)
        self._rewards = fields.extrinsic.numpy()[..., slice(components) if components else 0]
        self._endings: list[tuple[int, int, Ending]] = []
        self._open_bonus = np.zeros(storage.num_envs)
        self.saw_action_masks = False
        self.coordinates: Coordinates | None = envs.call("coordinates")[0]

    def start(self) -> None:
        for obs, note in self.envs.call("start"):
            self._place(obs, note, fresh=True)

    def collect(self, update: int) -> None:
        storage, step_envs, own = self.storage, self.envs.step, self.envs.rows
        actions, rewards = storage.fields.action.numpy()[:, own], self._rewards[:, own]
        next_obs = {name: part[1:, own] for name, part in self._obs.items()}
        rng = np.random.default_rng(stream_seed(self.seed, "actions", update))
        act = self.engine.actor(draw_noise(self.spaces.actions, self._rewards.shape[:2], rng))
        self._endings = []
        try:
            for step in range(storage.num_steps):
                act(step)
                obs, rewards[step], notes = step_envs(actions[step])
                for name in obs:
                    next_obs[name][step] = obs[name]
                if notes:
                    self._take_notes(step, notes)
        except EnvError as error:
            steps = (update * storage.num_steps + step + 1) * storage.num_envs
            raise error.at(f"At step {steps}") from error.__cause__
        storage.step = storage.num_steps
        self.engine.finish_acting()

    def finished_episodes(self, update: int) -> list[Episode]:
        """The episodes that ended in this rollout. Call it once, after the bonus has been added."""
        earned = self._open_bonus + self.storage.fields.bonus.numpy()[..., 0].cumsum(0, np.float64)
        settled = np.zeros(self.storage.num_envs)
        episodes = []
        for step, env, ending in self._endings:
            number = update * self.storage.num_rows + step * self.storage.num_envs + env + 1
            bonus, settled[env] = float(earned[step, env] - settled[env]), earned[step, env]
            episodes.append(Episode(number, env, ending.episode_return, bonus, ending.length, ending.success))
        self._open_bonus = earned[-1] - settled
        return episodes

    @property
    def unseen_rows(self) -> list[int]:
        """Those whose step gave no observation."""
        return [step * self.storage.num_envs + env for step, env, ending in self._endings if not ending.shown]

    @property
    def endings(self) -> list[Ending]:
        """Of those episodes, in the same order."""
        return [ending for _, _, ending in self._endings]

    def positions(self) -> np.ndarray | None:
        """[rows, 2]: where each step of this rollout was taken from, if the task has coordinates."""
        if self.coordinates is None:
            return None
        return np.stack(self.envs.call("take_positions", self.storage.num_steps), axis=1).reshape(-1, 2)

    def state_dict(self) -> dict[str, Any]:
        return {
            "envs": self.envs.call("state_dict"),
            "masks": self.storage.fields.masks[0],
            "memory": self.storage.fields.memory[0],
            "open_bonus": self._open_bonus,
            "saw_action_masks": self.saw_action_masks,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.storage.fields.masks[0], self.storage.fields.memory[0] = state["masks"], state["memory"]
        self._open_bonus, self.saw_action_masks = state["open_bonus"], state["saw_action_masks"]
        restored = self.envs.call("restore", state["envs"])
        for obs, note, exact in restored:
            self._place(obs, note, fresh=not exact)
        if not all(exact for _, _, exact in restored):
            log.warning("The open episode could not be replayed exactly, so a fresh episode starts instead.")

    def _place(self, obs: Packed, note: Note, fresh: bool) -> None:
        for name, part in obs.items():
            self._obs[name][0, note.env] = part
        self._allowed[0, note.env] = True if note.allowed is None else note.allowed
        self.saw_action_masks |= note.allowed is not None
        if fresh:
            self._masks[0, note.env] = self._open_bonus[note.env] = 0

    def _take_notes(self, step: int, notes: Sequence[Note]) -> None:
        for env, allowed, ending in notes:
            if allowed is not None:
                self._allowed[step + 1, env] = allowed
                self.saw_action_masks = True
            if ending is not None:
                self._masks[step + 1, env], self._truncated[step, env] = 0, ending.truncated
                final_obs = {name: torch.from_numpy(part) for name, part in ending.final_obs.items()}
                row = step * self.storage.num_envs + env
                self.storage.final_obs[row], self.storage.end_reasons[row] = final_obs, ending.reason
                if found_reward(ending.success, ending.episode_return):
                    self.storage.successes.append(row)
                self._endings.append((step, env, ending))
