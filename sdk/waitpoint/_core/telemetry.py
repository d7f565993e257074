"""Structured logs. A line carries ids and names, never a link, a secret or a payload."""

import logging
import traceback

# The Lambda entry points give this logger its format. Elsewhere it is the user's to configure.
logger = logging.getLogger("waitpoint")
logger.addHandler(logging.NullHandler())


def log(message: str, **ids: str | int | None) -> None:
    logger.info(message, extra=ids)


def fault(message: str, error: BaseException, **ids: str | int | None) -> None:
    """Log where an error came from. Its text is left out, since that may quote a payload."""
    logger.error(message, extra={**ids, "error": type(error).__name__, "where": frames(error)})


def frames(error: BaseException) -> list[str]:
    found = traceback.extract_tb(error.__traceback__)[-12:]
    return [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in found]
