"""An episode as a GIF, with the agent's curiosity drawn beneath the frames."""

import io
import math
import sys
import warnings
from contextlib import nullcontext

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from icm.agents.evaluation import Outcome, Player, Step
from icm.curiosity.curiosity import Curiosity
from icm.envs.faults import env_error, seeded_reset
from icm.errors import InputError, RunError
from icm.system.imports import require_extra

MAX_FRAMES = 400  # a longer episode is shown faster
NARROWEST, WIDEST = 320, 480
CHART_HEIGHT, MARGIN, TEXT_HEIGHT = 92, 8, 22
PAPER, INK, PAST, FUTURE = (24, 26, 32), (235, 235, 235), (255, 166, 43), (78, 82, 94)


class _Reel:
    """Keeps every `stride`-th frame, doubling the stride whenever there are too many."""

    def __init__(self, player: Player, curiosity: Curiosity | None) -> None:
        self.player, self.curiosity = player, curiosity
        self.episode = curiosity.new_episodes(1) if curiosity else {}
        self.frames: dict[int, Image.Image] = {}
        self.returns: list[float] = []
        self.novelty: list[float] = []
        self.stride = 1

    def watch(self, step: Step) -> None:
        transition = step.transition
        if self.curiosity:
            starts = np.array([[len(self.novelty) == 1]])
            novelty = 0.0 if transition is None else self.curiosity.novelty(transition, starts, self.episode)[0]
            self.novelty.append(float(novelty))
        self.returns.append(step.reward + (self.returns[-1] if self.returns else 0.0))
        if (len(self.returns) - 1) % self.stride == 0:
            self.capture()
        if len(self.frames) > MAX_FRAMES:
            self.stride *= 2
            self.frames = {step: frame for step, frame in self.frames.items() if step % self.stride == 0}

    def capture(self) -> None:
        picture = Image.fromarray(np.asarray(self.player.env.render()).astype(np.uint8)).convert("RGB")
        width = min(max(picture.width, NARROWEST), WIDEST)
        method = Image.Resampling.NEAREST if width > picture.width else Image.Resampling.BOX
        size = width, max(1, picture.height * width // picture.width)
        self.frames[len(self.returns) - 1] = picture.resize(size, method)


def require_rendering(player: Player, mode: str) -> None:
    """Draw one frame now, so that what is missing is named before anything has been played."""
    env, name = player.env, player.agent._env.id
    offered = env.metadata.get("render_modes") or []
    if env.render_mode != mode or mode not in (offered or [mode]):
        advice = "Let it take that argument." if mode in offered else f"Its modes are: {', '.join(offered) or 'none'}."
        raise InputError(f"{name} cannot be shown: that needs render_mode='{mode}'. {advice}")
    if type(env.unwrapped).__module__.startswith(("gymnasium.envs.classic_control", "gymnasium.envs.toy_text")):
        require_extra("pygame", "classic", f"Drawing {name}")
    try:
        with warnings.catch_warnings(action="ignore"):
            seeded_reset(env, 0)
            env.render()
    except Exception as error:
        if "mujoco" in sys.modules and "GL" in str(error):
            raise RunError(f"MuJoCo found no OpenGL to draw {name} with. Set MUJOCO_GL=egl or osmesa.") from error
        raise env_error(error, "while drawing") from error


def record_gif(player: Player, curiosity: Curiosity | None, episode: int = 0) -> tuple[bytes, Outcome]:
    """The chart shows the bonus before scaling, because the scale may have decayed to zero."""
    reel = _Reel(player, curiosity)
    with curiosity.onlooking() if curiosity else nullcontext():
        outcome = player.play(episode, reel.watch)
    reel.capture()  # the ending, whatever the stride
    pages = [_page(frame, step, reel) for step, frame in reel.frames.items()]
    # Browsers slow down any frame shorter than 20 ms.
    milliseconds = max(20, round(100 / (player.env.metadata.get("render_fps") or 20)) * 10)
    gif = io.BytesIO()
    durations = [milliseconds] * (len(pages) - 1) + [1000]
    pages[0].save(gif, "GIF", save_all=True, append_images=pages[1:], duration=durations, loop=0)
    return gif.getvalue(), outcome


def _page(frame: Image.Image, step: int, reel: _Reel) -> Image.Image:
    below = CHART_HEIGHT if reel.novelty else TEXT_HEIGHT + MARGIN
    page = Image.new("RGB", (frame.width, frame.height + below), PAPER)
    page.paste(frame)
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(13)
    left, right, baseline = MARGIN, page.width - MARGIN, frame.height + TEXT_HEIGHT - 4
    draw.text((left, baseline), f"step {step}   return {reel.returns[step]:.4g}", INK, font, "ls")
    if reel.novelty:
        draw.text((right, baseline), f"curiosity {reel.novelty[step]:.3g}", PAST, font, "rs")
        floor, room = page.height - MARGIN, CHART_HEIGHT - TEXT_HEIGHT - MARGIN - 4
        steps, peak = len(reel.novelty) - 1, max(reel.novelty) or 1.0
        for x in range(right - left):
            first = 1 + x * steps // (right - left)
            last = max(first, math.floor((x + 1) * steps / (right - left)))
            height = room * math.sqrt(max(0.0, *reel.novelty[first : last + 1]) / peak)  # or one spike hides all
            draw.line([(left + x, floor), (left + x, floor - height)], PAST if first <= step else FUTURE)
    return page.quantize(128, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
