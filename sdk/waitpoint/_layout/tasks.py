"""Routes and triggers of approvals in the user's own state machines."""

from waitpoint._layout.feature import Feature

FEATURE = Feature(changes={"approval": "waitpoint_functions.tasks:changed"})

# By outcome: the error that the task fails with.
ERRORS = {
    "rejected": "Waitpoint.Rejected",
    "changes_requested": "Waitpoint.ChangesRequested",
    "timed_out": "Waitpoint.TimedOut",
    "cancelled": "Waitpoint.Cancelled",
}
INVALID = "Waitpoint.InvalidRequest"
TOO_LARGE = "Waitpoint.TooLarge"

# As FUNCTIONS, but made only for a kit that some state machine uses.
ON_DEMAND = {"tasks": 60}
