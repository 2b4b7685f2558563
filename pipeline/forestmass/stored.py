"""Versioned JSON files: models and summaries.

A model is a dataclass, written field by field. On reading, pydantic rebuilds it from its annotations, so the
types below, and the `_check` of a `Checked` one, are its checks. They do not run when a model is fitted,
and only pydantic's core is imported until then: the rest would slow the start of every map.
"""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import numpy as np
from annotated_types import Ge, Gt
from numpy.typing import NDArray
from pydantic_core import CoreSchema, ValidationError, core_schema, to_json

from forestmass.errors import InputError

FORMAT = 3
T = TypeVar("T")


class _ReadAs:
    """An annotation that gives pydantic a field's schema."""

    def __init__(self, schema: CoreSchema) -> None:
        self.schema = schema

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> CoreSchema:
        return dict(self.schema)  # a copy, as pydantic adds a field's limits to it


StrictInt = Annotated[int, _ReadAs(core_schema.int_schema(strict=True))]
Finite = Annotated[float, _ReadAs(core_schema.float_schema(strict=True, allow_inf_nan=False))]
NonNegative = Annotated[Finite, Ge(0)]
Positive = Annotated[Finite, Gt(0)]
FiniteArray = Annotated[
    NDArray[np.float64],
    _ReadAs(core_schema.no_info_plain_validator_function(lambda values: np.asarray_chkfinite(values, float))),
]


class Checked:
    """A dataclass whose parts must fit each other when it is read."""

    def _check(self) -> Self:
        """Raise a ValueError if they do not."""
        raise NotImplementedError

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> CoreSchema:
        return core_schema.no_info_after_validator_function(cls._check, handler(source))


def no_other_keys(cls: type[T]) -> type[T]:
    """For a dataclass that has defaults, which would otherwise stand in silently for a misspelt key."""
    cls.__pydantic_config__ = {"extra": "forbid"}  # type: ignore[attr-defined]
    return cls


def write_json(path: Path, body: Mapping[str, Any]) -> None:
    """Write `body` under the format's version. Dataclasses become objects, arrays lists, and NaN null."""
    text = to_json({"format": FORMAT, **body}, indent=1, inf_nan_mode="null", fallback=lambda v: v.tolist())
    path.write_bytes(text + b"\n")


def write_model(path: Path, kind: str, body: Mapping[str, Any]) -> None:
    """Write a model; `kind` says which commands can use it."""
    write_json(path, {"kind": kind, **body})


def read_model(path: Path, kind: str, build: Callable[[dict[str, Any]], T]) -> T:
    """Read a model of `kind` from its file, or from the folder that holds `model.json`.

    `build` makes the model from the parsed JSON, and raises if that is damaged.
    """
    path = path / "model.json" if path.is_dir() else path
    try:
        body = json.loads(path.read_bytes())
        if not body["format"] <= FORMAT:
            raise InputError(
                f"{path}: this model has format {body['format']}. Upgrade forestmass to read it."
            )
        if body["kind"] != kind:
            raise InputError(f"{path}: this is a {body['kind']} model, and the command needs a {kind} model.")
        return build(body)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a model.json.") from error
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
        raise InputError(f"{path}: not a whole forestmass model ({cause}). Fit the model again.") from error
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RuntimeError) as error:
        raise InputError(f"{path}: not a whole forestmass model ({error!r}). Fit the model again.") from error
