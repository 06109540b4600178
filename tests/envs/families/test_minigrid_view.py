import gymnasium as gym
import numpy as np
import pytest

from icm.config.settings import EnvSettings
from icm.envs.families.minigrid_view import QuickView
from icm.envs.making import make_env
from icm.envs.spaces.spaces import Spaces

minigrid = pytest.importorskip("minigrid")


@pytest.mark.parametrize(
    ("level", "kwargs"),
    [
        ("MiniGrid-DoorKey-5x5-v0", {}),
        ("MiniGrid-DoorKey-16x16-v0", {"agent_view_size": 11}),
        ("MiniGrid-MultiRoom-N6-v0", {}),
        ("MiniGrid-KeyCorridorS3R3-v0", {"agent_view_size": 3}),
        ("MiniGrid-KeyCorridorS4R3-v0", {}),
        ("MiniGrid-ObstructedMaze-2Dlhb-v1", {}),
        ("MiniGrid-Dynamic-Obstacles-8x8-v0", {}),
        ("MiniGrid-LavaCrossingS9N2-v0", {}),
        ("MiniGrid-FourRooms-v0", {}),
        ("BabyAI-BossLevel-v0", {}),
    ],
)
def test_the_quick_view_is_minigrids_own(level, kwargs):
    ours, theirs = make_env(EnvSettings(id=level, kwargs=kwargs)), gym.make(level, **kwargs)
    assert isinstance(ours.unwrapped.gen_obs, QuickView)
    rng = np.random.default_rng(0)
    for seed in range(4):
        np.testing.assert_equal(ours.reset(seed=seed), theirs.reset(seed=seed))
        for action in rng.choice([0, 1, 2, 2, 2, 3, 4, 5], 150) % ours.action_space.n:
            result = ours.step(action)
            np.testing.assert_equal(result, theirs.step(action))
            if result[2] or result[3]:
                break


def test_a_level_with_its_own_sight_keeps_it():
    class Blind(minigrid.envs.EmptyEnv):
        def gen_obs_grid(self, agent_view_size=None):
            grid, visible = super().gen_obs_grid(agent_view_size)
            return grid, visible & False

    assert not make_env(EnvSettings(), Blind).reset(seed=0)[0]["image"].any()


@pytest.mark.parametrize("level", ["MiniGrid-DoorKey-5x5-v0", "MiniGrid-Empty-5x5-v0"])
def test_see_through_walls_may_change_within_an_episode(level):
    ours, theirs = make_env(EnvSettings(id=level)), gym.make(level)
    np.testing.assert_equal(ours.reset(seed=0), theirs.reset(seed=0))
    for step in range(24):
        ours.unwrapped.see_through_walls = theirs.unwrapped.see_through_walls = step % 3 == 0
        np.testing.assert_equal(ours.step(0), theirs.step(0))


def test_the_one_hot_view_reaches_the_policy_as_minigrids_own_flags():
    settings = EnvSettings(id="MiniGrid-DoorKey-5x5-v0", wrappers=["minigrid.wrappers:OneHotPartialObsWrapper"])
    ours, theirs = make_env(settings), minigrid.wrappers.OneHotPartialObsWrapper(gym.make(settings.id))
    layout = Spaces.of(ours, settings).observations
    assert layout.kinds["image"] == "flags"
    packed = layout.pack(ours.reset(seed=0)[0])
    np.testing.assert_array_equal(packed["vector"], theirs.reset(seed=0)[0]["image"].ravel())
    as_picture = settings.model_copy(update={"obs_kinds": {"image": "image"}})
    assert Spaces.of(ours, as_picture).observations.space["image"] == theirs.observation_space["image"]
