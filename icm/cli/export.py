from pathlib import Path
from typing import Any

import click

from icm.cli.options import PATH, open_saved_run, require_writable, saved_run_options
from icm.cli.reporting import say
from icm.errors import InputError
from icm.system.imports import import_torch_for_good


@click.command()
@saved_run_options
@click.option("--agent", type=PATH, metavar="FILE", help="One file that icm.load, evaluate and play take as a run.")
@click.option("--onnx", type=PATH, metavar="FILE", help="The policy as an ONNX graph.")
@click.option("--distribution", is_flag=True, help="The graph also gives the distribution's parameters, for sampling.")
def export(agent: Path | None, onnx: Path | None, distribution: bool, **options: Any) -> None:
    """Write the agent as one file to pass on, or as ONNX."""
    if onnx is None and (distribution or agent is None):
        raise InputError("--distribution needs --onnx FILE." if distribution else "Give --agent FILE or --onnx FILE.")
    if agent == onnx:
        raise InputError("--agent and --onnx name the same file. Give each its own.")
    import_torch_for_good()
    from icm.saving.folder import require_not_of_a_run

    for option, file in (("--agent", agent), ("--onnx", onnx)):
        if file:
            require_writable(file)
        if file and file.exists():
            require_not_of_a_run(file, option)
            if file.resolve() == options["folder"].resolve():
                raise InputError(f"{file} is the agent that is being exported. Give {option} another file.")
    from icm.agents.export import export_onnx

    run = open_saved_run(options)
    if agent:
        run.export(agent)
        click.echo(f"Wrote {agent}, the agent at step {run.step:,}.")
    if onnx:
        inputs, outputs = export_onnx(run.agent(), run.state["collector"]["saw_action_masks"], onnx, distribution)
        click.echo(f"Wrote {onnx}; onnxruntime gives the same actions as the agent.")
        for role, ends in (("Input", inputs), ("Output", outputs)):
            for end in ends:
                click.echo(f"{role:7} {end}")
        if not distribution and (advice := run.sampling_advice("add --distribution.")):
            say(advice)
