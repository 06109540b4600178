"""An Optuna search: candidates are proposed, tried seed by seed and pruned, and the best is tried on fresh seeds.

The study lives in memory. After an interruption it is rebuilt from sweep.json and the trials' folders.
"""

import logging
from collections import deque
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from icm.config import Settings, settings_to_yaml
from icm.config.secret_values import has_secrets, hidden
from icm.config.yaml_text import write_yaml
from icm.errors import InputError, RunError
from icm.saving.named_code import named_code
from icm.saving.trust import mark_as_own
from icm.sweeps.folder import ELSEWHERE, MANIFEST, WINNER, SweepFolder, damaged
from icm.sweeps.labels import label
from icm.sweeps.plan import Dimension, Plan, Search
from icm.sweeps.results import score_cells, scores
from icm.sweeps.trials import PRUNING_POINTS, Outcome, Pruning, Trial, varied_keys, with_seed

COMPLETE_BEFORE_PRUNING = 5
DRAWS_FOR_A_NEW_POINT = 300
SHOWN = 5

log = logging.getLogger(__name__)


@dataclass
class _Candidate:
    number: int
    point: dict[str, Any]
    settings: Settings
    pruned: bool = False
    scores: list[float] = field(default_factory=list)  # one for each seed so far
    in_study: Any = None  # its optuna.Trial, while it is undecided

    def trial(self, role: str, seed: int, pruning: Pruning | None = None) -> Trial:
        return Trial(f"{role}-{self.number:03d}_seed={seed}", with_seed(self.settings, seed), pruning)


