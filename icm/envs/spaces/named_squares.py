"""The squares of a map that a text names. Known words in a row make a phrase, and each phrase gets a plane of flags.

A policy that reads these learns one skill for all orders, where it would otherwise learn one for each.
"""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from icm.envs.spaces.words import PLACE_VALUES, SPELLED_WORDS

_SHIFT = np.eye(SPELLED_WORDS, k=1, dtype=np.float32)


class NamedSquares(NamedTuple):
    """Columns are those of [vector, codes]. A word means that a channel holds a value."""

    spelling: np.ndarray  # columns, [places, digits]
    grid: np.ndarray  # columns, [channels, squares]
    backgrounds: np.ndarray  # [kinds, channels]: squares too common to be meant, such as the floor
    words: np.ndarray
    channels: np.ndarray  # for each word
    values: np.ndarray
    phrases: int

    @property
    def size(self) -> int:
        return self.phrases * self.grid.shape[1]

    def planes(self, xp: ModuleType, present: Any) -> Any:
        """[rows, size], from float rows. `xp` is NumPy or torch."""
        one = xp.ones_like(present[:, :1, None])  # makes flags floats, in either library
        said = one * (spoken_words(xp, self.spelling, present)[:, :, None] == xp.asarray(self.words))
        wanted = xp.asarray(np.arange(1, self.phrases + 1, dtype=np.float32)[:, None])
        members = (one * (phrase_numbers(xp, said.sum(2))[:, None] == wanted)) @ said  # [rows, phrases, words]
        grid = present[:, xp.asarray(self.grid)]
        fits = members @ (one * (grid[:, xp.asarray(self.channels)] == xp.asarray(self.values)[:, None]))
        is_meant = (fits == members.sum(2)[:, :, None]) & (fits > 0)
        return (is_meant & is_thing(xp, self.backgrounds, grid)[:, None]).reshape(-1, self.size)


def spoken_words(xp: ModuleType, spelling: np.ndarray, present: Any) -> Any:
    """[rows, places]: each word's number, or 0 past the text's end."""
    return present[:, xp.asarray(spelling)] @ xp.asarray(PLACE_VALUES.astype(np.float32))


def phrase_numbers(xp: ModuleType, is_known: Any) -> Any:
    """For each place, from 1, or 0 where the word is not known. `is_known` is in floats."""
    return (is_known * (1 - is_known @ xp.asarray(_SHIFT))).cumsum(1) * is_known


def is_thing(xp: ModuleType, backgrounds: np.ndarray, grid: Any) -> Any:
    """[rows, squares], from [rows, channels, squares]."""
    return (grid[:, None] != xp.asarray(backgrounds)[:, :, None]).any(2).all(1)
