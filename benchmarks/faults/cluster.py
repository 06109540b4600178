"""A sweep on a Ray cluster of two nodes, one of which is killed: `python -m benchmarks.faults.cluster`.

Both nodes are on this machine, on loopback. The environment is a module in the sweep's working directory, which is
deleted once the sweep has started, so that the nodes can only use what was sent to them.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import click
import psutil

from benchmarks.results import machine, write_results
from icm.sweeps.cluster import kept_private

MAIN = Path(__file__).resolve().parents[2] / "main.py"
MODULE = "import gymnasium\n\n\ndef make():\n    return gymnasium.make('CartPole-v1')\n"
PATIENCE_SECONDS = 600


@contextmanager
def two_nodes() -> Iterator[tuple[str, Any]]:
    """The cluster's address, and the node that is not its head."""
    with kept_private(), tempfile.TemporaryDirectory(prefix="icm-", dir="/tmp") as folder:
        from ray._private.node import Node
        from ray._private.parameter import RayParams

        common: dict[str, Any] = {
            "num_cpus": 1,
            "resources": {"TPU": 0},
            "object_store_memory": 2**28,
            "include_dashboard": False,
        }
        head = Node(RayParams(temp_dir=f"{folder}/head", **common), head=True, shutdown_at_exit=False)
        try:
            other = RayParams(gcs_address=head.gcs_address, temp_dir=f"{folder}/other", node_manager_port=0, **common)
            yield head.gcs_address, Node(other, shutdown_at_exit=False)
        finally:
            kill(psutil.Process().children(recursive=True))


def kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def outcomes(out: Path) -> dict[str, dict[str, Any]]:
    return {file.parent.name: json.loads(file.read_text()) for file in out.glob("[!.]*/trial.json")}


def kill_in_mid_trial(node: Any, out: Path, sweep: subprocess.Popen) -> int:
    """Once the node has finished one trial and is training another. Gives the number of trials done by then."""
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while sweep.poll() is None and time.monotonic() < deadline:
        done = outcomes(out)
        if any(outcome["node"] == node.node_id for outcome in done.values()):
            (out.parent / "own_task.py").unlink(missing_ok=True)
            if any(Path(node.temp_dir).glob("trial-*/run/progress.csv")):
                kill([raylet, *raylet.children(recursive=True)])
                return len(done)
        time.sleep(0.05)
    raise click.ClickException("The second node never ran two trials. Give more --trials.")


def weights_alone(run: Path) -> str:
    (run.parents[1] / "own_task.py").write_text(MODULE)
    alone = run.parents[1] / f"alone-{run.name}"
    command = [sys.executable, MAIN, "train", "--config", run / "config.yaml", "--out", alone]
    subprocess.run(list(map(str, command)), cwd=run.parents[1], check=True, capture_output=True)
    return json.loads((alone / "summary.json").read_text())["weights_sha256"]


@click.command()
@click.option("--trials", default=8, show_default=True)
@click.option("--steps", default=20_000, show_default=True, help="Of each trial.")
@click.option("--save", is_flag=True, help="Write benchmarks/results/cluster.csv.")
def main(trials: int, steps: int, save: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch, two_nodes() as (address, node):
        project = Path(scratch)
        out = project / "out"
        (project / "own_task.py").write_text(MODULE)
        plan = {"base": {"env.id": "own_task:make", "total_steps": steps}, "seeds": trials}
        (project / "plan.json").write_text(json.dumps(plan))
        command = [sys.executable, os.fspath(MAIN), "sweep", "plan.json", "--out", "out", "--address", address]
        sweep = subprocess.Popen(command, cwd=project)
        done_at_kill = kill_in_mid_trial(node, out, sweep)
        print(f"Killed the second node, after {done_at_kill} trials.", flush=True)
        exit_code, ended = sweep.wait(PATIENCE_SECONDS), outcomes(out)
        rerun = [name for name, outcome in ended.items() if outcome["attempts"] > 1]
        row = {
            "trials": trials,
            "done_at_kill": done_at_kill,
            "finished": sum(outcome["status"] == "finished" for outcome in ended.values()),
            "on_killed_node": sum(outcome["node"] == node.node_id for outcome in ended.values()),
            "run_again": len(rerun),
            "run_again_equal_to_train": sum(
                ended[name]["weights_sha256"] == weights_alone(out / name) for name in rerun
            ),
            "exit_code": exit_code,
            "ray": version("ray"),
            "machine": machine(),
        }
    print(*(f"{key:26}{value}" for key, value in row.items()), sep="\n")
    if save:
        write_results("cluster", [row])
    if exit_code or row["finished"] != trials or not rerun or row["run_again_equal_to_train"] != len(rerun):
        raise click.ClickException("The sweep did not come through the loss of a node.")


if __name__ == "__main__":
    main()