class SearchSchedule:
    def __init__(self, plan: Plan, search: Search, folder: SweepFolder) -> None:
        self._folder, self._search, self._options = folder, search, search.options
        self._seeds, self._fresh_seeds, self._keys = plan.seeds, plan.fresh_seeds(), varied_keys(plan.variants)
        self._candidates = self._earlier_candidates()
        self._ready: deque[Trial] = deque()
        self._owners: dict[str, _Candidate] = {}
        self._unconfirmed: set[str] | None = None  # None until the search proper is over
        self._exhausted = False

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        seed = (plan.seeds[0] + len(self._candidates)) % 2**32  # or a resumed search would repeat its first draws
        self._samplers = optuna.samplers.TPESampler(seed=seed), optuna.samplers.RandomSampler(seed=(seed + 1) % 2**32)
        pruner = optuna.pruners.MedianPruner(n_startup_trials=COMPLETE_BEFORE_PRUNING)
        self._study = optuna.create_study(direction="maximize", sampler=self._samplers[0], pruner=pruner)
        self._distributions = {key: _distribution(dimension) for key, dimension in search.space.items()}
        for candidate in self._candidates:
            self._study.enqueue_trial(candidate.point)
            candidate.in_study = self._study.ask(self._distributions)
            self._advance(candidate)
        self._save()
        self._refill()

    @property
    def remaining(self) -> int:
        """At most: pruning takes some away."""
        if self._unconfirmed is not None:
            return len(self._unconfirmed)
        undecided = sum(len(self._seeds) - len(one.scores) for one in self._candidates if one.in_study)
        return undecided + self._unproposed() * len(self._seeds) + len(self._fresh_seeds)

    def next_trial(self) -> Trial | None:
        self._refill()
        return self._ready.popleft() if self._ready else None

    def record(self, trial: Trial, outcome: Outcome) -> None:
        if self._unconfirmed is not None:
            self._unconfirmed.remove(trial.name)
        elif self._take(candidate := self._owners.pop(trial.name), outcome):
            self._advance(candidate)

    def conclude(self) -> tuple[list[list[str]], list[str]]:
        ranked, metric = self._ranked(), self._options.metric
        if not ranked:
            raise RunError(
                f"No candidate has a score: each failed, or ended no episode. See {self._folder.path / 'results.csv'}."
            )
        table = [["Candidate", "Settings", metric.replace("_", " ").capitalize(), "Lowest", "Highest"]]
        table += [
            [str(one.number), label(one.settings, self._keys), *score_cells(one.scores)] for one in ranked[:SHOWN]
        ]
        winner, pruned = ranked[0], sum(one.pruned for one in self._candidates)
        notes = [f"Tried {len(self._candidates)} candidates, and pruned {pruned}."]
        fresh = scores((self._folder.ended[winner.trial("confirm", seed).name] for seed in self._fresh_seeds), metric)
        if len(fresh) < len(self._fresh_seeds):
            (self._folder.path / WINNER).unlink(missing_ok=True)
            raise RunError(
                f"Candidate {winner.number} won, but only {len(fresh)} of its {len(self._fresh_seeds)} fresh seeds "
                f"gave a score, so no preset is written. See {self._folder.path / 'results.csv'}."
            )
        mean, lowest, highest = score_cells(fresh)
        found = f"{metric.replace('_', ' ')} {mean} ({lowest} to {highest}) on {len(fresh)} fresh seed(s)"
        preset = settings_to_yaml(winner.settings, leave_out={"seed"})
        text = f"# The winner of a search: {found}.\n{preset}"
        self._folder.write(WINNER, text.encode(), private=has_secrets(winner.settings))
        mark_as_own(self._folder.path, named_code(winner.settings))
        notes.append(
            f"Candidate {winner.number} won, and has {found}. Expect that, rather than the "
            f"{fmean(winner.scores):.5g} that it was chosen for."
        )
        return table, notes

    def _earlier_candidates(self) -> list[_Candidate]:
        folder, stored = self._folder, self._folder.search
        if not folder.ended:
            return []
        if stored is None:
            raise InputError(f"{folder.path} holds a grid, and this is a search. Choose another --out.")
        try:
            changed = [key for key, value in self._definition().items() if hidden(stored[key]) != value]
            points = [(dict(one["point"]), bool(one["pruned"])) for one in stored["candidates"]]
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(folder.path / MANIFEST, error) from error
        if changed:
            raise InputError(f"{folder.path} holds a search that differs in its {changed[0]}. {ELSEWHERE}")
        candidates = [
            _Candidate(number, point, self._search.settings_at(point), pruned)
            for number, (point, pruned) in enumerate(points)
        ]
        roles = (("candidate", self._seeds), ("confirm", self._fresh_seeds))
        folder.require_only([one.trial(role, seed) for one in candidates for role, seeds in roles for seed in seeds])
        return candidates

    def _definition(self) -> dict[str, Any]:
        """What may not change once there are results. The base is checked through each trial's settings."""
        space = {
            key: dimension.range.model_dump() if dimension.range else write_yaml(list(dimension.choices)).strip()
            for key, dimension in self._search.space.items()
        }
        return {
            "space": hidden(space),
            "seeds": self._seeds,
            "metric": self._options.metric,
            "prune": self._options.prune,
        }

    def _save(self) -> None:
        candidates = [{"point": one.point, "pruned": one.pruned} for one in self._candidates]
        self._folder.write_manifest(self._definition() | {"candidates": candidates})

    def _unproposed(self) -> int:
        return 0 if self._exhausted else max(0, self._options.candidates - len(self._candidates))

    def _refill(self) -> None:
        """A candidate is proposed as late as can be, so that it profits from all the results so far."""
        if not self._ready and self._unproposed():
            self._propose()
        if self._unconfirmed is None and not self._owners and not self._unproposed():
            trials = [winner.trial("confirm", seed) for winner in self._ranked()[:1] for seed in self._fresh_seeds]
            self._ready.extend(trial for trial in trials if not self._folder.kept(trial.name))
            self._unconfirmed = {trial.name for trial in self._ready}

    def _propose(self) -> None:
        for draw in range(DRAWS_FOR_A_NEW_POINT):
            self._study.sampler = self._samplers[draw > 0]  # TPE would offer its favourite again and again
            in_study = self._study.ask(self._distributions)
            point = {key: self._search.space[key].rounded(value) for key, value in in_study.params.items()}
            if all(point != one.point for one in self._candidates) and (settings := self._if_new(point)):
                self._candidates.append(_Candidate(len(self._candidates), point, settings, in_study=in_study))
                self._save()
                self._advance(self._candidates[-1])
                return
            self._study.tell(in_study, state=TrialState.FAIL)
        self._exhausted = True
        log.warning("The search ends at %d candidates, having found no others in its space.", len(self._candidates))

    def _if_new(self, point: dict[str, Any]) -> Settings | None:
        try:
            settings = self._search.settings_at(point)
        except InputError:
            return None  # its values are each allowed, but not together
        return None if any(settings == one.settings for one in self._candidates) else settings

    def _advance(self, candidate: _Candidate) -> None:
        """Take the results that the folder already has, and queue the first seed that it lacks."""
        while True:
            is_first = not candidate.scores
            pruning = Pruning(candidate.in_study, self._options.metric) if self._options.prune and is_first else None
            trial = candidate.trial("candidate", self._seeds[len(candidate.scores)], pruning)
            if outcome := self._folder.kept(trial.name):
                if self._take(candidate, outcome):
                    continue
            elif not is_first and self._is_hopeless(candidate):
                self._close(candidate, TrialState.PRUNED)
            else:
                self._owners[trial.name] = candidate
                self._ready.append(trial)
            return

    def _is_hopeless(self, candidate: _Candidate) -> bool:
        return candidate.pruned or (self._options.prune and candidate.in_study.should_prune())

    def _take(self, candidate: _Candidate, outcome: Outcome) -> bool:
        """Whether the candidate has seeds left to run."""
        for point, score in outcome.pruning_scores.items():
            candidate.in_study.report(score, point)
        if outcome.status == "pruned":
            self._close(candidate, TrialState.PRUNED)
        elif outcome.status == "failed" or getattr(outcome, self._options.metric) is None:
            self._close(candidate, TrialState.FAIL)
        else:
            candidate.scores.append(getattr(outcome, self._options.metric))
            candidate.in_study.report(fmean(candidate.scores), len(PRUNING_POINTS) + len(candidate.scores))
            if len(candidate.scores) == len(self._seeds):
                self._close(candidate, TrialState.COMPLETE)
        return candidate.in_study is not None

    def _close(self, candidate: _Candidate, state: TrialState) -> None:
        self._study.tell(candidate.in_study, fmean(candidate.scores) if state is TrialState.COMPLETE else None, state)
        candidate.in_study = None
        if state is TrialState.PRUNED and not candidate.pruned:
            candidate.pruned = True
            self._save()

    def _ranked(self) -> list[_Candidate]:
        complete = [one for one in self._candidates if len(one.scores) == len(self._seeds)]
        return sorted(complete, key=lambda one: -fmean(one.scores))


def _distribution(dimension: Dimension) -> BaseDistribution:
    if dimension.range is None:
        return CategoricalDistribution(dimension.extremes())
    low, high = dimension.extremes()
    return (IntDistribution if dimension.whole else FloatDistribution)(low, high, log=dimension.range.log)
