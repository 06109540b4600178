"""The memory of good episodes.

PPO sees an episode in one update and then forgets it, so one success in fifty episodes hardly leaves a trace.
"""

from collections.abc import Sequence
from typing import Any

import torch

from icm.config.settings import ImitationSettings
from icm.config.streams import Stream
from icm.maths.returns import discounted_sums
from icm.ppo.imitation import Steps
from icm.rollout.rollout import Rollout
from icm.rollout.updates import found_reward
from icm.system.nested import joined, on_host, take_rows


class SuccessMemory:
    """The newest steps of successful episodes, each with what its episode went on to earn, without the bonus.

    If an episode was cut off, the value that its last observation had then stands for the rest.
    """

    def __init__(self, settings: ImitationSettings, streams: Sequence[Stream]) -> None:
        self.settings = settings
        self._gammas = torch.tensor([stream.gamma for stream in streams if stream.name != "bonus"])
        self.recent: Steps = {}  # [time, env]: an episode may have begun several rollouts ago
        self.kept: Steps = {}  # rows, the newest last

    def __len__(self) -> int:
        return len(self.kept["action"]) if self.kept else 0

    def add(self, rollout: Rollout) -> None:
        (num_steps, num_envs), tail = rollout.is_first.shape, self.settings.episode_steps
        window = joined([self.recent, self._steps(rollout)]) if self.recent else self._steps(rollout)
        earlier = len(window["action"]) - num_steps
        episodes = []
        for row, ending in rollout.endings.items():
            if found_reward(ending.success, ending.episode_return):
                step, env = divmod(row, num_envs)
                last_steps = slice(max(earlier + step + 1 - tail, 0), earlier + step + 1)
                episodes.append(self._last_episode(take_rows(window, (last_steps, env))))
        if episodes:
            everything = joined([self.kept, *episodes] if self.kept else episodes)
            self.kept = take_rows(everything, slice(-self.settings.steps, None))
        self.recent = joined([take_rows(window, slice(-tail, None))])  # a copy: the storage is written again

    def state_dict(self) -> dict[str, Any]:
        return {"recent": self.recent, "kept": self.kept}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.recent, self.kept = state["recent"], state["kept"]

    def _steps(self, rollout: Rollout) -> Steps:
        fields = rollout.fields
        rewards = torch.where(fields.truncated, fields.returns[:-1], fields.rewards)  # which adds the value beyond
        rewards[..., -1:] -= fields.bonus
        slots = {"obs": fields.obs, "masks": fields.masks, "allowed": fields.allowed, "memory": fields.memory}
        steps = on_host(take_rows(slots, slice(-1)))
        return steps | {"action": fields.action, "rewards": rewards[..., : len(self._gammas)]}

    def _last_episode(self, steps: Steps) -> Steps:
        starts = (steps["masks"][:, 0] == 0).nonzero()[:, 0].tolist()
        own = take_rows(steps, slice(starts[-1] if starts else 0, None))
        return own | {"returns": discounted_sums(own["rewards"], self._gammas)}
