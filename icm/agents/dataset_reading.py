"""A Minari dataset, anyone's, as episodes to imitate."""

import re
from bisect import insort
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import minari
import numpy as np
from gymnasium import Space, spaces
from minari.dataset._storages import get_minari_storage
from minari.dataset.minari_storage import MinariStorage
from minari.serialization import deserialize_space
from minari.storage import get_dataset_path

from icm.envs.footprints import NESTED, Trail, has_footprints, without_footprints
from icm.envs.spaces.actions import UNBOUNDED
from icm.envs.spaces.batches import BadBatch, encode_actions, pack_observations
from icm.envs.spaces.leaf_kinds import guess_kind
from icm.envs.spaces.observations import Packed
from icm.envs.spaces.reader import Reader
from icm.envs.spaces.spaces import MASK_KEY, Spaces
from icm.envs.spaces.trees import leaf_name, leaves
from icm.envs.stepping.endings import SUCCESS_KEYS
from icm.envs.stepping.routes import Ending, Trace
from icm.errors import InputError, did_you_mean, one_line
from icm.system.paths import user_path

MOST_READ, MOST_KEPT = 1000, 64  # episodes


def read_demonstrations(name: str, ours: Spaces, max_bytes: float) -> list[Trace]:
    """The episodes with the highest returns, the best first. `name` is an id or a folder."""
    kept, size = list[Trace](), 0
    try:
        dataset = _open(name, ours)
        _require_same_spaces(name, dataset, ours)
        for demonstration in _episodes(dataset, ours):
            insort(kept, demonstration, key=lambda one: (-one.rewards.sum(), len(one.actions)))
            size += _bytes(demonstration)
            while len(kept) > 1 and (size > max_bytes or _is_outranked(kept)):
                size -= _bytes(kept.pop())
    except BadBatch as error:
        raise InputError(f"An episode of the dataset {name} does not fit this environment: {error}.") from None
    except InputError:
        raise
    except Exception as error:  # Minari and its file formats raise many kinds
        raise InputError(f"The dataset {name} cannot be read: {one_line(error)}") from error
    if not kept:
        raise InputError(f"The dataset {name} has no steps to learn from.")
    return kept


def _bytes(episode: Trace) -> int:
    return sum(part.nbytes for part in episode.obs.values())


def _is_outranked(kept: list[Trace]) -> bool:
    """Of the last. Any number may tie, as a script's successes do, and each new level among them teaches more."""
    return len(kept) > MOST_KEPT and kept[-1].rewards.sum() < kept[MOST_KEPT - 1].rewards.sum()


def _open(name: str, ours: Spaces) -> minari.MinariDataset:
    dataset_id = name if re.search(r"-v\d+$", name) else f"{name}-v0"
    for folder in (get_dataset_path(dataset_id), user_path(name)):
        if (folder / "data" / "metadata.json").is_file():
            return minari.MinariDataset(_storage(folder / "data", ours))
    root = get_dataset_path("")
    local = [file.parents[1].relative_to(root).as_posix() for file in root.glob("**/data/metadata.json")]
    hint = did_you_mean(dataset_id, local) or " `collect` makes one, and `minari download` fetches one."
    raise InputError(f"There is no Minari dataset '{name[:80]}' in {root}, or in a folder of that name.{hint}")


def _storage(data: Path, ours: Spaces) -> MinariStorage:
    """Minari's own `read` would build the environment that the dataset names, to learn a space that it lacks.

    Here ours stands in for that space, and each episode is checked against it as it is read.
    """
    metadata = MinariStorage.read_raw_metadata(data)
    seen = without_footprints(ours.observations.space)
    observations, actions = (
        deserialize_space(metadata[key]) if key in metadata else space
        for key, space in (("observation_space", seen), ("action_space", ours.actions.space))
    )
    storage = get_minari_storage(metadata["data_format"])
    return storage(data, observations, actions, jpeg_encoding=bool(metadata.get("jpeg_encoding", True)))


