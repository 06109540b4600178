"""Batched simulators, on a task whose observation says which copy, episode and step it is."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

import icm
from icm.envs.spaces.actions import ActionLayout
from icm.envs.spaces.batches import decode_actions
from icm.errors import EnvError, InputError
from icm.system.nested import on_host
from tests.support import ENGINES, SMALL, rows, summary, trainer_for

LENGTHS = (1, 4, 9)


class Counter(gym.Env):
    """Pays the action. Odd episodes are truncated, and even ones succeed. The action `step % 3` is masked."""

    observation_space, action_space = gym.spaces.Box(0, 10**6, (3,)), gym.spaces.Discrete(3)
    steps_taken = 0

    def __init__(self, copy, in_place=False, masks="info"):
        self.metadata, self.obs = {}, np.array([copy, 0, 0], np.float32)
        self.length, self.in_place = LENGTHS[copy], in_place
        self.masks_in_info = masks == "info"
        if masks == "method":
            self.action_masks = self.mask

    def mask(self):
        return np.arange(3) != self.obs[2] % 3

    def shown(self, **info):
        info |= {"action_mask": self.mask()} if self.masks_in_info else {}
        return self.obs if self.in_place else self.obs.copy(), info

    def reset(self, *, seed=None, options=None):
        self.obs[1:] = self.obs[1] + 1, 0
        return self.shown()

    def step(self, action):
        assert self.mask()[action]
        Counter.steps_taken += 1
        self.obs[2] += 1
        ended, is_odd = bool(self.obs[2] == self.length), bool(self.obs[1] % 2)
        obs, info = self.shown(is_success=ended and not is_odd, load={"kg": 2.0})
        return obs, float(action), ended and not is_odd, ended and is_odd, info


def counters(**kwargs):
    return [partial(Counter, copy, **kwargs) for copy in range(3)]


def wrapped(mode, **kwargs):
    """A wrapper keeps us from resetting single copies, so the mode is met as a native simulator would show it."""
    return VectorWrapper(SyncVectorEnv(counters(**kwargs), autoreset_mode=mode))


class Tensors(VectorWrapper):
    """As simulators on a GPU are: tensors both ways, a reset within the step, and no final observation."""

    def reset(self, **kwargs):
        obs, info = self.env.reset(**kwargs)
        return torch.tensor(obs), info

    def step(self, actions):
        *arrays, _ = self.env.step(actions.numpy())
        return *map(torch.tensor, arrays), {}


SIMULATORS = {
    **{f"wrapped {mode.value}": partial(wrapped, mode) for mode in AutoresetMode},
    **{
        f"sync {mode.value}": partial(SyncVectorEnv, counters(in_place=True), autoreset_mode=mode, copy=False)
        for mode in AutoresetMode
    },
    **{f"async {mode.value}": partial(AsyncVectorEnv, counters(), autoreset_mode=mode) for mode in AutoresetMode},
    "async by pipes": partial(AsyncVectorEnv, counters(), shared_memory=False),
    "masks by method": partial(wrapped, AutoresetMode.NEXT_STEP, masks="method"),
    "sb3": lambda: VecMonitor(DummyVecEnv(counters())),
    "sb3 masks by method": lambda: DummyVecEnv(counters(masks="method")),
}
NEXT_STEP = SIMULATORS["wrapped NextStep"]


@pytest.mark.parametrize("name", SIMULATORS)
def test_every_row_is_a_real_step_with_its_true_next_observation(name):
    with trainer_for(SIMULATORS[name], {"rollout.num_steps": 20}) as trainer:
        last = None
        for update in range(3):
            rollout = trainer.collector.collect(update)
            before, after, fields = rollout.obs["vector"], rollout.next_obs["vector"], rollout.fields
            assert torch.equal(after - before, torch.tensor([0.0, 0, 1]).expand(60, 3))
            assert torch.equal(fields.extrinsic, fields.action)
            assert torch.equal(fields.allowed[:-1].flatten(0, 1), torch.arange(3) != before[:, 2:] % 3)
            ended = after[:, 2] == torch.tensor(LENGTHS).repeat(20)
            assert list(rollout.endings) == ended.nonzero().ravel().tolist()
            assert torch.equal(fields.masks[1:].ravel() == 0, ended)
            assert torch.equal(fields.truncated.ravel(), ended & (after[:, 1] % 2 == 1))
            assert torch.equal(rollout.is_first[0], before[:3, 1] != (0 if last is None else last))
            last = before[-3:, 1].clone()
            trainer.storage.after_update()


@pytest.mark.parametrize("name", ["wrapped NextStep", "wrapped SameStep", "sync NextStep", "sb3"])
def test_every_step_and_every_episode_is_counted_once(name, tmp_path):
    Counter.steps_taken = 0
    own = {"env.info_keys": {"load.kg": "sum"}, "env.cost": "hardware"}  # trials are in no table
    icm.train(SIMULATORS[name], 2500, out=tmp_path, settings=SMALL | own)
    assert summary(tmp_path)["steps"] == Counter.steps_taken
    episodes = rows(tmp_path / "episodes.csv")
    assert 0 <= Counter.steps_taken - sum(int(row["length"]) for row in episodes) < sum(LENGTHS)
    for copy, length in enumerate(LENGTHS):
        own = [row for row in episodes if int(row["env"]) == copy]
        assert {(int(row["length"]), float(row["info/load_kg"])) for row in own} == {(length, 2.0 * length)}
        assert [int(row["success"]) for row in own] == [number % 2 for number in range(len(own))]


@pytest.mark.parametrize("changes", [{"engine": engine} for engine in ENGINES] + [{"policy.memory": "gru"}])
def test_closing_the_gaps_keeps_each_action_with_its_probability(changes):
    settings = {"ppo.epochs": 1, "ppo.mini_batch_num": 1, "env.normalize_obs": False, "ppo.clip": 1e-4}
    with trainer_for(NEXT_STEP, settings | changes) as trainer:
        assert [trainer.update().metrics["ppo/clip_fraction"] for _ in range(3)] == [0, 0, 0]


def test_a_last_step_that_shows_nothing_earns_no_bonus():
    with trainer_for(lambda: Tensors(wrapped(AutoresetMode.SAME_STEP, masks="method"))) as trainer:
        rollout = trainer.collector.collect(0)
    ended = list(rollout.endings)
    assert (rollout.weight == 0).nonzero()[:, 0].tolist() == ended
    assert torch.equal(rollout.next_obs["vector"][ended], rollout.obs["vector"][ended])


@pytest.mark.parametrize("name", ["wrapped NextStep", "wrapped SameStep", "sync NextStep", "sb3 masks by method"])
def test_evaluation_follows_the_first_copy_and_the_others_keep_to_their_masks(name, monkeypatch):
    monkeypatch.setitem(globals(), "LENGTHS", (9, 4, 1))
    agent = icm.train(SIMULATORS[name], 64, settings=SMALL)
    result = icm.evaluate(agent, 4, env=SIMULATORS[name])
    assert result.lengths == [9] * 4


def test_an_autoreset_that_is_pending_in_a_worker_takes_no_step_of_the_next_episode():
    by_pipes = partial(AsyncVectorEnv, counters()[::-1], shared_memory=False)
    agent = icm.train(by_pipes, 64, settings=SMALL)
    assert icm.evaluate(agent, 3, env=by_pipes).lengths == [9] * 3


def native_cartpoles():
    return gym.make_vec("CartPole-v1", 16, vectorization_mode="vector_entry_point")


def test_a_native_simulator_is_learned_resumed_evaluated_and_checked(tmp_path, caplog):
    icm.train(native_cartpoles, 20_000, out=tmp_path)
    assert "each of its 16 copies takes 128 steps an update. Nothing is replayed" in caplog.text
    icm.resume(tmp_path, 40_000)
    assert 40_000 <= summary(tmp_path)["steps"] < 42_500
    assert icm.evaluate(tmp_path, 3).mean_return > 100
    assert icm.check(native_cartpoles).faults == []


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_followers_and_the_judge_play_in_every_copy_and_replay_nothing(tmp_path, mode):
    class Counted(gym.Wrapper):
        def step(self, action):
            steps.append(action)
            return super().step(action)

    steps, modes = [], {"autoreset_mode": mode}
    lakes = partial(gym.make_vec, "FrozenLake-v1", 4, "sync", modes, [Counted], is_slippery=False)
    agent = icm.train(lakes, 16_000, 0, tmp_path, {"env.success_return": 1, "env.cost": "cheap"})
    assert set(summary(tmp_path)["other_steps"]) == {"replay", "clone", "trials"}
    assert 16_000 <= agent.step == len(steps) < 18_300
    assert icm.evaluate(agent, 1, env=lakes).success_rate == 1


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_ales_own_simulator_gives_the_picture_that_ended_an_episode(mode):
    from ale_py.vector_env import AtariVectorEnv

    games = partial(AtariVectorEnv, "breakout", 2, max_num_frames_per_episode=60, noop_max=0, autoreset_mode=mode)
    with trainer_for(lambda: games(), {"rollout.num_steps": 32, "curiosity.kind": "none"}) as trainer:
        rollout = trainer.collector.collect(0)
    (before,), (after,) = on_host(rollout.obs).values(), on_host(rollout.next_obs).values()
    assert len(rollout.endings) == 4
    assert torch.equal(before[:, 1:], after[:, :-1])  # the stack of frames moves on by one


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env.wrappers": ["FlattenObservation"]}, "env.wrappers is for single environments"),
        ({"env.frame_stack": 2}, "env.frame_stack is for single environments"),
        ({"env.num_envs": 2}, "env.num_envs is 2, but .* has 3 copies"),
        ({"exploration.returning": True}, "exploration.returning needs to handle one copy"),
        ({"stop.success_rate": 0.9}, "--until-solved"),
    ],
)
def test_what_a_batch_cannot_do_is_refused_and_it_is_closed(changes, message):
    simulator = NEXT_STEP()
    with pytest.raises(InputError, match=message):
        icm.train(lambda: simulator, settings=changes)
    assert simulator.closed


def test_a_reward_that_is_not_finite_is_named():
    with pytest.raises(EnvError, match="reward is not finite"):
        icm.train(lambda: gym.wrappers.vector.TransformReward(NEXT_STEP(), lambda rewards: rewards * np.nan))


def test_envpools_asynchronous_mode_is_refused():
    simulator = NEXT_STEP()
    simulator.unwrapped.config = {"num_envs": 3, "batch_size": 2}
    with pytest.raises(InputError, match="Leave its batch_size unset"):
        icm.train(lambda: simulator)


def test_a_final_observation_that_was_written_over_is_not_learned_from():
    with trainer_for(partial(wrapped, AutoresetMode.SAME_STEP, in_place=True)) as trainer:
        rollout = trainer.collector.collect(0)
    assert (rollout.weight == 0).nonzero()[:, 0].tolist() == list(rollout.endings) != []


def test_a_batch_of_actions_is_decoded_as_each_one_is():
    space = gym.spaces.Dict(
        gear=gym.spaces.Discrete(3, start=-1),
        switches=gym.spaces.MultiDiscrete([[2, 3], [4, 5]]),
        torque=gym.spaces.Box(-0.3, 7.1, (2, 2)),
        whole=gym.spaces.Box(0, 9, (), np.int64),
    )
    layout, rng = ActionLayout(space), np.random.default_rng(0)
    given = np.array([layout.random_row(rng, None) for _ in range(20)])
    batch = decode_actions(layout, given)
    for index, row in enumerate(given):
        np.testing.assert_equal({key: part[index] for key, part in batch.items()}, layout.decode(row))
    assert all(batch[key].dtype == space[key].dtype for key in space)


def test_a_simulator_on_a_gpu_that_torch_lacks_is_trained_on_the_cpu():
    simulator = NEXT_STEP()
    simulator.device = "cuda:0"
    with trainer_for(lambda: simulator, {"device": "cpu"}) as trainer:
        assert trainer.update().step >= 64
