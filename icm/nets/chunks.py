"""Running a network over a whole rollout without holding all of its activations at once."""

from collections.abc import Iterator

from icm.rollout.storage import Observations

VALUES_PER_CHUNK = 2**21


def row_chunks(obs: Observations) -> Iterator[slice]:
    rows = len(next(iter(obs.values())))
    values_per_row = sum(part[0].numel() for part in obs.values())
    size = min(max(VALUES_PER_CHUNK // values_per_row, 16), 4096)
    return (slice(start, start + size) for start in range(0, rows, size))
