"""A run from its beginning to its end, whatever ends it: a trainer joined to a folder."""

import errno
import logging
import math
import time
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from icm.agents.agent import Agent
from icm.config import Settings
from icm.config.loading import differing_keys, require_saveable
from icm.config.secret_values import without_secrets
from icm.envs.factories import factory_checksum
from icm.envs.making import UNNAMED_FACTORY, EnvFactory
from icm.errors import IcmError, InputError, RunError, one_line
from icm.logs.trackers import require_trackers
from icm.rollout.updates import Update
from icm.runs.learner import Learner
from icm.runs.recorder import Recorder
from icm.runs.saved import settings_in
from icm.saving import folder as run_folder
from icm.saving.checkpoints import Checkpoints
from icm.saving.experience_files import ExperienceFiles
from icm.saving.named_code import named_code
from icm.saving.scoring import TASK_KEYS
from icm.saving.trust import Trust, mark_as_own
from icm.system.interrupts import Interrupts

Opener = Callable[[Settings, EnvFactory | None], AbstractContextManager[Learner]]
Callback = Callable[[Update], bool | None]
OnStart = Callable[[Path, Learner], None]
# A checkpoint's tensors and counters only make sense under the same values of these.
_FIXED_ON_RESUME = (
    *("seed", "objective", "rollout.num_steps", "policy.", "estimator.", "imitation.dataset"),
    *("env.num_envs", "env.frame_stack", "env.footprints", "env.obs_kinds", "env.float_maps", "env.normalize_obs"),
    *("env.adapters", "env.reward_weights", "env.reward_names", "adapt.model", "adapt.corrections", "adapt.hidden"),
    *("curiosity.kind", "curiosity.kwargs", "curiosity.measure", "curiosity.episodic", "curiosity.noveld"),
    *("curiosity.feature", "curiosity.hidden", "curiosity.value_head", "curiosity.ensemble_size", "curiosity.keys"),
    *("curiosity.normalize_features", "curiosity.place_size", "exploration.returning", "exploration.backward"),
    *("exploration.imitation", "exploration.entropy", "exploration.hindsight", "exploration.sharpening"),
)
_ANOTHER_TASK = "That is another task, and the logs will mix the two. To keep them apart, start a run with init_from."
_WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO)

log = logging.getLogger(__name__)


def start_run(
    open_learner: Opener,
    settings: Settings,
    out: Path | None,
    factory: EnvFactory | None = None,
    callback: Callback | None = None,
    on_start: OnStart | None = None,
) -> Agent:
    """Nothing is written until the settings, the environment and the engine have all proved to work."""
    require_saveable(settings)
    require_trackers(settings)
    if out is not None:
        run_folder.require_free(out)
    interrupts, checksum = Interrupts(), _checksum(settings, factory)
    with interrupts.watching(), open_learner(settings, factory) as learner:
        learner.start()
        interrupts.check()
        folder = run_folder.create_folder(out, settings)
        with run_folder.locked(folder):
            run_folder.require_free(folder)
            mark_as_own(folder, named_code(settings))
            return _run(folder, learner, interrupts, 0.0, _factory_name(learner, checksum), callback, on_start)


def resume_run(
    open_learner: Opener,
    path: str | Path,
    total_steps: Any = None,
    factory: EnvFactory | None = None,
    callback: Callback | None = None,
    on_start: OnStart | None = None,
    trust: bool = False,
) -> Agent:
    folder = run_folder.existing_run(path)
    changes: dict[str, Any] = {} if total_steps is None else {"total_steps": total_steps, "stop.by_itself": False}
    settings = run_folder.read_settings(folder, changes)
    if not settings.env.strict_spaces and (found := Checkpoints(folder).load()):  # it alone has format 1's pictures
        changes["env.obs_kinds"] = settings_in(found[1]).env.obs_kinds
        settings = run_folder.read_settings(folder, changes)
    summary = run_folder.read_summary(folder)
    if summary.get("solved") and total_steps is not None and settings.total_steps > summary.get("steps", 0):
        # Otherwise the next trial would end it again, short of the steps that are asked for.
        settings = run_folder.read_settings(folder, changes | {"stop.success_rate": None})
    calls = named_code(settings)
    permit = Trust(folder, calls, trust)
    permit.require([call.key for call in calls if not (factory and call.key == "env.id")])
    agent = _resume(open_learner, folder, settings, factory, callback, on_start)
    agent._require_trust = permit.require
    return agent


