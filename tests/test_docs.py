"""The docs' examples run, their links lead somewhere, and the command reference is that of `--help`."""

import argparse
import os
import re
import shlex
from pathlib import Path

import pytest

from pipeline.cli.parser import build
from tests.databases import SqliteDatabase

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?ms)^```(\w+)\n(.*?)^```")
# These name a server, a cluster or a file that only the reader has.
ELSEWHERE = re.compile(r"mysql://|--scheduler|^load ")


def commands(parser):
    yield parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for child in action.choices.values():
                yield from commands(child)


def test_the_command_reference_is_current():
    """`UPDATE_DOCS=1 make test ARGS='-k reference_is_current'` writes it anew."""
    sections = [f"## {parser.prog}\n\n```text\n{parser.format_help()}```\n" for parser in commands(build())]
    expected, page = (
        "\n".join(["# Commands\n\nThe output of `--help`.\n", *sections]),
        ROOT / "docs" / "cli.md",
    )
    if os.environ.get("UPDATE_DOCS"):
        page.write_text(expected)
    # Versions of Python lay the same words out differently.
    assert set(page.read_text().split()) >= set(expected.split())
    assert set(re.findall(r"--[\w-]+", page.read_text())) == set(re.findall(r"--[\w-]+", expected))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", BLOCK.sub("", page.read_text()))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(
    "page", [p for p in PAGES if re.search("(?m)^```(sh|python|sql)$", p.read_text())], ids=lambda p: p.name
)
def test_the_examples_run_after_the_demo(page, cli):
    assert cli("demo").status == 0
    for language, block in BLOCK.findall(page.read_text()):
        if language == "toml" and not ELSEWHERE.search(re.sub("#.*", "", block)):
            Path("pipeline.toml").write_text(block)
        elif language == "python":
            exec(block, {})
        elif language == "sql" and block.startswith("SELECT"):
            assert SqliteDatabase(Path("pipeline.db").absolute()).rows(block)
        elif language == "sh":
            for line in re.findall(r"(?m)^pipeline (.*)", block.replace("\\\n", " ")):
                arguments = shlex.split(line, comments=True)
                if ELSEWHERE.search(line):
                    build().parse_args(arguments)
                else:
                    outcome = cli(*arguments)
                    assert outcome.status == 0, f"{line}\n{outcome.err}"
