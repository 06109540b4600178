"""The small CSV files that benchmarks leave in benchmarks/results/."""

import csv
import platform
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

FOLDER = Path(__file__).parent / "results"


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return f"{model[1] if model else platform.processor()}, Python {platform.python_version()}"


def write_results(name: str, rows: Sequence[dict[str, Any]]) -> None:
    path = FOLDER / f"{name}.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)), lineterminator="\n")
        writer.writeheader()
        for row in rows:
            writer.writerow({key: f"{value:.6g}" if isinstance(value, float) else value for key, value in row.items()})


def read_results(name: str) -> list[dict[str, str]]:
    path = FOLDER / f"{name}.csv"
    if not path.exists():
        return []
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def record(name: str, key: dict[str, Any], measure: Callable[[], dict[str, Any]], again: bool = False) -> None:
    """Add a row, unless it is there already. Several processes may do so at once."""

    def is_it(row: dict[str, str]) -> bool:
        return all(row[column] == str(value) for column, value in key.items())

    if not again and any(map(is_it, read_results(name))):
        return
    measured = key | measure()
    print(name, *measured.values(), flush=True)
    with FileLock(FOLDER / ".lock"):
        write_results(name, [*(row for row in read_results(name) if not is_it(row)), measured])
