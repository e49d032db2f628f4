"""The server that PIPELINE_TEST_SERVER asks for: `container`, `local` or an administrator's URL."""

import os
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext

from tests.servers.local import LocalServer
from tests.servers.server import IMAGES, Server, ServerError, chosen_version

# Nothing on the shared server needs to survive a crash.
_QUICK = ("--innodb-flush-log-at-trx-commit=0", "--sync-binlog=0", "--innodb-doublewrite=0")


def chosen_server() -> AbstractContextManager[Server]:
    choice = os.environ.get("PIPELINE_TEST_SERVER") or ("container" if _docker_answers() else "local")
    if choice == "container":
        return _container()
    if choice == "local":
        return LocalServer(*_QUICK, "--innodb-flush-method=nosync")
    if choice.startswith(("mysql://", "mysql+pymysql://", "mariadb://")):
        return nullcontext(Server.at(choice))
    raise ServerError("PIPELINE_TEST_SERVER is container, local or mysql://ADMIN:PASSWORD@HOST:PORT/.")


def _docker_answers() -> bool:
    import docker

    try:
        with closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def _container() -> Iterator[Server]:
    from testcontainers.community.mysql import MySqlContainer

    image, password = IMAGES[chosen_version()], secrets.token_hex(12)
    container = MySqlContainer(image, dialect="pymysql", username="root", password=password)
    with container.with_command(" ".join(_QUICK)):
        yield Server.at(container.get_connection_url())
