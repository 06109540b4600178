import shutil

import numpy as np
import pytest
import torch
from gymnasium import spaces

import icm
from icm.config import load_settings
from icm.learners.cloning import Cloning
from tests.exploration.tasks import Field, Lock
from tests.support import SMALL, cli, outcome, rows, summary, trainer_for
from tests.tiny_envs import Cue, Sampled

LOCK = "tests.exploration.tasks:Lock"
QUICK = {"rollout.num_steps": 512, "ppo.epochs": 4, "ppo.mini_batch_num": 4}


def policy_shares(folder):
    return [float(row.get("exploration/policy_share") or 1) for row in rows(folder / "progress.csv")]


def test_the_defaults_open_a_lock_that_classic_does_not_and_count_every_step(tmp_path, caplog):
    envs, updates = [], []
    agent = icm.train(lambda: envs.append(Lock()) or envs[-1], 30_000, 0, tmp_path / "ours", callback=updates.append)
    (env,) = envs
    assert 30_000 <= env.steps == agent.step == updates[-1].step <= 30_000 + 2048 + 100
    assert icm.evaluate(agent, env=Lock).success_rate == 1
    assert all(int(row["length"]) == 12 for row in rows(tmp_path / "ours/episodes.csv") if row["success"] == "1")
    assert "so env.cost is cheap" in caplog.text
    assert all(update.metrics["share/curious"] >= 0.2 for update in updates)
    assert {row["policy"] for row in rows(tmp_path / "ours/episodes.csv")} == {"", "replay", "clone"}
    assert icm.evaluate(icm.train(Lock, 30_000, 0, tmp_path / "classic", config="classic")).success_rate == 0


