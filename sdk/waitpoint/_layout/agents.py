"""Routes and triggers of agents."""

from waitpoint._layout.feature import Feature

FEATURE = Feature()
