"""Every error that Waitpoint raises."""

from collections.abc import Mapping


class WaitpointError(Exception):
    """The base of every error. `status` and `code` are what the HTTP API answers with."""

    status = 400
    code = "error"


class InvalidInput(WaitpointError, ValueError):
    """A value was refused and nothing changed. `fields` maps a dotted path to its fault."""

    code = "invalid_input"

    def __init__(self, message: str, fields: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.fields = dict(fields or {})


class TooLarge(InvalidInput):
    """A value is past one of the stated limits."""

    status = 413
    code = "too_large"


class NotFound(WaitpointError, LookupError):
    """Nothing has that id or name."""

    status = 404
    code = "not_found"


class NotAllowed(WaitpointError):
    """This person or door may not answer. `reason` is a short, stable word for why."""

    status = 403
    code = "not_allowed"

    def __init__(self, message: str, reason: str = "outsider") -> None:
        super().__init__(message)
        self.reason = reason


class Conflict(WaitpointError):
    """The call does not fit the present state of what it names."""

    status = 409
    code = "conflict"


class StaleVersion(Conflict):
    """The answer is to details that someone has edited since."""

    code = "stale_version"


class NotConfigured(WaitpointError):
    """The kit lacks a setting, a secret or a library that the call needs."""

    code = "not_configured"


class Unavailable(WaitpointError):
    """A passing fault. The same call is safe to repeat."""

    status = 503
    code = "unavailable"


class ReplayError(WaitpointError):
    """A workflow broke a rule of replay."""

    code = "replay_error"


class StepFailed(WaitpointError):
    """A step raised and has no retries left. It is the same on the first run and on replay."""

    code = "step_failed"

    def __init__(self, step: str, error_type: str, message: str) -> None:
        super().__init__(f"Step {step} failed with {error_type}: {message}")
        self.step = step
        self.error_type = error_type
        self.message = message
        self.where: list[str] = []  # the frames that the error passed through
        self.keys: list[str] = []  # the journal's failed steps, which a retry runs again


class DoNotRetry(WaitpointError):
    """Raise this in a step to fail it at once, whatever retries it has left."""

    code = "do_not_retry"
