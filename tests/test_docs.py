"""The manual's `sh` and `python` blocks run as written, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import forestmass

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "sample_data" / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "(?:sh|python)")], ids=lambda page: page.stem)
def test_the_examples_run(page, tmp_path, cli):
    """A page's commands run first, and then its Python as one script."""
    commands = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    if not any(line.startswith("forestmass init sample") for line in commands):
        forestmass.init(tmp_path / "sample", sample=True)
    for program, *arguments in filter(None, (shlex.split(line, comments=True) for line in commands)):
        done = cli(*arguments, cwd=tmp_path)
        assert (program, done.returncode) == ("forestmass", 0), done.stderr
    script = [sys.executable, "-X", "utf8", "-c", "".join(blocks(page, "python"))]
    done = subprocess.run(script, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
