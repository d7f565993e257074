"""LangGraph on SQLite: its functional API, which replays, or with "graph" its graph API."""

import sys
import time
import uuid
from typing import Any, TypedDict

from common import DETAILS, serve
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt


class State(TypedDict, total=False):
    left: int
    details: dict[str, str]
    answer: str
    began: float


def functional(saver: SqliteSaver) -> Any:
    @task
    def work() -> dict[str, str]:
        return DETAILS

    @task
    def next_step() -> State:
        return {"began": time.process_time()}

    @entrypoint(checkpointer=saver)
    def one_approval(state: State) -> State:
        for _ in range(state["left"]):
            work().result()
        # An interrupt has no timeout.
        return next_step().result() if interrupt("Refund this order?") == "approve" else {}

    return one_approval


def graph(saver: SqliteSaver) -> Any:
    built = StateGraph(State)
    built.add_node("work", lambda state: {"left": state["left"] - 1, "details": DETAILS})
    built.add_node("ask", lambda state: {"answer": interrupt("Refund this order?")})
    built.add_node("next", lambda state: {"began": time.process_time()})
    built.add_edge(START, "work")
    built.add_conditional_edges("work", lambda state: "work" if state["left"] else "ask")
    built.add_conditional_edges("ask", lambda s: "next" if s["answer"] == "approve" else END)
    return built.compile(checkpointer=saver)


def flow(steps: int) -> float:
    config = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": steps + 10}
    workflow.invoke({"left": steps}, config)
    began = time.process_time()
    return workflow.invoke(Command(resume="approve"), config)["began"] - began


with SqliteSaver.from_conn_string(f"{uuid.uuid4().hex}.sqlite") as saver:
    workflow = (graph if "graph" in sys.argv else functional)(saver)
    serve(flow)
