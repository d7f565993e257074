"""SES and EventBridge: what the kit sends is kept for the test to read, and goes nowhere."""

import base64
import email
import email.policy
import json
import uuid
from email.message import EmailMessage
from email.utils import parseaddr
from typing import Any

from waitpoint_local.calls import AwsError, Call
from waitpoint_local.dispatcher import Operations
from waitpoint_local.engine import Engine


class Mailbox(Operations):
    """An account with production access, in which the kit's sender is verified."""

    def __init__(self, engine: Engine, sender: str | None) -> None:
        self.engine = engine
        self.mail = [_parse(raw) for raw in engine.state.read("mail").values()]
        self._identities = [parseaddr(sender)[1]] if sender else []

    def do_get_account(self, call: Call) -> Any:
        return {"ProductionAccessEnabled": True, "SendingEnabled": True}

    def do_list_email_identities(self, call: Call) -> Any:
        verified = {"SendingEnabled": True, "VerificationStatus": "SUCCESS"}
        return {"EmailIdentities": [{"IdentityName": n, **verified} for n in self._identities]}

    def do_send_email(self, call: Call) -> Any:
        if "Raw" not in call.params["Content"]:
            raise AwsError("BadRequestException", 400, "The sandbox takes Raw content only.")
        raw, message_id = call.params["Content"]["Raw"]["Data"], str(uuid.uuid4())
        self.mail.append(_parse(raw))
        self.engine.state.write("mail", message_id, raw)
        return {"MessageId": message_id}


class Bus(Operations):
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.events: list[dict[str, Any]] = list(engine.state.read("events").values())

    def do_put_events(self, call: Call) -> Any:
        entries = call.params["Entries"]
        if len(entries) > 10 or len(call.body) > 1024 * 1024:
            raise AwsError("ValidationException", 400, "At most 10 entries and 1 MB.")
        ids = [str(uuid.uuid4()) for _ in entries]
        for event_id, entry in zip(ids, entries, strict=True):
            self.events.append(entry | {"Detail": json.loads(entry["Detail"])})
            self.engine.state.write("events", event_id, self.events[-1])
        return {"FailedEntryCount": 0, "Entries": [{"EventId": each} for each in ids]}


def _parse(raw: str) -> EmailMessage:
    return email.message_from_bytes(base64.b64decode(raw), policy=email.policy.default)
