import math

import numpy as np
import pytest
import torch
from gymnasium import spaces

import icm
from icm import InputError
from icm.config.settings import PPOSettings
from icm.envs.spaces.actions import ActionLayout
from icm.nets.continuous import Beta, Gaussian
from icm.nets.distributions import ActionDistribution
from icm.ppo.learning_rate import LearningRateSchedule, adapted_rate
from icm.ppo.noise_scale import NoiseScale, noise_and_signal
from tests.support import ENGINES, SMALL, outcome, rows, trainer_for
from tests.tiny_envs import Cue, Masked, Sampled


def pair(first, second):
    return torch.tensor([[float(first)]]), torch.tensor([[float(second)]])


def test_beta_by_hand():
    # Beta(2, 1) has the density 2u on [0, 1], and so (x + 1) / 2 on [-1, 1]. Its median is at u = sqrt(1/2).
    rising = Beta(*pair(2, 1))
    log_density, entropy = rising.log_prob_and_entropy(torch.tensor([[0.5]]))
    assert (float(log_density), float(entropy)) == pytest.approx((math.log(0.75), 0.5))
    assert float(rising.choose(None)) == pytest.approx(1 / 3)
    assert float(rising.choose(torch.zeros(1, 1))) == pytest.approx(2 * 0.5**0.5 - 1)
    assert float(rising.kl(pair(1, 1))) == pytest.approx(math.log(2) - 0.5)


def test_beta_samples_have_its_moments():
    noise = torch.randn(40_000, 1, generator=torch.Generator().manual_seed(0))
    samples = Beta(*pair(2, 6)).choose(noise)
    assert (float(samples.mean()), float(samples.var())) == pytest.approx((-0.5, 4 * 12 / (64 * 9)), abs=0.005)


@pytest.mark.parametrize("output", [-200.0, 0.0, 200.0])
def test_beta_is_finite_at_the_bounds(output):
    outputs = torch.tensor([[output, 0.0], [0.0, output]], requires_grad=True)
    beta = Beta.of_outputs(outputs)
    for values in (torch.ones(2, 1), -torch.ones(2, 1), beta.choose(None).detach()):
        log_density, entropy = beta.log_prob_and_entropy(values)
        (gradient,) = torch.autograd.grad(log_density.sum() + entropy, outputs, retain_graph=True)
        assert log_density.isfinite().all() and gradient.isfinite().all()
    with torch.no_grad():
        assert Beta.of_outputs(outputs).choose(torch.tensor([[9.0], [-9.0]])).abs().max() <= 1


def test_beta_learns_either_end_of_a_range(tmp_path):
    actions = spaces.Tuple([spaces.Box(10, 20, (1,)), spaces.Discrete(2)])

    def task():
        return Cue(spaces.Discrete(2), [0, 1], actions, lambda cue, action: (action[0][0] > 15) == cue == action[1])

    agent = icm.train(task, 1500, 0, tmp_path, SMALL | {"policy.distribution": "beta", "ppo.lr": 0.02})
    (low, first), (high, second) = agent.act(0), agent.act(1)
    assert 10 < low[0] < 14 and 16 < high[0] < 20 and (first, second) == (0, 1)


def test_beta_refuses_unbounded_actions(tmp_path):
    unbounded = lambda: Sampled(spaces.Discrete(2), spaces.Box(0, np.inf, (1,)))  # noqa: E731
    with pytest.raises(InputError, match="needs bounded actions"):
        icm.train(unbounded, 64, 0, tmp_path, SMALL | {"policy.distribution": "beta"})


def test_gaussian_kl_by_hand():
    assert float(Gaussian(*pair(0, 0)).kl(pair(1, math.log(2)))) == pytest.approx(math.log(2) + 2 / 8 - 0.5)


def test_the_recorded_distribution_outlives_the_weights():
    distribution = ActionDistribution(ActionLayout(spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (1,))])), 0.0)
    allowed = torch.tensor([[True, True, False]])
    old = distribution.record(torch.tensor([[0.0, 0, 5, 0]])).detach()
    distribution.log_std.data.fill_(math.log(2))
    new = distribution.record(torch.tensor([[math.log(3), 0, -5, 1]])).detach()
    kl = distribution.read(old, allowed).kl(distribution.read(new, allowed))
    assert kl[0].tolist() == pytest.approx([0.5 * math.log(4 / 3), math.log(2) - 0.25])


