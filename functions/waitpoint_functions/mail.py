"""The courier's mail: requests, reminders and sign-in links, through SES."""

from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime, formataddr, parseaddr
from typing import Any

from botocore.exceptions import ClientError

from waitpoint._approvals import deciding, display, inbox, links, policy, views
from waitpoint._approvals.people import Directory
from waitpoint._core import telemetry
from waitpoint._core.aws import error_code
from waitpoint._core.clock import spell, to_datetime, to_micros
from waitpoint._kit import Kit
from waitpoint._store import Item
from waitpoint._tokens import lifecycle, notes
from waitpoint_functions.pages import sign_in, wording
from waitpoint_functions.pages.render import brand_name, render

# Gmail cuts a message short at about 100 KB. Details are mailed whole or not at all.
MAX_HTML = 80_000

# Trying again would get the same answer.
_PERMANENT = {
    "AccountSuspendedException",
    "BadRequestException",
    "MailFromDomainNotVerifiedException",
    "MessageRejected",
    "NotFoundException",
}
_OPENINGS = {
    "requested": "{} is needed",
    "reminded": "{} is still needed",
    "reassigned": "This request has been passed to you. {} is needed",
    "edited": "The details were edited after you approved them. {} is needed again",
}
_SUBJECTS = {"reminded": "Reminder", "edited": "Edited"}


def send_request(kit: Kit, job: dict[str, Any]) -> None:
    item, directory, _ = deciding.load(kit, job["approval"])
    item, to = lifecycle.as_of(item, kit.clock.now()), job["to"]
    if item["status"] != "pending" or to not in policy.recipients(item, directory):
        return
    event, key = "reminded" if job["why"] == "reminded" else "notified", f"{job['entry']} {to}"
    if notes.has(kit, item["pk"], event, key=key):
        return
    message = _request(kit, item, to, job["why"])
    entry = {"to": to, "via": "email", "version": item["version"]}
    try:
        _send(kit, to, message, EmailTags=[{"Name": "approval", "Value": item["pk"]}])
    except Exception as error:
        code = error_code(error) if isinstance(error, ClientError) else type(error).__name__
        if code in _PERMANENT or job["last_try"]:
            said = str(error)[:500]
            notes.add(
                kit, item["pk"], "notification_failed", key=key, reason=code, note=said, **entry
            )
        if code not in _PERMANENT:
            raise
        telemetry.log("mail refused", approval=item["pk"], code=code)
    else:
        notes.add(kit, item["pk"], event, key=key, **entry)


def send_sign_in(kit: Kit, job: dict[str, Any]) -> None:
    to = job["to"]
    issued = _is_known(kit, to) and sign_in.issue(kit, to, job["next"], job["request"])
    if not issued:
        return
    heading = f"Sign in to {brand_name(kit)}"
    message = _compose(
        kit,
        to,
        subject=heading,
        heading=heading,
        lede=f"This link works once, until {spell(issued[1])}.",
        button="Sign in",
        link=issued[0],
        footer="If you did not ask for it, ignore this mail. Do not forward it.",
    )
    try:
        _send(kit, to, message)
    except ClientError as error:
        if error_code(error) not in _PERMANENT:
            raise
        telemetry.fault("sign-in mail refused", error, code=error_code(error))


def _is_known(kit: Kit, email: str) -> bool:
    """Strangers get no mail, or the form could be used to send it to anyone."""
    directory = Directory.read(kit)
    return (
        directory.reach([email]) != {email}
        or any(inbox.waiting(kit, email, directory, page=1))
        or any(inbox.answered(kit, email, directory, page=1))
    )


def _request(kit: Kit, item: Item, to: str, why: str) -> EmailMessage:
    approval = views.approval(kit, item)
    what = "answer" if wording.is_question(item) else "approval"
    due = f" by {spell(to_micros(approval.deadline))}" if approval.deadline else ""
    lede = [_OPENINGS[why].format(f"Your {what}") + f"{due}."]
    if approval.requested_by:
        lede.append(f"Requested by {display.one_line(approval.requested_by)}.")
    if approval.quorum > 1:
        lede.append(f"It takes {approval.quorum} people to approve.")
    footer = f"This link is for {to} alone. Anyone who has it can answer, so do not forward it."
    if approval.sign_in:
        footer = "You will be asked to sign in to see the details and to answer."
    # Mail gets forwarded, so what needs a sign-in stays out of it.
    shown = approval.details is not None and not approval.sign_in and not approval.is_form
    title = display.one_line(approval.title)
    return _compose(
        kit,
        to,
        subject=f"{_SUBJECTS.get(why, f'{what.title()} needed')}: {title}",
        heading=title,
        lede=" ".join(lede),
        button="Review and answer",
        link=links.issue(kit, approval.id, to),
        footer=footer,
        details=display.layout(approval.details, approval.details_schema) if shown else None,
    )


def _compose(kit: Kit, to: str, details: display.Node | None = None, **parts: str) -> EmailMessage:
    fits = not details or len(display.as_text(details)) < MAX_HTML  # spares a long render
    html = render(kit, "mail.html", details=details, **parts) if fits else ""
    if details and (not fits or len(html.encode()) > MAX_HTML):
        parts["lede"] += " The details are too long for a mail. They are all on the page."
        return _compose(kit, to, None, **parts)
    name, sender = parseaddr(kit.settings.sender or "")
    message = EmailMessage(SMTP.clone(cte_type="7bit"))
    message["From"] = Address(name or display.one_line(brand_name(kit)), addr_spec=sender)
    message["To"] = Address(addr_spec=to)
    # A mail program would decode "=?...?=" into any characters at all, line breaks included.
    message["Subject"] = parts["subject"].replace("=?", "= ?")
    message["Date"] = format_datetime(to_datetime(kit.clock.now()))
    # An out-of-office reply would quote the link.
    message["Auto-Submitted"] = "auto-generated"
    message["X-Auto-Response-Suppress"] = "OOF, AutoReply"
    message.set_content(render(kit, "mail.txt", details=details, **parts))
    message.add_alternative(html, subtype="html")
    return message


def _send(kit: Kit, to: str, message: EmailMessage, **extra: Any) -> None:
    if name := kit.settings.mail_configuration_set:
        extra["ConfigurationSetName"] = name
    (sender,) = message["From"].addresses
    # SES has no idempotency token, so botocore's own retries could send several copies.
    kit.aws("sesv2", retries=False).send_email(
        FromEmailAddress=formataddr((sender.display_name, sender.addr_spec)),
        Destination={"ToAddresses": [to]},
        Content={"Raw": {"Data": message.as_bytes()}},
        **extra,
    )
