"""The table's shape, for the construct and the sandbox alike."""

from typing import Any

PARTITION_KEY = "pk"
SORT_KEY = "sk"
TTL = "expires"  # epoch seconds
STREAM_VIEW = "NEW_AND_OLD_IMAGES"

# Each index is named after its partition key (text), is sorted by ORDER (a number) and holds
# keys only. An item is in `listed` for good, and in `open` until it ends.
INDEXES = ("listed", "open")
ORDER = "created"

# One index key takes 1,000 writes a second, so each kind is spread over several.
SHARDS = 4


def create_table_request(name: str) -> dict[str, Any]:
    def keys(partition: str, sort: str) -> list[dict[str, str]]:
        return [
            {"AttributeName": partition, "KeyType": "HASH"},
            {"AttributeName": sort, "KeyType": "RANGE"},
        ]

    types = dict.fromkeys((PARTITION_KEY, SORT_KEY, *INDEXES), "S") | {ORDER: "N"}
    return {
        "TableName": name,
        "BillingMode": "PAY_PER_REQUEST",
        "KeySchema": keys(PARTITION_KEY, SORT_KEY),
        "AttributeDefinitions": [
            {"AttributeName": n, "AttributeType": t} for n, t in types.items()
        ],
        "GlobalSecondaryIndexes": [
            {
                "IndexName": index,
                "KeySchema": keys(index, ORDER),
                "Projection": {"ProjectionType": "KEYS_ONLY"},
            }
            for index in INDEXES
        ],
        "StreamSpecification": {"StreamEnabled": True, "StreamViewType": STREAM_VIEW},
    }


def stream_filter(image: str, kinds: list[str]) -> dict[str, Any]:
    """The event filter that passes records whose new or old image is of one of these kinds."""
    return {"dynamodb": {image: {"kind": {"S": kinds}}}}
