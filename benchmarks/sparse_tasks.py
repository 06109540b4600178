"""The sparse tasks that the defaults are measured on. Nothing is set but the environment, and what success is."""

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


def _own(module: Any) -> dict[str, Case]:
    return {
        task.__name__: Case(
            {"id": f"{module.__name__}:{task.__name__}"}, solved_return=getattr(task, "solved_return", None)
        )
        for task in module.TASKS
    }


def _minigrid(name: str, steps: int = 500_000, **more: Any) -> Case:
    return Case({"id": f"MiniGrid-{name}-v0", "success_return": 0.01} | more, steps)


TUNING, UNSEEN = _own(tuning), _own(unseen)
THIRD_PARTY = {
    "OpenFrozenLake": Case({"id": "OpenFrozenLake-v0", "success_return": 1}),
    "DeepSea-30": Case({"id": "DeepSea-v0", "kwargs": {"size": 30}}),
    "DoorKey-8x8": _minigrid("DoorKey-8x8"),
    "KeyCorridorS3R3": _minigrid("KeyCorridorS3R3"),
    "MultiRoom-N6": _minigrid("MultiRoom-N6"),
    "ObstructedMaze-1Dlh": _minigrid("ObstructedMaze-1Dlh", 1_000_000),
    "MultiRoom-N4-S5-TV": _minigrid("MultiRoom-N4-S5", wrappers=[{"icm.envs.wrappers:NoisyTV": {"idle_action": 6}}]),
    "LavaCrossing-with-costs": Case(
        {"id": "MiniGrid-LavaCrossingS9N2-v0", "wrappers": ["benchmarks.tasks.step_cost:StepCost"]}
    ),
    "PointMaze-Medium": Case({"id": "PointMaze_Medium-v3", "kwargs": {"continuing_task": False}}),
    "KeyRoom-S5": Case({"id": "MiniHack-KeyRoom-S5-v0"}, 1_000_000),
    "ball_in_cup": Case({"id": "dm_control/ball_in_cup-catch-v0"}, mean_return=900),
    "swingup_sparse": Case({"id": "dm_control/cartpole-swingup_sparse-v0"}, 1_000_000, mean_return=600),
    "Freeway": Case({"id": "MinAtar/Freeway-v1"}, 2_000_000, mean_return=40),
}
NOISY = _own(switched_noise)
QUIET = {f"{name}-quiet": Case(case.env | {"kwargs": {"noise": False}}) for name, case in NOISY.items()}
CASES = TUNING | UNSEEN | THIRD_PARTY | NOISY | QUIET
# Tasks that plain PPO learns by itself, beside the suite's. The last has both a shaped reward and a success flag.
DENSE = {
    "CartPole": Case({"id": "CartPole-v1"}, 150_000),
    "Acrobot": Case({"id": "Acrobot-v1"}, 150_000),
    "Pendulum": Case({"id": "Pendulum-v1"}, 300_000),
    "LunarLander": Case({"id": "LunarLander-v3"}, 300_000),
    "PointMaze-dense": Case({"id": "PointMaze_UMazeDense-v3"}, 100_000),
}
# SB3 takes no text, so its view of MiniGrid is the grid alone.
_GRID_ALONE = {"wrappers": ["minigrid.wrappers:ImgObsWrapper", "FlattenObservation"]}
SB3_CASES = {
    "DeepSea-14": Case({"id": "DeepSea-v0", "kwargs": {"size": 14}}, 100_000),
    "DoorKey-8x8": Case({"id": "MiniGrid-DoorKey-8x8-v0"} | _GRID_ALONE, 400_000, 0.01),
    **{name: replace(TUNING[name], steps=200_000) for name in ("Catwalk", "Smithy")},
}
_JOBS = "benchmarks.tasks.jobs"
HEAD_STARTS = {
    "demonstrations": ("Forklift", "Hovercraft", "DeepSea-30", "DoorKey-8x8", "KeyCorridorS3R3"),
    "pre-trained": ("Forklift", "Hovercraft", "DoorKey-8x8", "KeyCorridorS3R3"),
    **dict.fromkeys(("script", "no script"), ("Crane", "FetchPickAndPlace", "Warehouse-3", "Warehouse")),
}
SCRIPTS = {  # each case, its script, and how many episodes that shows
    "Crane": (Case({"id": f"{_JOBS}:Crane"}, 200_000, mean_return=190), f"{_JOBS}:Crane.scripted", 5),
    "FetchPickAndPlace": (Case({"id": "FetchPickAndPlace-v4"}, 230_000), "benchmarks.tasks.fetch_script:scripted", 10),
} | {
    name: (Case({"id": f"{_JOBS}:Warehouse"}, 2_000_000, mean_return=mark), f"{_JOBS}:Warehouse.scripted", 1000)
    for name, mark in (("Warehouse-3", 3), ("Warehouse", 6))
}
PRETRAINING_STEPS = 300_000
# Each variant's preset, and its changes.
VARIANTS: dict[str, tuple[str | None, list[str]]] = {
    "defaults": (None, []),
    "classic": ("classic", []),
    "plain PPO": ("classic", ["curiosity.kind=none"]),
    "no ICM": (None, ["curiosity.kind=constant"]),
    "no returning": (None, ["exploration.returning=false"]),
    "no backward starts": (None, ["exploration.backward_starts=false"]),
    "no clone": (None, ["exploration.imitation=false"]),
    "no replay critic": (None, ["replay.ratio=0"]),
}
