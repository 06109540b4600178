"""Every run here is really trained. Each fault's remedy is then followed, and must cure it."""

import gymnasium as gym
import numpy as np
import pytest
from click.testing import CliRunner

from icm.analysis.diagnoses import diagnose
from icm.analysis.report import write_report
from icm.analysis.runs import read_run
from icm.api import start_run
from icm.cli import main
from icm.config import load_settings
from tests.support import DEEPSEA_COUNT

SMALL = "total_steps=6144 rollout.num_steps=512 ppo.mini_batch_num=8 curiosity.batch_size=64"
SMALL += " replay.ratio=0 exploration.imitation=false exploration.returning=false"  # every step is the curious policy's
CARTPOLE = f"{SMALL} env.id=CartPole-v1"
NO_REWARD, ENTROPY = "No reward was ever seen", "The entropy collapsed"


class Static(gym.Env):
    """Shows noise whatever the agent does."""

    observation_space, action_space = gym.spaces.Box(0, 1, (3,)), gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(3, np.float32), {}

    def step(self, action):
        return self.np_random.random(3, np.float32), 1.0, self.np_random.random() < 0.1, False, {}


def diagnosed(folder, assignments, preset=None, factory=None):
    start_run(load_settings(preset, assignments.split()), folder, factory)
    return {
        diagnosis.title: diagnosis for diagnosis in diagnose(read_run(folder)) if diagnosis.cause != "still_improving"
    }


@pytest.mark.parametrize(
    ("title", "assignments"),
    [
        ("The bonus drowns the reward", f"{CARTPOLE} curiosity.scale=5 curiosity.clip=50"),
        ("The bonus is mostly clipped", f"{CARTPOLE} curiosity.clip=1e-4"),
        ("The bonus is mostly clipped", f"{CARTPOLE} curiosity.scale=100"),
        (
            "The features collapsed",
            f"{CARTPOLE} curiosity.forward_trains_encoder=true curiosity.forward_weight=0.999 curiosity.lr=0.03",
        ),
        ("The inverse model is at chance", f"{CARTPOLE} curiosity.forward_weight=1"),
        (ENTROPY, f"{CARTPOLE} curiosity.kind=none ppo.lr=1 ppo.clip=10"),
        (ENTROPY, f"{SMALL} env.id=Pendulum-v1 curiosity.kind=none policy.log_std=-5"),
    ],
)
def test_a_fault_is_found_and_its_remedy_cures_it(tmp_path, title, assignments):
    advice = " ".join(diagnosed(tmp_path / "faulty", assignments)[title].command[4::2])
    assert title not in diagnosed(tmp_path / "cured", f"{assignments} {advice}")


@pytest.mark.parametrize(
    ("assignments", "evidence"),
    [
        ("env.id=MountainCar-v0", "paid -1, and no episode ended sooner"),
        ("env.id=FrozenLake8x8-v1 env.max_episode_steps=13", "paid 0."),  # the goal is 14 steps away
        ("env.id=DeepSea-v0 env.kwargs.size=30", "only costs"),
        ("env.id=MountainCarContinuous-v0 env.max_episode_steps=50 env.success_return=90", "only costs"),
    ],
)
def test_no_reward(tmp_path, assignments, evidence):
    diagnosis = diagnosed(tmp_path, f"total_steps=2048 curiosity.kind=none {assignments}")[NO_REWARD]
    assert evidence in diagnosis.evidence and "curiosity.kind=icm" in diagnosis.command


def test_actions_that_do_not_show_leave_the_inverse_model_at_chance(tmp_path):
    (diagnosis,) = diagnosed(tmp_path, f"{SMALL} ppo.entropy_coef=0.5", factory=Static).values()
    assert diagnosis.title == "The inverse model is at chance" and "curiosity.features=random" in diagnosis.command


@pytest.mark.parametrize(
    "assignments",
    [
        "total_steps=30k",  # MountainCar pays -1 at every step, even those that reach the flag
        "total_steps=20k env.id=CartPole-v1",
        "total_steps=20k env.id=Pendulum-v1",
        "total_steps=4k env.id=Pendulum-v1 env.cost=hardware env.max_episode_steps=3000",  # one return is no sign
        f"{CARTPOLE} curiosity.features=random",
        f"{CARTPOLE} curiosity.extrinsic_weight=0",
        "total_steps=1 env.id=CartPole-v1",
    ],
)
def test_a_healthy_run_has_no_diagnosis(tmp_path, assignments):
    assert diagnosed(tmp_path, assignments) == {}


def test_entropy_may_fall_once_the_task_is_solved(tmp_path):
    assert diagnosed(tmp_path, "env.kwargs.size=5 total_steps=15k ppo.entropy_coef=0", DEEPSEA_COUNT) == {}
    assert read_run(tmp_path).progress["ppo/entropy"][-8:].max() < 0.05


def test_the_bonus_may_lead_while_the_prize_is_rare(tmp_path):
    assert diagnosed(tmp_path, "env.kwargs.size=9 total_steps=8192 ppo.lr=0 curiosity.scale=0.1", DEEPSEA_COUNT) == {}
    run = read_run(tmp_path)
    assert run.ever_succeeded
    assert run.progress["curiosity/bonus_abs_mean"].mean() > 10 * run.progress["reward/trained_abs_mean"].mean()


@pytest.mark.parametrize(("scale", "titles"), [(0.02, []), (0.5, ["The bonus drowns the reward"])])
def test_a_sparse_task_allows_a_larger_bonus_until_it_is_mostly_won(tmp_path, scale, titles):
    lake = "env.id=FrozenLake-v1 env.success_return=1 env.normalize_reward=false total_steps=8192 ppo.lr=0"
    assert list(diagnosed(tmp_path, f"{lake} curiosity.decay=0 curiosity.scale={scale}", "classic")) == titles
    progress = read_run(tmp_path).progress
    assert (progress["curiosity/bonus_abs_mean"] > 3 * progress["reward/trained_abs_mean"]).all()


def test_train_resume_and_the_report_all_show_a_diagnosis(tmp_path):
    for arguments in (["train", "--steps", "2048", "--config", "classic", "--out"], ["resume", "--steps", "4096"]):
        result = CliRunner().invoke(main, [*arguments, str(tmp_path)])
        assert result.exit_code == 0 and "Cause" not in result.stdout
        assert f"Cause        {NO_REWARD}. All {int(arguments[2]):,} steps paid -1" in result.stderr
    write_report([tmp_path], tmp_path / "page.html")
    assert f"<h4>{NO_REWARD}</h4>" in (tmp_path / "page.html").read_text()
