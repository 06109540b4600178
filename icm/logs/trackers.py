"""MLflow and Weights & Biases. Each works in a thread of its own, so one that fails or hangs never stops training."""

import json
import logging
import math
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple, Protocol

from icm.config import Settings
from icm.config.loading import setting_values
from icm.config.secret_values import without_secrets
from icm.errors import InputError, one_line
from icm.system.files import write_atomically
from icm.system.imports import require_extra

SECONDS_TO_FINISH = 30.0
PROJECT = "icm"

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    folder: Path
    name: str
    settings: dict[str, Any]  # by dotted key
    earlier_id: str | None


class Row(NamedTuple):
    step: int
    scalars: dict[str, float]


class Client(Protocol):
    id: str

    def add(self, rows: list[Row]) -> None: ...

    def finish(self, status: str) -> None: ...


class MLflow:
    def __init__(self, entry: Entry) -> None:
        from mlflow import MlflowClient
        from mlflow.entities import Param

        self._client = client = MlflowClient()
        self._last_step = -1
        if entry.earlier_id and client.get_run(entry.earlier_id).info.lifecycle_stage == "active":
            self.id = entry.earlier_id
            client.update_run(self.id, status="RUNNING")
            self._last_step = max((one.step for one in client.get_metric_history(self.id, "ppo/lr")), default=-1)
        else:
            self.id = client.create_run(self._experiment_id(), run_name=entry.name).info.run_id
        # Parameters cannot change, so a setting that was edited before a resume becomes a tag.
        known, given = client.get_run(self.id).data.params, {key: str(value) for key, value in entry.settings.items()}
        client.log_batch(self.id, params=[Param(key, text[:6000]) for key, text in given.items() if key not in known])
        for key, text in given.items():
            if known.get(key, text[:6000]) != text[:6000]:
                client.set_tag(self.id, f"resumed.{key}", text[:6000])

    def _experiment_id(self) -> str:
        """A deleted experiment keeps its name, and restoring it would bring its runs back. So we number it."""
        from mlflow.environment_variables import MLFLOW_EXPERIMENT_ID, MLFLOW_EXPERIMENT_NAME

        if given := MLFLOW_EXPERIMENT_ID.get():
            return given
        wanted = MLFLOW_EXPERIMENT_NAME.get() or PROJECT
        names = chain([wanted], (f"{wanted}-{number}" for number in count(2)))
        return next(one for one in map(self._experiment, names) if one.lifecycle_stage == "active").experiment_id

    def _experiment(self, name: str) -> Any:
        if self._client.get_experiment_by_name(name) is None:
            with suppress(Exception):  # another run of the sweep may just have made it
                self._client.create_experiment(name)
        return self._client.get_experiment_by_name(name)

    def add(self, rows: list[Row]) -> None:
        from mlflow.entities import Metric

        now = round(1000 * time.time())
        # After a kill, the steps since the last checkpoint come again.
        new = [row for row in rows if row.step > self._last_step]
        metrics = [Metric(tag, value, now, step) for step, scalars in new for tag, value in scalars.items()]
        self._client.log_batch(self.id, metrics)

    def finish(self, status: str) -> None:
        self._client.set_terminated(self.id, {"finished": "FINISHED", "failed": "FAILED"}.get(status, "KILLED"))


class WeightsAndBiases:
    def __init__(self, entry: Entry) -> None:
        import wandb

        self.id = entry.earlier_id or secrets.token_hex(8)
        self._run = wandb.init(
            project=wandb.setup().settings.project or PROJECT,
            id=self.id,
            resume="allow",
            name=entry.name,
            dir=entry.folder,
            reinit="create_new",  # beside any run of the user's own
            # Its metadata holds the command line, and so any secret that --set gave.
            settings=wandb.Settings(console="off", quiet=True, x_disable_meta=True),
        )
        self._run.config.update(entry.settings, allow_val_change=True)

    def add(self, rows: list[Row]) -> None:
        for step, scalars in rows:
            if step >= self._run.step:
                self._run.log(scalars, step=step, commit=True)

    def finish(self, status: str) -> None:
        self._run.finish(exit_code=int(status == "failed"))


CLIENTS: dict[str, Callable[[Entry], Client]] = {"mlflow": MLflow, "wandb": WeightsAndBiases}


def require_trackers(settings: Settings) -> None:
    for name in settings.trackers:
        require_extra(name, name, f"The tracker {name}")


class Tracker:
    """Its entry's id is kept in the run folder, in NAME.id, so that a resumed run continues it."""

    def __init__(self, name: str, folder: Path, settings: Settings) -> None:
        self._name, self._folder, self._settings = name, folder, without_secrets(settings)
        self._queue: SimpleQueue[Row | str] = SimpleQueue()  # rows, and at last the run's status
        self._thread = threading.Thread(target=self._work, name=f"icm {name}", daemon=True)
        self._thread.start()

    def add(self, step: int, scalars: dict[str, float]) -> None:
        if self._thread.is_alive():
            self._queue.put(Row(step, {tag: float(value) for tag, value in scalars.items() if math.isfinite(value)}))

    def finish(self, status: str) -> None:
        self._queue.put(status)
        self._thread.join(SECONDS_TO_FINISH)
        if self._thread.is_alive():
            log.warning("The tracker %s does not answer, so its entry is unfinished. The run is saved.", self._name)

    def _work(self) -> None:
        try:
            self._send_to(self._open())
        except Exception as error:
            cause = str(error) if isinstance(error, InputError) else one_line(error)
            log.warning("The tracker %s has failed, and training goes on without it. %s", self._name, cause)

    def _open(self) -> Client:
        require_extra(self._name, self._name, "It")
        settings, id_file = self._settings, self._folder / f"{self._name}.id"
        title = ", ".join(filter(None, (settings.env.id, settings.label, f"seed {settings.seed}")))
        values = json.loads(json.dumps(setting_values(settings), default=str, skipkeys=True))
        earlier = id_file.read_text(encoding="utf-8").strip() if id_file.exists() else None
        client = CLIENTS[self._name](Entry(self._folder, title, values, earlier))
        write_atomically(id_file, client.id.encode())
        return client

    def _send_to(self, client: Client) -> None:
        """All the rows that are waiting go at once, so a slow server falls no further behind."""
        while True:
            items = [self._queue.get() for _ in range(max(self._queue.qsize(), 1))]
            client.add([item for item in items if isinstance(item, Row)])
            if isinstance(items[-1], str):
                client.finish(items[-1])
                return
