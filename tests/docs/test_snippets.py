"""Every Python snippet and shell command in the manual is run, page by page, in an empty folder.

A block that opens with `title=FILE` is saved under that name instead.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from hil.cli import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```(\w+)(?: title=(\S+))?\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
INSTALLERS = ("make", "py", ".venv/")  # test_installation.py runs these steps


def run_command(line):
    command, _, comment = line.removeprefix("$ ").partition("#")
    program, *arguments = shlex.split(command)
    status = int(found[1]) if (found := re.search(r"exits (\d)", comment)) else 0
    if program == "hil":
        ended = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert ended.exit_code == status, f"{line}\n{ended.output}"
    elif program == "pytest":
        ended = subprocess.run(
            [sys.executable, "-m", "pytest", *arguments], capture_output=True, encoding="utf-8"
        )
        assert ended.returncode == status, f"{line}\n{ended.stdout}"
    else:
        assert program.startswith(INSTALLERS), line


@pytest.mark.long
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_page_runs(page, tmp_path, monkeypatch):
    if page.name == "sweeps.md":
        pytest.importorskip("distributed")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "manual"}
    for indent, language, title, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        text = re.sub(f"(?m)^{indent}", "", text)
        if title:
            Path(title).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language in ("sh", "console"):
            for line in text.replace("\\\n", " ").splitlines():
                if line.strip() and (language == "sh" or line.startswith("$ ")):
                    run_command(line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_pages_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], (
                anchor
            )


def test_the_key_reference_is_current():
    from hil.benchfile.reference import key_reference

    page = (ROOT / "docs" / "bench-file.md").read_text(encoding="utf-8")
    assert page.endswith(key_reference()), "run: python -m hil.benchfile.reference docs/bench-file.md"
