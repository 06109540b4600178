"""An agent's episodes as a Minari dataset, written as they end."""

import errno
import json
import logging
import re
import string
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import minari
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_dataset import parse_dataset_id
from minari.dataset.minari_storage import MinariStorage
from minari.namespace import create_namespace, list_local_namespaces
from minari.storage import get_dataset_path

from icm import __version__
from icm.agents.dataset_files import DatasetFiles
from icm.agents.evaluation import Player
from icm.agents.scripts import Script
from icm.agents.trajectories import Trajectory, record_episode
from icm.config.secret_values import hidden
from icm.config.starts import Start
from icm.curiosity.curiosity import Curiosity
from icm.envs.batched.first_copy import FirstCopy
from icm.envs.starts import check_starts
from icm.errors import InputError, RunError
from icm.system.interrupts import Interrupts

SECONDS_BETWEEN_WRITES = 0.5
_ARRAY_SPACES = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary

log = logging.getLogger(__name__)


def free_dataset_id(name: str) -> str:
    """`name`, with the version that Minari requires, if no dataset has it yet."""
    dataset_id = name if re.search(r"-v\d+$", name) else f"{name}-v0"
    try:
        parse_dataset_id(dataset_id)
    except (ValueError, TypeError):
        raise InputError(
            f"'{name[:80]}' is not a Minari id. Use letters, digits, - and _, as in expert-v0 or cartpole/expert-v0. "
            "A name before a slash needs two characters or more."
        ) from None
    if "data" in dataset_id.split("/"):  # Minari would list what holds such a folder as one dataset
        raise InputError("Minari keeps the name `data` for itself. Choose another namespace.")
    if get_dataset_path(dataset_id).exists():
        raise InputError(
            f"The dataset {dataset_id} already exists, in {get_dataset_path(dataset_id)}. "
            "Choose another name or version."
        )
    return dataset_id


def collect_dataset(
    player: Player,
    curiosity: Curiosity | None,
    dataset_id: str,
    episodes: int,
    starts: Sequence[Start],
    on_episode: Callable[[Trajectory], None],
) -> Path:
    """Episodes take the starts in turn. `on_episode` gets each one once it is on the disk."""
    check_starts(player.env, starts)
    interrupts = Interrupts()
    with interrupts.watching(), closing(_new_files(dataset_id)) as files:
        storage, batch = _new_storage(files, dataset_id, player), _Batch(files, interrupts, on_episode)
        try:
            for episode in range(episodes):
                start = starts[episode % len(starts)] if starts else {}
                trajectory, bonus = record_episode(player, episode, start, curiosity)
                if episode == 0 and trajectory.states is None:
                    log.warning("%s shows no simulator state, so the dataset has none.", player.agent._env.id)
                # No seed repeats one copy of a batch by itself.
                seed = None if isinstance(player.env, FirstCopy) else start.get("seed", player.seed_of(episode))
                batch.add(trajectory, _as_buffer(trajectory, bonus, storage, seed, start))
                interrupts.check()
        finally:
            batch.write()
    return files.folder


class _Batch:
    """The episodes that are not on the disk yet. Short ones wait for others, since each write waits for the disk."""

    def __init__(self, files: DatasetFiles, interrupts: Interrupts, on_episode: Callable[[Trajectory], None]) -> None:
        self._files, self._interrupts, self._on_episode = files, interrupts, on_episode
        self._waiting: list[tuple[Trajectory, EpisodeBuffer]] = []
        self._due = 0.0

    def add(self, trajectory: Trajectory, buffer: EpisodeBuffer) -> None:
        self._waiting.append((trajectory, buffer))
        if time.monotonic() >= self._due:
            self.write()

    def write(self) -> None:
        with self._interrupts.deferred():
            waiting, self._waiting = self._waiting, []
            if waiting:
                with _writing(self._files.folder):
                    self._files.add([buffer for _, buffer in waiting])
            for trajectory, _ in waiting:
                self._on_episode(trajectory)
        self._due = time.monotonic() + SECONDS_BETWEEN_WRITES


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.EEXIST, errno.ENOTEMPTY):
            raise InputError(f"Another process has made {folder} meanwhile. Choose another name or version.") from error
        raise RunError(f"Cannot write to {folder}: {error.strerror}.") from error


