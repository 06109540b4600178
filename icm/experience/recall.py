"""Finding what is worth remembering: whatever in an episode's past tells the reward, or the next move, that its
present does not. Only steps of one trace from an episode's start are used, since they hold all of that past.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from icm.envs.spaces.observations import Leaf
from icm.envs.spaces.readings import EARLIER, EVER, FIRST, LATEST, NO_VALUE, Slot
from icm.experience.store import NO_ROUTE, Experience
from icm.maths.fits import commonest, ridge_fit

MOST_VALUES, MOST_ROWS, MOST_EVENTS, MOST_SLOTS = 16_000_000, 100_000, 2000, 384
FEW_VALUES = 64  # a column with more is an amount
MOST_LAG, MOST_DELAY = 8, 4  # in steps: for the reward, and for the next move
LEAST_EVIDENCE = 9.0  # the logarithm of a Bayes factor, beyond that of the number of candidates
# Of the uncertainty. Where presents are only alike, the past refines them.
LEAST_SHARE, LEAST_SHARE_OF_ROUGH = 0.05, 0.3
SHUFFLES, FEWEST_EPISODES, PERIODS = 3, 20, (2, 4, 8)
RARE = 0.05  # of a grid's squares
MOST_AMOUNTS = 16  # with the action's. The present's model has all of their products
LEAST_UNEXPLAINED, MOST_LEFT = 0.3, 0.3  # of a move's variance: by the present, and the share of that after the past


class Past(NamedTuple):
    """Steps in order, episode after episode."""

    rows: np.ndarray
    starts: np.ndarray  # for each, the place of its episode's first
    table: np.ndarray  # [steps, columns]: the vector and codes as given, and the previous action

    @classmethod
    def of(cls, experience: Experience) -> "Past | None":
        layout = experience.spaces.observations.given
        width = layout.vector_size + len(layout.code_counts)
        firsts, ends = first_traces(experience, min(MOST_VALUES // width, MOST_ROWS))
        if not len(firsts):
            return None
        lengths = ends - firsts
        starts = np.repeat(lengths.cumsum() - lengths, lengths)
        ages = np.arange(len(starts)) - starts
        rows = np.repeat(firsts, lengths) + ages
        previous = _actions(experience, rows - 1) * (ages > 0)[:, None]
        return cls(rows, starts, np.hstack([given_columns(experience, rows), previous]))

    def earlier(self, places: np.ndarray, steps: int) -> np.ndarray:
        """Or the episode's first."""
        return np.maximum(places - steps, self.starts[places])


def first_traces(experience: Experience, newest: int) -> tuple[np.ndarray, np.ndarray]:
    """Of `experience.traces`, those that begin an episode. One for each seed, or the same luck would count twice."""
    firsts, ends = experience.traces(newest)
    parents = experience.steps.take("parent", firsts)
    chosen = np.unique(parents, return_index=True)[1]
    chosen = np.sort(chosen[(parents[chosen] < 0) & (parents[chosen] != NO_ROUTE)])
    return firsts[chosen], ends[chosen]


def given_columns(experience: Experience, rows: np.ndarray) -> np.ndarray:
    parts = experience.spaces.observations.given.parts
    blocks = [experience.seen.take(name, rows)[:, : parts[name][0][0]] for name in ("vector", "codes") if name in parts]
    return np.concatenate(blocks, axis=1, dtype=np.float32)


def _actions(experience: Experience, rows: np.ndarray) -> np.ndarray:
    layout, actions = experience.spaces.actions, experience.steps.take("action", rows)
    actions[:, len(layout.choices) :] = actions[:, len(layout.choices) :].clip(*layout.continuous_limits)
    return actions


class _Candidate(NamedTuple):
    kind: int
    column: int
    detail: float  # the blank, the value or the lag
    classes: np.ndarray  # what it holds at each event


