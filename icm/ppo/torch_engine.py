"""The reference engine: it runs any policy on any device."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from icm.config import Settings
from icm.nets.adam import FlatAdam
from icm.nets.chunks import take_rows
from icm.nets.policy import Policy
from icm.ppo import losses
from icm.storage import Batch, RolloutStorage


class TorchEngine:
    name = "torch"

    def __init__(self, policy: Policy, optimizer: FlatAdam, storage: RolloutStorage, settings: Settings) -> None:
        self.policy, self.optimizer, self.storage = policy, optimizer, storage
        self.settings, self.sequence_length = settings.ppo, settings.policy.sequence_length
        self._outputs: list[Tensor] = []

    def actor(self, noise: Tensor) -> Callable[[int], None]:
        policy, fields, device = self.policy, self.storage.fields, self.policy.device
        noise, allowed_flags = noise.to(device), fields.allowed.numpy()
        no_state = fields.memory[0]
        self._outputs = []

        @torch.no_grad()
        def act(step: int) -> None:
            obs = {name: part[step].to(device) for name, part in fields.obs.items()}
            state = (fields.memory[step] * fields.masks[step]).to(device) if policy.memory else no_state
            allowed = None if allowed_flags[step].all() else fields.allowed[step].to(device)
            fields.action[step], outputs, state = policy.act(obs, state, allowed, noise[step])
            self._outputs.append(outputs)
            if policy.memory:
                fields.memory[step + 1] = state

        return act

    @torch.no_grad()
    def finish_acting(self) -> None:
        fields, device = self.storage.fields, self.policy.device
        allowed, actions = fields.allowed[:-1].flatten(0, 1), fields.action.flatten(0, 1)
        log_probs, _ = self.policy.distribution.judge(torch.cat(self._outputs), allowed.to(device), actions.to(device))
        fields.action_log_probs.copy_(log_probs.view_as(fields.action_log_probs))

    def update(self, advantages: Tensor, rate: float) -> Tensor:
        masked = not self.storage.fields.allowed.all()
        figures = []
        self.policy.train()
        for _ in range(self.settings.epochs):
            for rows, lengths in self._minibatches():
                loss, batch_figures = self.loss(self.storage.batch(advantages, rows), lengths, masked)
                norm = self.optimizer.minimize(loss, rate, self.settings.max_grad_norm)
                figures += [*batch_figures, norm]
        self.policy.eval()
        return torch.stack(figures).view(-1, len(losses.FIGURES)).mean(0).cpu()

    def loss(self, batch: Batch, lengths: list[int] | None, masked: bool) -> tuple[Tensor, list[Tensor]]:
        """policy loss + value_coef * value loss - entropy_coef * entropy."""
        policy, settings, device = self.policy, self.settings, self.policy.device
        if device.type != "cpu":
            batch = Batch(take_rows(batch.obs, slice(None), device), *(field.to(device) for field in batch[1:]))
        features = policy.features(batch.obs, batch.memory, lengths)
        allowed = batch.allowed if masked else None
        log_prob, entropy = policy.distribution.judge(policy.actor(*features), allowed, batch.action)
        log_ratio = log_prob - batch.old_log_prob
        policy_loss = losses.policy_loss(log_ratio, batch.advantage, settings.clip)
        value_loss = losses.value_loss(policy.critic(*features), batch.value_pred, batch.returns, settings.value_clip)
        loss = policy_loss.add(value_loss, alpha=settings.value_coef)
        if settings.entropy_coef:
            loss = loss.sub(entropy, alpha=settings.entropy_coef)
        figures = [policy_loss.detach(), value_loss.detach(), entropy.detach()]
        return loss, [*figures, *losses.ratio_figures(log_ratio, settings.clip)]

    def _minibatches(self) -> Iterable[tuple[list[int], list[int] | None]]:
        if self.policy.memory:
            return self.storage.minibatch_sequences(self.sequence_length)
        return ((rows, None) for rows in self.storage.minibatch_rows())
