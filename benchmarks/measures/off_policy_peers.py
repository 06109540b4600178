"""Stable-Baselines3's SAC, or TQC with HER where a task has goals, for as long as the defaults took on that task."""

import math
import time
from typing import Any

import click
import gymnasium as gym
import numpy as np

from benchmarks.cases import Case
from benchmarks.measures.solving import DEFAULTS, fresh_seeds, succeeded
from benchmarks.results import read_results
from benchmarks.suite import OPEN
from icm.config import Settings
from icm.envs.making import make_env
from icm.envs.stepping.endings import SuccessWatch
from icm.system.seeding import episode_seed


def measure_peer(case: Case, settings: Settings) -> dict[str, Any]:
    import torch

    ours = [row for row in read_results("suite") if row["variant"] == DEFAULTS and OPEN[row["case"]] is case]
    if not ours:
        raise click.ClickException("Run the defaults on that case first: the peer gets as many seconds as they took.")
    seconds = max(float(row["seconds"]) for row in ours)
    torch.set_num_threads(1)
    model = _model(_env(settings), settings.seed, case.steps)
    began = time.process_time()
    model.learn(case.steps, callback=lambda *_: time.process_time() - began < seconds)
    figures = {"steps": model.num_timesteps, "seconds": round(time.process_time() - began, 1)}
    fresh, scores = _env(settings), []
    for episode in range(case.episodes):
        seed = episode_seed(fresh_seeds(settings), episode)
        episode_return, success = _play(model, fresh, SuccessWatch(settings.env), seed)
        scores.append(succeeded(case, episode_return, success) if case.mean_return is None else episode_return)
    return figures | {"score": float(np.mean(scores))}


def _has_goals(env: gym.Env) -> bool:
    return isinstance(env.observation_space, gym.spaces.Dict) and "desired_goal" in env.observation_space.spaces


def _env(settings: Settings) -> gym.Env:
    env = make_env(settings.env)
    return env if _has_goals(env) else gym.wrappers.FlattenObservation(env)


def _model(env: gym.Env, seed: int, steps: int) -> Any:
    """Both have the library's networks, two layers of 256. The RL Zoo's larger TQC would take a few hundred steps."""
    from sb3_contrib import TQC
    from stable_baselines3 import SAC, HerReplayBuffer

    common: dict[str, Any] = {"seed": seed, "device": "cpu", "buffer_size": steps}
    if not _has_goals(env):
        return SAC("MlpPolicy", env, **common)
    assert env.spec and env.spec.max_episode_steps
    episode_steps = env.spec.max_episode_steps
    return TQC(
        "MultiInputPolicy",
        env,
        replay_buffer_class=HerReplayBuffer,
        learning_starts=max(1000, episode_steps + 1),
        gamma=0.95 ** (1 / math.ceil(episode_steps / 200)),  # the Zoo's for Fetch, and a longer horizon in a maze
        learning_rate=1e-3,
        tau=0.05,
        **common,
    )


def _play(model: Any, env: gym.Env, watch: SuccessWatch, seed: int) -> tuple[float, bool | None]:
    obs, episode_return = env.reset(seed=seed)[0], 0.0
    while True:
        obs, reward, terminated, truncated, info = env.step(model.predict(obs, deterministic=True)[0])
        episode_return += float(reward)
        watch.note(info)
        if terminated or truncated:
            return episode_return, watch.result(info, episode_return)
