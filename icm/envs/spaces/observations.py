"""Any observation as a few plain arrays, which is all that the storage and the networks ever see.

`vector` (float32) joins all vectors and flags, `codes` (unsigned) joins all categories, counted from 0, and
each image has an array of its own, channels first. Stacked frames follow one another on the first axis.
Text joins `codes` as flags, and any readings come last in both.
"""

import math
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, MultiDiscrete, Text

from icm.envs.spaces.leaf_kinds import guess_kind, image_axes, possible_kinds
from icm.envs.spaces.readings import Readings
from icm.envs.spaces.trees import KeyPath, categories, leaf_name, leaves, pick
from icm.envs.spaces.words import MOST_BYTES, code_counts, codes_of
from icm.errors import InputError, did_you_mean

Packed = dict[str, np.ndarray]
MAX_CATEGORIES = 1_000_000  # each takes a row of weights in every network
RAM_SIZES = (128, 256, 512, 1024, 2048)  # bytes, from the Atari 2600's to the NES's
_TOP_BYTES = slice(3 if sys.byteorder == "little" else 0, None, 4)  # of float32 values


class BadObservation(ValueError):
    """An observation that its own space rules out."""


@dataclass(frozen=True)
class Leaf:
    name: str
    path: KeyPath
    space: Space
    kind: str
    part: str  # the packed array that holds it
    columns: slice  # its place in one frame of `vector` or `codes`
    any_shape: bool = False  # of the right size will do

    @cached_property
    def axes(self) -> tuple[int, ...]:
        return image_axes(self.shape)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.space.shape or ()

    @cached_property
    def image_shape(self) -> tuple[int, int, int]:
        *channels, height, width = (self.shape[axis] for axis in self.axes)
        return math.prod(channels), height, width

    def words(self, text: Any) -> np.ndarray:
        """The codes of a text."""
        if not isinstance(text, str | bytes):
            raise BadObservation(f"observation '{self.name}' is a {type(text).__name__}, but its space holds text")
        if len(encoded := text.encode(errors="replace") if isinstance(text, str) else text) > MOST_BYTES:
            raise BadObservation(f"observation '{self.name}' is longer than the limit of {MOST_BYTES:,} bytes")
        return codes_of(encoded, self.shape[0])

    def unpacked(self, rows: np.ndarray) -> np.ndarray:
        """Rows of its columns, as the environment would give them. It is no image."""
        values = rows + categories(self.space)[0] if self.kind == "categories" else rows
        return values.reshape(len(rows), *self.shape).astype(self.space.dtype)


class Goals(NamedTuple):
    achieved: Leaf
    desired: Leaf


