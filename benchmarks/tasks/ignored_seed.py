"""As many users' environments do."""

from typing import Any

import gymnasium as gym


class IgnoredSeed(gym.Wrapper):
    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        return self.env.reset(options=options)
