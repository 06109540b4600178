"""Memory, words and centred maps: what they hold, when they are found, and that every interface agrees."""

from functools import partial

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

import icm
from benchmarks.tasks.jobs import Crane, Warehouse, WorkOrder
from icm.agents.graph_words import codes_of_bytes
from icm.envs.spaces.reader import Reader
from icm.envs.spaces.readings import EARLIER, EVER, FIRST, LATEST, CentredMap, Readings, Slot
from icm.envs.spaces.tries import WINDOW, Tries
from icm.envs.spaces.words import codes_of
from icm.errors import EnvError, InputError
from tests.support import cli, outcome, trainer_for

QUICK = {"rollout.num_steps": 512, "ppo.epochs": 4, "env.cost": "cheap"}
ORDER = "benchmarks.tasks.jobs:WorkOrder"


def test_each_kind_of_slot():
    slots = [Slot(FIRST, 0), Slot(LATEST, 0, blank=0), Slot(EVER, 0, value=7), Slot(EARLIER, 1, limit=1)]
    slots += [Slot(EARLIER, 0), Slot(EARLIER, 0, follows=True, is_change=True)]
    reader, shown = Reader(Readings(tuple(slots)), 1), []
    for value, action in ((3, 0.5), (7, -4), (0, 0.25), (2, 0)):
        read = reader.push({"vector": np.array([value], np.float32)})
        shown.append([*read["vector"][1:], *read["codes"]])
        reader.note(np.array([action], np.float32))
    assert shown == [[3, 3, 0, 3, 0, 0], [3, 7, 0.5, 7, -4, 1], [3, 7, -1, 0, 7, 1], [3, 2, 0.25, 2, -2, 1]]
    reader.clear()
    assert reader.push({"vector": np.zeros(1, np.float32)})["codes"] == 0


def test_a_centred_map_is_the_same_wherever_the_agent_stands():
    columns = np.arange(100).reshape(10, 10)
    reader, planes = Reader(Readings(maps=(CentredMap(columns, 1, columns[None], np.array([2.0])),)), 1), []
    for row, column in ((1, 8), (6, 5)):
        grid = np.zeros((10, 10), np.uint8)
        grid[row, column], grid[row - 1, column], grid[row + 2, column - 4] = 1, 2, 2
        flags = reader.push({"codes": grid.ravel()})["codes"][100:]
        assert np.flatnonzero(flags[81:]).tolist() == [row, 10 + column]
        planes.append(np.argwhere(flags[:81].reshape(9, 9)).tolist())
    assert planes == [[[3, 4], [6, 1]]] * 2


