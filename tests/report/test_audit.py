import hashlib
import shlex
import shutil
import subprocess
import sys
import threading
from concurrent.futures import CancelledError
from datetime import date
from pathlib import Path

import pytest

import outputs
from forestmass.options.commands import PredictOptions, RunOptions
from forestmass.options.record import repeat_command, shareable
from forestmass.report import checksums
from forestmass.workflow import head_start
from report_page import Page

SAMPLE = Path(__file__).parents[2] / "sample_data"


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def inputs(**options):
    found = checksums.checksums(RunOptions(**options), threading.Event())
    return {entry.pop("name"): entry for entry in found}


def test_the_page_and_the_summary_give_the_date_and_every_local_input(english):
    summary, page = outputs.summary(english), Page(english)
    assert (date.today() - date.fromisoformat(summary["date"])).days in (0, 1)
    assert summary["date"] in page.text["audit"]
    found = {entry["name"]: entry["sha256"] for entry in summary["inputs"]}
    files = ["dem.tif", "mask.tif", "plots.csv", "trees.csv", "weighed_trees.csv"]
    files += ["region.geojson", "zones.geojson"]
    assert found == {name: sha256((SAMPLE / name).read_bytes()) for name in files} | {
        "scenes": found["scenes"]
    }
    assert {name: cell.split()[0] for name, cell in page.rows["checksums"]} == found


def test_the_command_on_the_page_repeats_the_run(english, cli, tmp_path):
    for entry in outputs.summary(english)["inputs"]:
        source = SAMPLE / entry["name"]
        (shutil.copytree if source.is_dir() else shutil.copy)(source, tmp_path / entry["name"])
    program, *arguments = shlex.split(Page(english).text["command"])
    assert (program, cli(*arguments, cwd=tmp_path).returncode) == ("forestmass", 0)
    assert outputs.summary(tmp_path / "repeat") == outputs.summary(english) | {
        "date": outputs.summary(tmp_path / "repeat")["date"]
    }


def test_a_bare_map_has_no_checksums_and_loads_nothing_that_draws(tmp_path):
    script = (
        "import sys, forestmass; s = forestmass.run(sys.argv[1], out=sys.argv[2], map_only=True); "
        "print('inputs' in s, 'date' in s, {'matplotlib', 'forestmass.report.page', 'PIL'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, SAMPLE / "forestmass.toml", tmp_path]
    assert subprocess.run(command, capture_output=True, text=True).stdout.strip() == "False True set()"


def test_a_full_run_draws_without_matplotlib(tmp_path):
    script = "import sys, forestmass; forestmass.run(sys.argv[1], out=sys.argv[2]); print('matplotlib' in sys.modules)"
    command = [sys.executable, "-c", script, SAMPLE / "forestmass.toml", tmp_path]
    assert subprocess.run(command, capture_output=True, text=True).stdout.strip() == "False"
    assert len(list(tmp_path.glob("figures/*.png"))) == 6


def test_no_secret_or_private_folder_is_recorded_and_names_stay_distinct():
    options = RunOptions(
        imagery=["/home/me/secret/2015/scenes", "/home/me/secret/2016/scenes"],
        dem=["https://me:secret@secret.example/secret/dem.tif?token=secret/x#secret"],
        layer=["radar=/vsicurl/https://secret.example/hv.tif?sig=secret"],
        catalog="https://me:secret@stac.example/v1?key=secret",
        plots=Path("../secret/plots.csv"),
        region=Path("maps/county.shp"),
        equation="m=0.05,n=2.4",
        scheduler="tcp://secret:8786",
        cache=Path("/secret"),
        out=Path("/secret/out"),
    )
    command = repeat_command(options)
    assert "secret" not in command + str(shareable(options))
    for part in (
        "--imagery scenes --imagery 2/scenes",
        "--dem dem.tif",
        "--layer radar=hv.tif",
        "--catalog https://stac.example/v1",
        "--region maps/county.shp",
        "--equation m=0.05,n=2.4",
    ):
        assert part in command


@pytest.mark.skipif(not shutil.which("sh"), reason="there is no POSIX shell")
def test_a_shell_reads_the_users_names_as_text():
    target = "it's $(echo x) `echo y`; 生物量 *"
    command = repeat_command(PredictOptions(model=Path("-a b.json"), zone_field=target, all_land=True))
    printed = subprocess.run(["sh", "-c", f"printf '%s\\n' {command}"], capture_output=True, encoding="utf-8")
    assert printed.stdout.splitlines() == [
        *("forestmass", "predict", "./-a b.json", "--all-land", "--zone-field", target, "--out", "repeat")
    ]


def test_a_regressor_has_no_command():
    assert repeat_command(PredictOptions(model=object())) is None


def test_a_folder_is_summed_as_sha256sum_lists_it_and_a_shapefile_brings_its_parts(tmp_path):
    contents = {
        "s/a.tif": b"a",
        "s/b/c.tif": b"c",
        "s/.hidden": b"h",
        "r.shp": b"1",
        "r.dbf": b"2",
        "r.txt": b"",
    }
    for name, content in contents.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    listing = f"{sha256(b'a')}  a.tif\n{sha256(b'c')}  b/c.tif\n".encode()
    remote = ["stac:copernicus", "https://example.invalid/" + "x" * 5000]
    assert inputs(imagery=[str(tmp_path / "s")], region=tmp_path / "r.shp", dem=remote) == {
        "s": {"option": "imagery", "files": 2, "bytes": 2, "sha256": sha256(listing)},
        "r.shp": {"option": "region", "bytes": 1, "sha256": sha256(b"1")},
        "r.dbf": {"option": "region", "bytes": 1, "sha256": sha256(b"2")},
    }


def test_a_huge_input_is_read_at_its_ends_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(checksums, "MAX_BYTES", 50_000)
    digests = []
    for start, middle, end in (b"aaa", b"aba", b"baa", b"aab"):
        (tmp_path / "dem.tif").write_bytes(bytes([start] * 20_000 + [middle] * 20_000 + [end] * 20_000))
        entry = inputs(dem=[str(tmp_path)])[tmp_path.name]
        assert "sha256" not in entry
        digests.append(entry["partial_sha256"])
    assert digests[0] == digests[1]
    assert len(set(digests)) == 3


def test_checksums_stop_when_asked():
    (stop := threading.Event()).set()
    with pytest.raises(CancelledError):
        checksums.checksums(RunOptions(plots=SAMPLE / "plots.csv"), stop)


def test_an_interrupt_ends_the_head_start_and_its_threads(monkeypatch):
    monkeypatch.setattr(head_start, "checksums", lambda options, stop: stop.wait())
    threads, interval = threading.active_count(), sys.getswitchinterval()
    with pytest.raises(KeyboardInterrupt), head_start.head_start(RunOptions()) as ahead:
        ahead.begin_report({}, "t/ha")
        raise KeyboardInterrupt
    assert threading.active_count() <= threads
    assert sys.getswitchinterval() == pytest.approx(interval, rel=0.01)


def test_an_error_in_the_head_start_reaches_whoever_waits(monkeypatch):
    monkeypatch.setattr("forestmass.report.page.compile_shared_templates", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError), head_start.head_start(RunOptions()) as ahead:
        ahead.begin_report({}, "t/ha")
        ahead.figures()
