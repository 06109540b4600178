"""Whether steps that look alike are paid alike. If not, the reward depends on something that is not observed."""

from typing import NamedTuple

import numpy as np

from icm.experience.store import TERMINAL, Experience

MOST_VALUES, MOST_PAID = 2_000_000, 200
NEARNESS = 0.25  # of the paid step's own move


class Twins(NamedTuple):
    """Of paid steps. A twin is a step of another episode with the same observation, choice and next observation."""

    steps: int  # that have one
    paid_share: float  # of their twins
    are_exact: bool  # False if most are only near


def twins_of_paid_steps(experience: Experience) -> Twins | None:
    """A step is paid if its reward stands out or, where none does, if it ends its episode with success."""
    layout = experience.spaces.observations
    width = sum(int(np.prod(shape)) for shape, _ in layout.parts.values())
    firsts, ends = experience.traces(MOST_VALUES // width)
    if layout.images or not len(firsts):
        return None
    rows = np.concatenate([np.arange(first, end) for first, end in zip(firsts, ends, strict=True)])
    episode, steps = np.repeat(np.arange(len(firsts)), ends - firsts), experience.steps
    gains = (rewards := steps.take("reward", rows)) - np.median(rewards)
    is_paid, is_clearly_paid = gains > 0.05 * gains.max(), gains > 0.5 * gains.max()
    if not is_paid.any():
        is_paid = steps.take("kind", rows + 1) == TERMINAL
        is_clearly_paid = is_paid & steps.take("success", rows)
    before, after = experience.observations(rows), experience.observations(rows + 1)
    nothing = np.zeros((len(rows), 0), np.float32)
    choices = steps.take("action", rows)[:, : len(experience.spaces.actions.choices)]
    codes = np.hstack([choices, before.get("codes", nothing), after.get("codes", nothing)])
    kinds = codes @ np.random.default_rng(0).random(codes.shape[1])
    here, there = before.get("vector", nothing), after.get("vector", nothing)
    here, there = here / (spread := here.std(0) + 1e-12), there / spread
    shares, exact = [], []
    for step in np.flatnonzero(is_clearly_paid)[-MOST_PAID:]:
        others = np.flatnonzero(np.isclose(kinds, kinds[step], rtol=1e-12) & (episode != episode[step]))
        reach = NEARNESS * np.abs(there[step] - here[step]).max(initial=0)
        for column in range(here.shape[1]):  # each leaves fewer to look at
            others = others[np.abs(there[others, column] - there[step, column]) <= reach]
        gaps = np.abs(here[others] - here[step]).max(1, initial=0)
        if (near := gaps <= reach).any():
            shares.append(is_paid[others[near]].mean())
            exact.append((gaps[near] == 0).mean())
    return Twins(len(shares), float(np.mean(shares)), bool(np.mean(exact) > 0.5)) if shares else None
