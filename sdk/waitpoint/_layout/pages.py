"""Routes and triggers of the pages and the mail."""

from waitpoint._layout.feature import Feature

FEATURE = Feature()
