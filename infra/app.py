"""Deploys the refund example: `cdk deploy -c sender=approvals@example.com`."""

from pathlib import Path

from aws_cdk import App, Stack
from aws_cdk.aws_lambda import Architecture

from waitpoint_cdk import Waitpoint

app = App()
on_x86 = app.node.try_get_context("architecture") == "x86_64"
Waitpoint(
    Stack(app, "WaitpointExample"),
    "Kit",
    source=Path(__file__).parents[1] / "examples/refund",
    app="app:app",
    sender=app.node.try_get_context("sender"),
    architecture=Architecture.X86_64 if on_x86 else Architecture.ARM_64,
)
app.synth()
