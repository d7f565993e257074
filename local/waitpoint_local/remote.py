"""The clock of a sandbox that runs in another process."""

from contextlib import closing
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from waitpoint._core.clock import Clock
from waitpoint.errors import Unavailable


class RemoteClock(Clock):
    """Asked each time, since anyone may skip that sandbox's time ahead."""

    def __init__(self, endpoint: str) -> None:
        self._url = urlsplit(endpoint)

    def now(self) -> int:
        try:
            with closing(HTTPConnection(self._url.netloc, timeout=10)) as connection:
                connection.request("GET", f"{self._url.path}/_sandbox/now")
                return int(connection.getresponse().read())
        except (OSError, HTTPException, ValueError):
            raise Unavailable("The sandbox does not answer. Start `waitpoint dev`.") from None
