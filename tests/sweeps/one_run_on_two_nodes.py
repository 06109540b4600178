"""Trains on two Ray nodes, and kills the second in the middle of an update. It needs a process of its own."""

import os
import sys
from functools import partial
from itertools import count
from pathlib import Path

import psutil
import ray

from benchmarks.faults.cluster import kill, two_nodes
from icm.api import start_run
from icm.config import load_settings
from icm.sweeps import remote_envs

if __name__ == "__main__":
    os.environ.update(RAY_health_check_period_ms="300", RAY_health_check_initial_delay_ms="0")  # or a loss takes 15 s
    with two_nodes() as (address, node):
        calls, step = count(), remote_envs.RemoteEnvs.step

        def step_and_kill(envs, actions):
            if next(calls) == 500:
                raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
                # Ray may have put every copy on the head, so one host is killed wherever it is.
                host = ray.get(envs._workers[-1].actor.__ray_call__.remote(lambda _: os.getpid()))
                kill([raylet, *raylet.children(recursive=True), psutil.Process(host)])
            return step(envs, actions)

        remote_envs.RemoteEnvs.step = step_and_kill
        start_run(
            load_settings(sys.argv[1]), Path(sys.argv[2]), opener=partial(remote_envs.open_on_cluster, address, ())
        )
