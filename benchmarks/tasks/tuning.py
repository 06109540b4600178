"""Twelve tasks to tune on. Each stands alone, as it would in its author's own file."""

import math
import random
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

Info = dict[str, Any]
Reset = tuple[Any, Info]
Step = tuple[Any, float, bool, bool, Info]


class Forklift(gym.Env):
    """Lift the pallet, press the button that raises the shutter, and set the pallet down at the dock beyond it.

    Only the delivery pays. The three places are far apart, and positions are floats in metres that never repeat.
    Actions: east, west, north, south, operate.
    """

    PALLET, BUTTON, DOCK = (3.0, 12.0), (10.0, 2.0), (21.0, 11.0)

    def __init__(self) -> None:
        self.observation_space = spaces.Box(np.zeros(4, np.float32), np.array([24, 14, 1, 1], np.float32))
        self.action_space = spaces.Discrete(5)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.x, self.y = self.np_random.uniform(1.5, 2.5, 2).tolist()
        self.loaded = self.shutter_up = False
        self.steps = 0
        return self._obs(), {}

    def step(self, action: int) -> Step:
        self.steps += 1
        delivered = False
        if action == 4:
            self.loaded |= self._near(self.PALLET)
            self.shutter_up |= self._near(self.BUTTON)
            delivered = self.loaded and self._near(self.DOCK)
        else:
            dx, dy = ((1, 0), (-1, 0), (0, 1), (0, -1))[action]
            distance = self.np_random.uniform(0.55, 0.65)
            x, y = self.x + dx * distance, self.y + dy * distance
            in_wall = 11.5 < x < 12.5 and not (self.shutter_up and 5.5 < y < 8.5)
            if 0 <= x <= 24 and 0 <= y <= 14 and not in_wall:
                self.x, self.y = x, y
        return self._obs(), float(delivered), delivered, self.steps >= 300, {"is_success": delivered}

    def _near(self, place: tuple[float, float]) -> bool:
        return math.dist((self.x, self.y), place) < 1.2

    def _obs(self) -> np.ndarray:
        return np.array([self.x, self.y, self.loaded, self.shutter_up], np.float32)


class Hovercraft(gym.Env):
    """Steer round two breakwaters and come to rest at the berth, for a prize of 500.

    The craft glides, so it has to brake before it arrives, and the way there leads away from the berth for a while.
    """

    BERTH = (52.0, 32.0)
    DT = 0.5  # s

    def __init__(self) -> None:
        self.observation_space = spaces.Box(np.array([0.0, 0, -5, -5]), np.array([60.0, 40, 5, 5]), dtype=np.float64)
        self.action_space = spaces.Box(-200, 200, (2,), np.float32)  # thrust in N, on 200 kg

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.state = [8.0, 8.0, 0.0, 0.0]
        self.t = 0
        return np.array(self.state), {}

    def step(self, action: np.ndarray) -> Step:
        x, y, vx, vy = self.state
        fx, fy = (min(max(float(force), -200), 200) for force in action)
        vx = 0.9 * vx + fx / 200 * self.DT
        vy = 0.9 * vy + fy / 200 * self.DT
        if self.afloat(x + vx * self.DT, y):
            x += vx * self.DT
        else:
            vx *= -0.3
        if self.afloat(x, y + vy * self.DT):
            y += vy * self.DT
        else:
            vy *= -0.3
        self.state = [x, y, vx, vy]
        self.t += 1
        docked = math.dist((x, y), self.BERTH) < 3 and math.hypot(vx, vy) < 1
        return np.array(self.state), 500.0 if docked else 0.0, docked, self.t >= 200, {"is_success": docked}

    @staticmethod
    def afloat(x: float, y: float) -> bool:
        on_breakwater = (18 < x < 22 and y < 28) or (38 < x < 42 and y > 12)
        return 0 <= x <= 60 and 0 <= y <= 40 and not on_breakwater


