"""A rollout's pictures, with each frame stored once however many stacks it is part of, and sent to a GPU once."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

RESIDENT_SHARE = 0.25  # of a GPU's free memory that a rollout may take; the rest is for activations


def has_room(size: int, device: torch.device) -> bool:
    if device.type != "cuda":
        return True
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return size <= RESIDENT_SHARE * (torch.cuda.mem_get_info(device)[0] + cached)


def queued_to(tensor: Tensor, device: torch.device) -> Tensor:
    """A copy from pinned memory is only queued, where an ordinary one waits for all of the GPU's earlier work."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


class FramePool:
    """Frames, numbered in the order that they came."""

    def __init__(self, frames: Tensor) -> None:
        self.frames, self.count = frames, 0
        self._mirror: Tensor | None = None
        self._uploaded = 0

    def add(self, stacks: np.ndarray, before: np.ndarray | None = None) -> np.ndarray:
        """The numbers of [rows, frames in a stack, ...]. One that continues that numbered `before` adds one frame."""
        rows, depth = stacks.shape[:2]
        numbers, is_new = np.zeros((rows, depth), np.int64), np.ones((rows, depth), bool)
        if before is not None and depth > 1:
            numbers[:, :-1] = before[:, 1:]
            is_new[:, :-1] = (stacks[:, :-1] != self.frames.numpy()[before[:, 1:]]).reshape(rows, depth - 1, -1).any(2)
        new = stacks[is_new]
        first, self.count = self.count, self.count + len(new)
        if self.count > len(self.frames):
            self.frames = torch.cat([self.frames, self.frames.new_empty(len(new) + first // 4, *new.shape[1:])])
        self.frames.numpy()[first : self.count] = new
        numbers[is_new] = np.arange(first, self.count)
        return numbers

    def keep_only(self, numbers: Tensor) -> None:
        """They are numbered anew, in place."""
        stacks = self.frames[numbers].numpy()
        self.count = self._uploaded = 0
        numbers.copy_(torch.from_numpy(self.add(stacks)))

    def nearest_to(self, device: torch.device) -> Tensor:
        """The frames on that GPU, which is sent those that it lacks. If they would crowd it, they stay on the host."""
        if device.type != "cuda":
            return self.frames
        if self._mirror is None or len(self._mirror) != len(self.frames):
            fits = has_room(self.frames.nbytes, device)
            self._mirror, self._uploaded = torch.empty_like(self.frames, device=device) if fits else self.frames, 0
        if self._mirror.is_cuda and self._uploaded < self.count:
            self._mirror[self._uploaded : self.count] = self.frames[self._uploaded : self.count]
            self._uploaded = self.count
        return self._mirror


class Pictures:
    """Stands for a tensor of stacked frames, [..., channels, height, width].

    Its leading axes can be indexed, flattened and written to. `to` and `numpy` put the pixels together.
    """

    def __init__(self, pool: FramePool, numbers: Tensor) -> None:
        self.pool, self.numbers = pool, numbers  # [..., frames in a stack]

    @classmethod
    def blank(cls, slots: int, num_envs: int, shape: Sequence[int], depth: int, like: Tensor) -> "Pictures":
        frames = like.new_zeros((slots + depth) * num_envs, shape[0] // depth, *shape[1:])
        return cls(FramePool(frames), like.new_zeros(slots, num_envs, depth, dtype=torch.int64))

    @property
    def shape(self) -> tuple[int, ...]:
        *leading, depth = self.numbers.shape
        _, channels, height, width = self.pool.frames.shape
        return *leading, depth * channels, height, width

    @property
    def nbytes(self) -> int:
        return self.pool.frames.nbytes + self.numbers.nbytes

    @property
    def device(self) -> torch.device:
        return self.numbers.device

    def numel(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, place: Any) -> "Pictures":
        return Pictures(self.pool, self.numbers[place])

    def __setitem__(self, place: Any, pixels: np.ndarray | Tensor) -> None:
        stacks = np.asarray(pixels).reshape(-1, self.numbers.shape[-1], *self.pool.frames.shape[1:])
        numbers = self.numbers.numpy()
        numbers[place] = self.pool.add(stacks).reshape(numbers[place].shape)

    def later_slots(self, copies: int | slice) -> "LaterSlots":
        return LaterSlots(self[:, copies])

    def index_select(self, axis: int, rows: Tensor) -> "Pictures":
        return Pictures(self.pool, self.numbers.index_select(axis, rows))

    def flatten(self, first: int, last: int) -> "Pictures":
        return Pictures(self.pool, self.numbers.flatten(first, last))

    def squeeze(self, axis: int) -> "Pictures":
        return Pictures(self.pool, self.numbers.squeeze(axis))

    def clone(self) -> "Pictures":
        return Pictures(self.pool, self.numbers.clone())

    def to(self, device: torch.device) -> Tensor:
        frames = self.pool.nearest_to(device)
        pixels = frames.index_select(0, queued_to(self.numbers.flatten(), frames.device))
        return queued_to(pixels.view(self.shape), device)

    def numpy(self, force: bool = False) -> np.ndarray:
        return self.to(torch.device("cpu")).numpy()


class LaterSlots:
    """Of a rollout's pictures, for writing: item t is slot t + 1, whose stacks are likely to continue slot t's."""

    def __init__(self, pictures: Pictures) -> None:
        self._pool, self._numbers = pictures.pool, pictures.numbers.numpy()

    def __setitem__(self, step: int, pixels: np.ndarray) -> None:
        before = np.atleast_2d(self._numbers[step])
        stacks = pixels.reshape(*before.shape, *self._pool.frames.shape[1:])
        self._numbers[step + 1] = self._pool.add(stacks, before).reshape(self._numbers[step].shape)
