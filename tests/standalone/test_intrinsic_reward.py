import io

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

import icm
from icm.envs.spaces.actions import ActionLayout
from icm.envs.spaces.batches import decode_actions, encode_actions, pack_observations
from icm.envs.spaces.observations import ObservationLayout
from tests.support import ROOT

LINE, TWO = spaces.Box(-100, 100, (1,)), spaces.Discrete(2)
NESTED = spaces.Dict(
    camera=spaces.Box(0, 255, (16, 17, 3), np.uint8),
    cell=spaces.Discrete(5, start=-2),
    rest=spaces.Tuple([spaces.Box(-1, 1, (2, 2)), spaces.MultiBinary(3)]),
)
MIXED = spaces.Dict(gear=spaces.MultiDiscrete([2, 4], start=[1, -1]), push=spaces.Box(2, 5, (2,)))


def sampled(space, count):
    space.seed(count)
    items = [space.sample() for _ in range(count)]
    return items, concatenate(space, items, create_empty_array(space, count))


def over_time(batch, steps, convert=np.asarray):
    if isinstance(batch, dict):
        return {key: over_time(part, steps, convert) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(over_time(part, steps, convert) for part in batch)
    return convert(batch.reshape(steps, -1, *batch.shape[1:]))


def walk(steps, seed, envs=2):
    """Episodes of 20 steps to the left and right along a line."""
    actions = np.random.default_rng(seed).integers(2, size=(steps // 20, 20, envs))
    after = (2 * actions - 1).cumsum(1).reshape(steps, envs, 1).astype(np.float32)
    actions = actions.reshape(steps, envs)
    is_first = np.tile((np.arange(steps) % 20 == 0)[:, None], envs)
    return after - (2 * actions - 1)[..., None], actions, after, is_first


def test_a_batch_is_packed_as_its_items_are():
    layout, (items, batch) = ObservationLayout(NESTED), sampled(NESTED, 6)
    for name, part in pack_observations(layout, over_time(batch, 3), (3, 2)).items():
        expected = np.array([layout.pack(item)[name] for item in items])
        assert part.dtype == expected.dtype and (part == expected).all()
    actions, batch = ActionLayout(MIXED), sampled(MIXED, 6)[1]
    again = decode_actions(actions, encode_actions(actions, batch, (6,)))
    assert (again["gear"] == batch["gear"]).all() and np.allclose(again["push"], batch["push"])


def test_any_space_gives_the_same_bonus_from_numpy_and_from_torch():
    bonuses = []
    for convert in (np.asarray, torch.from_numpy):
        obs, actions = (over_time(sampled(space, 12)[1], 6, convert) for space in (NESTED, MIXED))
        batch = obs, actions, over_time(sampled(NESTED, 12)[1], 6, lambda part, to=convert: to(part[::-1].copy()))
        curiosity, is_first = icm.IntrinsicReward(NESTED, MIXED, 2, settings={"clip": 0.03}), np.eye(6, 2)
        with torch.no_grad():
            assert curiosity.update(*batch, is_first)["curiosity/forward_loss"] > 0
        bonuses.append(curiosity.compute(*batch, convert(is_first)))
    assert isinstance(bonuses[0], np.ndarray) and bonuses[0].shape == (6, 2)
    assert torch.equal(torch.from_numpy(bonuses[0]), bonuses[1]) and bonuses[0].min() == pytest.approx(-0.03)


def test_a_place_pays_once_in_each_episode():
    places = np.array([0, 1, 0, 1, 2, 0, 1], np.float32)[:, None, None]
    before, after = places[[0, 1, 2, 3, 5]], places[[1, 2, 3, 4, 6]]
    curiosity = icm.IntrinsicReward(LINE, TWO, settings={"kind": "constant", "normalize": "none", "scale": 0.5})
    bonus = curiosity.compute(before, np.zeros((5, 1)), after, np.array([[1], [0], [0], [0], [1]]))
    assert bonus[:, 0].tolist() == [0.5, 0, 0, 0.5, 0.5]


def test_a_clock_does_not_make_every_step_new():
    clock = np.tile((np.arange(800) % 20)[:, None, None], (1, 2, 1))
    before, actions, after, is_first = walk(800, 0)
    timed = np.concatenate([before, clock], 2), actions, np.concatenate([after, clock + 1], 2), is_first
    settings = {"kind": "constant", "normalize": "none"}
    plain = icm.IntrinsicReward(LINE, TWO, 2, settings=settings).compute(before, actions, after, is_first)
    bonus = icm.IntrinsicReward(spaces.Box(-99, 99, (2,)), TWO, 2, settings=settings).compute(*timed)
    assert (bonus == plain).all() and 0.2 < (bonus > 0).mean() < 0.5


def test_the_bonus_follows_the_size_of_the_prize_and_fades_as_it_is_won():
    batch, sizes = walk(320, 0), []
    for rewards in (None, np.eye(320, 2) * 500, batch[3] * 500.0):
        curiosity = icm.IntrinsicReward(LINE, TWO, 2, settings={"clip": 1e3})
        sizes.append(curiosity.compute(*batch, rewards=rewards).std())
    assert sizes == pytest.approx([0.03, 15 * (1 - 2 / 30), 0], rel=1e-4)


@pytest.mark.parametrize("prize", [0.01, 500])
def test_the_bonus_is_the_same_in_any_units_of_reward(prize):
    usual, other = (
        icm.IntrinsicReward(LINE, TWO, 2).compute(*walk(320, 0), rewards=np.eye(320, 2) * size) for size in (1, prize)
    )
    assert other / prize == pytest.approx(usual, abs=1e-6)


def test_a_clip_that_was_set_holds_whatever_the_reward():
    curiosity = icm.IntrinsicReward(LINE, TWO, 2, settings={"clip": 1})
    assert abs(curiosity.compute(*walk(320, 0), rewards=np.eye(320, 2) * 500)).max() == 1


def test_noise_stays_out_of_cells_however_small_the_batches():
    """So a step that only draws new noise is no first visit, and earns the least."""
    curiosity, rng = icm.IntrinsicReward(spaces.MultiDiscrete([2, 8, 8, 8]), TWO), np.random.default_rng(0)
    for _ in range(70):
        actions = rng.integers(2, size=(150, 1))
        place = (actions == 0).cumsum(0) % 2
        after = np.concatenate([place[..., None], actions[..., None] * rng.integers(8, size=(150, 1, 3))], axis=2)
        before = np.concatenate([np.zeros_like(after[:1]), after[:-1]])
        bonus = curiosity.compute(before, actions, after, np.eye(150, 1))
    assert (bonus[actions == 1] == bonus.min()).all() and (bonus > bonus.min()).sum() == 1


def test_one_step_at_a_time_is_centred_on_earlier_ones():
    curiosity, batch = icm.IntrinsicReward(LINE, TWO, settings={"kind": "constant"}), walk(60, 0, envs=1)
    bonuses = [curiosity.compute(*(part[[step]] for part in batch)).item() for step in range(60)]
    assert min(bonuses) < 0 < max(bonuses)


@pytest.mark.parametrize("kind", ["icm", "rnd", "count", "none"])
@pytest.mark.parametrize("rounds", [1, 3])  # before and after the cells are found
def test_a_saved_state_goes_on_alike(kind, rounds):
    first, second = (icm.IntrinsicReward(LINE, TWO, 2, settings={"kind": kind}) for _ in range(2))
    for seed in range(rounds):
        first.compute(*walk(400, seed), rewards=np.eye(400, 2))
        first.update(*walk(400, seed))
    torch.save(first.state_dict(), file := io.BytesIO())
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    for seed in (8, 9):
        bonus = first.compute(*walk(400, seed))
        assert (bonus == second.compute(*walk(400, seed))).all() and bonus.any() == (kind != "none")
        assert first.update(*walk(400, seed)) == second.update(*walk(400, seed))


@pytest.mark.parametrize("place", [0, 1])  # before and after the cells were found
def test_a_state_of_release_8df4e6a_goes_on_alike(place):
    saved = torch.load(ROOT / "tests/saved_runs/format-2-bonuses.pt", weights_only=True)[place]
    small = {"hidden": [8], "feature_size": 4, "replay": 0}
    as_then, as_now = (icm.IntrinsicReward(LINE, TWO, 2, settings=small | more) for more in ({"measure": "error"}, {}))
    for curiosity in (as_then, as_now):
        curiosity.load_state_dict(saved["state"])
    assert as_then.compute(*walk(40, 8)) == pytest.approx(saved["next_bonus"].numpy(), abs=1e-5)
    assert as_now.compute(*walk(1040, 8)).std() == pytest.approx(0.03, rel=0.01)


def test_it_learns_and_leaves_the_callers_random_streams_alone():
    before = torch.get_rng_state(), np.random.get_state()[1].copy()
    curiosity = icm.IntrinsicReward(LINE, TWO, 2)
    losses = [curiosity.update(*walk(400, seed))["curiosity/inverse_loss"] for seed in range(12)]
    assert losses[-1] < 0.5 * losses[0]
    assert torch.equal(before[0], torch.get_rng_state()) and (before[1] == np.random.get_state()[1]).all()


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (0, np.zeros((20, 2, 3)), r"'obs' has shape \(20, 2, 3\), where \(20, 2, 1\) is needed"),
        (1, np.full((20, 2), 2), "holds 2, which is not one of its whole numbers from 0 to 1"),
        (2, np.full((20, 2, 1), np.nan), "'obs' is not finite"),
        (3, np.zeros((2, 20)), r"is_first has shape \(2, 20\), where \[steps, 2 environment"),
    ],
)
def test_a_bad_batch_is_refused_with_its_fault(place, value, message):
    batch = list(walk(20, 0))
    batch[place] = value
    with pytest.raises(icm.InputError, match=message):
        icm.IntrinsicReward(LINE, TWO, 2).compute(*batch)


def test_a_reset_observation_in_place_of_the_final_one_is_noticed(caplog):
    obs, actions, next_obs, is_first = walk(100, 0)
    curiosity = icm.IntrinsicReward(LINE, TWO, 2)
    curiosity.compute(obs, actions, next_obs, is_first)
    assert not caplog.text
    curiosity.compute(obs, actions, np.roll(obs, -1, axis=0), is_first)
    assert "Pass the final observation" in caplog.text


def test_bad_settings_and_states_are_refused_and_nothing_is_lost():
    with pytest.raises(icm.InputError, match="scale"):
        icm.IntrinsicReward(LINE, TWO, settings={"scael": 1})
    curiosity = icm.IntrinsicReward(LINE, TWO, 2)
    curiosity.update(*walk(40, 0))
    before = curiosity.state_dict()
    with pytest.raises(icm.InputError, match="is of icm on 3 environment"):
        curiosity.load_state_dict(icm.IntrinsicReward(LINE, TWO, 3).state_dict())
    with pytest.raises(icm.InputError, match="other settings"):
        curiosity.load_state_dict(icm.IntrinsicReward(LINE, TWO, 2, settings={"hidden": [5]}).state_dict())
    assert all(torch.equal(part, before["tensors"][name]) for name, part in curiosity.state_dict()["tensors"].items())
