"""Small tasks whose reward is easily got wrong. Each docstring gives the right result."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from benchmarks.tasks.tuning import Info, Reset, Step


class Balance(gym.Env):
    """Survival: falling pays -1, and nothing else pays. Pushing against the lean lasts all 100 steps.

    Evaluates to at least -0.1 (best 0, random play -1) after 40k steps.
    """

    observation_space = spaces.Box(-5, 5, (2,), np.float32)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.lean, self.speed = self.np_random.uniform(-0.1, 0.1, 2)
        self.time = 0
        return np.array([self.lean, self.speed], np.float32), {}

    def step(self, action: Any) -> Step:
        self.speed += 0.04 * self.lean + 0.03 * (2 * action - 1)
        self.lean += self.speed
        self.time += 1
        fell = bool(abs(self.lean) > 1)
        return np.array([self.lean, self.speed], np.float32), -float(fell), fell, self.time >= 100, {}


class RottenBridge(gym.Env):
    """A lucky short cut: 3 steps right is a bridge that holds 35% of the time, and 12 steps left always succeeds.

    Evaluates to at least 0.9 (best 1, the bridge 0.35) after 40k steps.
    """

    observation_space = spaces.Box(-12, 3, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.place = self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action: Any) -> Step:
        self.place += 2 * int(action) - 1
        self.time += 1
        won = bool(self.place == -12 or (self.place == 3 and self.np_random.random() < 0.35))
        return (
            np.array([self.place], np.float32),
            float(won),
            self.place in (3, -12),
            self.time >= 40,
            {"is_success": won},
        )


class SortParcels(gym.Env):
    """A final score: each of 12 steps shows a random label, and the last pays -1 for each parcel in a wrong bin.

    Evaluates to at least -1 (best 0, random play -8) after 40k steps.
    """

    observation_space = spaces.Box(0, 12, (5,), np.float32)
    action_space = spaces.Discrete(3)

    def next_parcel(self) -> np.ndarray:
        self.label = int(self.np_random.integers(3))
        return np.array([*np.eye(3)[self.label], self.time, self.wrong], np.float32)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.time = self.wrong = 0
        return self.next_parcel(), {}

    def step(self, action: Any) -> Step:
        self.wrong += int(action != self.label)
        self.time += 1
        over = self.time == 12
        return self.next_parcel(), -float(self.wrong) if over else 0.0, over, False, {}


class HotStrip(gym.Env):
    """A penalty on the way: the goal pays 1, and the straight way (7 steps) costs 5. The way round (17) is free.

    Evaluates to at least 0.9 (best 1, standing still 0, straight across -4) after 40k steps.
    """

    observation_space = spaces.Box(0, 7, (2,), np.float32)
    action_space = spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.place, self.time = np.zeros(2, int), 0
        return self.place.astype(np.float32), {}

    def step(self, action: Any) -> Step:
        self.place = np.clip(self.place + [(1, 0), (-1, 0), (0, 1), (0, -1)][action], 0, 7)
        self.time += 1
        won = tuple(self.place) == (7, 0)
        burnt = bool(self.place[0] == 4 and self.place[1] < 5)
        return self.place.astype(np.float32), won - 5.0 * burnt, won, self.time >= 60, {"is_success": won}


class TimedDoors(gym.Env):
    """Timing: two doors are open 2 steps in every 9, from a random phase that is shown. A shut one is fatal.

    Evaluates to at least 0.9 (best 1, by waiting before each door) after 40k steps.
    """

    observation_space = spaces.Box(0, 14, (2,), np.float32)
    action_space = spaces.Discrete(2)  # wait, walk

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.place, self.time, self.phase = 0, 0, int(self.np_random.integers(9))
        return np.array([self.place, self.phase], np.float32), {}

    def step(self, action: Any) -> Step:
        self.place, self.time, self.phase = self.place + int(action), self.time + 1, (self.phase + 1) % 9
        crushed, won = self.place in (4, 9) and self.phase > 1, self.place == 12
        return (
            np.array([self.place, self.phase], np.float32),
            float(won),
            crushed or won,
            self.time >= 50,
            {"is_success": won},
        )


class LastChoice(gym.Env):
    """Six idle steps, and then one choice."""

    observation_space = spaces.Discrete(8)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, action: Any) -> Step:
        self.time += 1
        reward, info = self.outcome(action, self.np_random.random()) if self.time == 7 else (0.0, {})
        return self.time, reward, self.time == 7, False, info

    def outcome(self, action: int, luck: float) -> tuple[float, Info]:
        raise NotImplementedError


class Gamble(LastChoice):
    """A sure 1, or else 10 three times in ten and otherwise -10. Evaluates to 1 after 10k steps."""

    def outcome(self, action: int, luck: float) -> tuple[float, Info]:
        return (1.0 if action == 0 else 10.0 if luck < 0.3 else -10.0), {}


class Reckless(LastChoice):
    """One way succeeds 60% of the time at no risk. The other succeeds 90% of the time, and otherwise costs 1,000.

    Evaluates to at least 0.4 after 10k steps (best 0.6), and says that success and the return disagree.
    With `objective: success` it succeeds at least 80% of the time.
    """

    def outcome(self, action: int, luck: float) -> tuple[float, Info]:
        won = bool(luck < (0.6, 0.9)[action])
        return (1.0 if won else (0.0, -1000.0)[action]), {"is_success": won}


class Coins(gym.Env):
    """The far corner of a 6x6 room pays 1 and puts the agent back. Nine coins in 100 steps are a success.

    Evaluates to at least 9 after 50k steps (best 10).
    """

    observation_space = spaces.Box(0, 5, (2,), np.float32)
    action_space = spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.place, self.time, self.coins = np.zeros(2, int), 0, 0
        return self.place.astype(np.float32), {}

    def step(self, action: Any) -> Step:
        self.place = np.clip(self.place + [(0, 1), (1, 0), (0, -1), (-1, 0)][action], 0, 5)
        paid = bool((self.place == 5).all())
        if paid:
            self.place, self.coins = np.zeros(2, int), self.coins + 1
        self.time += 1
        return self.place.astype(np.float32), float(paid), False, self.time >= 100, {"is_success": self.coins >= 9}


class Lamps(gym.Env):
    """Answer 12 lamps in a row, each drawn afresh. A wrong answer ends the episode, and only the twelfth pays.

    Evaluates to at least 0.9 after 80k steps.
    """

    observation_space = spaces.Dict(lamp=spaces.Discrete(2), place=spaces.Discrete(13))
    action_space = spaces.Discrete(2)

    def light(self) -> Info:
        self.lamp = int(self.np_random.integers(2))
        return {"lamp": self.lamp, "place": self.place}

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.place = 0
        return self.light(), {}

    def step(self, action: Any) -> Step:
        right = bool(action == self.lamp)
        self.place += right
        won = self.place == 12
        return self.light(), float(won), won or not right, False, {"is_success": won}


class GrowingRoom(gym.Env):
    """A curriculum: the room grows by 2 after every 20 wins that the environment sees, replayed ones too.

    After 60k steps, at least 90% of the last training episodes succeed, as with plain PPO.
    """

    observation_space = spaces.Box(0, 40, (2,), np.float32)
    action_space = spaces.Discrete(4)

    def __init__(self) -> None:
        self.wins = 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.place, self.time, self.size = np.zeros(2, int), 0, min(4 + 2 * (self.wins // 20), 40)
        return self.place.astype(np.float32), {}

    def step(self, action: Any) -> Step:
        self.place = np.clip(self.place + [(0, 1), (1, 0), (0, -1), (-1, 0)][action], 0, self.size - 1)
        won = bool((self.place == self.size - 1).all())
        self.time, self.wins = self.time + 1, self.wins + won
        return self.place.astype(np.float32), float(won), won, self.time >= 150, {"is_success": won}
