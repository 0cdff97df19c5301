"""The `email` workflow without Gatewright's engine: in LangGraph, and as a plain loop on Gatewright's model client.

Both read the prompts from prompts.json, so that they send the same requests without importing the workflow.
"""

import asyncio
import csv
import gc
import json
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypedDict

from pydantic import BaseModel, Field
lazy from langchain_openai import ChatOpenAI
lazy from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
lazy from langgraph.graph import END, START, StateGraph

lazy from gatewright.models.protocol import Message, Request
lazy from gatewright.models.providers import create_model

CONCURRENCY = 64
MAX_ATTEMPTS = 3

type ModelCaller = Callable[[str, str], Awaitable[Any]]
"""A function that takes a node name and a prompt, and returns the parsed reply."""


class Points(BaseModel):
    points: list[str] = Field(min_length=1, max_length=3)


class Judgement(BaseModel):
    reason: str
    criterion_1: bool


class Draft(BaseModel):
    text: str


class Email(BaseModel):
    subject: str
    body: str


class EmailState(TypedDict, total=False):
    topic: str
    points: list[str]
    attempt_count: int
    is_accepted: bool
    draft: str
    body: str


REPLY_TYPES = {"extract_points": Points, "check_points": Judgement, "write_draft": Draft, "polish_final": Email}


def _create_steps(call_model: ModelCaller) -> list[Callable[[EmailState], Awaitable[EmailState]]]:
    async def extract_points(state: EmailState) -> EmailState:
        reply = await call_model("extract_points", f"Topic: {state['topic']}")
        return {"points": reply.points, "attempt_count": state.get("attempt_count", 0) + 1}

    async def check_points(state: EmailState) -> EmailState:
        prompt = f"Topic: {json.dumps({'topic': state['topic']})}\nPoints: {json.dumps({'points': state['points']})}"
        reply = await call_model("check_points", prompt)
        return {"is_accepted": reply.criterion_1}

    async def write_draft(state: EmailState) -> EmailState:
        reply = await call_model("write_draft", f"Topic: {state['topic']}\nPoints: {' '.join(state['points'])}")
        return {"draft": reply.text}

    async def polish_final(state: EmailState) -> EmailState:
        reply = await call_model("polish_final", state["draft"])
        return {"body": reply.body}

    return [extract_points, check_points, write_draft, polish_final]


async def _process_topics(run_workflow: Callable[[str], Awaitable[EmailState]]) -> None:
    """Run the workflow on each row of topics.csv, and write results.csv."""
    semaphore = asyncio.Semaphore(CONCURRENCY)

    async def process_topic(topic: str) -> list[str]:
        async with semaphore:
            return [(await run_workflow(topic))["body"]]

    with open("topics.csv", newline="") as input_file, open("results.csv", "w", newline="") as output_file:
        output_rows = await asyncio.gather(*(process_topic(row["topic"]) for row in csv.DictReader(input_file)))
        csv.writer(output_file).writerows([["body"], *output_rows])


async def run_plain_loop(templates: dict[str, Any]) -> None:
    model = create_model("openai-chat:loopback")
    await model.prepare()
    examples = {
        node: [Message(role, (text,)) for role, text in template["examples"]] for node, template in templates.items()
    }

    async def call_model(node: str, prompt: str) -> Any:
        template = templates[node]
        messages = (*examples[node], Message("user", (prompt,)))
        reply = await model.complete(Request(messages, template["system"], template["schema"], template["temperature"]))
        return REPLY_TYPES[node].model_validate_json(reply.text)

    steps = _create_steps(call_model)

    async def run_workflow(topic: str) -> EmailState:
        state: EmailState = {"topic": topic}
        for step in steps:
            state |= await step(state)
        return state

    await _process_topics(run_workflow)
    await model.close()


async def run_langgraph(templates: dict[str, Any], *, is_durable: bool) -> None:
    models = {
        node: ChatOpenAI(model="loopback", temperature=template["temperature"]).with_structured_output(
            REPLY_TYPES[node]
        )
        for node, template in templates.items()
    }

    async def call_model(node: str, prompt: str) -> Any:
        template = templates[node]
        return await models[node].ainvoke([("system", template["system"]), *template["examples"], ("user", prompt)])

    def select_next_node(state: EmailState) -> str:
        if state["is_accepted"]:
            return "write_draft"
        return "extract_points" if state["attempt_count"] < MAX_ATTEMPTS else END

    steps = _create_steps(call_model)
    builder = StateGraph(EmailState).add_sequence(steps[:2]).add_sequence(steps[2:]).add_edge(START, "extract_points")
    builder.add_conditional_edges("check_points", select_next_node).add_edge("polish_final", END)
    async with AsyncSqliteSaver.from_conn_string("checkpoints.db") as saver:
        graph = builder.compile(checkpointer=saver if is_durable else None)
        options: Any = {"durability": "sync"} if is_durable else {}
        await _process_topics(
            lambda topic: graph.ainvoke({"topic": topic}, {"configurable": {"thread_id": topic}}, **options)
        )


def main(variant: str) -> None:
    # Gatewright's command line configures the garbage collector in the same way.
    gc.set_threshold(50_000)
    gc.freeze()
    templates = json.loads(Path("prompts.json").read_text())
    if variant == "plain_loop":
        asyncio.run(run_plain_loop(templates))
    else:
        asyncio.run(run_langgraph(templates, is_durable=variant == "langgraph"))


if __name__ == "__main__":
    main(sys.argv[1])
