"""Steps per second, side by side on one core: `python -m benchmarks.speed`.

Everyone gets Stable-Baselines3's default PPO: 2048 steps, 10 epochs, batches of 64, separate 64x64 tanh networks.
We train the ICM, normalise observations and rewards, and write our logs and checkpoints; the peers do none of that.
Each measurement has a fresh process, pinned to one core, and leaves out start-up and the first rollouts.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

import click
import gymnasium as gym

from benchmarks.results import machine, write_results

ROLLOUT, WARM_UP_ROLLOUTS = 2048, 2
Measurement = dict[str, float]


class Stopwatch:
    """Call `lap` after each rollout and its update. It says whether to go on."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.laps: list[float] = []

    def lap(self) -> bool:
        self.laps.append(time.perf_counter())
        return len(self.laps) < WARM_UP_ROLLOUTS + 3 or self.laps[-1] - self.laps[WARM_UP_ROLLOUTS] < self.seconds

    def result(self) -> Measurement:
        timed = self.laps[WARM_UP_ROLLOUTS:]
        return {"steps_per_second": (len(timed) - 1) * ROLLOUT / (timed[-1] - timed[0])}


def ours(engine: str, env_id: str, watch: Stopwatch) -> Measurement:
    import icm

    metrics = []

    def lap(update: icm.Update) -> bool:
        metrics.append(update.metrics)
        return watch.lap()

    settings = {
        "engine": engine,
        "rollout.num_steps": ROLLOUT,
        "policy.hidden": [64, 64],
        "ppo": {"epochs": 10, "mini_batch_num": ROLLOUT // 64, "lr": 3e-4, "entropy_coef": 0.0},
        "curiosity.kind": "icm",
    }
    with tempfile.TemporaryDirectory() as folder:
        icm.train(env_id, 10**9, 0, folder, settings, callback=lap)
    phases = [tag for tag in metrics[0] if tag.endswith("_seconds")]
    return watch.result() | {
        tag.removeprefix("time/").replace("_seconds", "_us"): 1e6
        * statistics.fmean(row[tag] for row in metrics[WARM_UP_ROLLOUTS + 1 :])
        / ROLLOUT
        for tag in phases
    }


def peer(package: str, env_id: str, watch: Stopwatch) -> Measurement:
    import importlib

    import torch

    torch.set_num_threads(1)
    ppo = importlib.import_module(package).PPO
    model = ppo("MlpPolicy", env_id, n_steps=ROLLOUT, batch_size=64, n_epochs=10, seed=0, device="cpu")
    model.learn(ROLLOUT)
    while watch.lap():
        model.learn(ROLLOUT, reset_num_timesteps=False)
    return watch.result()


def bare(env_id: str, watch: Stopwatch) -> Measurement:
    env = gym.make(env_id, disable_env_checker=True)
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(ROLLOUT)]
    if isinstance(env.action_space, gym.spaces.Discrete):
        actions = [int(action) for action in actions]
    while watch.lap():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
    return watch.result()


RUNNERS: dict[str, Callable[[str, Stopwatch], Measurement]] = {
    "sb3": partial(peer, "stable_baselines3"),
    "sbx": partial(peer, "sbx"),
    "icm-torch": partial(ours, "torch"),
    "icm-compiled": partial(ours, "compiled"),
    "bare-env": bare,
}


def measure_in_new_process(runner: str, env_id: str, seconds: float) -> Measurement:
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    command = [sys.executable, "-m", "benchmarks.speed", "--only", runner, "--env", env_id, "--seconds", str(seconds)]
    done = subprocess.run(command, env=os.environ | one_thread, capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(f"{runner} failed on {env_id}; `make speed` installs the peers.\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


@click.command(help=__doc__)
@click.option("--env", "env_ids", multiple=True, default=["CartPole-v1", "HalfCheetah-v5"], show_default=True)
@click.option("--seconds", default=5.0, show_default=True, help="Length of each measurement.")
@click.option("--repeats", default=3, show_default=True)
@click.option("--only", type=click.Choice(list(RUNNERS)), help="Take one measurement in this process.")
@click.option("--save", is_flag=True, help="Write benchmarks/results/speed.csv.")
def main(env_ids: tuple[str, ...], seconds: float, repeats: int, only: str | None, save: bool) -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    if only:
        print(json.dumps(RUNNERS[only](env_ids[0], Stopwatch(seconds))))
        return
    print(machine(), *(f"{name} {version(name)}" for name in ("torch", "stable-baselines3", "sbx-rl")), sep=", ")
    rows: list[dict[str, Any]] = []
    for env_id in env_ids:
        speeds: dict[str, list[float]] = {runner: [] for runner in RUNNERS}
        for repeat in range(repeats):  # in turns, so that a slow spell of the machine hits everyone
            for runner in RUNNERS:
                measurement = measure_in_new_process(runner, env_id, seconds)
                speeds[runner].append(measurement["steps_per_second"])
                rows.append({"env": env_id, "runner": runner, "repeat": repeat} | measurement)
        print(f"\n{env_id:16}{'steps/s':>9}{'range':>18}{'x SB3':>8}")
        for runner, values in speeds.items():
            median, spread = statistics.median(values), f"{min(values):,.0f}-{max(values):,.0f}"
            print(f"{runner:16}{median:9,.0f}{spread:>18}{median / statistics.median(speeds['sb3']):8.1f}", flush=True)
    if save:
        write_results("speed", rows)


if __name__ == "__main__":
    main()
