"""Who may call what. Every wildcard is here, with the reason that AWS leaves no other way."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from aws_cdk import ArnFormat, Stack
from aws_cdk import aws_iam as iam
from constructs import Construct

from waitpoint._core.settings import Settings
from waitpoint._kit import manifest_key
from waitpoint._store import shape
from waitpoint_cdk import checks
from waitpoint_cdk.nag import accept_wildcard
from waitpoint_cdk.storage import Storage

# By role: the permissions, from `permissions` below, that it holds.
NEEDS = {
    "api": "read list write get put key secrets start wake worker enqueue",
    "worker": "read list write get put key secrets start wake worker enqueue",
    "relay": "stream read list write get put purge start report schedule enqueue events",
    "archiver": "stream read get archive",
    "courier": "jobs read list write get put key secrets start wake mail enqueue",
    "timer": "read write get put start wake",
    "tasks": "read write get put report",
    "setup": "publish version",
    "machine": "wait worker timer",
    "scheduler": "timer dead_letter",
    "client": "read list write get put key start wake worker",
}


@dataclass(frozen=True)
class Allow:
    actions: str
    resources: list[str]
    conditions: dict[str, Any] | None = None
    wildcard: str = ""  # why a resource has one

    def statement(self) -> iam.PolicyStatement:
        return iam.PolicyStatement(
            actions=self.actions.split(), resources=self.resources, conditions=self.conditions
        )


def function_arn(scope: Construct, kit: str, function: str) -> str:
    """Built from a fixed name, since the functions and the state machine refer to each other."""
    return named_arn(scope, "lambda", "function", f"{kit}-{function}")


def named_arn(scope: Construct, service: str, kind: str, name: str) -> str:
    return Stack.of(scope).format_arn(
        service=service, resource=kind, resource_name=name, arn_format=ArnFormat.COLON_RESOURCE_NAME
    )


def attach(role: iam.Role, allows: Iterable[Allow]) -> iam.Policy:
    """A policy apart from the role's default one, so that a user's own grants are judged apart."""
    allows = list(allows)
    policy = iam.Policy(role, "Kit", statements=[each.statement() for each in allows], roles=[role])
    for allow in allows:
        for resource in allow.resources if allow.wildcard else ():
            accept_wildcard(policy, resource, allow.wildcard)
    return policy


class Access:
    def __init__(self, scope: Construct, settings: Settings, storage: Storage) -> None:
        self._permissions = _data(storage) | _services(scope, settings)

    def of(self, role: str) -> list[Allow]:
        return [allow for need in NEEDS[role].split() for allow in self._permissions[need]]


def _data(storage: Storage) -> dict[str, list[Allow]]:
    table, objects = storage.table.table_arn, [storage.bucket.arn_for_objects("*")]
    manifest = {"dynamodb:LeadingKeys": [manifest_key("*")[0]]}
    by_content = "Objects are named as they are written."
    return {
        "read": [Allow("dynamodb:GetItem dynamodb:BatchGetItem dynamodb:Query", [table])],
        "list": [Allow("dynamodb:Query", [f"{table}/index/{name}" for name in shape.INDEXES])],
        # Only a deploy may change who is in a group, or which code new runs start on.
        "write": [
            Allow(
                "dynamodb:PutItem dynamodb:UpdateItem dynamodb:DeleteItem dynamodb:BatchWriteItem",
                [table],
                {"ForAllValues:StringNotLike": manifest},
            )
        ],
        "publish": [Allow("dynamodb:PutItem", [table], {"ForAllValues:StringLike": manifest})],
        "wait": [Allow("dynamodb:UpdateItem", [table], {"ForAllValues:StringNotLike": manifest})],
        "stream": [
            Allow(
                "dynamodb:DescribeStream dynamodb:GetRecords dynamodb:GetShardIterator",
                [str(storage.table.table_stream_arn)],
            ),
            Allow("dynamodb:ListStreams", ["*"], wildcard="ListStreams takes no resource."),
        ],
        "get": [Allow("s3:GetObject", objects, wildcard=by_content)],
        "put": [Allow("s3:PutObject", objects, wildcard=by_content)],
        "purge": [
            Allow("s3:ListBucket", [storage.bucket.bucket_arn]),
            Allow("s3:DeleteObject", objects, wildcard=by_content),
        ],
        "archive": [
            Allow("s3:PutObject", [storage.archive.arn_for_objects("*")], wildcard=by_content)
        ],
        "key": [Allow("secretsmanager:GetSecretValue", [storage.link_key.attr_id])],
        "enqueue": [Allow("sqs:SendMessage", [storage.queue.queue_arn])],
        "jobs": [
            Allow(
                "sqs:ReceiveMessage sqs:DeleteMessage sqs:ChangeMessageVisibility "
                "sqs:GetQueueAttributes",
                [storage.queue.queue_arn],
            )
        ],
        "dead_letter": [Allow("sqs:SendMessage", [storage.dead_letters.queue_arn])],
    }


def _services(scope: Construct, settings: Settings) -> dict[str, list[Allow]]:
    def arn(service: str, resource: str) -> list[str]:
        return [Stack.of(scope).format_arn(service=service, resource=resource)]

    by_token = "Task callbacks take no resource: the task token is what authorises them."
    mail = []
    if settings.sender:
        # SES checks a raw message against both actions.
        send = "ses:SendEmail ses:SendRawEmail"
        sender = {"StringEquals": {"ses:FromAddress": checks.mailbox(settings.sender, "sender")}}
        why = "The identity may be the address or any domain above it, and in SES's sandbox each "
        why += "recipient is checked too. The condition fixes the sender."
        mail = [
            Allow(send, arn("ses", "identity/*"), sender, why),
            Allow(send, arn("ses", f"configuration-set/{settings.mail_configuration_set}")),
        ]
    return {
        "mail": mail,
        "secrets": [
            Allow(
                "ssm:GetParameter",
                arn("ssm", f"parameter{settings.secrets_path}*"),
                wildcard="The kit's secrets are named, under its own path, after the deploy.",
            )
        ],
        "start": [Allow("states:StartExecution", [settings.machine])],
        "wake": [Allow("states:SendTaskSuccess", ["*"], wildcard=by_token)],
        "report": [
            Allow(
                "states:SendTaskSuccess states:SendTaskFailure states:SendTaskHeartbeat",
                ["*"],
                wildcard=by_token,
            )
        ],
        "worker": [
            Allow(
                "lambda:InvokeFunction",
                [f"{function_arn(scope, settings.name, 'worker')}:*"],
                wildcard="A waiting run resumes on the version that it started on.",
            )
        ],
        "version": [Allow("lambda:PublishVersion", [function_arn(scope, settings.name, "worker")])],
        "timer": [Allow("lambda:InvokeFunction", [str(settings.timer_function)])],
        "schedule": [
            Allow(
                "scheduler:CreateSchedule scheduler:DeleteSchedule",
                arn("scheduler", f"schedule/{settings.schedule_group}/*"),
                wildcard="There is a schedule for each deadline, in the kit's own group.",
            ),
            Allow(
                "iam:PassRole",
                [str(settings.timer_role)],
                {"StringEquals": {"iam:PassedToService": "scheduler.amazonaws.com"}},
            ),
        ],
        "events": [Allow("events:PutEvents", arn("events", f"event-bus/{settings.bus}"))],
    }


def tracing(machine: bool = False) -> Allow:
    actions = "xray:PutTraceSegments xray:PutTelemetryRecords"
    sampling = " xray:GetSamplingRules xray:GetSamplingTargets" if machine else ""
    return Allow(actions + sampling, ["*"], wildcard="X-Ray takes no resource.")
