"""ViZDoom, made to end its episodes and its processes like any other environment."""

import contextlib
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import psutil

# The game is a process of its own, which outlives a killed parent. This waits for our end of a pipe to close,
# which happens however we end, and then clears up.
_REAPER = """
import contextlib, shutil, sys, psutil
games = [psutil.Process(int(pid)) for pid in sys.argv[2:] if psutil.pid_exists(int(pid))]
sys.stdin.read()
for game in games:
    with contextlib.suppress(psutil.Error):
        game.kill()
shutil.rmtree(sys.argv[1], ignore_errors=True)
"""


def is_doom(env: gym.Env) -> bool:
    module = sys.modules.get("vizdoom.gymnasium_wrapper.base_gymnasium_env")
    return module is not None and isinstance(env.unwrapped, module.VizdoomEnv)


def read_palette(wad: Path) -> np.ndarray:
    """[256, 3]: the colours of a game's file, which are the start of its PLAYPAL lump."""
    with wad.open("rb") as file:
        _, lumps, directory = struct.unpack("<4sii", file.read(12))
        file.seek(directory)
        starts = {name: start for start, _, name in struct.iter_unpack("<ii8s", file.read(16 * lumps))}
        file.seek(starts[b"PLAYPAL\0"])
        return np.frombuffer(file.read(768), np.uint8).reshape(256, 3)


def _make_paths_absolute(game: Any) -> None:
    """The game starts in another directory. A name that is no file here is left for ViZDoom to look up."""

    def absolute(name: str) -> str:
        return str(Path(name).absolute()) if Path(name).is_file() else name

    for kind in ("doom_scenario", "doom_game", "doom_config", "vizdoom"):
        if name := getattr(game, f"get_{kind}_path")():
            getattr(game, f"set_{kind}_path")(absolute(name))
    words = game.get_game_args().split()  # as in `-file textures.wad`
    game.set_game_args(" ".join(absolute(word) if Path(word).suffix else word for word in words))


class GameProcess:
    """Starts a ViZDoom game so that neither its process nor its files outlast ours."""

    def __init__(self, game: Any) -> None:
        self._game = game
        self._reaper: subprocess.Popen[bytes] | None = None

    def launch(self) -> None:
        """Does nothing if the game is running."""
        if self._reaper is not None:
            return
        _make_paths_absolute(self._game)
        folder = tempfile.mkdtemp(prefix="icm-doom-")
        before = set(psutil.Process().children())
        try:
            with contextlib.chdir(folder):  # the game drops files into its working directory
                self._game.init()
        finally:
            games = [str(child.pid) for child in set(psutil.Process().children()) - before]
            self._reaper = subprocess.Popen(
                [sys.executable, "-c", _REAPER, folder, *games], stdin=subprocess.PIPE, start_new_session=True
            )

    def close(self) -> None:
        try:
            self._game.close()
        finally:
            if self._reaper is not None and self._reaper.poll() is None:
                self._reaper.communicate()
            self._reaper = None


class TidyDoom(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Repeats the last frame in place of the black one that ends every episode, which would always surprise.

    A timeout sets both flags in ViZDoom; here it is a truncation only.
    """

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)  # or the spec could not build this again
        super().__init__(env)
        self._game = env.get_wrapper_attr("game")
        self._process = GameProcess(self._game)
        self._last_obs: Any = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        self._process.launch()
        self._last_obs, info = self.env.reset(seed=seed, options=options)
        return self._last_obs, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if not self._game.is_episode_finished():
            self._last_obs = obs
        elif self._game.is_episode_timeout_reached():
            terminated, truncated = False, True
        return self._last_obs, reward, terminated, truncated, info

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._process.close()
