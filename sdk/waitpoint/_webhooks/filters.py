"""CEL expressions over `event` and `header`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from waitpoint._webhooks.extras import cel_engine, require
from waitpoint.errors import InvalidInput, WaitpointError

if TYPE_CHECKING:
    import cel

MAX_LENGTH = 2_000

_TYPES = {"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"}
_BOUND_BY_MACRO = re.compile(r"\.\s*(?:all|exists|exists_one|existsOne|filter|map)\s*\(\s*(\w+)")
# The ways to name a header, then any other string, so that the inside of one is left alone.
_HEADER = re.compile(
    r"""(?<![\w.])header\s*\[\s*(['"])[\w-]+\1\s*\]"""
    r"""|(['"])[\w-]+\2\s+in\s+header(?![\w.\[])"""
    r"""|(?<![\w.])header\.(?P<dotted>[A-Za-z][\w-]*+)(?!\s*\()"""
    r"""|(?P<string>'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
)


class ExpressionFailed(WaitpointError):
    """An expression could not be evaluated on one event."""

    def __init__(self, message: str, *, missing_field: bool = False) -> None:
        super().__init__(message)
        self.missing_field = missing_field


@dataclass
class Scope:
    """One event, converted once however many expressions are tried on it."""

    event: Any
    headers: Mapping[str, str]

    @cached_property
    def _context(self) -> "cel.Context":
        context: cel.Context = cel_engine().Context(
            {"event": self.event, "header": dict(self.headers)}
        )
        return context

    def evaluate(self, expression: str) -> Any:
        try:
            return _compile(expression).execute(self._context)
        except KeyError as error:
            message = f"{expression!r} needs the field {error}, which this delivery lacks"
            raise ExpressionFailed(message, missing_field=True) from None
        except Exception as error:  # The library raises a different built-in for each fault.
            raise ExpressionFailed(f"{expression!r} failed: {str(error)[:200]}") from None

    def passes(self, expression: str) -> bool:
        result = self.evaluate(expression)
        if not isinstance(result, bool):
            kind = type(result).__name__
            raise ExpressionFailed(f"{expression!r} gave a {kind}, not true or false")
        return result


def check(expression: str, what: str) -> None:
    """Refuse an expression that could never be evaluated. `what` begins the message."""
    require("cel", what)
    if not isinstance(expression, str) or not 0 < len(expression.strip()) <= MAX_LENGTH:
        raise InvalidInput(f"{what} must be a CEL expression of 1 to {MAX_LENGTH:,} characters.")
    try:
        program = _compile(expression)
    except ValueError as error:
        problem = str(error).partition("ERROR: ")[2].partition(" expecting ")[0][:200]
        raise InvalidInput(
            f"{what} is not valid CEL: {expression!r}: {problem}. "
            "Write it like \"event.action == 'opened' && event.number > 1\"."
        ) from None
    known = {"event", "header", "optional", *_TYPES, *_BOUND_BY_MACRO.findall(expression)}
    if unknown := sorted(set(program.variables()) - known):
        raise InvalidInput(
            f"{what} uses {unknown[0]!r}, but only `event` and `header` exist: {expression!r}. "
            "Put text in quotes."
        )


@lru_cache(maxsize=512)
def _compile(expression: str) -> "cel.Program":
    program: cel.Program = cel_engine().compile(_HEADER.sub(_normal_header, expression))
    return program


def _normal_header(match: re.Match[str]) -> str:
    """Header names have no case, and CEL would read the dashes of `header.x-y` as subtraction."""
    if match["string"]:
        return match[0]
    if match["dotted"] and "-" in match["dotted"]:
        return f"header['{match['dotted'].lower()}']"
    return match[0].lower()
