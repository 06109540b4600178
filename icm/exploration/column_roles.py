"""What each column of an observation is, by how it moves in random steps. Each test returns a mask of columns."""

import numpy as np

FEWEST_POSITIONS, MOST_LIVES = 24, 9
BURST = 32  # steps
BURST_VALUES = 8
MISSED_MOVES = 10
LIKE_CHANCE = 0.8  # of the gap after a like action elsewhere. A slip to one of three squares comes to less


def follows_time(before: np.ndarray, after: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Columns that are the same at the same step of every episode, or that move by the same amount at every step."""
    steps = after - before
    steady = np.ptp(steps, axis=0) < 1e-2 * np.abs(steps).mean(0)
    _, firsts, same_time = np.unique(times, return_index=True, return_inverse=True)
    return steady | ((after == after[firsts[same_time]]).all(0) & (len(firsts) < 0.7 * len(times)))


def is_gauge(steps: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Such as fuel, or a count of valid moves: random play runs it far one way, in episodes of much the same length."""
    moves = (steps != 0).sum(0)
    is_far = moves > max(0.2 * len(steps), 15 * (times == 0).sum())
    return runs_one_way(steps) & is_far & (times.mean() > 0.4 * times.max())


def runs_one_way(steps: np.ndarray) -> np.ndarray:
    return (steps.min(0, initial=0) == 0) | (steps.max(0, initial=0) == 0)


def is_noise(before: np.ndarray, actions: np.ndarray, after: np.ndarray, discrete: np.ndarray) -> np.ndarray:
    """A step changes it as much as a jump to any other moment, and repeating the step does not repeat the change."""

    def gap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.where(discrete, first != second, np.abs(first - second)).mean(0)

    rng = np.random.default_rng(0)
    restless = gap(before, after) > 0.85 * gap(before[rng.permutation(len(before))], after)
    twins, alike = _earlier_equal(np.concatenate([before, actions], axis=1)), _earlier_equal(actions, rng)
    rows = np.flatnonzero((twins >= 0) & (alike >= 0))
    if len(rows) < 30:
        return restless
    return restless & (gap(after[rows], after[twins[rows]]) > LIKE_CHANCE * gap(after[rows], after[alike[rows]]))


def moves_recur(before: np.ndarray, actions: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Many of its moves are those of the very same step before, as at the edge of a view that turns to and fro."""
    twins, moved = _earlier_equal(np.concatenate([before, actions], axis=1)), before != after
    is_met_again = moved & (twins >= 0)[:, None]
    repeats = (is_met_again & (after == after[twins])).sum(0)
    return (repeats > 0.9 * is_met_again.sum(0)) & (repeats > 0.2 * moved.sum(0))


def is_steered(directions: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Which way a column moves depends on the action, by the F test of an analysis of variance."""
    _, group, counts = np.unique(actions, axis=0, return_inverse=True, return_counts=True)
    if not 1 < len(counts) < len(actions) / 10:  # continuous actions never repeat
        return np.ones(directions.shape[1], bool)
    sums = np.zeros((len(counts), directions.shape[1]))
    np.add.at(sums, group.ravel(), directions - directions.mean(0))
    return (np.square(sums) / counts[:, None]).sum(0) / (len(counts) - 1) > 3 * directions.var(0)


def can_be_stilled(moved: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """It never moves under some actions, though they were taken so often that chance would have had it move."""
    _, group, counts = np.unique(actions, axis=0, return_inverse=True, return_counts=True)
    common = np.flatnonzero(counts >= MISSED_MOVES)
    is_still = ((group.ravel() == common[:, None]).astype(np.float32) @ moved) == 0
    return (counts[common] @ is_still) * moved.mean(0) >= MISSED_MOVES


def moves_like_a_coordinate(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Both ways, through many values, in steps that are small beside its spread."""
    steps = after - before
    moves = (steps != 0).sum(0)
    both_ways = np.minimum((steps > 0).sum(0), (steps < 0).sum(0)) > 0.3 * moves
    positions = 1 + (np.diff(np.sort(after, axis=0), axis=0) > 0).sum(0)
    return both_ways & (positions >= FEWEST_POSITIONS) & (3 * np.abs(steps).sum(0) < moves * after.std(0))


def counts_lives(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """A small number that random play runs down, one at a time, and that nothing restores."""
    steps = after - before
    return np.isin(steps, (-1, 0)).all(0) & (before.max(0) <= MOST_LIVES) & (np.ptp(before, axis=0) >= 2)


def comes_in_bursts(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """In half of some run of steps it has moved, through many values, as a timer does once something has set it off.

    The room's number moves as often while the player dithers in a doorway, but between two values.
    """
    moves = (before != after).cumsum(0)
    found = np.zeros(before.shape[1], bool)
    for step, column in np.argwhere(moves[BURST:] - moves[:-BURST] >= BURST / 2).tolist():
        found[column] = found[column] or len(set(after[step : step + BURST + 1, column].tolist())) >= BURST_VALUES
    return found


def _earlier_equal(rows: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
    """For each row, an equal one that came before it, or -1. With `rng`, in a random order."""
    found, last = np.full(len(rows), -1), dict[bytes, int]()
    for index in rng.permutation(len(rows)) if rng else range(len(rows)):
        key = rows[index].tobytes()
        found[index], last[key] = last.get(key, -1), index
    return found
