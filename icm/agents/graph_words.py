"""envs/spaces/words.py in tensors, for the ONNX graph, which has no operators for text."""

import torch
from torch import Tensor

from icm.envs.spaces.words import PRIME, SPELLED_WORDS, SPELLING_SIZE, mixed, word_digits, word_flags


def codes_of_bytes(text: Tensor, size: int) -> Tensor:
    """From [rows, bytes] of UTF-8, padded with zeros."""
    text, count = torch.nn.functional.pad(text.long(), (0, SPELLED_WORDS)), size - SPELLING_SIZE
    text = text + 32 * _within(text, ord("A"), ord("Z")).long()
    is_letter = _within(text, ord("a"), ord("z")) | _within(text, ord("0"), ord("9")) | _within(text, 0x80, 0xDF)
    goes_on, is_shown = is_letter & (_shifted((is_letter | (text >= 0xE0)).long()) > 0), text > 0x20
    starts = (is_shown & ~goes_on).long()
    numbers, columns = starts.cumsum(1), torch.ones_like(text).cumsum(1) - 1
    places = (numbers - 1).clamp(min=0)  # of each byte's word
    firsts = torch.zeros_like(text).scatter_add(1, places, starts * columns).gather(1, places)
    letters = mixed(text, (columns - firsts).clamp(min=0)) * is_shown.long()
    words = torch.zeros_like(text).scatter_add(1, places, letters) % PRIME
    is_word, flags = (columns < numbers[:, -1:]).long(), text.new_zeros(text.shape[0], count)
    for chosen in word_flags(words, columns, _shifted(words), count):
        flags = flags.scatter_add(1, chosen, is_word)
    spelling = torch.stack(word_digits(words[:, :SPELLED_WORDS]), 2) * is_word[:, :SPELLED_WORDS, None]
    return torch.cat([flags.clamp(max=1), spelling.flatten(1)], 1)


def _within(text: Tensor, first: int, last: int) -> Tensor:
    return (text >= first) & (text <= last)


def _shifted(values: Tensor) -> Tensor:
    return torch.nn.functional.pad(values, (1, 0))[:, :-1]
