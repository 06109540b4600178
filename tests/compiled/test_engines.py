"""The compiled kernels, held to torch's autograd."""

import shutil

import gymnasium as gym
import numba
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import example, given
from hypothesis import strategies as st

from icm import InputError
from icm.compiled.dense import tanh_in_place
from icm.compiled.jit import source_key
from icm.compiled.matmul import matmul, transpose
from icm.compiled.one_hot import usual_positions
from icm.config.settings import PPOSettings
from icm.learners.cloning import Cloning
from icm.ppo.learning_rate import LearningRateSchedule
from icm.ppo.torch_actor import TorchActor
from icm.ppo.torch_updater import TorchUpdater
from icm.rollout.updates import PPO_FIGURES
from tests.support import ROOT, trainer_for
from tests.tiny_envs import Masked, Sampled

VECTOR = spaces.Box(-5, 5, (5,))
MIXED = spaces.Dict(a=VECTOR, b=spaces.MultiDiscrete([3, 4]), c=spaces.MultiBinary(3))
GRID = spaces.Dict(cells=spaces.MultiDiscrete([4] * 12), more=VECTOR)


def mostly_ones(obs):
    return obs | {"cells": np.where(obs["cells"] == 3, np.arange(12) % 4, 1)}


TASKS = {
    "categorical": lambda: Sampled(VECTOR, spaces.Discrete(3)),
    "gaussian": lambda: Sampled(VECTOR, spaces.Box(-1, 2, (8,))),
    "segments": lambda: Sampled(spaces.Discrete(90), spaces.MultiDiscrete([2, 5, 1, 3])),
    "mixture": lambda: Sampled(MIXED, spaces.Tuple([spaces.Box(0, 1, (2,)), spaces.MultiBinary(2)])),
    "masked": Masked,
    "grid": lambda: gym.wrappers.TransformObservation(Sampled(GRID, spaces.Discrete(3)), mostly_ones, GRID),
}
VARIANTS = {
    "plain": {"policy.hidden": [64, 64]},
    "odd sizes": {
        "policy.hidden": [19, 3, 37],
        "ppo.value_clip": 0.1,
        "ppo.entropy_coef": 0.3,
        "ppo.clip": 0.03,
        "env.num_envs": 3,
    },
    "absent zeros": {"policy.zero_is_absent": True, "ppo.clip": 0.03},
    "linear": {"policy.hidden": [], "ppo.max_grad_norm": None, "ppo.clip": 0.05},
}


def unsettle(trainer, amount):
    weights = trainer.ppo.optimizer.weights
    weights += amount * torch.randn(len(weights), generator=torch.Generator().manual_seed(1))


def collected(trainer):
    """A rollout from weights that have since moved, so that both clips bind in some rows."""
    trainer.update()
    unsettle(trainer, 0.1)
    rollout = trainer.collector.collect(1)
    trainer.storage.fields.rewards.copy_(trainer.storage.fields.extrinsic)
    trainer.ppo.compute_returns()
    for extra in trainer.ppo.extra_losses:
        extra.prepare(rollout)
    unsettle(trainer, 0.04)
    return torch.randn(trainer.storage.num_rows, 1, generator=torch.Generator().manual_seed(2))


def update_with(engine, optimizer, advantages):
    """Gradient, Adam's moments, the change of weights and the figures, leaving the optimizer as it was."""
    buffers = (optimizer.weights, optimizer.mean, optimizer.square)
    before, steps = [buffer.clone() for buffer in buffers], optimizer.steps
    torch.manual_seed(3)
    figures = engine.update(advantages, LearningRateSchedule(PPOSettings(lr=1e-3)))
    figures = torch.tensor([figures.pop(name) for name in PPO_FIGURES] + [figures[name] for name in sorted(figures)])
    result = optimizer.gradient.clone(), optimizer.mean.clone(), optimizer.square.sqrt(), optimizer.weights - before[0]
    for buffer, old in zip(buffers, before, strict=True):
        buffer.copy_(old)
    optimizer.steps = steps
    return *result, figures


