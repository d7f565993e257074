"""The channels of an app."""

from waitpoint.agents._app import Agents


class Channels(Agents):
    pass