@pytest.mark.parametrize(("env", "form"), [("Pendulum-v1", "gaussian"), ("Pendulum-v1", "beta"), (Masked, "gaussian")])
def test_the_logged_kl_is_exact(env, form):
    settings = {"ppo": {"target_kl": 100, "lr": 0.01}, "policy.distribution": form, "rollout.num_steps": 2048}
    with trainer_for(env, settings) as trainer:
        trainer.update()
        rollout = trainer.collector.collect(1)
        trainer.ppo.compute_returns()
        logged = trainer.ppo.update(rollout, 1, 0)["ppo/kl"]
        batch, policy = trainer.storage.batch(trainer.storage.fields.bonus), trainer.policy
        outputs = policy.actor(*policy.features(batch.obs, batch.memory)[0]).detach()
        log_ratio = (
            policy.distribution.log_prob_and_entropy(outputs, batch.allowed, batch.action)[0].detach()
            - batch.old_log_prob
        )
    assert logged > 1e-4
    assert logged == pytest.approx(float((log_ratio.expm1() - log_ratio).mean()), rel=0.2)


@pytest.mark.parametrize(
    ("rate", "kl", "wanted"),
    [
        (3e-4, 0.021, 2e-4),
        (3e-4, 0.02, 3e-4),
        (3e-4, 0.005, 3e-4),
        (3e-4, 0.004, 4.5e-4),
        (1.2e-5, 1, 1e-5),
        (8e-3, 0, 1e-2),
    ],
)
def test_the_adaptive_rule(rate, kl, wanted):
    assert adapted_rate(rate, kl, 0.01) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("settings", "stops"),
    [
        ({"target_kl": 0.01}, True),
        ({"target_kl": 0.01, "early_stop": False}, False),
        ({"lr_schedule": "adaptive"}, False),
        ({"lr_schedule": "adaptive", "early_stop": True}, True),
    ],
)
def test_the_early_stop_is_at_one_and_a_half_targets(settings, stops):
    schedule = LearningRateSchedule(PPOSettings(**settings))
    assert (schedule.allows_step(0.0149), schedule.allows_step(0.0151)) == (True, not stops)


def test_an_update_stops_early_and_the_rate_adapts_at_each_minibatch():
    with trainer_for("CartPole-v1", {"ppo": {"target_kl": 1e-9, "lr": 0.01}}) as trainer:
        assert trainer.update().metrics["ppo/minibatches"] == trainer.ppo.optimizer.steps == 1
    with trainer_for("CartPole-v1", {"ppo": {"lr_schedule": "adaptive", "lr": 1e-5}}) as trainer:
        rates = [trainer.update().metrics["ppo/lr"] for _ in range(2)]
    assert rates == pytest.approx([1e-5 * 1.5**3, 1e-5 * 1.5**6])  # of 4 minibatches, the first has no KL yet


def test_noise_and_signal_by_hand():
    # Their mean is (3, 0). Noise: (10 * 9 + 30 * 1) / 1. Signal: 9 - 120 / 40.
    gradients = [(torch.tensor([0.0, 0]), 10), (torch.tensor([4.0, 0]), 30)]
    assert noise_and_signal(gradients) == pytest.approx((120, 6))
    assert NoiseScale().measure(gradients) == {"ppo/noise_scale": pytest.approx(20)}
    assert NoiseScale().measure([(torch.ones(1), 5), (-torch.ones(1), 5)]) == NoiseScale().measure(gradients[:1]) == {}


@pytest.mark.parametrize("engine", ENGINES)
def test_the_noise_scale_is_logged_and_changes_nothing(tmp_path, engine):
    def task():
        return Cue(spaces.Discrete(2), [0, 1])

    for on in (False, True):
        icm.train(task, 256, 0, tmp_path / str(on), SMALL | {"engine": engine, "ppo.noise_scale": on})
    assert outcome(tmp_path / "True") == outcome(tmp_path / "False")
    assert 0 < float(rows(tmp_path / "True" / "progress.csv")[-1]["ppo/noise_scale"]) < 64


def test_an_edited_rate_restarts_the_adaptive_one():
    saved = {"rate": 5e-3, "start": 1e-3}
    for start, wanted in ((1e-3, 5e-3), (1e-5, 1e-5)):
        schedule = LearningRateSchedule(PPOSettings(lr_schedule="adaptive", lr=start))
        schedule.load_state_dict(saved)
        assert schedule.rate == wanted
