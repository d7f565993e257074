import json

import pytest
from pydantic import BaseModel

from support.cli import waitpoint
from waitpoint import App, Run
from waitpoint_local import Sandbox

app = App("shop")
TEXT = '{"name": "Zoë",\r\n "count": 2}\r\n'


class Order(BaseModel):
    name: str
    count: int


@app.workflow
def echo(run: Run, order: Order) -> str:
    return order.name * order.count


@app.workflow
def broken(run: Run, nothing: None) -> None:
    raise ValueError("no stock")


@app.workflow
def nap(run: Run, length: str) -> str:
    run.sleep(length)
    return "awake"


@pytest.fixture(scope="module")
def box():
    with Sandbox(app, live=True) as box:
        yield box


def run(box, *arguments, **options):
    return json.loads(waitpoint(box, "run", *arguments, "--json", **options).stdout)


def test_input_is_json_or_a_pipe(box):
    assert run(box, "echo", "--input", TEXT)["result"] == "ZoëZoë"
    assert run(box, "echo", "--input", "-", input=TEXT.encode())["result"] == "ZoëZoë"


@pytest.mark.parametrize(
    ("prefix", "encoding"), [("", "utf-8"), ("@", "utf-8-sig"), ("file://", "utf-16")]
)
def test_input_is_a_file_however_it_was_saved(box, tmp_path, prefix, encoding):
    (tmp_path / "an order.json").write_bytes(TEXT.encode(encoding))
    assert run(box, "echo", "--input", f"{prefix}{tmp_path}/an order.json")["result"] == "ZoëZoë"


def test_it_returns_at_the_first_wait_unless_told_to_wait(box):
    assert run(box, "nap", "--input", '"1h"')["status"] == "waiting"
    assert run(box, "nap", "--input", '"1s"', "--wait")["result"] == "awake"


def test_a_key_gives_the_same_run(box):
    first, second = (run(box, "echo", "--input", TEXT, "--key", "k") for _ in range(2))
    assert first["id"] == second["id"]


def test_a_failed_run_exits_with_one(box):
    result = waitpoint(box, "run", "broken")
    assert (result.exit_code, "no stock" in result.stdout) == (1, True)


@pytest.mark.parametrize(
    ("name", "given", "code", "cause"),
    [
        ("ecko", TEXT, 3, "The app has: "),
        ("echo", '{"name": "a"}', 2, "count"),
        ("echo", "{name: a}", 2, "line 1 column 2"),
        ("echo", "order.jsno", 2, "neither JSON nor a file"),
        ("echo", "@gone.json", 2, "gone.json cannot be read"),
        ("echo", ".", 2, "directory"),
        ("echo", "[" * 300 + "]" * 300, 2, "nested"),
        ("echo", b"", 2, "not valid JSON"),
        ("echo", TEXT.encode("cp1252"), 2, "not UTF-8"),
        ("echo", b" " * 6_000_000, 2, "limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_is_named_and_starts_nothing(box, tmp_path, name, given, code, cause):
    if isinstance(given, bytes):
        (tmp_path / "input.json").write_bytes(given)
        given = tmp_path / "input.json"
    before = len(list(box.client.runs.list()))
    result = waitpoint(box, "run", name, "--input", given)
    assert (result.exit_code, result.stdout) == (code, "")
    assert cause in result.stderr
    assert len(list(box.client.runs.list())) == before
