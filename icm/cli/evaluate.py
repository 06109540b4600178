import atexit
import dataclasses
import json
from typing import Any

import click
from click.core import ParameterSource

from icm.cli.options import episode_options, open_agent, player_options, starts_option
from icm.cli.reporting import mute_stdout, say, stdout_to_stderr
from icm.errors import InputError
from icm.system.imports import import_torch_for_good


@click.command()
@player_options
@click.option("--episodes", type=click.IntRange(1), default=20, show_default=True, help="How many to play.")
@starts_option
@episode_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, and nothing else, on stdout.")
def evaluate(episodes: int, as_json: bool, **options: Any) -> None:
    """Measure a trained agent, a script or random play.

    With --starts, it plays one episode from each start, and reports them in order.
    """
    if options["starts"] and click.get_current_context().get_parameter_source("episodes") != ParameterSource.DEFAULT:
        raise InputError("--starts plays one episode from each start. Leave out --episodes.")
    import_torch_for_good()
    from icm import api
    from icm.agents.evaluation import SAY_WHAT_SUCCESS_IS
    from icm.analysis.wording import printable

    with stdout_to_stderr():
        agent, run = open_agent(options)
        result = api.evaluate(agent, episodes, **options)
    comparable = not (result.stochastic or options["starts"] or options["max_steps"] or result.success_rate is None)
    if run and comparable and (advice := run.sampling_advice("add --stochastic.", result.success_rate)):
        say(advice)
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(result) | {"step": run and run.step}))
        atexit.register(mute_stdout)  # the last registered runs first, so before any hook of the environment's
        return
    click.echo(f"{result.episodes} episode(s) with {agent._described(result.stochastic)}")
    if options["starts"]:
        click.echo("Start      Return  Length  Success")
        for row, (value, length, success) in enumerate(
            zip(result.returns, result.lengths, result.successes, strict=True)
        ):
            click.echo(
                f"{row + 1:5}  {value:10.5g}  {length:6}  {'-' if success is None else 'yes' if success else 'no'}"
            )
    click.echo(f"Mean return   {result.mean_return:.5g}{_interval_text(result.confidence_interval)}")
    click.echo(f"Mean length   {result.mean_length:.1f}")
    undefined = f"not defined: {SAY_WHAT_SUCCESS_IS}"
    click.echo(f"Success rate  {undefined if result.success_rate is None else f'{result.success_rate:.0%}'}")
    for place, (reason, count) in enumerate(result.end_reasons.items()):
        click.echo(f"{'' if place else 'Ended by':14}{count} x {printable(reason)}")
    if result.capped_episodes:
        click.echo(f"{result.capped_episodes} episode(s) were cut off at {max(result.lengths):,} steps (--max-steps).")


def _interval_text(interval: tuple[float, float] | None) -> str:
    if interval is None:
        return ""
    low, high = interval
    return "  (the same in every episode)" if low == high else f"  (95% confidence interval {low:.5g} to {high:.5g})"
