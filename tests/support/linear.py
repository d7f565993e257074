"""A loopback stand-in for Linear, and the people who use it.

Access tokens last a day on the sandbox's clock, and a refresh token works once.

    with FakeLinear() as linear:
        app.channel(Linear(client_id=CLIENT, api_url=linear.url))
        with Sandbox(app) as box:
            linear.connect(box)
"""

import hmac
import json
import time
import uuid

from werkzeug.wrappers import Response

from support.standin import StandIn, as_json

SECRET, CLIENT, CLIENT_SECRET = "lin_wh_of_the_tests", "client-1", "client secret of the tests"
APP, LEAD, CFO, BOB = (str(uuid.UUID(int=number, version=4)) for number in range(1, 5))
ISSUE = {
    "id": str(uuid.UUID(int=99, version=4)),
    "identifier": "ENG-123",
    "title": "Customer was charged twice",
    "description": "Order A1 was billed twice.",
}
DAY = 86_400

_CONTENT = {"action": {"action", "parameter"}} | dict.fromkeys(
    ("thought", "elicitation", "response", "error"), frozenset({"body"})
)
_STATES = {"elicitation": "awaitingInput", "response": "complete", "error": "error"}


class No(Exception):
    """A GraphQL error: its message, its code and the HTTP status."""


