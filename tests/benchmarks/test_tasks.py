"""The benchmark tasks are fair and hard: a memoryless script wins them from observations, and chance does not.

The solvers of the unseen tasks come last, under a line that says so, and their tests go by number.
"""

import math
import random
from collections import deque
from functools import cache

import numpy as np
import pytest

from benchmarks.tasks import tuning, unseen

TASKS = [pytest.param(task, id=task.__name__) for task in tuning.TASKS]
TASKS += [pytest.param(task, id=f"unseen{number}") for number, task in enumerate(unseen.TASKS)]
UP_DOWN_LEFT_RIGHT = ((-1, 0), (1, 0), (0, -1), (0, 1))
SOLVERS = {}


@pytest.fixture(autouse=True)
def seeded_global_generators():
    """Some tasks draw from these, whatever seed they are given."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    yield
    random.setstate(python_state)
    np.random.set_state(numpy_state)


def play(env, policy, seed):
    """One episode's observations, and whether it was won."""
    obs, info = env.reset(seed=seed)
    observations, total = [obs], 0.0
    for _ in range(400):
        obs, reward, terminated, truncated, info = env.step(policy(obs, info.get("action_mask")))
        observations.append(obs)
        total += reward
        if terminated or truncated:
            assert ("is_success" in info) != hasattr(env, "solved_return")
            return observations, total >= env.solved_return if hasattr(env, "solved_return") else info["is_success"]
    raise AssertionError("The episode did not end.")


def at_random(space):
    """Uniform over the allowed actions, and much faster than `space.sample`."""
    rng = random.Random(0)

    def policy(obs, mask):
        if mask is not None:
            return rng.choice(mask.nonzero()[0])
        if hasattr(space, "n"):
            return rng.randrange(space.n)
        if hasattr(space, "nvec"):
            return [rng.randrange(n) for n in space.nvec.tolist()]
        return [rng.uniform(*bounds) for bounds in zip(space.low.tolist(), space.high.tolist(), strict=True)]

    return policy


@pytest.mark.parametrize("task", TASKS)
def test_a_memoryless_script_wins(task):
    env = task()

    def policy(obs, mask):
        action = SOLVERS[task](obs)
        assert mask is None or mask[action]
        return action

    episodes = [play(env, policy, seed) for seed in range(100)]
    assert sum(won for _, won in episodes) >= 97
    for observations, _ in episodes[:3]:
        assert all(obs in env.observation_space for obs in observations)
        assert all(SOLVERS[task](obs) in env.action_space for obs in observations[:-1])


@pytest.mark.parametrize("task", TASKS)
def test_random_actions_lose_and_stay_within_the_space(task):
    env, observations, seed = task(), [], 0
    policy = at_random(env.action_space)
    while len(observations) < 5000:
        episode, won = play(env, policy, seed)
        assert not won
        observations += episode
        seed += 1
    assert all(obs in env.observation_space for obs in observations[::5])


def solves(task):
    return lambda solver: SOLVERS.setdefault(task, solver)


def shortest_plan(start, successors, is_goal):
    """The action for each state on a shortest path. `successors` gives (action, next state) pairs."""
    came_from, queue = {start: None}, deque([start])
    while not is_goal(state := queue.popleft()):
        for action, after in successors(state):
            if after not in came_from:
                came_from[after] = state, action
                queue.append(after)
    plan = {}
    while came_from[state]:
        state, action = came_from[state]
        plan[state] = action
    return plan


@cache
def way_to(symbol, rows, row, col, avoid="#", moves=UP_DOWN_LEFT_RIGHT):
    """The first move of a shortest walk on a map."""

    def successors(cell):
        cells = [(cell[0] + dr, cell[1] + dc) for dr, dc in moves]
        return [(action, (r, c)) for action, (r, c) in enumerate(cells) if rows[r][c] not in avoid]

    return shortest_plan((row, col), successors, lambda cell: rows[cell[0]][cell[1]] == symbol)[row, col]


