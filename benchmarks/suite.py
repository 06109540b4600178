"""The suite: third-party tasks as their packages ship them, each with a mark and a budget.

Nothing is set but the environment, and what success is. `SEALED` played no part in tuning.
The extras: suite, box2d, mujoco, minigrid, atari, vizdoom, robotics, dm-control, bsuite, minatar and panda.
"""

from dataclasses import replace
from typing import Any

from benchmarks.cases import Case, minigrid


def _dm_control(task: str, steps: int, mean_return: float) -> Case:
    return Case({"id": f"dm_control/{task}-v0"}, steps, mean_return=mean_return)


# After a win, this package calls a blocked first move a success too, and repeats the win's reward unless blocked moves
# have a cost. So they cost next to nothing, and the case is scored by its return.
_EIGHT_PUZZLE: dict[str, Any] = {
    "w": 3,
    "variation": "onehot",
    "sparse_rewards": True,
    "move_reward": 0,
    "invalid_move_reward": -1e-6,
    "max_steps": 200,
}
_DEEP_SEA = Case(
    {"id": "bsuite/deep_sea_stochastic-v0", "kwargs": {"setting": 5}}, 200_000, mean_return=0.25, episodes=5000
)

OPEN = {
    # Chance
    "FrozenLake8x8": Case({"id": "FrozenLake8x8-v1", "success_return": 1}, 300_000, success_rate=0.8, episodes=1000),
    "deep_sea_stochastic": _DEEP_SEA,
    "deep_sea_stochastic-unseeded": replace(
        _DEEP_SEA, env=_DEEP_SEA.env | {"wrappers": ["benchmarks.tasks.ignored_seed:IgnoredSeed"]}
    ),
    # Control
    "swingup_sparse": _dm_control("cartpole-swingup_sparse", 100_000, 700),
    "swingup_sparse-50k": _dm_control("cartpole-swingup_sparse", 50_000, 750),
    "ball_in_cup": _dm_control("ball_in_cup-catch", 50_000, 900),
    "reacher-hard": _dm_control("reacher-hard", 150_000, 850),
    "Crane": Case({"id": "benchmarks.tasks.jobs:Crane"}, 200_000, mean_return=190),  # our own
    "AdroitHandDoorSparse": Case({"id": "AdroitHandDoorSparse-v1"}, 1_000_000, success_rate=0.8),
    "HalfCheetah": Case({"id": "HalfCheetah-v5"}, 300_000, mean_return=5000),
    "Hopper": Case({"id": "Hopper-v5"}, 300_000, mean_return=2500),
    # Goals
    "FetchReach": Case({"id": "FetchReach-v4"}, 20_000),
    "FetchPush": Case({"id": "FetchPush-v4"}, 150_000),
    "FetchPush-100k": Case({"id": "FetchPush-v4"}, 100_000),
    "FetchPickAndPlace": Case({"id": "FetchPickAndPlace-v4"}, 230_000),
    "PointMaze-Large": Case({"id": "PointMaze_Large-v3", "kwargs": {"continuing_task": False}}, 500_000),
    "AntMaze-UMaze": Case({"id": "AntMaze_UMaze-v5"}, 1_000_000, success_rate=0.8),
    # Memory
    "MemoryS7": minigrid("MiniGrid-MemoryS7-v0", 500_000),
    "MemoryS13": minigrid("MiniGrid-MemoryS13-v0", 2_000_000),
    "RepeatFirstEasy": Case({"id": "popgym:popgym-RepeatFirstEasy-v0"}, 500_000, mean_return=0.9),
    "WorkOrder-symbol": Case({"id": "benchmarks.tasks.jobs:WorkOrder"}, 150_000),  # our own
    # Words
    "WorkOrder-text": Case({"id": "benchmarks.tasks.jobs:WorkOrder", "kwargs": {"order": "text"}}, 150_000),  # our own
    "GoToDoor-6x6": minigrid("MiniGrid-GoToDoor-6x6-v0", 300_000),
    "PutNextLocal": minigrid("BabyAI-PutNextLocal-v0", 3_000_000),
    # Puzzles and mazes
    "Warehouse": Case({"id": "benchmarks.tasks.jobs:Warehouse"}, 2_000_000),  # our own
    "8-puzzle": Case(
        {"id": "sliding_puzzles:SlidingPuzzles-v0", "kwargs": _EIGHT_PUZZLE}, 1_000_000, solved_return=0.5
    ),
    "DeepSea-50": Case({"id": "DeepSea-v0", "kwargs": {"size": 50}}, 300_000),
    "ObstructedMaze-2Dlh": minigrid("MiniGrid-ObstructedMaze-2Dlh-v0", 600_000),
    "KeyCorridorS6R3": minigrid("MiniGrid-KeyCorridorS6R3-v0", 1_500_000),
    "ObstructedMaze-Full": minigrid("MiniGrid-ObstructedMaze-Full-v1", 5_000_000),
    # Games
    "Freeway": Case({"id": "MinAtar/Freeway-v1"}, 1_000_000, mean_return=50),
    "Freeway-3M": Case({"id": "MinAtar/Freeway-v1"}, 3_000_000, mean_return=58),
    "Doom-very-sparse": Case({"id": "MyWayHome-v0", "kwargs": {"start": "very-sparse"}}, 200_000),
    # Actions are sticky in v5. The mark is to pass 4,000.
    "Montezuma": Case({"id": "ALE/MontezumaRevenge-v5", "kwargs": {"obs_type": "ram"}}, 10_000_000, mean_return=4001),
}

