"""FrozenLake with no holes and no slipping. With a tight step limit, only the shortest paths are ever rewarded."""

from gymnasium.envs.toy_text import FrozenLakeEnv


def open_lake(size: int = 12, render_mode: str | None = None) -> FrozenLakeEnv:
    if not isinstance(size, int) or not 2 <= size <= 200:
        raise ValueError(f"size must be a whole number between 2 and 200, not {size!r}")
    cells = "S" + "F" * (size * size - 2) + "G"
    return FrozenLakeEnv(render_mode, [cells[row * size : (row + 1) * size] for row in range(size)], is_slippery=False)
