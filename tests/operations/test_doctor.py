import pytest

from support.cli import waitpoint
from support.flows import approve, start
from support.operations import REFUND, answer_with, build_app, deny, json_of, stored
from waitpoint import App, sources
from waitpoint.channels import Slack
from waitpoint_local import Sandbox


def finding(box, check, code=1):
    (found,) = (each for each in json_of(box, "doctor", code=code) if each["check"] == check)
    return found


def test_a_sound_kit_passes(box):
    start(box, "refund", REFUND)
    result = waitpoint(box, "doctor")
    assert result.exit_code == 0
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["ok"] * 7


def test_a_kit_without_an_app_or_a_sender_passes():
    with Sandbox(sender=None) as box:
        assert {each["status"] for each in json_of(box, "doctor")} == {"ok"}
        assert not [call for call in box.calls if call[0] == "sesv2"]


@pytest.mark.parametrize(
    ("identities", "fix"),
    [
        ({"Example.com": True}, None),
        ({"asks@mail.example.com": False, "mail.example.com": True}, None),
        ({"ample.com": True}, "create-email-identity --region us-east-1"),
        ({"Asks@mail.example.com": True}, "--email-identity asks@mail.example.com"),
        ({"example.com": False}, "Finish verifying example.com"),
    ],
)
def test_the_sender_must_be_verified_itself_or_by_a_domain(identities, fix):
    with Sandbox(sender="Approvals <asks@mail.example.com>") as box:
        listed = [{"IdentityName": name, "SendingEnabled": on} for name, on in identities.items()]
        answer_with(box, "sesv2", "ListEmailIdentities", {"EmailIdentities": listed})
        found = finding(box, "sender", code=int(bool(fix)))
    assert fix in found["fix"] if fix else found["status"] == "ok"


def test_the_ses_sandbox_is_a_warning_and_paused_sending_a_problem(box):
    account = {"SendingEnabled": True, "ProductionAccessEnabled": False}
    with answer_with(box, "sesv2", "GetAccount", account):
        assert "production access" in finding(box, "ses", code=0)["fix"]
    with answer_with(box, "sesv2", "GetAccount", account | {"SendingEnabled": False}):
        assert "paused" in finding(box, "ses")["summary"]


def test_missing_secrets_are_named():
    app = App("test")
    for name in ("set", "unset", "deleted"):
        app.webhook(name, sources.github())
    app.channel(Slack("slack"))
    with Sandbox(app) as box:
        for name in ("set", "deleted"):
            box.client.secrets.set(name, "s3cret")
        box.kit.aws("ssm").delete_parameter(Name=f"{box.settings.secrets_path}deleted")
        assert finding(box, "secrets")["items"] == ["unset", "deleted", "slack", "slack-token"]
        assert "waitpoint secrets set NAME" in waitpoint(box, "doctor").stdout


def test_a_late_timer_is_no_problem_at_first_and_looking_changes_nothing(box):
    token = box.client.tokens.create(timeout="1h")
    box.settle()
    box.clock.move("61m")
    assert finding(box, "tokens", code=0)["status"] == "ok"
    box.clock.move("5m")
    before = stored(box)
    found = finding(box, "tokens")
    assert (found["items"][0][:28], found["fix"]) == (token.id, "Run: waitpoint repair")
    assert stored(box) == before


def test_a_run_whose_version_was_deleted_is_named_with_a_fix_that_works(box, paid):
    run = start(box, "refund", REFUND)
    box.deploy(build_app(paid))
    box.kit.aws("lambda").delete_function(FunctionName="sandbox-worker", Qualifier="1")
    assert finding(box, "deploy")["items"] == [run]
    assert waitpoint(box, "runs", "retry", run).exit_code == 0
    assert approve(box, run).status == "completed"


def test_a_link_key_that_is_being_deleted(box):
    box.kit.aws("secretsmanager").delete_secret(SecretId=box.settings.link_key)
    assert "restore-secret" in finding(box, "deploy")["fix"]


def test_a_check_that_cannot_be_made_is_no_pass_and_stops_no_other(box):
    deny(box, "sesv2")
    statuses = [each["status"] for each in json_of(box, "doctor", code=1)]
    assert statuses == ["ok", "unknown", "unknown", "ok", "ok", "ok", "ok"]
