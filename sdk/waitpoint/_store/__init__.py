"""The table and the bucket. Nothing outside this package knows DynamoDB."""

from waitpoint._store.blobs import Blobs, Packed
from waitpoint._store.conditions import ABSENT, Above, Below, Fewer, OneOf
from waitpoint._store.items import FORMAT, Item, Key, key_of, listing, read_change
from waitpoint._store.table import Table, Written

__all__ = [
    "ABSENT",
    "FORMAT",
    "Above",
    "Below",
    "Blobs",
    "Fewer",
    "Item",
    "Key",
    "OneOf",
    "Packed",
    "Table",
    "Written",
    "key_of",
    "listing",
    "read_change",
]
