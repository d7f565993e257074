"""How a channel reports a call that failed."""

from waitpoint.errors import Unavailable, WaitpointError


class ChannelRefused(WaitpointError):
    """The other side will refuse this however often it is tried. `reason` is its word for why."""

    code = "channel_refused"

    def __init__(self, message: str, reason: str = "refused") -> None:
        super().__init__(message)
        self.reason = reason


class RateLimited(Unavailable):
    """The call had no effect, and may be made again after this many seconds."""

    code = "rate_limited"

    def __init__(self, retry_after: int) -> None:
        super().__init__(f"The channel is rate limited. Try again in {retry_after} s.")
        self.retry_after = max(1, retry_after)


def is_final(error: Exception) -> bool:
    """Whether trying again is of no use."""
    return isinstance(error, WaitpointError) and not isinstance(error, Unavailable)


def reason_of(error: Exception) -> str:
    if isinstance(error, ChannelRefused):
        return error.reason
    return error.code if isinstance(error, WaitpointError) else type(error).__name__
