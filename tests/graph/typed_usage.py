"""Input for mypy, never executed. Each `type: ignore` marks an error that mypy must detect."""

from typing import NewType, assert_type

from pydantic import BaseModel

import gatewright as gw


class Topic(BaseModel):
    text: str


Draft = NewType("Draft", str)


@gw.llm(Draft, temperature=0.7)
def write(topic: Topic, last: gw.Rejected[Draft] | None) -> str:
    return topic.text + (last.reason if last else "")


@gw.gate
def check_length(draft: Draft) -> gw.Accept | gw.Reject:
    return gw.Accept()


@gw.router(name="pick")
def is_empty(topic: Topic) -> bool:
    return not topic.text


@gw.node(max_calls=2)
async def ask(topic: Topic, llm: gw.LLM) -> Draft:
    return assert_type(await llm.ask(topic.text, Draft), Draft)


@gw.effect(after=check_length)
def send(draft: gw.Accepted[Draft], key: gw.Key) -> None:
    assert_type(draft.value, Draft)


topic = Topic(text="")
assert_type(write(topic, None), str)
assert_type(check_length.named("again")(Draft("")), gw.Accept | gw.Reject)
assert_type(is_empty(topic=topic), bool)
check_length(topic)  # type: ignore[arg-type]
gw.node(tiemout=3)  # type: ignore[call-overload]

graph = gw.Graph("g", input=Topic, output=Draft, id=lambda topic: topic.text)
assert_type(graph, gw.Graph[Topic, Draft])
assert_type(gw.Graph("g", input=Topic), gw.Graph[Topic, None])
graph.chain(gw.START, gw.parallel(gw.each(ask, limit=3), write), gw.judge(Draft, "It is polite."), gw.END)
graph.branch(check_length, accept=send, reject=gw.loop(write, attempts=3, then=gw.DEAD_LETTER))
gw.loop(write, attempts=3)  # type: ignore[call-arg]
graph.chain(gw.START, "write")  # type: ignore[arg-type]
assert_type(graph.check().calls.max, int)

with gw.Engine(db=None) as engine:
    assert_type(engine.run(graph, topic).output, Draft | None)
