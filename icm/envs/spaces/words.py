"""Text as flags, with no vocabulary (feature hashing; Weinberger et al., 2009). So no word is ever unknown.

Each word sets two flags for itself, one for its place in the text, and one for the word before it. After the
flags, the first words are spelled out in digits, so that `named_squares` can tell which stands where.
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
SPELLED_WORDS, BASE, DIGITS = 16, 4, 6
SPELLING_SIZE, PLACE_VALUES = SPELLED_WORDS * DIGITS, BASE ** np.arange(DIGITS)


def code_counts(space: Text) -> list[int]:
    flags = next((count for length, count in FLAG_COUNTS if space.max_length <= length), FLAG_COUNTS[-1][1])
    return [2] * flags + [BASE] * SPELLING_SIZE


def mixed(first: Any, second: Any) -> Any:
    """Whole numbers, or arrays or tensors of them, as one that is as good as random."""
    both = (first * 7919 + second * 104_729 + 12_345) % PRIME
    return both * both % PRIME * both % PRIME


def word_flags(word: Any, place: Any, earlier: Any, count: int) -> list[Any]:
    """The flags that a word's number sets. `earlier` is that of the word before, or 0."""
    return [mixed(word, other) % count for other in (PRIME - 1, PRIME - 2, PRIME - 3 - place, earlier)]


def word_digits(word: Any) -> list[Any]:
    """They are never all 0, which stands for no word."""
    return [(word % (BASE**DIGITS - 1) + 1) // value % BASE for value in PLACE_VALUES.tolist()]


@lru_cache(maxsize=4096)
def codes_of(text: bytes, size: int) -> np.ndarray:
    codes, earlier = np.zeros(size, np.uint8), 0
    flags, spelling = codes[:-SPELLING_SIZE], codes[-SPELLING_SIZE:].reshape(SPELLED_WORDS, DIGITS)
    for place, letters in enumerate(WORD.findall(text.lower())):
        word = sum(mixed(letter, offset) for offset, letter in enumerate(letters)) % PRIME
        flags[word_flags(word, place, earlier, len(flags))], earlier = 1, word
        spelling[place : place + 1] = word_digits(word)
    codes.flags.writeable = False
    return codes
