"""The groups of cases that `benchmarks.suite` runs: the third-party suite, and our own checks on the reward."""

from dataclasses import replace
from typing import Any

from benchmarks.sparse_tasks import DENSE, Case
from benchmarks.suite_tasks import OPEN, SEALED


def _reward_case(name: str, steps: int, mean_return: float | None, **more: Any) -> Case:
    return Case({"id": f"benchmarks.tasks.reward_cases:{name}"}, steps, mean_return=mean_return, episodes=500, **more)


_REWARDS = {
    name: _reward_case(name, steps, mark)
    for name, steps, mark in (
        ("Balance", 40_000, -0.1),
        ("RottenBridge", 40_000, 0.9),
        ("SortParcels", 40_000, -1),
        ("HotStrip", 40_000, 0.9),
        ("TimedDoors", 40_000, 0.9),
        ("Gamble", 10_000, 1),
        ("Reckless", 10_000, 0.4),
        ("Coins", 50_000, 9),
        ("Lamps", 80_000, 0.9),
    )
} | {
    "Reckless-for-success": _reward_case("Reckless", 10_000, None, success_rate=0.8, objective="success"),
    "GrowingRoom": _reward_case("GrowingRoom", 60_000, None, scored_by="training"),
}
_RANDOM = {
    str(number): Case(
        {"id": "benchmarks.tasks.random_tasks:RandomTask", "kwargs": {"number": number}}, 40_000, scored_by="exact"
    )
    for number in range(100)
}
_DEEP_SEA = OPEN["deep_sea_stochastic"]
_UNSEEDED = replace(_DEEP_SEA, env=_DEEP_SEA.env | {"wrappers": ["benchmarks.tasks.ignored_seed:IgnoredSeed"]})

GROUPS = {
    "suite": OPEN | {"deep_sea_stochastic-unseeded": _UNSEEDED},
    "sealed": SEALED,
    "rewards": _REWARDS,
    "random": _RANDOM,
    "dense": {name: replace(case, mean_return=-float("inf"), episodes=30) for name, case in DENSE.items()},
}
SEEDS = {"suite": 3, "sealed": 3, "rewards": 5, "random": 1, "dense": 3}
PEER, CONSTANT = "SB3", "no ICM"
BY_HAND = (  # each in place of one automatic choice
    *(f"policy.action_repeat={repeat}" for repeat in (1, 2, 4)),
    *(f"rollout.gamma={gamma}" for gamma in (0.9, 0.98, 0.995)),
    *(f"replay.ratio={ratio}" for ratio in (32, 256)),
)
VARIANTS = {"defaults": [], "plain PPO": ["curiosity.kind=none"], PEER: [], CONSTANT: ["curiosity.kind=constant"]}
VARIANTS |= {change: [change] for change in BY_HAND}
