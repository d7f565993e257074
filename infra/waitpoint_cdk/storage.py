"""What holds state: the table, the buckets, the link key and the queues."""

from aws_cdk import Duration, RemovalPolicy
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_secretsmanager as secretsmanager
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from waitpoint._layout import QUEUE_TRIGGER
from waitpoint._store import shape
from waitpoint_cdk.nag import accept

# RetainExceptOnCreate: data outlives the stack, yet a failed first deploy leaves nothing behind.
KEEP = RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE


class Storage:
    def __init__(self, scope: Construct, archive_lock: s3.ObjectLockRetention | None) -> None:
        self.table = _table(scope)
        self.bucket = _bucket(scope, "Values")
        self.archive = _bucket(scope, "Archive", versioned=True, lock=archive_lock)
        self.link_key = _link_key(scope)
        self.dead_letters = _queue(scope, "DeadLetters")
        accept(self.dead_letters, "SQS3", "This is the dead-letter queue.")
        self.queue = _queue(
            scope,
            "Jobs",
            sqs.DeadLetterQueue(
                queue=self.dead_letters, max_receive_count=QUEUE_TRIGGER.max_receives
            ),
        )


def _table(scope: Construct) -> dynamodb.Table:
    def text(name: str) -> dynamodb.Attribute:
        return dynamodb.Attribute(name=name, type=dynamodb.AttributeType.STRING)

    table = dynamodb.Table(
        scope,
        "Table",
        partition_key=text(shape.PARTITION_KEY),
        sort_key=text(shape.SORT_KEY),
        billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
        stream=dynamodb.StreamViewType[shape.STREAM_VIEW],
        time_to_live_attribute=shape.TTL,
        point_in_time_recovery_specification=dynamodb.PointInTimeRecoverySpecification(
            point_in_time_recovery_enabled=True
        ),
        removal_policy=KEEP,
    )
    for index in shape.INDEXES:
        table.add_global_secondary_index(
            index_name=index,
            partition_key=text(index),
            sort_key=dynamodb.Attribute(name=shape.ORDER, type=dynamodb.AttributeType.NUMBER),
            projection_type=dynamodb.ProjectionType.KEYS_ONLY,
        )
    return table


def _bucket(
    scope: Construct, id: str, versioned: bool = False, lock: s3.ObjectLockRetention | None = None
) -> s3.Bucket:
    bucket = s3.Bucket(
        scope,
        id,
        block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
        encryption=s3.BucketEncryption.S3_MANAGED,
        enforce_ssl=True,
        versioned=versioned,
        object_lock_default_retention=lock,
        removal_policy=KEEP,
    )
    if bucket.policy:
        # A bucket that outlives the stack should go on refusing plain HTTP.
        bucket.policy.apply_removal_policy(KEEP)
    accept(bucket, "S1", "Only the kit's roles use it; CloudTrail data events can record them.")
    return bucket


def _link_key(scope: Construct) -> secretsmanager.CfnSecret:
    key = secretsmanager.CfnSecret(
        scope,
        "LinkKey",
        description="Waitpoint derives approval links and callback URLs from this key.",
        generate_secret_string=secretsmanager.CfnSecret.GenerateSecretStringProperty(
            password_length=64, exclude_punctuation=True
        ),
    )
    key.apply_removal_policy(KEEP)
    accept(key, "SMG4", "The key never leaves the kit. It can be rotated by hand at any time.")
    return key


def _queue(scope: Construct, id: str, dead: sqs.DeadLetterQueue | None = None) -> sqs.Queue:
    return sqs.Queue(
        scope,
        id,
        encryption=sqs.QueueEncryption.SQS_MANAGED,
        enforce_ssl=True,
        retention_period=Duration.days(14),
        visibility_timeout=Duration.seconds(QUEUE_TRIGGER.visibility_seconds) if dead else None,
        dead_letter_queue=dead,
    )
