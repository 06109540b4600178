"""What cannot fit in memory is refused before it is built."""

import gymnasium as gym
import pytest

import icm
from icm import InputError
from icm.assembly.room import require_room_for_models
from icm.config import load_settings
from icm.envs.spaces.observations import ObservationLayout
from icm.system import resources
from tests.tiny_envs import Counter

GB = 10**9
VERSIONS = {
    1: ("4:memory:/job/task\n3:cpu:/\n", "memory/job", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    2: ("0::/job/task\n", "job", "memory.max", "memory.current", ""),
    "2, in a container": ("0::/\n", "", "memory.max", "memory.current", ""),
}


@pytest.mark.parametrize(("own", "group", "limit", "usage", "prefix"), VERSIONS.values(), ids=VERSIONS)
def test_a_control_groups_limit_counts_less_what_it_cannot_free(
    tmp_path, monkeypatch, own, group, limit, usage, prefix
):
    files = {limit: "9000\n", usage: "5000\n", "memory.stat": f"anon 1\n{prefix}inactive_file 300\n"}
    (tmp_path / group / "task").mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / group / name).write_text(text)
        (tmp_path / group / "task" / name).write_text("max\n" if name == limit else text)
    (tmp_path / "own").write_text(own)
    monkeypatch.setattr(resources, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(resources, "GROUPS", tmp_path)
    assert resources.available_memory() == 4300


@pytest.fixture
def four_gigabytes(monkeypatch):
    monkeypatch.setattr("icm.assembly.room.available_memory", lambda: 4 * GB)


@pytest.mark.parametrize(
    ("space", "values", "remedy"),
    [
        (gym.spaces.Discrete(10**6), {}, "9.98 GB .* 1,000,000 categories"),
        (gym.spaces.Discrete(200_000), {"curiosity.features": "raw"}, "features that are not raw"),
        (gym.spaces.Box(0, 1, (10**6,)), {}, "1,000,000 numbers"),
        (gym.spaces.Discrete(4), {"policy.hidden": [16384, 16384]}, "Lower policy.hidden"),
        (gym.spaces.Discrete(4), {"curiosity": {"episodic": "places", "place_size": 1024}}, "curiosity.place_size"),
        (gym.spaces.Discrete(4), {"curiosity": {"episodic": "elliptical", "feature_size": 1024}}, "feature_size"),
    ],
)
def test_the_largest_need_gives_the_remedy(four_gigabytes, space, values, remedy):
    with pytest.raises(InputError, match=remedy):
        require_room_for_models(ObservationLayout(space), load_settings(values=values | {"env.num_envs": 4096}))


def test_nothing_is_written_and_the_remedy_works(four_gigabytes, tmp_path):
    def huge():
        return gym.wrappers.TransformObservation(Counter(), lambda obs: 7, gym.spaces.Discrete(10**6))

    settings = {"rollout.num_steps": 32, "ppo.epochs": 1, "engine": "torch"}
    with pytest.raises(InputError, match=r"env\.obs_kinds=\{obs: vector\}"):
        icm.train(huge, 32, 0, tmp_path / "run", settings)
    assert not (tmp_path / "run").exists()
    assert icm.train(huge, 32, 0, tmp_path / "run", settings | {"env.obs_kinds": {"obs": "vector"}}).step >= 32


def test_what_the_settings_alone_rule_out_opens_no_environment(four_gigabytes, tmp_path):
    settings = {"env.num_envs": 4096, "curiosity": {"episodic": "places", "place_size": 1024}}
    with pytest.raises(InputError, match="at least 137 GB"):
        icm.train(lambda: pytest.fail("it was built"), 32, 0, tmp_path, settings)
