"""A run's CSV file as it is found: as written, cut short by a crash, or saved again by a spreadsheet."""

import csv
import io
import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from icm.errors import InputError

Row = tuple[int, list[str]]  # its line in the file, and a cell for each title
_DELIMITERS = ",;\t|"
_MOST_LINES_ABOVE_HEADER = 100
_COUNTS = ("step", "env", "length", "visits")
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_WORDS |= dict.fromkeys(("", "-", "nan", "na", "n/a", "#n/a", "null", "none", "inf", "-inf"), math.nan)
_NUMBERS = {  # by the decimal mark
    mark: re.compile(
        rf"(?P<sign>[-+\u2212(])?(?=[{mark}]?\d)(?P<whole>\d*|[1-9]\d{{0,2}}(?:[{other}\s'\u2019]\d{{2,3}})*"
        rf"[{other}\s'\u2019]\d{{3}})(?:[{mark}](?P<fraction>\d*))?(?P<power>e[-+]?\d{{1,3}})?\s?(?P<end>[%)])?",
        re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}


class Sheet:
    """The header is the first line with a `step` column. A file with nothing but one line has no titles or rows."""

    def __init__(self, path: Path, may_be_torn: bool) -> None:
        """With `may_be_torn`, a last line without its ending was cut short by a crash. Else an editor left it so."""
        self.path, text = path, _text(path)
        self.titles: list[str] = []
        self.body, self._delimiter, self._header_line = "", ",", 0
        lines = io.StringIO(text)
        for number, line in enumerate(islice(lines, _MOST_LINES_ABOVE_HEADER), 1):
            if self._take_header(line):
                self._header_line, self.body = number, lines.read()
                break
        else:
            if "\n" in text.strip():
                raise InputError(f"{path} has no `step` column. Restore its first line.")
        if may_be_torn:
            self.body = self.body[: self.body.rfind("\n") + 1]
        elif self.body and not self.body.endswith("\n"):
            self.body += "\n"
        self.has_own_header = not self.titles or (self.titles[0] == "step" and text.startswith(",".join(self.titles)))

    @cached_property
    def is_plain(self) -> bool:
        """Whether it is laid out as we write it."""
        is_full = self.body.count(",") == self.body.count("\n") * max(len(self.titles) - 1, 0)
        return self.has_own_header and is_full and '"' not in self.body

    def place_of(self, name: str) -> int | None:
        names = [title.lower() for title in self.titles]
        return names.index(name) if name in names else None

    def rows(self) -> Iterator[Row]:
        """Those with a step. The others are empty, or are the user's notes and totals."""
        width, step = len(self.titles), self.place_of("step") or 0
        for line, cells in self._cells():
            if any(cells[width:]):
                raise InputError(
                    f"{self.path}, line {line}: there are more cells than columns. If numbers have decimal commas, "
                    "save it with semicolons between the cells."
                )
            cells = cells[:width] + [""] * (width - len(cells))
            if re.match(r"\W?\d", cells[step]):
                yield line, cells

    def number(self, row: Row, place: int) -> float:
        """NaN for a blank."""
        line, cell = row[0], row[1][place]
        value = _WORDS.get(cell.lower(), self.parse(cell))
        if value is None:
            raise InputError(
                f"{self.path}, line {line}: '{cell[:40]}' under `{self.titles[place]}` is not a number with "
                f"'{self._decimal_mark}' as its decimal mark. Correct it, or restore the file."
            )
        return value

    def parse(self, cell: str) -> float | None:
        return _parse(cell, self._decimal_mark)

    def _take_header(self, line: str) -> bool:
        for delimiter in _DELIMITERS:
            titles = [re.sub(r"\s+", "_", title.strip().strip('"').strip()) for title in line.split(delimiter)]
            if "step" in map(str.lower, titles):
                self.titles, self._delimiter = titles, delimiter
                return True
        return False

    def _cells(self) -> Iterator[Row]:
        reader = csv.reader(io.StringIO(self.body), delimiter=self._delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                yield self._header_line + reader.line_num, [cell.strip() for cell in cells]
        except csv.Error as error:
            line = self._header_line + reader.line_num
            raise InputError(f"{self.path}, line {line}: this is not CSV ({error}). Restore the file.") from error

    @cached_property
    def _decimal_mark(self) -> str:
        """One for the whole file. 1,234 could be read either way, so it is left to the numbers that could not."""
        certain, in_counts, doubtful = Counter[str](), set[str](), None
        for line, cells in self.rows():
            for title, cell in zip(self.titles, cells, strict=True):
                if "," not in cell and "." not in cell:
                    continue
                marks = [mark for mark in _NUMBERS if _parse(cell, mark) is not None]
                if len(marks) == 1:
                    certain.update(marks)
                elif marks and title.lower() in _COUNTS:  # here it groups thousands
                    in_counts.add("." if "," in cell else ",")
                elif marks and "," in cell:
                    doubtful = doubtful or (line, cell)
            if certain.total() > 1000:
                break
        if certain or len(in_counts) == 1:
            return certain.most_common(1)[0][0] if certain else in_counts.pop()
        if doubtful and self._delimiter != ";":
            raise InputError(
                f"{self.path}, line {doubtful[0]}: the comma in '{doubtful[1]}' could mark decimals or thousands. "
                "Save it with decimal points, and without marks for thousands."
            )
        return "," if doubtful else "."


def _text(path: Path) -> str:
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    text = io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content), errors="replace").read()
    return text.replace("\0", "")  # a power cut can leave these where the last rows should be


def _parse(cell: str, mark: str) -> float | None:
    found = _NUMBERS[mark].fullmatch(cell)
    if not found or (found["sign"] == "(") != (found["end"] == ")"):
        return None
    whole = re.sub(r"\D", "", found["whole"])
    size = float(f"0{whole}.{found['fraction'] or 0}{found['power'] or ''}") / (100 if found["end"] == "%" else 1)
    return size if found["sign"] in (None, "+") else -size
