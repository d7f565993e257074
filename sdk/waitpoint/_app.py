"""`App`: the layers of declarations, put together."""

import json
from typing import Any

from waitpoint.channels._app import Channels
from waitpoint.errors import TooLarge

_MAX_SECTION_BYTES = 350_000  # each is one item of the table


class App(Channels):
    """Your workflows, people, webhook endpoints, agents and channels."""

    def manifest(self) -> dict[str, Any]:
        sections = super().manifest()
        for name, section in sections.items():
            if (size := len(json.dumps(section))) > _MAX_SECTION_BYTES:
                raise TooLarge(
                    f"The app's {name} take {size:,} bytes to declare; the limit is "
                    f"{_MAX_SECTION_BYTES:,}. Split the app between two kits."
                )
        return sections
