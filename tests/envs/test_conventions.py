"""Masks, success, tables, spaces and wrappers, in each of the forms that real environments give them."""

import json

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import icm
from icm import InputError, RunError
from icm.config import load_settings
from icm.envs.making import make_env
from icm.envs.spaces.leaf_kinds import guess_kind
from icm.envs.stepping.endings import read_flag
from icm.system.seeding import episode_seed, stream_seed
from tests import habits
from tests.support import SMALL, cli, outcome, rows, trainer_for
from tests.tiny_envs import Counter, Cue

LEARNING = SMALL | {"rollout.num_steps": 128, "ppo.lr": 0.01, "ppo.epochs": 4}
OLD_SPACE = type("Discrete", (), {"__module__": "gym.spaces.discrete"})()


def exported(run):
    assert cli("export", run, "--onnx", run / "policy.onnx").exit_code == 0
    return onnxruntime.InferenceSession(run / "policy.onnx")


@pytest.mark.parametrize(
    ("task", "wrappers"),
    [
        (habits.MaskedByMethod, ["RecordEpisodeStatistics", "FlattenObservation"]),
        (habits.MaskedTwice, []),
        (habits.MaskedByKey, []),
        (habits.SpacesSetInReset, []),
        (habits.NothingAtTheEnd, []),
    ],
)
def test_it_is_learned_and_passes_check(tmp_path, task, wrappers):
    icm.train(task, 2048, 0, tmp_path, LEARNING | {"env.wrappers": wrappers})
    assert icm.evaluate(tmp_path).mean_return == 4
    assert cli("check", "--config", tmp_path / "config.yaml").exit_code == 0


@pytest.mark.parametrize("settings", [{}, {"policy.actor_keys": ["seen"], "env.frame_stack": 2}])
def test_a_mask_in_the_observation_needs_no_other_argument(tmp_path, settings):
    agent = icm.train(habits.MaskedByKey, 64, 0, tmp_path, SMALL | settings)
    masks, seen = np.eye(3, dtype=np.float32), np.zeros((3, 2), np.float32)
    assert [agent.act({"seen": seen[0], "action_mask": mask}) for mask in masks] == [0, 1, 2]
    inputs = {"obs.seen": seen, "obs.action_mask": masks}
    if settings:
        inputs = {name: np.stack([1 - part, part], axis=1) for name, part in inputs.items()}
    assert exported(tmp_path).run(None, inputs)[0].tolist() == [0, 1, 2]


def test_a_step_without_an_observation_earns_no_bonus():
    with trainer_for(habits.NothingAtTheEnd, {"curiosity.extrinsic_weight": 0}) as trainer:
        trainer.update()
        paid = trainer.storage.rewards.view(-1, 4) != 0
    assert paid.tolist() == [[True, True, True, False]] * 16


def test_a_table_trains_exactly_as_its_flat_form(tmp_path):
    for name, wrappers in (("table", []), ("flat", ["FlattenObservation"])):
        icm.train(habits.Ledger, 2048, 0, tmp_path / name, LEARNING | {"env.wrappers": wrappers})
    assert outcome(tmp_path / "table") == outcome(tmp_path / "flat")
    assert icm.evaluate(tmp_path / "table").mean_return == 4


@pytest.mark.parametrize(
    ("low", "high", "shape", "dtype", "kind"),
    [
        (-np.inf, np.inf, (7, 10, 5), np.float32, "vector"),
        (0, 1, (7, 10, 5), np.float32, "vector"),
        (-np.inf, np.inf, (60, 40), np.float64, "vector"),
        (0, np.inf, (60, 40, 4), np.float32, "vector"),
        (0, 10**6, (12, 12, 6), np.int32, "vector"),
        (0, 1, (8, 8, 3), np.float32, "image"),
        (0, 1, (17, 9, 9), np.float32, "image"),
        (-1, 1, (48, 64), np.float32, "image"),
        (0, 255, (7, 10, 5), np.uint8, "image"),
        (-np.inf, np.inf, (48, 64, 3), np.float32, "image"),
        (0, 20, (64, 64, 1), np.float32, "image"),
        (0, np.inf, (240, 320), np.float32, "image"),
    ],
)
def test_tables_are_told_from_pictures(low, high, shape, dtype, kind):
    space = spaces.Box(low, high, shape, dtype)
    assert guess_kind(space) == kind


