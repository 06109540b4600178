"""`train`, then `evaluate`, on one unchanged task from each family: `python -m benchmarks.families`."""

import json
import re
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import click

from benchmarks.results import machine, read_results, write_results

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "families.md"
EPISODES = 10


class Task(NamedTuple):
    family: str
    extra: str
    package: str
    env_id: str
    steps: int = 20_000


TASKS = (
    Task("dm_control", "dm-control", "dm-control", "dm_control/cartpole-swingup_sparse-v0"),
    Task("bsuite", "bsuite", "bsuite", "bsuite/catch-v0"),
    Task("MinAtar", "minatar", "minatar", "MinAtar/Breakout-v1"),
    Task("MiniHack", "minihack", "minihack", "MiniHack-Room-5x5-v0", 10_000),
    Task("panda-gym", "panda", "panda-gym", "PandaReach-v3", 10_000),
    Task("Crafter", "crafter", "crafter", "CrafterReward-v1", 4_000),
    Task("Fetch", "robotics", "gymnasium-robotics", "FetchReach-v4", 10_000),
    Task("Adroit", "robotics", "gymnasium-robotics", "AdroitHandDoorSparse-v1", 10_000),
)


def run(*arguments: object) -> str:
    command = [sys.executable, str(ROOT / "main.py"), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise click.ClickException(f"{' '.join(command)} failed:\n{result.stderr}")
    return result.stdout


def measure(task: Task) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        run("train", "--env", task.env_id, "--steps", task.steps, "--seed", 0, "--out", folder)
        summary = json.loads((Path(folder) / "summary.json").read_text())
        evaluation = json.loads(run("evaluate", folder, "--episodes", EPISODES, "--json"))
    return {
        "family": task.family,
        "env": task.env_id,
        "package": f"{task.package} {version(task.package)}",
        "engine": summary["engine"],
        "steps": evaluation["step"],
        "steps_per_second": summary["steps"] / summary["seconds"],
        "mean_return": evaluation["mean_return"],
        "success_rate": evaluation["success_rate"],
        "machine": machine(),
    }


def with_table(page: str) -> str:
    """The page, with the recorded results between its two marks."""
    rows = read_results("families")
    lines = ["| Task | Package | Engine | Steps | Steps a second | Return | Success |", "|---|---|---|--:|--:|--:|--:|"]
    for row in rows:
        success = f"{float(row['success_rate']):.0%}" if row["success_rate"] else "-"
        lines.append(
            f"| `{row['env']}` | {row['package']} | {row['engine']} | {int(row['steps']):,} "
            f"| {float(row['steps_per_second']):,.0f} | {float(row['mean_return']):.3g} | {success} |"
        )
    table = "\n".join([*lines, "", f"Measured on: {'; '.join(sorted({row['machine'] for row in rows}))}."])
    return re.sub(r"(?<=<!-- results -->\n).*(?=<!-- end -->)", lambda _: f"{table}\n", page, flags=re.DOTALL)


@click.command(help=__doc__)
@click.argument("families", nargs=-1, type=click.Choice([task.family for task in TASKS]))
@click.option("--save", is_flag=True, help="Write benchmarks/results/families.csv, and the table in docs/families.md.")
def main(families: tuple[str, ...], save: bool) -> None:
    rows: dict[str, dict[str, Any]] = {row["family"]: row for row in read_results("families")}
    for task in TASKS:
        if task.family in families or not families:
            rows[task.family] = measure(task)
            print(rows[task.family], flush=True)
    if save:
        write_results("families", [rows[task.family] for task in TASKS if task.family in rows])
        PAGE.write_text(with_table(PAGE.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    main()
