"""Structured logs and metrics. A line carries ids and names, never a link, secret or payload."""

import logging
import time
import traceback
from collections.abc import Mapping

from botocore.exceptions import ClientError

from waitpoint._core.aws import error_code

NAMESPACE = "Waitpoint"

# The Lambda entry points give this logger its format. Elsewhere it is the user's to configure.
logger = logging.getLogger("waitpoint")
logger.addHandler(logging.NullHandler())


def log(message: str, **ids: str | int | None) -> None:
    logger.info(message, extra=ids)


def measure(message: str, kit: str, metrics: Mapping[str, float], **ids: str | int | None) -> None:
    """Log a line that CloudWatch also reads as metrics, in its embedded metric format.

    `kit` is the kit's name, and the only dimension. TimeTo... is in seconds; the rest are counts.
    """
    declared = [
        {"Name": name, "Unit": "Seconds" if name.startswith("TimeTo") else "Count"}
        for name in metrics
    ]
    directive = {"Namespace": NAMESPACE, "Dimensions": [["Kit"]], "Metrics": declared}
    # Real time, even in the sandbox: CloudWatch drops a point that is far from its own clock.
    header = {"Timestamp": time.time_ns() // 1_000_000, "CloudWatchMetrics": [directive]}
    logger.info(
        message, extra={**ids, **({"Kit": kit, **metrics, "_aws": header} if metrics else {})}
    )


def fault(message: str, error: BaseException, **ids: str | int | None) -> None:
    """Log where an error came from. Its text is left out, since that may quote a payload."""
    found = {"error": type(error).__name__, "where": frames(error), **_aws_call(error)}
    logger.error(message, extra={**ids, **found})


def frames(error: BaseException) -> list[str]:
    found = traceback.extract_tb(error.__traceback__)[-12:]
    return [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in found]


def _aws_call(error: BaseException) -> dict[str, str]:
    """Which call AWS refused and its code, which is what tells a throttle from a missing grant."""
    for each in (error, error.__cause__):
        if isinstance(each, ClientError):
            return {"aws_call": each.operation_name, "aws_error": error_code(each)}
    return {}
