"""Routes and triggers of metrics and upkeep."""

from waitpoint._layout.feature import Feature

FEATURE = Feature()
