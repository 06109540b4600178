"""SB3's PPO at its defaults, with and without our callback."""

import math
import time
from typing import Any

import gymnasium as gym
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback

from benchmarks.cases import Case
from benchmarks.measures.solving import GAP
from icm.config.settings import EnvSettings
from icm.envs.making import make_env
from icm.sb3 import CuriosityCallback

EPISODES, MOST_FAILURES = 100, 10


class TimedCuriosity(CuriosityCallback):
    seconds = 0.0

    def on_step(self) -> bool:
        began = time.process_time()
        going_on = super().on_step()
        self.seconds += time.process_time() - began
        return going_on

    def on_rollout_end(self) -> None:
        began = time.process_time()
        super().on_rollout_end()
        self.seconds += time.process_time() - began


class UntilSolved(BaseCallback):
    """By the rule of solving.py."""

    def __init__(self, case: Case) -> None:
        super().__init__()
        self._case, self._env = case, make_env(EnvSettings(**case.env))
        self._outcomes: list[bool] = []
        self._due, self._seed = 0.0, 10**6
        self.solved, self.seconds = False, 0.0

    def _on_step(self) -> bool:
        if episode := self.locals["infos"][0].get("episode"):
            self._outcomes = [*self._outcomes[1 - EPISODES :], self._succeeded(episode["r"], self.locals["infos"][0])]
        return not self.solved

    def _on_rollout_start(self) -> None:
        if self.num_timesteps < self._due or sum(self._outcomes[-20:]) < 8:
            return
        began, failures = time.process_time(), 0
        for _ in range(EPISODES):
            if (failures := failures + (not self._play())) > MOST_FAILURES:
                break
        self.solved, self._due = failures <= MOST_FAILURES, GAP * self.num_timesteps
        self.seconds += time.process_time() - began

    def _play(self) -> bool:
        self._seed += 1
        obs, info = self._env.reset(seed=self._seed)
        total, ended = 0.0, False
        while not ended:
            action = self.model.predict(obs, deterministic=True)[0]
            obs, reward, terminated, truncated, info = self._env.step(action if action.shape else int(action))
            total, ended = total + float(reward), terminated or truncated
        return self._succeeded(total, info)

    def _succeeded(self, episode_return: float, info: dict[str, Any]) -> bool:
        if self._case.solved_return is not None:
            return episode_return >= self._case.solved_return
        return bool(info.get("is_success", info.get("success")))


def measure(case: Case, variant: str, seed: int) -> dict[str, Any]:
    torch.set_num_threads(1)
    env = make_env(EnvSettings(**case.env))
    model = PPO(
        "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy", env, seed=seed
    )
    watcher, curiosity = UntilSolved(case), TimedCuriosity()
    began = time.process_time()
    model.learn(case.steps, [watcher, curiosity] if variant == "callback" else watcher)
    return {
        "steps": model.num_timesteps,
        "solved_at": model.num_timesteps if watcher.solved else math.inf,
        "seconds": round(time.process_time() - began - watcher.seconds, 1),
        "callback_seconds": round(curiosity.seconds, 2),
    }
