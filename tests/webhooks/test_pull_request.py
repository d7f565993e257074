"""The pull request example, on GitHub's own sample payloads and a stand-in for its API."""

import copy
import json
import runpy
from contextlib import closing

import pytest
from werkzeug.wrappers import Request, Response

from support.programs import ROOT, npm_package
from support.webhooks import deliver, post
from waitpoint_local.server import Server

CHANGE = {"repository": "acme/shop", "branch": "fix", "title": "Fix", "reviewers": ["Octocat"]}


@pytest.fixture(scope="module")
def samples():
    """(event name, payload) of every sample."""
    index = npm_package("@octokit/webhooks-examples", "7.6.1") / "api.github.com/index.json"
    return [
        (kind["name"], each) for kind in json.loads(index.read_bytes()) for each in kind["examples"]
    ]


@pytest.fixture
def app():
    return runpy.run_path(str(ROOT / "examples/pull_request/app.py"))["app"]


@pytest.fixture
def github(monkeypatch):
    """The one pull request of a stand-in for GitHub."""
    pull = {"number": 7, "merged": False, "head": {"sha": "aaa"}, "base": {"repo": {"id": 1}}}

    @Request.application
    def api(request):
        assert request.authorization.token == "a token"
        if request.method == "PUT":
            if request.json["sha"] != pull["head"]["sha"]:
                return Response("{}", 409)
            pull["merged"] = True
        is_list = request.method == "GET" and request.path.endswith("/pulls")
        return Response(json.dumps([] if is_list else pull))

    with closing(Server()) as server:
        server.serve(api)
        monkeypatch.setenv("GITHUB_API_URL", server.url)
        yield pull


@pytest.fixture
def box(start, github):
    box = start()
    box.client.secrets.set("github-token", "a token")
    return box


@pytest.fixture
def review(box, samples):
    sample = next(
        e for name, e in samples if name == "pull_request_review" and e["action"] == "submitted"
    )

    def review(repository=1, number=7, by="octocat", state="approved", commit="aaa"):
        event = copy.deepcopy(sample)
        event["repository"]["id"], event["pull_request"]["number"] = repository, number
        event["review"].update(state=state, commit_id=commit, user={"login": by})
        return deliver(box, event, to="github", headers={"X-GitHub-Event": "pull_request_review"})

    return review


def ship(box):
    run = box.client.runs.start("ship", CHANGE)
    box.settle()
    return lambda: box.client.runs.get(run.id)


def test_only_the_named_reviewers_approval_of_this_commit_merges(box, github, review):
    run = ship(box)
    for other in [{"repository": 2}, {"number": 8}, {"state": "commented"}, {"commit": "bbb"}]:
        assert review(**other).status == "unmatched"
    for login in ("mallory", "octocat-fan", "not-octocat"):
        assert review(by=login).status == "filtered"
    assert (run().status, github["merged"]) == ("waiting", False)
    assert review().runs == [run().id]
    assert (run().result, github["merged"]) == ("merged aaa, approved by octocat", True)


def test_a_commit_pushed_after_the_review_is_not_merged(box, github, review):
    run = ship(box)
    github["head"]["sha"] = "bbb"
    review()
    assert run().result.startswith("not merged")
    assert not github["merged"]


def test_a_review_that_beats_the_waiter_counts(box, github, review):
    review()
    assert ship(box)().result.startswith("merged")


def test_silence_merges_nothing(box, github):
    run = ship(box)
    box.advance("7d1m")
    assert (run().result, github["merged"]) == ("not approved", False)


def test_all_of_githubs_samples_route(app, start, samples):
    @app.workflow(on="github", filter="header['x-github-event'] != '' && size(event) > 0")
    def note(run, delivery): ...

    box = start(record=False)
    for name, event in samples:
        assert post(box, event, to="github", headers={"X-GitHub-Event": name}).status_code == 200
    with box.faults.hold("machines"):  # Each run is started. To finish them would add nothing.
        box.settle()
    routed = [each for each in box.client.deliveries.list(status="routed") if len(each.runs) == 1]
    # A few samples are the same bytes, which is one signed request.
    distinct = {json.dumps(event) for _, event in samples}
    assert sorted(json.dumps(each.event) for each in routed) == sorted(distinct)
    assert len(distinct) > 300
