"""What a user and an approver do, shared by the measures."""

import re
from typing import Any

from subject.app import APPROVER

from waitpoint_local import Sandbox

SMALL = {"order": "A1", "amount": "20.00"}


def payload(size: int) -> dict[str, str]:
    """An object of about that many bytes of JSON, in fields of 100."""
    return {f"field_{number:05d}": "x" * 83 for number in range(size // 100)}


def ok(response: Any) -> Any:
    if response.status_code >= 300:
        raise RuntimeError(f"The API answered {response.status_code}: {response.text[:500]}")
    return response


def approve_by_api(box: Sandbox, approval: str) -> None:
    answer = {"decision": "approve", "by": APPROVER}
    ok(box.request("POST", f"/v1/approvals/{approval}/decide", json=answer, signed=True))


def click(box: Sandbox, link: str) -> None:
    ok(box.request("POST", link, data={"decision": "approve"}))


def mailed_link(box: Sandbox) -> str:
    text = box.mail[-1].get_body(("plain",)).get_content()  # type: ignore[union-attr]
    return str(re.findall(r"http\S+/a/\S+", text)[0])


def awaited(box: Sandbox, run: str) -> str:
    box.settle()
    return box.client.runs.get(run).waiting_on[0]


def result(box: Sandbox, run: str) -> Any:
    box.settle()
    found = box.client.runs.get(run)
    if not found.result:
        raise RuntimeError(f"The run is {found.status}, and was not approved: {found.error}")
    return found.result