def test_a_transposed_observation_is_refused_and_a_flat_one_is_not(tmp_path):
    space = spaces.Box(0, 1, (2, 6))
    with pytest.raises(RunError, match=r"has shape \(6, 2\), but its space has \(2, 6\)"):
        icm.train(lambda: Cue(space, [np.zeros((6, 2))] * 2), 64, 0, tmp_path, SMALL)
    assert icm.train(lambda: Cue(space, [np.zeros(12)] * 2), 64, 0, tmp_path, SMALL).step == 64


def test_several_copies_may_set_their_spaces_in_reset(tmp_path):
    icm.train(habits.SpacesSetInReset, 128, 0, tmp_path, SMALL | {"env.num_envs": 2, "evaluation.every_steps": 128})
    assert rows(tmp_path / "visits.csv")


class Growing(habits.Quiz):
    def __init__(self, what):
        self.what, self.episodes, self.action_space = what, 0, spaces.Discrete(2)

    def reset(self, **arguments):
        self.episodes += 1
        if self.episodes == 3 and self.what == "actions":
            self.action_space = spaces.Discrete(5)
        if self.episodes == 3 and self.what == "in place":
            self.action_space.n = 5
        if self.episodes == 3 and self.what == "observations":
            self.observation_space, self.show = spaces.Box(0, 1, (3,)), lambda: np.zeros(3)
        return super().reset(**arguments)


@pytest.mark.parametrize(
    ("what", "message"),
    [
        ("actions", r"changed from Discrete\(2\) to Discrete\(5\).*mask"),
        ("in place", r"changed from Discrete\(2\) to Discrete\(5\).*mask"),
        ("observations", r"observation space has changed, to Box\(0.0, 1.0, \(3,\).*pad"),
    ],
)
def test_a_space_that_changes_stops_the_run(tmp_path, what, message):
    with pytest.raises(RunError, match=message):
        icm.train(lambda: Growing(what), 64, 0, tmp_path, SMALL)


@pytest.mark.parametrize(
    "task", [lambda: Growing("actions"), lambda: Cue(spaces.Box(0, 1, (2, 6)), [np.zeros((6, 2))] * 2)]
)
def test_a_run_of_format_1_is_not_stopped_by_what_its_release_let_pass(tmp_path, task):
    icm.train(task, 64, 0, tmp_path, SMALL | {"format": 1})
    assert icm.resume(tmp_path, 128, env=task).step == 128
    assert icm.evaluate(tmp_path, 4, env=task).episodes == 4


def test_an_empty_mapping_for_a_flag_is_false():
    assert read_flag({}, "truncated") is False


@pytest.mark.parametrize(
    ("flag", "message"),
    [(np.zeros(2, bool), r"`terminated` has shape \(2,\)"), ([False] * 3, r"shape \(3,\)"), ({"a": False}, "mapping")],
)
def test_several_flags_are_refused(tmp_path, flag, message):
    class Flags(Counter):
        def step(self, action):
            return self.obs, 0.0, flag, False, {}

    with pytest.raises(RunError, match=message):
        icm.train(Flags, 64, 0, tmp_path, SMALL)


@pytest.mark.parametrize(
    ("key", "rule", "expected"),
    [("success", "auto", 1), ("success", "last", 0), ("is_success", "auto", 0), ("is_success", "any", 1)],
)
def test_success_midway_counts_by_its_key_or_the_setting(tmp_path, key, rule, expected):
    class Midway(habits.Quiz):
        def step(self, action):
            return *super().step(action)[:4], {key: float(self.asked == 2)}

    agent = icm.train(Midway, 64, 0, tmp_path, SMALL | {"env.success_at": rule})
    assert {row["success"] for row in rows(tmp_path / "episodes.csv")} == {str(expected)}
    assert icm.evaluate(agent, env=Midway).success_rate == expected


@pytest.mark.parametrize(("settings", "lines"), [({}, 1), ({"env.success_return": 4}, 0)])
def test_a_bonus_that_has_no_success_to_yield_to_says_so(tmp_path, caplog, settings, lines):
    icm.train(habits.Quiz, 192, 0, tmp_path, SMALL | {"curiosity.yields": True} | settings)
    assert caplog.text.count("so curiosity.yields needs") == lines


