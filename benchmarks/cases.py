"""What a case is, and the cases beside the suite's. Nothing is set but the environment, and what success is."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from benchmarks.tasks import switched_noise, tuning, unseen


@dataclass(frozen=True)
class Case:
    env: dict[str, Any]
    steps: int = 500_000  # the length of a run
    solved_return: float | None = None  # for scoring alone: an episode with this return succeeded
    mean_return: float | None = None  # or, solved is this mean return
    success_rate: float = 0.9  # without a `mean_return`, solved is this share of episodes
    episodes: int = 100  # that a whole run is scored on
    scored_by: Literal["play", "training", "exact"] = "play"  # `training`: its last 100 episodes
    objective: str = "return"


def minigrid(env_id: str, steps: int = 500_000, **more: Any) -> Case:
    """MiniGrid and BabyAI report no success, and pay for nothing else."""
    return Case({"id": env_id, "success_return": 0.01} | more, steps)


def _own(module: Any) -> dict[str, Case]:
    return {
        task.__name__: Case(
            {"id": f"{module.__name__}:{task.__name__}"}, solved_return=getattr(task, "solved_return", None)
        )
        for task in module.TASKS
    }


def _reward_case(name: str, steps: int, mean_return: float | None, **more: Any) -> Case:
    return Case({"id": f"benchmarks.tasks.reward_cases:{name}"}, steps, mean_return=mean_return, episodes=500, **more)


SPARSE = _own(tuning) | _own(unseen)
SPARSE |= {
    "OpenFrozenLake": Case({"id": "OpenFrozenLake-v0", "success_return": 1}),
    "DeepSea-30": Case({"id": "DeepSea-v0", "kwargs": {"size": 30}}),
    "DoorKey-8x8": minigrid("MiniGrid-DoorKey-8x8-v0"),
    "KeyCorridorS3R3": minigrid("MiniGrid-KeyCorridorS3R3-v0"),
    "MultiRoom-N6": minigrid("MiniGrid-MultiRoom-N6-v0"),
    "ObstructedMaze-1Dlh": minigrid("MiniGrid-ObstructedMaze-1Dlh-v0", 1_000_000),
    "MultiRoom-N4-S5-TV": minigrid(
        "MiniGrid-MultiRoom-N4-S5-v0", wrappers=[{"icm.envs.wrappers:NoisyTV": {"idle_action": 6}}]
    ),
    "LavaCrossing-with-costs": Case(
        {"id": "MiniGrid-LavaCrossingS9N2-v0", "wrappers": ["benchmarks.tasks.step_cost:StepCost"]}
    ),
    "PointMaze-Medium": Case({"id": "PointMaze_Medium-v3", "kwargs": {"continuing_task": False}}),
    "KeyRoom-S5": Case({"id": "MiniHack-KeyRoom-S5-v0"}, 1_000_000),
}
NOISE = {
    name + suffix: Case(case.env | {"kwargs": kwargs})
    for name, case in _own(switched_noise).items()
    for suffix, kwargs in (("", {}), ("-quiet", {"noise": False}))
}
REWARDS = {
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
RANDOM = {
    str(number): Case(
        {"id": "benchmarks.tasks.random_tasks:RandomTask", "kwargs": {"number": number}}, 40_000, scored_by="exact"
    )
    for number in range(100)
}
# Tasks that plain PPO learns by itself. The last has both a shaped reward and a success flag.
DENSE = {
    name: Case({"id": env_id}, steps, mean_return=-float("inf"), episodes=30)
    for name, env_id, steps in (
        ("CartPole", "CartPole-v1", 150_000),
        ("Acrobot", "Acrobot-v1", 150_000),
        ("Pendulum", "Pendulum-v1", 300_000),
        ("LunarLander", "LunarLander-v3", 300_000),
        ("PointMaze-dense", "PointMaze_UMazeDense-v3", 100_000),
    )
}
# SB3 takes no text, so its view of MiniGrid is the grid alone.
_GRID_ALONE = {"wrappers": ["minigrid.wrappers:ImgObsWrapper", "FlattenObservation"]}
IN_SB3 = {
    "DeepSea-14": Case({"id": "DeepSea-v0", "kwargs": {"size": 14}}, 100_000),
    "DoorKey-8x8": Case({"id": "MiniGrid-DoorKey-8x8-v0"} | _GRID_ALONE, 400_000, 0.01),
    **{name: replace(SPARSE[name], steps=200_000) for name in ("Catwalk", "Smithy")},
}