def clipped(limit, *values):
    return np.array([min(max(value, -limit), limit) for value in values], np.float32)


@solves(tuning.Forklift)
def forklift(obs):
    x, y, loaded, shutter_up = obs.tolist()
    task = tuning.Forklift
    target = task.PALLET if not loaded else task.BUTTON if not shutter_up else (14, 7) if x < 13 else task.DOCK
    dx, dy = target[0] - x, target[1] - y
    if abs(dy) > 0.5:
        return 2 if dy > 0 else 3
    return 4 if abs(dx) < 0.5 else 0 if dx > 0 else 1


@solves(tuning.Hovercraft)
def hovercraft(obs):
    x, y, vx, vy = obs.tolist()
    if x < 23:
        target = (30, 33) if y > 29 else (14, 34)
    elif x < 43:
        target = (50, 7) if y < 11 else (33, 6)
    else:
        target = tuning.Hovercraft.BERTH
    return clipped(200, 60 * (target[0] - x) - 130 * vx, 60 * (target[1] - y) - 130 * vy)


@solves(tuning.Causeway)
def causeway(obs):
    row, col = obs["cell"].tolist()
    action = way_to("H" if obs["oysters"] else "O", tuning.Causeway.MAP, row, col)
    setting_out = (row, col, action) in ((3, 4, 3), (3, 13, 2))
    return 4 if setting_out and not 10 <= obs["minute"][0] % 50 < 25 else action


