from functools import partial
from pathlib import Path

import click

from icm.cli.options import PATH, cluster_options, opener_for, trust_option
from icm.system.imports import import_torch_for_good
from icm.system.paths import user_path


@click.command()
@click.argument("folder", type=PATH, metavar="DIR")
@click.option("--steps", metavar="TOTAL", help="A new total, to extend the run.")
@trust_option
@cluster_options
def resume(folder: Path, steps: str | None, trust: bool, address: str | None, send: tuple[Path, ...]) -> None:
    """Continue a run from its newest whole checkpoint, or all the runs of `train --seeds`."""
    import_torch_for_good()
    from icm.api import resume_run
    from icm.cli.progress import run_with_display
    from icm.saving.folder import CONFIG, seeds_in

    if seeds_in(top := user_path(folder)) and not any((top / name).exists() for name in (CONFIG, "sweep.json")):
        from icm.cli.seeds import resume_seeds

        if address:
            raise click.UsageError("--address is for a single run.")
        resume_seeds(top, steps, trust)
        return
    run_with_display(partial(resume_run, folder, steps, None, trust=trust, opener=opener_for(address, send)))
