"""`env.cost`: what is allowed on an environment whose steps are dear."""

import pytest

import icm
from icm.config import load_settings
from tests import habits
from tests.exploration.tasks import Lock
from tests.support import SMALL, outcome, summary

QUICK = {"rollout.num_steps": 512, "ppo.epochs": 2, "ppo.mini_batch_num": 4}


class Watched(Lock):
    """Only the first steps are timed, so only they are slow. It notes each seed, and each episode left unfinished."""

    def __init__(self, seconds=0.0):
        super().__init__(length=3, seconds=seconds)
        self.seeds, self.is_open, self.abandoned = [], False, 0

    def reset(self, *, seed=None, options=None):
        self.seeds.append(seed)
        self.abandoned, self.is_open = self.abandoned + self.is_open, False
        return super().reset(seed=seed)

    def step(self, action):
        self.seconds *= self.steps < 100
        result = super().step(action)
        self.is_open = not result[2]
        return result


@pytest.mark.parametrize(("seconds", "cost"), [(0.005, "auto"), (0, "hardware")])
def test_hardware_gets_no_replay_walk_or_trial_and_still_an_agent(tmp_path, caplog, seconds, cost):
    envs = []

    def watched():
        envs.append(Watched(seconds))
        return envs[-1]

    icm.train(watched, 6000, 0, tmp_path, QUICK | {"env.cost": cost}, callback=lambda update: update.step < 3000)
    agent = icm.resume(tmp_path, env=watched)
    for env in envs:  # a resume first resets twice, and takes no step
        assert len(set(env.seeds[2:])) == len(env.seeds[2:]) > 500 and env.abandoned <= 1
    assert sum(env.steps for env in envs) == agent.step
    assert set(summary(tmp_path)["other_steps"]) == {"replay", "clone"}
    assert load_settings(tmp_path / "config.yaml").env.cost == "hardware"
    assert ("so env.cost is hardware" in caplog.text) == (cost == "auto")
    assert icm.evaluate(agent, 1, env=Watched).success_rate == 1


def test_the_saved_verdict_repeats_the_run_whatever_the_clock_says(tmp_path):
    icm.train(lambda: Watched(0.005), 3000, 0, tmp_path / "slow", QUICK)
    icm.train(Watched, 3000, 0, tmp_path / "again", config=tmp_path / "slow/config.yaml")
    icm.train(Watched, 3000, 0, tmp_path / "cheap", QUICK | {"env.cost": "cheap"})
    assert outcome(tmp_path / "again") == outcome(tmp_path / "slow") != outcome(tmp_path / "cheap")


def test_naming_a_replay_says_that_it_is_safe_unless_it_is_hardware(tmp_path):
    named = QUICK | {"exploration.returning": True}
    icm.train(lambda: Watched(0.005), 4000, 0, tmp_path, named)
    assert load_settings(tmp_path / "config.yaml").env.cost == "dear" and summary(tmp_path)["other_steps"]["walks"]
    with pytest.raises(icm.InputError, match="hardware forbids the replays"):
        load_settings(values=named | {"env.cost": "hardware"})


def test_copies_of_hardware_are_not_probed_for_a_shared_world(tmp_path, caplog):
    settings = SMALL | {"env.cost": "hardware", "env.num_envs": 2}
    assert icm.train(habits.SharedByClass, 128, 0, tmp_path, settings).step == 128
    assert "gets a process of its own" in caplog.text
