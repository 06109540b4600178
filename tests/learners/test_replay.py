"""The replay critic: the kernels against autograd, and both against values that are known."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import icm
from icm.envs.stepping.routes import Route
from icm.learners.planning import make_plan
from icm.learners.replay_steps import Pace
from tests.compiled.test_engines import TASKS
from tests.exploration.tasks import Yard
from tests.support import ENGINES, SMALL, trainer_for
from tests.tiny_envs import Sampled


def after_six_steps(task, engine, settings):
    with trainer_for(task, {"engine": engine.replace("compiled", "auto"), "replay.ratio": 0.001} | settings) as trainer:
        rollout = trainer.collect()
        for trace in rollout.traces(0, *trainer.envs.call_one(0, "position")):
            trainer.team.store(trace, "curious")
        replay, rng = trainer.team.replay, np.random.default_rng(0)
        replay.begin(make_plan(trainer.settings, trainer.policy, trainer.experience, 100), rng)
        batches = replay._batches(6, replay.plan, rng)._replace(returns=rng.normal(size=(6, 128)))
    trainer.policy.normalizer.update(rollout.obs)
    steps = replay._steps
    assert type(steps).__name__.lower() == f"{engine}steps"
    for tower in (steps.critic.tower, steps.target.tower, steps.policy.actor):
        tower[-1].weight.data.add_(torch.from_numpy(rng.normal(0, 0.2, tower[-1].weight.shape)).float())
    before = steps.target_weights.clone()
    squares = steps(batches, (-0.5, 0.5), Pace(1e-3, replay.plan.target_rate, caution=0.3))
    return torch.tensor(squares), steps.critic_optimizer.mean, steps.optimizer.mean, steps.target_weights - before


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        *((task, {"policy.hidden": [19, 64]}) for task in TASKS.values()),
        (TASKS["mixture"], {"policy.hidden": []}),
        (Yard, {"policy.action_repeat": 2}),
        (Yard, {"policy.actor_keys": ["desired_goal", "observation"], "policy.critic_keys": ["achieved_goal"]}),
    ],
)
def test_the_kernels_match_autograd(task, settings):
    ours, reference = (after_six_steps(task, engine, settings) for engine in ENGINES)
    for got, wanted in zip(ours, reference, strict=True):
        assert wanted.any()
        torch.testing.assert_close(got, wanted, rtol=0.01, atol=0.01 * float(wanted.abs().max()))


class Fork(gym.Env):
    """Two steps. The first pays nothing. Then lever 0 pays 100, and lever 1 pays 300 or -300 by a coin."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        if self.place == 0:
            self.place = 1
            return 1, 0.0, False, False, {}
        return 1, float(self.np_random.choice([300, -300])) if action else 100.0, True, False, {}


def test_the_critic_learns_the_tasks_own_values():
    with trainer_for(Fork, {"rollout.num_steps": 2048, "rollout.gamma": 0.5, "total_steps": 8000}) as trainer:
        while not trainer.finished:
            trainer.update()
    replay = trainer.team.replay
    critic = replay._steps.target
    outputs = critic(critic.encoder({"codes": torch.tensor([[0], [1]])}), torch.zeros(2, 0)).detach()
    values = (outputs[:, :1] + outputs[:, 1:]) * replay.figures()["replay/unit"]
    assert values.flatten().tolist()[:3] == pytest.approx([50, 50, 100], abs=10)
    assert values[1, 1] == pytest.approx(0, abs=60)


def test_a_lucky_route_that_is_replayed_does_not_flatter_a_gamble():
    with trainer_for(Fork, {}) as trainer:
        episodes = partial(trainer.envs.call_one, 0, "follow")
        traces = [episodes(Route(seed, np.ones((2, 1), np.float32))) for seed in range(200)]
    lucky = next(trace for trace in traces if trace.rewards[-1] > 0)
    for trace in [*(trace._replace(replayed=False) for trace in traces), *[lucky] * 600]:
        trainer.team.store(trace, "walks")
    drawn = trainer.experience.draw_steps(20_000, np.random.default_rng(0))
    fair = np.mean([trace.rewards for trace in traces])
    assert trainer.experience.steps.take("reward", drawn).mean() == pytest.approx(fair, abs=8)  # and not near 112


