"""A CSV file of numbers and labels that grows by rows, whose first column is the step."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

from icm.config.labels import label
from icm.logs.sheets import Row, Sheet
from icm.system.files import append, replacing, unused_path, write_atomically

Cell = float | bool | str | None  # text must be a `label`, which needs no quoting
_NOT_OUR_ROW = re.compile(r"^(?!\d+(?:,|$)|\Z)", re.MULTILINE)

log = logging.getLogger(__name__)


class Table:
    def __init__(self, path: Path, columns: Sequence[str], last_step: int, digits: int = 10) -> None:
        """Open the file and drop its rows after `last_step`, which a resumed run will write again."""
        self.path, self.columns, self._format = path, list(columns), f".{digits}g"
        self._respelled: dict[str, str] = {}  # titles whose letter case may not be ours, by their lower case
        self._rewrite(self._rows_up_to(last_step) if last_step else ())

    def add_rows(self, rows: Iterable[Sequence[Cell]]) -> None:
        padded = ([*row, *[None] * (len(self.columns) - len(row))] for row in rows)  # the user may have added columns
        if text := "".join(",".join(map(self._text, row)) + "\n" for row in padded):
            append(self.path, text.encode())

    def add_named_row(self, row: Mapping[str, Cell]) -> None:
        self.add_named_rows([row])

    def add_named_rows(self, rows: Sequence[Mapping[str, Cell]]) -> None:
        """Names not seen before become new columns, empty in the earlier rows."""
        if new := [name for name in dict.fromkeys(chain.from_iterable(rows)) if name not in self.columns]:
            earlier, width = Sheet(self.path, may_be_torn=True).body.splitlines(), len(self.columns)
            for name in new:
                if title := self._respelled.pop(name.lower(), None):
                    self.columns[self.columns.index(title)] = name
                else:
                    self.columns.append(name)
            self._rewrite(row + "," * (len(self.columns) - width) for row in earlier)
        self.add_rows([row.get(name) for name in self.columns] for row in rows)

    def fill_empty_cells(self, name: str, cell: Cell) -> None:
        place = self.columns.index(name)
        rows = [row.split(",") for row in Sheet(self.path, may_be_torn=True).body.splitlines()]
        unfilled = [row for row in rows if row[place : place + 1] == [""]]
        for row in unfilled:
            row[place] = self._text(cell)
        if unfilled:
            self._rewrite(map(",".join, rows))

    def _text(self, cell: Cell) -> str:
        if cell is None or isinstance(cell, str):
            return cell or ""
        return format(cell, self._format) if isinstance(cell, float) else str(int(cell))

    def _rows_up_to(self, last_step: int) -> list[str]:
        sheet = Sheet(self.path, may_be_torn=True)
        is_ours = sheet.is_plain and sheet.titles[: len(self.columns)] in (self.columns, [])
        # Logs reach the disk before their checkpoint, so a torn row is a later one, unless its very step is torn.
        whole = Sheet(self.path, may_be_torn=False)
        if is_ours and not _NOT_OUR_ROW.search(sheet.body):
            self.columns = sheet.titles or self.columns
            last = whole.body[len(sheet.body) :]
            rows = (whole if re.match(r"\d+,", last) else sheet).body.splitlines()
            return [row for row in rows if int(row.partition(",")[0]) <= last_step]
        return self._restored(whole, last_step)

    def _restored(self, sheet: Sheet, last_step: int) -> list[str]:
        """The rows of a file that was saved by something else, as we would have written them."""
        places = {title.lower(): place for place, title in reversed(list(enumerate(sheet.titles))) if title}
        further = [title for title in dict.fromkeys(sheet.titles) if title and title.lower() not in self.columns]
        if sheet.titles[places["step"]] != "step":
            self._respelled = {title.lower(): title.lower() for title in further}
            further = list(self._respelled)
        order = [places.get(name) for name in self.columns]
        order += [places[title] if self._respelled else sheet.titles.index(title) for title in further]
        ours, self.columns = self.columns, [*self.columns, *(title.replace(",", "_") for title in further)]
        rows = []
        for row in sheet.rows():
            if any(row[1][place] for place in order[1:] if place is not None):  # else it is a torn step
                cells = [_as_ours(sheet, row, place, ours) for place in order]
                rows.append((sheet.number(row, places["step"]), cells))
        copy = unused_path(self.path.with_stem(f"{self.path.stem}-edited"))
        write_atomically(copy, self.path.read_bytes())
        log.warning("%s was edited, and is put back in its own layout. The edited file is kept as %s.", self.path, copy)
        return [",".join(cells) for step, cells in sorted(rows, key=lambda row: row[0]) if step <= last_step]

    def _rewrite(self, rows: Iterable[str]) -> None:
        with replacing(self.path) as file:
            file.write((",".join(self.columns) + "\n").encode())
            file.writelines(f"{row}\n".encode() for row in rows)


def _as_ours(sheet: Sheet, row: Row, place: int | None, measured: Sequence[str]) -> str:
    if place is None:
        return ""
    cell, title = row[1][place], sheet.titles[place].lower()
    is_users = "/" not in title and title not in measured  # every further figure of ours has a section
    if is_users and (title == "end_reason" or sheet.parse(cell) is None):
        return label(cell)
    return f"{sheet.number(row, place):.15g}".replace("nan", "")