def test_running_statistics_last_through_resume_evaluate_and_export(tmp_path):
    settings = SMALL | {"env": {"wrappers": ["NormalizeObservation", "NormalizeReward"], "max_episode_steps": 50}}
    icm.train("Pendulum-v1", 384, 0, tmp_path / "alone", settings)
    icm.train("Pendulum-v1", 384, 0, tmp_path / "run", settings, callback=lambda update: update.step < 192)
    icm.resume(tmp_path / "run")
    assert outcome(tmp_path / "run") == outcome(tmp_path / "alone")

    agent = icm.load(tmp_path / "run")
    env = agent.prepare(gym.wrappers.NormalizeObservation(gym.make("Pendulum-v1")))
    seen = env.reset(seed=0)[0]
    assert env.obs_rms.count == pytest.approx(384 + 8, abs=0.01)  # each step and each reset of training, and no more
    raw = env.env.reset(seed=0)[0]
    assert exported(tmp_path / "run").run(None, {"obs": raw[None]})[0][0] == pytest.approx(agent.act(seen), abs=1e-5)
    second = episode_seed(stream_seed(0, "evaluation episodes"), 1)
    assert icm.evaluate(agent, 2).returns[1] == icm.evaluate(agent, 1, starts=[0, second]).returns[1]


def test_statistics_beneath_another_wrapper_go_into_the_metadata(tmp_path):
    wrappers = ["NormalizeObservation", {"icm.envs.wrappers:SelectObservations": {"indices": [0]}}]
    icm.train(Counter, 63, 0, tmp_path, SMALL | {"rollout.num_steps": 63, "env.wrappers": wrappers})
    (saved,) = json.loads(exported(tmp_path).get_modelmeta().custom_metadata_map["normalize_observation"])
    assert saved["mean"] == pytest.approx([21 * 6 / 85], abs=1e-4)  # 21 times 0, 1, 2, 3, and then a 0


class Centred(gym.ObservationWrapper):
    def __init__(self, env, forgets):
        super().__init__(env)
        self.total, self.forgets = 0.0, forgets

    def reset(self, **arguments):
        self.total *= not self.forgets
        return super().reset(**arguments)

    def observation(self, observation):
        self.total += observation[0]
        return observation - self.total


@pytest.mark.parametrize("forgets", [False, True])
def test_other_state_that_outlasts_a_reset_is_named(tmp_path, caplog, forgets):
    icm.train(lambda: Centred(Counter(), forgets), 64, 0, tmp_path, SMALL)
    assert caplog.text.count("no reset puts Centred.total back") == (not forgets)


def test_the_step_limit_counts_the_agents_steps_in_atari():
    env = make_env(load_settings("atari", ["env.max_episode_steps=12"]).env)
    env.reset(seed=0)
    steps = [env.step(0) for _ in range(12)]
    env.close()
    assert [step[3] for step in steps] == [False] * 11 + [True]
    assert steps[-1][4]["episode_frame_number"] - steps[0][4]["episode_frame_number"] == 11 * 4


def test_check_tells_costs_from_rewards_and_builds_the_bonus():
    assert "0 steps rewarded, 2,000 with a cost" in cli("check", "--env", "MountainCar-v0").stdout
    result = cli("check", "--env", "CartPole-v1", "--set", "curiosity.kind=torch.nn:Flatten")
    assert (result.exit_code, "curiosity.kind torch.nn:Flatten" in result.stderr) == (2, True)


def test_an_instance_is_told_from_its_class():
    with pytest.raises(InputError, match=r"is a Box, not a class or a function\. Name its class"):
        icm.train("tests.habits:Quiz.observation_space")


@pytest.mark.parametrize(
    ("name", "members", "remedy"),
    [
        ("Old", ["step", "action_space"], "GymV26CompatibilityV0.*disable_env_checker.*GymV21CompatibilityV0"),
        ("Plain", ["step"], "subclass of gymnasium.Env"),
        ("Dm", ["step", "observation_spec", "action_spec"], "dm_env.*t.observation"),
        ("Control", ["step", "observation_spec", "action_spec", "physics"], "DmControlCompatibilityV0"),
    ],
)
def test_another_librarys_environment_gets_its_remedy_and_is_closed(name, members, remedy):
    closed = []
    foreign = type(name, (), dict.fromkeys(members, OLD_SPACE) | {"close": lambda self: closed.append(self)})
    for given in (foreign, foreign()):
        with pytest.raises(InputError, match=remedy):
            icm.train(given)
    assert len(closed) == 1


def test_a_space_of_the_old_gym_is_named():
    class OldSpaces(habits.Quiz):
        action_space = OLD_SPACE

    with pytest.raises(InputError, match="`action_space` from the old gym package"):
        icm.train(OldSpaces)


def test_four_values_from_a_gymnasium_env_get_the_signature_since_shimmy_would_refuse_it(tmp_path):
    with pytest.raises(RunError, match=r"step return \(obs, reward, terminated, truncated, info\)"):
        icm.train("tests.tiny_envs:OldStep", 64, 0, tmp_path, SMALL)
