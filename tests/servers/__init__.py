"""Real MySQL and MariaDB servers, for the tests and the benchmark."""

from tests.servers.choice import chosen_server
from tests.servers.local import LocalServer
from tests.servers.server import Server, ServerError

__all__ = ["LocalServer", "Server", "ServerError", "chosen_server"]
