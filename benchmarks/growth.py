"""Time and memory at ten times the rollout, the environments and the run: `python -m benchmarks.growth`.

Each case trains on CartPole-v1 in a fresh process, with minibatches of 64.
"""

import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median

import click
import psutil

from benchmarks.results import machine, write_results

# Steps in a rollout of each environment, environments, and updates.
CASES = {
    "usual": (2048, 1, 50),
    "10x the rollout": (20_480, 1, 5),
    "10x the environments": (2048, 10, 5),
    "10x the run": (2048, 1, 500),
}


def measure(num_steps: int, num_envs: int, updates: int) -> tuple[float, float]:
    """Microseconds a step after the first update, and the most resident megabytes seen after one."""
    import icm

    rows, samples = num_steps * num_envs, []
    settings = {"rollout.num_steps": num_steps, "env.num_envs": num_envs, "ppo.mini_batch_num": rows // 64}

    def sample(update: icm.Update) -> None:
        samples.append((time.perf_counter(), psutil.Process().memory_info().rss / 1e6))

    with tempfile.TemporaryDirectory() as folder:
        icm.train("CartPole-v1", rows * (updates + 1), 0, folder, settings, callback=sample)
    return 1e6 * (samples[-1][0] - samples[0][0]) / (rows * updates), max(size for _, size in samples)


def table(rows: list[dict[str, str]]) -> str:
    lines = ["| Case | Steps in an update | Steps timed | µs a step | Memory, MB |", "|---|---|---|---|---|"]
    for name, (num_steps, num_envs, updates) in CASES.items():
        times, sizes = ([float(row[key]) for row in rows if row["case"] == name] for key in ("micros", "megabytes"))
        spread = f"{median(times):.1f} ({min(times):.1f}-{max(times):.1f})"
        steps = num_steps * num_envs
        lines.append(f"| {name} | {steps:,} | {steps * updates:,} | {spread} | {median(sizes):.0f} |")
    return "\n".join(lines)


@click.command(help=__doc__)
@click.option("--save", is_flag=True, help="Write benchmarks/results/growth.csv.")
def main(save: bool) -> None:
    rows = []
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in list(CASES) * 3:
            micros, megabytes = pool.submit(measure, *CASES[name]).result()
            rows.append({"case": name, "micros": f"{micros:.2f}", "megabytes": f"{megabytes:.1f}"})
    print(machine(), table(rows), sep="\n")
    if save:
        write_results("growth", rows)


if __name__ == "__main__":
    main()
