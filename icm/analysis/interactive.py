"""Charts as the data and layout that Plotly's JavaScript draws."""

import html
from typing import Any

import numpy as np
from plotly.colors import get_colorscale, hex_to_rgb

from icm.analysis.adaptation import ErrorMaps
from icm.analysis.charts import IntervalChart, Line, LineChart, Row, map_rows, period_titles
from icm.analysis.visits import HeatMaps
from icm.analysis.wording import number, with_interval, wrapped

Plot = dict[str, Any]
_GRID = {"gridcolor": "#e9ecf1", "zeroline": False, "automargin": True}
_MAP_AXIS = {"showgrid": False, "zeroline": False, "automargin": True, "tickfont": {"size": 10}}
_SCALES: dict[str, Plot] = {
    "linear": {},
    "log": {"type": "log", "exponentformat": "power", "dtick": 1},
    "share": {"tickformat": ".0%", "range": [-0.03, 1.03]},
}
_LINE_STYLES: dict[str, dict[str, Any]] = {
    "solid": {"width": 2.5},
    "seed": {"width": 1},
    "dotted": {"width": 2, "dash": "dot"},
    "stairs": {"width": 2.5, "shape": "hv"},
}


def plot_chart(chart: LineChart | IntervalChart, with_legend: bool = False) -> Plot:
    if isinstance(chart, LineChart):
        data = [trace for line in chart.lines for trace in _line_traces(line, chart.scale == "log")]
        layout: Plot = {
            "height": 320,
            "xaxis": _GRID | _title(chart.x_title) | {"rangemode": "tozero"},
            "yaxis": _GRID | _title(chart.y_title) | _SCALES[chart.scale],
        }
        if with_legend:
            layout |= {"showlegend": True, "legend": {"orientation": "h", "y": 1, "yanchor": "bottom"}}
        if chart.scale == "log":
            layout["yaxis"]["range"] = chart.decades
    else:
        data = [trace for place, row in enumerate(chart.rows) for trace in _row_traces(row, place, chart.scale)]
        labels = ["<br>".join(map(_text, wrapped(row.pen.label))) for row in chart.rows]
        ticks = {"tickvals": list(range(len(labels))), "ticktext": labels, "range": [len(labels) - 0.5, -0.5]}
        layout = {
            "height": 70 + max(42, 16 * (1 + max(label.count("<br>") for label in labels)) + 10) * max(len(labels), 4),
            "xaxis": _GRID | _title(chart.x_title) | _SCALES[chart.scale],
            "yaxis": _GRID | ticks | {"showgrid": False, "fixedrange": True, "ticklabelstandoff": 6},
        }
    if chart.level is not None:
        along, across = "xy" if isinstance(chart, LineChart) else "yx"
        ends = {f"{along}ref": "paper", f"{along}0": 0, f"{along}1": 1, f"{across}0": chart.level}
        line = {"width": 1, "dash": "dash", "color": "#8a94a3"}
        layout["shapes"] = [ends | {f"{across}1": chart.level, "type": "line", "line": line, "layer": "below"}]
    return _plot(data, layout | {"margin": {"l": 10, "r": 14, "t": 24, "b": 10}})


def plot_maps(maps: HeatMaps) -> Plot:
    """A row of panels for visits and one for curiosity, with a column for each period. They zoom together."""
    rows, titles, data = map_rows(maps), period_titles(maps), []
    grid = {"rows": len(rows), "columns": len(titles), "pattern": "coupled", "xgap": 0.06, "ygap": 0.08}
    layout: Plot = {"height": 70 + 165 * len(rows), "grid": grid, "margin": {"l": 10, "r": 10, "t": 26, "b": 10}}
    cells, plain = _cells(maps), _MAP_AXIS
    for place, row in enumerate(rows):
        ticks, upright = np.log10(list(row.ticks)).tolist(), [maps.y.low, maps.y.high]
        layout[_nth("yaxis", place)] = plain | _title(maps.y.name) | ({"matches": "y"} if place else {})
        layout[_nth("yaxis", place)]["range"] = upright[::-1] if maps.y_down else upright
        bar = {"tickvals": ticks, "ticktext": list(row.ticks.values()), "thickness": 10, "outlinewidth": 0}
        bar |= {"len": 1 / len(rows), "y": 1 - (place + 0.5) / len(rows), "title": {"text": row.title, "side": "right"}}
        colours = {"colorscale": get_colorscale(row.colour_map), "cmin": ticks[0], "cmax": ticks[-1], "colorbar": bar}
        layout[_nth("coloraxis", place)] = colours
        value = "%{customdata:.3~%}" if row.values is maps.visits else "%{customdata}x the mean"
        for period, shades in enumerate(row.shades):
            axes = {"xaxis": _nth("x", period), "yaxis": _nth("y", place), "coloraxis": _nth("coloraxis", place)}
            values = {"z": _numbers(shades, 3), "customdata": _numbers(row.values[period], 2), "hoverongaps": False}
            hover = f"%{{x:.3~g}}, %{{y:.3~g}}<br>{row.title}: {value}<extra></extra>"
            data.append({"type": "heatmap", "hovertemplate": hover} | cells | axes | values)
    layout["annotations"] = []
    for period, title in enumerate(titles):
        layout[_nth("xaxis", period)] = plain | _title(maps.x.name) | ({"matches": "x"} if period else {})
        layout["annotations"].append(_panel_title(title, period))
    return _plot(data, layout | {"plot_bgcolor": "#f1f3f6"})


