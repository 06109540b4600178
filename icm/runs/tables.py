"""A CSV file of numbers and labels that grows by rows, whose first column is the step."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from icm.errors import InputError
from icm.system.files import append, replacing

Cell = float | bool | str | None  # text must be a `label`, which needs no quoting


class Table:
    def __init__(self, path: Path, columns: Sequence[str], last_step: int, digits: int = 10) -> None:
        """Open the file and drop its rows after `last_step`, which a resumed run will write again."""
        self.path, self._format = path, f".{digits}g"
        header = next(self._lines(), "").strip() if last_step else ""
        self.columns = header.split(",") if header else list(columns)
        if self.columns[0] != "step":
            raise InputError(f"{path} no longer starts with its `step` column. Restore it, or move it away.")
        self._rewrite(row for row in self._rows() if self._step(row) <= last_step)

    def add_rows(self, rows: Iterable[Sequence[Cell]]) -> None:
        if text := "".join(",".join(map(self._text, row)) + "\n" for row in rows):
            append(self.path, text.encode())

    def add_named_row(self, row: Mapping[str, Cell]) -> None:
        self.add_named_rows([row])

    def add_named_rows(self, rows: Sequence[Mapping[str, Cell]]) -> None:
        """Names not seen before become new columns, empty in the earlier rows."""
        if new := [name for name in dict.fromkeys(chain.from_iterable(rows)) if name not in self.columns]:
            self.columns += new
            self._rewrite(earlier + "," * len(new) for earlier in self._rows())
        self.add_rows([row.get(name) for name in self.columns] for row in rows)

    def _text(self, cell: Cell) -> str:
        if cell is None or isinstance(cell, str):
            return cell or ""
        return format(cell, self._format) if isinstance(cell, float) else str(int(cell))

    def _lines(self) -> Iterator[str]:
        if self.path.exists():
            with self.path.open(encoding="utf-8-sig", errors="replace") as file:
                yield from file

    def _rows(self) -> Iterator[str]:
        lines = self._lines()
        next(lines, None)
        # A line without its ending was cut short by a crash.
        return (line[:-1] for line in lines if line.endswith("\n") and line.strip(",\n\0 "))

    def _step(self, row: str) -> float:
        try:
            return float(row.partition(",")[0])
        except ValueError:
            raise InputError(f"{self.path} has a row without a step: {row[:40]!r}. Remove that row.") from None

    def _rewrite(self, rows: Iterable[str]) -> None:
        with replacing(self.path) as file:
            file.write((",".join(self.columns) + "\n").encode())
            file.writelines(f"{row}\n".encode() for row in rows)