class FakeLinear(StandIn):
    def __init__(self):
        super().__init__()
        self.users = {}
        for user, name in ((LEAD, "Lead"), (CFO, "Cfo"), (BOB, "Bob")):
            self.add_user(user, name)
        self.sessions, self.comments, self.tokens = {}, [], {}
        self.refresh_token = "refresh 0"
        self.unsent = []  # the sessions that the app opened, until `announce` reports them

    def connect(self, box, channel="linear", *, installed=True):
        """Unless `installed`, the app has no refresh token and uses its client credentials."""
        self.box, self.hook = box, f"{box.settings.url}/hooks/{channel}"
        box.client.secrets.set(channel, SECRET)
        box.client.secrets.set(f"{channel}-client-secret", CLIENT_SECRET)
        if installed:
            box.client.secrets.set(f"{channel}-token", self.refresh_token)
        return self

    def add_user(self, user, name, **more):
        known = {"name": name, "email": f"{name.lower()}@example.com"}
        self.users[user] = known | {"active": True, "guest": False, "app": False} | more

    def refuse(self, operation, code="FORBIDDEN", times=None):
        self.on(operation, lambda: _error("Not allowed", code, 400), times=times)

    def activities(self, session, kind=None):
        """Those that stay: an ephemeral one goes when the next arrives."""
        made = self.sessions[session]["activities"]
        kept = [each for each in made if not each.get("ephemeral") or each is made[-1]]
        return [each for each in kept if kind in (None, each["content"]["type"])]

    def bodies(self, session, kind):
        return [each["content"]["body"] for each in self.activities(session, kind)]

    def state(self, session):
        return _STATES.get(self.activities(session)[-1]["content"]["type"], "active")

    def options(self, session):
        """What can be chosen now, by label. Any later activity or reply hides the options."""
        last = self.activities(session)[-1]
        offered = last.get("signalMetadata", {}).get("options", [])
        return {} if last.get("answered") else {each["label"]: each["value"] for each in offered}

    # What people do.

    def send(self, action, session, *, settle=True, **more):
        about = {k: v for k, v in self.sessions[session].items() if k != "activities"}
        event = {"type": "AgentSessionEvent", "action": action, "agentSession": about}
        event |= {"appUserId": APP, "webhookTimestamp": int(time.time() * 1000), **more}
        body = json.dumps(event).encode()
        headers = {
            "content-type": "application/json",
            "linear-delivery": str(uuid.uuid4()),
            "linear-signature": hmac.new(SECRET.encode(), body, "sha256").hexdigest(),
        }
        response = self.box.request("POST", self.hook, data=body, headers=headers)
        if settle:
            self.box.settle()
        return response

    def assign(self, user, context=None, **options):
        """Hand the issue to the agent. Gives the session's id."""
        session = self._open(user)
        self.send("created", session, promptContext=context, **options)
        return session

    def announce(self):
        while self.unsent:
            self.send("created", self.unsent.pop(), promptContext="The issue.")

    def prompt(self, user, session, text, *, signal=None, at=None, **options):
        for activity in self.sessions[session]["activities"]:
            activity["answered"] = True
        said = {"id": str(uuid.uuid4()), "userId": user, "signal": signal}
        said |= {"content": {"type": "prompt", "body": text}, "createdAt": at or self.stamp()}
        return self.send("prompted", session, agentActivity=said, **options)

    def choose(self, user, session, label, **options):
        return self.prompt(user, session, self.options(session)[label], **options)

    def stop(self, user, session, **options):
        return self.prompt(user, session, "stop", signal="stop", **options)

    def stamp(self):
        return self.box.now.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    # The API.

    def route(self, request):
        if request.path == "/oauth/token":
            return self.serve("token", request.form.to_dict(), lambda: self._grant(request.form))
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self.tokens.get(token, 0) <= self.now:
            return _error("Authentication required", "AUTHENTICATION_ERROR", 401)
        if request.path != "/graphql":
            return Response(self.files[request.path.lstrip("/")])
        asked = request.get_json()

        def work():
            try:
                data = getattr(self, f"_{asked['operationName']}")(**asked["variables"])
            except No as error:
                return _error(*error.args)
            return as_json({"data": data})

        return self.serve(asked["operationName"], asked["variables"], work)

    def _grant(self, form):
        if (form["client_id"], form["client_secret"]) != (CLIENT, CLIENT_SECRET):
            return as_json({"error": "invalid_client"}, 400)
        token = f"access {uuid.uuid4()}"
        granted = {"access_token": token, "expires_in": 30 * DAY - 1}
        if form["grant_type"] == "refresh_token":
            if form["refresh_token"] != self.refresh_token:
                return as_json({"error": "invalid_grant"}, 400)
            self.refresh_token = f"refresh {uuid.uuid4()}"
            granted |= {"refresh_token": self.refresh_token, "expires_in": DAY - 1}
        self.tokens[token] = self.now + granted["expires_in"]
        return as_json(granted)

    def _CreateActivity(self, input):
        content, made = input["content"], self.sessions[input["agentSessionId"]]["activities"]
        if not all(content.get(name) for name in _CONTENT[content["type"]]):
            self.broken.append(f"a {content['type']} lacks a field")
        if input.get("ephemeral") and content["type"] not in ("thought", "action"):
            self.broken.append(f"a {content['type']} cannot be ephemeral")
        self._insert(made, input | {"at": self.now}, "AgentActivity")
        return {"agentActivityCreate": {"success": True}}

    def _CreateComment(self, input):
        self._insert(self.comments, input, "Comment")
        return {"commentCreate": {"success": True}}

    def _CreateSession(self, input):
        if input["issueId"] not in (ISSUE["id"], ISSUE["identifier"]):
            raise No("Entity not found: Issue", "INPUT_ERROR")
        self.unsent.append(self._open(None))
        session = {"id": self.unsent[-1]}
        return {"agentSessionCreateOnIssue": {"success": True, "agentSession": session}}

    def _Activity(self, id):
        if not any(a["id"] == id for each in self.sessions.values() for a in each["activities"]):
            raise No("Entity not found: AgentActivity", "INPUT_ERROR")
        return {"agentActivity": {"id": id}}

    def _Session(self, id):
        return {"agentSession": {"issue": {"id": self.sessions[id]["issue"]["id"]}}}

    def _User(self, id):
        if id not in self.users:
            raise No("Entity not found: User", "INPUT_ERROR")
        return {"user": self.users[id]}

    def _open(self, creator):
        id = str(uuid.uuid4())
        about = {"id": id, "creatorId": creator, "createdAt": self.stamp(), "issue": ISSUE}
        self.sessions[id] = about | {"activities": []}
        return id

    def _insert(self, rows, row, entity):
        if uuid.UUID(row["id"]).version != 4:
            self.broken.append("an id is not a UUID v4")
        if any(each["id"] == row["id"] for each in rows):
            raise No(f"conflict on insert of {entity}", "INPUT_ERROR")
        rows.append(row)


def _error(message, code, status=200):
    error = {"message": message, "extensions": {"code": code}}
    return as_json({"data": None, "errors": [error]}, status)
