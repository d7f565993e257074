"""Telling someone why what they did was not taken. It is a job, so a fault repeats nothing else."""

from waitpoint._core import telemetry
from waitpoint._kit import Kit
from waitpoint._store import Item
from waitpoint._tokens import lifecycle
from waitpoint.channels import _outbox
from waitpoint.channels._card import Card
from waitpoint.channels._errors import is_final, reason_of


def tell(
    kit: Kit, channel: str, place: str, user: str, text: str, approval: str | None = None
) -> None:
    said = {"place": place, "user": user, "text": text[:2000], "approval": approval}
    kit.enqueue(_outbox.job("tell", channel=channel, **said))


def run(kit: Kit, job: Item) -> None:
    channel, card = kit.app.channels.get(job["channel"]), None
    if job["approval"]:
        card = Card.of(kit, lifecycle.fresh(kit, lifecycle.load(kit, job["approval"])), job["id"])
    try:
        if channel:
            channel.tell(job["place"], job["user"], job["text"], card)
    except Exception as error:
        if not is_final(error):
            raise
        telemetry.log("private message refused", channel=job["channel"], reason=reason_of(error))
