import os
import sys
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from icm.cli.options import PATH, episode_options, open_agent, player_options, require_writable
from icm.cli.reporting import say
from icm.errors import InputError
from icm.system.imports import import_torch_for_good

if TYPE_CHECKING:
    from icm.agents.agent import Agent
    from icm.agents.evaluation import Outcome
    from icm.runs.saved import SavedRun


@click.command()
@player_options
@click.option("--gif", type=PATH, metavar="FILE", help="Record one episode, with its curiosity, instead.")
@click.option("--episodes", type=click.IntRange(1), default=3, show_default=True, help="How many the window shows.")
@click.option("--failures", is_flag=True, help="Show only episodes that do not succeed.")
@episode_options
def play(gif: Path | None, episodes: int, failures: bool, **options: Any) -> None:
    """Watch a trained agent or a script in a window, or record a GIF."""
    has_screen = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")))
    if gif:
        require_writable(gif)
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # drawing to a file needs no display
    elif not has_screen:
        raise InputError("There is no display to open a window on. Record instead, with --gif FILE.")
    import_torch_for_good()
    from icm.agents.evaluation import EPISODES_SEARCHED

    agent, run = open_agent(options)
    outcomes = _record(agent, run, gif, failures, options) if gif else _show(agent, episodes, failures, options)
    if not outcomes:
        click.echo(f"No failure to show, in {EPISODES_SEARCHED} episodes.")
    fails = not (options["stochastic"] or all(outcome.success for outcome in outcomes))
    if run and fails and not failures and (advice := run.sampling_advice("add --stochastic.")):
        say(advice)


def _record(agent: "Agent", run: "SavedRun | None", gif: Path, failures: bool, options: Any) -> list["Outcome"]:
    from icm.agents.evaluation import open_player
    from icm.agents.playback import record_gif, require_rendering
    from icm.system.files import write_output

    with open_player(agent, render_mode="rgb_array", **options) as player:
        require_rendering(player, "rgb_array")
        for episode in player.failures() if failures else [0]:
            content, outcome = record_gif(player, run.curiosity(agent) if run else None, episode)
            if not (failures and outcome.success):  # its seed may not have repeated it
                write_output(gif, content)
                _describe(f"Wrote {gif}", outcome)
                return [outcome]
    return []


def _show(agent: "Agent", episodes: int, failures: bool, options: Any) -> list["Outcome"]:
    from icm.agents.evaluation import open_player
    from icm.agents.playback import require_rendering

    chosen, outcomes = list(range(episodes)), []
    if failures:
        with open_player(agent, **options) as unseen:
            chosen = list(islice(unseen.failures(), episodes))
    if chosen:
        with open_player(agent, render_mode="human", **options) as player:
            require_rendering(player, "human")
            for episode in chosen:
                outcomes.append(player.play(episode))
                _describe(f"Episode {episode + 1}", outcomes[-1])
    return outcomes


def _describe(title: str, outcome: "Outcome") -> None:
    from icm.analysis.wording import printable

    figures = f"{outcome.length} steps, return {outcome.episode_return:.5g}"
    click.echo(f"{title}: {figures}, ended by {printable(outcome.reason)}")
