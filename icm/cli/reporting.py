"""How every command reports: notices and errors on stderr, results on stdout, and the exit code."""

import contextlib
import ctypes
import logging
import os
import sys
import traceback
from collections.abc import Iterator
from typing import Any

import click

from icm.errors import IcmError, InputError

INTERRUPTED = 130


def _remember_debug(context: click.Context, _: click.Parameter, value: bool) -> None:
    context.meta["debug"] = value or context.meta.get("debug", False)


DEBUG_OPTION = click.option(
    "--debug", is_flag=True, expose_value=False, callback=_remember_debug, help="Show an error's full traceback."
)


def say(message: str) -> None:
    with contextlib.suppress(OSError):  # nobody may be listening any more, which is no reason to stop a run
        print(message, file=sys.stderr, flush=True)  # the sys.stderr of the moment, which a progress bar replaces


@contextlib.contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Keep what environments print, from Python or from C, out of a command's result."""
    real_stdout = os.dup(1)
    mute_stdout()
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)
        os.dup2(real_stdout, 1)
        os.close(real_stdout)


def mute_stdout() -> None:
    """From now on, whatever is printed goes to stderr."""
    sys.stdout.flush()
    os.dup2(2, 1)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


class Program(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, context: click.Context) -> Any:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        notices, log = _Notices(), logging.getLogger("icm")
        log.addHandler(notices)
        log.propagate = False
        try:
            return super().invoke(context)
        except click.UsageError as error:
            say(f"Error: {error.format_message()} See --help.")
            context.exit(error.exit_code)
        except IcmError as error:
            if context.meta.get("debug"):
                traceback.print_exc()
            elif error.frames:
                say(f"In your code:\n{error.frames.rstrip()}")
            say(f"Error: {error}")
            context.exit(error.exit_code)
        except OSError as error:
            if error.filename is None or context.meta.get("debug"):
                raise
            say(f"Error: Cannot use {str(error.filename)[:200]}: {error.strerror}.")
            context.exit(InputError.exit_code)
        except KeyboardInterrupt as interrupt:
            say(f"Interrupted. {interrupt}".strip())
            context.exit(INTERRUPTED)
        finally:
            log.removeHandler(notices)
            log.propagate = True
