"""The bulk read path for MySQL: starts the connectorx worker, and follows its progress."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.dataset.columns import Column
from pipeline.dataset.spool import Part, cannot_write, partition_rows
from pipeline.db.database import Database
from pipeline.db.mysql import errors
from pipeline.db.mysql.address import MysqlAddress
from pipeline.db.mysql.driver import READ_SESSION
from pipeline.errors import InputError, PipelineError, TryAgain
from pipeline.monitor import RunMonitor

_WORKER = Path(__file__).with_name("connectorx_worker.py")
_PART = re.compile(r"part (\w+\.arrow) (\d+)$")
_SERVER_ERROR = re.compile(r"ERROR (\d+) \(\w+\): (.*?)(?: \}|$)", re.MULTILINE)


def can_read(address: MysqlAddress, encrypted: bool) -> bool:
    """connectorx has no client certificates, and no TLS over a socket."""
    return not address.ssl_cert and not (address.unix_socket and encrypted)


def is_encrypted(database: Database) -> bool:
    with database.connect() as connection:
        driver: Any = connection.connection.dbapi_connection
        return bool(driver.encrypted)


def read(
    address: MysqlAddress,
    encrypted: bool,
    select: str,
    columns: Sequence[Column],
    folder: Path,
    monitor: RunMonitor,
    meanwhile: Callable[[], object] = lambda: None,
) -> list[Part]:
    order = {
        "url": address.connectorx_url(encrypted),
        "session": ["SET NAMES utf8mb4", *READ_SESSION],
        "select": select,
        "storage": [column.storage for column in columns],
        "rows": partition_rows(len(columns)),
        "folder": str(folder),
    }
    parts, complaints = list[Part](), list[str]()
    with subprocess.Popen(
        [sys.executable, "-P", _WORKER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=_environment(address),
        encoding="utf-8",
        errors="replace",
    ) as worker:
        assert worker.stdin
        assert worker.stdout
        try:
            monitor.on_stop(worker.kill)
            monitor.check()
            with suppress(BrokenPipeError), worker.stdin:
                json.dump(order, worker.stdin)
            # The worker starts up on one core, which leaves another for this.
            meanwhile()
            for line in worker.stdout:
                word, _, rest = line.strip().partition(" ")
                if word == "done":
                    return parts
                if word == "unwritable":
                    raise cannot_write(folder, rest)
                if part := _PART.match(line):
                    parts.append(Part(folder / part[1], int(part[2])))
                    monitor.progress(sum(part.height for part in parts))
                    continue
                complaints.append(line)
                # connectorx's pool logs a connection that failed, and would go on trying for 30 seconds.
                if "r2d2]" in line:
                    break
            raise _failure("".join(complaints), address)
        finally:
            worker.kill()


def _environment(address: MysqlAddress) -> dict[str, str]:
    quiet = {"RUST_BACKTRACE": "0", "RUST_LOG": "r2d2=error", "RUST_LOG_STYLE": "never"}
    environment = {**os.environ, **quiet, "OPENBLAS_NUM_THREADS": "1"}
    if address.ssl_ca:
        # connectorx would trust the system's authorities beside the one that was named.
        environment |= {"SSL_CERT_FILE": address.ssl_ca, "SSL_CERT_DIR": os.devnull}
    return environment


def _failure(output: str, address: MysqlAddress) -> PipelineError:
    if server := _SERVER_ERROR.search(output):
        return errors.failure(int(server[1]), server[2], address)
    last = output.strip().rpartition("\n")[2][:300] or "the reading process was killed"
    if re.search("certificate verify failed|invalid peer certificate", output):
        return errors.refused_certificate(address, last)
    if "server does not have this capability" in output:
        return InputError(f"{address} does not offer TLS, which the database URL asks for.")
    if re.search("IoError|CodecError|DriverError|timed out", output) or not output:
        return TryAgain(f"{address} went away during the read.")
    return PipelineError(f"the read from {address} failed: {last}")
