"""Alarms, the dashboard and saved queries."""

from collections.abc import Mapping
from typing import Any

from aws_cdk import Duration, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk import aws_sns as sns
from aws_cdk.aws_cloudwatch_actions import SnsAction
from constructs import Construct

from waitpoint_cdk.api import Api
from waitpoint_cdk.storage import Storage

_PERIOD = Duration.minutes(5)
_MINUTE = 60_000  # IteratorAge is in milliseconds

_LINES = "fields @timestamp, level, message, run, token, approval, delivery, error"
_QUERIES = {
    "Errors": f'{_LINES}, where.0 | filter level = "ERROR" | sort @timestamp desc',
    "Errors by kind": 'filter level = "ERROR" | stats count(*) as lines by message, error '
    "| sort lines desc",
    "One run, approval or delivery": f'{_LINES} | filter @message like "PASTE_AN_ID" '
    "| sort @timestamp asc",
    "Time and memory": 'filter @type = "REPORT" | stats count(*) as calls, pct(@duration, 99) '
    "as p99, max(@initDuration) as cold, max(@maxMemoryUsed) / 1000000 as megabytes by @log",
}


class Monitoring(Construct):
    def __init__(
        self,
        scope: Construct,
        name: str,
        storage: Storage,
        api: Api,
        functions: Mapping[str, lambda_.Function],
        topic: sns.ITopic | None,
    ) -> None:
        super().__init__(scope, "Monitoring")
        self._name, self._storage, self._api, self._functions = name, storage, api, functions
        self.topic = topic or self._topic()
        watched = {
            "dead-letters": (self._dead_letters(), 0, "Work was given up on."),
            "stream-lag": (self._lag("relay"), 5 * _MINUTE, "Mail and timers are running late."),
            "archive-lag": (self._lag("archiver"), 60 * _MINUTE, "The archive is falling behind."),
            "failed-runs": (self._own("FailedRuns"), 0, "A run failed."),
            "api-errors": (self._http("5xx"), 0, "The HTTP API answered with a server error."),
            "bounced-mail": (self._own("BouncedMail"), 0, "An approver's mail bounced."),
        }
        self.alarms = {key: self._alarm(key, *alarm) for key, alarm in watched.items()}

    def add_dashboard(self) -> None:
        def graph(title: str, *metrics: cloudwatch.IMetric) -> cloudwatch.GraphWidget:
            return cloudwatch.GraphWidget(title=title, left=[*metrics], width=8)

        def each_function(metric: str, statistic: str = "Sum") -> list[cloudwatch.Metric]:
            return [
                function.metric(metric, label=name, statistic=statistic, period=_PERIOD)
                for name, function in self._functions.items()
            ]

        def spread(metric: str) -> list[cloudwatch.Metric]:
            return [self._own(metric, statistic=each, label=each) for each in ("p50", "p95")]

        outcomes = ("Requested", "Approved", "Rejected", "TimedOut")
        trouble = (
            "FailedRuns",
            "FailedNotifications",
            "BouncedMail",
            "RejectedWebhooks",
            "Refused",
        )
        alarms = [*self.alarms.values()]
        waiting = self._storage.queue.metric_approximate_age_of_oldest_message(period=_PERIOD)
        cloudwatch.Dashboard(
            self,
            "Dashboard",
            # Dashboards are global, and the same stack may be in several Regions.
            dashboard_name=f"{self._name}-{Stack.of(self).region}",
            widgets=[
                [cloudwatch.AlarmStatusWidget(title="Alarms", alarms=alarms, width=24, height=3)],
                [
                    graph("Approvals", *map(self._own, outcomes)),
                    graph("Time to decide", *spread("TimeToDecide")),
                    graph("Time to resume", *spread("TimeToResume")),
                ],
                [
                    graph("Failures and refusals", *map(self._own, trouble)),
                    graph("HTTP API", *map(self._http, ("Count", "4xx", "5xx"))),
                    graph("Stream lag", self._lag("relay"), self._lag("archiver")),
                ],
                [
                    graph("Function errors", *each_function("Errors")),
                    graph("Throttles", *each_function("Throttles")),
                    graph("Oldest job and dead letters", waiting, self._dead_letters()),
                ],
            ],
        )

    def add_queries(self) -> None:
        groups = [function.log_group.log_group_name for function in self._functions.values()]
        for title, query in _QUERIES.items():
            name = f"{self._name}/{title}"
            logs.CfnQueryDefinition(
                self, title, name=name, query_string=query, log_group_names=groups
            )

    def _topic(self) -> sns.Topic:
        topic = sns.Topic(self, "Alarms", enforce_ssl=True)
        # Any policy replaces the default one, which is what would have let CloudWatch in.
        topic.add_to_resource_policy(
            iam.PolicyStatement(
                principals=[iam.ServicePrincipal("cloudwatch.amazonaws.com")],
                actions=["sns:Publish"],
                resources=[topic.topic_arn],
                conditions={"StringEquals": {"aws:SourceAccount": Stack.of(self).account}},
            )
        )
        return topic

    def _alarm(
        self, key: str, metric: cloudwatch.Metric, threshold: int, meaning: str
    ) -> cloudwatch.Alarm:
        id = key.title().replace("-", "")
        alarm = metric.create_alarm(
            self,
            id,
            alarm_name=f"{self._name}-{id}",
            alarm_description=f"{meaning} See Waitpoint's docs/operations.md#{key}.",
            threshold=threshold,
            comparison_operator=cloudwatch.ComparisonOperator.GREATER_THAN_THRESHOLD,
            evaluation_periods=1,
            treat_missing_data=cloudwatch.TreatMissingData.NOT_BREACHING,
        )
        alarm.add_alarm_action(SnsAction(self.topic))
        return alarm

    def _own(self, metric: str, **options: Any) -> cloudwatch.Metric:
        return self._metric("Waitpoint", metric, {"Kit": self._name}, **options)

    def _http(self, metric: str) -> cloudwatch.Metric:
        return self._metric("AWS/ApiGateway", metric, {"ApiId": self._api.http.api_id})

    def _lag(self, function: str) -> cloudwatch.Metric:
        return self._functions[function].metric("IteratorAge", statistic="Maximum", period=_PERIOD)

    def _dead_letters(self) -> cloudwatch.Metric:
        queue = self._storage.dead_letters
        return queue.metric_approximate_number_of_messages_visible(period=_PERIOD)

    @staticmethod
    def _metric(
        namespace: str, name: str, dimensions: dict[str, str], **options: Any
    ) -> cloudwatch.Metric:
        options = {"statistic": "Sum", "period": _PERIOD, **options}
        return cloudwatch.Metric(
            namespace=namespace, metric_name=name, dimensions_map=dimensions, **options
        )
