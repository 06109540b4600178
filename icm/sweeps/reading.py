"""Reading a sweep file, and checking all of it before anything runs."""

import copy
import math
import reprlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from icm.config import Settings
from icm.config.keys import all_keys
from icm.config.presets import find_config
from icm.config.section import Section, accepted_values
from icm.config.yaml_text import Document, read_yaml_file
from icm.errors import InputError, did_you_mean
from icm.saving.trust import was_written_here
from icm.sweeps.folder import MANIFEST, settings_format_of
from icm.sweeps.labels import value_text
from icm.sweeps.plan import Dimension, Plan, Range, Search, SearchOptions, require_within_limit
from icm.sweeps.trials import fingerprint
from icm.sweeps.variants import Base, Change

MAX_CORNERS = 512
S = TypeVar("S", bound=Section)


@dataclass(frozen=True)
class _Entry:
    """A value in the file, and where it stands."""

    value: Any
    document: Document
    path: tuple[str, ...] = ()

    @property
    def origin(self) -> str:
        """An item of a list has no line of its own, and takes the list's."""
        paths = (self.path[:length] for length in range(len(self.path), 0, -1))
        return self.document.origin(next((path for path in paths if path in self.document.lines), ()))

    def error(self, message: str) -> InputError:
        return InputError(f"{self.origin}: {message}")

    def items(self) -> list["_Entry"]:
        """A list's items. Anything else counts as a list of one."""
        if not isinstance(self.value, list):
            return [self]
        return [self._inner(index, item) for index, item in enumerate(self.value)]

    def pairs(self, example: str) -> list[tuple[str, "_Entry"]]:
        if not isinstance(self.value, Mapping):
            raise self.error(f"expected `key: value` pairs, such as {example}, not {reprlib.repr(self.value)}.")
        return [(str(key).strip(), self._inner(key, item)) for key, item in self.value.items()]

    def fields(self, known: Collection[str], example: str) -> dict[str, "_Entry"]:
        found = {}
        for key, entry in self.pairs(example):
            name = _plain(key)
            if name not in known:
                misplaced = " Settings go under `base`." if name in all_keys() and not self.path else ""
                hint = did_you_mean(name, known) or misplaced or f" The keys here are {', '.join(known)}."
                raise entry.error(f"unknown key '{key[:80]}'.{hint}")
            if name in found:
                raise entry.error(f"duplicate key: '{name}' is set twice.")
            found[name] = entry
        return {name: entry for name, entry in found.items() if entry.value is not None}

    def _inner(self, key: Any, value: Any) -> "_Entry":
        return _Entry(value, self.document, (*self.path, str(key)))


def read_plan(file: Path, out: Path | None = None, trust: bool = False) -> Plan:
    """`out` is the folder that the sweep is to fill, which may hold a part of it already."""
    document = read_yaml_file(file)
    root = _Entry(document.value, document)
    known = ("base", "seeds", "grid", "search", "variants")
    fields = root.fields(known, "seeds: [0, 1, 2]") if document.value is not None else {}
    if not fields:
        raise InputError(f"{file} is empty. A sweep file has base, seeds, and a grid or a search.")
    if "grid" in fields and "search" in fields:
        raise fields["search"].error("a sweep has a grid or a search, not both. A search's space takes lists too.")
    if "variants" in fields and "search" in fields:
        raise fields["variants"].error("a search has no variants. Run a search for each, or use a grid.")
    origins = [file.parent, out] if out and not was_written_here(out) else [file.parent]
    sweeps = [folder for folder in origins if (folder / MANIFEST).is_file()]
    base = _read_base(fields.get("base"), file, Base(str(file), settings_format_of(out), sweeps=sweeps, trust=trust))
    seeds = _read_seeds(fields["seeds"]) if "seeds" in fields else []
    if "search" in fields:
        search = _read_search(fields["search"], base, len(seeds) or 1)
        variants = _corners(search)
    else:
        search, variants = None, []
        bases = _read_variants(fields["variants"], file, base) if "variants" in fields else [base]
        runs = len(bases) * (len(seeds) or 1)
        require_within_limit(runs, root.origin)
        for one in bases:
            variants += _read_grid(fields["grid"], one, runs) if "grid" in fields else [one.variant()]
    return Plan(variants, seeds or [variants[0].seed], search)


def _plain(key: str) -> str:
    return key.lower().replace("-", "_")


def _read_variants(entry: _Entry, file: Path, base: Base) -> list[Base]:
    """Each has a name, and takes whatever `base` does."""
    bases = {}
    for name, layers in entry.pairs("Plain PPO: {curiosity.kind: none}"):
        if not name or name in bases:
            raise layers.error("each variant needs a name of its own.")
        bases[name] = _read_base(None if layers.value is None else layers, file, copy.deepcopy(base), is_variant=True)
        bases[name].assign("label", name, layers.origin)
    return list(bases.values()) or [base]


def _read_base(entry: _Entry | None, file: Path, base: Base, is_variant: bool = False) -> Base:
    for layer in entry.items() if entry else ():
        if isinstance(layer.value, str):
            beside = file.parent / layer.value
            try:
                found = beside if beside.is_file() else find_config(layer.value)
            except (InputError, OSError) as error:
                raise layer.error(str(error)) from error
            (base.merge_variants_file if is_variant else base.merge_file)(found)
            continue
        depth = len(layer.path)
        lines = {path[depth:]: line for path, line in layer.document.lines.items() if path[:depth] == layer.path}
        base.merge(Document(layer.value, str(file), lines))
    return base