def plot_errors(maps: ErrorMaps) -> Plot:
    """The panels side by side, on one scale of colours."""
    upright, bar = [maps.y.low, maps.y.high], {"thickness": 10, "outlinewidth": 0, "title": {"text": "Error"}}
    layout: Plot = {
        "height": 340,
        "grid": {"rows": 1, "columns": len(maps.panels), "pattern": "coupled", "xgap": 0.06},
        "margin": {"l": 10, "r": 10, "t": 26, "b": 10},
        "yaxis": _MAP_AXIS | _title(maps.y.name) | {"range": upright[::-1] if maps.y_down else upright},
        "coloraxis": {"colorscale": get_colorscale("YlOrRd"), "cmin": 0, "cmax": maps.largest, "colorbar": bar},
        "annotations": [_panel_title(title, place) for place, title in enumerate(maps.panels)],
        "plot_bgcolor": "#dfe3ea",
    }
    data, hover = [], "%{x:.3~g}, %{y:.3~g}<br>Mean error: %{z}<extra></extra>"
    for place, errors in enumerate(maps.panels.values()):
        layout[_nth("xaxis", place)] = _MAP_AXIS | _title(maps.x.name) | ({"matches": "x"} if place else {})
        values = {"z": _numbers(errors, 3), "hoverongaps": False, "hovertemplate": hover, "coloraxis": "coloraxis"}
        data.append({"type": "heatmap", "xaxis": _nth("x", place)} | _cells(maps) | values)
    return _plot(data, layout)


def _cells(maps: HeatMaps | ErrorMaps) -> Plot:
    x, y = maps.x, maps.y
    return {"x0": x.low + x.width / 2, "dx": x.width, "y0": y.low + y.width / 2, "dy": y.width}


def _panel_title(title: str, column: int) -> Plot:
    above = {"xref": f"{_nth('x', column)} domain", "x": 0.5, "yref": "paper", "y": 1, "yanchor": "bottom"}
    return above | {"text": title, "showarrow": False}


def _plot(data: list[Plot], layout: Plot) -> Plot:
    font = {"family": "system-ui, sans-serif", "size": 12, "color": "#374151"}
    return {"data": data, "layout": {"font": font, "showlegend": False, "hovermode": "closest"} | layout}


def _line_traces(line: Line, logarithmic: bool) -> list[Plot]:
    shared = {"type": "scatter", "mode": "lines", "meta": {"colour": line.pen.colour, "seed": line.style == "seed"}}
    traces = []
    if line.band is not None and np.isfinite(line.band).all():
        outline = {
            "x": _numbers(np.r_[line.x, line.x[::-1]], 15),
            "y": _numbers(np.r_[line.band[0], line.band[1, ::-1]]),
        }
        fill = {"fill": "toself", "fillcolor": f"rgba{(*hex_to_rgb(line.pen.colour), 0.18)}", "line": {"width": 0}}
        traces.append(shared | outline | fill | {"hoverinfo": "skip"})
    trace: Plot = shared | {
        "x": _numbers(line.x, 15),
        "y": _numbers(np.where(line.y > 0, line.y, np.nan) if logarithmic else line.y),
        "mode": "lines" if len(line.x) > 1 else "markers",
        "line": {"color": line.pen.colour} | _LINE_STYLES[line.style],
        "opacity": 0.35 if line.style == "seed" else 1,
        # A label stays out of the template itself, where %{...} in it would be filled in.
        "name": _text(", ".join(filter(None, (line.pen.label, line.detail)))),
        "hovertemplate": "%{fullData.name}<br>%{y} at step %{x:,.0f}<extra></extra>",
    }
    return [*traces, trace]


def _row_traces(row: Row, place: int, scale: str) -> list[Plot]:
    colour, (value, low, high) = row.pen.colour, row.estimate
    shared = {"type": "scatter", "mode": "markers", "meta": {"colour": colour, "seed": False}, "hoverinfo": "text"}
    below = place + (0.18 if row.seeds else 0)
    bar = {"x": _numbers(np.array([low, high])), "y": [below] * 2, "line": {"color": colour, "width": 7}}
    centre = {"x": [value], "y": [below], "marker": {"color": colour, "size": 13, "symbol": "diamond"}}
    seeds = {
        "x": _numbers(np.array(list(row.seeds.values()))),
        "y": _numbers(place - np.linspace(0.05, 0.3, len(row.seeds))),  # spread out, as seeds often tie
        "marker": {"color": colour, "size": 7, "opacity": 0.6},
        "hovertext": [f"{_text(name)}: {number(score)}" for name, score in row.seeds.items()],
    }
    return [
        shared | bar | {"mode": "lines", "opacity": 0.35, "hoverinfo": "skip"},
        shared | centre | {"hovertext": f"{_text(row.pen.label)}<br>{with_interval(row.estimate, scale == 'share')}"},
        shared | seeds,
    ]


def _text(name: str) -> str:
    """Plotly reads tags and links in any label."""
    return html.escape(name, quote=False)


def _title(name: str) -> Plot:
    return {"title": {"text": _text(name), "standoff": 8, "font": {"size": 12}}}


def _nth(axis: str, index: int) -> str:
    return f"{axis}{index + 1}" if index else axis


def _numbers(values: np.ndarray, digits: int = 6) -> list[Any]:
    """Short, and with null for NaN, which JSON lacks."""
    if values.ndim > 1:
        return [_numbers(row, digits) for row in values]
    return [float(f"{value:.{digits}g}") if value == value else None for value in values.tolist()]
