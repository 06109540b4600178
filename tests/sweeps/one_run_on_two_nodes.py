"""Trains on two Ray nodes, and kills the second in the middle of an update. It needs a process of its own."""

import os
import sys
from functools import partial
from itertools import count
from pathlib import Path

import psutil
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from benchmarks.cluster import kill, two_nodes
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
                kill([raylet, *raylet.children(recursive=True)])
            return step(envs, actions)

        def open_once_joined(envs, *arguments, open_envs=remote_envs.RemoteEnvs.__init__):
            """The head's scheduler hears of a new node a little after the cluster lists it."""
            there = NodeAffinitySchedulingStrategy(node.node_id, soft=True)
            where = ray.remote(lambda: ray.get_runtime_context().get_node_id()).options(scheduling_strategy=there)
            while ray.get(where.remote()) != node.node_id:
                pass
            open_envs(envs, *arguments)

        remote_envs.RemoteEnvs.__init__, remote_envs.RemoteEnvs.step = open_once_joined, step_and_kill
        start_run(
            load_settings(sys.argv[1]), Path(sys.argv[2]), opener=partial(remote_envs.open_on_cluster, address, ())
        )