class Causeway(gym.Env):
    """Cross to the island at low tide, gather the oysters, and bring them home at the next low tide.

    The clock is in the observation, and it matters: the causeway (~) is dry for 25 minutes in every 50, and whoever is
    on it at another time is washed back to the beach (B) with empty hands. Actions: up, down, left, right, wait.
    """

    MAP = (
        "####################",
        "#H...########.....O#",
        "#....########..##..#",
        "#...B~~~~~~~~..##..#",
        "#....########......#",
        "####################",
    )

    def __init__(self) -> None:
        self.observation_space = spaces.Dict(
            cell=spaces.MultiDiscrete([6, 20]), minute=spaces.Box(0, 150, (1,), np.float32), oysters=spaces.Discrete(2)
        )
        self.action_space = spaces.Discrete(5)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.row, self.col, self.minute, self.oysters = 1, 1, 0, 0
        return self.observe(), {}

    def step(self, action: int) -> Step:
        down, right = ((-1, 0), (1, 0), (0, -1), (0, 1), (0, 0))[action]
        if self.MAP[self.row + down][self.col + right] != "#":
            self.row += down
            self.col += right
        self.minute += 1
        ground = self.MAP[self.row][self.col]
        if ground == "~" and not 10 <= self.minute % 50 < 35:
            self.row, self.col, self.oysters = 3, 4, 0
        elif ground == "O":
            self.oysters = 1
        home = ground == "H" and self.oysters == 1
        return self.observe(), 10.0 * home, home, self.minute >= 150, {"is_success": home}

    def observe(self) -> Info:
        return {
            "cell": np.array([self.row, self.col]),
            "minute": np.array([self.minute], np.float32),
            "oysters": self.oysters,
        }


