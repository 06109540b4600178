"""Held actions: in training, and in each way of using an agent."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import icm
from icm.agents.export import export_onnx
from icm.envs.stepping.routes import Trace
from icm.experience.returns import held_actions
from icm.learners.planning import step_change
from icm.saving.folder import read_summary
from tests.support import ENGINES, SMALL, trainer_for


class Sled(gym.Env):
    """A step keeps `inertia` of its speed. It notes each episode's actions."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Box(-1, 1, (1,))

    def __init__(self, inertia=0.99, length=400, seen=None):
        self.inertia, self.length, self.seen = inertia, length, [] if seen is None else seen

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.speed = self.np_random.normal(size=1).astype(np.float32)
        self.seen.append([])
        return self.speed, {}

    def step(self, action):
        self.seen[-1].append(float(action[0]))
        self.speed = self.inertia * self.speed + action
        return self.speed, -abs(float(self.speed[0])), False, len(self.seen[-1]) == self.length, {}


@pytest.mark.parametrize("engine", ENGINES)
def test_training_holds_from_each_start_and_counts_every_step(tmp_path, engine):
    seen = []
    settings = SMALL | {"policy.action_repeat": 3, "policy.log_std": -3, "curiosity.kind": "none", "engine": engine}
    agent = icm.train(lambda: Sled(length=10, seen=seen), 256, 0, tmp_path, settings)
    assert agent.step == sum(map(len, seen)) == 256
    for actions in filter(lambda actions: len(actions) == 10, seen):
        assert (np.flatnonzero(np.diff(actions)) + 1).tolist() == [3, 6, 9]


@pytest.mark.parametrize("engine", ENGINES)
def test_ppo_takes_the_probability_of_the_action_that_was_taken(engine):
    settings = SMALL | {"policy.action_repeat": 4, "ppo.lr": 0, "curiosity.kind": "none", "engine": engine}
    with trainer_for(Sled, settings) as trainer:
        trainer.update()
        assert trainer.update().metrics["ppo/approx_kl"] == pytest.approx(0, abs=1e-6)
        assert trainer.storage.fields.held.flatten()[:8].tolist() == [False, True, True, True] * 2


class Levers(gym.Env):
    """At each third step, the lever that was last pulled is locked."""

    observation_space, action_space = spaces.Box(-9, 9, (2,)), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.mask = 0, np.ones(3, bool)
        return self.np_random.normal(size=2).astype(np.float32), {"action_mask": self.mask}

    def step(self, action):
        assert self.mask[action], "a masked action was held"
        self.steps += 1
        self.mask = (np.arange(3) != action) | bool(self.steps % 3)
        obs = self.np_random.normal(size=2).astype(np.float32)
        return obs, float(action), False, self.steps == 14, {"action_mask": self.mask}


@pytest.mark.parametrize(("task", "memory"), [(Levers, "none"), (lambda: Sled(0.5, 14), "gru")])
def test_act_predict_and_onnx_hold_alike(tmp_path, task, memory):
    settings = {"policy.action_repeat": 4, "policy.memory": memory, "rollout.num_steps": 896}
    icm.train(
        task,
        2600 if task is Levers else 64,
        0,
        tmp_path / "run",
        settings | ({} if task is Levers else SMALL | {"engine": "torch"}),
    )
    agent, env = icm.load(tmp_path / "run"), task()
    export_onnx(agent, task is Levers, tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    state = None
    for seed in range(2):
        (obs, info), taken = env.reset(seed=seed), []
        kept = np.zeros((1, session.get_inputs()[-1].shape[1]), np.float32)
        agent.reset()
        for step in range(14):
            mask = info.get("action_mask")
            taken.append(agent.act(obs, action_mask=mask))
            predicted, state = agent.predict(obs, state, [step == 0], action_masks=mask)
            inputs = {"obs": obs[None], "memory": kept} | ({} if mask is None else {"action_mask": mask[None]})
            exported, kept = session.run(None, inputs)
            assert np.allclose([predicted, exported[0]], taken[-1], atol=1e-5)
            obs, *_, info = env.step(taken[-1])
        changes = (np.flatnonzero(np.diff(np.ravel(taken))) + 1).tolist()
        assert changes == [3, 6, 9, 12] if task is Levers else changes == [4, 8, 12]


def test_steps_stand_for_their_mean_value_and_only_for_a_choice_that_was_kept():
    class Both(Sled):
        action_space = spaces.Tuple([spaces.Discrete(2), spaces.Box(-1, 1, (1,))])

    with trainer_for(Both, {}) as trainer:
        actions = np.array([[0, 0.2], [1, 0.4], [1, 5], [1, -0.6]], np.float32)
        trainer.team.store(Trace(0, 0, actions, {"vector": np.zeros((5, 1))}, None, np.zeros(4), None), "walks")
    held, is_held = held_actions(trainer.experience, np.arange(4), 2)
    assert is_held.tolist() == [False, True, True, True]
    assert held[1:] == pytest.approx(np.array([[1, 0.7], [1, 0.2], [1, -0.6]]))


@pytest.mark.parametrize("kept", [0, 0.5, 0.98])
def test_the_change_of_a_step_in_any_units(kept):
    rng, values = np.random.default_rng(0), np.zeros((20_000, 3))
    for step in range(1, len(values)):
        values[step, :2] = kept * values[step - 1, :2] + rng.normal(size=2) * [1e-6, 1e6]
    assert step_change(values, np.ones(len(values), bool)) == pytest.approx(np.sqrt(2 - 2 * kept), rel=0.1)


@pytest.mark.parametrize(
    ("kwargs", "settings", "repeat", "horizon"),
    [
        ({}, {}, 4, 20),
        ({"inertia": 0}, {}, 1, 50),
        ({"length": 30}, {}, 1, 10),
        ({}, {"policy.action_repeat": 1, "rollout.gamma": 0.5}, 1, 2),
    ],
)
def test_what_auto_comes_to(tmp_path, kwargs, settings, repeat, horizon):
    icm.train(Sled, 2048, 0, tmp_path, {"env.kwargs": kwargs, "replay.ratio": 4} | settings)
    plan = read_summary(tmp_path)["plan"]
    assert plan["action_repeat"] == icm.load(tmp_path)._policy.action_repeat == repeat
    assert 1 / (1 - plan["gamma"] ** repeat) == pytest.approx(horizon)


@pytest.mark.parametrize("signal", [spaces.Discrete(2), spaces.Box(0, 1, ())])
def test_nothing_is_held_beside_a_signal_that_is_new_at_each_step(tmp_path, signal):
    def signalled():
        env = Sled()
        space = spaces.Tuple([spaces.Box(-np.inf, np.inf, (9,)), signal])
        return gym.wrappers.TransformObservation(env, lambda speed: (speed.repeat(9), env.np_random.integers(2)), space)

    assert icm.train(signalled, 2048, 0, tmp_path, {"replay.ratio": 4})._policy.action_repeat == 1


def test_a_resume_keeps_the_plan_but_for_what_was_edited(tmp_path):
    icm.train(Sled, 2048, 0, tmp_path, {"replay.ratio": 4})
    config = tmp_path / "config.yaml"
    config.write_text(config.read_text().replace("gamma: auto", "gamma: 0.5").replace("ratio: 4.0", "ratio: 2.0"))
    icm.resume(tmp_path, 2049)
    plan = read_summary(tmp_path)["plan"]
    assert (plan["action_repeat"], plan["gamma"], plan["ratio"]) == (4, 0.5, 2)
