"""A run's CSV file as columns of numbers."""

import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from icm.logs.sheets import Sheet

Columns = dict[str, np.ndarray]


def read_columns(path: Path, names: Sequence[str], finished: bool, prefixes: tuple[str, ...] = ()) -> Columns:
    """`step`, the named columns and any with those prefixes, in order of step. Whatever is blank or missing is NaN.

    A last line without its ending was torn, unless the run has `finished` writing: then an editor left it so.
    """
    sheet, wanted = Sheet(path, may_be_torn=not finished), ["step", *names]
    if not sheet.body.strip():
        return {name: np.empty(0) for name in wanted}
    wanted += [title for title in dict.fromkeys(map(str.lower, sheet.titles)) if title.startswith(prefixes)]
    places = {name: place for name in wanted if (place := sheet.place_of(name)) is not None}
    table = _numbers(sheet, list(places.values()))
    table[np.isinf(table)] = np.nan
    table = table[~np.isnan(table[:, 0])]
    found = dict(zip(places, table[np.argsort(table[:, 0], kind="stable")].T, strict=True))
    return {name: found[name] if name in found else np.full(len(table), np.nan) for name in wanted}


def _numbers(sheet: Sheet, places: list[int]) -> np.ndarray:
    # NumPy's parser is much faster, but takes only a file like the ones we write.
    if sheet.is_plain:
        filled = sheet.body.replace(",\n", ",nan\n").replace(",,", ",nan,").replace(",,", ",nan,")
        with suppress(ValueError):
            return np.loadtxt(io.StringIO(filled), delimiter=",", usecols=places, ndmin=2, comments=None)
    return np.array([[sheet.number(row, place) for place in places] for row in sheet.rows()]).reshape(-1, len(places))