def slots_for_the_reward(experience: Experience, past: Past) -> list[Slot]:
    """Among steps with the same present and choice, and unlike rewards, the recollection that best sorts them."""
    events = _puzzling_steps(experience, past)
    if events is None:
        return []
    places, groups, outcomes, is_exact = events
    rarities = _rare_values(experience, past)
    candidates = list(_candidates(past, places, rarities, is_exact))
    # Only groups with unlike outcomes were taken, so any split looks good. Shuffled within them, it looks as good.
    shuffled, rng = np.tile(outcomes, (1 + SHUFFLES, 1)), np.random.default_rng(0)
    for row in shuffled[1:]:
        row[groups.argsort()] = outcomes[np.lexsort((rng.random(len(groups)), groups))]

    def gain(classes: np.ndarray) -> float:
        evidence = _log_evidence(_joined(groups, classes), shuffled)
        return float(evidence[0] - evidence[1:].mean())

    gains, unaided = np.array([gain(one.classes) for one in candidates]), _log_evidence(groups, shuffled)[0]
    least = max(
        LEAST_EVIDENCE + np.log(len(gains) or 1), -unaided * (LEAST_SHARE if is_exact else LEAST_SHARE_OF_ROUGH)
    )
    # A task that changes as the run goes on, as in a curriculum, makes whatever changed with it look telling.
    drift = max(gain(np.arange(len(places)) * periods // len(places)) for periods in PERIODS)
    if not (gains > max(least, 2 * drift)).any():
        return []
    best = candidates[int(np.argmax(gains >= 0.99 * gains.max()))]  # the simplest of equals
    if best.kind == EVER:  # where it was seen hardly matters, nor which of its kind
        channel = rarities[best.column]
        return [Slot(EVER, column, value) for column, own in rarities.items() if own is channel for value in own]
    kin = [one for one, gain in zip(candidates, gains, strict=True) if one.kind == best.kind and gain > least]
    if best.kind == EARLIER:
        kin = [one for one in kin if one.detail == best.detail]
    return [slot for one in kin for slot in _slots_of(one, past)]


def _puzzling_steps(experience: Experience, past: Past) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool] | None:
    """Their places, their groups of like steps, whether each was paid more, and whether those are the very same."""
    rewards = experience.steps.take("reward", past.rows)
    gains = rewards - np.median(rewards)
    levels = np.sign(gains) * (np.abs(gains) > 0.05 * np.ptp(rewards))
    if not levels.any():
        return None
    choices = len(experience.spaces.actions.choices)
    seen, rng = experience.observations(past.rows), np.random.default_rng(0)
    keys, is_exact = np.zeros(len(rewards), np.int64), not experience.spaces.actions.num_continuous
    for name, part in (seen | {"choices": experience.steps.take("action", past.rows)[:, :choices]}).items():
        if name == "vector":
            rough = np.array([len(np.unique(column)) > FEW_VALUES for column in part[:: 1 + len(part) // 2000].T])
            part[:, rough] = np.rint(part[:, rough] / (0.5 * part[:, rough].std(0, np.float64)))
            part, is_exact = (part + np.float32(0)).view(np.int32), is_exact and not rough.any()
        keys += np.einsum("ij,j->i", part, rng.integers(2**62, size=part.shape[1]), dtype=np.int64, casting="unsafe")
    keys += np.minimum(np.arange(len(keys)) - past.starts, MOST_LAG + 1)  # or any lag would pass for telling the time
    groups = np.unique(keys, return_inverse=True)[1]
    once = rng.permutation(len(groups))  # from each episode, or its one hidden fact would count many times
    once = once[np.unique(_joined(groups, past.starts)[once], return_index=True)[1]]
    lowest = np.ones(len(groups))
    np.minimum.at(lowest, groups[once], levels[once])
    is_more = levels > lowest[groups]
    places = np.sort(once[np.isin(groups[once], groups[once][is_more[once]])])[-MOST_EVENTS:]
    return (
        (places, groups[places], is_more[places], is_exact)
        if len(np.unique(past.starts[places])) >= FEWEST_EPISODES
        else None
    )


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first.astype(np.int64) * (int(second.max()) + 1) + second


def _log_evidence(groups: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Of each row of outcomes, if each group has a chance of its own, under Jeffreys' prior."""
    from scipy.special import betaln

    numbers = np.unique(groups, return_inverse=True)[1]
    hits, counts = np.array([np.bincount(numbers, row) for row in outcomes]), np.bincount(numbers)
    return (betaln(hits + 0.5, counts - hits + 0.5) - betaln(0.5, 0.5)).sum(1)


def leaf_columns(leaf: Leaf, experience: Experience) -> np.ndarray:
    """In `given_columns`, with the leaf's own shape."""
    first = leaf.columns.start + (experience.spaces.observations.given.vector_size if leaf.part == "codes" else 0)
    return (first + np.arange(leaf.columns.stop - leaf.columns.start)).reshape(leaf.shape)


def grid_leaves(experience: Experience) -> list[Leaf]:
    leaves = experience.spaces.observations.leaves
    return [leaf for leaf in leaves if leaf.kind in ("categories", "flags") and len(leaf.shape) in (2, 3)]


def channels_of(grid: Leaf, experience: Experience) -> np.ndarray:
    """Its columns as [channels, squares]. A small map may have more channels than rows, so two equal sides decide."""
    columns = np.atleast_3d(leaf_columns(grid, experience))
    first, middle, last = columns.shape
    has_channels_last = len(grid.shape) == 2 or first == middle or (middle != last and last < first)
    return columns.reshape(-1, last).T if has_channels_last else columns.reshape(first, -1)


def _rare_values(experience: Experience, past: Past) -> dict[int, list[float]]:
    """For each column of a grid. Those of one channel share a list."""
    rarities: dict[int, list[float]] = {}
    for leaf in grid_leaves(experience):
        for channel in channels_of(leaf, experience):
            values, counts = np.unique(past.table[:: 1 + len(past.rows) // 2000, channel], return_counts=True)
            rarities |= dict.fromkeys(channel.tolist(), values[counts < RARE * counts.sum()].tolist())
    return rarities


def _candidates(
    past: Past, places: np.ndarray, rarities: dict[int, list[float]], is_exact: bool
) -> Iterator[_Candidate]:
    """The simplest kinds first."""
    table, starts, steps = past.table, past.starts[places], np.arange(len(past.rows))
    columns = [column for column in np.flatnonzero(np.ptp(table, axis=0)).tolist() if column not in rarities]
    blanks = {column: commonest(table[:: 1 + len(table) // 2000, column]) for column in columns}
    for column in columns:
        yield _Candidate(FIRST, column, 0, _classes(table[starts, column]))
    for column, blank in blanks.items():
        if (table[:, column] == blank).mean() > 0.5:
            latest = np.maximum.accumulate(np.where(table[:, column] != blank, steps, -1))[places]
            yield _Candidate(LATEST, column, blank, _classes(np.where(latest < starts, blank, table[latest, column])))
    for lag in range(MOST_LAG + 1) if is_exact else ():
        for column in columns:
            yield _Candidate(EARLIER, column, lag, _classes(table[past.earlier(places, lag), column]))
    for column, values in rarities.items():
        own = np.ascontiguousarray(table[:, column])
        for value in values:
            sightings = np.flatnonzero(own == value)
            seen = np.searchsorted(sightings, places, side="right") > np.searchsorted(sightings, starts)
            yield _Candidate(EVER, column, value, seen.astype(np.int64))


def _classes(values: np.ndarray) -> np.ndarray:
    kinds, classes = np.unique(values, return_inverse=True)
    return classes if len(kinds) <= FEW_VALUES else classes * 3 // len(kinds)


def _slots_of(candidate: _Candidate, past: Past) -> list[Slot]:
    """A flag for each value that was seen or, where there were many, the amount."""
    kind, column, detail, _ = candidate
    values = np.unique(past.table[:, column]).tolist()
    values = [NO_VALUE] if len(values) > FEW_VALUES else values
    if kind == EARLIER:
        return [Slot(kind, column, value, follows=lag > 0) for value in values for lag in range(int(detail) + 1)]
    return [Slot(kind, column, value, detail if kind == LATEST else NO_VALUE) for value in values]


def slots_for_moves(experience: Experience, past: Past) -> list[Slot]:
    """From random play: speeds that are not shown, and actions that take effect late."""
    layout, actions = experience.spaces.observations.given, experience.spaces.actions
    amounts = np.flatnonzero(layout.measured_columns)
    places = np.flatnonzero(np.arange(len(past.rows)) - past.starts > MOST_DELAY)
    if not 0 < len(amounts) <= MOST_AMOUNTS - actions.size or len(places) < 500:
        return []
    first_action, table = past.table.shape[1] - actions.size, past.table.astype(np.float64)
    amounts = amounts[[len(np.unique(table[:, column])) > FEW_VALUES for column in amounts]]
    if not len(amounts):
        return []
    now = table[np.ix_(places, amounts)]
    moves = given_columns(experience, past.rows[places] + 1)[:, amounts] - now
    moves = moves[:, moves.std(0) > 1e-3 * np.abs(moves).mean(0)]  # a clock's never differ

    def encoded(rows: np.ndarray) -> np.ndarray:
        hot = [rows[:, [place]] == np.arange(count) for place, count in enumerate(actions.choices)]
        return np.hstack([*hot, rows[:, len(actions.choices) :]])

    others = np.delete(table[places, :first_action], amounts, axis=1)[:, : FEW_VALUES // 2]
    plain = _standard(np.hstack([now, encoded(_actions(experience, past.rows[places]))]))[:, : 2 * MOST_AMOUNTS]
    pairs = np.triu_indices(plain.shape[1])
    inputs = np.hstack([plain, plain[:, pairs[0]] * plain[:, pairs[1]], others])
    unexplained = _unexplained(inputs, moves)
    if not (puzzling := (unexplained > LEAST_UNEXPLAINED) & ((moves != 0).mean(0) > 0.5)).any():
        return []
    limits = [NO_VALUE] * len(actions.choices) + np.minimum(actions.continuous_limits[1], NO_VALUE).tolist()
    for delay in range(MOST_DELAY + 1):  # 0 for speeds alone
        if delay:
            more = np.hstack([encoded(table[places - lag, first_action:]) for lag in range(delay)])
        else:
            more = now - table[np.ix_(places - 1, amounts)]
        is_explained = puzzling & (_unexplained(np.hstack([inputs, more]), moves) < MOST_LEFT * unexplained)
        if is_explained.any() if delay else is_explained.mean() >= 0.5:  # the last move foretells any smooth curve
            if not delay:
                return [Slot(EARLIER, int(one), follows=f, is_change=f) for one in amounts for f in (False, True)]
            return [
                Slot(EARLIER, first_action + place, value, follows=lag > 0, limit=limits[place])
                for place in range(actions.size)
                for value in (range(actions.choices[place]) if place < len(actions.choices) else [NO_VALUE])
                for lag in range(delay)
            ]
    return []


def _standard(columns: np.ndarray) -> np.ndarray:
    return (columns - columns.mean(0)) / (columns.std(0) + 1e-12)


def _unexplained(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The share of each target's variance that a linear fit leaves, for each degree of freedom."""
    inputs, targets = _standard(inputs), _standard(targets)
    return (targets - ridge_fit(inputs, targets, 1e-3)).var(0) * len(inputs) / (len(inputs) - inputs.shape[1])
