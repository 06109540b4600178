"""Breaking loops: the rule, when the judge tries it, and each way of using an agent that does it."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

import icm
from icm.agents.export import export_onnx
from icm.nets.dense import Features
from icm.nets.distributions import RULED_OUT
from icm.nets.loops import MARKS, WINDOW, break_loops
from tests.learners.test_judge import Scripted, sure, winner
from tests.support import ENGINES, SMALL, trainer_for


def chosen(log_probs, *observations):
    """Each observation is a number, or a list of the positions of its categories."""
    log_probs, taken = torch.tensor([log_probs]).float(), []
    history = torch.zeros(1, WINDOW * (MARKS + log_probs.shape[1]))
    for obs in observations:
        seen = torch.tensor([obs])
        present = Features(torch.zeros(1, 0), seen) if isinstance(obs, list) else Features(seen[None].float())
        choices, history = break_loops(present, log_probs, history)
        taken.append(choices[0].tolist())
    return np.squeeze(taken).tolist()


def test_a_lead_outlasts_as_many_repeats_as_the_formula_says():
    # 3 log 3 = 3.3 and 3 log 4 = 4.2, so a lead of 4 lasts for three tries.
    assert chosen([[0, -4]], *[0] * 5) == [0, 0, 0, 1, 0]
    assert chosen([[0, -15]], *[0] * 2 * WINDOW) == [0] * 2 * WINDOW


def test_only_the_same_observation_counts_and_only_lately():
    others = [step / 100 for step in range(1, WINDOW + 1)]
    assert chosen([[0, -1]], 0, *others[1:], 0) == [0] * WINDOW + [1]
    assert chosen([[0, -1]], 0, *others, 0) == [0] * (WINDOW + 2)
    squares = [[x, 11 + y] for x in range(11) for y in range(11)]
    assert chosen([[0, -1]], *squares, squares[7]) == [0] * 121 + [1]


def test_masks_hold_and_every_combination_gets_its_turn():
    assert set(chosen([[0, RULED_OUT, -1]], *[0] * 50)) == {0, 2}
    assert chosen([[0, -0.1]] * 2, *[0] * 4) == [[0, 0], [1, 0], [0, 1], [1, 1]]


class Lock(gym.Env):
    """It looks the same until both keys have been pressed, so no fixed choice opens it."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.pressed = []
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.pressed.append(int(action))
        is_open = len(set(self.pressed)) == 2
        return np.ones(1, np.float32), float(is_open), is_open, len(self.pressed) == 12, {"is_success": is_open}


class Button(Lock):
    def step(self, action):
        return np.ones(1, np.float32), float(action), True, False, {}


@pytest.fixture(scope="module")
def lock_run(tmp_path_factory):
    return icm.train(Lock, 8000, 0, tmp_path_factory.mktemp("lock"), {"policy.memory": "none"}).folder


