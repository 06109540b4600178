"""Starting a private Ray on this machine, or joining a cluster."""

import logging
import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import psutil

from icm.errors import InputError, RunError, one_line
from icm.system.interrupts import Interrupts
from icm.system.processes import kill_all

CONNECT_SECONDS = 10
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def connected(address: str | None, cores: int | None, interrupts: Interrupts) -> Iterator[None]:
    """Ray, for the length of the block: the cluster at `address`, else the one this process has, else a new one."""
    with ExitStack() as stack:
        try:
            if address is not None:
                _join(stack, address)
            elif not ("ray" in sys.modules and sys.modules["ray"].is_initialized()):
                with interrupts.deferred():  # a Ray that is half started cannot be shut down
                    _start(stack, cores)
            # Ray prints a page to stdout for each lost worker, even with log_to_driver off. The pool says it in a line.
            stack.enter_context(patch("ray._private.worker._worker_logs_enabled", False, create=True))
            with interrupts.watching():  # again, because Ray has replaced the handler of SIGTERM
                interrupts.check()
                yield
        finally:
            with interrupts.deferred():
                stack.close()


@contextmanager
def kept_private() -> Iterator[None]:
    """Ray nodes that start in this block listen on loopback, want a token, and contact no other host."""
    variables = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this means loopback on every system
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",  # or any user of this machine could run code through it
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    with patch.dict(os.environ, variables), ExitStack() as stack:
        from ray._private.node import Node
        from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

        # Ray keeps the first token that it reads, and a later sweep of this process has another.
        forget_token = AuthenticationTokenLoader.instance().reset_cache
        forget_token()
        stack.callback(forget_token)

        # With the dashboard and statistics both off, Ray still starts this server, whose only job then is to ask
        # the clouds' metadata addresses where it is running. No option turns it off.
        with _staying_on_loopback(), patch.object(Node, "start_api_server"):
            yield


@contextmanager
def _leaving_no_process() -> Iterator[None]:
    """End the processes that the block started. Ray's own shutdown waits for neither workers nor simulators."""
    earlier = set(psutil.Process().children(recursive=True))
    import ray

    try:
        yield
    finally:
        started = set(psutil.Process().children(recursive=True)) - earlier
        ray.shutdown()
        kill_all(started)
        psutil.wait_procs(started, timeout=1)


def _staying_on_loopback() -> Any:
    """Otherwise Ray swaps 127.0.0.1 for the address of the route to a public DNS server."""
    return patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)


def _start(stack: ExitStack, cores: int | None) -> None:
    stack.enter_context(kept_private())
    import ray

    # Sockets go in here, and their paths may have about 100 characters, which rules out many a TMPDIR.
    parent = os.environ.get("RAY_TMPDIR") or ("/tmp" if os.name == "posix" else None)
    try:
        if parent:
            Path(parent).mkdir(parents=True, exist_ok=True)
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="icm-", dir=parent, ignore_cleanup_errors=True))
        stack.enter_context(_leaving_no_process())
        # Looking for TPUs would be another call to a metadata address.
        ray.init("local", num_cpus=cores, resources={"TPU": 0}, include_dashboard=False, _temp_dir=folder, **_QUIET)
    except Exception as error:
        raise RunError(f"Ray did not start: {one_line(error)}") from error


def _join(stack: ExitStack, address: str) -> None:
    if address != "auto" and _listening_host(address) in ("localhost", "127.0.0.1", "::1"):
        stack.enter_context(_staying_on_loopback())
    import ray

    stack.callback(ray.shutdown)
    try:
        ray.init(address, **_QUIET)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(
            f"Cannot join the Ray cluster at {address} ({one_line(error)[:200]}).\n"
            "Run this on one of its nodes, with the same Ray, Python and token."
        ) from error


def _listening_host(address: str) -> str:
    """Ray itself would retry a wrong address for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise InputError(f"--address takes the head node's HOST:PORT, such as 10.0.0.1:6379, or auto, not '{address}'.")
    try:
        socket.create_connection((host, port), CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Nothing answers at {address} ({getattr(error, 'strerror', None) or error}). "
            "Start the cluster with `ray start --head`, or leave --address out to use this machine."
        ) from error
    return host
