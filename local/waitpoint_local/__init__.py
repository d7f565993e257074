"""The sandbox: a whole kit in one process, with no AWS account, on a clock that can be moved."""

from typing import TYPE_CHECKING

from waitpoint._core.loading import exports
from waitpoint_local.calls import AwsError, Call, Crash

if TYPE_CHECKING:
    from waitpoint_local.sandbox import Sandbox

__all__ = ["AwsError", "Call", "Crash", "Sandbox"]


# pytest imports this package in every project that has it installed, and moto is slow to load.
if not TYPE_CHECKING:
    __getattr__, __dir__ = exports(__name__, {"sandbox": "Sandbox"})
