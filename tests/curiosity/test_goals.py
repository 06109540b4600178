import pytest
import torch

import icm
from icm.config import load_settings
from icm.curiosity.transitions import Transitions
from icm.runs.learner import open_learner
from icm.runs.saved import SavedRun
from tests.support import SMALL, rows, trainer_for

pytest.importorskip("gymnasium_robotics")
MAZE = "PointMaze_UMaze-v3"


def test_the_policy_sees_the_goal_and_curiosity_does_not():
    with trainer_for(MAZE) as trainer:
        trainer.collector.collect(0)
        policy, pairs, results = trainer.policy, Transitions(*trainer.storage.icm_tuple()), []
        (goal,) = (leaf.columns for leaf in policy.spaces.observations.leaves if leaf.name == "desired_goal")
        for _ in range(2):
            results.append(
                (
                    trainer.curiosity.model_scores(pairs)[0],
                    policy.act(pairs.obs, torch.zeros(len(pairs.action), 0), None, None)[0],
                )
            )
            pairs.obs["vector"][:, goal] += 1
            pairs.next_obs["vector"][:, goal] -= 1
    (scores, actions), (other_scores, other_actions) = results
    assert torch.equal(scores, other_scores) and (actions != other_actions).all()


def test_the_success_rate_is_logged(tmp_path):
    icm.train(MAZE, 128, 0, tmp_path, SMALL | {"env.max_episode_steps": 5})
    assert [row["episode/success_rate"] for row in rows(tmp_path / "progress.csv")] == ["0", "0"]
    run = SavedRun(tmp_path)
    assert not run.curiosity(run.agent()).inputs.view.is_whole


def test_a_run_whose_curiosity_read_the_goal_goes_on_reading_it():
    with trainer_for(MAZE, {"curiosity.keys": ["observation", "achieved_goal", "desired_goal"]}) as trainer:
        trainer.update()
        state = trainer.state_dict()
        with open_learner(load_settings(values=SMALL | {"env.id": MAZE})) as resumed:
            resumed.restore(state)
            first, second = (each.update().metrics["curiosity/forward_loss"] for each in (resumed, trainer))
    assert first == second
