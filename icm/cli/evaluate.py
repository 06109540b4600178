import atexit
import dataclasses
import json
from typing import Any

import click
from click.core import ParameterSource

from icm.cli.options import episode_options, open_saved_run, saved_run_options, starts_option
from icm.cli.reporting import mute_stdout, say, stdout_to_stderr
from icm.errors import InputError


@click.command()
@saved_run_options
@click.option("--episodes", type=click.IntRange(1), default=20, show_default=True, help="How many to play.")
@starts_option
@episode_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, and nothing else, on stdout.")
def evaluate(episodes: int, as_json: bool, **options: Any) -> None:
    """Measure a trained agent.

    With --starts, it plays one episode from each start, and reports them in order.
    """
    if options["starts"] and click.get_current_context().get_parameter_source("episodes") != ParameterSource.DEFAULT:
        raise InputError("--starts plays one episode from each start. Leave out --episodes.")
    from icm import api

    with stdout_to_stderr():
        run = open_saved_run(options)
        agent = run.agent()
        result = api.evaluate(agent, episodes, **options)
    comparable = not (result.stochastic or options["starts"] or options["max_steps"] or result.success_rate is None)
    if comparable and (advice := run.sampling_advice("add --stochastic.", result.success_rate)):
        say(advice)
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(result) | {"step": agent.step}))
        atexit.register(mute_stdout)  # the last registered runs first, so before any hook of the environment's
        return
    actions = "stochastic" if result.stochastic else "deterministic"
    interval = result.confidence_interval
    click.echo(f"{result.episodes} episode(s) with {actions} actions, from the checkpoint at step {agent.step:,}")
    if options["starts"]:
        click.echo("Start      Return  Length  Success")
        for row, (value, length, success) in enumerate(
            zip(result.returns, result.lengths, result.successes, strict=True)
        ):
            click.echo(
                f"{row + 1:5}  {value:10.5g}  {length:6}  {'-' if success is None else 'yes' if success else 'no'}"
            )
    click.echo(
        f"Mean return   {result.mean_return:.5g}"
        + (f"  (95% confidence interval {interval[0]:.5g} to {interval[1]:.5g})" if interval else "")
    )
    click.echo(f"Mean length   {result.mean_length:.1f}")
    undefined = 'not defined: set env.success_return, or report info["is_success"]'
    click.echo(f"Success rate  {undefined if result.success_rate is None else f'{result.success_rate:.0%}'}")
    if result.capped_episodes:
        click.echo(f"{result.capped_episodes} episode(s) were cut off at {max(result.lengths):,} steps (--max-steps).")
