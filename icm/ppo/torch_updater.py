"""The reference updater: it runs any policy on any device."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from icm.config.settings import PPOSettings
from icm.nets.adam import FlatAdam
from icm.nets.policy import Policy
from icm.ppo import losses
from icm.ppo.extra_loss import ExtraLoss, Minibatch
from icm.ppo.learning_rate import LearningRateSchedule
from icm.rollout.storage import RolloutStorage
from icm.rollout.updates import PPO_FIGURES
from icm.system.devices import prefetched, resident
from icm.system.nested import sent, take_rows

MOST_HALVINGS = 5


class TorchUpdater:
    def __init__(
        self,
        policy: Policy,
        optimizer: FlatAdam,
        storage: RolloutStorage,
        settings: PPOSettings,
        extra_losses: Sequence[ExtraLoss] = (),
    ) -> None:
        self.policy, self.optimizer, self.storage, self.settings = policy, optimizer, storage, settings
        self.extra_losses, self.measures_kl = extra_losses, settings.kl_target is not None

    def update(self, advantages: Tensor, schedule: LearningRateSchedule) -> dict[str, float]:
        history: dict[str, list[Tensor]] = defaultdict(list)
        max_kl = self.settings.max_kl if self.policy.spaces.observations.images else None
        before = self.optimizer.weights.clone() if max_kl else None
        self.policy.train()
        for minibatch in self.minibatches(advantages, self.settings.epochs):
            # The first step is always taken: until then, any KL is rounding or dropout.
            if self.measures_kl and history and not schedule.allows_step(float(self._kl(minibatch).mean())):
                break
            loss, figures = self.loss(minibatch)
            figures["ppo/grad_norm"] = self.optimizer.minimize(loss, schedule.rate, self.settings.max_grad_norm)
            for tag, value in figures.items():
                history[tag].append(value.detach())
        self.policy.eval()
        means = torch.stack([torch.stack(values) for values in history.values()], dim=1).mean(0)
        report = dict(zip(history, means.tolist(), strict=True))
        if max_kl and before is not None:
            self._backtrack(before, advantages, max_kl)
        if self.measures_kl:
            with torch.no_grad():
                report["ppo/kl"] = float(torch.cat([self._kl(part) for part in self.minibatches(advantages, 1)]).mean())
            report["ppo/minibatches"] = len(history["ppo/grad_norm"])
        return report

    def policy_gradients(self, advantages: Tensor) -> Iterator[tuple[Tensor, int]]:
        """The gradient of the policy loss in each minibatch of one pass, with its size. No weight changes."""
        for minibatch in self.minibatches(advantages, 1):
            self.optimizer.gradient.zero_()
            log_ratio, _ = self._log_ratio_and_entropy(minibatch)
            losses.policy_loss(log_ratio, minibatch.batch.advantage, self.settings.clip).backward()
            yield self.optimizer.gradient, len(minibatch.rows)

    def minibatches(self, advantages: Tensor, epochs: int) -> Iterator[Minibatch]:
        """Each is run through the policy only when it is asked for, and so with the newest weights."""
        policy, device, masked = self.policy, self.policy.device, not self.storage.fields.allowed.all()
        rollout = resident(self.storage.batch(advantages), device)
        drawn = ((torch.tensor(rows), lengths) for _ in range(epochs) for rows, lengths in self._row_lists())
        batches = ((take_rows(rollout, rows), rows.numpy(), lengths) for rows, lengths in drawn)
        for batch, rows, lengths in prefetched(batches, device):
            actors, critics = policy.features(batch.obs, batch.memory, lengths)
            allowed = batch.allowed if masked else None
            yield Minibatch(torch.from_numpy(rows), batch, allowed, policy.actor(*actors), critics)

    def loss(self, minibatch: Minibatch) -> tuple[Tensor, dict[str, Tensor]]:
        """policy loss + value_coef * value loss - entropy_coef * entropy + the extra losses."""
        settings, batch = self.settings, minibatch.batch
        log_ratio, entropy = self._log_ratio_and_entropy(minibatch)
        policy_loss = losses.policy_loss(log_ratio, batch.advantage, settings.clip)
        values = self.policy.critic(*minibatch.critic_features)
        value_loss = losses.value_loss(values, batch.value_pred, batch.returns, settings.value_clip)
        loss = policy_loss.add(value_loss, alpha=settings.value_coef)
        if settings.entropy_coef:
            loss = loss.sub(entropy, alpha=settings.entropy_coef)
        known = (policy_loss, value_loss, entropy, *losses.ratio_figures(log_ratio, settings.clip))
        figures = dict(zip(PPO_FIGURES, known, strict=False))  # the gradient's norm follows
        for extra in self.extra_losses:
            term, more = extra(minibatch)
            loss, figures = loss + term, figures | more
        return loss, figures

    @torch.no_grad()
    def _backtrack(self, before: Tensor, advantages: Tensor, max_kl: float) -> None:
        """Halve the update while it has moved the policy too far, judged on one minibatch.

        Pictures that look alike have like features, so one rare mistake can turn the policy over in them all.
        """
        for _ in range(MOST_HALVINGS):
            log_ratio, _ = self._log_ratio_and_entropy(next(self.minibatches(advantages, 1)))
            kl, _ = losses.ratio_figures(log_ratio, self.settings.clip)
            if not float(kl) > max_kl:
                return
            self.optimizer.weights.lerp_(before, 0.5)

    def _log_ratio_and_entropy(self, minibatch: Minibatch) -> tuple[Tensor, Tensor]:
        log_prob, entropy = self.policy.distribution.log_prob_and_entropy(
            minibatch.outputs, minibatch.allowed, minibatch.batch.action
        )
        return log_prob - minibatch.batch.old_log_prob, entropy

    @torch.no_grad()
    def _kl(self, minibatch: Minibatch) -> Tensor:
        """The exact KL(the policy that collected the row, the policy now), for each row."""
        distribution, fields = self.policy.distribution, self.storage.fields
        recorded = sent(take_rows(fields.distribution.flatten(0, 1), minibatch.rows), self.policy.device)
        now = distribution.read(distribution.record(minibatch.outputs), minibatch.allowed)
        return distribution.read(recorded, minibatch.allowed).kl(now).sum(1)

    def _row_lists(self) -> Iterable[tuple[list[int], list[int] | None]]:
        if self.policy.memory:
            return self.storage.minibatch_sequences(self.policy.sequence_length)
        return ((rows, None) for rows in self.storage.minibatch_rows())
