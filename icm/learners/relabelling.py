"""Teaching the curious policy the way to other goals.

Unlike a good episode, such a lesson holds no luck. And that policy acts widely, so its steps keep showing new ways.
"""

from typing import Any

import numpy as np
import torch

from icm.config.constants import CONSTANTS
from icm.experience.hindsight import Hindsight
from icm.experience.store import Experience
from icm.learners.cloning import Cloning
from icm.learners.lessons import stored_steps


class Relabelling:
    def __init__(self, hindsight: Hindsight, cloning: Cloning, experience: Experience) -> None:
        self.hindsight, self._cloning, self._experience = hindsight, cloning, experience

    def learn(self, rng: np.random.Generator) -> dict[str, float]:
        relabelled = self.hindsight.relabelled(CONSTANTS.hindsight_batches * CONSTANTS.clone_batch_size, rng)
        if relabelled is None:
            return {}
        rows, vectors = relabelled
        steps = stored_steps(self._experience, rows) | {"obs": {"vector": torch.from_numpy(vectors)}}
        loss = self._cloning.learn_steps(steps, np.arange(len(rows)), CONSTANTS.clone_learning_rate / 2)
        return {"exploration/hindsight_loss": loss}

    def state_dict(self) -> dict[str, Any]:
        return {"hindsight": self.hindsight.state_dict(), "cloning": self._cloning.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.hindsight.load_state_dict(state["hindsight"])
        if "cloning" in state:  # a run of format 2 has only its map
            self._cloning.load_state_dict(state["cloning"])