@solves(tuning.Rover)
def rover(obs):
    x, y, heading = obs[:3].tolist()
    wanted = (270, 90, 180, 0)[way_to("X", tuning.Rover.TERRAIN, int(y // 10), int(x // 10))]
    return 0 if heading == wanted else 1 if (wanted - heading) % 360 <= 180 else 2


@solves(tuning.Hanoi)
def hanoi(obs):
    target, move = 2, None
    for peg in reversed(obs.tolist()):
        if peg != target:
            move, target = (peg, target), 3 - peg - target
    return tuning.Hanoi.MOVES.index(move)


@solves(tuning.Catwalk)
def catwalk(obs):
    return way_to("G", tuning.Catwalk.PLAN, *divmod(obs, 14), avoid=" ")


@solves(tuning.Diver)
def diver(obs):
    return way_to("W", tuning.Diver.SEA, int(obs[0]) // 3, int(obs[1]) // 3, avoid="#s")


@solves(tuning.WeakMotor)
def weak_motor(obs):
    cos, sin, omega, _ = obs.tolist()
    if cos > 0.9:
        return clipped(2, -20 * sin - 6 * omega)
    missing_energy = 9.81 * (1 - cos) - omega**2 / 2
    return clipped(2, 2 * missing_energy * math.copysign(1, omega))


@solves(tuning.IcyYard)
def icy_yard(obs):
    row, col, shovel = obs.tolist()
    return way_to("C" if shovel else "s", tuning.IcyYard.YARD, row, col, moves=((-1, 0), (0, 1), (1, 0), (0, -1)))


@solves(tuning.Vault)
def vault(obs):
    task, cells = tuning.Vault, obs.T.ravel().tolist()  # by columns, so that the nearer door comes first
    col, row = divmod(cells.index(task.AGENT), 7)
    wanted = next(thing for thing in (task.KEY, task.DOOR, task.GOLD) if thing in cells)
    to_col, to_row = divmod(cells.index(wanted), 7)
    wall = 5 if col <= 5 else 10
    if col <= wall < to_col:  # an open door lies between
        to_row = obs[:, wall].tolist().index(task.AGENT if col == wall else task.FLOOR)
    if row != to_row:
        return 0 if to_row < row else 1
    return 4 if abs(to_col - col) == 1 and wanted != task.GOLD else 2 if to_col < col else 3


@solves(tuning.Smithy)
def smithy(obs):
    task, place, (logs, ore, ingots) = tuning.Smithy, obs["place"], obs["bag"].tolist()
    if not obs["pick"][0]:
        where, what = (task.FOREST, "chop") if logs < 4 else (task.FORGE, "make pick")
    elif ingots == 2:
        where, what = (task.FORGE, "forge") if logs else (task.FOREST, "chop")
    else:
        where, what = (task.MINE, "mine") if ore + ingots < 2 else (task.FORGE, "smelt")
    return task.ACTIONS.index(what if place == where else "west" if where < place else "east")


@solves(tuning.Gantry)
def gantry(obs):
    x, z = obs["hook"].tolist()
    gap = (tuning.Gantry.LORRY if obs["latched"] else obs["crate"].item()) - x - 3 * obs["speed"].item()
    hoist = (2 if z < 4000 else 1) if obs["latched"] and x < 13_000 else 0
    return np.array([1 if abs(gap) < 350 else 2 if gap > 0 else 0, hoist, 1])


# ---- The unseen tasks' solvers follow. Stop reading here while tuning. ----


@solves(unseen.TunnelDrone)
def tunnel_drone(obs):
    (x, z), (vx, vz) = obs["position"].tolist(), obs["velocity"].tolist()
    target = unseen.TunnelDrone.BEACON if z > 9 else (14, 10) if x > 13 else (14, 2)
    return clipped(1, target[0] - x - 0.8 * vx, target[1] - z - 0.8 * vz)


@cache
def crates_plan():
    env = unseen.Crates()

    def successors(state):
        for action in range(4):
            env.player, env.crates = state[0], set(state[1])
            env.step(action)
            yield action, (env.player, frozenset(env.crates))

    env.reset()
    return shortest_plan((env.player, frozenset(env.crates)), successors, lambda state: state[1] == env.marks)


@solves(unseen.Crates)
def crates(obs):
    *boxes, player = (tuple(cell[1:]) for cell in np.argwhere(obs[1:]).tolist())
    return crates_plan()[player, frozenset(boxes)]


@cache
def museum_move(start, goal):
    floor = unseen.Museum.FLOOR

    def successors(state):
        for action, (dr, dc) in enumerate((*UP_DOWN_LEFT_RIGHT, (0, 0))):
            row, col, beat = state[0] + dr, state[1] + dc, (state[2] + 1) % 8
            if floor[row][col] != "#" and not unseen.Museum.seen(row, col, beat):
                yield action, (row, col, beat)

    return shortest_plan(start, successors, lambda state: floor[state[0]][state[1]] == goal)[start]


@solves(unseen.Museum)
def museum(obs):
    row, col, beat, painting, _ = map(int, np.unravel_index(obs, (7, 15, 8, 2, 2)))
    return museum_move((row, col, beat), "E" if painting else "P")


@solves(unseen.BatchReactor)
def batch_reactor(obs):
    volume, temperature, conversion, _ = obs.tolist()
    return np.array([2 if volume < 600 else 1, 2 if conversion < 80 and temperature < 355 else 0])


@solves(unseen.MailRobot)
def mail_robot(obs):
    floor, door, letter, office = obs
    if letter:
        where, action = (office, 5) if floor == 3 else (0 if floor % 2 else 8, 2)
    else:
        where, action = (8, 3) if floor else (0, 4)
    return action if door == where else int(door < where)


@solves(unseen.CarPark)
def car_park(obs):
    x, y, yaw, speed = obs.tolist()
    target = unseen.CarPark.CHARGER if y > 14 else (28, 19) if x > 24 else (28, 6)
    turn = math.remainder(math.atan2(target[1] - y, target[0] - x) - yaw, math.tau)
    wanted_speed = min(3, 0.4 * math.dist((x, y), unseen.CarPark.CHARGER))
    return np.concatenate([clipped(2, 2 * (wanted_speed - speed)), clipped(35, 80 * turn)])
