"""Every kind of space is learned, not only stepped."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import icm
from icm import InputError
from icm.envs.spaces.actions import ActionLayout, BadMask
from icm.envs.spaces.observations import BadObservation, FrameStack, ObservationLayout
from icm.envs.spaces.trees import space_from_state, space_to_state
from tests.support import ENGINES, SMALL, trainer_for
from tests.tiny_envs import Cue, Masked, Sampled

QUICK = {"ppo.lr": 0.01, "ppo.epochs": 4, "ppo.lr_schedule": "constant", "policy.image_features": 16}


def learn(env, changes, updates):
    """The agent's actions for the two cues, and the engine that trained it."""
    with trainer_for(lambda: env, QUICK | changes) as trainer:
        for _ in range(updates):
            trainer.update()
        agent = trainer.agent()
        return [agent.act(obs) for obs in env.observations], trainer


def pictures(shape, dtype=np.uint8, high=255):
    """Equally bright, and different only in where the brightness is."""
    first = np.zeros(shape, dtype)
    first.flat[: first.size // 2] = high
    return spaces.Box(0, high, shape, dtype), [first, high - first]


FLAT_OBSERVATIONS = {
    "box near 1000": (spaces.Box(0, 2000, (1,)), [np.float32([1000]), np.float32([1000.5])]),
    "float64 from float32": (spaces.Box(-1, 1, (2, 2)), [np.eye(2), -np.eye(2)]),
    "whole numbers": (spaces.Box(-500, 500, (2,), np.int16), [np.int16([-400, 3]), np.int16([400, 3])]),
    "discrete": (spaces.Discrete(3, start=-1), [-1, 1]),
    "wide discrete": (spaces.Discrete(1000), [7, 999]),
    "multi-discrete": (
        spaces.MultiDiscrete([[2, 3], [4, 5]]),
        [np.array([[0, 2], [1, 4]]), np.array([[0, 2], [3, 4]])],
    ),
    "multi-binary": (spaces.MultiBinary([3, 2]), [np.eye(3, 2, dtype=np.int8), np.eye(3, 2, -1, dtype=np.int8)]),
    "category grid": (spaces.Box(0, 5, (2, 2), np.uint8), [np.full((2, 2), 2), np.full((2, 2), 3)]),
    "nested": (
        spaces.Dict(a=spaces.Box(0, 1, ()), b=spaces.Tuple([spaces.Text(5), spaces.Discrete(2)])),
        [{"a": np.float32(0.5), "b": ("go", cue)} for cue in (0, 1)],
    ),
}
# What is drawn, and the (channels, height, width) that must be found in it.
IMAGES = {
    "tiny": (pictures((7, 7, 3)), (3, 7, 7)),
    "small": (pictures((16, 16, 3)), (3, 16, 16)),
    "grey": (pictures((84, 84)), (1, 84, 84)),
    "channels first": (pictures((3, 64, 64)), (3, 64, 64)),
    "stacked": (pictures((2, 64, 64, 3)), (6, 64, 64)),
    "floats": (pictures((4, 32, 32), np.float32, 1), (4, 32, 32)),
}
ACTIONS = {
    "discrete": (spaces.Discrete(3, start=-1), lambda cue, a: a == 2 * cue - 1),
    "multi-discrete": (spaces.MultiDiscrete([[2, 3], [4, 5]]), lambda cue, a: a[0, 0] == cue and a[1, 0] == 3 - cue),
    "multi-binary": (spaces.MultiBinary([3, 2]), lambda cue, a: a[2, 1] == cue != a[0, 0]),
    "lopsided box": (
        spaces.Box(np.float32([10, -1]), np.float32([14, 0])),
        lambda cue, a: abs(a[0] - 11 - 2 * cue) < 0.9,
    ),
    "unbounded box": (spaces.Box(-np.inf, np.inf, (2,)), lambda cue, a: a[1] * (2 * cue - 1) > 1.2),
    "half-bounded box": (spaces.Box(5, np.inf, ()), lambda cue, a: a > 6.5 if cue else a < 5.5),
    "whole-number box": (spaces.Box(0, 4, (1,), np.int64), lambda cue, a: a[0] == 4 * cue),
    "mixture": (
        spaces.Dict(move=spaces.Box(-1, 1, (1,)), press=spaces.Tuple([spaces.Discrete(2), spaces.MultiBinary(2)])),
        lambda cue, a: a["press"][0] == cue and (a["move"][0] > 0) == cue,
    ),
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", FLAT_OBSERVATIONS)
def test_flat_observations_are_learned(name, engine):
    actions, trainer = learn(Cue(*FLAT_OBSERVATIONS[name]), {"engine": engine}, 8)
    assert actions == [0, 1]
    assert trainer.progress.mean_return > 0.8


@pytest.mark.parametrize("name", IMAGES)
def test_images_are_learned_and_stay_in_their_dtype(name):
    (space, observations), shape = IMAGES[name]
    actions, trainer = learn(Cue(space, observations), {"ppo.lr": 2e-3}, 7)
    stored = trainer.storage.fields.obs["image/obs"].numpy()
    assert (actions, stored.shape[2:], stored.dtype) == ([0, 1], shape, space.dtype)
    assert trainer.progress.mean_return > 0.7


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ACTIONS)
def test_actions_are_learned(name, engine):
    space, is_right = ACTIONS[name]
    actions, _ = learn(Cue(spaces.Discrete(2), [0, 1], space, is_right), {"engine": engine}, 20)
    assert [bool(is_right(cue, action)) for cue, action in enumerate(actions)] == [True, True]


@pytest.mark.parametrize("name", ["multi-discrete", "nested"])
def test_a_custom_encoder_is_learned(name):
    encoder = {"id": "tests.tiny_envs:DropoutEncoder", "kwargs": {"size": 8}}
    actions, trainer = learn(Cue(*FLAT_OBSERVATIONS[name]), {"policy.encoder": encoder}, 10)
    assert (actions, trainer.policy.encoder.width.total) == ([0, 1], 8)


@pytest.mark.parametrize("engine", ENGINES)
def test_masks_hold_in_acting_updating_and_evaluating(tmp_path, engine):
    updates = []
    frozen = SMALL | {"engine": engine, "ppo.lr": 0, "env.normalize_obs": False}
    agent = icm.train(Masked, 200, 0, tmp_path, frozen, callback=updates.append)  # the task asserts each action
    assert updates[-1].metrics["ppo/entropy"] == pytest.approx(np.log(2), abs=1e-3)
    assert updates[-1].metrics["ppo/approx_kl"] == pytest.approx(0, abs=1e-6)
    assert [icm.evaluate(agent, 5, stochastic=flag).mean_length for flag in (False, True)] == [6, 6]


@pytest.mark.parametrize(
    ("space", "mask", "flags"),
    [
        (spaces.Discrete(3), [0, 1, 0], "010"),
        (spaces.Discrete(3), np.zeros(3), "111"),
        (spaces.MultiDiscrete([2, 3]), (np.int8([0, 0]), np.int8([0, 1, 1])), "11011"),
        (spaces.MultiDiscrete([2, 3]), np.array([1, 0, 0, 1, 1], bool), "10011"),
        (spaces.MultiBinary(3), np.int8([0, 1, 2]), "100111"),
        (spaces.Tuple([spaces.Box(0, 1), spaces.Discrete(2), spaces.Discrete(2)]), (None, None, [0, 1]), "1101"),
        (spaces.Dict(a=spaces.Discrete(2), b=spaces.MultiBinary(1)), {"b": [0]}, "1110"),
    ],
)
def test_masks_in_each_convention(space, mask, flags):
    assert "".join(str(int(flag)) for flag in ActionLayout(space).read_mask(mask)) == flags


def test_what_does_not_fit_its_space_is_named():
    with pytest.raises(BadMask, match="2 entries for 3 choices"):
        ActionLayout(spaces.Discrete(3)).read_mask([1, 1])
    layout = ObservationLayout(spaces.Dict(cell=spaces.Discrete(3, start=-1), speed=spaces.Box(0, 1, (2,))))
    for obs, message in [
        ({"cell": 2, "speed": [0, 0]}, "'cell' holds 2, outside its range of -1 to 1"),
        ({"cell": -2, "speed": [0, 0]}, "'cell' holds -2"),
        ({"cell": 0, "speed": [0]}, r"'speed' has shape \(1,\)"),
        ({"cell": 0}, "'speed' is missing"),
    ]:
        with pytest.raises(BadObservation, match=message):
            layout.pack(obs)
    with pytest.raises(InputError, match="Nothing in the observation space"):
        ObservationLayout(spaces.Text(4))
    with pytest.raises(InputError, match="Did you mean 'speed'"):
        ObservationLayout(layout.space, {"sped": "flags"})
    with pytest.raises(InputError, match="is a Text space"):
        ActionLayout(spaces.Text(4))


def test_colour_becomes_the_first_axis_and_frames_stack_oldest_first():
    layout, stack = ObservationLayout(spaces.Box(0, 255, (8, 6, 3), np.uint8)), FrameStack(3)
    picture = np.arange(144, dtype=np.uint8).reshape(8, 6, 3)
    stack.push(layout.pack(picture))
    stacked = stack.push(layout.pack(picture + 1))["image/obs"]
    assert stacked[:, 1, 2].tolist() == [24, 25, 26, 24, 25, 26, 25, 26, 27]


def test_a_leaf_that_cannot_be_encoded_gets_one_line(caplog):
    space = spaces.Dict(note=spaces.Text(4), web=spaces.Graph(spaces.Discrete(2), None), x=spaces.Discrete(2))
    with trainer_for(
        lambda: Sampled(space, spaces.Discrete(2)), {"env.num_envs": 2, "env.subprocesses": True}
    ) as trainer:
        trainer.update()
    assert [line for line in caplog.messages if "left out" in line] == [
        "The observation's 'web' (Graph) cannot be encoded, and is left out.",
    ]


shapes = st.lists(st.integers(1, 3), max_size=3).map(tuple)
bounds = st.sampled_from([(-1, 1), (0.1, 0.3), (-np.inf, np.inf), (2, np.inf), (-np.inf, -3), (4, 4)])
leaf_spaces = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 5), start=st.integers(-3, 3)),
    st.lists(st.integers(1, 4), min_size=1, max_size=3).map(lambda n: spaces.MultiDiscrete(n, start=[-1] * len(n))),
    shapes.filter(len).map(spaces.MultiBinary),
    st.builds(
        lambda b, shape, dtype: spaces.Box(*b, shape, dtype), bounds, shapes, st.sampled_from(["f2", "f4", "f8"])
    ),
    st.builds(lambda shape, dtype: spaces.Box(1, 9, shape, dtype), shapes, st.sampled_from([np.uint8, np.int64])),
    st.builds(lambda shape: spaces.Box(0, 1, shape, np.bool_), shapes),
    st.just(spaces.Box(0, 255, (6, 5, 1), np.uint8)),
)
nested_spaces = st.recursive(
    leaf_spaces,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from(["z", "a", "b c"]), inner, min_size=1).map(
            lambda d: spaces.Dict(list(d.items()))
        )
    ),
    max_leaves=4,
)


@settings(max_examples=60)
@given(nested_spaces, nested_spaces, st.sampled_from(["auto", "torch"]), st.integers(1, 2), st.integers(1, 2))
def test_any_nested_spaces_train(observation_space, action_space, engine, frames, num_envs):
    changes = {"engine": engine, "rollout.num_steps": 8, "policy.log_std": 1, "env.frame_stack": frames}
    with trainer_for(lambda: Sampled(observation_space, action_space), changes | {"env.num_envs": num_envs}) as trainer:
        before = trainer.policy.sha256()
        trainer.update()
        assert trainer.policy.sha256() != before
        assert action_space.contains(trainer.agent().act(observation_space.sample()))


@given(nested_spaces)
def test_spaces_survive_being_saved(space):
    restored = space_from_state(space_to_state(space))
    assert (restored, repr(restored)) == (space, repr(space))
