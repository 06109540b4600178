import pytest
import torch
from torch import tensor

import icm.storage
from storage import RolloutStorage
from tests.support import trainer_for


def insert(storage, obs, reward=0.0, mask=1.0, value=0.0, **more):
    step = storage.step
    storage.insert(
        tensor([[obs]]), tensor(step), tensor([-step / 10]), tensor([[value]]), tensor(reward), tensor(mask), **more
    )


def two_episodes():
    """0 -> 1 -> 2, which ends the episode; then 10 -> 11."""
    storage = RolloutStorage(3, 1, 1)
    storage.reset(tensor([0.0]))
    insert(storage, 1.0)
    insert(storage, 2.0, mask=0.0)
    storage.reset(tensor([10.0]))
    insert(storage, 11.0)
    return storage


def test_training_uses_the_class_that_the_checkout_exports():
    with trainer_for("CartPole-v1") as trainer:
        assert type(trainer.storage) is RolloutStorage is icm.storage.RolloutStorage


@pytest.mark.parametrize(("obs_shape", "obs"), [(4, (6, 4)), ((4,), (6, 4)), ((1, 3), (6, 1, 3))])
def test_shapes(obs_shape, obs):
    storage = RolloutStorage(5, 1, obs_shape)
    assert storage.obs.shape == obs
    assert storage.value_preds.shape == storage.returns.shape == storage.masks.shape == (6, 1)
    assert storage.rewards.shape == storage.action.shape == storage.action_log_probs.shape == (5, 1)


def test_no_pair_spans_a_reset():
    storage = two_episodes()
    obs, next_obs, action = storage.icm_tuple()
    assert obs.tolist() == [[0], [1], [10]]
    assert next_obs.tolist() == [[1], [2], [11]]
    assert action.tolist() == [[0], [1], [2]]
    assert storage.masks.flatten().tolist() == [0, 1, 0, 1]
    assert storage.terminated.flatten().tolist() == [False, True, False]


def test_a_second_reset_keeps_the_first_final_observation():
    storage = RolloutStorage(1, 1, 1)
    insert(storage, 5.0, mask=0.0)
    storage.reset(tensor([10.0]))
    storage.reset(tensor([20.0]))
    assert storage.icm_tuple()[1].tolist() == [[5]]


def test_a_full_storage_and_a_wrong_shape_say_so():
    with pytest.raises(IndexError, match="full"):
        insert(two_episodes(), 0.0)
    with pytest.raises(ValueError, match=r"obs has shape \(3,\)"):
        RolloutStorage(2, 1, 4).reset(torch.zeros(3))
    with pytest.raises(ValueError, match="mini_batch_num must be between 1 and"):
        RolloutStorage(2, 3, 4)


@pytest.mark.parametrize(("options", "bonus"), [({}, [1, -1, 0.25]), ({"bonus_clip": 2}, [2, -2, 0.25])])
def test_the_bonus_is_clipped_added_and_still_readable(options, bonus):
    storage = RolloutStorage(3, 1, 1, **options)
    for _ in range(3):
        insert(storage, 0.0, reward=10.0)
    given = tensor([[5.0], [-5.0], [0.25]], requires_grad=True)
    storage.update_reward(given)
    assert storage.rewards.flatten().tolist() == [10 + value for value in bonus]
    assert (storage.bonus.flatten().tolist(), storage.extrinsic.flatten().tolist()) == (bonus, [10] * 3)
    assert given[0] == 5
    assert not storage.rewards.requires_grad


@pytest.mark.parametrize("use_gae", [True, False])
@pytest.mark.parametrize(("truncated", "target"), [(True, 10), (False, 1)])
def test_only_a_truncation_bootstraps(use_gae, truncated, target):
    storage = RolloutStorage(2, 1, 1)
    insert(storage, 0.0, reward=1.0, mask=0.0, value=3.0, truncated=truncated)
    insert(storage, 0.0, reward=50.0, value=70.0)
    storage.compute_returns(tensor([100.0]), use_gae, 0.9, 0.95, final_values=tensor([[10.0], [torch.nan]]))
    assert storage.returns[:-1].flatten().tolist() == pytest.approx([target, 140])


def test_a_truncation_without_final_values_is_refused():
    storage = RolloutStorage(1, 1, 1)
    insert(storage, 0.0, mask=0.0, truncated=True)
    with pytest.raises(ValueError, match="final_values"):
        storage.compute_returns(tensor(0.0), True, 0.9, 0.9)


@pytest.mark.parametrize("mask", [0.0, 1.0])
def test_after_update_carries_the_last_mask_and_forgets_endings(mask):
    storage = RolloutStorage(2, 1, 1)
    insert(storage, 1.0, mask=0.0, truncated=True)
    storage.reset(tensor([7.0]))
    insert(storage, 8.0, mask=mask)
    storage.after_update(tensor([9.0]))
    assert (storage.step, storage.obs[0].item(), storage.masks[0].item()) == (0, 9, mask)
    insert(storage, 10.0)
    assert storage.icm_tuple()[1][0] == 10
    assert not storage.truncated.any()


def test_minibatches_shuffle_drop_nothing_and_keep_rows_together():
    torch.manual_seed(0)
    storage = RolloutStorage(65, 2, 1)
    for step in range(65):
        insert(storage, step + 1.0, value=2.0 * step)
    storage.returns = 3.0 * torch.arange(66.0)
    batches = list(storage.feed_forward_generator(4.0 * torch.arange(65.0)[:, None]))
    assert [len(batch[0]) for batch in batches] == [32, 32, 1]
    obs, next_obs, action, value, returns, masks, log_prob, advantage = map(torch.cat, zip(*batches, strict=True))
    assert sorted(obs.flatten().tolist()) == list(range(65)) != obs.flatten().tolist()
    for column, expected in zip(
        (next_obs, action.float(), value, returns, masks, log_prob, advantage),
        (obs + 1, obs, 2 * obs, 3 * obs, torch.ones(65, 1), -obs / 10, 4 * obs),
        strict=True,
    ):
        torch.testing.assert_close(column, expected)


def test_several_envs_share_the_generator_and_reset_apart():
    storage = RolloutStorage(2, 2, 1, num_envs=2)
    storage.reset(tensor([0.0, 10.0]))
    storage.insert(tensor([1.0, 11.0]), *torch.zeros(4, 2), tensor([1.0, 0.0]))
    storage.reset(tensor([20.0]), env=1)
    storage.insert(tensor([2.0, 21.0]), *torch.zeros(4, 2), torch.ones(2))
    batches = list(storage.feed_forward_generator(torch.zeros(4, 1)))
    pairs = {(a.item(), b.item()) for batch in batches for a, b in zip(batch[0], batch[1], strict=True)}
    assert (len(batches), pairs) == (2, {(0, 1), (1, 2), (10, 11), (20, 21)})


def test_sequences_stay_within_one_env_and_one_episode():
    storage = RolloutStorage(5, 2, 1, num_envs=2)
    storage.masks[2, 1] = 0
    found = []
    for rows, lengths in storage.minibatch_sequences(3):
        found += [part.tolist() for part in tensor(rows).split(lengths)]
    assert sorted(found) == [[0, 2, 4], [1, 3], [5, 7, 9], [6, 8]]


def test_to_moves_every_tensor():
    storage = two_episodes().to("meta")
    tensors = [*storage.fields.obs.values(), *list(vars(storage.fields).values())[1:], storage.final_obs[1]["obs"]]
    assert {item.device.type for item in tensors} == {"meta"}
