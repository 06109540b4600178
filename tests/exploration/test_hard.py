"""The parts that the preset `hard` switches on."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import icm
from icm.config.settings import CuriositySettings, PolicySettings
from icm.curiosity.inputs import curious_keys
from icm.curiosity.transitions import Transitions
from icm.envs.footprints import FOOTPRINTS, with_footprints
from icm.envs.spaces.observations import ObservationLayout
from icm.exploration.cells import Columns
from icm.nets.encoders import Encoder
from tests.support import cli, outcome, rows, trainer_for

HARD = {"env.num_envs": 4, "rollout.num_steps": 256, "ppo.epochs": 2, "ppo.mini_batch_num": 4}


def lake():
    return with_footprints(gym.make("FrozenLake-v1", is_slippery=False))


def test_footprints_tell_what_was_tried_from_here_in_this_episode():
    env, (left, right) = lake(), (0, 2)

    def shown(obs):
        *tried, previous = obs[FOOTPRINTS].reshape(7, 4)
        return sum(tried).tolist(), np.flatnonzero(previous).tolist()

    assert shown(env.reset(seed=0)[0]) == ([0, 0, 0, 0], [])
    assert [shown(env.step(action)[0]) for action in (left, left, right, left, left, left)] == [
        ([1, 0, 0, 0], [left]),  # into the wall
        ([2, 0, 0, 0], [left]),
        ([0, 0, 0, 0], [right]),  # somewhere new
        ([2, 0, 1, 0], [left]),
        ([2, 0, 1, 0], [left]),
        ([3, 0, 1, 0], [left]),  # a flag each for one, two and four tries
    ]
    assert not env.reset(seed=0)[0][FOOTPRINTS].any()
    assert with_footprints(pendulum := gym.make("Pendulum-v1")) is pendulum


@pytest.mark.parametrize("frames", [1, 2])
def test_a_deterministic_policy_tires_of_a_wall(frames):
    env, down = lake(), 1
    with trainer_for("FrozenLake-v1", {"env.footprints": True, "env.frame_stack": frames}) as trainer:
        last = trainer.agent_player.policy.actor[-1]
        last.weight.data.zero_()
        last.bias.data.copy_(torch.tensor([7.0, 0.1, 0, 0]))  # left, into the wall, until 7 - 3 * 3 < 0.1
        agent, obs, actions = trainer.agent(), env.reset(seed=0)[0], []
        for _ in range(5):
            actions.append(agent.act(obs))
            obs = env.step(actions[-1])[0]
    assert actions == [0, 0, 0, 0, down]


def test_a_view_that_the_episode_has_had_is_no_new_place():
    pytest.importorskip("minigrid")
    settings = {"rollout.num_steps": 2048, "ppo.epochs": 1, "curiosity.episodic": "auto_places"}
    with trainer_for("MiniGrid-DoorKey-8x8-v0", settings) as trainer:
        trainer.update()
        rollout, curiosity = trainer.collect(), trainer.curiosity
        novelty, _ = curiosity.novelty(Transitions.of(rollout), rollout.is_first.numpy(), curiosity.new_episodes(1))
        moved = (rollout.obs["codes"] != rollout.next_obs["codes"]).any(1)
    assert (~moved).sum() > 100 and not novelty[~moved].any()
    assert len(novelty[moved].unique()) > 50


def test_neither_cells_nor_curiosity_see_footprints():
    env = lake()
    layout = ObservationLayout(env.observation_space)
    visits = [layout.pack(obs) for obs in (env.reset(seed=0)[0], env.step(0)[0])]
    first, again = Columns(layout)({name: np.array([one[name] for one in visits]) for name in visits[0]})
    assert first.tolist() == again.tolist() and visits[1]["vector"].any()
    assert curious_keys(layout, CuriositySettings()) == ["obs"]


@pytest.mark.parametrize("frames", [1, 2])
@pytest.mark.parametrize("square", [(), (3,)])
def test_a_grid_is_convolved_and_other_categories_are_not(square, frames):
    space = spaces.Dict(a=spaces.Discrete(5), grid=spaces.MultiDiscrete(np.full((7, 9, *square), 4)))
    layout = ObservationLayout(space, frames=frames)
    encoder = Encoder(layout, PolicySettings(grid_convolutions=True))
    assert (encoder.width.dense, encoder.width.one_hot) == (32 * 2 * 3, 5 * frames)
    codes = torch.zeros(3, len(layout.code_counts), dtype=torch.uint8)
    codes[1, 0], codes[2, -1] = 4, 3  # the other category, and the grid's far corner
    dense, hot = encoder({"codes": codes})
    assert hot[:, 0].tolist() == [0, 4, 0]
    assert torch.equal(dense[0], dense[1]) and not torch.equal(dense[0], dense[2])


def test_hard_imitates_on_changing_levels_and_resumes_and_exports(tmp_path):
    pytest.importorskip("minigrid")
    task = "MiniGrid-DoorKey-5x5-v0"
    settings = HARD | {"env.success_return": 0.01, "env.max_episode_steps": 80, "exploration.memory_mb": 2}
    settings |= {"policy.grid_convolutions": True, "curiosity.episodic": "auto_places"}
    agent = icm.train(task, 7000, 0, tmp_path / "alone", settings, config="hard")
    assert any(row["exploration/imitation_loss"] for row in rows(tmp_path / "alone/progress.csv")[3:])
    icm.train(task, 7000, 0, tmp_path / "stopped", settings, config="hard", callback=lambda update: update.step < 4000)
    icm.resume(tmp_path / "stopped")
    assert outcome(tmp_path / "stopped") == outcome(tmp_path / "alone")
    assert len(icm.evaluate(agent, 2).returns) == 2
    assert cli("export", tmp_path / "alone", "--onnx", tmp_path / "policy.onnx").exit_code == 0


def test_footprints_leave_coordinates_alone_and_an_agent_adds_them_to_any_loop(tmp_path):
    settings = {"env.footprints": True, "env.coordinates": ["obs[0]", "obs[1]"], "rollout.num_steps": 256}
    agent, env = icm.train("MountainCar-v0", 256, 0, tmp_path, settings), gym.make("MountainCar-v0")
    assert all(-1.2 <= float(row["x"]) <= 0.6 for row in rows(tmp_path / "visits.csv"))
    with pytest.raises(icm.InputError, match=r"env = agent.prepare\(env\)"):
        agent.act(env.reset()[0])
    assert agent.act(agent.prepare(agent.prepare(env)).reset()[0]) in env.action_space
