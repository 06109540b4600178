"""Steps per second on each path that users take, side by side: `python -m benchmarks.speed [PATH]...`.

Within a path, everyone gets the same environment, networks and PPO settings. We also train the ICM, normalise
observations and rewards, and write our logs and checkpoints; the peers do none of that.
"""

import os
from functools import partial
from importlib.metadata import version
from statistics import median
from typing import Any, NamedTuple

import click

from benchmarks.results import machine, read_results, write_results
from benchmarks.runners import bare, ours, peer
from benchmarks.turns import Runner, take_turns
from icm.config import load_settings

PHASES = ("collect", "bonus", "returns", "policy_update", "curiosity_update")
SB3_DEFAULTS = ["rollout.num_steps=2048", "policy.hidden=[64,64]", "ppo={epochs: 10, mini_batch_num: 32}"]
RECURRENT_DEFAULTS = [
    *("env.id=CartPole-v1", "rollout.num_steps=128", "ppo={epochs: 10, mini_batch_num: 1}"),
    "policy={memory: lstm, memory_size: 64, sequence_length: 128}",
]
# SB3's own convolutional network, and the settings that it publishes for Atari.
PIXELS = [
    *("env.num_envs=8", "env.frame_stack=4", "rollout.num_steps=128", "curiosity={}", "imitation={}"),
    "ppo={epochs: 4, mini_batch_num: 4, lr: 2.5e-4, entropy_coef: 0.01}",
    "policy={hidden: [], image_features: 512, convolutions: [{filters: 32, kernel: 8, stride: 4}, "
    "{filters: 64, kernel: 4, stride: 2}, {filters: 64, kernel: 3}]}",
]


class Path(NamedTuple):
    title: str
    runners: dict[str, Runner]  # ratios are to the first
    turns: int = 3


def runner(run: Any, *overrides: str, preset: str = "classic", cores: int = 1) -> Runner:
    return Runner(partial(run, load_settings(preset, overrides)), cores)


def paths() -> dict[str, Path]:
    sb3, plain = partial(peer, "stable_baselines3"), "curiosity.kind=none"

    def dense(env_id: str) -> Path:
        given = (f"env.id={env_id}", *SB3_DEFAULTS)
        runners = {"SB3": runner(sb3, *given), "SBX": runner(partial(peer, "sbx"), *given)}
        runners |= {"icm": runner(ours, *given), "icm, torch engine": runner(ours, *given, "engine=torch")}
        return Path(env_id, runners | {"bare": runner(bare, *given)})

    def pixels(title: str, preset: str, *more: str) -> Path:
        def on(run: Any, *overrides: str) -> Runner:
            return runner(run, *more, *PIXELS, *overrides, preset=preset)

        runners = {"SB3": on(sb3), "SB3, with our allocator setting": on(partial(sb3, our_allocator=True))}
        return Path(title, runners | {"icm, no curiosity": on(ours, plain), "icm": on(ours), "bare": on(bare)}, 2)

    cartpole = ("env.id=CartPole-v1", *SB3_DEFAULTS)
    slow = (*cartpole, "env.wrappers=[benchmarks.runners:Busy]", "env.num_envs=8", "rollout.num_steps=256")
    minigrid = {
        "bare, as MiniGrid ships it": runner(partial(bare, as_shipped=True), preset="keycorridor"),
        "icm": runner(ours, preset="keycorridor"),
        "bare, with our faster view": runner(bare, preset="keycorridor"),
    }
    memory = {
        "RecurrentPPO": runner(partial(peer, "sb3_contrib"), *RECURRENT_DEFAULTS),
        "icm, lstm": runner(ours, *RECURRENT_DEFAULTS),
        "icm, gru": runner(ours, *RECURRENT_DEFAULTS, "policy.memory=gru"),
        "bare": runner(bare, *RECURRENT_DEFAULTS),
    }
    copies = {
        "icm, 1 env": runner(ours, *cartpole),
        "icm, 16 envs": runner(ours, *cartpole, "env.num_envs=16"),
        "icm, 16 envs of 128 steps": runner(ours, *cartpole, "env.num_envs=16", "rollout.num_steps=128"),
        "bare": runner(bare, *cartpole, "env.num_envs=16"),
    }
    workers = {
        "icm, 1 core": runner(ours, *slow),
        "icm, 2 cores, 2 workers": runner(ours, *slow, "env.subprocesses=true", "env.workers=2", cores=2),
        "icm, 2 cores, 8 workers": runner(ours, *slow, "env.subprocesses=true", cores=2),
        "bare, 1 core": runner(bare, *slow),
    }
    return {
        "cartpole": dense("CartPole-v1"),
        "halfcheetah": dense("HalfCheetah-v5"),
        "minigrid": Path("The `keycorridor` preset", minigrid),
        "memory": Path("CartPole-v1 with a memory", memory),
        "doom": pixels("My Way Home, 8 envs", "doom-dense"),
        "pong": pixels("Pong, 8 envs", "atari", "env.id=ALE/Pong-v5"),
        "copies": Path("Copies of CartPole-v1", copies),
        "workers": Path("8 envs that take 1 ms a step", workers, turns=2),
    }


