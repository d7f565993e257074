"""Post three images, and wait a day for a Slack channel to pick one or refuse them all."""

import os

from pydantic import BaseModel, Field

from waitpoint import App, Option, Run
from waitpoint.channels import Slack

app = App("banners")
app.channel(Slack("slack", api_url=os.environ.get("SLACK_API_URL", "https://slack.com/api")))


class Drafts(BaseModel):
    channel: str  # such as C0123ABCD
    images: list[str] = Field(min_length=3, max_length=3)  # s3:// or https:// URLs


def publish(image: str) -> str:
    return f"Published {image}"


@app.workflow
def pick_banner(run: Run, drafts: Drafts) -> str:
    options = [
        Option(image, label=f"Draft {letter}", image=image)
        for letter, image in zip("ABC", drafts.images, strict=True)
    ]
    # Asking a channel posts the card there, and lets any of its members answer.
    decision = run.choose(
        "Which banner goes live?", options, to=f"slack:{drafts.channel}", timeout="24h"
    )
    if decision.approved:
        return run.step(publish, decision.choice)
    return "Nobody picked one" if decision.outcome == "timed_out" else "All three were refused"
