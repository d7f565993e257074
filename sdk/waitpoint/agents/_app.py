"""The agents of an app."""

from waitpoint._approvals.app import People
from waitpoint._webhooks.app import Endpoints


class Agents(People, Endpoints):
    pass
