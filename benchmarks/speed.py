"""Steps per second, side by side on one core: `python -m benchmarks.speed`.

Everyone gets Stable-Baselines3's default PPO: 2048 steps, 10 epochs, batches of 64, separate 64x64 tanh networks.
We train the ICM, normalise observations and rewards, and write our logs and checkpoints; the peers do none of that.

Each runner has a process of its own, pinned to the same core. After a warm-up they take short turns, so that a slow
spell of the machine falls on all of them. A figure is all of a runner's steps over all of its time.
"""

import importlib
import multiprocessing
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from multiprocessing.connection import Connection
from typing import Any

import click

from benchmarks.results import machine, write_results

ROLLOUT, WARM_UP_ROLLOUTS = 2048, 2


class Turns:
    """A runner calls `lap` after each rollout and its update. When its turn is over, that waits for the next."""

    def __init__(self, pipe: Connection) -> None:
        self.pipe, self.warm_up, self.seconds, self.began = pipe, WARM_UP_ROLLOUTS, 0.0, 0.0
        self.totals: Counter[str] = Counter()

    def lap(self, phases: dict[str, float] | None = None) -> bool:
        self.warm_up -= 1
        self.totals.update({"steps": ROLLOUT, **(phases or {})})
        elapsed = time.perf_counter() - self.began
        if self.warm_up > 0 or elapsed < self.seconds:
            return True
        self.pipe.send({"seconds": elapsed, **self.totals})
        self.seconds, self.totals = self.pipe.recv(), Counter()
        self.began = time.perf_counter()
        return self.seconds > 0


def ours(engine: str, env_id: str, turns: Turns) -> None:
    import icm

    def lap(update: icm.Update) -> bool:
        return turns.lap({tag[5:]: value for tag, value in update.metrics.items() if tag.endswith("_seconds")})

    settings = {
        "engine": engine,
        "rollout.num_steps": ROLLOUT,
        "policy.hidden": [64, 64],
        "ppo": {"epochs": 10, "mini_batch_num": ROLLOUT // 64, "lr": 3e-4, "entropy_coef": 0.0},
        "curiosity.kind": "icm",
    }
    with tempfile.TemporaryDirectory() as folder:
        icm.train(env_id, 10**9, 0, folder, settings, callback=lap)


def peer(package: str, env_id: str, turns: Turns) -> None:
    import torch

    torch.set_num_threads(1)
    ppo = importlib.import_module(package).PPO
    model = ppo("MlpPolicy", env_id, n_steps=ROLLOUT, batch_size=64, n_epochs=10, seed=0, device="cpu")
    model.learn(ROLLOUT)
    while turns.lap():
        model.learn(ROLLOUT, reset_num_timesteps=False)


def bare(env_id: str, turns: Turns) -> None:
    import gymnasium as gym

    env = gym.make(env_id, disable_env_checker=True)
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(ROLLOUT)]
    if isinstance(env.action_space, gym.spaces.Discrete):
        actions = [int(action) for action in actions]
    while turns.lap():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()


RUNNERS: dict[str, Callable[[str, Turns], None]] = {
    "sb3": partial(peer, "stable_baselines3"),
    "sbx": partial(peer, "sbx"),
    "icm-torch": partial(ours, "torch"),
    "icm-compiled": partial(ours, "compiled"),
    "bare-env": bare,
}


def serve(runner: str, env_id: str, pipe: Connection) -> None:
    RUNNERS[runner](env_id, Turns(pipe))


def measure(env_id: str, rounds: int, seconds: float) -> list[dict[str, Any]]:
    context, pipes, processes = multiprocessing.get_context("spawn"), {}, []
    for runner in RUNNERS:
        pipes[runner], theirs = context.Pipe()
        processes.append(context.Process(target=serve, args=(runner, env_id, theirs), daemon=True))
        processes[-1].start()
        theirs.close()
        pipes[runner].recv()  # warmed up
    rows = []
    for number in range(rounds):
        for runner, pipe in pipes.items():
            pipe.send(seconds)
            rows.append({"env": env_id, "runner": runner, "round": number} | pipe.recv())
    for pipe, process in zip(pipes.values(), processes, strict=True):
        pipe.send(0)
        process.join()
    return rows


def print_table(env_id: str, rows: list[dict[str, Any]]) -> None:
    def total(runner: str, column: str) -> float:
        return sum(row[column] for row in rows if row["runner"] == runner)

    speeds = {runner: total(runner, "steps") / total(runner, "seconds") for runner in RUNNERS}
    print(f"\n{env_id:16}{'steps/s':>9}{'range of turns':>18}{'x SB3':>8}")
    for runner, speed in speeds.items():
        turns = [row["steps"] / row["seconds"] for row in rows if row["runner"] == runner]
        print(f"{runner:16}{speed:9,.0f}{f'{min(turns):,.0f}-{max(turns):,.0f}':>18}{speed / speeds['sb3']:8.1f}")
    phases = [key for key in next(row for row in rows if row["runner"] == "icm-compiled") if key.endswith("_seconds")]
    shares = (f"{key[:-8]} {1e6 * total('icm-compiled', key) / total('icm-compiled', 'steps'):.1f}" for key in phases)
    print("icm-compiled, microseconds a step:", ", ".join(shares), flush=True)


@click.command(help=__doc__)
@click.option("--env", "env_ids", multiple=True, default=["CartPole-v1", "HalfCheetah-v5"], show_default=True)
@click.option("--rounds", default=10, show_default=True, help="Turns for each runner.")
@click.option("--seconds", default=1.5, show_default=True, help="Least length of a turn.")
@click.option("--save", is_flag=True, help="Write benchmarks/results/speed.csv.")
def main(env_ids: tuple[str, ...], rounds: int, seconds: float, save: bool) -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
    try:
        print(machine(), *(f"{name} {version(name)}" for name in ("torch", "stable-baselines3", "sbx-rl")), sep=", ")
    except ModuleNotFoundError as error:
        raise click.ClickException(f"{error.name} is missing. `make speed` installs the peers.") from error
    rows = []
    for env_id in env_ids:
        rows += (measured := measure(env_id, rounds, seconds))
        print_table(env_id, measured)
    if save:
        write_results("speed", rows)


if __name__ == "__main__":
    main()
