"""Text as flags, with no vocabulary (feature hashing; Weinberger et al., 2009). So no word is ever unknown.

Each word sets two flags for itself, one for its place in the text, and one for the word before it.
"""

import re
from functools import lru_cache
from typing import Any

import numpy as np
from gymnasium.spaces import Text

# In UTF-8. A sign is a word of its own, and so is a character of three bytes or more, as in Chinese.
WORD = re.compile(rb"[\xe0-\xff]?[a-z0-9\x80-\xdf]+|[^\x00-\x20]")
MOST_BYTES = 4096
PRIME = 1_000_003
FLAG_COUNTS = ((64, 128), (256, 256), (MOST_BYTES, 512))  # by the most characters


def flag_count(space: Text) -> int:
    return next((count for length, count in FLAG_COUNTS if space.max_length <= length), FLAG_COUNTS[-1][1])


def mixed(first: Any, second: Any) -> Any:
    """Whole numbers, or arrays or tensors of them, as one that is as good as random."""
    both = (first * 7919 + second * 104_729 + 12_345) % PRIME
    return both * both % PRIME * both % PRIME


def word_flags(word: Any, place: Any, earlier: Any, count: int) -> list[Any]:
    """The flags that a word's number sets. `earlier` is that of the word before, or 0."""
    return [mixed(word, other) % count for other in (PRIME - 1, PRIME - 2, PRIME - 3 - place, earlier)]


@lru_cache(maxsize=4096)
def flags_of(text: bytes, count: int) -> np.ndarray:
    flags, earlier = np.zeros(count, np.uint8), 0
    for place, letters in enumerate(WORD.findall(text.lower())):
        word = sum(mixed(letter, offset) for offset, letter in enumerate(letters)) % PRIME
        flags[word_flags(word, place, earlier, count)], earlier = 1, word
    flags.flags.writeable = False
    return flags
