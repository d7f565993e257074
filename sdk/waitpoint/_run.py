"""`Run`: the layers of what a workflow can do, put together."""

from waitpoint._webhooks.expecting import Expecting
from waitpoint.agents._running import RunningAgents


class Run(RunningAgents, Expecting):
    """One run of a workflow. The workflow is replayed after each wait, so effects go in steps."""
