"""SB3's PPO at its defaults, with and without our callback: `python -m benchmarks.sb3_curiosity [--case NAME]...`.

It skips the rows that benchmarks/results/sb3.csv has already, and redraws its table in docs/recipe-results.md.
"""

import time
from functools import partial
from typing import Any

import click
import gymnasium as gym
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback

from benchmarks.recipe_page import redraw_page
from benchmarks.results import record
from benchmarks.solving import EPISODES, GAP, MOST_FAILURES
from benchmarks.sparse_tasks import SB3_CASES, Case
from icm.config.settings import EnvSettings
from icm.envs.making import make_env
from icm.sb3 import CuriosityCallback

SEEDS = 3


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
    """By the rule of benchmarks/solving.py, and for SB3's sampled actions too."""

    def __init__(self, case: Case) -> None:
        super().__init__()
        self._case, self._env = case, make_env(EnvSettings(**case.env))
        self._outcomes: list[bool] = []
        self._due, self._seed = 0.0, 10**6
        self.solved, self.seconds = False, 0.0
        self.sampled_steps: int | None = None  # when 90 of the last 100 training episodes had succeeded

    def _on_step(self) -> bool:
        if episode := self.locals["infos"][0].get("episode"):
            self._outcomes = [*self._outcomes[1 - EPISODES :], self._succeeded(episode["r"], self.locals["infos"][0])]
            if self.sampled_steps is None and sum(self._outcomes) >= EPISODES - MOST_FAILURES:
                self.sampled_steps = self.num_timesteps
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


def run(case: Case, curious: bool, seed: int, settings: dict[str, Any] | None = None) -> dict[str, Any]:
    torch.set_num_threads(1)
    env = make_env(EnvSettings(**case.env))
    model = PPO(
        "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy", env, seed=seed
    )
    watcher, curiosity = UntilSolved(case), TimedCuriosity(settings)
    began = time.process_time()
    model.learn(case.steps, [watcher, curiosity] if curious else watcher)
    return {
        "solved": int(watcher.solved),
        "steps": model.num_timesteps,
        "sampled_steps": watcher.sampled_steps,
        "seconds": round(time.process_time() - began - watcher.seconds, 1),
        "callback_seconds": round(curiosity.seconds, 2),
    }


@click.command(help=__doc__)
@click.option("--case", "cases", multiple=True, type=click.Choice(list(SB3_CASES)), help="Default: all.")
@click.option("--variant", "variants", multiple=True, type=click.Choice(["callback", "alone"]), help="Default: both.")
def main(cases: tuple[str, ...], variants: tuple[str, ...]) -> None:
    for name in cases or SB3_CASES:
        for variant in variants or ("callback", "alone"):
            for seed in range(SEEDS):
                measure = partial(run, SB3_CASES[name], variant == "callback", seed)
                record("sb3", {"case": name, "variant": variant, "seed": seed}, measure)
    redraw_page()


if __name__ == "__main__":
    main()
