"""Whether each task is learned, seed by seed: `python -m benchmarks.learning [CASE]...`.

Settings were tuned on seeds from 100 up, and these runs use seeds from 0. A run's figure is the mean return of its
last 100 training episodes. Results replace those of the same case and seed in benchmarks/results/learning.csv.
"""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing import get_context
from typing import Any

import click

from benchmarks.results import read_results, write_results


@dataclass(frozen=True)
class Case:
    mark: float | None
    config: str
    settings: dict[str, Any] = field(default_factory=dict)
    seeds: int = 5


CASES = {
    "classic": Case(-120, "classic"),
    "mountaincar": Case(-120, "mountaincar"),
    "mountaincar-continuous": Case(90, "mountaincar-continuous"),
    "cartpole": Case(475, "cartpole"),
    "cartpole-n-step": Case(400, "classic", {"env.id": "CartPole-v1", "rollout.use_gae": False}),
    "acrobot": Case(-100, "acrobot"),
    "pendulum": Case(-250, "pendulum"),
    "acrobot-short-compiled": Case(-100, "acrobot", {"total_steps": 60_000, "engine": "compiled"}),
    "acrobot-short-torch": Case(-100, "acrobot", {"total_steps": 60_000, "engine": "torch"}),
    "pendulum-short-compiled": Case(-250, "pendulum", {"total_steps": 60_000, "engine": "compiled"}),
    "pendulum-short-torch": Case(-250, "pendulum", {"total_steps": 60_000, "engine": "torch"}),
    "cartpole-memory": Case(450, "cartpole-memory", seeds=3),
    "cartpole-memory-lstm": Case(450, "cartpole-memory", {"policy.memory": "lstm"}, seeds=3),
    "cartpole-memory-none": Case(450, "cartpole-memory", {"policy.memory": "none"}, seeds=3),
    "blackjack": Case(None, "classic", {"env.id": "Blackjack-v1", "total_steps": 100_000}, seeds=3),
    "taxi": Case(0, "classic", {"env.id": "Taxi-v4"}, seeds=3),
    "lunarlander": Case(200, "lunarlander", seeds=3),
    "minigrid": Case(0.9, "minigrid", seeds=3),
    "pong": Case(None, "classic", {"env.id": "ALE/Pong-v5", "total_steps": 4096, "ppo.epochs": 2}, seeds=1),
}


def run(name: str, seed: int) -> dict[str, Any]:
    import icm

    case, curve = CASES[name], []
    with tempfile.TemporaryDirectory() as folder:
        icm.train(
            seed=seed,
            out=folder,
            config=case.config,
            settings=case.settings,
            callback=lambda update: curve.append((update.step, update.mean_return)),
        )
    passed = (step for step, mean in curve if case.mark is not None and mean is not None and mean > case.mark)
    result = {"case": name, "seed": seed, "steps": curve[-1][0], "mark": case.mark}
    return result | {"final_return": curve[-1][1], "steps_to_mark": next(passed, None)}


def replace_row(new: dict[str, Any]) -> None:
    key = new["case"], str(new["seed"])
    kept: list[dict[str, Any]] = [row for row in read_results("learning") if (row["case"], row["seed"]) != key]
    write_results("learning", sorted([*kept, new], key=lambda row: (list(CASES).index(row["case"]), int(row["seed"]))))


def print_table() -> None:
    """The rows of docs/results.md."""
    for name in CASES:
        if rows := [row for row in read_results("learning") if row["case"] == name]:
            finals = ", ".join(f"{float(row['final_return']):.3g}" if row["final_return"] else "-" for row in rows)
            reached = [f"{int(row['steps_to_mark']) / 1000:.0f}k" if row["steps_to_mark"] else "-" for row in rows]
            steps, mark = f"{int(rows[0]['steps']) / 1000:.0f}k", rows[0]["mark"]
            print(f"| `{name}` | {steps} | {mark} | {finals} | {', '.join(reached) if mark else ''} |")


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)), metavar="[CASE]...")
@click.option("--jobs", default=2, show_default=True, help="Runs at a time.")
def main(names: tuple[str, ...], jobs: int) -> None:
    trials = [(name, seed) for name in names or CASES for seed in range(CASES[name].seeds)]
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        for result in pool.map(run, *zip(*trials, strict=True)):
            print(*(f"{key}={value}" for key, value in result.items()), flush=True)
            replace_row(result)
    print_table()


if __name__ == "__main__":
    main()
