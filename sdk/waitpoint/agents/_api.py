"""The client's conversations."""

from waitpoint._tokens.door import Door


class AgentClient(Door):
    pass