class ObservationLayout:
    def __init__(
        self,
        space: Space,
        kinds: Mapping[str, str] | None = None,
        frames: int = 1,
        any_shape: bool = False,
        readings: Readings | None = None,
    ) -> None:
        """`pack` leaves the readings to a `Reader`. Every size has room for them."""
        self.space, self.frames, self.any_shape, self.readings = space, frames, any_shape, readings or Readings()
        self.kinds = _choose_kinds(space, kinds or {})
        self.leaves: list[Leaf] = []
        used: dict[str, int] = {}
        for path, leaf_space in leaves(space):
            name = leaf_name(path, "obs")
            kind = self.kinds[name]
            if kind != "ignore":
                part = {"image": f"image/{name}", "categories": "codes", "words": "codes"}.get(kind, "vector")
                if isinstance(leaf_space, Text):
                    leaf_space = MultiDiscrete(code_counts(leaf_space))
                start = used.get(part, 0)
                used[part] = start + math.prod(leaf_space.shape or ())
                self.leaves.append(Leaf(name, path, leaf_space, kind, part, slice(start, used[part]), any_shape))
        if not self.leaves:
            raise InputError(f"Nothing in the observation space {space} can be encoded. Wrap it into numbers.")
        self.images = [leaf for leaf in self.leaves if leaf.kind == "image"]
        self._image_dtypes = {leaf.part: _image_dtype(leaf) for leaf in self.images}
        self._vectors = [leaf for leaf in self.leaves if leaf.part == "vector"]
        self._coded = [leaf for leaf in self.leaves if leaf.part == "codes"]
        ranges = [categories(leaf.space) for leaf in self._coded] or [(np.zeros(0, int), np.zeros(0, int))]
        self.code_starts, self._code_counts = (np.concatenate(side) for side in zip(*ranges, strict=True))
        self._code_limits = self._code_counts.astype(np.uint64)
        self.code_counts = np.append(np.tile(self._code_counts, frames), np.full(self.readings.flags, 2))
        if self.code_counts.sum(dtype=float) > MAX_CATEGORIES:
            raise InputError(
                f"The observation has more than the limit of {MAX_CATEGORIES:,} categories. If they are "
                f"amounts, say so: --set 'env.obs_kinds={{{self._coded[0].name}: vector}}'"
            )
        self._code_dtype = np.dtype(np.uint8 if self.code_counts.max(initial=0) <= 256 else np.int32)
        # Leaves that count from 0, such as a grid world's, may come as the very bytes that are stored.
        self._plain_bytes = self._code_dtype == np.uint8 and not self.code_starts.any()
        self._last_bytes = (self._code_counts - 1).astype(np.uint8)
        self._vector_size = used.get("vector", 0)
        self.vector_size = self._vector_size * frames + self.readings.amounts
        short_vector = self.leaves[0].path == () and 0 < self._vector_size <= 128
        self._short_vector_shape = (self._vector_size,) if short_vector else None

    def reading(self, readings: Readings) -> "ObservationLayout":
        return ObservationLayout(self.space, self.kinds, self.frames, self.any_shape, readings)

    @cached_property
    def given(self) -> "ObservationLayout":
        """Without the readings."""
        return self.reading(Readings()) if self.readings else self

    def only(self, keys: Sequence[str], setting: str, frames: int) -> "ObservationLayout":
        """The leaves that `keys` name or lie under, or all of them without keys. `setting` is for errors."""
        names = [leaf.name for leaf in self.leaves]
        kept = set() if keys else set(names)
        for key in keys:
            named = {name for name in names if name == key or name.startswith(f"{key}.")}
            if not named:
                why = "leaves out" if key in self.kinds else "has no part"
                hint = did_you_mean(key, names) or f" Its parts are: {', '.join(names)}."
                raise InputError(f"{setting}: the observation {why} '{key}'.{hint}")
            kept |= named
        if len(kept) == len(names) and frames == self.frames:
            return self.given if keys else self
        kinds = {name: kind if name in kept else "ignore" for name, kind in self.kinds.items()}
        return ObservationLayout(self.space, kinds, frames, self.any_shape)

    @property
    def parts(self) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
        """Shape and dtype of each packed array, with frames stacked."""
        parts: dict[str, tuple[tuple[int, ...], np.dtype]] = {}
        if self.vector_size:
            parts["vector"] = (self.vector_size,), np.dtype(np.float32)
        if len(self.code_counts):
            parts["codes"] = (len(self.code_counts),), self._code_dtype
        for leaf in self.images:
            channels, height, width = leaf.image_shape
            parts[leaf.part] = (channels * self.frames, height, width), _image_dtype(leaf)
        return parts

    @property
    def measured_columns(self) -> np.ndarray:
        """Which columns of `vector` may be standardised. Flags may not: a rare one would become huge."""
        measured = np.zeros(self._vector_size, bool)
        for leaf in self._vectors:
            measured[leaf.columns] = leaf.kind == "vector"
        return np.append(np.tile(measured, self.frames), np.ones(self.readings.amounts, bool))

    @property
    def goals(self) -> Goals | None:
        """None too where a picture may show the true goal."""
        named = {leaf.name: leaf for leaf in self.leaves}
        achieved, desired = named.get("achieved_goal"), named.get("desired_goal")
        if not (achieved and desired) or self.images:
            return None
        return Goals(achieved, desired) if (achieved.kind, achieved.shape) == (desired.kind, desired.shape) else None

    @property
    def ram_columns(self) -> np.ndarray:
        """Which columns of one frame of `vector` look like an emulator's RAM."""
        ram = np.zeros(self._vector_size, bool)
        for leaf in self._vectors:
            ram[leaf.columns] = leaf.kind == "vector" and any(leaf.space == _ram(size) for size in RAM_SIZES)
        return np.pad(ram, (0, self.readings.amounts))

    @property
    def newest_vector_start(self) -> int:
        return self.vector_size - self._vector_size

    def pack(self, obs: Any) -> Packed:
        """One frame, checked, and copied because an environment may change its array in place."""
        # The commonest case, in the fewest NumPy calls: beside a simulator, each of them misses the cache.
        if type(obs) is np.ndarray and obs.shape == self._short_vector_shape:
            vector = obs.astype(np.float32)
            exponents = vector.tobytes()[_TOP_BYTES]
            if 0x7F not in exponents and 0xFF not in exponents:  # as NaN and infinity would have
                return {"vector": vector}
        packed = {}
        if self._vectors:
            packed["vector"] = self._pack_vectors(obs)
        if self._coded:
            packed["codes"] = self._pack_codes(obs)
        for leaf in self.images:
            image = _read(obs, leaf, self._image_dtypes[leaf.part]).transpose(leaf.axes)
            packed[leaf.part] = np.array(image, order="C").reshape(leaf.image_shape)
        return packed

    def _pack_vectors(self, obs: Any) -> np.ndarray:
        """Arrays of the declared shape are checked all at once. Anything else, and any fault, goes leaf by leaf."""
        vector = np.empty(self._vector_size, np.float32)
        for leaf in self._vectors:
            if (given := _as_declared(obs, leaf, "fiu")) is None:
                break
            vector[leaf.columns] = given
        else:
            if np.count_nonzero(np.isfinite(vector)) == len(vector):
                return vector
        return np.concatenate([_read(obs, leaf, np.float32).ravel() for leaf in self._vectors])

    def _pack_bytes(self, obs: Any) -> np.ndarray | None:
        """None unless every leaf is an array of bytes or a small number, and in its range."""
        joined = bytearray()
        for leaf in self._coded:
            given = _words(obs, leaf) if leaf.kind == "words" else _as_declared(obs, leaf, "u")
            if isinstance(given, np.ndarray) and given.itemsize == 1:
                joined += given.tobytes()
            elif given is not None and not leaf.shape and 0 <= given < 256:
                joined.append(given if type(given) is int else np.asarray(given).item())
            else:
                return None
        row = np.frombuffer(joined, np.uint8)
        return None if 1 in (row > self._last_bytes).tobytes() else row

    def _pack_codes(self, obs: Any) -> np.ndarray:
        if self._plain_bytes and (row := self._pack_bytes(obs)) is not None:
            return row
        codes = np.empty(len(self.code_starts), np.int64)
        for leaf in self._coded:
            given = _words(obs, leaf) if leaf.kind == "words" else _as_declared(obs, leaf, "iu")
            codes[leaf.columns] = _read(obs, leaf, np.int64).ravel() if given is None else given
        codes -= self.code_starts
        outside = codes.view(np.uint64) >= self._code_limits  # negatives wrap round
        if np.count_nonzero(outside):
            column = int(outside.argmax())
            leaf = next(leaf for leaf in self._coded if column < leaf.columns.stop)
            first = self.code_starts[column]
            raise BadObservation(
                f"observation '{leaf.name}' holds {codes[column] + first}, outside its range of {first} to "
                f"{first + self._code_counts[column] - 1}"
            )
        return codes.astype(self._code_dtype)


