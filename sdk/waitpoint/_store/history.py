"""The table's past changes and its whole contents, for mending what the stream's readers missed."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from waitpoint._core.aws import Aws, ignoring
from waitpoint._store.items import Item, decode_item, encode_item, read_change

Change: TypeAlias = tuple[Item | None, Item | None]

# A shard may give empty pages before its records, and an open one gives them for ever after.
_MAX_EMPTY_PAGES = 100


def scan(aws: Aws, table: str) -> Iterator[Item]:
    pages = aws("dynamodb").get_paginator("scan").paginate(TableName=table, ConsistentRead=True)
    return (decode_item(item) for page in pages for item in page["Items"])


def read_batch(aws: Aws, batch: dict[str, Any]) -> list[Change] | None:
    """The changes that Lambda's DDBStreamBatchInfo points at, or None once they have expired."""
    streams, last = aws("dynamodbstreams"), int(batch["endSequenceNumber"])
    changes: list[Change] = []
    with ignoring("TrimmedDataAccessException", "ResourceNotFoundException"):
        position = streams.get_shard_iterator(
            StreamArn=batch["streamArn"],
            ShardId=batch["shardId"],
            ShardIteratorType="AT_SEQUENCE_NUMBER",
            SequenceNumber=batch["startSequenceNumber"],
        )["ShardIterator"]
        empty = 0
        while position and empty < _MAX_EMPTY_PAGES:
            page = streams.get_records(ShardIterator=position)
            for record in page["Records"]:
                number = int(record["dynamodb"]["SequenceNumber"])
                if number <= last:
                    changes.append(read_change(record))
                if number >= last:
                    return changes
            empty += not page["Records"]
            position = page.get("NextShardIterator")
    return None


def as_record(change: Change) -> dict[str, Any]:
    """What `read_change` reads."""
    images = zip(("OldImage", "NewImage"), change, strict=True)
    return {"dynamodb": {name: encode_item(item) for name, item in images if item}}


def passes(value: Any, pattern: Any) -> bool:
    """Whether a record passes one of the filters that `stream_filter` makes."""
    if isinstance(pattern, list):
        return value in pattern
    return isinstance(value, dict) and all(passes(value.get(k), v) for k, v in pattern.items())
