"""A review screen inside your own Flask app, under Waitpoint's policy and on its record.

It relies on your own sign-in to have put `user_id` and `roles` in the session.
"""

import secrets

from flask import Blueprint, abort, flash, redirect, render_template_string, request, session

from waitpoint import Client, WaitpointError

review = Blueprint("review", __name__)
client = Client()

PAGE = """<!doctype html><html lang="en"><title>To review</title><h1>To review</h1>
{% for message in get_flashed_messages() %}<p role="status">{{ message }}</p>{% endfor %}
{% for approval in approvals %}
<form method="post" action="{{ url_for('.answer', approval_id=approval.id) }}">
  <h2>{{ approval.title }}</h2>
  <pre>{{ approval.details | tojson(indent=2) }}</pre>
  <input type="hidden" name="version" value="{{ approval.version }}">
  <input type="hidden" name="csrf" value="{{ session.csrf }}">
  <button name="decision" value="approve">Approve</button>
  <button name="decision" value="reject">Reject</button>
</form>
{% else %}<p>Nothing is waiting for you.</p>{% endfor %}"""


@review.before_request
def require_sign_in():
    if "user_id" not in session:
        abort(401)
    session.setdefault("csrf", secrets.token_hex(16))


@review.get("/review")
def waiting():
    addresses = [f"user:{session['user_id']}", *(f"role:{role}" for role in session["roles"])]
    found = {each.id: each for to in addresses for each in client.approvals.list(to=to)}
    return render_template_string(PAGE, approvals=found.values())


@review.post("/review/<approval_id>")
def answer(approval_id):
    if not secrets.compare_digest(request.form["csrf"].encode(), session["csrf"].encode()):
        abort(403)
    try:
        # Who is answering comes from the session, never from the form.
        answered = client.approvals.decide(
            approval_id,
            request.form["decision"],
            by=f"user:{session['user_id']}",
            roles=session["roles"],
            version=request.form.get("version", type=int),
        )
        flash(answered.reason or "Your answer is recorded.")
    except WaitpointError as error:
        flash(str(error))
    return redirect("/review", 303)
