from pathlib import Path

import pytest

from forestmass import InputError
from forestmass_tiles.publish import is_intact, staged_file, staged_folder


def write(out, inputs=(), **files):
    with staged_folder(out, inputs) as stage:
        for name, text in files.items():
            (stage / name).write_text(text, "utf-8")


def contents(out):
    return {path.name: path.read_text("utf-8") for path in out.iterdir() if path.is_file()}


def test_a_failure_leaves_the_earlier_outputs(tmp_path):
    write(tmp_path, a="old", b="old")
    with pytest.raises(KeyboardInterrupt), staged_folder(tmp_path) as stage:
        (stage / "a").write_text("new", "utf-8")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"a": "old", "b": "old"} and is_intact(tmp_path)


@pytest.mark.parametrize("failing", [1, 2, 3, 4])
def test_a_file_that_cannot_be_moved_leaves_the_earlier_outputs(tmp_path, monkeypatch, failing):
    write(tmp_path, a="old", b="old")
    moves, replace = iter(range(1, 99)), Path.replace

    def held_open(source, target):
        if next(moves) == failing:
            raise PermissionError(13, "in use")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", held_open)
    with pytest.raises(PermissionError):
        write(tmp_path, a="new", b="new", c="new")
    assert contents(tmp_path) == {"a": "old", "b": "old"}


def test_stale_outputs_go_but_the_users_files_and_inputs_stay(tmp_path):
    write(tmp_path, map="old", report="old", edited="old", model="old")
    for name in ("edited", "notes", "map.aux.xml"):
        (tmp_path / name).write_text("mine, now", "utf-8")
    write(tmp_path, [tmp_path / "model"], map="new")
    assert contents(tmp_path) == {"map": "new", "edited": "mine, now", "notes": "mine, now", "model": "old"}


def test_an_input_is_never_replaced(tmp_path):
    (tmp_path / "plots").write_text("mine", "utf-8")
    with pytest.raises(InputError, match="this is an input"):
        write(tmp_path, [tmp_path / "plots"], plots="new")
    with (
        pytest.raises(InputError, match="this is an input"),
        staged_file(tmp_path / "plots", [tmp_path / "plots"]),
    ):
        pass
    assert contents(tmp_path) == {"plots": "mine"}


def test_a_second_writer_is_turned_away(tmp_path):
    with staged_folder(tmp_path) as stage:
        (stage / "a").write_text("first", "utf-8")
        with pytest.raises(InputError, match="another run"):
            write(tmp_path, a="second")
    assert contents(tmp_path) == {"a": "first"}
