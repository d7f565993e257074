"""What every Lambda entry point does first."""

import logging
from collections.abc import Callable
from typing import Any, Protocol

from waitpoint._kit import Kit, current


class Context(Protocol):
    def get_remaining_time_in_millis(self) -> int: ...


Event = dict[str, Any]


def entry(handle: Callable[[Kit, Event, Context], Any]) -> Callable[[Event, Context], Any]:
    """The Lambda handler for a function. The sandbox calls `handle` with a kit of its own."""

    def handler(event: Event, context: Context) -> Any:
        from aws_lambda_powertools import Logger

        # This formats the SDK's logger, which has the same name.
        logger = Logger(service="waitpoint", logger_handler=None)
        logging.getLogger("waitpoint").propagate = False
        logger.append_keys(request=getattr(context, "aws_request_id", None))
        return handle(current(), event, context)

    return handler