class Rover(gym.Env):
    """Drive through the canyon to the sample site (X), which pays 0.01.

    The telemetry is x and y in metres, the heading in degrees, and six housekeeping channels that are pure noise.
    Actions: drive 5 m, turn left by 45 degrees, turn right.
    """

    TERRAIN = (  # squares of 10 m
        "############",
        "#...#......#",
        "#...#..##..#",
        "#...#..#...#",
        "#......#..X#",
        "#......#...#",
        "############",
    )
    NOMINAL = np.array([28.0, -60.0, 610.0, 0.0, 0.0, -95.0])  # V, deg C, Pa, two of vibration, dBm
    SPREAD = np.array([0.5, 4.0, 25.0, 1.0, 1.0, 6.0])

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (9,), np.float32)
        self.action_space = spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.x, self.y, self.heading = 15.0, 15.0, 0
        self.commands = 0
        return self.telemetry(), {}

    def step(self, action: int) -> Step:
        self.commands += 1
        if action == 0:
            x = self.x + 5 * math.cos(math.radians(self.heading))
            y = self.y + 5 * math.sin(math.radians(self.heading))
            if self.TERRAIN[int(y // 10)][int(x // 10)] != "#":
                self.x, self.y = x, y
        else:
            self.heading = (self.heading + (45 if action == 1 else -45)) % 360
        arrived = self.TERRAIN[int(self.y // 10)][int(self.x // 10)] == "X"
        return self.telemetry(), 0.01 if arrived else 0.0, arrived, self.commands >= 120, {"is_success": arrived}

    def telemetry(self) -> np.ndarray:
        packet = np.empty(9, np.float32)
        packet[:3] = self.x, self.y, self.heading
        packet[3:] = self.NOMINAL + self.SPREAD * self.np_random.standard_normal(6)
        return packet


class Hanoi(gym.Env):
    """Move a tower of six discs from the first peg to the last. Every move costs 1, legal or not.

    The shortest solution has 63 moves, and until one is found every episode has the same return. The observation is
    each disc's peg, smallest first. There is no success flag.
    """

    MOVES = ((0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1))
    solved_return = -150.0

    def __init__(self) -> None:
        self.observation_space = spaces.MultiDiscrete([3] * 6)
        self.action_space = spaces.Discrete(len(self.MOVES))

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.pegs = [0] * 6
        self.moves = 0
        return np.array(self.pegs), {}

    def step(self, action: int) -> Step:
        source, target = self.MOVES[action]
        if self.top(source) < self.top(target):
            self.pegs[self.top(source)] = target
        self.moves += 1
        return np.array(self.pegs), -1.0, self.pegs == [2] * 6, self.moves >= 200, {}

    def top(self, peg: int) -> int:
        return self.pegs.index(peg) if peg in self.pegs else 6


class Catwalk(gym.Env):
    """Follow a winding plank from S to G. A step off it costs 1 and ends the episode; G pays 1.

    Half of all moves are fatal, and pacing to and fro for nothing beats falling. The observation is the cell's number.
    """

    PLAN = (
        "              ",
        " S===  ====   ",
        "    =  =  =   ",
        "  ===  =  === ",
        "  =    =    = ",
        "  ======    = ",
        "          G== ",
        "              ",
    )

    def __init__(self) -> None:
        self.tiles = "".join(self.PLAN)
        self.width = len(self.PLAN[0])
        self.observation_space = spaces.Discrete(len(self.tiles))
        self.action_space = spaces.Discrete(4)  # up, down, left, right

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.cell, self.elapsed = self.tiles.index("S"), 0
        return self.cell, {}

    def step(self, action: int) -> Step:
        self.cell += (-self.width, self.width, -1, 1)[action]
        self.elapsed += 1
        if self.tiles[self.cell] == " ":
            return self.cell, -1.0, True, False, {"is_success": False}
        if self.tiles[self.cell] == "G":
            return self.cell, 1.0, True, False, {"is_success": True}
        return self.cell, 0.0, False, self.elapsed >= 80, {"is_success": False}


class Diver(gym.Env):
    """Dive through a cave to the wreck (W), worth 50. A shell (s) beside the boat is worth 1. Either ends the dive.

    The shell is found at once and pays every time. The air gauge, which only counts down, is in the observation, with
    the depth and the distance from the boat. There is no success flag.
    """

    SEA = (
        "################",
        "#B.............#",
        "#..s...........#",
        "######.........#",
        "###########...##",
        "#####.........##",
        "###.......######",
        "###...##########",
        "###.........####",
        "#######.......W#",
        "################",
    )
    solved_return = 45.0

    def __init__(self) -> None:
        self.observation_space = spaces.Box(np.zeros(3, np.float32), np.array([30, 45, 200], np.float32))
        self.action_space = spaces.Discrete(4)  # up, down, left, right

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.i, self.j, self.bar = 1, 1, 200
        return self._gauges(), {}

    def step(self, action: int) -> Step:
        di, dj = ((-1, 0), (1, 0), (0, -1), (0, 1))[action]
        if self.SEA[self.i + di][self.j + dj] != "#":
            self.i, self.j = self.i + di, self.j + dj
        self.bar -= 2
        find = {"s": 1.0, "W": 50.0}.get(self.SEA[self.i][self.j], 0.0)
        return self._gauges(), find, find > 0, self.bar <= 0, {}

    def _gauges(self) -> np.ndarray:
        return np.array([3 * self.i, 3 * self.j, self.bar], np.float32)


class WeakMotor(gym.Env):
    """Swing a pendulum up and hold it there for half a second, for a prize of 100. Torque costs.

    The motor has a fifth of the strength needed to lift the arm, so it takes several swings and a gentle arrival, and
    until then doing nothing is cheapest. The observation is cos, sin, rad/s and the seconds held; angle 0 is upright.
    """

    MAX_TORQUE = 2.0  # N m, on 1 kg at 1 m

    def __init__(self) -> None:
        high = np.array([1, 1, 10, 0.5], np.float32)
        self.observation_space = spaces.Box(np.array([-1, -1, -10, 0], np.float32), high)
        self.action_space = spaces.Box(-self.MAX_TORQUE, self.MAX_TORQUE, (1,), np.float32)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.theta, self.omega = math.pi + self.np_random.uniform(-0.1, 0.1), 0.0
        self.held = self.k = 0
        return self._get_obs(), {}

    def step(self, action: np.ndarray) -> Step:
        torque = min(max(float(action[0]), -self.MAX_TORQUE), self.MAX_TORQUE)
        for _ in range(4):  # 10 Hz control, 40 Hz physics
            self.omega += 0.025 * (9.81 * math.sin(self.theta) + torque - 0.05 * self.omega)
            self.omega = min(max(self.omega, -10.0), 10.0)
            self.theta += 0.025 * self.omega
        upright = math.cos(self.theta) > math.cos(0.2) and abs(self.omega) < 0.8
        self.held = self.held + 1 if upright else 0
        self.k += 1
        success = self.held == 5
        reward = 100.0 * success - 0.02 * torque**2
        return self._get_obs(), reward, success, self.k >= 200, {"is_success": success}

    def _get_obs(self) -> np.ndarray:
        return np.array([math.cos(self.theta), math.sin(self.theta), self.omega, self.held / 10], np.float32)


class IcyYard(gym.Env):
    """Fetch the shovel (s) from the far side of the yard and take it to the car (C).

    One step in five slips sideways. The slips come from Python's global generator and `reset` ignores its seed, so the
    same actions never lead to the same place twice. Actions: north, east, south, west.
    """

    YARD = (
        "#################",
        "#A....#.........#",
        "#.....#..#####..#",
        "#..#..#..#...#..#",
        "#..#.....#...#.s#",
        "#..#######..#####",
        "#...............#",
        "##########......#",
        "#C..............#",
        "#################",
    )

    def __init__(self) -> None:
        self.observation_space = spaces.MultiDiscrete([10, 17, 2])
        self.action_space = spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        self.r, self.c, self.shovel, self.n = 1, 1, 0, 0
        return np.array([self.r, self.c, self.shovel]), {}

    def step(self, action: int) -> Step:
        if random.random() < 0.2:
            action = (action + random.choice((-1, 1))) % 4
        dr, dc = ((-1, 0), (0, 1), (1, 0), (0, -1))[action]
        tile = self.YARD[self.r + dr][self.c + dc]
        if tile != "#":
            self.r += dr
            self.c += dc
        if tile == "s":
            self.shovel = 1
        self.n += 1
        done = tile == "C" and self.shovel == 1
        return np.array([self.r, self.c, self.shovel]), float(done), done, self.n >= 250, {"is_success": done}


class Vault(gym.Env):
    """Take the key, unlock two doors with it, and reach the gold. The sooner, the more it pays.

    The start, the key, the doors and the gold are placed anew each episode, so no one route works. The observation is
    the grid; a key that is held is gone from it. Actions: up, down, left, right, use (on a key or door next to you).
    """

    FLOOR, WALL, AGENT, KEY, DOOR, GOLD = range(6)
    AROUND = ((-1, 0), (1, 0), (0, -1), (0, 1))

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, 5, (7, 15), np.int64)
        self.action_space = spaces.Discrete(5)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        start, key, first_door, second_door, gold = self.np_random.integers(1, 6, 5).tolist()
        self.grid = np.full((7, 15), self.WALL, np.int64)
        self.grid[1:-1, 1:-1] = self.FLOOR
        self.grid[:, (5, 10)] = self.WALL
        self.grid[first_door, 5] = self.grid[second_door, 10] = self.DOOR
        self.grid[key, 1], self.grid[gold, 13] = self.KEY, self.GOLD
        self.pos = (start, 3)
        self.grid[self.pos] = self.AGENT
        self.has_key, self.step_count = False, 0
        return self.grid.copy(), {}

    def step(self, action: int) -> Step:
        self.step_count += 1
        neighbours = [(self.pos[0] + dr, self.pos[1] + dc) for dr, dc in self.AROUND]
        won = False
        if action == 4:
            for cell in neighbours:
                if self.grid[cell] == (self.DOOR if self.has_key else self.KEY):
                    self.grid[cell], self.has_key = self.FLOOR, True
        elif (ahead := int(self.grid[neighbours[action]])) in (self.FLOOR, self.GOLD):
            won = ahead == self.GOLD
            self.grid[self.pos] = self.FLOOR
            self.pos = neighbours[action]
            self.grid[self.pos] = self.AGENT
        reward = 1 - 0.5 * self.step_count / 70 if won else 0.0
        return self.grid.copy(), reward, won, self.step_count >= 70, {"is_success": won}


class Smithy(gym.Env):
    """Forge a sword from two ingots and a log. An ingot takes an ore and a log, and ore takes a pick of two logs.

    The forest, the forge and the mine lie along one road, and the bag holds four things, so it takes several trips.
    `info["action_mask"]` says what can be done here and now; any other action wastes the turn.
    """

    ACTIONS = ("west", "east", "chop", "mine", "make pick", "smelt", "forge", "drop log", "drop ore")
    FOREST, FORGE, MINE = 0, 4, 9

    def __init__(self) -> None:
        self.observation_space = spaces.Dict(
            place=spaces.Discrete(10), bag=spaces.Box(0, 4, (3,), np.int64), pick=spaces.MultiBinary(1)
        )
        self.action_space = spaces.Discrete(len(self.ACTIONS))

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.place, self.logs, self.ore, self.ingots, self.pick, self.turn = self.FORGE, 0, 0, 0, 0, 0
        return self.observation(), {"action_mask": self.action_masks()}

    def action_masks(self) -> np.ndarray:
        room, at_forge = self.logs + self.ore + self.ingots < 4, self.place == self.FORGE
        travel = [self.place > self.FOREST, self.place < self.MINE]
        gather = [self.place == self.FOREST and room, self.place == self.MINE and room and self.pick]
        recipes = [self.logs >= 2 and not self.pick, self.logs and self.ore and self.ingots < 2]
        recipes.append(self.logs and self.ingots == 2)
        craft = [at_forge and possible for possible in recipes]
        return np.array([*travel, *gather, *craft, self.logs, self.ore], bool).astype(np.int8)

    def step(self, action: int) -> Step:
        self.turn += 1
        name = self.ACTIONS[action] if self.action_masks()[action] else "idle"
        self.place += (name == "east") - (name == "west")
        self.logs += {"chop": 1, "make pick": -2, "smelt": -1, "forge": -1, "drop log": -1}.get(name, 0)
        self.ore += {"mine": 1, "smelt": -1, "drop ore": -1}.get(name, 0)
        self.ingots += name == "smelt"
        self.pick += name == "make pick"
        forged = name == "forge"
        info = {"is_success": forged, "action_mask": self.action_masks()}
        return self.observation(), 20.0 * forged, forged, self.turn >= 150, info

    def observation(self) -> Info:
        bag = np.array([self.logs, self.ore, self.ingots])
        return {"place": self.place, "bag": bag, "pick": np.array([self.pick], np.int8)}


class Gantry(gym.Env):
    """Hook a crate, lift it over a stack of containers, and lower it onto the lorry. Each second costs 0.01.

    The trolley has inertia, the crate and the trolley start somewhere else each time, and all lengths are millimetres.
    The action is three levers: the trolley (left, coast, right), the hoist (down, stop, up) and the latch (off, on).
    A crate once latched stays on the hook.
    """

    LORRY = 17_000

    def __init__(self) -> None:
        self.observation_space = spaces.Dict(
            hook=spaces.Box(0, 20_000, (2,), np.float32),
            speed=spaces.Box(-600, 600, (1,), np.float32),
            crate=spaces.Box(0, 20_000, (1,), np.float32),
            latched=spaces.Discrete(2),
        )
        self.action_space = spaces.MultiDiscrete([3, 3, 2])

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.x, self.z, self.v = self.np_random.uniform(6000, 8000), 4000.0, 0.0
        self.crate = self.np_random.uniform(1000, 4000)
        self.latched, self.seconds = False, 0
        return self._read_sensors(), {}

    def step(self, action: np.ndarray) -> Step:
        trolley, hoist, latch = (int(lever) for lever in action)
        self.v = 0.75 * self.v + 140 * (trolley - 1)
        if self._clear(self.x + self.v, self.z):
            self.x += self.v
        else:
            self.v = 0.0
        if self._clear(self.x, self.z + 400 * (hoist - 1)):
            self.z += 400 * (hoist - 1)
        down = self.z <= 400 and abs(self.v) < 250
        self.latched |= bool(latch) and down and abs(self.x - self.crate) < 700
        if self.latched:
            self.crate = self.x
        self.seconds += 1
        loaded = self.latched and down and abs(self.x - self.LORRY) < 1000
        return self._read_sensors(), 5.0 * loaded - 0.01, loaded, self.seconds >= 250, {"is_success": loaded}

    def _clear(self, x: float, z: float) -> bool:
        return 0 <= x <= 20_000 and 0 <= z <= 6000 and not (10_000 < x < 13_000 and z < 3500)

    def _read_sensors(self) -> Info:
        return {
            "hook": np.array([self.x, self.z], np.float32),
            "speed": np.array([self.v], np.float32),
            "crate": np.array([self.crate], np.float32),
            "latched": int(self.latched),
        }


TASKS = (Forklift, Hovercraft, Causeway, Rover, Hanoi, Catwalk, Diver, WeakMotor, IcyYard, Vault, Smithy, Gantry)
