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

from benchmarks.results import FOLDER, read_results, write_results


@dataclass(frozen=True)
class Case:
    mark: float | None
    config: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    seeds: int = 5


CASES = {
    "defaults": Case(-120),
    "mountaincar": Case(-120, "mountaincar"),
    "mountaincar-continuous": Case(90, "mountaincar-continuous"),
    "cartpole": Case(475, "cartpole"),
    "cartpole-n-step": Case(400, None, {"env.id": "CartPole-v1", "rollout.use_gae": False}),
    "acrobot": Case(-100, "acrobot"),
    "pendulum": Case(-250, "pendulum"),
    "deepsea": Case(0.9, "deepsea"),
    "deepsea-ppo": Case(0.9, "deepsea", {"curiosity.kind": "none"}),
    "frozenlake": Case(0.9, "frozenlake"),
    "frozenlake-ppo": Case(0.9, "frozenlake", {"curiosity.kind": "none"}),
    "frozenlake-icm-alone": Case(0.9, "frozenlake", {"curiosity.episodic": "none"}),
    "frozenlake-episodic-alone": Case(0.9, "frozenlake", {"curiosity.kind": "constant"}),
    "acrobot-short-compiled": Case(-100, "acrobot", {"total_steps": 60_000, "engine": "compiled"}),
    "acrobot-short-torch": Case(-100, "acrobot", {"total_steps": 60_000, "engine": "torch"}),
    "pendulum-short-compiled": Case(-250, "pendulum", {"total_steps": 60_000, "engine": "compiled"}),
    "pendulum-short-torch": Case(-250, "pendulum", {"total_steps": 60_000, "engine": "torch"}),
    "cartpole-memory": Case(450, "cartpole-memory", seeds=3),
    "cartpole-memory-lstm": Case(450, "cartpole-memory", {"policy.memory": "lstm"}, seeds=3),
    "cartpole-memory-none": Case(450, "cartpole-memory", {"policy.memory": "none"}, seeds=3),
    "blackjack": Case(None, None, {"env.id": "Blackjack-v1", "total_steps": 100_000}, seeds=3),
    "taxi": Case(0, None, {"env.id": "Taxi-v4"}, seeds=3),
    "lunarlander": Case(200, "lunarlander", seeds=3),
    "minigrid": Case(0.9, "minigrid", seeds=3),
    "pong": Case(None, None, {"env.id": "ALE/Pong-v5", "total_steps": 4096, "ppo.epochs": 2}, seeds=1),
}
CURVES = ("deepsea", "deepsea-ppo")
CURVE_EVERY = 2048


def run(name: str, seed: int) -> tuple[dict[str, Any], list[dict[str, Any]]]:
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
    points = [(step, mean) for step, mean in curve if name in CURVES and step % CURVE_EVERY == 0]
    return (
        result | {"final_return": curve[-1][1], "steps_to_mark": next(passed, None)},
        [{"case": name, "seed": seed, "step": step, "return": mean} for step, mean in points],
    )


def replace_rows(table: str, name: str, seed: int, new: list[dict[str, Any]]) -> None:
    kept: list[dict[str, Any]] = [row for row in read_results(table) if (row["case"], row["seed"]) != (name, str(seed))]
    write_results(table, sorted(kept + new, key=lambda row: (list(CASES).index(row["case"]), int(row["seed"]))))


def draw_curves() -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 2.9), layout="constrained")
    axes, points = figure.subplots(), read_results("curves")
    for name, label, colour in zip(CURVES, ("PPO with the ICM", "plain PPO"), ("#e8710a", "#1a73e8"), strict=True):
        for seed in range(CASES[name].seeds):
            own = [row for row in points if (row["case"], row["seed"]) == (name, str(seed))]
            steps, returns = [int(row["step"]) / 1000 for row in own], [float(row["return"]) for row in own]
            axes.plot(steps, returns, color=colour, alpha=0.8, linewidth=1.3, label=None if seed else label)
    axes.set(title="DeepSea 20, five seeds each", xlabel="thousand steps", ylabel="mean return of 100 episodes")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="center right")
    figure.savefig(FOLDER.parents[1] / "docs" / "images" / "deepsea.png", dpi=130)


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
        for result, points in pool.map(run, *zip(*trials, strict=True)):
            print(*(f"{key}={value}" for key, value in result.items()), flush=True)
            replace_rows("learning", result["case"], result["seed"], [result])
            if points:
                replace_rows("curves", result["case"], result["seed"], points)
    if any(name in CURVES for name, _ in trials):
        draw_curves()
    print_table()


if __name__ == "__main__":
    main()