def _resume(
    open_learner: Opener,
    folder: Path,
    settings: Settings,
    factory: EnvFactory | None,
    callback: Callback | None,
    on_start: OnStart | None,
) -> Agent:
    with run_folder.locked(folder):
        pass  # refuse at once; the lock is held only later, so that forked workers do not inherit it
    interrupts, checksum = Interrupts(), _checksum(settings, factory)
    with interrupts.watching(), open_learner(settings, factory) as learner, run_folder.locked(folder):
        found, name = Checkpoints(folder).load(), _factory_name(learner, checksum)
        if found is None:
            learner.start()
            _prepare_to_start_again(folder, settings)
            return _run(folder, learner, interrupts, 0.0, name, callback, on_start)
        _, state = found
        _require_resumable(folder, settings, state)
        if experience := state.get("experience"):  # one that was migrated has brought its own rows
            files = ExperienceFiles(folder)
            experience.setdefault(
                "pieces", {name: files.read(name, *span) for name, span in experience["rings"].items()}
            )
        learner.restore(state)
        if learner.trials:
            learner.trials.solved = _is_solved(folder, settings, state)
        first_name = state.get("factory", name)
        if name and name.rpartition(" ")[0] != str(first_name).rpartition(" ")[0]:
            log.warning("The run began on %s and goes on with %s. %s", first_name, name, _ANOTHER_TASK)
        return _run(folder, learner, interrupts, state["seconds"], first_name, callback, on_start)


def _is_solved(folder: Path, settings: Settings, state: dict[str, Any]) -> bool:
    """Whether --until-solved ended the run at this checkpoint, and no more has been asked of it since."""
    summary, saved = run_folder.read_summary(folder), settings_in(state)
    ended_here = bool(summary.get("solved")) and summary.get("steps") == state["progress"]["step"]
    is_same_aim = settings.stop.success_rate == saved.stop.success_rate and settings.total_steps <= saved.total_steps
    return ended_here and is_same_aim


def _checksum(settings: Settings, factory: EnvFactory | None) -> str | None:
    """Take it before the factory is called, which may change the values that it reads."""
    return factory_checksum(factory) if factory and settings.env.id == UNNAMED_FACTORY else None


def _factory_name(learner: Learner, checksum: str | None) -> str | None:
    if checksum is None:
        return None
    spaces = learner.envs.spaces
    whole = zlib.crc32(f"{checksum} {spaces.observations.space} {spaces.actions.space}".encode(errors="replace"))
    return f"{learner.envs.call_one(0, 'name')} #{whole:08x}"


def _prepare_to_start_again(folder: Path, settings: Settings) -> None:
    """A run that was killed before its first checkpoint will write the same logs again. No other loses them."""
    summary = run_folder.read_summary(folder)
    if not summary and run_folder.is_a_seed(folder) and not (folder / run_folder.PROGRESS).exists():
        return  # it has been waiting for a core
    if summary.get("status") == "finished":
        raise InputError(
            f"{folder} has finished, but has no whole checkpoint to go on from. Restore its checkpoints, or repeat it "
            f"in a new folder with `train --config {folder / run_folder.CONFIG}`."
        )
    steps = summary.get("steps")
    is_early = isinstance(steps, int) and steps < settings.steps_per_update
    kept = ""
    if not is_early and (folder / run_folder.PROGRESS).exists():
        kept = f" Its logs so far are kept in {run_folder.set_logs_aside(folder)}."
    log.warning("There is no whole checkpoint in %s, so the run starts from step 0.%s", folder, kept)