def _new_files(dataset_id: str) -> DatasetFiles:
    namespace = parse_dataset_id(dataset_id)[0]
    if namespace and namespace not in list_local_namespaces():
        create_namespace(namespace)
    return DatasetFiles(get_dataset_path(dataset_id))


def _new_storage(files: DatasetFiles, dataset_id: str, player: Player) -> MinariStorage:
    """Minari writes the metadata, and nothing else."""
    agent, env = player.agent, player.env
    declared = _storable_space(env.observation_space, "obs"), _storable_space(env.action_space, "action")
    with _writing(files.folder):
        # JPEG, Minari's default for images, would change them.
        storage = MinariStorage.new(files.data, *declared, _spec(env), jpeg_encoding=False)
        storage.update_metadata(
            {
                "dataset_id": dataset_id,
                "minari_version": minari.__version__,
                "algorithm_name": f"{'No learning' if isinstance(agent, Script) else 'PPO'}, by icm {__version__}",
                "description": f"{agent._env.id}, with {agent._described(player.stochastic)}.",
            }
        )
    return storage


def _spec(env: gym.Env) -> Any:
    """What `recover_environment` needs, less any secret, if JSON can hold it."""
    try:
        return env.spec and EnvSpec.from_json(json.dumps(hidden(json.loads(env.spec.to_json()))))
    except (TypeError, ValueError):
        return None


def _storable_space(space: gym.Space, name: str) -> gym.Space:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(str(key), _storable_space(part, f"{name}.{key}")) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(_storable_space(part, f"{name}.{index}") for index, part in enumerate(space))
    if isinstance(space, _ARRAY_SPACES | spaces.Text):
        return space
    if space.dtype is not None and space.dtype.kind == "U":  # MiniGrid's missions
        return spaces.Text(4096, min_length=0, charset=string.printable)
    raise InputError(f"Minari cannot store '{name}', a {type(space).__name__} space. Wrap it into arrays, or drop it.")


def _stacked(values: list[Any], space: gym.Space) -> Any:
    """The space's nesting, with the steps along the first axis of each leaf."""
    if isinstance(space, spaces.Dict):
        return {str(key): _stacked([value[key] for value in values], space[str(key)]) for key in _keys(values, space)}
    if isinstance(space, spaces.Tuple):
        return tuple(_stacked([value[index] for value in values], part) for index, part in enumerate(space))
    if isinstance(space, spaces.Text):
        return [str(value) for value in values]
    return np.array(values, space.dtype).reshape(len(values), *(space.shape or ()))


def _keys(values: list[Any], space: spaces.Dict) -> list[Any]:
    return [key for key in values[0] if str(key) in space.spaces]


def _as_buffer(
    trajectory: Trajectory, bonus: np.ndarray, storage: MinariStorage, seed: int | None, start: Start
) -> EpisodeBuffer:
    is_last = np.arange(len(bonus)) == len(bonus) - 1
    # In Minari, infos line up with the observations, so the first belongs to the reset.
    infos = {"bonus": np.insert(bonus, 0, 0)} | ({} if trajectory.states is None else {"state": trajectory.states})
    options = hidden(start.get("options"))
    return EpisodeBuffer(
        seed=seed,
        options=options if _fits_attributes(options) else None,
        observations=_stacked(trajectory.observations, storage.observation_space),
        actions=_stacked(trajectory.actions, storage.action_space),
        rewards=trajectory.rewards.tolist(),
        terminations=(is_last & trajectory.terminated).tolist(),
        truncations=(is_last & (not trajectory.terminated)).tolist(),
        infos=infos,
    )


def _fits_attributes(value: Any) -> bool:
    """Whether HDF5 can hold it as an attribute. It would fail half-way through writing the episode."""
    if isinstance(value, dict):
        return all(map(_fits_attributes, value.values()))
    try:
        return isinstance(value, str) or np.asarray(value).dtype.kind in "biuf"
    except ValueError:
        return False
