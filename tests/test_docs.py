"""The docs' examples run, their links lead somewhere, and the command reference is that of `--help`."""

import argparse
import os
import re
from pathlib import Path

import openpyxl
import pytest

from pipeline.cli.parser import build
from tests.examples import BLOCK, Reader, is_quoted, requote

ROOT = Path(__file__).resolve().parents[1]
TUTORIAL = ROOT / "docs" / "tutorial.md"
GUIDES = sorted((ROOT / "docs" / "guides").glob("*.md"))
REFERENCE = [ROOT / "README.md", *sorted(set((ROOT / "docs").glob("*.md")) - {TUTORIAL})]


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


def each(pages, having=""):
    chosen = [page for page in pages if re.search(having, page.read_text())]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each([TUTORIAL, *GUIDES, *REFERENCE])
def test_links_lead_to_files_and_headings(page):
    broken = []
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{file}#{anchor}")
    assert broken == []


@each(REFERENCE, having="(?m)^```(sh|python|sql)$")
def test_the_examples_run_after_the_demo(page, cli, monkeypatch):
    assert cli("demo").status == 0
    Reader(page, cli, monkeypatch).follow()


def test_the_tutorial(db, cli, monkeypatch):
    Reader(TUTORIAL, cli, monkeypatch, {"mysql://demo:local-demo-only@127.0.0.1:3306/demo": db}).follow()
    assert {"retails_predictions", "weekly_predictions"} <= db.tables()

    steps = openpyxl.load_workbook("items.xlsx", data_only=True)["Steps"]
    for term in ("Intercept", "Color", "Quality"):
        gram, _inverse, moment, estimate = (row[1:] for row in steps.values if row[0] == term)
        cells = [term, *(f"{value:g}" for value in (*gram, moment[0])), f"{estimate[0]:.4f}"]
        assert f"| {' | '.join(cells)} |" in TUTORIAL.read_text()


@each(GUIDES, having="export PIPELINE_DATABASE_URL")
def test_the_guides_on_a_database(page, db, cli, monkeypatch):
    Reader(page, cli, monkeypatch, {"sqlite:///sales.db": db}).follow()
    assert "pipeline_runs" in db.tables()


def test_the_guides_in_a_notebook(cli, monkeypatch):
    Reader(ROOT / "docs" / "guides" / "notebook.md", cli, monkeypatch).follow()
    assert Path("price.png").read_bytes().startswith(b"\x89PNG")


def test_the_tutorials_sentences_use_the_figures_that_it_quotes():
    quoted = "".join(code for language, code in BLOCK.findall(TUTORIAL.read_text()) if language == "text")
    figures = [float(figure) for figure in re.findall(r"\d+\.\d+", quoted)]
    said = re.findall(r"(?<!Python )\b\d+\.\d+", prose(TUTORIAL))
    assert said
    for figure in said:
        decimals = len(figure.partition(".")[2])
        assert figure in {f"{value:.{decimals}f}" for value in figures}


def test_a_quote_may_differ_only_in_its_gaps_spacing_times_and_run_numbers():
    printed = "m: run 7 published in 2.5 s.\nRows: 11\n\n  test  6.79\nQuery m_metrics.\n"
    quote = "m: run 1 published in 0.3 s.\n...\n test 6.79\n...\n"
    assert is_quoted(quote, printed)
    assert not is_quoted("test 6.79\nRows: 11\n", printed)
    for stale in (quote.replace("6.79", "6.7"), quote.replace("m:", "n:")):
        assert not is_quoted(stale, printed)
        assert is_quoted(requote(stale, printed), printed)
