"""The sandbox: a whole kit in one process, with no AWS account, on a clock that can be moved."""

from typing import TYPE_CHECKING, Any

from waitpoint_local.calls import AwsError, Call, Crash

if TYPE_CHECKING:
    from waitpoint_local.sandbox import Sandbox

__all__ = ["AwsError", "Call", "Crash", "Sandbox"]


def __getattr__(name: str) -> Any:
    # pytest imports this package in every project that has it installed, and moto is slow to load.
    if name == "Sandbox":
        from waitpoint_local.sandbox import Sandbox

        return Sandbox
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