def _episodes(dataset: minari.MinariDataset, ours: Spaces) -> Iterator[Trace]:
    frames = ours.observations.frames
    for episode in islice(dataset.iterate_episodes(), MOST_READ):
        if not (steps := len(episode.rewards)):
            continue
        if not np.isfinite(episode.rewards).all():
            raise BadBatch("a reward is not finite")
        (metadata,) = dataset.storage.get_episode_metadata([episode.id])
        seed = metadata.get("seed")
        packed = pack_observations(ours.observations, _as_we_see(episode, dataset, ours), (steps + 1,))
        stacks = (np.arange(steps + 1)[:, None] + np.arange(1 - frames, 1)).clip(0)
        route = encode_actions(ours.actions, episode.actions, (steps,))
        obs = {name: part[stacks].reshape(steps + 1, -1, *part.shape[2:]) for name, part in packed.items()}
        if ours.observations.readings:
            obs = _with_readings(obs, route, ours)
        seed = int(seed) if isinstance(seed, int | np.integer) and seed >= 0 else None
        rewards, final_obs = np.asarray(episode.rewards, np.float64), {name: part[-1] for name, part in obs.items()}
        success = _success(episode.infos or {})
        ending = Ending(final_obs, not episode.terminations[-1], float(rewards.sum()), steps, success, {}, True, seed)
        yield Trace(seed, 0, route, obs, _masks(episode.infos, route, ours), rewards, ending)


def _with_readings(obs: Packed, actions: np.ndarray, ours: Spaces) -> Packed:
    reader, frames = Reader(ours.observations.readings, ours.actions.size), []
    for step in range(len(actions) + 1):
        if step:
            reader.note(actions[step - 1])
        frames.append(reader.push({name: part[step] for name, part in obs.items()}))
    return {name: np.array([frame[name] for frame in frames]) for name in frames[0]}


def _success(infos: dict[str, Any]) -> bool | None:
    return next((bool(np.all(infos[key][-1])) for key in SUCCESS_KEYS if np.size(infos.get(key, ()))), None)


def _as_we_see(episode: minari.EpisodeData, dataset: minari.MinariDataset, ours: Spaces) -> Any:
    """Footprints follow from an episode, so they may be on one side alone."""
    theirs, wanted = dataset.observation_space, ours.observations.space
    if has_footprints(wanted) and not has_footprints(theirs):
        return Trail(theirs, dataset.action_space).marked_episode(episode.observations, episode.actions)
    is_nested = has_footprints(theirs) and not isinstance(wanted, spaces.Dict)
    return episode.observations[NESTED] if is_nested else episode.observations


def _masks(infos: dict[str, Any] | None, route: np.ndarray, ours: Spaces) -> np.ndarray | None:
    """Only if they line up with the steps: datasets differ in whether the reset has an entry."""
    masks, layout = np.asarray((infos or {}).get(MASK_KEY, ())), ours.actions
    if not layout.choices or masks.shape != (len(route) + 1, layout.num_choices):
        return None
    allowed = np.array([layout.read_mask(row) for row in masks])
    return allowed if all(map(layout.permits, allowed, route)) else None


def _require_same_spaces(name: str, dataset: minari.MinariDataset, ours: Spaces) -> None:
    seen, actions = [dataset.observation_space, ours.observations.space], [dataset.action_space, ours.actions.space]
    if any(map(has_footprints, seen)) and actions[0] == actions[1]:
        seen = [space if has_footprints(space) else Trail(space, actions[0]).space for space in seen]
    for root, sides in (("obs", seen), ("action", actions)):
        theirs, wanted = (
            {leaf_name(path, root): leaf for path, leaf in leaves(side) if guess_kind(leaf) != "ignore"}
            for side in sides
        )
        for key in wanted | theirs:
            if not (key in theirs and key in wanted and _is_alike(theirs[key], wanted[key])):
                here, there = (" ".join(str(side.get(key, "missing")).split())[:120] for side in (wanted, theirs))
                what = "action" if root == "action" else "observation"
                raise InputError(
                    f"The dataset {name} has other spaces: the {what} '{key}' is {there} in it, and {here} in this "
                    "environment. It must come from the same task, with the same wrappers."
                )


def _is_alike(theirs: Space, ours: Space) -> bool:
    if theirs.shape != ours.shape:
        return False
    if isinstance(theirs, spaces.Box) and isinstance(ours, spaces.Box):
        bounds = [np.array([box.low, box.high], np.float64).clip(-UNBOUNDED, UNBOUNDED) for box in (theirs, ours)]
        return np.allclose(bounds[0], bounds[1], rtol=1e-4)
    is_grid = isinstance(theirs, spaces.Box) and theirs.dtype == np.uint8  # MiniGrid's, which we declare anew
    return theirs == ours or (is_grid and len(ours.shape or ()) >= 3)
