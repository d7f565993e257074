"""The SES configuration set, whose bounces become jobs for the courier."""

from aws_cdk import Stack
from aws_cdk import aws_events as events
from aws_cdk import aws_ses as ses
from aws_cdk.aws_events_targets import SqsQueue
from constructs import Construct

from waitpoint_cdk.storage import Storage


def report_bounces(scope: Construct, name: str, storage: Storage) -> None:
    configuration = ses.CfnConfigurationSet(scope, "Mail", name=name)
    # SES publishes to the default bus only. Open and click events stay off: they rewrite links.
    bus = Stack.of(scope).format_arn(service="events", resource="event-bus/default")
    ses.CfnConfigurationSetEventDestination(
        scope,
        "MailEvents",
        configuration_set_name=configuration.ref,
        event_destination=ses.CfnConfigurationSetEventDestination.EventDestinationProperty(
            enabled=True,
            matching_event_types=["bounce"],
            event_bridge_destination={"eventBusArn": bus},
        ),
    )
    job = {
        "job": "bounced",
        "message_id": events.EventField.from_path("$.detail.mail.messageId"),
        "tags": events.EventField.from_path("$.detail.mail.tags"),
        "bounce": events.EventField.from_path("$.detail.bounce"),
    }
    events.Rule(
        scope,
        "Bounces",
        event_pattern=events.EventPattern(
            source=["aws.ses"],
            detail_type=["Email Bounced"],
            detail={"mail": {"tags": {"ses:configuration-set": [name]}}},
        ),
        targets=[
            SqsQueue(
                storage.queue,
                message=events.RuleTargetInput.from_object(job),
                dead_letter_queue=storage.dead_letters,
            )
        ],
    )
