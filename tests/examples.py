"""Follows a page of the docs as its reader would, and holds the output that it quotes to the real one.

A `text` block right below a command, a query or some Python quotes lines that it printed, with `...` for a
gap if need be. With UPDATE_DOCS=1, a quote that is out of date is written anew.
"""

import difflib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import closing, redirect_stdout
from pathlib import Path

from pipeline.cli.parser import build
from tests.databases import SqliteDatabase

BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")
_EXAMPLE = re.compile(r"(?ms)^```(?P<language>\w*)\n(?P<code>.*?)^```$(\n\n```text\n(?P<quote>.*?)^```$)?")
_COMMAND = re.compile(r"(?ms)^cat > (?P<file>\S+) <<'EOF'\n(?P<content>.*?)^EOF$|^[^\n]+")
# These name a server, a cluster or a file that only the reader has.
_ELSEWHERE = re.compile(r"mysql://|--scheduler")
_VARIES = re.compile(r"(?<=run )\d+|\b[\d.]+ s\b|\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)?")
_GAP = "..."


class Reader:
    """`databases` has the test's own database for a URL that the page exports."""

    def __init__(self, page, cli, monkeypatch, databases=None):
        self.page, self.cli, self.monkeypatch = page, cli, monkeypatch
        self.databases = databases or {}
        self.database = None
        self.variables = {}

    def follow(self):
        run = {"sh": self._shell, "sql": self._sql, "python": self._python, "toml": self._toml}
        for example in _EXAMPLE.finditer(self.page.read_text()):
            if example["language"] not in run:
                continue
            printed, quote = run[example["language"]](example["code"]), example["quote"]
            if not quote or not printed or is_quoted(quote, printed):
                continue
            assert os.environ.get("UPDATE_DOCS"), (
                f"UPDATE_DOCS=1 rewrites this in {self.page.name}:\n\n{quote}\nThe output is:\n\n{printed}"
            )
            above = example[0].removesuffix(f"{quote}```")
            anew = f"{above}{requote(quote, printed)}```"
            self.page.write_text(self.page.read_text().replace(example[0], anew, 1))

    def _shell(self, code):
        """Lines that install or start something are left to the reader."""
        printed = ""
        for command in _COMMAND.finditer(code.replace("\\\n", " ")):
            line = command[0]
            if command["file"]:
                Path(command["file"]).write_text(command["content"])
            elif line.startswith("pipeline "):
                printed += self._pipeline(line)
            elif url := re.fullmatch(r"export PIPELINE_DATABASE_URL=(\S+)", line):
                self._connect(url[1])
            elif script := re.fullmatch(r"python3 (\w+\.py)", line):
                subprocess.run([sys.executable, shutil.copy(self.page.parent / script[1], ".")], check=True)
        return printed

    def _connect(self, url):
        if url in self.databases:
            self.database = self.databases[url]
        elif url.startswith("sqlite:///"):
            self.database = SqliteDatabase(Path(url.removeprefix("sqlite:///")).absolute())
        else:
            return
        self.monkeypatch.setenv("PIPELINE_DATABASE_URL", self.database.url)

    def _pipeline(self, line):
        arguments = shlex.split(line, comments=True)[1:]
        if _ELSEWHERE.search(line) or (arguments[0] == "load" and not Path(arguments[1]).exists()):
            build().parse_args(arguments)
            return ""
        outcome, stated = self.cli(*arguments), re.search(r"# exits with (\d+)", line)
        assert outcome.status == (int(stated[1]) if stated else 0), f"{line}\n{outcome.err}"
        return outcome.out + "".join(re.findall(r"(?ms)^error: .*", outcome.err))

    def _sql(self, code):
        database, printed = self.database or SqliteDatabase(Path("pipeline.db").absolute()), ""
        for statement in map(str.strip, code.split(";")):
            if statement.startswith(("UPDATE", "CREATE TABLE")):
                database.execute(statement)
            elif statement.startswith("SELECT"):
                with closing(database.connect()) as connection, closing(connection.cursor()) as cursor:
                    cursor.execute(statement)
                    header, rows = [column[0] for column in cursor.description], cursor.fetchall()
                assert any(value is not None for row in rows for value in row), f"no rows from {statement}"
                printed += _as_table(header, rows)
        return printed

    def _python(self, code):
        with redirect_stdout(io.StringIO()) as printed:
            exec(code, self.variables)
        return printed.getvalue()

    def _toml(self, code):
        if not _ELSEWHERE.search(re.sub("#.*", "", code)):
            Path("pipeline.toml").write_text(code)
        return ""


def is_quoted(quote, printed):
    """Whether the quote's lines were printed, in this order. Spacing, times and run numbers do not count."""
    remaining = iter(_steady_lines(printed))
    return all(line in remaining for line in _steady_lines(quote) if line != _GAP)


def requote(quote, printed):
    """Each stretch between gaps becomes the printed lines, from that most like its first to its last."""
    lines, stretches, last = printed.splitlines(), [], 0
    for stretch in re.split(r"(?m)^\.\.\.\n", quote):
        if not is_quoted(stretch, printed):
            quoted = stretch.strip("\n").splitlines()
            first = _most_like(quoted[0], lines, last)
            last = _most_like(quoted[-1], lines, first)
            stretch = "\n".join(lines[first : last + 1]) + "\n"
        stretches.append(stretch)
    return f"{_GAP}\n".join(stretches)


def _most_like(line, lines, start):
    return max(range(start, len(lines)), key=lambda i: difflib.SequenceMatcher(None, line, lines[i]).ratio())


def _steady_lines(text):
    return [" ".join(line.split()) for line in _VARIES.sub("#", text).splitlines() if line.strip()]


def _as_table(header, rows):
    cells = [header, *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in cells)


def _cell(value):
    if value is None:
        return "NULL"
    return f"{value:.15g}" if isinstance(value, float) else str(value)
