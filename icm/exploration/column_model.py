"""A forward model of each column's next move. What it learns says which columns belong in a cell.

A column is left out only on evidence, since without one that matters no walk would find its way:

undecided:  its moves can be learned, and neither the action nor any decided column has a part in them
random:     where the model is unsure of it, it knows nothing at all of its next value, and no other column tells that
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from icm.exploration.column_roles import can_be_stilled, moves_recur, runs_one_way
from icm.maths.fits import commonest, ridge_fit
from icm.nets.adam import FlatAdam
from icm.nets.dense import MLP, Width, seeded_torch

FEWEST_MOVES = 50  # to judge a column by
HIDDEN, MINIBATCHES, BATCH_SIZE, RATE = 64, 250, 128, 5e-3
HELD_OUT, MOST_INPUTS = 0.25, 1024
LEAST_RISE, LEAST_SIGNIFICANCE = 0.02, 2.5  # of the error, once a cause is shuffled: in mean squared moves, and errors
LEAST_STEERING = 0.02  # of the variance of a column's direction, which the action alone explains
LEAST_LEARNED = 0.2  # of the mean squared move
MOST_KNOWN, MOST_SHARED = 0.2, 0.5  # of the variance of what is random: by the model, and by the other errors
CHANCE = 20.0  # over the number of steps: a squared correlation that luck seldom gives
FEWEST_DRAWS = 16  # that random columns must have shown together. Fewer do no harm, and may be a rule not yet learned
TINY = 1e-12


class Steps(NamedTuple):
    """Observations as rows of columns."""

    before: np.ndarray
    actions: np.ndarray
    after: np.ndarray


class Roles(NamedTuple):
    """Masks of columns."""

    undecided: np.ndarray
    random: np.ndarray


class _Model:
    """It trains as it is built. `moves` has a column for each output."""

    def __init__(self, inputs: Tensor, moves: np.ndarray) -> None:
        self._inputs, self._moves = inputs, torch.from_numpy(moves)
        self._net = MLP(Width(inputs.shape[1]), (HIDDEN, HIDDEN), moves.shape[1], torch.relu, 0.1)
        self.held_out = slice(int((1 - HELD_OUT) * len(moves)), None)
        optimizer = FlatAdam(self._net)
        with torch.enable_grad():
            for step, rows in enumerate(torch.randint(self.held_out.start, (MINIBATCHES, BATCH_SIZE))):
                loss = (self._net(inputs[rows]) - self._moves[rows]).square().sum(1).mean()
                optimizer.minimize(loss, RATE * min(2 - 2 * step / MINIBATCHES, 1))
        self.errors = (self._moves - self._net(inputs)).numpy()

    def depends_on(self, causes: np.ndarray) -> np.ndarray:
        """Whether each held-out error rises once those inputs come from other steps."""
        inputs, moves = self._inputs[self.held_out], self._moves[self.held_out]
        shuffled = torch.where(torch.from_numpy(causes), inputs[torch.randperm(len(inputs))], inputs)
        rises = (self._net(shuffled) - moves).square().numpy() - np.square(self.errors[self.held_out])
        return rises.mean(0) > np.maximum(LEAST_RISE, LEAST_SIGNIFICANCE * rises.std(0) / np.sqrt(len(rises)))

    def is_unsure(self) -> np.ndarray:
        """Where its last hidden layer foresees a large error."""
        hidden = self._inputs
        for layer in list(self._net)[:-1]:
            hidden = layer(hidden).relu()
        doubts = _fitted(hidden.numpy(), np.square(self.errors))
        return doubts >= np.quantile(doubts, 1 - FEWEST_MOVES / 2 / len(doubts), axis=0) / 2


@torch.no_grad()
def learned_roles(steps: Steps, discrete: np.ndarray, suspects: np.ndarray, seed: int) -> Roles:
    """For the suspects. The rest count as decided. `discrete` is for the columns, and then for the actions."""
    before, actions, after = steps
    order, counts = np.random.default_rng(seed).permutation(len(before)), (before != after).sum(0)
    before, actions, after, width = before[order], actions[order], after[order], before.shape[1]
    size = np.where(counts > 0, _size(after - before), 1)
    values, moves = after / size, (after - before) / size
    signs, acted = np.sign(moves), _encoded(actions, discrete[width:])[0].numpy()
    is_steered = _fitted(acted, signs).var(0) > LEAST_STEERING * signs.var(0) + TINY
    roles, errors, recurs = Roles(*np.zeros((2, width), bool)), moves.copy(), moves_recur(before, actions, after)
    may_be_random = len(np.unique(after[:, suspects & ~recurs & (counts >= 2 * FEWEST_MOVES)], axis=0)) >= FEWEST_DRAWS
    may_be_undecided = (suspects & ~is_steered & ~can_be_stilled(moves != 0, actions)).any() and (counts > 0).sum() > 1
    if not (may_be_random or may_be_undecided):
        return roles  # with no need of a model
    inputs, sources = _encoded(np.hstack([before, actions]), discrete)
    with seeded_torch(seed):
        for _ in range(2):  # the second model has only the suspects to learn, and may still clear them
            if not len(own := np.flatnonzero(suspects)):
                break
            model = _Model(inputs, moves[:, own])
            errors[:, own], roles = model.errors, Roles(*np.zeros((2, width), bool))
            roles.random[own] = _is_random(own, values, moves, errors, model) & ~recurs[own]
            roles.random[:] &= len(np.unique(after[:, roles.random], axis=0)) >= FEWEST_DRAWS
            decided, causes = (counts > 0) & (is_steered | ~suspects), np.zeros(width, bool)
            while True:  # an action reaches a position through a speed, and a speed through a throttle
                decided[own] |= model.depends_on(np.append(causes, [True] * actions.shape[1])[sources])
                if (causes == (decided & ~roles.random)).all():
                    break
                causes = decided & ~roles.random
            is_learned = np.square(errors[model.held_out]).mean(0) < 1 - LEAST_LEARNED
            roles.undecided[:] = suspects & is_learned & ~(decided | roles.random) & causes.any()
            suspects = roles.undecided | roles.random
    cycles = roles.undecided & ~runs_one_way(moves)  # a short one costs few cells, and may open a gate
    roles.undecided[cycles] = len(np.unique(after[:, cycles], axis=0)) >= FEWEST_DRAWS
    return roles


def _is_random(own: np.ndarray, values: np.ndarray, moves: np.ndarray, errors: np.ndarray, model: _Model) -> np.ndarray:
    """For the `own` columns. A slip on ice is as unforeseeable, but the old place tells of the new one.

    The model cannot tell when a switch that is not shown is on. Then the moves do: the column's own, or the others'.
    """
    moved, seen, foreseen = moves[:, own] != 0, values[:, own], (values - errors)[:, own]
    is_drawn = moved & (seen != [commonest(column) for column in seen.T])  # rather than blanked
    others = (moves != 0).sum(1, keepdims=True) - moved
    found, surprises = np.zeros(len(own), bool), errors.astype(np.float64)
    for rows in (is_drawn, model.is_unsure(), others > others.mean(0)):
        first, second = (_centred(part[model.held_out], rows[model.held_out]) for part in (seen, foreseen))
        is_unknown = (first * second).sum(0) ** 2 < MOST_KNOWN * np.square(first).sum(0) * np.square(second).sum(0)
        # Those rows hold a third of its moves, it moves in a third of them, and enough are held out.
        is_typical = 3 * (moved & rows).sum(0) >= np.maximum(moved.sum(0), rows.sum(0)).clip(6 * FEWEST_MOVES)
        fresh, draws = is_unknown & is_typical & ~found, _centred(seen, rows)
        earlier, beside = (_correlations(draws, rows, side, fresh) ** 2 for side in (values - moves, values))
        earlier[:, own[fresh]] = 0  # they tell each other whether the noise is on
        beside[beside > 0.999] = 0  # itself, and its copies
        by_chance = np.clip(CHANCE / rows[:, fresh].sum(0), MOST_KNOWN / 5, MOST_KNOWN)
        fresh[fresh] = (earlier.max(1) < by_chance) & (beside.max(1) < MOST_KNOWN)
        surprises[:, own[fresh]], found = draws[:, fresh], found | fresh
    return found & (_unshared(surprises, values)[own] > 1 - MOST_SHARED) if found.any() else found


def _correlations(centred: np.ndarray, rows: np.ndarray, values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Of each chosen column, over its own rows, with each of `values`."""
    centred, weights = centred[:, chosen], rows[:, chosen].T.astype(np.float64)
    values = (values - values.mean(0)).astype(np.float64)
    spreads = weights @ np.square(values) - np.square(weights @ values) / weights.sum(1, keepdims=True)
    return centred.T @ values / np.sqrt(np.square(centred).sum(0)[:, None] * spreads.clip(1e-6) + TINY)


