"""Named random streams.

A stream depends on the run's seed, its name and a counter (usually the update), and on nothing else. So one
part's draws never shift another's, and a checkpoint restores every generator by restoring the counters.
"""

import random
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np


def stream_seed(seed: int, name: str, counter: int = 0) -> int:
    sequence = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(name.encode()), counter))
    return int(sequence.generate_state(1, np.uint64)[0] >> np.uint64(1))


def episode_seed(stream: int, episode: int) -> int:
    """Seeds count up from the stream's own start, within 31 bits, which every simulator accepts."""
    return (stream + episode) % 2**31


@contextmanager
def global_generators_kept() -> Iterator[None]:
    """An environment that draws from these would otherwise shift the draws of the one in training."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    torch = sys.modules.get("torch")  # a worker process does without it
    try:
        with torch.random.fork_rng(devices=[]) if torch else nullcontext():
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Make the global generators of Python, NumPy and torch follow `seed` for a while."""
    with global_generators_kept():
        random.seed(seed)
        np.random.seed(seed % 2**32)
        if torch := sys.modules.get("torch"):
            torch.default_generator.manual_seed(seed)
        yield
