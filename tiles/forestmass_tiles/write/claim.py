"""Which files a command may replace or remove: its own unchanged outputs, and never an input."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from pathlib import Path

from forestmass_tiles.errors import InputError
from forestmass_tiles.web.addresses import RASTER_SUFFIXES
from forestmass_tiles.write.written import RECORD, Written, inputs_among, read_record, read_times


@dataclass(frozen=True)
class Writer:
    """A command that writes, with its inputs. Those `searched` may be folders that are searched for rasters.

    The first release kept no checksums, so two functions tell its outputs. `listed` says whether a folder of
    these names is this command's. `resembles` says whether a file looks like its output; None if it cannot tell.
    """

    command: str
    inputs: Sequence[Path | str] = ()
    searched: Sequence[Path | str] = ()
    overwrite: bool = False
    listed: Callable[[Collection[str]], bool] = lambda names: False
    resembles: Callable[[Path], bool | None] = lambda path: None


class State(Enum):
    """What a file that stands in an output's place is. The last two values are words of the refusal."""

    OURS = "ours"
    PROBABLY_OURS = "probably ours"  # replaced, but a copy is kept
    CHANGED = "has changed since `{command}` wrote it"
    FOREIGN = "was not written by `{command}`"


@dataclass
class Claim:
    """A writer's right to the files of one folder. With `single` it writes one file, and removes no other."""

    folder: Path
    writer: Writer
    single: bool
    _judged: dict[tuple[str, int, int], State] = field(default_factory=dict)

    def check(self, names: Iterable[str]) -> dict[str, State]:
        """Refuse unless `names` may be written. Returns those that exist, with the writer's earlier outputs."""
        names, record = list(names), read_record(self.folder / RECORD)
        for name in names:
            self._refuse_place(self.folder / name)
        earlier = [name for name in self._earlier(record) if not self._is_input(self.folder / name)]
        states = {
            name: self._state(name, record.get(name))
            for name in dict.fromkeys([*names, *earlier])
            if os.path.lexists(self.folder / name)
        }
        refused = [name for name, state in states.items() if state in (State.CHANGED, State.FOREIGN)]
        if refused and not self.writer.overwrite:
            first, *others = refused
            cause = states[first].value.format(command=self.writer.command)
            if first in record and record[first].command != self.writer.command:
                cause = f"is an output of `{record[first].command}`"
            more = f" Also in the way: {', '.join(others)}." if others else ""
            raise InputError(
                f"{self.folder / first}: this file {cause}, and would be lost.{more} "
                "Set another --out, or --overwrite if that is meant."
            )
        return states

    @cached_property
    def times(self) -> dict[str, bool | None]:
        """What `read_times` gives, where the first release's record is of this command."""
        times = {} if self.single else read_times(self.folder)
        return times if times and self.writer.listed(times) else {}

    def _earlier(self, record: dict[str, Written]) -> list[str]:
        if self.single:
            return []
        own = [name for name, was in record.items() if was.command == self.writer.command and not was.single]
        return own + [name for name in self.times if name not in record]

    def _state(self, name: str, was: Written | None) -> State:
        """A file is read once, unless it changes during the run."""
        status = (self.folder / name).lstat()
        key = name, status.st_size, status.st_mtime_ns
        if key not in self._judged:
            self._judged[key] = self._judge(name, was)
        return self._judged[key]

    def _judge(self, name: str, was: Written | None) -> State:
        path = self.folder / name
        if was and was.command != self.writer.command:
            return State.FOREIGN
        if was:
            return State.OURS if was.matches(path) else State.CHANGED
        if name in self.times:
            unchanged = read_times(self.folder).get(name, False)
            if unchanged is None and self.writer.resembles(path) is not False:
                return State.PROBABLY_OURS
            return State.OURS if unchanged else State.CHANGED
        unlisted = self.single and name not in read_times(self.folder)
        return State.PROBABLY_OURS if unlisted and self.writer.resembles(path) else State.FOREIGN

    def _refuse_place(self, path: Path) -> None:
        if path.is_dir():
            raise InputError(f"{path}: this is a folder, where a file must be written. Set another --out.")
        if self._is_input(path):
            raise InputError(f"{path}: this is an input, and the output would replace it. Set another --out.")
        if any(_holds_only_outputs(folder) for folder in self._searched(path)):
            raise InputError(f"{path}: in this input folder it would become an input. Set another --out.")

    def _is_input(self, path: Path) -> bool:
        """Whether a file is named as an input, or is a raster that the search of an input folder finds."""
        if not path.exists():
            return False
        return any(path.samefile(source) for source in _existing(self.writer.inputs)) or any(
            path.resolve() in inputs_among(folder, files_below(folder)) for folder in self._searched(path)
        )

    def _searched(self, path: Path) -> list[Path]:
        """The input folders in which this file would be found, were it not ours."""
        if path.suffix.lower() not in RASTER_SUFFIXES:
            return []
        return [folder for folder in _existing(self.writer.searched) if folder in path.resolve().parents]


def _existing(paths: Iterable[Path | str]) -> list[Path]:
    return [Path(path).resolve() for path in filter(os.path.exists, paths)]


def _holds_only_outputs(folder: Path) -> bool:
    """Whether a search of this folder takes our rasters as inputs."""
    inputs = inputs_among(folder, files_below(folder))
    rasters = [folder / name for name in read_record(folder / RECORD) if name.endswith(RASTER_SUFFIXES)]
    return any(raster in inputs for raster in rasters)


def files_below(folder: Path) -> list[Path]:
    """The files in and below a folder, less those in hidden folders."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return [
        path for path in files if not any(part[0] == "." for part in path.parent.relative_to(folder).parts)
    ]
