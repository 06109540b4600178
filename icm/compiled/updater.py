"""The compiled updater. It hands the kernel a whole rollout, and then the order of each epoch."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray as Array
from torch import Tensor

from icm.compiled.binding import workspace_for
from icm.compiled.dense import Workspace
from icm.compiled.grids import Grid
from icm.compiled.jit import announcing_compilation, bind
from icm.compiled.losses import Coefficients, Rows
from icm.compiled.memory import Recurrence, Sequences
from icm.compiled.policy import betas_of, grid_of, network_of, read_rows, recurrence_of
from icm.compiled.priors import Priors
from icm.compiled.update import PRIOR_KL, TOTALS, run_epoch
from icm.config.settings import PPOSettings
from icm.nets.adam import FlatAdam
from icm.nets.policy import Policy
from icm.rollout.storage import RolloutStorage
from icm.rollout.updates import PPO_FIGURES

if TYPE_CHECKING:
    from icm.ppo.guidance import GuidanceLoss
    from icm.ppo.learning_rate import LearningRateSchedule


class CompiledUpdater:
    def __init__(
        self,
        policy: Policy,
        optimizer: FlatAdam,
        storage: RolloutStorage,
        settings: PPOSettings,
        guidance: "GuidanceLoss | None" = None,
    ) -> None:
        self.policy, self.optimizer, self.storage, self.settings = policy, optimizer, storage, settings
        self._network, self._guidance = network_of(policy, optimizer), guidance
        self._room_for = lru_cache(maxsize=1)(self._new_room)
        self._run_epoch: Any = None

    def update(self, advantages: Tensor, schedule: "LearningRateSchedule") -> dict[str, float]:
        rows, sequences, codes = self._rows(advantages)
        coefficients = self._coefficients(schedule.rate)
        optimizer, steps_before, totals = self.optimizer, self.optimizer.steps, np.zeros(TOTALS)
        for _ in range(self.settings.epochs):  # a call for each, so that Ctrl-C need not wait for them all
            order, bounds = self._order(sequences)
            space, recurrence, grid = self._room_for(1 << int(np.diff(bounds).max() - 1).bit_length())
            options = betas_of(self.policy), sequences and (recurrence, sequences), grid and (grid, codes)
            work = self._network, space, rows, order, bounds, optimizer.steps, coefficients, totals
            arguments = *work, *options, self._priors(), False
            if self._run_epoch is None:
                with announcing_compilation():
                    self._run_epoch = bind(run_epoch, *arguments)
            optimizer.steps = self._run_epoch(*arguments)
        means = (totals / (optimizer.steps - steps_before)).tolist()
        figures = dict(zip(PPO_FIGURES, means, strict=False))
        if self._guidance:
            figures["guidance/kl"] = means[PRIOR_KL]
        return figures

    def _new_room(self, rows: int) -> tuple[Workspace, Recurrence | None, Grid | None]:
        network, ones = self._network, len(self.policy.encoder.code_counts)
        space = workspace_for([network.actor, network.critic], rows, ones)
        return space, recurrence_of(self.policy, rows) if self.policy.memory else None, grid_of(self.policy, rows)

    def _rows(self, advantages: Tensor) -> tuple[Rows, Sequences | None, Array | None]:
        """The rollout's, with their sequences and their codes."""
        table = self.storage.batch(advantages)._asdict()
        inputs, sequences = read_rows(self.policy, table["obs"], table["memory"])
        codes = table["obs"]["codes"].contiguous().numpy() if "codes" in table["obs"] else None
        return Rows(inputs, *(table[name].contiguous().numpy() for name in Rows._fields[1:])), sequences, codes

    def _order(self, sequences: Sequences | None) -> tuple[Array, Array]:
        """One epoch's rows, drawn as the torch updater draws them, and where each minibatch begins and ends."""
        storage = self.storage
        if sequences is None:
            sampler: Any = storage.minibatch_rows()  # making its lists would add a tenth to the update
            order = sampler.sampler.drawn().numpy()
            bounds = np.append(np.arange(0, len(order), sampler.batch_size), len(order))
        else:
            batches, lengths = zip(*storage.minibatch_sequences(self.policy.sequence_length), strict=True)
            order, bounds, sizes = _flat(batches), np.cumsum([0, *map(len, batches)]), _flat(lengths)
            sequences.starts[: storage.num_rows] = False
            sequences.starts[order[sizes.cumsum() - sizes]] = True
        return order, bounds

    def _priors(self) -> Priors | None:
        if self._guidance is None:
            return None
        return Priors(self._guidance.settings.weight, *(table.numpy() for table in self._guidance.tables))

    def _coefficients(self, rate: float) -> Coefficients:
        settings = self.settings
        value_clip, max_norm = settings.value_clip or math.inf, settings.max_grad_norm or math.inf
        return Coefficients(rate, settings.clip, value_clip, settings.value_coef, settings.entropy_coef, max_norm)


def _flat(lists: Sequence[list[int]]) -> Array:
    return np.fromiter(chain.from_iterable(lists), np.int64)
