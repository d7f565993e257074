"""Text of any size for an item: small text stays in it, large text goes to S3."""

from hashlib import sha256
from typing import TypeAlias

from waitpoint._core.aws import Aws
from waitpoint._store.items import Key
from waitpoint._store.table import Table

Packed: TypeAlias = str | dict[str, str]

# One S3 write costs as much as 8 KB of table writes, but a read from S3 is one more round trip.
INLINE_BYTES = 16 * 1024


class Blobs:
    def __init__(self, aws: Aws, bucket: str, table: Table) -> None:
        self._aws = aws
        self._bucket = bucket
        self._table = table

    def pack(self, owner: str, text: str, inline: int = INLINE_BYTES) -> Packed:
        """Objects are named by their content, so a loser of a race cannot overwrite a winner's."""
        data = text.encode()
        if len(data) <= inline:
            return text
        key = f"{owner}/{sha256(data).hexdigest()}"
        if mark := _mark(owner):
            self._table.put({"pk": mark[0], "sk": mark[1]})
        self._aws("s3").put_object(Bucket=self._bucket, Key=key, Body=data)
        return {"s3": key}

    def unpack(self, packed: Packed) -> str:
        if isinstance(packed, str):
            return packed
        reply = self._aws("s3").get_object(Bucket=self._bucket, Key=packed["s3"])
        data: bytes = reply["Body"].read()
        return data.decode()

    def delete_all(self, owner: str) -> None:
        if (mark := _mark(owner)) and not self._table.get(mark):
            return
        s3 = self._aws("s3")
        pages = s3.get_paginator("list_objects_v2").paginate(
            Bucket=self._bucket, Prefix=f"{owner}/"
        )
        for page in pages:
            if keys := [{"Key": found["Key"]} for found in page.get("Contents", [])]:
                s3.delete_objects(Bucket=self._bucket, Delete={"Objects": keys})
        if mark:
            self._table.delete(mark)


def _mark(owner: str) -> Key | None:
    """Written before an owner's objects. Most have none, and listing them costs 40 reads.

    An owner with a slash may be deleted through its parent, so it has no mark and is always listed.
    """
    return None if "/" in owner else (f"blobs#{owner}", "blobs")
