"""Reading the sandbox's mail as a recipient would."""

import re


def text_of(message, kind="plain"):
    return message.get_body((kind,)).get_content()


def link_in(message):
    """The one link that a mail is about: the only address that has a line to itself."""
    (link,) = re.findall(r"^https?://\S+(?=\r?$)", text_of(message), re.MULTILINE)
    return link


def mail_to(box, address):
    """The messages sent to one person, oldest first."""
    return [message for message in box.mail if message["To"] == address]
