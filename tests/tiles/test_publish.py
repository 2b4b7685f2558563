import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from forestmass import InputError
from forestmass_tiles.write import outputs as publish
from forestmass_tiles.write.outputs import SET_ASIDE, Writer, is_intact, staged_file, staged_folder
from forestmass_tiles.written import RECORD, input_files

MAP = Writer("map")
FORCED = Writer("map", overwrite=True)


def write(out, writer=MAP, **files):
    with staged_folder(out, files, writer) as stage:
        for name, text in files.items():
            (stage / name).write_text(text, "utf-8")


def write_one(path, text, writer=MAP):
    with staged_file(path, writer) as staged:
        staged.write_text(text, "utf-8")


def contents(out):
    return {path.name: path.read_text("utf-8") for path in out.iterdir() if path.is_file()}


def refused_before_work(out, names, writer, cause):
    before = contents(out)
    with pytest.raises(InputError, match=cause), staged_folder(out, names, writer):
        pytest.fail("the work began")
    assert contents(out) == before


def test_a_failure_leaves_the_earlier_outputs(tmp_path):
    write(tmp_path, a="old", b="old")
    with pytest.raises(KeyboardInterrupt), staged_folder(tmp_path, ["a"], MAP) as stage:
        (stage / "a").write_text("new", "utf-8")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"a": "old", "b": "old"} and is_intact(tmp_path)


