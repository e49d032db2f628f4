"""A loopback relay in front of a server, which lets a test act at an exact point of the conversation."""

import re
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from tests.servers.server import Server


@dataclass(eq=False)
class _Hook:
    pattern: re.Pattern[bytes]
    action: Callable[[], object]
    skip: int
    reply: int | None
    outcome: Future = field(default_factory=Future)


class Proxy:
    """Its connections are not encrypted, so that it can tell the statements."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets: list[socket.socket] = []
        self._hooks: list[_Hook] = []
        self._turn = threading.Lock()
        self._flowing = threading.Event()
        self._flowing.set()
        port = self._listener.getsockname()[1]
        self.url = Server("127.0.0.1", port, server.user, server.password, "ssl_mode=disabled").url

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._sockets.append(self._listener)
        self.cut()
        self.thaw()
        for end in self._sockets:
            end.close()

    def at(
        self, pattern: str, action: Callable[[], object], skip: int = 0, reply: int | None = None
    ) -> Future:
        """Call `action` once, holding back a statement that matches; or its reply, after `reply` bytes.

        The first `skip` matches pass. Waiting for the result fails a test that never reached the point.
        """
        hook = _Hook(re.compile(pattern.encode(), re.DOTALL), action, skip, reply)
        with self._turn:
            self._hooks.append(hook)
        return hook.outcome

    def cut(self) -> None:
        """Break the connections that there are. New ones can be made."""
        for end in list(self._sockets):
            _shut(end)

    def freeze(self) -> None:
        """Accept connections and keep them open, but pass nothing on."""
        self._flowing.clear()

    def thaw(self) -> None:
        self._flowing.set()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    server = socket.create_connection((self._server.host, self._server.port))
                except OSError:
                    client.close()
                    continue
                awaited: dict[_Hook, int] = {}
                for source, sink, watch in ((client, server, self._asked), (server, client, self._answered)):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._sockets.append(source)
                    threading.Thread(
                        target=self._pump, args=(source, sink, watch, awaited), daemon=True
                    ).start()

    def _pump(self, source: socket.socket, sink: socket.socket, watch: Callable, awaited: dict) -> None:
        with suppress(OSError):
            while data := source.recv(16384):
                watch(data, awaited)
                self._flowing.wait()
                sink.sendall(data)
        self._flowing.wait()
        _shut(sink)

    def _asked(self, data: bytes, awaited: dict[_Hook, int]) -> None:
        for hook in [hook for hook in self._hooks if hook.pattern.search(data)]:
            with self._turn:
                hook.skip -= 1
                if hook.skip >= 0:
                    continue
            if hook.reply is None:
                self._fire(hook)
            else:
                awaited[hook] = hook.reply

    def _answered(self, data: bytes, awaited: dict[_Hook, int]) -> None:
        for hook in list(awaited):
            awaited[hook] -= len(data)
            if awaited[hook] < 0:
                self._fire(hook)

    def _fire(self, hook: _Hook) -> None:
        with self._turn:
            if hook not in self._hooks:
                return
            self._hooks.remove(hook)
        try:
            hook.outcome.set_result(hook.action())
        except Exception as error:
            hook.outcome.set_exception(error)


def _shut(end: socket.socket) -> None:
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