def _unshared(surprises: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The share of each column's surprise that the others' leave open. One-hot flags of a place leave none."""
    _, distinct, copy_of = np.unique(values, axis=1, return_index=True, return_inverse=True)  # as in a grey picture
    scaled = surprises[:, distinct] / (_size(surprises[:, distinct]) + TINY)
    precision = np.linalg.inv(scaled.T @ scaled / len(scaled) + 1e-3 * np.eye(len(distinct)))
    return (len(scaled) / max(len(scaled) - scaled.any(0).sum(), 1) / np.diag(precision))[copy_of.ravel()]


def _centred(columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Over each one's own rows, and 0 elsewhere."""
    return rows * (columns - (columns * rows).sum(0, np.float64) / np.maximum(rows.sum(0), 1))


def _encoded(table: np.ndarray, discrete: np.ndarray) -> tuple[Tensor, np.ndarray]:
    """The columns that vary, standardised, and a flag for each of the commoner categories. With each input's column."""
    varying = np.flatnonzero(np.ptp(table, axis=0))
    flags = [
        (count, column, value)
        for column in varying[discrete[varying]]
        if len((seen := np.unique(table[:, column], return_counts=True))[0]) > 2
        for value, count in zip(*seen, strict=True)
    ]
    _, columns, values = np.array(sorted(flags)[-MOST_INPUTS:]).reshape(-1, 3).T
    amounts, columns = table[:, varying] - table[:, varying].mean(0), columns.astype(np.int64)
    inputs = np.hstack([(amounts / _size(amounts)).clip(-5, 5), table[:, columns] == values], dtype=np.float32)
    return torch.from_numpy(inputs), np.append(varying, columns)


def _size(columns: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(columns, dtype=np.float64).mean(0)).astype(np.float32)


def _fitted(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return targets.mean(0) + ridge_fit((inputs - inputs.mean(0)).astype(np.float64), targets, 1)
