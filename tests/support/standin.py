"""What the stand-ins for Slack and Linear share: a loopback server whose calls can fail."""

import json
import threading
from dataclasses import dataclass

from werkzeug.wrappers import Request, Response

from waitpoint_local.server import Server


def as_json(value, status=200, **headers):
    named = {name.replace("_", "-"): str(text) for name, text in headers.items()}
    return Response(json.dumps(value), status, named, content_type="application/json")


@dataclass
class Fault:
    name: str | None
    answer: object  # gives a Response, or None to let the call through
    times: int | None
    after: bool


class StandIn:
    """`calls` holds (name, arguments) of each call. `faults` are tried in order."""

    def __init__(self):
        self.box, self.down = None, False
        self.calls, self.faults, self.files = [], [], {}
        self.broken = []  # the documented rules that a request broke
        self._lock = threading.RLock()
        self._server = Server()
        self.url = self._server.url
        self._server.serve(Request.application(self._answer))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.close()

    @property
    def now(self):
        return self.box.clock.now() / 1e6

    def called(self, name):
        return [arguments for each, arguments in self.calls if each == name]

    def on(self, name, answer, *, times=1, after=False):
        """Call `answer()` before the call takes effect, or after. It may give the response."""
        self.faults.append(Fault(name, answer, times, after))

    def fail(self, name=None, **options):
        """Answer 500. With `after=True` the call takes effect all the same."""
        self.on(name, lambda: Response("Something broke", 500), **options)

    def serve(self, name, arguments, work):
        self.calls.append((name, arguments))
        if early := self._fault(name, after=False):
            return early
        with self._lock:
            response = work()
        return self._fault(name, after=True) or response

    def _fault(self, name, after):
        with self._lock:
            fitting = (f for f in self.faults if f.name in (None, name) and f.after == after)
            fault = next((each for each in fitting if each.times != 0), None)
            if fault and fault.times:
                fault.times -= 1
        response = fault and fault.answer()
        return response if isinstance(response, Response) else None

    def _answer(self, request):
        if self.down:
            return Response("<html>Service unavailable</html>", 503)
        return self.route(request)
