"""Self-imitation, after Oh et al. (2018): keep learning from past successes, for as long as they beat the critic.

PPO sees an episode in one update and then forgets it, so one success in fifty episodes hardly leaves a trace.
"""

from typing import Any

import torch
from torch import Tensor

from icm.config import Settings
from icm.maths.returns import discounted_sums
from icm.nets.policy import Policy
from icm.ppo.extra_loss import Minibatch
from icm.rollout.storage import RolloutStorage
from icm.system.nested import joined, sent, take_rows

Steps = dict[str, Any]  # tensors by the storage's names, in the nesting that a checkpoint can hold


class ImitationLoss:
    """weight * -log p(a | s) * min(A, 1) + value_weight * A^2 / 2, where A = max(R - V(s), 0).

    R is what the episode went on to earn, discounted, and without the bonus. If it was cut off, the value that its last
    observation had then stands for the rest.
    """

    def __init__(self, policy: Policy, settings: Settings) -> None:
        self.policy, self.settings = policy, settings.imitation
        gammas = [stream.gamma for stream in policy.streams if stream.name != "bonus"]  # the bonus's comes last
        self._gammas, self._streams = torch.tensor(gammas), slice(len(gammas))
        self.recent: Steps = {}  # [time, env]: an episode may have begun several rollouts ago
        self.kept: Steps = {}  # rows of successful episodes, the newest last

    def prepare(self, storage: RolloutStorage) -> dict[str, float]:
        rollout, tail = self._steps(storage), self.settings.episode_steps
        window = joined([self.recent, rollout]) if self.recent else rollout
        earlier, found = len(window["action"]) - storage.num_steps, []
        for row in storage.successes:
            step, env = divmod(row, storage.num_envs)
            last_steps = slice(max(earlier + step + 1 - tail, 0), earlier + step + 1)
            found.append(self._episode(take_rows(window, (last_steps, env))))
        if found:
            self.kept = take_rows(
                joined([self.kept, *found] if self.kept else found), slice(-self.settings.steps, None)
            )
        self.recent = joined([take_rows(window, slice(-tail, None))])  # a copy: the storage is written again
        return {"imitation/steps_kept": len(self.kept["action"]) if self.kept else 0}

    def __call__(self, minibatch: Minibatch) -> tuple[Tensor, dict[str, Tensor]]:
        policy, settings = self.policy, self.settings
        if not self.kept:
            return minibatch.outputs.new_zeros(()), {}
        rows = torch.randint(len(self.kept["action"]), (settings.batch_size,))
        steps = sent(take_rows(self.kept, rows), policy.device)
        actors, critics = policy.features(steps["obs"], steps["memory"])
        log_probs, _ = policy.distribution.judge(policy.actor(*actors), steps["allowed"], steps["action"])
        surplus = (steps["returns"] - policy.critic(*critics)[:, self._streams]).sum(1, keepdim=True).relu()
        imitation = -(log_probs * surplus.detach().clamp(max=1)).mean()
        loss = settings.weight * imitation + settings.value_weight * 0.5 * surplus.square().mean()
        return loss, {"imitation/surplus": surplus.mean()}

    def state_dict(self) -> dict[str, Any]:
        return {"recent": self.recent, "kept": self.kept}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.recent, self.kept = state["recent"], state["kept"]

    def _steps(self, storage: RolloutStorage) -> Steps:
        fields = storage.fields
        rewards = torch.where(fields.truncated, fields.returns[:-1], fields.rewards)  # which adds the value beyond
        rewards[..., -1:] -= fields.bonus
        slots = {"obs": fields.obs, "masks": fields.masks, "allowed": fields.allowed}
        steps = take_rows(slots | {"memory": fields.memory * fields.masks}, slice(storage.num_steps))
        return steps | {"action": fields.action, "rewards": rewards[..., self._streams]}

    def _episode(self, steps: Steps) -> Steps:
        """Of one environment's steps, those of the last episode, with their returns."""
        starts = (steps["masks"][:, 0] == 0).nonzero()[:, 0].tolist()
        own = take_rows(steps, slice(starts[-1] if starts else 0, None))
        return own | {"returns": discounted_sums(own["rewards"], self._gammas)}
