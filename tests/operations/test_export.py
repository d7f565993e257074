import csv
import io
import json

from support.cli import waitpoint
from support.flows import LEAD, MANAGER, approve, start
from support.operations import REFUND, deny

FORMULAS = [
    '=HYPERLINK("http://example.com","x")',
    "+1+1",
    "-2+3",
    "@SUM(A1)",
    "\t=1+1",
    "  =1+1",
    "\uff1d1+1",
    "\u200b=1+1",
    "a;=1+1",
    'a;"=1+1',
    "a\t=1+1",
    "a\n=1+1",
    "a\r=1+1",
    'a",=1+1',
]


def exported(box, *options):
    result = waitpoint(box, "audit", "export", *options)
    assert result.exit_code == 0, result.output
    return result.stdout_bytes.decode()


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_json_lines_are_exact_and_the_same_as_the_archives(box):
    approve(box, start(box, "refund", REFUND), edits={"amount": "15"}, note="=<b>né\u2028</b>!")
    lines = list(map(json.loads, exported(box).splitlines()))
    assert [line["event"] for line in lines] == ["requested", "notified", "edited", "decided"]
    assert (lines[2]["before"], lines[2]["details"]["amount"]) == (REFUND, "15")
    assert lines[3]["note"] == "=<b>né\u2028</b>!"
    s3, bucket = box.kit.aws("s3"), box.settings.archive_bucket
    keys = [each["Key"] for each in s3.list_objects_v2(Bucket=bucket)["Contents"]]
    bodies = b"".join(s3.get_object(Bucket=bucket, Key=key)["Body"].read() for key in keys)
    archive = list(map(json.loads, bodies.splitlines()))
    assert all(line in archive for line in lines)


def test_an_export_can_be_narrowed_by_approval_person_and_time(box):
    first = box.client.approvals.create("One", to=LEAD, notify=False).id
    box.advance("2d")
    second = box.client.approvals.create("Two", to=MANAGER, notify=False).id
    box.client.approvals.decide(second, "reject", by=MANAGER)
    box.settle()

    def found(*options):
        rows = rows_of(exported(box, "--format", "CSV", *options))
        return [(row["title"], row["event"]) for row in rows]

    assert found(first) == found("--until", "1d") == [("One", "requested")]
    assert found("--by", MANAGER.upper()) == [("Two", "decided")]
    assert found("--since", "1d") == [("Two", "requested"), ("Two", "decided")]


def test_no_cell_is_a_formula_however_the_file_is_split(box):
    for text in FORMULAS:
        id = box.client.approvals.create("=1+1", text, to="+x@example.com", notify=False).id
        box.client.approvals.decide(id, "reject", by="+x@example.com", note=text)
    box.settle()
    text = exported(box, "--format", "csv")
    rows = rows_of(text)
    assert len(rows) == 2 * len(FORMULAS)
    assert (rows[1]["title"], rows[1]["by"]) == ("'=1+1", "'+x@example.com")
    assert rows[1]["note"] == f"'{FORMULAS[0]}"
    for delimiter in ",;\t":
        split = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
        starts = {cell.strip()[:1] for row in split for cell in row}
        assert starts.isdisjoint("=+-@\uff1d"), delimiter


def test_text_too_long_for_a_cell_is_cut_and_says_so(box):
    id = box.client.approvals.create("Long", "x" + "\U0001f600" * 20_000, to=LEAD).id
    (row,) = rows_of(exported(box, id, "--format", "csv"))
    assert len(row["details"].encode("utf-16-le")) // 2 < 32_767
    assert row["details"].endswith("the JSON Lines export has it all]")


def test_a_file_is_whole_or_untouched(box, tmp_path):
    box.client.approvals.create("Café <b>", to=LEAD, notify=False)
    path = tmp_path / "record.CSV"
    assert exported(box, "-o", path) == ""
    whole = path.read_bytes()
    assert whole.startswith(b'\xef\xbb\xbf"approval"')
    assert rows_of(whole.decode("utf-8-sig"))[0]["title"] == "Café <b>"
    with deny(box, "dynamodb", "Query"):
        assert waitpoint(box, "audit", "export", "-o", path).exit_code == 1
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (whole, [path])
    nowhere = waitpoint(box, "audit", "export", "-o", tmp_path / "no" / "x.csv")
    assert (nowhere.exit_code, "cannot be written" in nowhere.stderr) == (2, True)