def both_engines(trainer):
    return trainer.ppo.engine.updater, TorchUpdater(
        trainer.policy, trainer.ppo.optimizer, trainer.storage, trainer.settings.ppo, trainer.ppo.extra_losses
    )


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("task", TASKS)
def test_losses_and_gradients_match_autograd(task, variant):
    one_step = {"engine": "compiled", "ppo.epochs": 1, "ppo.mini_batch_num": 1, "ppo.max_grad_norm": None}
    with trainer_for(TASKS[task], VARIANTS[variant] | one_step) as trainer:
        advantages = collected(trainer)
        ours, reference = (update_with(engine, trainer.ppo.optimizer, advantages) for engine in both_engines(trainer))
    assert reference[-1][4] > 0, "no ratio was clipped, so the clip is not tested"
    torch.testing.assert_close(ours[0], reference[0], rtol=1e-3, atol=2e-5 * reference[0].abs().max())
    torch.testing.assert_close(ours[-1], reference[-1], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("frames", [1, 2])
def test_convolutions_match_autograd_and_act_as_torch_does(frames):
    space = spaces.Dict(
        map=spaces.MultiDiscrete(np.broadcast_to([5, 3], (7, 8, 2))), more=VECTOR, way=spaces.Discrete(4)
    )
    settings = {"engine": "compiled", "policy.grid_convolutions": True, "env.frame_stack": frames, "env.num_envs": 2}
    settings |= {"ppo.max_grad_norm": None}
    with trainer_for(
        lambda: Sampled(space, spaces.Discrete(3)), settings | {"ppo.epochs": 1, "ppo.mini_batch_num": 1}
    ) as trainer:
        advantages = collected(trainer)
        ours, reference = (update_with(engine, trainer.ppo.optimizer, advantages) for engine in both_engines(trainer))
        trainer.storage.after_update()
        trainer.collector.collect(2)
    torch.testing.assert_close(ours[0], reference[0], rtol=1e-3, atol=2e-5 * reference[0].abs().max())
    policy, batch = trainer.policy, trainer.storage.batch(advantages)
    outputs = policy.actor(*policy.features(batch.obs, batch.memory)[0])
    log_probs = policy.distribution.log_prob_and_entropy(outputs, None, batch.action)[0]
    torch.testing.assert_close(batch.old_log_prob, log_probs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("task", ["mixture", "masked", "grid"])
def test_a_whole_update_with_uneven_minibatches_matches(task, variant):
    with trainer_for(TASKS[task], VARIANTS[variant] | {"engine": "compiled", "ppo.mini_batch_num": 5}) as trainer:
        advantages = collected(trainer)
        ours, reference = (update_with(engine, trainer.ppo.optimizer, advantages) for engine in both_engines(trainer))
    for compiled, autograd in zip(ours[1:], reference[1:], strict=True):
        torch.testing.assert_close(compiled, autograd, rtol=2e-3, atol=2e-3 * autograd.abs().max())


def with_everything(continuous_prior, **policy):
    """A prior on every dimension and a memory. Each other mixture of these would compile anew."""
    priors = [{"reason": "truncated", "dims": [0, 1], **continuous_prior}]
    priors.append({"reason": "truncated", "dims": [2], "probs": [0.9, 0.1]})
    settings = {"curiosity.value_head": True}
    settings |= {"guidance.priors": priors, "guidance.steps": 3, "guidance.weight": 0.5, "policy.sequence_length": 3}
    return VARIANTS["odd sizes"] | settings | {f"policy.{name}": value for name, value in policy.items()}


GAUSSIAN_PRIOR, BETA_PRIOR = {"mean": 0.8, "std": 0.2}, {"alpha": 3, "beta": 1.5}
FULL_VARIANTS = {
    "gru": with_everything(GAUSSIAN_PRIOR, memory="gru", memory_size=11, zero_is_absent=True),
    "lstm": with_everything(GAUSSIAN_PRIOR, memory="lstm", memory_size=16, previous_action=True, hidden=[]),
    "beta": with_everything(BETA_PRIOR, memory="gru", previous_action=True, distribution="beta"),
}


@pytest.mark.parametrize("minibatches", [1, 5])
@pytest.mark.parametrize("variant", FULL_VARIANTS)
def test_memories_betas_and_extra_losses_match_autograd(variant, minibatches):
    settings = {"engine": "compiled", "ppo.epochs": 1, "ppo.mini_batch_num": minibatches, "ppo.max_grad_norm": None}
    with trainer_for(TASKS["mixture"], FULL_VARIANTS[variant] | settings) as trainer:
        advantages = collected(trainer)
        ours, reference = (update_with(engine, trainer.ppo.optimizer, advantages) for engine in both_engines(trainer))
    assert len(reference[-1]) == len(PPO_FIGURES) + 1 and reference[-1][-1] > 0
    torch.testing.assert_close(ours[0], reference[0], rtol=1e-3, atol=2e-5 * reference[0].abs().max())
    torch.testing.assert_close(ours[-1], reference[-1], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("variant", FULL_VARIANTS)
def test_cloning_and_deterministic_play_match_with_a_memory(variant):
    with trainer_for(TASKS["mixture"], FULL_VARIANTS[variant] | {"engine": "compiled"}) as trainer:
        collected(trainer)
    policy, optimizer = trainer.policy, trainer.ppo.optimizer
    batch = trainer.storage.batch(torch.zeros(trainer.storage.num_steps, trainer.storage.num_envs))
    steps = {name: getattr(batch, name) for name in ("obs", "allowed", "memory", "action")}
    actors = (trainer.ppo.engine.actor.episode(), TorchActor(policy, trainer.storage).episode())
    for row in range(5):
        obs = {name: part[row].numpy() for name, part in steps["obs"].items()}
        np.testing.assert_allclose(*(decide(obs, None) for decide in actors), atol=1e-5)
    results = []
    for compiled in (True, False):
        cloning = Cloning(policy, optimizer, None, compiled)
        results.append((torch.tensor(cloning.learn_steps(steps, np.arange(9) * 2, 0.0)), cloning.optimizer.mean))
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize(
    ("task", "settings"),
    [*((task, VARIANTS["odd sizes"]) for task in TASKS), *(("mixture", full) for full in FULL_VARIANTS.values())],
)
def test_the_same_noise_gives_the_same_actions(task, settings):
    with trainer_for(TASKS[task], settings | {"engine": "compiled"}) as trainer:
        collected(trainer)
        fields, results = trainer.storage.fields, []
        for actor in (trainer.ppo.engine.actor, TorchActor(trainer.policy, trainer.storage)):
            fields.action.fill_(torch.nan)
            fields.action_log_probs.fill_(torch.nan)
            act = actor.begin(np.random.default_rng(0))
            for step in range(64):
                act(step)
            actor.finish()
            results.append((fields.action.clone(), fields.action_log_probs.clone(), fields.memory.clone()))
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


call_transpose = numba.njit(lambda out, source, rows, columns: transpose(out, source, rows, columns))
call_matmul = numba.njit(lambda out, a, b, start, shape, steps: matmul(out, a, b, start, shape, steps))


@example(1, 5, 128, False)
@given(st.integers(0, 9), st.integers(0, 9), st.integers(1, 70), st.booleans())
def test_matmul_matches_numpy_and_writes_nothing_else(rows, depth, columns, transposed):
    rng = np.random.default_rng(0)
    a, b, start = (rng.standard_normal(shape, np.float32) for shape in ((rows, depth), (depth, columns), columns))
    out = np.full(rows * columns + 300, 7, np.float32)
    stored, steps = (a.T.ravel(), (1, rows, 0)) if transposed else (a.ravel(), (depth, 1, 0))
    call_matmul(out, stored, b.ravel(), start, (rows, depth, columns), steps)
    np.testing.assert_allclose(out[:-300], (a @ b + start).ravel(), atol=1e-5)
    call_matmul(out, stored, b.ravel(), out, (rows, depth, columns), (*steps[:2], 1))
    np.testing.assert_allclose(out[:-300], (2 * a @ b + start).ravel(), atol=2e-5)
    assert (out[-300:] == 7).all()


@pytest.mark.parametrize(("rows", "columns"), [(8, 8), (16, 40), (3, 8), (9, 1)])
def test_transpose_matches_numpy(rows, columns):
    source, out = np.arange(rows * columns, dtype=np.float32), np.full(rows * columns + 9, -1, np.float32)
    call_transpose(out, source, rows, columns)
    assert out.tolist() == [*source.reshape(rows, columns).T.flat, *[-1] * 9]


def test_tanh_is_close_everywhere_and_keeps_nan():
    exact = np.append(np.linspace(-30, 30, 10_001), [np.inf, np.nan])
    values = exact.astype(np.float32)
    numba.njit(lambda array: tanh_in_place(array))(values)
    np.testing.assert_allclose(values, np.tanh(exact), atol=2e-6)


def test_the_cache_key_follows_a_called_function_in_another_file(tmp_path):
    package = shutil.copytree(ROOT / "icm", tmp_path / "icm")
    assert source_key(package) == source_key()
    with (package / "compiled" / "matmul.py").open("a") as file:
        file.write("# edited\n")
    assert source_key(package) != source_key()


def test_auto_says_why_it_uses_torch_and_compiled_refuses(caplog):
    wide = {"policy.memory": "gru", "policy.memory_size": 129}
    with trainer_for("CartPole-v1", wide) as trainer:
        assert trainer.ppo.engine.name == "torch"
    assert caplog.messages == ["Using the torch engine, because the memory has more than 128 units."]
    with (
        pytest.raises(InputError, match="memory"),
        trainer_for("CartPole-v1", wide | {"engine": "compiled"}),
    ):
        pass


def test_a_grid_is_read_as_exceptions_to_its_commonest_values():
    counts, firsts = np.full(8, 3), np.arange(0, 24, 3)
    mostly_twos = np.array([[2] * 8, [2] * 8, [0, 1] * 4]) + firsts
    assert usual_positions(mostly_twos, counts).tolist() == np.repeat(firsts + 2, 3).tolist()
    all_different = np.array([[0] * 8, [1] * 8, [2] * 8]) + firsts
    assert len(usual_positions(all_different, counts)) == 0
