"""The command line. Each command imports what it needs only when it runs."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from pipeline.cli import terminal
from pipeline.cli.parser import build
from pipeline.cli.reply import Reply, failure


class Stopped(KeyboardInterrupt):
    pass


def main(argv: Sequence[str] | None = None) -> int:
    args = build().parse_args(argv)
    reply: Reply
    try:
        with terminal.attached():
            reply = args.main(args)
    except KeyboardInterrupt as stop:
        reply = failure(stop, 128 + (signal.SIGTERM if isinstance(stop, Stopped) else signal.SIGINT))
    except Exception as error:
        reply = failure(error)
    _print(reply, args.json)
    return reply.status


def script() -> NoReturn:
    """`main` in a process of its own, which may be set up for speed."""
    # Partitions are the unit of parallel work, except in reading a file.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if "load" not in sys.argv[1:2]:
        os.environ.setdefault("POLARS_MAX_THREADS", "1")
    # Imports make many objects and no garbage.
    gc.set_threshold(500_000)
    signal.signal(signal.SIGTERM, _stop)
    status = main()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    # Everything is committed and closed, and unloading the libraries would take a tenth of a second.
    os._exit(status)


def _stop(*_: object) -> NoReturn:
    raise Stopped


def _print(reply: Reply, as_json: bool) -> None:
    # A reader such as `head` may have left. That is no failure of the work.
    with suppress(BrokenPipeError):
        if as_json:
            import orjson

            sys.stdout.buffer.write(orjson.dumps(reply.data, option=orjson.OPT_APPEND_NEWLINE))
            sys.stdout.flush()
        elif reply.text:
            terminal.write(sys.stdout, reply.text)
    for error in reply.errors:
        terminal.write(sys.stderr, f"error: {error}")
