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

# Their status is that of the change, whether or not its account can be printed.
_CHANGE_THE_DATABASE = ("demo", "run", "predict", "rollback", "drop", "load", "upgrade")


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
    return _print(reply, args.json, is_the_work=args.command not in _CHANGE_THE_DATABASE)


def script() -> NoReturn:
    """`main` in a process of its own, which may be set up for speed."""
    # Partitions are the unit of parallel work, except in reading a file.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if "load" in sys.argv[1:2]:
        # polars' allocator would keep the memory of one column's work while it takes more for the next.
        os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1,dirty_decay_ms:100,muzzy_decay_ms:0")
    else:
        os.environ.setdefault("POLARS_MAX_THREADS", "1")
    # Imports make many objects and no garbage.
    gc.set_threshold(500_000)
    signal.signal(signal.SIGTERM, _stop)
    _stand_in_for_closed_streams()
    try:
        status = main()
    except SystemExit as usage:
        status = int(usage.code or 0)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    # Everything is committed and closed, and unloading the libraries would take a tenth of a second.
    os._exit(status)


def _stop(*_: object) -> NoReturn:
    raise Stopped


def _stand_in_for_closed_streams() -> None:
    """The next file opened, such as the database, would take a closed stream's number and its output."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def _print(reply: Reply, as_json: bool, is_the_work: bool) -> int:
    """The exit status. A command whose work is to print fails if it cannot."""
    status, errors = reply.status, list(reply.errors)
    try:
        if as_json:
            sys.stdout.buffer.write(reply.as_json())
            sys.stdout.flush()
        elif reply.text:
            terminal.write(sys.stdout, reply.text)
    except BrokenPipeError:
        # A reader such as `head` has left. That is no failure.
        pass
    except OSError as error:
        problem = f"cannot write to standard output: {error.strerror}."
        if is_the_work:
            errors.append(problem)
            status = status or 1
        else:
            terminal.tell(f"warning: {problem}")
    for message in errors:
        terminal.tell(f"error: {message}")
    return status
