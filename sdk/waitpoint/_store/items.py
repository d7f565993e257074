"""Items as plain Python values, to and from DynamoDB's typed JSON.

boto3's own converters turn every number into a Decimal and would be most of a long replay.
"""

from typing import Any, TypeAlias
from zlib import crc32

from waitpoint._store.shape import SHARDS

Item: TypeAlias = dict[str, Any]
Key: TypeAlias = tuple[str, str]

# Stored as `v` on every item. Formats only grow, and writers keep the fields they do not know.
FORMAT = 1


def key_of(item: Item) -> Key:
    return item["pk"], item["sk"]


def listing(name: str, item_id: str, *, is_open: bool = False) -> Item:
    """The fields that put an item, which also needs `created`, in the list of that name."""
    shard = f"{name}#{crc32(item_id.encode()) % SHARDS}"
    return {"listed": shard, "open": shard} if is_open else {"listed": shard}


def read_change(record: dict[str, Any]) -> tuple[Item | None, Item | None]:
    """The item before and after one stream record."""
    old, new = (record["dynamodb"].get(image) for image in ("OldImage", "NewImage"))
    return decode_item(old) if old else None, decode_item(new) if new else None


def encode_item(item: Item) -> dict[str, Any]:
    return {name: encode(value) for name, value in item.items()}


def decode_item(item: dict[str, Any]) -> Item:
    return {name: value["S"] if "S" in value else decode(value) for name, value in item.items()}


def encode(value: Any) -> dict[str, Any]:
    match value:
        case str():
            return {"S": value}
        case bool():
            return {"BOOL": value}
        case int():
            return {"N": str(value)}
        case None:
            return {"NULL": True}
        case dict():
            return {"M": encode_item(value)}
        case list() | tuple():
            return {"L": [encode(each) for each in value]}
        case set():
            return {"SS": sorted(value)}
    raise TypeError(f"An item cannot hold a {type(value).__name__}; store it as JSON text.")


def decode(value: dict[str, Any]) -> Any:
    ((tag, inner),) = value.items()
    if tag == "N":
        return int(inner)
    if tag == "M":
        return decode_item(inner)
    if tag == "L":
        return [decode(each) for each in inner]
    if tag == "SS":
        return set(inner)
    return None if tag == "NULL" else inner
