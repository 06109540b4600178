from pathlib import Path

import click

from icm.cli.options import PATH, require_writable, saved_run_options
from icm.cli.reporting import say


@click.command()
@saved_run_options
@click.option("--onnx", type=PATH, metavar="FILE", required=True, help="The file to write.")
def export(folder: Path, best: bool, onnx: Path) -> None:
    """Write the deterministic policy as an ONNX file."""
    require_writable(onnx)
    from icm.agents.export import export_onnx
    from icm.runs.saved import SavedRun

    run = SavedRun(folder, best)
    inputs, outputs = export_onnx(run.agent(), run.state["collector"]["saw_action_masks"], onnx)
    click.echo(f"Wrote {onnx}; onnxruntime gives the same actions as the agent.")
    for role, ends in (("Input", inputs), ("Output", outputs)):
        for end in ends:
            click.echo(f"{role:7} {end}")
    if advice := run.sampling_advice("use agent.act(obs, stochastic=True) in Python: the graph cannot."):
        say(advice)