def _require_resumable(folder: Path, settings: Settings, state: dict[str, Any]) -> None:
    saved, step = settings_in(state), state["progress"]["step"]
    edited = differing_keys(without_secrets(saved), without_secrets(settings))
    for key in edited:
        if key.startswith(_FIXED_ON_RESUME):
            raise InputError(
                f"{key} cannot change within a run. Undo that edit of {folder / run_folder.CONFIG} "
                "(the checkpoint's state.json has the old value), or start a new run."
            )
    if settings.total_steps < saved.total_steps and settings.total_updates * settings.steps_per_update < step:
        raise InputError(f"The run is already at step {step:,}. --steps is the total, so give more than that.")
    if of_task := [key for key in edited if key in (*TASK_KEYS, "env.success_return", "env.success_at")]:
        log.warning("%s changed in %s. %s", " and ".join(of_task), folder / run_folder.CONFIG, _ANOTHER_TASK)


def _run(
    folder: Path,
    learner: Learner,
    interrupts: Interrupts,
    earlier_seconds: float,
    factory_name: str | None,
    callback: Callback | None,
    on_start: OnStart | None,
) -> Agent:
    recorder = None
    try:
        with interrupts.deferred():
            if not (folder / run_folder.CONFIG).exists() or run_folder.read_settings(folder) != learner.settings:
                run_folder.write_settings(folder, learner.settings)
            recorder = Recorder(folder.absolute(), learner, earlier_seconds, factory_name)
        interrupts.check()
        if on_start:
            on_start(folder, learner)
        _train_to_end(learner, recorder, interrupts, callback)
        with interrupts.deferred():
            agent, statistics = learner.agent(folder), learner.envs.call_one(0, "statistics")
            agent._statistics = statistics.copy  # the environments are about to be closed
            recorder.checkpoint()
        recorder.note_findings()
        agent._carried_state = recorder.note_carried_state()
        with interrupts.deferred():
            recorder.write_summary(status := "finished" if learner.finished else "stopped")
    except BaseException as error:
        failure = _as_reported(error, folder, interrupts)
        if recorder is not None:
            with interrupts.deferred():
                _close_early(recorder, failure)
            recorder.finish_trackers("interrupted" if isinstance(failure, KeyboardInterrupt) else "failed")
        if failure is error:
            raise
        raise failure from error
    recorder.finish_trackers(status)
    return agent


def _train_to_end(learner: Learner, recorder: Recorder, interrupts: Interrupts, callback: Callback | None) -> None:
    settings = learner.settings
    deadline = time.monotonic() + (settings.stop.seconds or math.inf)
    while not learner.finished:
        before, update = learner.progress.step, learner.update()
        evaluates = learner.monitor and _is_due(settings.steps_between_evaluations or 1, before, update)
        try:
            if learner.monitor and evaluates:
                learner.monitor.evaluate(update, recorder.events)
        finally:  # the update is finished, whatever cuts its evaluation short
            with interrupts.deferred():
                recorder.log(update)
                # An evaluated policy may be the best.
                if evaluates or learner.precious or _is_due(settings.checkpoint.every_steps, before, update):
                    recorder.checkpoint()
                    recorder.write_summary("running")
        interrupts.check()
        if callback and (answer := callback(update)) is not None and not answer:
            break
        if time.monotonic() >= deadline:
            break


def _is_due(every_steps: int, before: int, update: Update) -> bool:
    """Whether the update passed a multiple of `every_steps`, or was the last."""
    return update.step // every_steps > before // every_steps or update.step >= update.total_steps


def _as_reported(error: BaseException, folder: Path, interrupts: Interrupts) -> BaseException:
    if interrupts.received and not isinstance(error, KeyboardInterrupt):
        return KeyboardInterrupt()  # the same signal may have reached a simulator's own process first
    if isinstance(error, OSError) and (
        error.errno in _WRITE_ERRORS or Path(str(error.filename)).is_relative_to(folder.absolute())
    ):
        return RunError(
            f"Cannot write to {folder}: {error.strerror}. Earlier checkpoints are whole: "
            "put that right, then continue with `resume`."
        )
    return error


def _close_early(recorder: Recorder, failure: BaseException) -> None:
    """Keep the last finished update, and say what happened, as far as the disk allows."""
    try:
        recorder.checkpoint()
    except OSError as error:
        if isinstance(failure, KeyboardInterrupt):
            log.warning("The last update could not be saved: %s.", error.strerror)
    with suppress(OSError):
        if isinstance(failure, KeyboardInterrupt):
            recorder.write_summary("interrupted")
        else:
            recorder.write_summary("failed", str(failure) if isinstance(failure, IcmError) else one_line(failure))
