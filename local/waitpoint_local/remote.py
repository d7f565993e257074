"""The clock of a sandbox that runs in another process."""

from contextlib import closing
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from waitpoint._core.clock import Clock
from waitpoint.errors import InvalidInput, Unavailable


class RemoteClock(Clock):
    def __init__(self, endpoint: str) -> None:
        self._url = urlsplit(endpoint)

    def now(self) -> int:
        """Asked each time, since anyone may skip that sandbox's time ahead."""
        return self._ask("GET", None, timeout=10)

    def advance(self, duration: str) -> int:
        """As `Sandbox.advance`. Gives the time afterwards."""
        return self._ask("POST", duration.encode(errors="replace"), timeout=None)

    def _ask(self, method: str, body: bytes | None, timeout: float | None) -> int:
        try:
            with closing(HTTPConnection(self._url.netloc, timeout=timeout)) as connection:
                connection.request(method, f"{self._url.path}/_sandbox/clock", body)
                response = connection.getresponse()
                text = response.read().decode(errors="replace")
        except (OSError, HTTPException):
            response, text = None, ""
        if response and response.status == InvalidInput.status:
            raise InvalidInput(text)
        if not text.isdigit():
            raise Unavailable("The sandbox does not answer. Start `waitpoint dev`.")
        return int(text)
