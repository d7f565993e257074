"""Short ways to drive a sandbox."""

from waitpoint import App
from waitpoint_local import Sandbox

LEAD, MANAGER, CFO = "lead@example.com", "manager@example.com", "cfo@example.com"


def app_of(*workflows, **options):
    app = App("test", **options)
    for workflow in workflows:
        app.workflow(workflow)
    return app


def sandbox_of(*workflows, **options):
    return Sandbox(app_of(*workflows, **options))


def start(box, workflow, given=None):
    """Start a run and let it get as far as it can. Gives its id."""
    run = box.client.runs.start(getattr(workflow, "__name__", workflow), given)
    box.settle()
    return run.id


def settled(box, run_id):
    box.settle()
    return box.client.runs.get(run_id)


def waiting_on(box, run_id):
    (only,) = settled(box, run_id).waiting_on
    return only


def approve(box, run_id, by=LEAD, **more):
    """Approve what the run waits on. Gives the run afterwards."""
    assert box.client.approvals.decide(waiting_on(box, run_id), "approve", by=by, **more).won
    return settled(box, run_id)


def events(box, approval_id, *left_out):
    record = box.client.audit.list(approval_id)
    return [entry.event for entry in record if entry.event not in ("notified", *left_out)]