class FrameStack:
    """The last few packed frames, oldest first. An episode's first frame fills the whole stack."""

    def __init__(self, frames: int) -> None:
        self.frames = frames
        self._recent: deque[Packed] = deque(maxlen=frames)

    def clear(self) -> None:
        self._recent.clear()

    def push(self, frame: Packed) -> Packed:
        if self.frames == 1:
            return frame
        self._recent.extend([frame] * (1 if self._recent else self.frames))
        return {part: np.concatenate([recent[part] for recent in self._recent]) for part in frame}


def _choose_kinds(space: Space, chosen: Mapping[str, str]) -> dict[str, str]:
    by_name = {leaf_name(path, "obs"): leaf for path, leaf in leaves(space)}
    for name, kind in chosen.items():
        if name not in by_name:
            hint = did_you_mean(name, by_name) or f" Its parts are: {', '.join(by_name)}."
            raise InputError(f"env.obs_kinds: the observation has no part '{name}'.{hint}")
        if kind not in (possible := possible_kinds(by_name[name])):
            raise InputError(f"env.obs_kinds: '{name}' cannot be read as {kind}, only as {', '.join(possible)}.")
    return {name: chosen.get(name) or guess_kind(leaf) for name, leaf in by_name.items()}


def _ram(size: int) -> Space:
    return Box(0, 255, (size,), np.uint8)