def test_the_rewards_units_change_nothing(tmp_path):
    for prize in (2**-7, 2**9):
        icm.train(lambda prize=prize: Lock(prize=prize, flag=False), 20_000, 0, tmp_path / str(prize), QUICK)
    small, large = (summary(tmp_path / str(prize)) for prize in (2**-7, 2**9))
    assert small["weights_sha256"] == large["weights_sha256"] and large["agent"]["mean_return"] == 2**9


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"env": {"num_envs": 2, "subprocesses": True, "frame_stack": 2, "kwargs": {"masked": True}}},
        {"env.starts": [{"options": {"place": 0}}, {"options": {"place": 2}}], "exploration.memory_mb": 0.05},
        {"policy.memory": "gru", "policy.memory_size": 8, "ppo.epochs": 1, "env.kwargs.length": 8},
    ],
)
def test_every_part_resumes_bit_for_bit(tmp_path, settings):
    settings = QUICK | {"checkpoint": {"every_steps": 1, "keep": 99}} | settings
    icm.train(LOCK, 14_000, 0, tmp_path / "alone", settings)
    assert any(row["exploration/imitation_loss"] for row in rows(tmp_path / "alone/progress.csv"))
    saved = sorted(path.name for path in (tmp_path / "alone/checkpoints").iterdir())
    moments = (0, len(saved) // 2, len(saved) - 2)  # before there are cells, half-way, and near the end
    for last in moments[1:2] if "env" in settings or "policy.memory" in settings else moments:  # those two are slow
        killed = shutil.copytree(tmp_path / "alone", tmp_path / str(last))
        for name in saved[last + 1 :]:
            shutil.rmtree(killed / "checkpoints" / name)
        icm.resume(killed)
        assert outcome(killed) == outcome(tmp_path / "alone")


@pytest.mark.parametrize(
    ("settings", "replays"),
    [
        ({"curiosity.kind": "none"}, False),
        ({"curiosity.kind": "rnd"}, False),
        ({"curiosity.extrinsic_weight": 0}, False),
        ({"exploration": {"returning": False, "backward_starts": False}}, False),
        ({"curiosity.kind": "constant"}, True),
        ({"curiosity.kind": "none", "exploration.returning": True}, True),
    ],
)
def test_where_nothing_is_replayed_unless_it_is_named(tmp_path, settings, replays):
    icm.train(Lock, 3072, 0, tmp_path, QUICK | settings)
    assert (min(policy_shares(tmp_path)) < 1) == replays


def test_plain_ppo_is_plain_and_saves_the_parts_as_auto(tmp_path):
    plain = QUICK | {"curiosity.kind": "none"}
    icm.train(Lock, 3072, 0, tmp_path / "ours", plain)
    icm.train(Lock, 3072, 0, tmp_path / "classic", plain | {"ppo.advantage_floor": 0.01}, config="classic")
    assert outcome(tmp_path / "ours") == outcome(tmp_path / "classic")
    assert load_settings(tmp_path / "ours/config.yaml").exploration.returning == "auto"


def test_replay_that_strays_is_noticed(tmp_path, caplog):
    class Unseeded(Field):
        def reset(self, **arguments):
            super().reset()
            self.position += (
                np.random.default_rng(len(caplog.records) + id(self) + self.np_random.integers(9999)).normal(size=2) * 3
            )
            return self.show(), {}

    icm.train(Unseeded, 16_000, 0, tmp_path, QUICK)
    assert "Replay is not exact" in caplog.text and policy_shares(tmp_path)[-1] > 0.6


def test_a_policy_that_must_sample_is_not_cloned_into_one_that_fails():
    with trainer_for(TwoDoors, QUICK) as trainer:
        for _ in range(10):
            update = trainer.update()
    assert update.metrics["score/curious"] > 0.9


def test_the_curious_policy_learns_a_multiple_of_the_reward_and_a_bonus_that_fades():
    def costly():
        return Field(lambda env, action: 30.0 * (env.position[0] > 3) - 500.0 * (env.position[1] > 9) - 1)

    with trainer_for(costly, QUICK | {"total_steps": 8000, "replay.ratio": 0}) as trainer:
        bonuses = []
        while not trainer.finished:
            rollout = trainer.collect()
            trainer.reward_scaler(rollout)
            trainer.learn(rollout)
            fields = rollout.fields
            factors = (fields.rewards - fields.bonus) / fields.extrinsic
            assert factors.min() > 0 and float(factors.max() / factors.min()) == pytest.approx(1, abs=1e-2)
            bonuses.append(float(fields.bonus.abs().mean()))
            trainer.progress.conclude(rollout.env_steps, [])
            trainer.storage.after_update()
    assert bonuses[-1] < bonuses[0] / 4


def test_a_lock_is_opened_from_pictures(tmp_path):
    class Drawn(Lock):
        def __init__(self):
            super().__init__(length=6)
            self.observation_space = spaces.Box(0, 255, (7, 7, 1), np.uint8)

        def reset(self, **arguments):
            return self.draw(*super().reset(**arguments))

        def step(self, action):
            return self.draw(*super().step(action))

        def draw(self, place, *rest):
            return 255 * (np.arange(49).reshape(7, 7, 1) < 7 * place).astype(np.uint8), *rest

    small = {"env.num_envs": 8, "rollout.num_steps": 64, "ppo.epochs": 1, "policy.image_features": 32}
    icm.train(Drawn, 10_000, 0, tmp_path, QUICK | small | {"policy.convolutions": [{"filters": 8, "kernel": 3}]})
    assert icm.evaluate(tmp_path, env=Drawn).success_rate == 1


@pytest.mark.parametrize(
    "actions", [spaces.Discrete(3), spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([2, 3])])]
)
def test_compiled_cloning_matches_autograd(actions):
    seen = spaces.Dict(cells=spaces.MultiDiscrete([4] * 40), more=spaces.Box(-5, 5, (3,)))
    results = []
    for compiled in (True, False):
        with trainer_for(lambda: Sampled(seen, actions)) as trainer:
            trainer.collector.collect(0)
        steps, weights = trainer.storage.batch(torch.zeros(64))._asdict(), trainer.ppo.optimizer.weights
        before = weights.clone()
        loss = Cloning(trainer.policy, trainer.ppo.optimizer, None, compiled).learn_steps(
            steps, np.arange(150) % 64, 1e-2
        )
        results.append((loss, weights - before))
        assert trainer.ppo.optimizer.steps == 0 and not trainer.ppo.optimizer.mean.any()
    assert results[0][0] == pytest.approx(results[1][0], rel=0.02)
    torch.testing.assert_close(results[0][1], results[1][1], rtol=1e-2, atol=2e-4)


