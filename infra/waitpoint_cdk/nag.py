"""Reasons for the cdk-nag findings that the kit accepts. They cover the kit's resources alone."""

from typing import Any

from aws_cdk import Acknowledgment, Stack, Validations
from constructs import IConstruct


def accept(scope: IConstruct, rule: str, reason: str) -> None:
    Validations.of(scope).acknowledge(Acknowledgment(id=f"AwsSolutions-{rule}", reason=reason))


def accept_wildcard(scope: IConstruct, resource: str, reason: str) -> None:
    accept(scope, f"IAM5[Resource::{_spell(Stack.of(scope).resolve(resource))}]", reason)


def _spell(value: Any) -> str:
    """A template value as cdk-nag names it in a finding."""
    match value:
        case {"Fn::Join": [between, parts]}:
            return str(between).join(map(_spell, parts))
        case {"Fn::GetAtt": [resource, attribute]}:
            return f"<{resource}.{attribute}>"
        case {"Ref": name}:
            return f"<{name}>"
    return str(value)
