import os
import sys
from pathlib import Path
from typing import Any

import click

from icm.cli.options import PATH, episode_options, open_saved_run, require_writable, saved_run_options
from icm.cli.reporting import say
from icm.errors import InputError


@click.command()
@saved_run_options
@click.option("--gif", type=PATH, metavar="FILE", help="Record one episode, with its curiosity, instead.")
@click.option("--episodes", type=click.IntRange(1), default=3, show_default=True, help="How many the window shows.")
@episode_options
def play(gif: Path | None, episodes: int, **options: Any) -> None:
    """Watch a trained agent in a window, or record a GIF."""
    has_screen = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")))
    if gif:
        require_writable(gif)
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # drawing to a file needs no display
    elif not has_screen:
        raise InputError("There is no display to open a window on. Record instead, with --gif FILE.")
    from icm.agents.evaluation import open_player
    from icm.agents.playback import record_gif, require_rendering
    from icm.system.files import write_output

    run, mode = open_saved_run(options), "rgb_array" if gif else "human"
    with open_player(run.agent(), render_mode=mode, **options) as player:
        require_rendering(player, mode)
        outcomes = []
        for episode in range(1 if gif else episodes):
            if gif:
                content, outcome = record_gif(player, run.curiosity(player.agent))
                write_output(gif, content)
            else:
                outcome = player.play(episode)
            title = f"Wrote {gif}" if gif else f"Episode {episode + 1}"
            click.echo(f"{title}: {outcome.length} steps, return {outcome.episode_return:.5g}")
            outcomes.append(outcome.success)
    if not (player.stochastic or all(outcomes)) and (advice := run.sampling_advice("add --stochastic.")):
        say(advice)
