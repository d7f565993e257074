"""Text from people and models, fitted to a message and kept from acting as markup."""

import re

_JOINER = "\u2060"


def defuse(markdown: str) -> str:
    """Keep the formatting, but let nothing mention anyone or hide where a link leads.

    Code is treated like the rest: to spare it we would have to parse just as the surface does.
    No rule looks past a space, so defusing more of a stream never changes what came before.
    """
    text = re.sub(r"&(?=#?\w+;)", "&amp;", markdown).replace("<", "&lt;")
    text = re.sub(r"\](?=[(:])", "] ", text)
    return re.sub(r"(?i)@(?=(?:channel|here|everyone|group|all)\b)", f"@{_JOINER}", text)


def literal(text: str) -> str:
    """Plain text as Markdown. A code span is the one form that no dialect reads into."""
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def fenced(text: str) -> str:
    fence = _fence(text, 3)
    return f"{fence}\n{text}\n{fence}"


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def whole_words(text: str) -> str:
    """Unfinished text, without the word that is still being written."""
    return text[: max(text.rfind(" "), text.rfind("\n")) + 1]


def split(text: str, limit: int) -> list[str]:
    """Pieces of at most `limit`, cut at the end of a line or of a word where one is near."""
    pieces = []
    while len(text) > limit:
        end = text.rfind("\n", limit // 2, limit) + 1 or text.rfind(" ", limit // 2, limit) + 1
        pieces.append(text[: end or limit])
        text = text[end or limit :]
    return [*pieces, text]


def split_markdown(text: str, limit: int) -> list[str]:
    """As `split`, but a code block that is cut is closed and opened again."""
    pieces, inside = [], False
    *full, last = split(text, limit - 8)
    for piece in full:
        opening = "```\n" * inside
        inside ^= len(re.findall(r"^ {0,3}```", piece, re.MULTILINE)) % 2 == 1
        pieces.append(opening + piece + "\n```" * inside)
    return [*pieces, "```\n" * inside + last]


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
