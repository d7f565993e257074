"""Routes and triggers of channels."""

from waitpoint._layout.feature import Feature

FEATURE = Feature()
