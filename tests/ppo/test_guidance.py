import math

import numpy as np
import pytest
import torch
from gymnasium import spaces

import icm
from icm import InputError
from icm.ppo.extra_loss import Minibatch
from icm.ppo.guidance import last_steps
from tests.rover import ROVER
from tests.support import SMALL, cli, trainer_for
from tests.tiny_envs import Counter


class Crashing(Counter):
    """Episodes of 4 steps, with nothing to earn. The odd ones end in a crash."""

    def __init__(self):
        super().__init__(length=4, reward=0.0)
        self.action_space = spaces.Dict(push=spaces.Box(0, 10, (2,)), turn=spaces.Discrete(2))

    def step(self, action):
        *result, _ = super().step(action)
        return *result, {"end_reason": "hit a wall" if len(self.seeds) % 2 else "arrived"}


def test_last_steps_stay_within_their_episode_and_env():
    masks = np.array([[1, 1, 0, 1, 1, 1, 1, 0], [0, 1, 1, 1, 0, 0, 1, 1]]).T
    marked = last_steps(masks, {1 * 2: 0, 6 * 2: 1, 4 * 2 + 1: 2}, steps=3)
    assert marked.T.tolist() == [[0, 0, -1, -1, 1, 1, 1, -1], [-1, -1, -1, -1, 2, -1, -1, -1]]


@pytest.mark.parametrize(
    ("form", "prior", "kl"),
    [
        # The policy is N(5, 5^2) in the environment's units; or Beta(2, 2); and even between the turns.
        ("gaussian", {"dims": 1, "mean": 0, "std": 10}, math.log(2) + 50 / 200 - 0.5),
        ("beta", {"dims": [0, 1], "alpha": 1, "beta": 1}, 2 * (math.log(6) - 5 / 3)),
        ("gaussian", {"dims": 2, "probs": [3, 1]}, 0.5 * math.log(4 / 3)),
    ],
)
def test_the_loss_by_hand(form, prior, kl):
    guidance = {"priors": {"hit a wall": prior}, "steps": 3, "weight": 0.5}
    with trainer_for(Crashing, {"guidance": guidance, "policy.distribution": form}) as trainer:
        rollout = trainer.collector.collect(0)
        (loss,) = trainer.ppo.extra_losses
        assert loss.prepare(rollout) == {"guidance/share_of_steps": 3 / 8}
    rest = [0.0] * 2 if form == "gaussian" else [math.log(math.e - 1)] * 4
    outputs = torch.tensor([[0.0, 0.0, *rest]] * 8, requires_grad=True)
    term, _ = loss(Minibatch(list(range(8)), None, None, outputs, None))
    assert term.item() == pytest.approx(0.5 * 3 / 8 * kl, rel=1e-4)
    term.backward()
    if prior["dims"] == 1:
        assert outputs.grad.any(0).tolist() == [False, False, False, True]
    assert outputs.grad.any(1).tolist() == [False, True, True, True, False, False, False, False]


def test_the_policy_moves_to_the_prior(tmp_path):
    priors = {"hit a wall": [{"dims": 1, "mean": 9, "std": 5}, {"dims": 2, "probs": [0.1, 0.9]}]}
    settings = {"guidance": {"priors": priors, "weight": 100}, "ppo.lr": 0.01, "curiosity.kind": "none"}
    action = icm.train(Crashing, 1024, 0, tmp_path, SMALL | settings | {"ppo.normalize_advantage": False}).act([3.0])
    assert action["turn"] == 1 and action["push"][1] == pytest.approx(9, abs=0.7)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"dims": 2, "mean": 0, "std": 1}, "dimension 2 does not exist"),
        ({"alpha": 1, "beta": 2}, "is gaussian in the policy, so its prior needs `mean` and `std`"),
        ({"mean": 0}, r"'crash' gives \['mean'\]"),
        ({"mean": 0, "std": 0}, "a prior's `std` must be a number, above 0"),
        ({"mean": 0, "sd": 1}, "a prior has no `sd`"),
        ({"probs": [1, 0]}, "KL infinite"),
        ([{"mean": 0, "std": 1}] * 2, "two priors"),
    ],
)
def test_a_prior_that_does_not_fit_is_refused(tmp_path, prior, message):
    with pytest.raises(InputError, match=message):
        icm.train(ROVER, 64, 0, tmp_path, SMALL | {"guidance.priors": {"crash": prior}})


def test_check_refuses_such_a_prior_too():
    flags = ["--set", "policy.distribution=beta", "--set", "guidance.priors={crash: {mean: 0, std: 1}}"]
    assert "needs `alpha` and `beta`" in cli("check", "--env", ROVER, *flags).stderr


@pytest.mark.parametrize(("reason", "warnings"), [("Arrived", 1), ("arrived", 0)])
def test_a_reason_that_never_occurs_is_pointed_out(caplog, reason, warnings):
    settings = {"guidance.priors": {reason: {"dims": 2, "probs": [1, 1]}}, "rollout.num_steps": 800}
    with trainer_for(Crashing, settings) as trainer:
        trainer.update()
        trainer.update()
    assert caplog.text.count("The reasons so far: hit_a_wall, arrived.") == warnings
