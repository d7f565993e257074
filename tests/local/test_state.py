import socket

import pytest

import waitpoint
from waitpoint import Conflict, InvalidInput
from waitpoint_local import Sandbox

LARGE = "x" * 100_000


def test_a_waiting_run_its_link_and_its_timer_outlast_a_restart(app, paid, tmp_path):
    with Sandbox(app, state=tmp_path) as box:
        answered, left = (box.client.runs.start("payment", amount) for amount in (1, 2))
        token = box.client.tokens.create()
        box.advance("1h")
        url, then = box.url, box.now
    with Sandbox(app, state=tmp_path) as box:
        assert (box.url, box.now >= then) == (url, True)
        assert box.request("POST", token.callback_url, json=1).status_code == 200
        box.client.tokens.complete(box.client.runs.get(answered.id).waiting_on[0], "yes")
        box.advance("23h")
        assert box.client.runs.get(left.id).result == "timed_out"
        assert paid == [1]


def test_blobs_secrets_and_mail_outlast_a_restart(app, tmp_path):
    with Sandbox(app, state=tmp_path) as box:
        kept, _ = (box.kit.blobs.pack(owner, LARGE) for owner in ("kept", "gone"))
        box.kit.blobs.delete_all("gone")
        box.client.secrets.set("github", "first")
        box.client.secrets.set("github", "second")
        box.client.runs.start("review", {})
        box.settle()
        mail, events = [message.as_bytes() for message in box.mail], box.events
    with Sandbox(app, state=tmp_path) as box:
        assert waitpoint.secret("github") == "second"
        assert box.kit.blobs.unpack(kept) == LARGE
        assert box.kit.aws("s3").list_objects_v2(Bucket=box.settings.bucket)["KeyCount"] == 1
        box.settle()
        assert [message.as_bytes() for message in box.mail] == mail
        assert (len(mail), box.events) == (1, events)


@pytest.mark.parametrize("held", ["machines", "stream", "queue"])
def test_work_left_undone_goes_on_after_a_restart(app, tmp_path, held):
    with Sandbox(app, state=tmp_path) as box:
        box.faults.hold(held)
        box.client.runs.start("review", {})
        box.settle()
        assert box.mail == []
    with Sandbox(app, state=tmp_path) as box:
        box.settle()
        assert [message["To"] for message in box.mail] == ["lead@example.com"]


def test_a_sandbox_closed_in_the_middle_of_any_call_loses_nothing(app, paid, tmp_path):
    def cut_short(folder, calls):
        with Sandbox(app, state=folder) as box:
            run = box.client.runs.start("payment", calls)
            box.log.clear()
            rule = box.faults.on(
                lambda call: box.close(), where=lambda call: len(box.log) >= calls, after=True
            )
            box.advance("24h")
        with Sandbox(app, state=folder) as box:
            box.advance("24h")
            assert box.client.runs.get(run.id).result == "timed_out"
        return rule.hits

    calls = 1
    while cut_short(tmp_path / str(calls), calls):
        calls += 1
    assert calls > 8


def test_a_taken_port_is_given_up(tmp_path):
    with Sandbox(state=tmp_path) as box:
        port = int(box.url.rpartition(":")[2])
    with socket.create_server(("127.0.0.1", port)):
        with pytest.raises(Conflict, match=f"port {port}"):
            Sandbox(state=tmp_path, port=port)
        with Sandbox(state=tmp_path) as moved:
            assert moved.url != box.url


def test_one_folder_serves_one_sandbox_at_a_time(tmp_path):
    with Sandbox(state=tmp_path), pytest.raises(Conflict, match="Another sandbox"):
        Sandbox(state=tmp_path)


def test_state_is_private_and_ignored_by_git(tmp_path):
    with Sandbox(state=tmp_path / "state"):
        assert (tmp_path / "state/sandbox.db").stat().st_mode & 0o077 == 0
        assert (tmp_path / "state/.gitignore").read_text() == "*\n"


def test_unusable_state_is_named_and_left_alone(tmp_path):
    file = tmp_path / "sandbox.db"
    file.write_text("not a database " * 100)
    with pytest.raises(InvalidInput, match=r"sandbox\.db"):
        Sandbox(state=tmp_path)
    with pytest.raises(InvalidInput, match="Name a folder"):
        Sandbox(state=file)
    assert file.read_text() == "not a database " * 100


def test_a_bucket_of_the_tests_own_belongs_to_one_sandbox(tmp_path):
    for state in (tmp_path, None):
        with Sandbox(state=state) as box:
            box.kit.aws("s3").create_bucket(Bucket="drafts")
            box.kit.aws("s3").put_object(Bucket="drafts", Key="a", Body=b"1" if state else b"2")
    with Sandbox(state=tmp_path) as box:
        assert box.kit.aws("s3").get_object(Bucket="drafts", Key="a")["Body"].read() == b"1"