def test_act_predict_evaluate_and_onnx_all_open_the_lock(lock_run, tmp_path):
    agent, env, state = icm.load(lock_run), Lock(), None
    assert icm.evaluate(agent, 3, env=Lock).returns == [1, 1, 1]
    export_onnx(agent, False, tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    for _ in range(2):
        obs, kept, taken = env.reset()[0], np.zeros((1, session.get_inputs()[-1].shape[1]), np.float32), []
        agent.reset()
        for step in range(12):
            taken.append(agent.act(obs))
            predicted, state = agent.predict(obs, state, [step == 0])
            exported, kept = session.run(None, {"obs": obs[None], "memory": kept})
            assert predicted == exported[0] == taken[-1]
        assert set(taken) == {0, 1}


class TimedLock(Lock):
    """It shows the time left, and a grid that never changes."""

    observation_space = spaces.Dict(time=spaces.Box(0, 12, (1,)), grid=spaces.Box(0, 3, (5, 5), np.uint8))

    def reset(self, *, seed=None, options=None):
        return super().reset() and self.show(), {}

    def step(self, action):
        _, *rest = super().step(action)
        return self.show(), *rest

    def show(self):
        return {"time": np.array([12 - len(self.pressed)], np.float32), "grid": np.eye(5, dtype=np.uint8)}


class Doors(gym.Env):
    """Each room has one door of three that works, and nothing shows which. So no action steers the room's number."""

    observation_space, action_space = spaces.Box(0, 24, (2,)), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.doors, self.state = self.np_random.integers(3, size=25), np.zeros(2, np.float32)
        return self.state.copy(), {}

    def step(self, action):
        self.state += action == self.doors[int(self.state[0])], 1
        return self.state.copy(), 0.0, False, bool(self.state[1] == 24), {}


def test_where_nothing_is_steered_only_the_clock_is_ignored():
    with trainer_for(Doors, {"rollout.num_steps": 1600}) as trainer:
        trainer.update()
    assert 1 not in trainer.policy.marked.get("vector", [1])


@pytest.mark.parametrize("convolves", [False, True])
def test_a_clock_hides_no_repeat(tmp_path, convolves):
    settings = {"rollout.num_steps": 1600, "policy.grid_convolutions": convolves, "ppo.lr": 0}
    with trainer_for(TimedLock, settings) as trainer:
        trainer.update()
        agent, decide = trainer.agent(), trainer.agent_player.actor.episode(None, True)
    policy = agent._policy
    assert policy.marked == {"vector": [], "codes": list(range(25))}
    policy.breaks_loops, policy.actor[-1].bias.data[:] = True, torch.tensor([0.0, -3.7])
    agent.reset()
    export_onnx(agent, False, tmp_path / "policy.onnx")
    session, grid = onnxruntime.InferenceSession(tmp_path / "policy.onnx"), np.eye(5, dtype=np.uint8)
    kept = np.zeros((1, session.get_inputs()[-1].shape[1]), np.float32)
    for step, expected in enumerate([0, 0, 0, 1, 0]):
        time = np.array([12 - step], np.float32)
        exported, kept = session.run(None, {"obs.time": time[None], "obs.grid": grid[None], "memory": kept})
        tried = decide({"vector": time, "codes": grid.ravel()}, None)
        assert agent.act({"time": time, "grid": grid}) == exported[0] == tried[0] == expected


@pytest.mark.parametrize(
    ("task", "settings"), [(Button, {}), (Lock, {"policy.break_loops": False}), (Lock, {"curiosity.kind": "none"})]
)
def test_an_agent_keeps_no_state_where_that_earns_nothing_or_is_not_allowed(tmp_path, lock_run, task, settings):
    agent = icm.train(task, 8000, 0, tmp_path, settings | {"init_from": str(lock_run)})
    assert agent.predict(np.ones(1))[1] is None


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("memory", ["none", "gru"])
def test_trials_play_as_the_agent_does(engine, memory):
    with trainer_for(Lock, SMALL | {"engine": engine, "policy.memory": memory}) as trainer:
        decide, agent = trainer.agent_player.actor.episode(None, True), trainer.agent()
        agent._policy.breaks_loops = True
        agent.reset()
        tried = [int(decide({"vector": np.ones(1, np.float32)}, None)[0]) for _ in range(40)]
    assert tried == [agent.act([1]) for _ in range(40)] and set(tried) == {0, 1}


@pytest.mark.parametrize(
    ("plain", "breaking", "both", "expected"),
    [
        ([], [], False, [False, True]),
        ([1], [], True, [False]),
        ([0], [], True, [False, True]),
        ([0], [], False, [True]),
        ([0.5], [0.9], False, [True]),
        ([0.5], [0.5], False, [False]),
    ],
)
def test_it_is_tried_where_the_likeliest_actions_lag_behind_sampled_ones(plain, breaking, both, expected):
    with trainer_for(Lock, {}) as trainer:
        player = trainer.team.curious
    for scores, values in (
        (player.scores, [1]),
        (player.trial_scores, plain),
        (player.loop_breaker.trial_scores, breaking),
    ):
        for value in values:
            scores.add(0, (value, 0))
    assert [entrant.breaks_loops for entrant in player.entrants(0, both)] == expected


@pytest.mark.parametrize(("gain", "best"), [(0.15, "plain"), (1, "breaker")])
def test_it_must_win_by_a_clear_margin(gain, best):
    signs = iter([1, -1] * 100)  # so the standard error is 0.1 after 100 rounds
    breaker = Scripted("breaker", lambda seed: (gain + next(signs), False))
    breaker.breaks_loops = True
    assert winner([breaker, Scripted("plain", sure(0))]) == best
