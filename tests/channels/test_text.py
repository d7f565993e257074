"""Text that is defused and split as it streams."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

from waitpoint.channels import _text

PIECES = ["<", ">", "@", "here", "!", "[", "]", "(", ":", "&", "lt", ";", "`", " ", "\n", "a"]
markup = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)
quick = settings(max_examples=300, derandomize=True, deadline=None, database=None)


@quick
@given(markup, markup)
def test_more_of_a_stream_never_changes_what_was_sent_nor_completes_any_markup(start, rest):
    whole = _text.defuse(start + rest)
    assert whole.startswith(_text.defuse(_text.whole_words(start)))
    assert not re.search(r"<|\][(:]|@here\b", whole)


@quick
@given(markup, st.integers(12, 30))
def test_pieces_fit_and_lose_nothing(text, limit):
    assert "".join(_text.split(text, limit)) == text
    assert all(len(piece) <= limit for piece in _text.split_markdown(text, limit))
