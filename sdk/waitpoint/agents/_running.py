"""`run.agent`."""

from waitpoint._approvals.asking import Asking


class RunningAgents(Asking):
    pass
