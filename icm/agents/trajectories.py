"""Episodes kept step by step, as the environment gave them."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from icm.agents.evaluation import Player, Step
from icm.config.starts import Start
from icm.curiosity.curiosity import Curiosity
from icm.curiosity.transitions import Transitions
from icm.envs.simulators import Simulator, find_simulator


@dataclass(frozen=True)
class Trajectory:
    """Of T steps. `observations` and `states` have T + 1 entries, the start being the first."""

    observations: list[Any]
    actions: list[Any]
    rewards: np.ndarray
    states: np.ndarray | None  # None where the simulator's state cannot be read
    terminated: bool  # False if it was only cut off
    success: bool | None


class _Notebook:
    def __init__(self, task: Any, keep_transitions: bool) -> None:
        self._task, self._keep_transitions = task, keep_transitions
        self.simulator: Simulator | None = None
        self.steps: list[Step] = []
        self.states: list[np.ndarray] = []

    def watch(self, step: Step) -> None:
        if not self.steps:
            self.simulator = find_simulator(self._task)
        transition = step.transition if self._keep_transitions else None
        # An environment may change its observation in place.
        self.steps.append(step._replace(obs=copy.deepcopy(step.obs), transition=transition))
        if self.simulator:
            self.states.append(self.simulator.state())


def record_episode(
    player: Player, episode: int, start: Start, curiosity: Curiosity | None = None
) -> tuple[Trajectory, np.ndarray]:
    """The episode, and the bonus of each step before any scaling: zeros without curiosity."""
    notebook = _Notebook(player.env.unwrapped, curiosity is not None)
    outcome = player.play(episode, notebook.watch, start)
    taken = notebook.steps[1:]
    trajectory = Trajectory(
        observations=[step.obs for step in notebook.steps],
        actions=[step.action for step in taken],
        rewards=np.array([step.reward for step in taken]),
        states=np.stack(notebook.states) if notebook.states else None,
        terminated=taken[-1].terminated,
        success=outcome.success,
    )
    if curiosity is None:
        return trajectory, np.zeros(len(taken), np.float32)
    before, after, actions, _ = zip(*filter(None, (step.transition for step in taken)), strict=True)
    obs, next_obs = ({name: torch.cat([row[name] for row in side]) for name in side[0]} for side in (before, after))
    is_first = (np.arange(len(taken)) == 0)[:, None]
    novelty, _ = curiosity.novelty(Transitions(obs, next_obs, torch.cat(actions)), is_first, curiosity.new_episodes(1))
    return trajectory, novelty[:, 0].numpy()
