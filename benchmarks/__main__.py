"""Measures the speed and the accuracy of the pipeline beside its peers, and prints Markdown tables.

Exit status 1 means that a side failed or that answers differ. A missed target is only reported.
"""

import argparse
import os
import platform
import sys
import tempfile
from contextlib import nullcontext
from fnmatch import filter as matching
from pathlib import Path

from benchmarks import comparisons, features, tables
from benchmarks.case import time_case
from benchmarks.process import ROOT, Failure, compile_bytecode
from benchmarks.workspace import SCHEMA, Workspace
from tests.servers import LocalServer, Server

CASES = comparisons.CASES | features.CASES
ACCURACY = ("accuracy-tables", "accuracy-series")
GROUPS = {"targets": list(comparisons.CASES), "features": list(features.CASES), "accuracy": list(ACCURACY)}


def main() -> int:
    options = _options()
    compile_bytecode()
    results, accuracy, failed = [], [], []
    with _server(options.server) as server, tempfile.TemporaryDirectory(prefix="pipeline-bench-") as folder:
        space = Workspace(server, Path(folder), options.scale)
        print(_method(server, options), end="\n\n")
        for name in options.cases:
            try:
                if name in ACCURACY:
                    accuracy.append(_accuracy(name, space, options.data))
                else:
                    results.append(time_case(name, CASES[name](space), options.repeats, options.skip))
            except Failure as failure:
                print(f"{name}: {failure}", file=sys.stderr)
                failed.append(name)
    print(tables.render(results), *accuracy, sep="\n\n")
    if failed:
        print(f"\n**Failed:** {', '.join(failed)}.")
    return 1 if failed else 0


def _accuracy(name: str, space: Workspace, data: Path) -> str:
    # Their libraries would sit in memory, and on the cores, while other cases are timed.
    from benchmarks import accuracy_series, accuracy_tables

    if name == "accuracy-tables":
        return accuracy_tables.table(data / "tables")
    return accuracy_series.table(data / "series", space.url)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog=" ".join(f"Group {group}: {', '.join(names)}." for group, names in GROUPS.items()),
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="a case, a group or a pattern like '*-small'; default: all")
    add("--repeats", type=int, default=3, metavar="N", help="the most runs of each side (3)")
    add("--scale", type=float, default=1, metavar="X", help="multiplies the rows of the large tables (1)")
    add("--skip", action="append", default=[], metavar="SIDE", help="leave out a side, such as everyday")
    add(
        "--data",
        type=Path,
        default=ROOT.parent / "shared" / "data",
        metavar="FOLDER",
        help="holds the real data sets, in tables/ and series/ (../shared/data)",
    )
    add(
        "--server",
        metavar="URL",
        help=f"use this server, not a private one. Its schema {SCHEMA} is emptied, "
        "but for the generated tables, which are used again",
    )
    options = parser.parse_args()
    if options.repeats < 1 or options.scale <= 0:
        parser.error("--repeats and --scale must be positive")
    chosen = {
        word: GROUPS.get(word) or matching([*CASES, *ACCURACY], word) for word in options.cases or ["*"]
    }
    if unknown := [word for word, names in chosen.items() if not names]:
        parser.error(f"no case matches {unknown[0]}; --help lists them")
    options.cases = list(dict.fromkeys(name for names in chosen.values() for name in names))
    return options


def _server(url: str | None) -> nullcontext[Server] | LocalServer:
    return nullcontext(Server.at(url)) if url else LocalServer("--innodb-buffer-pool-size=4G")


def _method(server: Server, options: argparse.Namespace) -> str:
    [(pool,)] = server.execute("SELECT @@innodb_buffer_pool_size")
    scaled = "" if options.scale == 1 else f" At scale {options.scale:g}; the targets are set for scale 1."
    return (
        f"Server {server.version} with a {pool / 2**30:g} GB buffer pool, over TCP without TLS; "
        f"Python {platform.python_version()} on {os.cpu_count()} {platform.machine()} cores. "
        f"Medians of up to {options.repeats} alternating whole processes, answers checked equal.{scaled}"
    )


if __name__ == "__main__":
    sys.exit(main())
