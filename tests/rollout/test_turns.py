"""Halves of the copies that take turns, as they do beside a GPU."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import icm
from icm.errors import EnvError, InputError
from icm.system.nested import on_host
from tests.support import SMALL, summary, trainer_for
from tests.tensor_simulator import Corridors
from tests.tiny_envs import Sampled


def cartpoles():
    return gym.make_vec("CartPole-v1", 3, vectorization_mode="vector_entry_point")


CAMERA = partial(Sampled, spaces.Box(0, 255, (14, 14), np.uint8), spaces.Discrete(3))
WORKERS = {"env.subprocesses": True, "env.num_envs": 5, "env.workers": 3}
CASES = {
    "two simulators that spend steps on resets": (cartpoles, {"env.num_envs": 6, "policy.memory": "gru"}),
    "two simulators of tensors": (partial(Corridors, "cpu"), {"env.num_envs": 32, "rollout.num_steps": 16}),
    "workers, with stacked pictures": (CAMERA, WORKERS | {"env.frame_stack": 3}),
    "workers, with held actions": ("CartPole-v1", WORKERS | {"policy.action_repeat": 3}),
}


@pytest.mark.parametrize("case", CASES)
def test_turns_collect_what_stepping_together_does(case):
    env, settings = CASES[case]
    collected = []
    for takes_turns in (True, False):
        with trainer_for(env, settings | {"engine": "torch"}) as trainer:
            trainer.collector.takes_turns = takes_turns
            rollout = trainer.collect()
            collected.append((on_host(vars(rollout.fields)), on_host(rollout.next_obs), list(rollout.endings)))
            assert rollout.endings
    torch.testing.assert_close(*collected)


def test_a_guest_may_ask_any_worker_while_the_other_half_steps():
    answers = []

    class Asking:
        def take_turn(self, finished, course):
            answers.extend(trainer.envs.call_one(index, "name") for index in (0, 4))

        def keep(self, trace):
            pass

    with trainer_for("CartPole-v1", WORKERS | {"engine": "torch"}) as trainer:
        trainer.collector.takes_turns, trainer.collector.guest = True, Asking()
        trainer.collect()
    assert set(answers) == {"CartPole-v1"}


def test_two_simulators_play_different_episodes():
    with trainer_for(cartpoles, {"env.num_envs": 6}) as trainer:
        for seed in (None, 0):
            assert len({obs["vector"].tobytes() for obs, _ in trainer.envs.call("start", seed)}) == 6


def test_a_run_on_two_simulators_has_a_team_and_resumes(tmp_path):
    settings = {"env.num_envs": 6, "rollout.num_steps": 64, "curiosity.episodic": "auto", "replay.ratio": 4}
    icm.train(cartpoles, 6000, 0, tmp_path, SMALL | settings)
    assert summary(tmp_path)["other_steps"]["replay"] > 0
    assert icm.resume(tmp_path, 8000, env=cartpoles).step >= 8000


def test_one_simulator_cannot_be_both_halves():
    same = cartpoles()
    with pytest.raises(InputError, match="same environment twice"):
        icm.train(lambda: same, settings={"env.num_envs": 6})


def test_a_fault_in_one_half_names_its_step():
    settings = {"env.num_envs": 32, "engine": "torch"}
    with trainer_for(partial(Corridors, "cpu", spoiled_at=3), settings) as trainer:
        trainer.collector.takes_turns = True
        with pytest.raises(EnvError, match=r"At step 96.*'place' is not finite"):
            trainer.collect()