def test_a_map_reads_the_same_when_it_is_met_again_or_has_been_forgotten(monkeypatch):
    monkeypatch.setattr("icm.envs.spaces.reader.KEPT_LOOKS", 3)
    columns = np.arange(9).reshape(3, 3)
    reader = Reader(Readings(maps=(CentredMap(columns, 1, columns[None], np.array([2.0])),)), 1)
    for square in np.random.default_rng(0).integers(5, size=40):
        flags = reader.push({"codes": np.eye(9, dtype=np.uint8)[square]})["codes"]
        assert np.flatnonzero(flags[90:]).tolist() == [square // 3, 3 + square % 3]
        flags[:] = 1


def test_words_keep_their_order_and_signs_but_not_their_case_or_spacing():
    def flags(text):
        return codes_of(text.encode(), 224).tolist()

    assert flags("put red on blue") == flags(" Put  RED on\tblue\n") != flags("put blue on red")
    assert flags("3 + 4") != flags("3 - 4") and flags("bay 1011") != flags("bay 1101") and not any(flags(""))


def test_the_graph_reads_any_text_as_python_does():
    rng, letters = np.random.default_rng(0), list("aZ09 ,-\n_é鍵紅😀")
    texts = ["".join(rng.choice(letters, rng.integers(40))).encode() for _ in range(300)]
    padded = torch.tensor([list(text.ljust(160, b"\0")) for text in texts], dtype=torch.uint8)
    np.testing.assert_array_equal(codes_of_bytes(padded, 352), [codes_of(text, 352) for text in texts])


class Asks(gym.Env):
    """Shows a digit at each step, and pays at the last for the one that `rule` names."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(4)

    def __init__(self, rule):
        self.rule = rule

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.digits, self.step_number = self.np_random.integers(1, 4, 9), 0
        if self.rule == "signal":
            self.digits *= np.arange(9) == self.np_random.integers(1, 6)
        self.answer = {"signal": self.digits.max(), "lag": self.digits[4], "present": self.digits[7]}.get(self.rule)
        return self.digits[0], {}

    def step(self, action):
        self.step_number += 1
        is_right = self.np_random.random() < 0.3 if self.answer is None else action == self.answer
        paid = (
            is_right and self.step_number == 8
            if self.rule != "present"
            else action == self.digits[self.step_number - 1]
        )
        return self.digits[self.step_number], float(paid), self.step_number == 8, False, {}


def without_speeds():
    space = spaces.Box(-5, 5, (2,))
    return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda obs: obs[::2], space)


def found(env, steps):
    settings = {"rollout.num_steps": 2048, "ppo.lr": 1e-9, "replay.ratio": 0, "exploration.imitation": False}
    with trainer_for(env, settings) as trainer:
        while trainer.progress.step < steps and not trainer.policy.spaces.observations.readings:
            trainer.update()
        return trainer.policy.spaces.observations.readings


@pytest.mark.parametrize(
    ("env", "kind", "slots"),
    [
        (partial(Asks, "signal"), LATEST, 4),
        (partial(Asks, "lag"), EARLIER, 12),
        (without_speeds, EARLIER, 4),
        (Crane, EARLIER, 3),
    ],
)
def test_what_the_past_tells_is_found(env, kind, slots):
    assert [slot.kind for slot in found(env, 100_000).slots] == [kind] * slots


@pytest.mark.parametrize(
    "env", [partial(Asks, "luck"), partial(Asks, "present"), "FrozenLake-v1", "MountainCarContinuous-v0", "Pendulum-v1"]
)
def test_luck_and_the_present_need_no_memory(env):
    assert not found(env, 20_000)


class Curriculum(Asks):
    """The answer and the first digit both change for good after 300 episodes."""

    episodes = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episodes += 1
        self.digits[:] = 0
        self.answer = self.digits[0] = 1 + (self.episodes > 300)
        return self.digits[0], {}


def test_a_task_that_changes_over_the_run_needs_no_memory():
    assert not found(partial(Curriculum, "lag"), 10_000)


def of_floats():
    env = Warehouse()
    space = spaces.Dict(dict(env.observation_space) | {"map": spaces.Box(0, 1, (5, 8, 8), np.float32)})
    return gym.wrappers.TransformObservation(env, lambda obs: obs | {"map": obs["map"].astype("f")}, space)


def channels_last():
    env = Warehouse()
    space = spaces.Dict(dict(env.observation_space) | {"map": spaces.Box(0, 1, (8, 8, 5), np.int8)})
    return gym.wrappers.TransformObservation(env, lambda obs: obs | {"map": obs["map"].transpose(1, 2, 0)}, space)


@pytest.mark.parametrize(
    ("env", "first_square"), [(Warehouse, 4 * 64), (of_floats, 7 + 4 * 64), (channels_last, 7 + 4)]
)
def test_the_robot_is_found_on_its_map_and_not_the_forklift(env, first_square):
    (centred,) = found(env, 4000).maps
    assert (centred.marker_columns[0, 0], centred.columns.shape) == (first_square, (4, 8, 8))


@pytest.fixture(scope="module")
def courier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("courier")
    icm.train(ORDER, 120_000, 0, folder, {"env.kwargs.order": "text", "env.cost": "cheap"})
    return folder


def success_rate(agent, change=lambda agent, obs: obs):
    env, wins = WorkOrder("text"), 0
    for seed in range(100):
        (obs, _), ended = env.reset(seed=seed), False
        agent.reset()
        while not ended:
            obs, reward, *flags, _ = env.step(agent.act(change(agent, obs)))
            wins, ended = wins + reward, any(flags)
    return wins / 100


def test_an_order_in_words_is_read_and_remembered(courier, tmp_path):
    cli("export", courier, "--agent", tmp_path / "agent.icm")
    agent = icm.load(tmp_path / "agent.icm")
    assert success_rate(agent) > 0.7
    assert success_rate(agent, lambda agent, obs: obs | {"order": ""}) < 0.4
    assert success_rate(agent, lambda agent, obs: agent.reset() or obs) < 0.4
    assert success_rate(agent, lambda agent, obs: obs | {"order": "bring Zoë the 鍵"}) < 0.4
    with pytest.raises(InputError, match="'order' is a int, but its space holds text"):
        agent.act({"position": [0, 0], "order": 3})


def agree(folder, env, file):
    """On three episodes of `act`, `predict` and the graph."""
    assert cli("export", folder, "--onnx", file).exit_code == 0
    agent, session = icm.load(folder), onnxruntime.InferenceSession(file)
    shapes, state = {given.name: given.shape for given in session.get_inputs()}, None
    for seed in range(3):
        (obs, _), ended, is_first = env.reset(seed=seed), False, True
        memory = {"memory": np.zeros((1, shapes["memory"][1]), np.float32)} if "memory" in shapes else {}
        agent.reset()
        while not ended:
            action = agent.act(obs)
            batch = {key: [part] * 2 for key, part in obs.items()}
            predicted, state = agent.predict(batch, state, [is_first] * 2)
            given = {
                f"obs.{key}": (np.frombuffer(part.encode() + b"\0", np.uint8) if isinstance(part, str) else part)[None]
                for key, part in obs.items()
            }
            exported, *rest = session.run(None, given | memory)
            assert [*predicted, *exported] == [action] * 3
            (obs, _, *flags, _), memory = env.step(action), dict(zip(memory, rest, strict=False))
            ended, is_first = any(flags), False


def test_act_predict_and_the_graph_agree_on_words_and_memory(courier, tmp_path):
    agree(courier, WorkOrder("text"), tmp_path / "agent.onnx")


class Shelves(gym.Env):
    """Four things on a map, as a shape and a colour. The order names two of them, or else two that are made up."""

    shapes, colours = ("cup", "pen", "hat"), ("rouge", "vert", "bleu")
    observation_space = spaces.Dict(map=spaces.MultiDiscrete(np.full((2, 8, 8), 4)), order=spaces.Text(60))
    action_space = spaces.Discrete(5)

    def __init__(self, is_true=True):
        self.is_true = is_true

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        things, grid = self.np_random.integers(3, size=(6, 2)), np.zeros((2, 64), int)
        grid[:, self.np_random.permutation(64)[:4]] = 1 + things[:4].T
        named = [f"{self.shapes[shape]} {self.colours[colour]}" for shape, colour in things[0 if self.is_true else 4 :]]
        self.obs = {"map": grid.reshape(2, 8, 8), "order": f"put the {named[0]} on the {named[1]}"}
        return self.obs, {}

    def step(self, action):
        return self.obs, float(action == 0), True, False, {}


def test_each_phrase_marks_the_squares_that_it_names(tmp_path):
    icm.train(Shelves, 8000, 0, tmp_path / "run", QUICK)
    layout, grid = icm.load(tmp_path / "run")._spaces.observations, np.zeros((2, 64), int)
    grid[:, [3, 10, 20, 63]] = [[1, 1, 2, 1], [1, 2, 2, 1]]

    def marked(order):
        packed = layout.pack({"map": grid.reshape(2, 8, 8), "order": order})
        planes = Reader(layout.readings, 1).push(packed)["codes"][-128:].reshape(2, 64)
        return [np.flatnonzero(plane).tolist() for plane in planes]

    assert marked("put the cup rouge on the pen vert") == [[3, 63], [20]]
    assert marked("Please lay a VERT cup beside any cup") == [[10], [3, 10, 63]]
    assert marked("the hat bleu") == marked("") == [[], []]
    agree(tmp_path / "run", Shelves(), tmp_path / "agent.onnx")


@pytest.mark.parametrize(("rows", "channels"), [(8, 2), (4, 16)])
def test_words_are_found_with_the_channels_last(rows, channels):
    def last(obs):
        grid = np.zeros((rows * rows, channels), int)
        things = obs["map"].reshape(2, 64).T
        grid[np.flatnonzero(things[:, 0]) % len(grid), :2] = things[things[:, 0] > 0]
        return obs | {"map": grid.reshape(rows, rows, channels)}

    space = spaces.Dict(map=spaces.MultiDiscrete(np.full((rows, rows, channels), 4)), order=spaces.Text(60))
    (named,) = found(lambda: gym.wrappers.TransformObservation(Shelves(), last, space), 8000).named
    assert named.grid.shape == (channels, rows * rows) and len(named.words) == 6


def test_words_that_say_nothing_of_the_map_get_no_meaning():
    assert not found(partial(Shelves, is_true=False), 8000)


def test_a_run_resumes_exactly_on_either_side_of_beginning_again(tmp_path):
    settings = QUICK | {"total_steps": 6000, "env.num_envs": 2, "env.subprocesses": True, "replay.ratio": 1}
    icm.train(Warehouse, None, 0, tmp_path / "whole", settings)
    icm.train(Warehouse, None, 0, tmp_path / "parts", settings, callback=lambda update: update.step < 2000)
    assert not icm.load(tmp_path / "parts")._spaces.observations.readings
    assert icm.resume(tmp_path / "parts", callback=lambda update: update.step < 4000)._spaces.observations.readings
    icm.resume(tmp_path / "parts")
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")
    agree(tmp_path / "whole", Warehouse(max_steps=10), tmp_path / "agent.onnx")


def test_init_from_and_demonstrations_get_the_same_readings(courier, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    cli(
        "collect", "--env", ORDER, "--set", "env.kwargs.order=text", "--policy", f"{ORDER}.scripted", "--dataset", "all"
    )
    settings = {"env.kwargs.order": "text", "init_from": courier, "imitation.dataset": "all", "policy.hidden": "auto"}
    with trainer_for(ORDER, settings) as trainer:
        rows = trainer.aids.demonstrations.episodes[0].rows
        codes = trainer.experience.observations(rows)["codes"]
    assert not codes[-1, :224].any() and codes[-1, 224:].any() and (codes[:, 224:] == codes[0, 224:]).all()


def test_text_past_the_limit_is_refused():
    space = spaces.Text(10)
    with pytest.raises(EnvError, match="longer than the limit of 4,096 bytes"):
        icm.train(lambda: gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda _: "a" * 5000, space))


def test_tries_count_each_choice_at_this_very_observation():
    tries = Tries(np.array([7, 1000], np.float32), np.array([1, 2], np.float32))
    reader, shown = Reader(Readings(tries=(tries,)), 1), []
    for place, action in (([0, 0], 1), ([0, 1], 0), ([0, 0], 1), ([0, 0], 0), ([0, 0], 0), ([0, 1], 0)):
        flags = reader.push({"codes": np.array(place, np.uint8)})["codes"][2:].reshape(-1, 2)
        shown.append((flags[:-1].sum(0).tolist(), flags[-1].tolist()))
        reader.note(np.array([action], np.float32))
    counted, previous = zip(*shown, strict=True)
    assert counted == ([0, 0], [0, 0], [0, 1], [0, 2], [1, 2], [1, 0])
    assert previous == ([0, 0], [0, 1], [1, 0], [0, 1], [1, 0], [1, 0])
    reader.clear()
    assert not reader.push({"codes": np.zeros(2, np.uint8)})["codes"].any()


@pytest.mark.parametrize("slots", [(), (Slot(FIRST, 0), Slot(EVER, 1, value=2), Slot(LATEST, 5))])
def test_a_step_at_a_time_gives_what_the_arrays_give_long_after_tries_are_forgotten(slots):
    columns, rng = np.arange(1, 5).reshape(2, 2), np.random.default_rng(0)
    tries = Tries(np.array([0, 1, 3, 0, 0], np.float32), np.array([1, 2, 3], np.float32))
    readings = Readings(slots, (CentredMap(columns, 1, columns[None], np.array([2.0])),), tries=(tries,))
    reader = Reader(readings, 1)
    for steps in (3 * WINDOW, 5):
        reader.clear()
        state = np.zeros((1, readings.state_size(1)), np.float32)
        for _ in range(steps):
            np.testing.assert_array_equal(reader.state, state, strict=True)
            frame = {"vector": rng.random(1, np.float32), "codes": rng.integers(3, size=4, dtype=np.uint8)}
            expected, state = readings.extend(np, {name: part[None] for name, part in frame.items()}, state)
            for name, part in reader.push(frame).items():
                np.testing.assert_array_equal(part, expected[name][0], strict=True)
            reader.note(action := rng.integers(3, size=1).astype(np.float32))
            state = readings.with_action(np, state, action[None])


class Burrow(gym.Env):
    """Rooms that show only their colour. Where each door leads is drawn for each episode, or else for each step."""

    observation_space, action_space = spaces.Dict(room=spaces.Discrete(6)), spaces.Discrete(3)

    def __init__(self, shifts=False):
        self.shifts = shifts

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.doors, self.room, self.steps = self.np_random.integers(6, size=(6, 3)), 0, 0
        return {"room": np.int64(0)}, {}

    def step(self, action):
        self.room = self.np_random.integers(6) if self.shifts else self.doors[self.room, action]
        self.steps += 1
        return {"room": np.int64(self.room)}, 0.0, False, self.steps == 40, {}


class OrderedBurrow(Burrow):
    """No two episodes have the same order."""

    observation_space = spaces.Dict(room=spaces.Discrete(6), order=spaces.Text(40))

    def reset(self, *, seed=None, options=None):
        obs, info = super().reset(seed=seed)
        self.order = "fetch parcel {} for desk {}".format(*self.np_random.integers(10**6, size=2))
        return obs | {"order": self.order}, info

    def step(self, action):
        obs, *rest = super().step(action)
        return obs | {"order": self.order}, *rest


def test_orders_that_never_recur_do_not_conceal_a_hidden_level():
    assert found(OrderedBurrow, 6000).tries


class Dials(gym.Env):
    """All of it is shown, in so many states that a short mark would take some unlike ones for the same."""

    observation_space, action_space = spaces.Dict(dials=spaces.MultiDiscrete([250] * 40)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.dials, self.steps = self.np_random.integers(250, size=40), 0
        return {"dials": self.dials}, {}

    def step(self, action):
        self.steps, self.dials = self.steps + 1, np.roll(self.dials, action)
        return {"dials": self.dials}, 0.0, False, self.steps == 8, {}


def test_a_level_that_is_shown_whole_needs_no_tries():
    assert not found(Dials, 20_000).tries


def test_tries_are_kept_where_a_level_is_hidden_and_not_for_mere_chance(tmp_path):
    assert not found(partial(Burrow, shifts=True), 10_000)
    icm.train(Burrow, 6000, 0, tmp_path / "run", QUICK)
    assert icm.load(tmp_path / "run")._spaces.observations.readings.tries
    agree(tmp_path / "run", Burrow(), tmp_path / "agent.onnx")
