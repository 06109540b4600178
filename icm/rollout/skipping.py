"""Collecting from a batched simulator whose copies each spend a step on every reset. That step is no transition."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from icm.envs.stepping.episodes import Note
from icm.envs.stepping.routes import Ending
from icm.rollout.collector import Collector
from icm.rollout.rollout import Rollout
from icm.rollout.updates import Episode

_STEP_FIELDS = ("action", "action_log_probs", "distribution", "held", "truncated", "extrinsic")


class ResetSkippingCollector(Collector):
    """Goes on until every copy has taken `num_steps` real steps, and closes the gaps.

    Copies with fewer resets take a few steps more. Those count, as do their episodes, but are not learned from.
    """

    _is_real: np.ndarray  # [time, env], of the pass that is under way
    _present: Sequence[Tensor] = ()  # the slot that the next rollout begins with

    def start(self) -> None:
        super().start()
        self._present = ()

    def collect(self, update: int) -> Rollout:
        storage, rng = self.storage, self._rng(update)
        slots, count = storage.fields.carried_over(), storage.num_envs
        fields = [*slots, *(getattr(storage.fields, name) for name in _STEP_FIELDS)]
        for field, present in zip(slots, self._present, strict=False):
            field[0] = present
        storage.forget_old_frames()
        passes, is_real, ends = [], np.zeros((0, count), bool), {}
        while missing := storage.num_steps - int(is_real.sum(0).min()):
            self._is_real = np.ones((missing, count), bool)
            self._fill(missing, rng)
            passes.append([field[:missing].clone() for field in fields])
            for row, ending in self._endings.items():
                ends[is_real.size + row] = ending, storage.final_obs[row], storage.final_memory.get(row)
            is_real = np.concatenate([is_real, self._is_real])
            storage.after_update()
        values = self.actor.values() if len(passes) == 1 else None
        self._present = [field[0].clone() for field in slots]
        self._close_gaps(fields, passes, is_real)
        later_endings = self._place_endings(ends, is_real)
        return replace(self._rollout(int(is_real.sum()), values), later_endings=later_endings)

    def finished_episodes(self, rollout: Rollout, first_step: int) -> list[tuple[Episode, Ending]]:
        episodes, last_step = super().finished_episodes(rollout, first_step), first_step + rollout.env_steps
        for env, ending in rollout.later_endings:
            bonus, self._open_bonus[env] = float(self._open_bonus[env]), 0.0
            episodes.append((Episode.of(ending, last_step, env, bonus), ending))
        return episodes

    def _close_gaps(self, fields: list[Tensor], passes: list[list[Tensor]], is_real: np.ndarray) -> None:
        storage = self.storage
        kept = np.argsort(~is_real, axis=0, kind="stable")[: storage.num_steps]
        times = torch.from_numpy(np.concatenate([kept, kept[-1:] + 1]))
        for field, *parts in zip(fields, *passes, strict=True):
            # Slot 0 holds the present, which comes after the last pass.
            field[:] = torch.cat([*parts, field[:1]])[times[: len(field)], torch.arange(storage.num_envs)]
        storage.step = storage.num_steps

    def _place_endings(self, ends: dict[int, Any], is_real: np.ndarray) -> list[tuple[int, Ending]]:
        """Returns those that came after their copy's last row."""
        storage, later, places = self.storage, [], (is_real.cumsum(0) - 1).ravel().tolist()
        placed = {}
        for old_row, (ending, final_obs, final_memory) in ends.items():
            env = old_row % storage.num_envs
            if places[old_row] >= storage.num_steps - 1:
                self._present[0][env] = 0  # its mask: the next row belongs to another episode than the last
            if (row := places[old_row] * storage.num_envs + env) >= storage.num_rows:
                later.append((env, ending))
                continue
            placed[row], storage.final_obs[row] = ending, final_obs
            if final_memory is not None:
                storage.final_memory[row] = final_memory
        self._endings = dict(sorted(placed.items()))
        return later

    def _take_notes(self, step: int, notes: Sequence[Note]) -> None:
        for env in self.envs.restarted:
            self._is_real[step, env] = False
            self._masks[step + 1, env] = self._memory[step + 1, env] = 0
        super()._take_notes(step, notes)
