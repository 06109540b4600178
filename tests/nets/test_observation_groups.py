import math

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

import icm
from icm import InputError
from icm.curiosity.transitions import Transitions
from icm.envs.spaces.observations import FrameStack, ObservationLayout
from icm.nets.estimator import sinkhorn, swapped_loss
from icm.nets.views import View
from tests.rover import ESTIMATOR, GROUPS, ROVER, Rover
from tests.support import SMALL, cli, trainer_for

MOVING = SMALL | {"ppo.lr": 0.02}
SETUPS = {"groups": GROUPS, "estimator": ESTIMATOR, "memory": ESTIMATOR | {"policy.memory": "gru"}}


@pytest.mark.parametrize("newest", [False, True])
def test_a_view_equals_packing_its_keys_alone(newest):
    picture = spaces.Box(0, 255, (6, 6, 3), np.uint8)
    space = spaces.Dict(a=Rover().observation_space, b=spaces.Box(0, 1, (3,)), near=picture, far=picture)
    whole = ObservationLayout(space, frames=3)
    view = View(whole, ["a.secret", "b", "near"], "keys", newest)
    stacks = {layout: FrameStack(layout.frames) for layout in (whole, view.layout)}
    for obs in [space.sample() for _ in range(4)]:
        packed, wanted = (stack.push(layout.pack(obs)) for layout, stack in stacks.items())
    chosen = view({name: torch.from_numpy(part)[None] for name, part in packed.items()})
    np.testing.assert_equal({name: part[0].numpy() for name, part in chosen.items()}, wanted)
    assert [leaf.name for leaf in view.layout.leaves] == ["a.secret.velocity", "a.secret.surface", "b", "near"]


@pytest.mark.parametrize("setup", SETUPS)
def test_a_privileged_key_changes_values_and_never_an_action(setup):
    with trainer_for(ROVER, MOVING | SETUPS[setup]) as trainer:
        trainer.update()
        fields, layout, results = trainer.storage.fields, trainer.policy.spaces.observations, []
        secret = View(layout, ["secret"], "keys")
        trainer.collector.collect(1)
        for _ in range(2):
            act = trainer.ppo.engine.actor.begin(np.random.default_rng(0))
            for step in range(64):
                act(step)
            trainer.ppo.compute_returns()
            results.append((fields.action.clone(), fields.value_preds.clone()))
            fields.obs["vector"][..., secret.vector] += 1
            fields.obs["codes"][..., secret.codes] ^= 1
    (actions, values), (other_actions, other_values) = results
    assert torch.equal(actions, other_actions) and actions.std() > 0.01
    assert (values != other_values).all()


@pytest.mark.parametrize("setup", SETUPS)
def test_acting_and_export_need_only_the_actors_keys(tmp_path, setup):
    agent = icm.train(ROVER, 128, 0, tmp_path, MOVING | SETUPS[setup] | {"policy.distribution": "beta"})
    public = {"position": np.float32([0.4]), "gear": 1}
    action = agent.act(public)
    agent.reset()
    np.testing.assert_array_equal(agent.act(public | {"secret": {"velocity": np.nan}}), action)

    assert cli("export", tmp_path, "--onnx", tmp_path / "policy.onnx").exit_code == 0
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    frames = [] if setup == "groups" else [3]
    inputs = {f"obs.{key}": np.broadcast_to(value, (1, *frames, *np.shape(value))) for key, value in public.items()}
    inputs |= {"memory": np.zeros((1, 64), np.float32)} if setup == "memory" else {}
    assert {end.name for end in session.get_inputs()} == set(inputs)
    np.testing.assert_allclose(session.run(None, inputs)[0][0], action, atol=1e-4)


@pytest.mark.parametrize("episodic", ["first_visit", "elliptical"])
def test_curiosity_reads_only_its_keys(episodic):
    with trainer_for(ROVER, {"curiosity": {"keys": "gear", "episodic": episodic}}) as trainer:
        trainer.collector.collect(0)
        curiosity, pairs = trainer.curiosity, Transitions(*trainer.storage.icm_tuple())
        starts = trainer.storage.fields.masks[:-1, :, 0].numpy() == 0
        before, _ = curiosity.novelty(pairs, starts, curiosity.new_episodes(1))
        pairs.next_obs["vector"].normal_()
        assert torch.equal(curiosity.novelty(pairs, starts, curiosity.new_episodes(1))[0], before)
        pairs.next_obs["codes"].zero_()
        assert not torch.equal(curiosity.novelty(pairs, starts, curiosity.new_episodes(1))[0], before)


