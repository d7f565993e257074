"""Routes and triggers of webhooks."""

from waitpoint._layout.feature import Feature

FEATURE = Feature()
