"""The bulk read path for MySQL: starts the connectorx worker, and follows its progress."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from pipeline.dataset.columns import Column
from pipeline.dataset.rows import field
from pipeline.dataset.spool import Part, cannot_write, partition_rows
from pipeline.db.mysql import errors
from pipeline.db.mysql.address import MysqlAddress
from pipeline.db.mysql.driver import READ_SESSION
from pipeline.errors import PipelineError, TryAgain, without_passwords
from pipeline.monitor import RunMonitor, log

_WORKER = Path(__file__).with_name("connectorx_worker.py")
_PART = re.compile(r"part (\w+\.arrow) (\d+)$")
_SERVER_ERROR = re.compile(r"ERROR (\d+) \(\w+\): (.*?)(?: \}|$)", re.MULTILINE)
_LONGEST_COMPLAINT = 300
# connectorx's binary protocol takes `:name` for a parameter, even inside some strings and comments.
_LIKE_A_PARAMETER = re.compile(r":\D")
# A literal of each storage type. MariaDB takes a small integer for an INT, even under a CAST.
_TYPED_LITERALS = {"int": str(2**63 - 1), "uint": str(2**64 - 1), "float": "0e0", "text": "''"}


def can_read(address: MysqlAddress, encrypted: bool) -> bool:
    """connectorx is not built for every platform. It has no client certificates, and no TLS over a socket."""
    return bool(find_spec("connectorx")) and not address.ssl_cert and not (address.unix_socket and encrypted)


def read(
    address: MysqlAddress,
    encrypted: bool,
    select: str,
    columns: Sequence[Column],
    folder: Path,
    monitor: RunMonitor,
    meanwhile: Callable[[], object] = lambda: None,
) -> list[Part] | None:
    """None where connectorx cannot begin: it knows few kinds of login, and needs two connections."""
    order = {
        "url": address.connectorx_url(encrypted),
        "session": ["SET NAMES utf8mb4", *READ_SESSION],
        # connectorx prepares its first query before it sets the session up, when literals may have another
        # character set or collation. So that one only gives the types, and the user's SQL comes second.
        "queries": [_no_rows(columns), select],
        "protocol": "text" if _LIKE_A_PARAMETER.search(select) else "binary",
        "storage": [column.storage for column in columns],
        "rows": partition_rows(len(columns)),
        "folder": str(folder),
    }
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
            if obstacle := _obstacle(worker.stdout):
                monitor.check()
                log.info("reading by cursor, since the bulk reader cannot connect: %s", obstacle)
                return None
            return _parts(worker.stdout, address, folder, monitor)
        finally:
            worker.kill()


def _no_rows(columns: Sequence[Column]) -> str:
    listing = (f"{_TYPED_LITERALS[column.storage]} AS {field(i)}" for i, column in enumerate(columns))
    # Through a join, every column may be NULL.
    return f"SELECT b.* FROM (SELECT 1) AS a LEFT JOIN (SELECT {', '.join(listing)}) AS b ON FALSE LIMIT 0"


def _obstacle(output: Iterable[str]) -> str | None:
    """Wait until the worker has connected, or say why it has not."""
    last = "its process ended"
    for line in output:
        if line.strip() == "connected":
            return None
        last = line.strip() or last
        # connectorx's pool logs a connection that failed, and would go on trying for 30 seconds.
        if "r2d2]" in line:
            break
    return without_passwords(last.rpartition("r2d2] ")[2])[:_LONGEST_COMPLAINT]


def _parts(output: Iterable[str], address: MysqlAddress, folder: Path, monitor: RunMonitor) -> list[Part]:
    parts, complaints = list[Part](), list[str]()
    for line in output:
        word, _, rest = line.strip().partition(" ")
        if word == "done":
            return parts
        if word == "unwritable":
            raise cannot_write(folder, rest)
        if part := _PART.match(line):
            parts.append(Part(folder / part[1], int(part[2])))
            monitor.progress(sum(part.height for part in parts))
        else:
            complaints.append(line)
    raise _failure("".join(complaints), address)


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
    last = output.strip().rpartition("\n")[2][:_LONGEST_COMPLAINT] or "the reading process was killed"
    if re.search("IoError|CodecError|DriverError|timed out", output) or not output:
        return TryAgain(f"{address} went away during the read.")
    return PipelineError(f"the read from {address} failed: {last}")