class Wage(Sampled):
    """Two steps, of which the first pays the `wage`. The second pays 0 or 100 by a coin."""

    def __init__(self, wage):
        super().__init__(spaces.Discrete(2), spaces.Box(-1, 1, (1,)))
        self.wage = wage

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.is_last = False
        return 0, {}

    def step(self, action):
        is_last, self.is_last = self.is_last, True
        return 1, float(self.np_random.choice([0, 100]) if is_last else self.wage), is_last, False, {}


@pytest.mark.parametrize(("wage", "value"), [(0, 50), (1, 35)])
def test_a_body_that_is_paid_until_it_falls_has_a_cautious_critic(wage, value):
    """At 35, the pulls are equal: 1.3 * 35 = 0.7 * 65."""
    with trainer_for(partial(Wage, wage), {"rollout.num_steps": 4096, "replay.ratio": 32}) as trainer:
        trainer.update()
    replay = trainer.team.replay
    replay.catch_up()
    critic = replay._steps.target
    values = critic(critic.encoder({"codes": torch.ones(9, 1, dtype=int)}), torch.linspace(-1, 1, 9)[:, None])
    assert float(values.detach().mean()) * replay.figures()["replay/unit"] == pytest.approx(value, abs=7)


class Dial(Sampled):
    """A lever, of which the last is masked, and a dial. The best is lever 1 with the dial at 0.6."""

    def __init__(self):
        super().__init__(spaces.Discrete(1), spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (1,))]))

    def action_masks(self):
        return [1, 1, 0]

    def step(self, action):
        lever, (dial,) = action
        assert lever != 2, "a masked action was taken"
        return 0, float(lever - (dial - 0.6 * (2 * lever - 1)) ** 2), True, False, {}


def test_the_policy_follows_the_critic_in_a_mixed_masked_action():
    with trainer_for(Dial, {"rollout.num_steps": 1024, "policy.hidden": [32, 32], "total_steps": 6000}) as trainer:
        while not trainer.finished:
            trainer.update()
    decide = trainer.team.replay.player.actor.episode()
    assert decide({"codes": np.zeros(1, np.uint8)}, np.array([True, True, False])) == pytest.approx([1, 0.6], abs=0.15)


def test_a_named_ratio_runs_in_torch_on_pictures_and_is_refused_with_a_memory(tmp_path):
    class Lamp(Sampled):
        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, float(action), *rest

    def lamp():
        return Lamp(spaces.Box(0, 255, (8, 8, 1), np.uint8), spaces.Discrete(2))

    with trainer_for(lamp, {"replay.ratio": 4, "policy.image_features": 8, "rollout.num_steps": 1536}) as trainer:
        assert trainer.update().metrics["replay/loss"] > 0
    with pytest.raises(icm.InputError, match="cannot teach a policy with a memory"):
        icm.train(Fork, 64, 0, tmp_path, SMALL | {"replay.ratio": 8, "policy.memory": "gru"})


def test_a_body_plays_the_running_mean_of_the_weights_that_it_learns():
    with trainer_for("Pendulum-v1", {"rollout.num_steps": 2048, "replay.ratio": 8}) as trainer:
        trainer.update()
    replay = trainer.team.replay
    replay._steps.critic_optimizer.steps = 10**6
    before, plan = replay._weights.clone(), replay.plan._replace(averaged_updates=100 / np.log(4 / 3))
    played = replay._learn_from(replay._batches(100, plan, np.random.default_rng(0)), plan, replay._rewards())
    latest = replay._steps.optimizer.weights
    assert not torch.equal(latest, before)
    torch.testing.assert_close(played, 0.75 * before + 0.25 * latest)
