"""Every benchmark that the runner knows: its cases, its variants, and how one run is measured."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from benchmarks import cases, suite
from benchmarks.measures import adapt, commands, coverage, games, head_starts, robots, sb3_curiosity, solving
from benchmarks.measures.solving import BY_ITSELF, CONSTANT, DEFAULTS, PLAIN


class Group(NamedTuple):
    cases: Mapping[str, Any]
    measure: Callable[[Any, str, int], dict[str, Any]]  # from a case, a variant and a seed
    variants: Sequence[str] = (DEFAULTS,)  # those that are run unless others are named
    seeds: int = 3


_WATCHED = partial(solving.whole_run, watches=True)
GROUPS = {
    "suite": Group(suite.OPEN, _WATCHED, (DEFAULTS, PLAIN, CONSTANT)),
    "sealed": Group(suite.SEALED, _WATCHED, (DEFAULTS, PLAIN)),
    "no-budget": Group(suite.UNBUDGETED, solving.until_solved, (BY_ITSELF,), seeds=1),
    "sparse": Group(cases.SPARSE, solving.until_solved, (DEFAULTS, CONSTANT, "classic", PLAIN)),
    "noise": Group(cases.NOISE, solving.until_solved, (DEFAULTS, CONSTANT)),
    "rewards": Group(cases.REWARDS, solving.whole_run, (DEFAULTS, PLAIN), seeds=5),
    "random": Group(cases.RANDOM, solving.whole_run, (DEFAULTS, PLAIN), seeds=1),
    "dense": Group(cases.DENSE, solving.whole_run, (DEFAULTS, PLAIN)),
    "head-starts": Group(head_starts.CASES, head_starts.measure, ("scratch", "head start")),
    "sb3": Group(cases.IN_SB3, sb3_curiosity.measure, ("alone", "callback")),
    "coverage": Group(coverage.AGENTS, coverage.measure, seeds=5),
    "games": Group(games.CASES, games.measure, seeds=1),
    "robots": Group(robots.CASES, robots.measure),
    "adapt": Group(adapt.CASES, adapt.measure, seeds=5),
    "clock": Group({"Doom-very-sparse": suite.OPEN["Doom-very-sparse"]}, solving.on_every_core),
    "commands": Group(commands.CASES, commands.measure, commands.SIZES, seeds=1),
}
