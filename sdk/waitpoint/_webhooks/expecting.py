"""`run.expect`."""

from waitpoint._runs.stepping import Stepping


class Expecting(Stepping):
    pass
