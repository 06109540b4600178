"""One small task, in each of the forms that real environments come in. Saved runs name these classes."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Quiz(gym.Env):
    """Four questions, each showing its answer. A right answer pays 1, so guessing earns 2 and knowing earns 4."""

    observation_space = spaces.Box(0, 1, (2,), np.float32)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.asked = 0
        return self.ask(), {}

    def step(self, action):
        reward = float(self.is_right(action))
        self.asked += 1
        return self.ask(), reward, self.asked == 4, False, {}

    def ask(self):
        self.answer = int(self.np_random.integers(2))
        return self.show()

    def show(self):
        return np.array([self.answer, self.asked / 4], np.float32)

    def is_right(self, action):
        return action == self.answer


class Ledger(Quiz):
    """Shows the answer in one cell of a table of large amounts."""

    observation_space = spaces.Box(0, np.inf, (6, 8, 5), np.float32)

    def show(self):
        table = np.full((6, 8, 5), 5000, np.float32)
        table[2, 7, 4] += self.answer
        return table


class Advised(Quiz):
    """Offers a mask that it does not enforce, and reports `success` at the second step only."""

    action_space = spaces.Discrete(3)

    def action_masks(self):
        return np.array([True, True, False])

    def step(self, action):
        *rest, _ = super().step(action)
        return *rest, {"success": self.asked == 2}


class MaskedByMethod(Quiz):
    """Action 2 pays best, and is never allowed."""

    metadata: ClassVar = {"render_modes": ["rgb_array"]}
    action_space = spaces.Discrete(3)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def action_masks(self):
        return [True, True, False]

    def is_right(self, action):
        assert action != 2, "a masked action was taken"
        return action == self.answer

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)


class MaskedTwice(MaskedByMethod):
    action_space = spaces.MultiDiscrete([3, 2])

    def action_masks(self):
        return [True, True, False, False, True]

    def is_right(self, action):
        assert action[1] == 1, "a masked action was taken"
        return super().is_right(action[0])


class MaskedByKey(MaskedByMethod):
    observation_space = spaces.Dict(seen=Quiz.observation_space, action_mask=spaces.Box(0, 1, (3,), np.float32))
    action_masks = None

    def show(self):
        return {"seen": super().show(), "action_mask": np.array([1, 1, 0], np.float32)}


class Licensed(Quiz):
    """A process may hold one at a time."""

    running = False

    def __init__(self):
        if Licensed.running:
            raise RuntimeError("no licence is free")
        Licensed.running = True

    def close(self):
        Licensed.running = False


class SharedByClass(Quiz):
    board: ClassVar = [0]

    @property
    def answer(self):
        return self.board[0]

    @answer.setter
    def answer(self, value):
        self.board[0] = value


ANSWER = 0


class SharedByGlobal(Quiz):
    def ask(self):
        global ANSWER
        shown = super().ask()
        ANSWER = self.answer
        return shown

    def is_right(self, action):
        return action == ANSWER


def post(answer):
    SharedByClass.board[0] = answer


class SharedByFunction(Quiz):
    answer = property(lambda self: posted(), lambda self, value: post(value))


def posted():
    return SharedByClass.board[0]


class Game:
    state: ClassVar = {}


class SharedByPart(Quiz):
    """Each copy has a game of its own, whose state lies in the game's class."""

    answer = property(lambda self: self.game.state["answer"], lambda self, value: self.game.state.update(answer=value))

    def __init__(self):
        self.game = Game()


class SharedByFile(Quiz):
    """No process keeps its copies apart."""

    def __init__(self, path):
        self.path = path

    def ask(self):
        shown = super().ask()
        np.save(self.path, self.answer)
        return shown

    def is_right(self, action):
        return action == np.load(self.path)


class SpacesSetInReset(Quiz):
    observation_space, action_space = None, spaces.Discrete(1)

    def reset(self, **arguments):
        self.observation_space, self.action_space = spaces.Box(0, 1, (2,), np.float32), spaces.Discrete(2)
        return super().reset(**arguments)


class NothingAtTheEnd(Quiz):
    def step(self, action):
        obs, reward, ended, *rest = super().step(action)
        return None if ended else obs, reward, ended, *rest
