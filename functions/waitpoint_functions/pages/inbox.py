"""What waits for the person who is signed in, and what they decided."""

from itertools import islice
from typing import NamedTuple

from waitpoint._approvals import agenda, inbox, policy, views
from waitpoint._approvals.people import Directory
from waitpoint._core.clock import spell
from waitpoint._kit import Kit
from waitpoint._store import Item
from waitpoint.errors import InvalidInput
from waitpoint_functions.pages import sessions, sign_in, wording
from waitpoint_functions.pages.render import address, for_people, page
from waitpoint_functions.web import Request, Response

PAGE = 25
MAX_PAGES = 400


class Row(NamedTuple):
    id: str
    title: str
    about: str
    status: str
    standing: str


@for_people
def show(kit: Kit, request: Request) -> Response:
    session = sessions.current(kit, request)
    if session is None:
        return sign_in.prompt(kit, request, "")
    text, decided = request.query.get("page", "1"), request.query.get("show") == "decided"
    if text not in map(str, range(1, MAX_PAGES + 1)):
        raise InvalidInput(f"The page must be a number from 1 to {MAX_PAGES}.")
    number, directory = int(text), Directory.read(kit)
    names = directory.names([session.email])
    # One more than is shown says whether there is another page.
    wanted = number * PAGE + 1
    if decided:
        items = inbox.answered(kit, session.email, directory, min(wanted, 500))
    else:
        reaching = inbox.waiting(kit, session.email, directory, min(wanted, 500))
        items = (item for item in reaching if _waits_for(item, directory, names))
    found = list(islice(items, (number - 1) * PAGE, wanted))
    older = f"/inbox?{'show=decided&' if decided else ''}page={number + 1}"
    return page(
        kit,
        "inbox.html",
        rows=[_row(item, directory) for item in found[:PAGE]],
        older=len(found) > PAGE and number < MAX_PAGES and address(kit, older),
        decided=decided,
        session=session,
    )


def _waits_for(item: Item, directory: Directory, names: set[str]) -> bool:
    votes = policy.votes(item, directory)
    voted = any(not names.isdisjoint(vote["names"]) for vote in votes)
    is_split = len({vote.get("choice") for vote in votes}) > 1  # someone may have to pick again
    return (is_split or not voted) and not policy.is_barred(item, names)


def _row(item: Item, directory: Directory) -> Row:
    standing = wording.standing(item)
    if item["status"] != "pending":
        about = wording.outcome(item)
    else:
        deadline = agenda.tier_end(item)
        about = f"Due {spell(deadline)}" if deadline else "No deadline"
        if "requested_by" in item:
            about += f" · From {item['requested_by']}"
        if item["quorum"] > 1:
            votes = policy.votes(item, directory)
            standing = f"{wording.agreed(votes)} of {item['quorum']} approvals"
    return Row(item["pk"], item["title"], about, views.status(item), standing)
