"""What the sandbox holds: dicts that, given a folder, write each change through to SQLite."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from waitpoint.errors import Conflict, InvalidInput

FORMAT = 1


class State:
    def __init__(self, folder: Path | None) -> None:
        self.lock = threading.RLock()
        self._depth = 0
        self._db = _open(folder) if folder else None

    @contextmanager
    def change(self) -> Iterator[None]:
        """Hold the sandbox's one lock. A kill keeps all of what is written inside, or none."""
        with self.lock:
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1
                if self._db and not self._depth:
                    self._db.commit()

    def read(self, shelf: str) -> dict[str, Any]:
        with self.lock:
            query = "SELECT key, value FROM shelves WHERE shelf = ? ORDER BY rowid"
            rows = self._db.execute(query, (shelf,)) if self._db else ()
            return {key: json.loads(value) for key, value in rows}

    def write(self, shelf: str, key: str, value: Any) -> None:
        """None removes the key."""
        with self.change():
            if self._db and value is None:
                self._db.execute("DELETE FROM shelves WHERE shelf = ? AND key = ?", (shelf, key))
            elif self._db:
                self._db.execute(
                    "INSERT INTO shelves VALUES (?, ?, ?) "
                    "ON CONFLICT (shelf, key) DO UPDATE SET value = excluded.value",
                    (shelf, key, json.dumps(value)),
                )

    def close(self) -> None:
        with self.lock:
            if self._db:
                self._db.close()
            self._db = None


class Shelf(dict[str, Any]):
    """JSON values by name. Read it as a dict; change it with `save` and `drop` only."""

    def __init__(self, state: State, name: str) -> None:
        super().__init__(state.read(name))
        self._state = state
        self._name = name

    def save(self, key: str, value: Any) -> None:
        with self._state.change():
            self[key] = value
            self._state.write(self._name, key, value)

    def drop(self, key: str) -> None:
        with self._state.change():
            self.pop(key, None)
            self._state.write(self._name, key, None)


def _open(folder: Path) -> sqlite3.Connection:
    path = folder / "sandbox.db"
    try:
        # It holds secrets and working links: not for other users of the machine, nor for git.
        if not folder.exists():
            folder.mkdir(mode=0o700, parents=True)
            (folder / ".gitignore").write_text("*\n")
        if not path.exists():
            path.touch(mode=0o600)
        db = sqlite3.connect(path, timeout=0, check_same_thread=False)
    except (OSError, sqlite3.Error) as error:
        raise InvalidInput(f"Cannot keep state in {folder}: {error}. Name a folder.") from None
    try:
        db.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
            "PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS shelves (shelf, key, value, PRIMARY KEY (shelf, key))"
        )
        if db.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
            raise sqlite3.DatabaseError("a newer Waitpoint wrote it")
        db.execute(f"PRAGMA user_version = {FORMAT}")
    except sqlite3.DatabaseError as error:
        db.close()
        if "locked" in str(error):
            raise Conflict(
                f"Another sandbox is using {folder}. Stop it, or name another folder."
            ) from None
        raise InvalidInput(f"Cannot read {path}: {error}. Delete it to start afresh.") from None
    return db