def table(rows: list[dict[str, Any]]) -> str:
    """Medians over the repeats, with their range. A ratio is taken within each repeat."""

    def speeds(path: str, name: str) -> list[float]:
        return [float(row["steps"]) / float(row["seconds"]) for row in own(path, name)]

    def own(path: str, name: str) -> list[dict[str, Any]]:
        return [row for row in rows if (row["path"], row["runner"]) == (path, name)]

    def spread(values: list[float], form: str) -> str:
        return f"{median(values):{form}} ({min(values):{form}}-{max(values):{form}})"

    def phase(path: str, name: str, column: str) -> str:
        times = [1e6 * float(row[column]) / float(row["steps"]) for row in own(path, name) if row.get(column)]
        return f"{median(times):.1f}" if times else "-"

    lines = ["| Path | Runner | Steps/s | Times the first | µs a step, by phase |", "|---|---|---|---|---|"]
    for path, (title, runners, _) in paths().items():
        names = [name for name in runners if own(path, name)]
        for name in names:
            ratios = [ours / first for ours, first in zip(speeds(path, name), speeds(path, names[0]), strict=True)]
            phases = " / ".join(phase(path, name, f"{key}_seconds") for key in PHASES) if name.startswith("icm") else ""
            first, form = name == names[0], ".2f" if median(ratios) < 10 else ".1f"
            cells = (title * first, name, spread(speeds(path, name), ",.0f"), "" if first else spread(ratios, form))
            lines.append(f"| {' | '.join(cells)} | {phases} |")
    return "\n".join(lines)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(paths())))
@click.option("--repeats", default=3, show_default=True)
@click.option("--seconds", default=1.5, show_default=True, help="Least length of a turn.")
@click.option("--save", is_flag=True, help="Replace these paths' rows in benchmarks/results/speed.csv.")
def main(names: tuple[str, ...], repeats: int, seconds: float, save: bool) -> None:
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
    try:
        peers = ("torch", "stable-baselines3", "sb3-contrib", "sbx-rl")
        print(machine(), *(f"{name} {version(name)}" for name in peers), sep=", ")
    except ModuleNotFoundError as error:
        raise click.ClickException(f"{error.name} is missing. `make speed` installs the peers.") from error
    print("Phases:", " / ".join(PHASES))
    for name in names or paths():
        _, runners, turns = paths()[name]
        rows = [{"path": name} | row for row in take_turns(runners, repeats, turns, seconds)]
        print(f"\n{table(rows)}", flush=True)
        if save:
            write_results("speed", [row for row in read_results("speed") if row.get("path", name) != name] + rows)


if __name__ == "__main__":
    main()
