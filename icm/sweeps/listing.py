"""What a sweep would do, in words."""

from icm.config import Settings
from icm.config.secret_values import hidden
from icm.sweeps.grid import grid_trials
from icm.sweeps.labels import label, value_text
from icm.sweeps.plan import Dimension, Plan
from icm.sweeps.trials import naming_keys, varied_keys


def list_plan(plan: Plan) -> list[str]:
    varied, first = varied_keys(plan.variants), plan.variants[0]
    shared = [key for key in varied_keys([Settings(), first]) if key not in varied]
    lines = [f"Every trial: {label(first, shared) or 'the defaults'}"]
    if plan.search is None:
        trials, keys = grid_trials(plan, {}), [*naming_keys(plan.variants), "seed"]
        lines += [f"  {label(trial.settings, keys)}" for trial in trials]
        return [*lines, f"{len(trials)} trial(s): {len(plan.variants)} variant(s) on {len(plan.seeds)} seed(s)"]
    options, fresh = plan.search.options, plan.fresh_seeds()
    return [
        *lines,
        *(f"  {key}: {_describe(key, dimension)}" for key, dimension in plan.search.space.items()),
        f"At most {options.candidates * len(plan.seeds) + len(fresh)} trials: {options.candidates} candidates on seeds "
        f"{plan.seeds}, {'with' if options.prune else 'without'} pruning, then the best by {options.metric} on {fresh}",
    ]


def _describe(key: str, dimension: Dimension) -> str:
    if dimension.range is None:
        return "one of " + ", ".join(map(value_text, hidden(dimension.choices, key)))
    low, high = dimension.extremes()
    kind = "whole numbers" if dimension.whole else "numbers"
    return f"{kind} from {low} to {high}" + (", on a log scale" if dimension.range.log else "")
