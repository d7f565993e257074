"""The workflows of an app."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from waitpoint._core import ids
from waitpoint._runs.options import annotation
from waitpoint.errors import InvalidInput

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Workflow:
    name: str
    fn: Callable[[Any, Any], Any]

    # Resolved late, since an annotation may name a class further down the module.
    @cached_property
    def takes(self) -> Any:
        return annotation(self.fn, list(inspect.signature(self.fn).parameters)[1])

    @cached_property
    def returns(self) -> Any:
        return annotation(self.fn, "return")


class Workflows:
    """The base of `App`. Each feature extends it, and adds its section to the manifest."""

    def __init__(self, name: str) -> None:
        self.name = ids.name(name, "The app's name")
        self.workflows: dict[str, Workflow] = {}

    def workflow(self, fn: F, /) -> F:
        """Declare a workflow: a function of its `Run` and one input, known by its own name."""
        self._add_workflow(ids.name(getattr(fn, "__name__", fn), "A workflow's name"), fn)
        return fn

    def manifest(self) -> dict[str, Any]:
        """What the functions that have none of the app's code need to know, as JSON."""
        from waitpoint._core import shapes, values

        for workflow in self.workflows.values():
            values.adapter(workflow.returns)
        inputs = {name: shapes.describe(each.takes) for name, each in self.workflows.items()}
        return {"runs": {"workflows": inputs}, "extras": []}

    def _add_workflow(self, name: str, fn: Callable[..., Any]) -> None:
        if name in self.workflows:
            raise InvalidInput(f"The app has two workflows named {name!r}. Rename one.")
        if inspect.iscoroutinefunction(fn) or inspect.isgeneratorfunction(fn):
            raise InvalidInput(
                f"Workflow {name} must be a plain `def`. Its steps may be `async def`."
            )
        try:
            inspect.signature(fn).bind("run", "input")
        except TypeError:
            raise InvalidInput(f"Workflow {name} must take its Run and one input.") from None
        self.workflows[name] = Workflow(name, fn)
