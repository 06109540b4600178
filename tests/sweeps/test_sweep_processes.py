"""The command as a process of its own, with the Ray that it starts."""

import signal
import subprocess
import sys
import time
from contextlib import suppress
from ipaddress import ip_address

import psutil


def is_loopback(address):
    parsed = ip_address(address.ip)
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_local_ray_is_private_and_ctrl_c_leaves_only_finished_trials(project):
    project.write(grid={"total_steps": [64, 10**9]})
    command = [sys.executable, project.main_py, "sweep", "plan.yaml", "--out", "out", "--cores", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as sweep:
        try:
            deadline = time.monotonic() + 120
            while not project.written() and sweep.poll() is None and time.monotonic() < deadline:
                time.sleep(0.1)
            started = psutil.Process(sweep.pid).children(recursive=True)
            commands = " ".join(" ".join(process.cmdline()) for process in started)
            sockets = [one for process in (psutil.Process(sweep.pid), *started) for one in process.net_connections()]
            sweep.send_signal(signal.SIGINT)
            _, errors = sweep.communicate(timeout=60)
        finally:
            sweep.kill()
    assert "raylet" in commands
    assert "dashboard.py" not in commands  # the process that asks cloud metadata addresses
    assert sockets and all(is_loopback(end) for one in sockets for end in (one.laddr, one.raddr) if end)
    assert sweep.returncode == 130
    assert errors.splitlines()[-1].startswith("Interrupted. Finished trials are kept.") and "Traceback" not in errors
    assert not list(filter(is_alive, started))
    assert [(row["total_steps"], row["status"]) for row in project.rows()] == [("64", "finished")]
    assert sorted(path.name for path in project.out.glob("*/")) == ["total_steps=64_seed=0"]
