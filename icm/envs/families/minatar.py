"""MinAtar, with episodes that follow from their seed alone."""

from typing import Any

import gymnasium as gym
import numpy as np


class TidyMinAtar(gym.Wrapper, gym.utils.RecordConstructorArgs):
    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        task: Any = self.unwrapped
        task.game.last_action = 0  # or the last episode's action may stick in this one
        return self.env.reset(seed=seed, options=options)

    def render(self) -> Any:
        frame: Any = self.env.render()
        if self.render_mode != "rgb_array" or frame.dtype.kind != "f" or frame.max() > 1:  # as a wrapper may draw
            return frame
        return (255 * frame).round().astype(np.uint8)  # MinAtar draws from 0 to 1
