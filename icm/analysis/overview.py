"""The charts that the report of a single run leads with."""

from itertools import cycle

import numpy as np

from icm.analysis.breakdown import period_means
from icm.analysis.charts import COLOURS, Curve, Line, LineChart, Pen, steps_up_to
from icm.analysis.outcome import ending_tags, first_score, recent_share
from icm.analysis.runs import Run
from icm.analysis.scores import WINDOW, learning_curve

MOST_LINES = len(COLOURS)


def overview_charts(run: Run) -> list[LineChart]:
    """Those that have something to show."""
    if not (first := first_score(run)):
        return []
    steps, start = steps_up_to(run.steps), "the first episodes'" if run.settings.init_from else "random play's"
    caption = (
        f"Of the last {WINDOW} episodes of training, whose actions explore, and of the agent's trials. Dashed: {start}."
    )

    def scores(column: str, tag: str) -> list[Line]:
        return _lines({"training": (steps, learning_curve(run, steps, column)), "agent": _logged(run, tag)})

    players = {tag.removeprefix("score/"): _logged(run, tag) for tag in run.progress if tag.startswith("score/")}
    trials = _lines(
        {"agent": _logged(run, f"judge/{'success_rate' if run.settings.objective == 'success' else 'return'}")}
        | players
    )
    commonest = sorted(ending_tags(run), key=lambda tag: -recent_share(run, tag))[:MOST_LINES]
    endings = _lines({tag.partition("/")[2]: period_means(run, tag) for tag in commonest})
    ended = "The share of each period's episodes."
    ended += f" These are the {MOST_LINES} commonest reasons." * (len(ending_tags(run)) > MOST_LINES)
    shares = _lines({tag.removeprefix("share/"): _logged(run, tag) for tag in run.progress if tag.startswith("share/")})
    successes = scores("success", "judge/success_rate") if run.reports_success else []
    judged = "The agent is the best policy so far in the judge's matches. The others are each policy's recent episodes."
    charts = [
        LineChart("success", "Success rate", caption, "Success", successes, "share", first.success_rate),
        LineChart("learning", "Return", caption, "Return", scores("return", "judge/return"), level=first.mean_return),
        LineChart("trials", "The judge's trials", judged, run.settings.objective.capitalize(), trials),
        LineChart("endings", "How episodes ended", ended, "Share", endings, "share"),
        LineChart("steps", "Where the steps went", "The share of all steps so far.", "Share", shares, "share"),
    ]
    return [chart for chart in charts if chart.lines]


def _logged(run: Run, tag: str) -> Curve:
    return run.progress["step"], run.progress[tag]


def _lines(curves: dict[str, Curve]) -> list[Line]:
    colours = cycle((*COLOURS[1:], COLOURS[0]))
    return [
        Line(Pen(name, colour), steps[known], values[known])
        for (name, (steps, values)), colour in zip(curves.items(), colours, strict=False)
        if (known := np.isfinite(values)).any()
    ]
