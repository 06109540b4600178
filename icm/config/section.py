"""The base of every group of settings: it reads values as people type them, and says what each accepts."""

import os
import re
import types
from decimal import Decimal
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator
from pydantic.fields import FieldInfo

_NUMBER = re.compile(r"([-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?) ?([km]?)", re.IGNORECASE)
_MULTIPLIERS = {"": 1, "k": 1_000, "m": 1_000_000}
_AUTO = Literal["auto"]
_BOUND_WORDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


def parse_number(text: str) -> int | float | None:
    """`3e-4`, `1_000_000`, `500k` or `1.5M`; None for anything else."""
    match = _NUMBER.fullmatch(text.strip())
    if match is None:
        return None
    number = Decimal(match[1].replace("_", "")) * _MULTIPLIERS[match[2].lower()]
    return int(number) if number == number.to_integral_value() else float(number)


def _alternatives(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, types.UnionType) else (annotation,)


def _as_meant(value: Any, annotation: Any) -> Any:
    kind, *others = _alternatives(annotation)
    word = value.strip().lower() if isinstance(value, str) else value
    if _AUTO in others and isinstance(value, str) and word == "auto":
        return "auto"
    if type(None) in others and (value is None or (isinstance(value, str) and word in ("none", "null"))):
        return None
    origin = get_origin(kind)
    if origin is Annotated:
        return _as_meant(value, get_args(kind)[0])
    if origin is Literal:
        return "none" if value is None else word
    if origin is dict and (value is None or isinstance(value, dict)):
        return {key: _as_meant(item, get_args(kind)[1]) for key, item in (value or {}).items()}
    if origin is tuple:
        items = [] if value is None else value if isinstance(value, list | tuple) else [value]
        return [_as_meant(item, get_args(kind)[0]) for item in items]
    if kind in (int, float) and isinstance(value, bool):
        raise ValueError("a truth value is not a number")
    if kind in (int, float) and isinstance(value, str):
        number = parse_number(value)
        return value if number is None else number
    if kind is str and isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.strip() if kind is str and isinstance(value, str) else value


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True)

    @field_validator("*", mode="before")
    @classmethod
    def _read_as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        return _as_meant(value, cls.model_fields[str(info.field_name)].annotation)

    @classmethod
    def accepted(cls) -> str:
        return "a mapping with the keys " + ", ".join(cls.model_fields)


def is_section(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Section)


def accepted_values(field: FieldInfo) -> str:
    """What a setting takes, in words, for errors and for the reference page."""
    return _describe(field.annotation, field.metadata)


def _describe(annotation: Any, constraints: list[Any]) -> str:
    kind, *others = _alternatives(annotation)
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        words = _describe(arguments[0], [rule for extra in arguments[1:] for rule in extra.metadata])
    elif origin is Literal:
        words = "one of " + ", ".join(arguments)
    elif origin is tuple:
        words = f"a list, each item {_describe(arguments[0], [])}"
    elif origin is dict:
        words = "a mapping" + ("" if arguments[1] is Any else f", each value {_describe(arguments[1], [])}")
    elif is_section(kind):
        words = kind.accepted()
    else:
        words = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}[kind]
    bounds = {key: getattr(rule, key) for rule in constraints for key in _BOUND_WORDS if hasattr(rule, key)}
    if bounds.keys() == {"ge", "le"}:
        words += f" between {bounds['ge']} and {bounds['le']}"
    elif bounds:
        words += ", " + " and ".join(f"{_BOUND_WORDS[key]} {bound}" for key, bound in bounds.items())
    return words + (", or null" if type(None) in others else ", or auto" if _AUTO in others else "")