# Each task once, of those whose mark is met within its budget. The steps are the cap of a run that stops by itself.
_LEFT_OUT = {"swingup_sparse-50k", "FetchPush-100k", "Freeway-3M", "AdroitHandDoorSparse", "AntMaze-UMaze"}
_LEFT_OUT |= {"Warehouse", "KeyCorridorS6R3", "ObstructedMaze-Full", "Montezuma"}
UNBUDGETED = {name: replace(case, steps=10_000_000) for name, case in OPEN.items() if name not in _LEFT_OUT}

SEALED = {
    # Control. TD-MPC2 averages 768 at 200k (results/ of nicklashansen/tdmpc2).
    "finger-turn_easy": _dm_control("finger-turn_easy", 200_000, 750),
    # The registered threshold. TQC has 330 at 500k (benchmark.md of DLR-RM/rl-baselines3-zoo).
    "BipedalWalker": Case({"id": "BipedalWalker-v3"}, 500_000, mean_return=300),
    # Goals. On v2, that benchmark's TQC is at the goal for 41 steps of 50, after 1M.
    "PandaPush": Case({"id": "PandaPush-v3"}, 200_000),
    # Chance. Only a step into a square seen to be taken loses, so the best play all but always wins.
    "Dynamic-Obstacles-8x8": minigrid("MiniGrid-Dynamic-Obstacles-8x8-v0", 300_000),
    # The best play that counts no cards earns 336/676, or 0.497.
    "HigherLowerEasy": Case({"id": "popgym:popgym-HigherLowerEasy-v0"}, 200_000, mean_return=0.47),
    # Puzzles. Every level can be won.
    "BlockedUnlockPickup": minigrid("MiniGrid-BlockedUnlockPickup-v0", 600_000),
    # Memory. One bit, held for 30 steps: the optimum is 1, and chance 0.
    "memory_len": Case({"id": "bsuite/memory_len-v0", "kwargs": {"setting": 15}}, 300_000, mean_return=0.9),
    # The optimum is 1, and chance -0.5.
    "RepeatPreviousEasy": Case({"id": "popgym:popgym-RepeatPreviousEasy-v0"}, 1_000_000, mean_return=0.9),
    # Words. Every level of both can be won, and the wrong object or door loses it.
    "Fetch-8x8-N3": minigrid("MiniGrid-Fetch-8x8-N3-v0", 1_000_000),
    "OpenDoorsOrderN4": minigrid("BabyAI-OpenDoorsOrderN4Debug-v1", 1_000_000),
    # Games. For so short a run, two thirds of PPO's 15 and half of its 131 (gymnax's README, on its own ports).
    "Asterix": Case({"id": "MinAtar/Asterix-v1"}, 1_500_000, mean_return=10),
    "SpaceInvaders": Case({"id": "MinAtar/SpaceInvaders-v1"}, 1_500_000, mean_return=65),
}