def _read_seeds(entry: _Entry) -> list[int]:
    try:
        seeds = [Settings(seed=item.value).seed for item in entry.items()]
    except ValidationError:
        seeds = []
    is_count = not isinstance(entry.value, list)
    if not seeds or (is_count and seeds == [0]):
        raise entry.error(
            f"seeds must be a list of whole numbers from 0, such as [0, 1, 2], or how many, "
            f"not {reprlib.repr(entry.value)}."
        )
    require_within_limit(seeds[0] if is_count else len(seeds), entry.origin)
    if len(set(seeds)) < len(seeds):
        raise entry.error(f"seed {max(seeds, key=seeds.count)} is listed twice. Equal seeds give equal runs.")
    return list(range(seeds[0])) if is_count else seeds


def _axes(entry: _Entry, example: str, ranges: bool = False) -> dict[str, _Entry]:
    """What is given for each setting, whether its key is dotted or nested."""
    axes: dict[str, _Entry] = {}
    for key, inner in _walk(entry, example, ranges, ""):
        if _plain(key) == "seed":
            raise inner.error("list the seeds at the top of the file, as seeds: [0, 1, 2].")
        if key in axes or (_plain(key) in all_keys() and _plain(key) in map(_plain, axes)):
            raise inner.error(f"duplicate key: '{key}' is set twice.")
        if inner.value is None or inner.value == []:
            raise inner.error(f"{key} has no values. List them in brackets, or remove the key.")
        axes[key] = inner
    return axes


def _walk(entry: _Entry, example: str, ranges: bool, prefix: str) -> Iterator[tuple[str, _Entry]]:
    for key, inner in entry.pairs(example):
        nested = isinstance(inner.value, Mapping) and inner.value
        if nested and _is_range(inner.value) and not ranges and not key.endswith("kwargs"):
            raise inner.error(f"a grid lists its values, such as {example}. Ranges belong in a search.")
        if nested and not (ranges and _is_range(inner.value)):
            yield from _walk(inner, example, ranges, f"{prefix}{key}.")
        else:
            yield prefix + key, inner


def _is_range(mapping: Mapping[Any, Any]) -> bool:
    return any(
        _plain(str(key)) in ("low", "high", "min", "max") and not isinstance(bound, list | dict)
        for key, bound in mapping.items()
    )


def _read_grid(entry: _Entry, base: Base, seeds: int) -> list[Settings]:
    """A list of grids is their union."""
    grids = [_axes(grid, "curiosity.kind: [none, icm]") for grid in entry.items()] or [{}]
    columns = [
        [[Change(key, item.value, item.origin) for item in axis.items()] for key, axis in grid.items()]
        for grid in grids
    ]
    require_within_limit(seeds * sum(math.prod(map(len, grid)) for grid in columns), entry.origin)
    variants: dict[str, Settings] = {}
    for grid in columns:
        seen = set()
        for changes in product(*grid):
            settings = base.variant(changes)
            identity = fingerprint(settings)
            if identity in seen:
                given = ", ".join(f"{change.key}={value_text(change.value)[:40]}" for change in changes)
                raise entry.error(
                    f"the grid gives {given} twice. List each value once; a value that is itself a list needs "
                    "its own brackets, as in [[64, 64]]."
                )
            seen.add(identity)
            variants[identity] = settings
    return list(variants.values())


def _read_search(entry: _Entry, base: Base, seeds: int) -> Search:
    example = "ppo.lr: {low: 1e-4, high: 1e-2, log: true}"
    fields = entry.fields(("space", *SearchOptions.model_fields), f"space: {{{example}}}")
    axes = _axes(fields.pop("space"), example, ranges=True) if "space" in fields else {}
    if not axes:
        raise entry.error(f"a search needs a space, such as space: {{{example}}}.")
    options = _section(SearchOptions, fields, entry)
    require_within_limit(options.candidates * seeds + options.confirm_seeds, entry.origin)
    return Search(base, {key: _read_dimension(key, axis) for key, axis in axes.items()}, options)


def _read_dimension(key: str, entry: _Entry) -> Dimension:
    if not isinstance(entry.value, Mapping):
        return Dimension(entry.origin, tuple(item.value for item in entry.items()))
    fields = entry.fields(Range.model_fields, "{low: 1, high: 10}")
    bounds = _section(Range, fields, entry)
    if bounds.low >= bounds.high:
        raise entry.error(f"low must be below high, but they are {bounds.low:g} and {bounds.high:g}.")
    if bounds.log and bounds.low <= 0:
        raise entry.error(f"with log: true, low must be above 0, not {bounds.low:g}.")
    setting = all_keys().get(_plain(key))
    whole = bounds.low.is_integer() and bounds.high.is_integer()
    if setting:
        whole &= "whole number" in accepted_values(setting)
    else:  # an argument of the user's own, where 1 and 1.0 say which is meant
        whole &= not any(isinstance(field.value, float) for field in fields.values())
    return Dimension(entry.origin, range=bounds, whole=whole)


def _section(kind: type[S], fields: dict[str, _Entry], parent: _Entry) -> S:
    try:
        return kind.model_validate({name: entry.value for name, entry in fields.items()})
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        if name not in fields:
            raise parent.error(f"{name} is missing.") from None
        accepted = accepted_values(kind.model_fields[name])
        raise fields[name].error(f"{name} must be {accepted}, not {reprlib.repr(fields[name].value)}.") from None


def _corners(search: Search) -> list[Settings]:
    """Every bound and choice once, and then their combinations, as far as there is time."""
    extremes = {key: dimension.extremes() for key, dimension in search.space.items()}
    first = {key: values[0] for key, values in extremes.items()}
    points = [first | {key: value} for key, values in extremes.items() for value in values]
    points += [dict(zip(extremes, corner, strict=True)) for corner in islice(product(*extremes.values()), MAX_CORNERS)]
    return [search.settings_at(point) for point in points]
