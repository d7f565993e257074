"""The webhook endpoints of an app."""

from waitpoint._runs.workflows import Workflows


class Endpoints(Workflows):
    pass