def test_the_storage_keeps_the_true_next_privileged_observation():
    with trainer_for(ROVER, GROUPS) as trainer:
        trainer.collector.collect(0)
        obs, next_obs, action = trainer.storage.icm_tuple()
        assert trainer.storage.final_obs
    push = 0.02 * 3 * action[:, 0].clamp(-1, 1)
    torch.testing.assert_close(next_obs["vector"][:, 1], obs["vector"][:, 1] + push)


def test_sinkhorn_spreads_rows_over_the_prototypes():
    # exp(scores) = [[3, 1], [1, 1]]. Columns to 1: [[3/4, 1/2], [1/4, 1/2]]. Rows to 1: [[3/5, 2/5], [1/3, 2/3]].
    scores = torch.tensor([[math.log(3), 0], [0, 0]])
    torch.testing.assert_close(sinkhorn(scores, 1, epsilon=1), torch.tensor([[3 / 5, 2 / 5], [1 / 3, 2 / 3]]))
    collapsed = torch.tensor([[1.0, -1.0]]).expand(6, 2)
    torch.testing.assert_close(sinkhorn(collapsed, 3), torch.full((6, 2), 0.5))


def test_the_swapped_loss_predicts_the_other_sides_assignment():
    first, temperature = torch.eye(2), 1 / math.log(3)  # assignments are 0 or 1, and predictions 1/4 or 3/4
    assert float(swapped_loss(first, first, temperature, 3)) == pytest.approx(-math.log(3 / 4))
    assert float(swapped_loss(first, 1 - first, temperature, 3)) == pytest.approx(-math.log(1 / 4))


def test_the_estimator_learns_velocity_from_positions():
    settings = ESTIMATOR | {"ppo.epochs": 8, "ppo": {"lr": 0.01, "lr_schedule": "constant"}, "rollout.num_steps": 256}
    with trainer_for(ROVER, settings) as trainer:
        first, *_, last = [trainer.update().metrics for _ in range(8)]
    assert last["estimator/error"] < 0.3 < first["estimator/error"]  # an episode's first frame cannot tell
    assert last["estimator/latent_loss"] < min(first["estimator/latent_loss"], math.log(32))


def test_ppo_does_not_train_the_estimator():
    with trainer_for(ROVER, ESTIMATOR) as trainer:
        trainer.ppo.extra_losses.clear()
        estimator, actor = trainer.policy.estimator, trainer.policy.actor
        before = [torch.nn.utils.parameters_to_vector(part.parameters()) for part in (estimator, actor)]
        trainer.update()
        after = [torch.nn.utils.parameters_to_vector(part.parameters()) for part in (estimator, actor)]
    torch.testing.assert_close(after[0], before[0], atol=1e-9, rtol=0)
    assert (after[1] - before[1]).abs().max() > 1e-4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policy.actor_keys": ["positon"]}, "policy.actor_keys: .* no part 'positon'. Did you mean 'position'"),
        ({"curiosity.keys": ["x"]}, "curiosity.keys: .*Its parts are: position, gear"),
        ({"policy.critic_keys": "gear", "env.obs_kinds.gear": "ignore"}, "leaves out 'gear'"),
        (ESTIMATOR | {"env.frame_stack": 1}, "set env.frame_stack"),
        (ESTIMATOR | {"estimator": {"keys": "secret"}}, "'secret.surface' is read as categories"),
        (ESTIMATOR | {"policy.actor_keys": []}, "the actor reads 'secret.velocity' itself"),
        (GROUPS | {"engine": "compiled"}, "only part of the observation"),
    ],
)
def test_wrong_keys_are_named(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        icm.train(ROVER, 64, 0, tmp_path / "run", SMALL | settings)
    assert not (tmp_path / "run").exists()


def test_check_says_who_reads_what():
    output = cli("check", "--env", ROVER, "--set", "policy.actor_keys=position", "--set", "curiosity.keys=gear").stdout
    assert "read by actor and critic" in output and "read by critic and curiosity" in output


def test_weights_are_not_carried_over_to_other_keys_of_the_same_size(tmp_path):
    icm.train(ROVER, 64, 0, tmp_path / "first", SMALL | {"policy.actor_keys": "position"})
    other = {"policy.actor_keys": "secret.velocity", "init_from": tmp_path / "first"}
    with pytest.raises(InputError, match=r"need policy.actor_keys=\[position\]"):
        icm.train(ROVER, 64, 0, tmp_path / "second", SMALL | other)


def test_the_parts_of_a_tuple_go_by_number():
    with trainer_for("Blackjack-v1", {"policy.actor_keys": [0, 2]}) as trainer:
        assert [leaf.name for leaf in trainer.policy.actor_view.layout.leaves] == ["0", "2"]
