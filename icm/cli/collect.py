import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from icm.cli.options import episode_options, open_agent, player_options, starts_option
from icm.cli.reporting import say, stdout_to_stderr
from icm.errors import IcmError
from icm.system.commands import command_line
from icm.system.imports import import_torch_for_good, require_extra

if TYPE_CHECKING:
    from icm.agents.trajectories import Trajectory

DEFAULT_EPISODES = 100
SECONDS_BETWEEN_LINES = 5.0


class _Tally:
    def __init__(self, wanted: int) -> None:
        self.wanted, self.episodes, self.steps, self.total_return = wanted, 0, 0, 0.0
        self._last_line = time.perf_counter()

    def add(self, trajectory: "Trajectory") -> None:
        self.episodes += 1
        self.steps += len(trajectory.rewards)
        self.total_return += trajectory.rewards.sum()
        if time.perf_counter() - self._last_line >= SECONDS_BETWEEN_LINES:
            self._last_line = time.perf_counter()
            say(f"{self.episodes:,}/{self.wanted:,} episodes  {self.steps:,} steps")

    def kept_in(self, dataset_id: str) -> str:
        return f"{dataset_id} keeps the {self.episodes:,} finished episode(s)." if self.episodes else ""


@click.command()
@player_options
@click.option("--dataset", metavar="NAME", required=True, help="A new Minari id, such as cartpole/expert-v0.")
@click.option("--episodes", type=click.IntRange(1), help=f"Default: {DEFAULT_EPISODES}, or one for each start.")
@starts_option
@episode_options
def collect(dataset: str, episodes: int | None, starts: Path | None, **options: Any) -> None:
    """Write the episodes of a trained agent, or of a script, as a Minari dataset."""
    from icm.config.starts import read_starts

    assignments = options["assignments"]
    given = () if starts is None else read_starts(starts)
    for module in ("minari", "h5py"):
        require_extra(module, "minari", "collect")
    import_torch_for_good()
    from icm.agents.datasets import collect_dataset, free_dataset_id
    from icm.agents.evaluation import open_player

    (agent, run), dataset_id = open_agent(options), free_dataset_id(dataset)
    tally = _Tally(episodes or len(given) or DEFAULT_EPISODES)
    try:
        with stdout_to_stderr(), open_player(agent, **options) as player:
            curiosity = run.curiosity(agent) if run else None
            path = collect_dataset(player, curiosity, dataset_id, tally.wanted, given, tally.add)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(tally.kept_in(dataset_id)) from None
    except IcmError:
        if tally.episodes:
            say(tally.kept_in(dataset_id))
        raise
    mean = tally.total_return / tally.episodes
    click.echo(f"Wrote {tally.episodes:,} episode(s), {tally.steps:,} steps, with mean return {mean:.5g}, to {path}")
    click.echo(f'  Open it: minari.load_dataset("{dataset_id}")')
    if run is None:
        task = [word for text in assignments for word in ("--set", text)]
        click.echo(f"  Learn from it: {command_line('train', '--env', agent._env.id, *task, '--demos', dataset_id)}")