def _image_dtype(leaf: Leaf) -> np.dtype:
    return np.dtype(np.uint8 if leaf.space.dtype == np.uint8 else np.float32)


def _as_declared(obs: Any, leaf: Leaf, dtype_kinds: str) -> np.ndarray | int | None:
    """The leaf's values, flattened, if they are already of its shape and of such a type. A short cut past `_read`."""
    try:
        given = pick(obs, leaf.path)
    except (LookupError, TypeError):
        return None
    if type(given) is np.ndarray and given.dtype.kind in dtype_kinds and given.shape == leaf.shape:
        return given.ravel()
    return given if type(given) in (int, np.int64) and leaf.shape == () and abs(given) < 2**62 else None


def _words(obs: Any, leaf: Leaf) -> np.ndarray:
    try:
        return leaf.words(pick(obs, leaf.path))
    except (LookupError, TypeError):
        raise BadObservation(f"observation '{leaf.name}' is missing") from None


def _can_reshape(given: tuple[int, ...], leaf: Leaf) -> bool:
    """Axes of length 1 and flattening move no value. Any other difference, such as a transposition, may."""
    ours, theirs = ([size for size in shape if size != 1] for shape in (given, leaf.shape))
    same_order = ours == theirs or min(len(ours), len(theirs)) <= 1
    return math.prod(given) == math.prod(leaf.shape) and (same_order or leaf.any_shape)


def _read(obs: Any, leaf: Leaf, dtype: Any) -> np.ndarray:
    try:
        given = np.asarray(pick(obs, leaf.path))
        values = given.astype(dtype, copy=False)
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise BadObservation(f"observation '{leaf.name}' is missing or is not made of numbers ({error})") from None
    if values.shape != leaf.shape and (leaf.kind == "image" or not _can_reshape(values.shape, leaf)):
        raise BadObservation(f"observation '{leaf.name}' has shape {values.shape}, but its space has {leaf.shape}")
    # Dropping a pixel's fraction does no harm, unless the picture has been scaled to [0, 1].
    cut = given.dtype.kind == "f" != values.dtype.kind and (given != values).any()
    if cut and not (leaf.kind == "image" and given.max() > 1):
        raise BadObservation(f"observation '{leaf.name}' holds fractions, but its space holds whole numbers")
    if values.dtype == np.float32 and not (finite := np.isfinite(values)).all():
        index = int(finite.argmin())
        raise BadObservation(f"observation '{leaf.name}' is not finite: {values.flat[index]} at index {index}")
    return values
