"""Versioned JSON files: models and summaries."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic_core import ValidationError, to_json

from forestmass.errors import InputError

FORMAT = 2
T = TypeVar("T")


def write_json(path: Path, body: Mapping[str, Any]) -> None:
    """Write `body` under the format's version. Arrays become lists and NaN becomes null."""
    text = to_json({"format": FORMAT, **body}, indent=1, inf_nan_mode="null", fallback=lambda v: v.tolist())
    path.write_bytes(text + b"\n")


def write_model(path: Path, kind: str, body: Mapping[str, Any]) -> None:
    """Write a model; `kind` says which commands can use it."""
    write_json(path, {"kind": kind, **body})


def read_model(path: Path, kind: str, build: Callable[[dict[str, Any]], T]) -> T:
    """Read a model of `kind` from its file, or from the folder that holds `model.json`."""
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
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise InputError(f"{path}: not a whole forestmass model ({error!r}). Fit the model again.") from error
