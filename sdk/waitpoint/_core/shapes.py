"""A type as JSON Schema, so that a door with none of the user's code can check a value.

A shape is `{"schema": ..., "exact": ...}`. It is exact when the schema says all that the type
checks. If it is not, because of a validator for one, only the worker can judge a value.
"""

from functools import lru_cache, reduce
from operator import or_
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from waitpoint._core import values

Shape = dict[str, Any]

_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
DECIMAL_KEYWORDS = _BOUNDS | {
    "multiple_of": "multipleOf",
    "max_digits": "maxDigits",
    "decimal_places": "decimalPlaces",
}

# For each kind of pydantic node, the options that survive the trip through JSON Schema.
_NUMBER = "ge gt le lt multiple_of"
_EXACT = {
    kind: {"type", "ref", "metadata", *options.split()}
    for kinds, options in {
        "any none bool date time datetime timedelta uuid": "microseconds_precision",
        "int float": _NUMBER,
        "decimal": f"{_NUMBER} max_digits decimal_places",
        "str": "min_length max_length pattern",
        "list": "items_schema min_length max_length",
        "dict": "keys_schema values_schema min_length max_length",
        "literal": "expected",
        "enum": "cls members sub_type",
        "nullable": "schema",
        "default": "schema default default_factory default_factory_takes_data",
        "union": "choices",
        "model": "cls schema config root_model",
        "model-fields": "fields model_name computed_fields",
        "model-field": "schema frozen",
        "typed-dict": "cls fields config computed_fields extra_behavior",
        "typed-dict-field": "schema required",
        "dataclass": "cls schema fields config slots frozen",
        "dataclass-args": "dataclass_name fields computed_fields",
        "dataclass-field": "name schema init kw_only",
        "definitions": "schema definitions",
        "definition-ref": "schema_ref",
    }.items()
    for kind in kinds.split()
}


class _Generator(GenerateJsonSchema):
    exact = True

    def generate_inner(self, schema: Any) -> dict[str, Any]:
        used = {name for name, value in schema.items() if value is not None and value is not False}
        config = set(schema.get("config", ())) - {"title", "extra_fields_behavior"}
        odd_keys = schema.get("keys_schema", {}) not in ({}, {"type": "str"}, {"type": "any"})
        if config or odd_keys or not used <= _EXACT.get(schema["type"], set()):
            self.exact = False
        return super().generate_inner(schema)

    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        # pydantic's own is "a number or any text", whose bounds do not bind the text.
        limits = {
            keyword: str(schema[option]) if option in (*_BOUNDS, "multiple_of") else schema[option]
            for option, keyword in DECIMAL_KEYWORDS.items()
            if schema.get(option) is not None
        }
        return {"type": "string", "format": "decimal", **limits}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        self.exact = False
        return {}

    def emit_warning(self, kind: Any, detail: str) -> None:
        """A default that JSON cannot hold is simply not shown."""


def describe(annotation: Any) -> Shape:
    return _describe(values.adapter(annotation), model_name(annotation))


@lru_cache(maxsize=256)
def _describe(adapter: Any, model: str | None) -> Shape:
    generator = _Generator(by_alias=False)
    adapter.rebuild()
    schema = generator.generate(adapter.core_schema)
    return {"schema": schema, "exact": generator.exact, "model": model}


def model_name(annotation: Any) -> str | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return f"{annotation.__module__}.{annotation.__qualname__}"
    return None


def find_model(shape: Shape) -> type[BaseModel] | None:
    """The model that gave this shape, if this process has loaded it."""
    models: list[type[BaseModel]] = [BaseModel]
    for model in models:
        models.extend(reversed(model.__subclasses__()))
        if model_name(model) == shape["model"] and describe(model)["schema"] == shape["schema"]:
            return model
    return None


def annotation_of(value: Any) -> Any:
    """The type of a value. For plain dicts and lists, it is inferred from what they hold."""
    from typing_extensions import TypedDict

    if isinstance(value, dict) and value and all(isinstance(name, str) for name in value):
        fields = {name: annotation_of(each) for name, each in value.items()}
        return TypedDict("Details", fields)  # type: ignore[operator]
    if isinstance(value, list) and 0 < len(kinds := {_outline(e): e for e in value}) <= 20:
        return list[reduce(or_, map(annotation_of, kinds.values()))]  # type: ignore[misc]
    return Any if value is None else type(value)


def _outline(value: Any) -> str:
    if isinstance(value, dict):
        return repr(sorted((str(name), _outline(each)) for name, each in value.items()))
    if isinstance(value, list):
        return repr(sorted({_outline(each) for each in value}))
    return type(value).__name__
