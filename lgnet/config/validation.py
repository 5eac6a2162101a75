"""Builds checked dataclasses from the plain values of YAML, `--set` and model files."""

import dataclasses
import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from lgnet.base.errors import LGNetError, suggestion

T = TypeVar("T")

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def setting(default: T, meaning: str, low: float = -math.inf, high: float = math.inf) -> T:
    """A dataclass field with a meaning and, for numbers, an inclusive range."""
    return dataclasses.field(default=default, metadata={"meaning": meaning, "range": (low, high)})


def other_default(base: Any, name: str, default: T) -> T:
    """A base class's setting with another default."""
    return dataclasses.field(default=default, metadata=base.__dataclass_fields__[name].metadata)


def build(cls: type[T], values: Any, prefix: str = "") -> T:
    """An instance of `cls`, where None means the default. An error names any unknown key or bad value."""
    if not isinstance(values, Mapping):
        raise LGNetError(f"'{prefix.rstrip('.')}' must hold keys and values, not {values!r}.")
    fields = {field.name: field for field in dataclasses.fields(cls)}  # type: ignore[arg-type]
    hints = get_type_hints(cls)
    checked = {}
    for key, value in values.items():
        if key not in fields:
            hint = suggestion(prefix + key, [prefix + name for name in fields])
            raise LGNetError(f"Unknown setting '{prefix}{key}'. {hint}")
        limits = fields[key].metadata.get("range", (-math.inf, math.inf))
        if value is not None:
            checked[key] = _convert(value, hints[key], prefix + key, limits)
    return cls(**checked)


def _convert(value: Any, kind: Any, key: str, limits: tuple[float, float]) -> Any:
    def refuse(expected: str) -> LGNetError:
        return LGNetError(f"'{key}' must be {expected}, not {value!r}.")

    options = get_args(kind)
    if type(None) in options:
        return _convert(value, options[0], key, limits)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        is_folder = isinstance(value, str) and key.endswith(".join")
        return build(kind, {"root": value} if is_folder else value, key + ".")
    if get_origin(kind) is tuple:
        items = value
        if isinstance(value, str):  # "a,b" on a command line; "192x96" for a size
            items = [item.strip() for item in re.split("[,x]" if options[0] is int else ",", value)]
        if not isinstance(items, list | tuple):
            raise refuse("a list")
        if options[-1] is not ... and len(items) != len(options):
            raise refuse(f"a list of {len(options)}")
        return tuple(_convert(item, options[0], key, limits) for item in items)
    if isinstance(value, list | tuple | Mapping):
        raise refuse("a single value")
    if get_origin(kind) is Literal:
        choices = {str(option): option for option in options}
        if str(value).lower() not in choices:
            raise refuse("one of " + ", ".join(choices))
        return choices[str(value).lower()]
    if kind is bool:
        if str(value).lower() not in _BOOLEANS:
            raise refuse("true or false")
        return _BOOLEANS[str(value).lower()]
    if kind is str:
        return str(value)
    expected = f"a {'whole number' if kind is int else 'number'} from {limits[0]:.10g} to {limits[1]:.10g}"
    try:
        number = float(value)
    except (TypeError, ValueError):
        raise refuse(expected) from None
    if not limits[0] <= number <= limits[1] or kind(number) != number:
        raise refuse(expected)
    return kind(number)


def describe(instance: Any, prefix: str = "") -> Iterator[tuple[str, str, str, str]]:
    """Each field's dotted key, value, allowed values and meaning."""
    hints = get_type_hints(type(instance))
    for field in dataclasses.fields(instance):
        value, kind = getattr(instance, field.name), hints[field.name]
        if dataclasses.is_dataclass(value):
            yield from describe(value, f"{prefix}{field.name}.")
            continue
        low, high = field.metadata["range"]
        allowed = f"{low:.10g} to {high:.10g}" if math.isfinite(low) else ""
        if get_origin(kind) is Literal:
            allowed = ", ".join(map(str, get_args(kind)))
        shown = (
            value
            if isinstance(value, str)
            else json.dumps(value, ensure_ascii=False, default=lambda part: part.root)
        )
        yield prefix + field.name, shown, allowed, field.metadata["meaning"]
