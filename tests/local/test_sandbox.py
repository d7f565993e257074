import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from botocore.exceptions import ClientError
from moto import mock_aws

from waitpoint import App, Client, InvalidInput, NotFound, Run, WaitpointError
from waitpoint._kit import Kit
from waitpoint_local import Sandbox

LARGE = "x" * 100_000


def test_sandboxes_share_nothing_and_a_plain_client_finds_the_innermost(box):
    outer = Client().tokens.create()
    blob = box.kit.blobs.pack("owner", LARGE)
    with Sandbox() as inner:
        with pytest.raises(NotFound):
            Client().tokens.get(outer.id)
        with pytest.raises(ClientError, match="NoSuchKey"):
            inner.kit.blobs.unpack(blob)
    assert Client().tokens.get(outer.id).status == "pending"


def test_a_closed_sandbox_says_so():
    with Sandbox() as box:
        pass
    with pytest.raises(WaitpointError, match="closed"):
        box.client.tokens.create()


def test_a_tests_own_moto_does_not_disturb_it(box):
    token = box.client.tokens.create()
    box.client.tokens.complete(token.id, LARGE)
    with mock_aws():
        assert box.client.tokens.get(token.id).output == LARGE
    assert box.client.tokens.get(token.id).output == LARGE


def test_the_users_aws_settings_are_ignored():
    code = "from waitpoint_local import Sandbox; print(Sandbox().client.tokens.create().status)"
    setup = "import os; os.environ.update(AWS_PROFILE='gone', AWS_USE_FIPS_ENDPOINT='true'); "
    done = subprocess.run([sys.executable, "-c", setup + code], capture_output=True, text=True)
    assert done.stdout == "pending\n", done.stderr


def test_calls_name_who_made_them(box):
    assert box.calls == []
    box.client.runs.start("payment", 5)
    box.advance("24h")
    assert {call.function for call in box.log} == {"client", "machine", "worker", "relay", "timer"}
    assert box.calls == [(c.service, c.operation) for c in box.log if c.function != "machine"]


def test_a_deploy_leaves_a_waiting_run_on_its_own_code(box):
    newer = App("shop")

    @newer.workflow
    def payment(run: Run, amount: int) -> str:
        return "new code"

    old = box.client.runs.start("payment", 5)
    box.settle()
    box.deploy(newer)
    box.cold_start()
    new = box.client.runs.start("payment", 5)
    box.advance("24h")
    assert [box.client.runs.get(run.id).result for run in (old, new)] == ["timed_out", "new code"]


def test_conditional_writes_are_atomic(box):
    with ThreadPoolExecutor(16) as pool:
        for name in "abcde":
            item = {"pk": name, "sk": "race"}
            assert sum(w.applied for w in pool.map(box.kit.table.create, [item] * 16)) == 1


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("span", [{"prefix": "b"}, {"first": "b0", "last": "b6"}])
def test_a_query_pages_through_its_own_items_only(box, span, backwards):
    keys = [(pk, f"{letter}{n}") for pk in "pq" for letter in "cba" for n in range(7)]
    box.kit.table.put_many({"pk": pk, "sk": sk} for pk, sk in keys)
    for page in (1, 2, 7, None):
        found = box.kit.table.query("p", backwards=backwards, page=page, **span)
        wanted = sorted((("p", f"b{n}") for n in range(7)), reverse=backwards)
        assert [(item["pk"], item["sk"]) for item in found] == wanted


def test_a_refused_update_changes_nothing(box):
    item = box.kit.table.put({"pk": "a", "sk": "b"}).item
    with pytest.raises(ClientError, match="ValidationException"):
        box.kit.table.update(("a", "b"), {"small": 1, "large": "x" * 500_000})
    assert box.kit.table.get(("a", "b")) == item


def test_another_process_reaches_it_only_by_the_secret_path(box):
    token = Client(Kit(box.settings)).tokens.create()
    assert box.client.tokens.get(token.id).status == "pending"
    sent = next(call for call in box.log if call.service == "dynamodb")
    assert sent.function == "remote"

    def resend(url):
        return httpx.post(url, headers=sent.headers, content=sent.body, trust_env=False)

    calls = len(box.log)
    resend(f"{box.settings.endpoint}/")
    assert resend(box.settings.endpoint.rpartition("/")[0]).status_code == 404
    assert len(box.log) == calls + 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"app": "app:app"}, "takes a waitpoint.App"),
        ({"origins": []}, "no option origins"),
        ({"url": "a.example"}, "must start with https"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InvalidInput, match=message):
        Sandbox(**arguments)


def test_the_plugin_loads_nothing_heavy():
    code = "import sys, waitpoint_local.plugin; print({'moto', 'botocore'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_deleted_version_cannot_be_invoked(box, app):
    box.deploy(app)
    functions, worker = Kit(box.settings).aws("lambda"), "sandbox-worker"
    functions.delete_function(FunctionName=worker, Qualifier="1")
    listed = functions.list_versions_by_function(FunctionName=worker)["Versions"]
    assert [each["Version"] for each in listed] == ["$LATEST", "2"]
    with pytest.raises(ClientError, match="ResourceNotFoundException"):
        functions.invoke(FunctionName=f"{worker}:1")
