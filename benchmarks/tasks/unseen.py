"""Six tasks held back from tuning. Do not read or run them until the settings are fixed."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

Info = dict[str, Any]
Reset = tuple[Any, Info]
Step = tuple[Any, float, bool, bool, Info]


class TunnelDrone(gym.Env):
    """Fly along a tunnel, up a shaft and back along the upper gallery to the beacon, which pays 100.

    The drone has momentum, touching rock ends the flight, and acceleration drains the battery at a small cost. Beside
    position and velocity it reports a magnetometer that underground is only noise.
    """

    GALLERIES = ((0, 16, 0, 4), (12, 16, 0, 12), (2, 16, 8, 12))  # left, right, floor, roof in metres
    BEACON = (4.0, 10.0)

    def __init__(self) -> None:
        self.observation_space = spaces.Dict(
            position=spaces.Box(-1, 17, (2,), np.float32),
            velocity=spaces.Box(-3, 3, (2,), np.float32),
            magnetometer=spaces.Box(-60, 60, (3,), np.float32),
        )
        self.action_space = spaces.Box(-1, 1, (2,), np.float32)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.x, self.z = self.np_random.uniform(1.7, 2.3, 2).tolist()
        self.vx = self.vz = 0.0
        self.ticks = 0
        return self.sense(), {}

    def step(self, action: np.ndarray) -> Step:
        ax, az = (min(max(float(a), -1.0), 1.0) for a in action)
        self.vx = 0.85 * self.vx + 0.4 * ax
        self.vz = 0.85 * self.vz + 0.4 * az
        self.x += 0.25 * self.vx
        self.z += 0.25 * self.vz
        self.ticks += 1
        crashed = not any(x0 < self.x < x1 and z0 < self.z < z1 for x0, x1, z0, z1 in self.GALLERIES)
        arrived = math.dist((self.x, self.z), self.BEACON) < 1.5
        reward = 100.0 * arrived - 0.01 * (ax * ax + az * az)
        return self.sense(), reward, crashed or arrived, self.ticks >= 200, {"is_success": arrived}

    def sense(self) -> Info:
        return {
            "position": np.array([self.x, self.z], np.float32),
            "velocity": np.array([self.vx, self.vz], np.float32),
            "magnetometer": self.np_random.uniform(-60, 60, 3).astype(np.float32),
        }


class Crates(gym.Env):
    """Push both crates onto the marks. Every move costs 1, and there is no success flag.

    A crate pushed into a corner can never be recovered, and nothing tells the player that the episode is lost. The
    observation is three planes of zeros and ones: walls, crates and the player. Actions: up, down, left, right.
    """

    LEVEL = (
        "#########",
        "#@..#...#",
        "#.$.#...#",
        "#.$.....#",
        "#...#..x#",
        "#...#..x#",
        "#########",
    )
    solved_return = -90.0

    def __init__(self) -> None:
        self.walls, self.marks = self.find("#"), self.find("x")
        self.background = np.zeros((3, 7, 9), np.int8)
        for row, col in self.walls:
            self.background[0, row, col] = 1
        self.observation_space = spaces.Box(0, 1, (3, 7, 9), np.int8)
        self.action_space = spaces.Discrete(4)

    def find(self, symbol: str) -> set[tuple[int, int]]:
        return {(r, c) for r, line in enumerate(self.LEVEL) for c, tile in enumerate(line) if tile == symbol}

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.player, self.crates, self.moves = self.find("@").pop(), self.find("$"), 0
        return self.planes(), {}

    def step(self, action: int) -> Step:
        dr, dc = ((-1, 0), (1, 0), (0, -1), (0, 1))[action]
        ahead = (self.player[0] + dr, self.player[1] + dc)
        beyond = (ahead[0] + dr, ahead[1] + dc)
        if ahead in self.crates and beyond not in self.walls and beyond not in self.crates:
            self.crates = self.crates - {ahead} | {beyond}
        if ahead not in self.walls and ahead not in self.crates:
            self.player = ahead
        self.moves += 1
        return self.planes(), -1.0, self.crates == self.marks, self.moves >= 120, {}

    def planes(self) -> np.ndarray:
        planes = self.background.copy()
        for row, col in self.crates:
            planes[1, row, col] = 1
        planes[2, self.player[0], self.player[1]] = 1
        return planes


class Museum(gym.Env):
    """Slip past two guards, take the painting (P), worth 25, and leave by the entrance (E).

    The guards pace up and down their halls, from a random point of their round, and to be next to one ends the night.
    The donation box (d) by the entrance holds 0.5, at no risk. The whole state is packed into one number, as in Taxi.
    Actions: up, down, left, right, wait.
    """

    FLOOR = (
        "###############",
        "#E..#...#...#P#",
        "#...#...#.....#",
        "#.......#...#.#",
        "#d..#.......#.#",
        "#...#...#...#.#",
        "###############",
    )
    ROUND = (1, 2, 3, 4, 5, 4, 3, 2)  # a guard's row at each beat

    def __init__(self) -> None:
        self.observation_space = spaces.Discrete(7 * 15 * 8 * 2 * 2)
        self.action_space = spaces.Discrete(5)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.row, self.col, self.beat = 1, 1, int(self.np_random.integers(8))
        self.painting = self.coins = False
        self.time = 0
        return self.encode(), {}

    def step(self, action: int) -> Step:
        dr, dc = ((-1, 0), (1, 0), (0, -1), (0, 1), (0, 0))[action]
        if self.FLOOR[self.row + dr][self.col + dc] != "#":
            self.row, self.col = self.row + dr, self.col + dc
        self.beat = (self.beat + 1) % 8
        self.time += 1
        tile = self.FLOOR[self.row][self.col]
        reward = 0.5 if tile == "d" and not self.coins else 0.0
        self.coins |= tile == "d"
        self.painting |= tile == "P"
        escaped = tile == "E" and self.painting
        over = escaped or self.seen(self.row, self.col, self.beat)
        return self.encode(), reward + 25 * escaped, over, self.time >= 120, {"is_success": escaped}

    @classmethod
    def seen(cls, row: int, col: int, beat: int) -> bool:
        guards = ((cls.ROUND[beat], 6), (cls.ROUND[(beat + 3) % 8], 10))
        return any(abs(row - r) + abs(col - c) <= 1 for r, c in guards)

    def encode(self) -> int:
        return (((self.row * 15 + self.col) * 8 + self.beat) * 2 + self.painting) * 2 + self.coins


class BatchReactor(gym.Env):
    """Fill the vessel, heat it, keep it hot until the batch has reacted, and cool it for sale, at 500. Steam costs.

    Nothing reacts below 340 K, the reaction gives off heat of its own, and above 375 K the relief valve ends the run.
    Fresh feed cools and dilutes the batch. The observation is litres, kelvin, percent converted and the shift's clock
    in seconds. The action sets the valves (drain, shut, feed) and the jacket (cool, off, steam).
    """

    def __init__(self) -> None:
        low, high = np.array([0, 270, 0, 0], np.float32), np.array([1000, 390, 100, 12_000], np.float32)
        self.observation_space = spaces.Box(low, high)
        self.action_space = spaces.MultiDiscrete([3, 3])

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.ambient = 293.0
        self.volume, self.temperature, self.conversion = 100.0, self.np_random.uniform(288, 298), 0.0
        self.clock = 0
        return self._measure(), {}

    def step(self, action: np.ndarray) -> Step:
        valves, jacket = int(action[0]), int(action[1])
        if valves == 0:
            self.volume = max(self.volume - 50, 100.0)
        elif valves == 2 and self.volume < 1000:
            self.volume += 50
            self.temperature += (self.ambient - self.temperature) * 50 / self.volume
            self.conversion *= 1 - 50 / self.volume
        reacted = min(0.25 * max(self.temperature - 340, 0.0), 100 - self.conversion)
        self.conversion += reacted
        self.temperature += (-3.0, 0.0, 4.0)[jacket] + 0.4 * reacted - 0.01 * (self.temperature - self.ambient)
        self.temperature = max(self.temperature, 278.0)
        self.clock += 60
        sold = self.volume >= 600 and self.conversion >= 80 and self.temperature <= 315
        reward = 500.0 * sold - 0.2 * (jacket == 2)
        return self._measure(), reward, sold or self.temperature > 375, self.clock >= 12_000, {"is_success": sold}

    def _measure(self) -> np.ndarray:
        return np.array([self.volume, self.temperature, self.conversion, self.clock], np.float32)


class MailRobot(gym.Env):
    """Collect the letter from the post room and hand it in at the right office on the top floor, for 0.01.

    The ramps between floors are at alternate ends of the corridors, and the office differs each episode. The wheels
    slip back on one move in ten, by NumPy's global generator, and `reset` ignores its seed. The observation is floor,
    door, letter in hand and office. `info["action_mask"]` covers left, right, up, down, collect and hand in.
    """

    FLOORS, DOORS = 4, 9

    def __init__(self) -> None:
        self.observation_space = spaces.Tuple([spaces.Discrete(n) for n in (self.FLOORS, self.DOORS, 2, self.DOORS)])
        self.action_space = spaces.Discrete(6)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        self.floor, self.door, self.letter = 1, 3, 0
        self.office = int(np.random.randint(0, 4))
        self.steps_left = 160
        return (self.floor, self.door, self.letter, self.office), {"action_mask": np.array(self.legal(), np.int8)}

    def ramp(self, floor: int) -> int:
        """The door at which the ramp leads up from this floor."""
        return 0 if floor % 2 else self.DOORS - 1

    def legal(self) -> list[bool]:
        top = self.floor == self.FLOORS - 1
        return [
            self.door > 0,
            self.door < self.DOORS - 1,
            not top and self.door == self.ramp(self.floor),
            self.floor > 0 and self.door == self.ramp(self.floor - 1),
            not self.letter and self.floor == 0 and self.door == 0,
            bool(self.letter) and top and self.door == self.office,
        ]

    def step(self, action: int) -> Step:
        delivered = False
        if self.legal()[action]:
            if action < 2:
                way = (-1, 1)[action] * (-1 if np.random.rand() < 0.1 else 1)
                self.door = min(max(self.door + way, 0), self.DOORS - 1)
            elif action < 4:
                self.floor += 1 if action == 2 else -1
            elif action == 4:
                self.letter = 1
            else:
                delivered = True
        self.steps_left -= 1
        info = {"is_success": delivered, "action_mask": np.array(self.legal(), np.int8)}
        return (
            (self.floor, self.door, self.letter, self.office),
            0.01 * delivered,
            delivered,
            self.steps_left <= 0,
            info,
        )


class CarPark(gym.Env):
    """Drive round the row of parked cars and stop at the charger, facing west, for 1.

    The visitors' bay just ahead of the start pays 0.05, and ends the episode too. The car cannot turn on the spot, and
    starts in a slightly different pose each time. The observation is x, y, heading in radians and speed in m/s. The
    action is acceleration in m/s^2 and the steering angle in degrees.
    """

    VISITORS, CHARGER = (11.0, 2.0), (6.0, 19.0)
    WHEELBASE, DT = 2.5, 0.4

    def __init__(self) -> None:
        self.observation_space = spaces.Box(np.array([0, 0, -4, -2], np.float32), np.array([36, 24, 4, 3], np.float32))
        self.action_space = spaces.Box(np.array([-2, -35], np.float32), np.array([2, 35], np.float32))

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.x, self.y, self.yaw = self.np_random.uniform([3, 5, -0.3], [6, 7, 0.3]).tolist()
        self.speed, self.frame = 0.0, 0
        return self.pose(), {}

    def step(self, action: np.ndarray) -> Step:
        throttle, steering = min(max(float(action[0]), -2), 2), min(max(float(action[1]), -35), 35)
        self.speed = min(max(0.95 * self.speed + throttle * self.DT, -2.0), 3.0)
        travel = self.speed * self.DT
        x, y = self.x + travel * math.cos(self.yaw), self.y + travel * math.sin(self.yaw)
        if 0 <= x <= 36 and 0 <= y <= 24 and not (x < 24 and 10 < y < 14):
            self.x, self.y = x, y
            self.yaw = math.remainder(self.yaw + travel / self.WHEELBASE * math.tan(math.radians(steering)), math.tau)
        else:
            self.speed = 0.0
        self.frame += 1
        stopped = abs(self.speed) < 0.7
        charging = stopped and math.dist((self.x, self.y), self.CHARGER) < 2 and math.cos(self.yaw) < -0.8
        visiting = stopped and math.dist((self.x, self.y), self.VISITORS) < 2
        reward = 1.0 * charging + 0.05 * visiting
        return self.pose(), reward, charging or visiting, self.frame >= 180, {"is_success": charging}

    def pose(self) -> np.ndarray:
        return np.array([self.x, self.y, self.yaw, self.speed], np.float32)


TASKS = (TunnelDrone, Crates, Museum, BatchReactor, MailRobot, CarPark)
