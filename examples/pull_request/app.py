"""Open a pull request, sleep until a named person approves it on GitHub, and merge what they saw.

Point a repository's "Pull request reviews" webhook at the URL from `waitpoint webhooks list`, then:

    waitpoint secrets set github          # the webhook's secret
    waitpoint secrets set github-token    # a token that may write pull requests and contents
    waitpoint run ship --input '{"repository": "acme/shop", "branch": "fix", "title": "Fix", \
"reviewers": ["octocat"]}'
"""

import json
import os
from typing import Annotated, Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from pydantic import BaseModel, Field

import waitpoint
from waitpoint import App, Run, sources

app = App("pull-requests")
github = app.webhook("github", sources.github())


class Change(BaseModel):
    repository: str = Field(pattern=r"^[\w-]+/[\w.-]+$")
    branch: str
    base: str = "main"
    title: str
    reviewers: list[Annotated[str, Field(pattern=r"^[\w-]+$")]] = Field(min_length=1)


class Pull(BaseModel):
    number: int
    repository_id: int
    commit: str


@app.workflow
def ship(run: Run, change: Change) -> str:
    pull = run.step(open_pull, change)
    logins = "|".join(change.reviewers)
    review = run.expect(
        github,
        # A number is unique only in its repository, and an approval covers only one commit.
        match={
            "event.action": "submitted",
            "event.repository.id": pull.repository_id,
            "event.pull_request.number": pull.number,
            "event.review.state": "approved",
            "event.review.commit_id": pull.commit,
        },
        # Anyone may review a public repository. Logins have no case.
        filter=f"event.review.user.login.matches('(?i)^({logins})$')",
        # The number is known only once the pull request is open, and a review may come at once.
        since="1h",
        timeout="7d",
    )
    result = run.wait(review)
    if not result.ok:
        return "not approved"
    if not run.step(merge, change.repository, pull):
        return "not merged: the branch moved after the review, or GitHub's rules forbid it"
    return f"merged {pull.commit}, approved by {result.output.event['review']['user']['login']}"


def open_pull(change: Change) -> Pull:
    """A step may run twice, so this looks for the pull request before it opens one."""
    path, owner = f"/repos/{change.repository}/pulls", change.repository.partition("/")[0]
    query = urlencode({"head": f"{owner}:{change.branch}", "base": change.base})
    wanted = {"title": change.title, "head": change.branch, "base": change.base}
    pull = next(iter(call("GET", f"{path}?{query}")), None) or call("POST", path, wanted)
    return Pull(
        number=pull["number"], repository_id=pull["base"]["repo"]["id"], commit=pull["head"]["sha"]
    )


def merge(repository: str, pull: Pull) -> bool:
    path = f"/repos/{repository}/pulls/{pull.number}"
    try:
        # GitHub refuses if the branch is no longer at this commit.
        call("PUT", f"{path}/merge", {"sha": pull.commit})
    except HTTPError as error:
        if error.code not in (405, 409):
            raise
        now = call("GET", path)  # An earlier try of this step may have merged it.
        return bool(now["merged"] and now["head"]["sha"] == pull.commit)
    return True


def call(method: str, path: str, body: dict[str, Any] | None = None) -> Any:
    request = Request(
        os.environ.get("GITHUB_API_URL", "https://api.github.com") + path,
        data=json.dumps(body).encode() if body else None,
        headers={
            "Accept": "application/vnd.github+json",
            "Authorization": f"Bearer {waitpoint.secret('github-token')}",
            "Content-Type": "application/json",
        },
        method=method,
    )
    with urlopen(request, timeout=20) as response:
        return json.load(response)