def fail_at_move(monkeypatch, failing):
    moves, replace = iter(range(1, 99)), Path.replace

    def held_open(source, target):
        if next(moves) == failing:
            raise PermissionError(13, "in use")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", held_open)


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("failing", range(1, 12))
def test_an_unfinished_move_is_undone_at_once_or_by_the_next_run(tmp_path, monkeypatch, failing, killed):
    write(tmp_path, a="old", b="same", stale="old")
    (tmp_path / "a.ovr").write_text("old", "utf-8")
    before = contents(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(PermissionError):
        fail_at_move(patch, failing)
        if killed:
            patch.setattr(publish, "_roll_back", lambda out: None)
        write(tmp_path, a="new", b="same", c="new")
    if killed:
        with pytest.raises(KeyboardInterrupt), staged_folder(tmp_path, ["a", "c"], MAP):
            raise KeyboardInterrupt
    assert contents(tmp_path) == before and is_intact(tmp_path)


def test_stale_outputs_go_but_other_files_and_inputs_stay(tmp_path):
    write(tmp_path, a="old", report="old", model="old")
    write(tmp_path, Writer("other"), table="theirs")
    write_one(tmp_path / "single", "kept")
    (tmp_path / "notes").write_text("mine", "utf-8")
    write(tmp_path, Writer("map", [tmp_path / "model"]), a="new")
    assert contents(tmp_path) == {
        "a": "new",
        "notes": "mine",
        "model": "old",
        "table": "theirs",
        "single": "kept",
    }


def test_the_users_file_another_commands_and_an_edited_one_need_overwrite(tmp_path):
    write(tmp_path, a="old", report="old")
    (tmp_path / "plots").write_text("mine", "utf-8")
    refused_before_work(tmp_path, ["plots"], MAP, "plots: this file was not written by `map`.*--overwrite")
    refused_before_work(tmp_path, ["a"], Writer("fit"), "is an output of `map`")
    times = (tmp_path / "report").stat()
    (tmp_path / "report").write_text("odd", "utf-8")
    os.utime(tmp_path / "report", ns=(times.st_atime_ns, times.st_mtime_ns))
    refused_before_work(tmp_path, ["a"], MAP, "report: this file has changed")
    write(tmp_path, FORCED, a="new", plots="new")
    assert contents(tmp_path) == {"a": "new", "plots": "new", "report": "odd"}


def test_a_file_saved_during_the_run_is_not_lost(tmp_path):
    write(tmp_path, a="old")
    with pytest.raises(InputError, match="has changed"), staged_folder(tmp_path, ["a"], MAP) as stage:
        (stage / "a").write_text("new", "utf-8")
        (tmp_path / "a").write_text("edited", "utf-8")
    assert contents(tmp_path) == {"a": "edited"}


def test_a_copied_folder_and_a_single_file_can_be_rerun(tmp_path):
    write(tmp_path / "out", a="old", b="old")
    write_one(tmp_path / "out/one", "old")
    copy = shutil.copytree(tmp_path / "out", tmp_path / "copy", copy_function=shutil.copyfile)
    write(copy, a="new")
    write_one(copy / "one", "new")
    assert contents(copy) == {"a": "new", "one": "new"}
    (copy / "one").write_text("edited", "utf-8")
    with pytest.raises(InputError, match="has changed"):
        write_one(copy / "one", "new")


def test_the_record_of_release_0_2_is_understood(tmp_path):
    (tmp_path / RECORD).parent.mkdir()
    (tmp_path / RECORD).write_text(
        '{"a": {"command": "map", "single": false, "checksum": "3:3f5dd4e5"}}', "utf-8"
    )
    (tmp_path / "a").write_text("old", "utf-8")
    write(tmp_path, b="new")
    assert contents(tmp_path) == {"b": "new"}


def test_overwrite_never_replaces_an_input(tmp_path):
    (tmp_path / "tiles").mkdir()
    for name in ("plots", "tiles/dem.tif"):
        (tmp_path / name).write_text("mine", "utf-8")
    writer = Writer("map", [tmp_path / "plots"], [tmp_path / "tiles/../tiles"], overwrite=True)
    refused_before_work(tmp_path, ["plots"], writer, "this is an input")
    for name in ("plots", "tiles/dem.tif"):
        with pytest.raises(InputError, match="this is an input"):
            write_one(tmp_path / name, "new", writer)


def test_outputs_under_an_input_folder_are_no_inputs_unless_it_holds_nothing_else(tmp_path):
    (tmp_path / "dem.tif").write_text("mine", "utf-8")
    writer = Writer("map", searched=[tmp_path])
    for text in ("old", "new"):
        write(tmp_path / "out", writer, **{"map.tif": text})
        write_one(tmp_path / "features.tif", text, writer)
    assert input_files(tmp_path) == [tmp_path / "dem.tif"]
    assert input_files(tmp_path / "out") == [tmp_path / "out/map.tif"]
    with pytest.raises(InputError, match="would become an input"):
        write_one(tmp_path / "out/more.tif", "new", Writer("map", searched=[tmp_path / "out"]))


def test_statistics_and_overviews_are_set_aside_when_their_file_changes(tmp_path):
    write(tmp_path, a="old", b="same")
    for name in ("a.aux.xml", "b.aux.xml"):
        (tmp_path / name).write_text("statistics", "utf-8")
    write(tmp_path, a="new", b="same")
    assert set(contents(tmp_path)) == {"a", "b", "b.aux.xml"}
    assert contents(tmp_path / SET_ASIDE) == {"a.aux.xml": "statistics"}


def test_opening_a_geopackage_is_no_change_and_editing_it_is(tmp_path):
    with staged_folder(tmp_path, [], MAP) as stage, closing(sqlite3.connect(stage / "z.gpkg")) as base:
        base.execute("create table zones (name)")
    before = (tmp_path / "z.gpkg").read_bytes()
    with closing(sqlite3.connect(tmp_path / "z.gpkg", isolation_level=None)) as base:
        base.execute("pragma journal_mode = wal")
        base.execute("select * from zones")
        assert (tmp_path / "z.gpkg").read_bytes() != before and is_intact(tmp_path)
        base.execute("insert into zones values ('mine')")
        assert not is_intact(tmp_path)
    assert not is_intact(tmp_path)


def test_a_damaged_record_proves_nothing(tmp_path):
    write(tmp_path, a="old")
    (tmp_path / RECORD).write_text("[1,", "utf-8")
    refused_before_work(tmp_path, ["a"], MAP, "--overwrite")


def test_a_second_writer_is_turned_away_but_not_a_single_file(tmp_path):
    with staged_folder(tmp_path, ["a"], MAP) as stage:
        (stage / "a").write_text("first", "utf-8")
        with pytest.raises(InputError, match="another run"):
            write(tmp_path, a="second")
        write_one(tmp_path / "one", "old")
    write_one(tmp_path / "one", "new")
    assert contents(tmp_path) == {"a": "first", "one": "new"}
