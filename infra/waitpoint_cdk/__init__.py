"""The CDK constructs."""

from waitpoint_cdk.kit import Waitpoint
from waitpoint_cdk.task import WaitForApproval

__all__ = ["WaitForApproval", "Waitpoint"]
