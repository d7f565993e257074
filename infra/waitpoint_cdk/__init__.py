"""The CDK constructs."""

from waitpoint_cdk.kit import Waitpoint

__all__ = ["Waitpoint"]
