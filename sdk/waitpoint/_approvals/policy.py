"""Who may answer. Every door comes through here."""

from dataclasses import dataclass, field
from itertools import pairwise

from waitpoint._approvals import addresses
from waitpoint._approvals.people import Directory
from waitpoint._core.clock import spell
from waitpoint._store import Item
from waitpoint.errors import InvalidInput, NotAllowed


@dataclass(frozen=True)
class Answerer:
    """A person, as a door has established them. All addresses are in their normal spelling."""

    by: str
    via: str  # link, inbox, sdk, api, cli, chat, or a channel's id
    aliases: list[str] = field(default_factory=list)  # more of their own, such as a Slack email
    memberships: list[str] = field(default_factory=list)  # role:lead, slack:C456
    identity: str | None = None  # the AWS identity that vouches for them

    def names(self, directory: Directory) -> set[str]:
        return directory.names([self.by, *self.aliases])


def standing(item: Item, directory: Directory, who: Answerer) -> list[str]:
    """The addresses in `to` that reach this person. Empty for an outsider."""
    reach = directory.reach([who.by, *who.aliases, *who.memberships])
    return [address for address in item["to"] if address in reach]


def check(item: Item, directory: Directory, who: Answerer, action: str = "approve") -> list[str]:
    """Raise NotAllowed unless this person may give this answer. Gives their `standing`."""
    through = standing(item, directory, who)
    if not through:
        _check_not_replaced(item, directory, who)
        raise NotAllowed(
            f"{who.by} is not among the people who may answer this request now.", "outsider"
        )
    if item.get("sign_in") and who.via == "link":
        raise NotAllowed("This request needs a sign-in. A link alone cannot answer it.", "sign_in")
    if action == "approve" and is_barred(item, who.names(directory)):
        raise NotAllowed(f"{who.by} made this request, and so cannot approve it.", "requester")
    return through


def _check_not_replaced(item: Item, directory: Directory, who: Answerer) -> None:
    """Tell someone who was asked earlier when their turn ended."""
    turns = [entry for entry in item["log"] if "to" in entry]
    for theirs, following in reversed(list(pairwise(turns))):
        if standing(theirs, directory, who):
            raise NotAllowed(
                f"{who.by} was asked, but this passed to others on {spell(following['at'])}.",
                "reassigned",
            )


def is_barred(item: Item, names: set[str]) -> bool:
    return item.get("requested_by") in names and not item.get("allow_self_approval")


def votes(item: Item, directory: Directory | None = None) -> list[Item]:
    """The votes that count: each person's latest on this version, if they were asked since."""
    counted: list[tuple[set[str], Item]] = []
    for entry in item["log"]:
        if entry["event"] == "voted" and entry["version"] == item["version"]:
            names = directory.names(entry["names"]) if directory else set(entry["names"])
            counted = [(them, vote) for them, vote in counted if them.isdisjoint(names)]
            counted.append((names, entry))
        elif entry["event"] == "reassigned":
            asked = set(entry["to"])
            counted = [(them, v) for them, v in counted if asked & {*v["through"], *them}]
    return [vote for _, vote in counted]


def check_satisfiable(item: Item, to: list[str], directory: Directory) -> None:
    """Refuse a policy that nobody could meet."""
    for address in to:
        if address.startswith("group:") and address not in directory.groups:
            known = ", ".join(directory.groups) or "none"
            raise InvalidInput(f"{address} is not in App(groups=...). The groups are: {known}.")
    found = directory.expand(to)
    if not all(map(addresses.is_person, found)):
        return  # nobody can count the members of a role or a channel in advance
    able = [a for a in directory.distinct(found) if not is_barred(item, directory.names([a]))]
    if len(able) < item["quorum"]:
        barred = len(able) < len(directory.distinct(found))
        raise InvalidInput(
            f"This request needs {item['quorum']} to approve, but only {len(able)} of "
            f"{', '.join(to)} could"
            + (", since the requester cannot. Set allow_self_approval=True, or" if barred else ":")
            + " name more people."
        )


def recipients(
    item: Item, directory: Directory, schemes: tuple[str, ...] = ("email",)
) -> list[str]:
    """One address of each person who is asked and has yet to vote."""
    voted = directory.names(name for vote in votes(item) for name in vote["names"])
    found = [each for each in directory.expand(item["to"]) if addresses.scheme(each) in schemes]
    return [
        address
        for address in directory.distinct(found)
        if address not in voted and not is_barred(item, directory.names([address]))
    ]
