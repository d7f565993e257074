"""Routes and triggers of approvals in the user's own state machines."""

from waitpoint._layout.feature import Feature

FEATURE = Feature()
