"""The state machines, as ASL files that the construct and the sandbox both load."""

from importlib.resources import files


def definition(name: str = "run") -> str:
    """ASL text. Its placeholders are ${Partition}, ${Table} and ${Timer}, a function's ARN."""
    return files(__name__).joinpath(f"{name}.asl.json").read_text("utf-8")
