"""What follows a write to a run. Most runs are no turn, and load nothing more than this."""

from waitpoint._kit import Kit
from waitpoint._store import Item


def run_changed(kit: Kit, old: Item | None, new: Item) -> None:
    """A turn ends with its run, whether that failed, kept crashing or was cancelled."""
    if "turn" in new and new["status"] in ("failed", "cancelled"):
        from waitpoint.agents import _records

        status = "failed" if new["status"] == "failed" else "stopped"
        _records.write(kit, tuple(new["turn"]), {"status": status, "error": new.get("error")})
