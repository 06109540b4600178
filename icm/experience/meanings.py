"""Finding what words mean, with no reward: a level holds more of a thing when its text names it.

This is cross-situational learning (Yu and Smith, 2007).
"""

from itertools import product

import numpy as np

from icm.envs.spaces.named_squares import NamedSquares, is_thing, phrase_numbers, spoken_words
from icm.envs.spaces.words import SPELLED_WORDS, SPELLING_SIZE
from icm.experience.recall import MOST_VALUES, RARE, channels_of, first_traces, given_columns, grid_leaves, leaf_columns
from icm.experience.store import MOST_ROWS, Experience

GLIMPSES, FEWEST_EPISODES = 16, 10  # of each episode; and with a word, as well as without it
# In standard errors. It waits until the usual word is far beyond doubt, so that the weaker ones are found with it.
LEAST_EVIDENCE, USUAL_EVIDENCE = 3.5, 6.0
MOST_PHRASES, MOST_THINGS = 4, 256


def named_squares(experience: Experience) -> list[NamedSquares]:
    layout = experience.spaces.observations.given
    pairs = list(product([leaf for leaf in layout.leaves if leaf.kind == "words"], grid_leaves(experience)))
    if not pairs:
        return []
    most = MOST_VALUES // (GLIMPSES * (layout.vector_size + len(layout.code_counts)))
    firsts, ends = (side[-most:] for side in first_traces(experience, MOST_ROWS))
    if len(firsts) < 2 * FEWEST_EPISODES:
        return []
    table = given_columns(experience, np.linspace(firsts, ends - 1, GLIMPSES, axis=1).astype(int).ravel())
    spellings = {text.name: leaf_columns(text, experience)[-SPELLING_SIZE:] for text, _ in pairs}
    found = (
        _meanings(table, spellings[text.name].reshape(SPELLED_WORDS, -1), channels_of(grid, experience))
        for text, grid in pairs
    )
    return [one for one in found if one]


def _meanings(table: np.ndarray, spelling: np.ndarray, grid: np.ndarray) -> NamedSquares | None:
    spoken, squares = spoken_words(np, spelling, table[::GLIMPSES]), table[:, grid]
    sample = squares[:: 1 + len(squares) // 500].transpose(0, 2, 1).reshape(-1, len(grid))
    kinds, counts = np.unique(sample, axis=0, return_counts=True)
    backgrounds, things = kinds[counts >= RARE * len(sample)], kinds[counts < RARE * len(sample)]
    traits = [(channel, value) for channel, values in enumerate(things.T) for value in np.unique(values)]
    words = np.unique(spoken[spoken > 0])
    is_said = np.array([(spoken == word).any(1) for word in words]).reshape(len(words), len(spoken))
    varies = np.minimum(is_said.sum(1), (~is_said).sum(1)) >= FEWEST_EPISODES
    if not (len(backgrounds) and 0 < len(traits) <= MOST_THINGS and varies.any()):
        return None
    stands_out = is_thing(np, backgrounds, squares)
    seen = np.array([((squares[:, channel] == value) & stands_out).sum(1) for channel, value in traits])
    most_seen = seen.reshape(len(traits), -1, GLIMPSES).max(2)
    evidence = _standardised(is_said[varies]) @ _standardised(most_seen).T / np.sqrt(len(spoken))
    is_known = evidence.max(1) >= LEAST_EVIDENCE
    if not is_known.any() or np.median(evidence.max(1)[is_known]) < USUAL_EVIDENCE:
        return None
    words = words[varies][is_known]
    channels, values = map(np.array, zip(*(traits[best] for best in evidence.argmax(1)[is_known]), strict=True))
    phrases = min(MOST_PHRASES, int(phrase_numbers(np, np.isin(spoken, words).astype(np.float32)).max()))
    return NamedSquares(spelling, grid, backgrounds, words, channels, values, phrases)


def _standardised(rows: np.ndarray) -> np.ndarray:
    return (rows - rows.mean(1, keepdims=True)) / (rows.std(1, keepdims=True) + 1e-9)
