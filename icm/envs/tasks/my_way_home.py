"""ViZDoom's My Way Home, set up as in the ICM paper (Pathak et al., 2017): find a vest in a maze, from pixels."""

import math
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from icm.envs.families.doom import GameProcess, read_palette
from icm.system.imports import require_extra

WIDTH, HEIGHT, SIDE = 160, 120, 42
REPEAT = 4
# (x, y, degrees from east). For `dense`, the map's own script draws one of 17 places and any facing.
STARTS = {"dense": None, "sparse": (240, -176, 0.0), "very-sparse": (544, -672, 180.0)}
# The buttons are: forward, left, right, and a turn by so many degrees, which only `reset` uses.
ACTIONS = ([1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0])


def sample_points(down: int = 2, across: int = 3) -> np.ndarray:
    """[samples, SIDE, SIDE]: for each pixel of a frame, evenly spread places on the flat screen to average."""
    rows = ((np.arange(SIDE * down) + 0.5) * HEIGHT / (SIDE * down)).astype(int).reshape(SIDE, down)
    columns = ((np.arange(SIDE * across) + 0.5) * WIDTH / (SIDE * across)).astype(int).reshape(SIDE, across)
    return np.stack([row[:, None] * WIDTH + column for row in rows.T for column in columns.T])


class MyWayHome(gym.Env):
    """Actions: forward, left, right, nothing. The vest pays 1, and nothing else pays. `info` holds the position."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 35 / REPEAT}  # noqa: RUF012

    def __init__(self, start: str = "dense", render_mode: str | None = None) -> None:
        if start not in STARTS:
            raise ValueError(f"start must be one of {', '.join(STARTS)}, not {start!r}")
        require_extra("vizdoom", "vizdoom", "MyWayHome-v0")
        import vizdoom

        self.observation_space = gym.spaces.Box(0, 255, (SIDE, SIDE), np.uint8)
        self.action_space = gym.spaces.Discrete(len(ACTIONS))
        self.render_mode, self._start = render_mode, STARTS[start]
        textures = Path(vizdoom.__file__).with_name("freedoom2.wad")
        game = vizdoom.DoomGame()
        game.load_config(str(Path(vizdoom.scenarios_path) / "my_way_home.cfg"))
        game.set_doom_game_path(str(textures))
        game.set_window_visible(False)
        game.set_screen_resolution(vizdoom.ScreenResolution.RES_160X120)
        game.set_screen_format(vizdoom.ScreenFormat.DOOM_256_COLORS8)  # the game is slow to convert colours
        game.set_living_reward(0)
        game.set_episode_timeout(0)  # the registered step limit counts from the agent's first action
        game.add_game_args("+sv_cheats 1")  # or `warp` is ignored
        buttons, variables = vizdoom.Button, vizdoom.GameVariable
        game.set_available_buttons(
            [buttons.MOVE_FORWARD, buttons.TURN_LEFT, buttons.TURN_RIGHT, buttons.TURN_LEFT_RIGHT_DELTA]
        )
        game.set_available_game_variables([variables.POSITION_X, variables.POSITION_Y, variables.ANGLE])
        self.game: Any = game
        self._process = GameProcess(game)
        self._state: Any = None
        self._palette = read_palette(textures)
        self._greys = (self._palette @ [0.299, 0.587, 0.114]).round().astype(np.uint8).tobytes()
        self._points = sample_points()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._process.launch()
        self.game.set_seed(int(self.np_random.integers(2**31)))
        self.game.new_episode()
        if self._start:
            x, y, facing = self._start
            self.game.send_game_command(f"warp {x} {y}")
            self.game.make_action([0, 0, 0, math.remainder(self.game.get_state().game_variables[2] - facing, 360)])
        self._state = self.game.get_state()
        return self._observe()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        found = self.game.make_action(ACTIONS[action], REPEAT) > 0
        self._state = self.game.get_state() or self._state  # the ending has no picture, so the last one stays
        obs, info = self._observe()
        return obs, float(found), found, False, info | {"is_success": found}

    def render(self) -> Any:
        return self._palette[self._state.screen_buffer] if self.render_mode else None

    def close(self) -> None:
        self._process.close()

    def _observe(self) -> tuple[np.ndarray, dict]:
        points = self._points
        greys = np.frombuffer(self._state.screen_buffer.take(points).tobytes().translate(self._greys), np.uint8)
        frame = greys.reshape(points.shape).sum(0, np.uint16) // len(points)
        x, y, angle = self._state.game_variables.tolist()
        return frame.astype(np.uint8), {"x": x, "y": y, "angle": angle}
