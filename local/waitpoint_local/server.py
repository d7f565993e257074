"""WSGI apps on loopback."""

import socket
import threading
from contextlib import suppress
from typing import Any

from werkzeug.serving import ThreadedWSGIServer, WSGIRequestHandler

from waitpoint.errors import Conflict

HOST = "127.0.0.1"


class _Quiet(WSGIRequestHandler):
    disable_nagle_algorithm = True

    def log(self, type: str, message: str, *args: Any) -> None:
        """A request's path may be a link, which is a credential."""


class Server:
    """Takes its port at once, so that its address is known before its app is."""

    def __init__(self, port: int | None = None, *, prefer: int = 0) -> None:
        try:
            self._socket = socket.create_server((HOST, prefer if port is None else port))
        except (OSError, OverflowError) as error:
            if port is not None:
                raise Conflict(f"Cannot listen on port {port}: {error}. Choose another.") from None
            self._socket = socket.create_server((HOST, 0))
        self.port: int = self._socket.getsockname()[1]
        self.url = f"http://{HOST}:{self.port}"
        self._closed = False
        self._thread: threading.Thread | None = None

    def serve(self, app: Any) -> None:
        server = ThreadedWSGIServer(HOST, self.port, app, _Quiet, fd=self._socket.fileno())

        def run() -> None:
            with server:
                while not self._closed:
                    server.handle_request()

        self._thread = threading.Thread(target=run, name="waitpoint-http", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed = True
        if self._thread:
            # One last connection wakes the thread; `shutdown` would wait out a poll.
            with suppress(OSError):
                socket.create_connection((HOST, self.port), timeout=1).close()
            self._thread.join(2)
        self._socket.close()