@pytest.mark.parametrize(("floor", "size"), [(0, 1), (0.01, 0.01)])
def test_noise_in_equal_returns_is_not_blown_up(floor, size):
    with trainer_for(lambda: Cue(spaces.Discrete(2), [0, 1]), {"ppo.advantage_floor": floor}) as trainer:
        rollout, seen = trainer.collector.collect(0), []
        rollout.fields.returns[:] = 100
        rollout.fields.value_preds[:-1, 0, 0] = 100 + torch.tensor([0.01, -0.01] * 32)
        trainer.ppo.engine.updater.update = lambda advantages, schedule: seen.append(advantages) or {}
        trainer.ppo.update(rollout, 0, 0.0)
    assert float(seen[0].abs().mean()) == pytest.approx(size, rel=1e-3)


def test_with_pictures_an_update_that_goes_too_far_is_halved():
    lamp = spaces.Box(0, 255, (8, 8, 1), np.uint8), [np.full((8, 8, 1), light, np.uint8) for light in (60, 180)]
    moves = {}
    for max_kl in (None, 100, 1e-12):
        with trainer_for(lambda: Cue(*lamp), {"ppo.max_kl": max_kl, "ppo.lr": 0.01}) as trainer:
            before = trainer.ppo.optimizer.weights.clone()
            trainer.update()
            moves[max_kl] = trainer.ppo.optimizer.weights - before
    assert moves[None].any() and torch.equal(moves[100], moves[None])
    torch.testing.assert_close(moves[1e-12], moves[None] / 2**5, rtol=0, atol=1e-6)


def test_init_from_takes_over_its_sources_inputs(tmp_path):
    grid = "MiniGrid-Empty-5x5-v0"
    icm.train(grid, 64, 0, tmp_path / "old", SMALL | {"env.frame_stack": 2}, config="classic")
    icm.train(grid, 64, 0, tmp_path / "new", SMALL | {"init_from": tmp_path / "old"})
    settings = load_settings(tmp_path / "new/config.yaml")
    assert (settings.policy.zero_is_absent, settings.env.frame_stack) == (False, 2)


def test_until_solved_ends_early_with_an_agent_that_works(tmp_path):
    result = cli("train", "--env", LOCK, "--until-solved", "--out", tmp_path)
    assert "Solved: the deterministic policy succeeded 100%" in result.stderr
    assert " cells " in result.stderr and "success by step" in result.stderr and "Nothing to suggest" in result.stderr
    assert (summary(tmp_path)["status"], summary(tmp_path)["solved"]) == ("finished", True)
    assert summary(tmp_path)["steps"] == icm.load(tmp_path).step < 50_000
    assert icm.evaluate(tmp_path).success_rate == 1


def test_a_time_limit_leaves_a_run_that_resumes(tmp_path):
    assert "Continue: " in cli("train", "--env", LOCK, "--time", "0.001s", "--out", tmp_path).stdout
    assert (summary(tmp_path)["status"], icm.load(tmp_path).step) == ("stopped", 2048)
    assert icm.resume(tmp_path).step > 2048


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("10m", 600), ("1h30m", 5400), ("1.5 H", 5400), ("2 min", 120)]
)
def test_times(text, seconds):
    assert load_settings(None, [f"stop.seconds={text}"]).stop.seconds == seconds


class TwoDoors(Lock):
    """Both rooms look alike, and each takes the other action, so only sampling gets through."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode, self.action_space = render_mode, spaces.Discrete(2)

    def reset(self, **arguments):
        self.time = 0
        return super().reset(**arguments)

    def step(self, action):
        self.place, self.time = self.place + (action == self.place % 2), self.time + 1
        through = self.place == 6
        return 0, float(through), through, self.time == 60, {"is_success": through}

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)


def test_where_only_sampling_succeeds_every_command_says_so(tmp_path):
    flags = "--steps", "12k", "--set", "policy={break_loops: false, memory: none}"
    trained = cli("train", "--env", f"{__name__}:TwoDoors", *flags, "--out", tmp_path)
    assert summary(tmp_path)["account"]["cause"] == "needs_sampling" and "--stochastic" in trained.stderr
    for command in (["evaluate"], ["play", "--gif", tmp_path / "a.gif"], ["export", "--onnx", tmp_path / "a.onnx"]):
        assert "with the likeliest ones it succeeds in 0%" in cli(command[0], tmp_path, *command[1:]).stderr
    for flags in (["--stochastic"], ["--set", "env.max_episode_steps=3"]):
        assert "likeliest" not in cli("evaluate", tmp_path, *flags).stderr
