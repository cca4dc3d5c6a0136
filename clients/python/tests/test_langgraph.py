import asyncio
import random
import zlib
from datetime import datetime, timedelta, timezone
from typing import Annotated, TypedDict

import pytest
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt

from memoryd.langgraph import MemorydSaver, MemorydStore

NAMESPACES = [("a",), ("a", "b"), ("a", "b", "c"), ("ab",), ("b", "b"), ("é", "%")]
SCALARS = [0, 1, 1.0, True, False, 2.5, "x", "1", None]


def embed(texts):
    return [[random.Random(zlib.crc32(text.encode()) + i).gauss(0, 1) for i in range(8)] for text in texts]


def random_filter(chance):
    conditions = {
        "n": {chance.choice(["$gt", "$gte", "$lt", "$lte", "$eq", "$ne"]): chance.randrange(5)},
        "s": chance.choice([chance.choice(SCALARS), {"$ne": chance.choice(SCALARS)}]),
        "a.b": chance.choice(SCALARS),
        "map": {"inner": chance.choice(SCALARS)},
        "list": chance.choice([[], [1], [1, "x"]]),
        "absent": None,
    }
    return dict(chance.sample(sorted(conditions.items()), chance.randrange(3)))


def random_value(chance):
    value = {name: chance.choice(SCALARS) for name in chance.sample(["s", "a.b"], chance.randrange(3))}
    return value | {
        "n": chance.randrange(5),
        "title": f"title {chance.random()}",
        "body": f"body {chance.random()}",
        "map": {"inner": chance.choice(SCALARS), "other": 1},
        "list": chance.choice([[], [1], [True, "x"], [1, "x", 2]]),
    }


def seen(items):
    return [(it.namespace, it.key, it.value, pytest.approx(it.score, abs=1e-9)) for it in items]


@pytest.mark.parametrize("is_async", [False, True])
def test_random_operations_get_the_answers_of_langgraphs_own_store(memory, is_async):
    index, chance = {"embed": embed, "dims": 8, "fields": ["title", "body"]}, random.Random(is_async)
    ours, theirs, found = MemorydStore(memory, index=index), InMemoryStore(index=index), 0

    def both(name, *arguments, **options):
        own = getattr(ours, "a" * is_async + name)(*arguments, **options)
        return asyncio.run(own) if is_async else own, getattr(theirs, name)(*arguments, **options)

    for _ in range(400):
        namespace, key = chance.choice(NAMESPACES), chance.choice("klmno")
        prefix, where = namespace[: chance.randrange(3)], random_filter(chance)
        page = {"limit": chance.randrange(1, 8), "offset": chance.randrange(3)}
        if chance.random() < 0.2:
            both("delete", namespace, key)
        else:
            both("put", namespace, key, random_value(chance))
        own, reference = both("get", namespace, chance.choice("klmno"))
        assert (own and own.value) == (reference and reference.value)

        own, reference = both("search", prefix, filter=where, query=f"query {chance.random()}", **page)
        assert seen(own) == seen(reference)
        found += len(own)
        # LangGraph's store has its namespaces in the order in which they were first touched, even by a read.
        own, reference = (
            sorted(it, key=lambda it: it.namespace) for it in both("search", prefix, filter=where, limit=99)
        )
        assert seen(own) == seen(reference)

        # It also goes on listing those that are empty.
        for empty in [name for name, items in theirs._data.items() if not items]:
            del theirs._data[empty]
        pattern = {
            side: tuple(chance.choices(["a", "b", "*"], k=chance.randrange(3)))
            for side in ["prefix", "suffix"]
        }
        own, reference = both("list_namespaces", **pattern, max_depth=chance.choice([None, 1, 2]), **page)
        assert own == reference
    assert found > 400
    assert memory.count() == 2 * len(theirs.search((), limit=99))


@pytest.mark.parametrize("index", [None, {"embed": embed, "fields": ["a", "b"]}])
def test_a_read_renews_a_ttl_and_what_is_not_indexed_comes_last(clock, memory, index):
    start, store = (
        datetime(2030, 1, 1, tzinfo=timezone.utc),
        MemorydStore(memory, index=index, ttl={"default_ttl": 10}),
    )
    clock(start)
    store.put(("n",), "plain", {"a": "ferry"}, index=False, ttl=None)
    store.put(("n",), "read", {"a": "early ferry", "b": "boat"})
    store.put(("m",), "unread", {"a": "ferry", "b": "boat"})
    written = store.get(("n",), "read")
    clock(start + timedelta(minutes=9))
    store.get(("m",), "unread", refresh_ttl=False)
    assert [(it.key, it.score is None) for it in store.search(("n",), query="ferry")] == [
        ("read", False),
        ("plain", True),
    ]
    clock(start + timedelta(minutes=18))
    assert (store.get(("n",), "read", refresh_ttl=False), store.get(("m",), "unread")) == (written, None)
    clock(start + timedelta(minutes=19))
    assert memory.count() == 1


def test_the_checkpointer_passes_every_conformance_test(memory):
    @checkpointer_test(name="memoryd")
    async def saver():
        yield MemorydSaver(memory.for_user(str(random.random())))

    results = asyncio.run(validate(saver)).results
    assert {name: it.failures for name, it in results.items() if not (it.passed and it.tests_passed)} == {}
    assert len(results) == 8


def test_a_graph_remembers_across_two_processes(home):
    code = """
import sys
from langgraph.graph import START, MessagesState, StateGraph
from memoryd.langgraph import MemorydSaver, MemorydStore

def answer(state, *, store):
    said = state["messages"][-1].content
    earlier = [it.value["said"] for it in store.search(("u",), query=said)]
    store.put(("u",), said, {"said": said})
    return {"messages": [("assistant", f"{len(state['messages'])} {earlier}")]}

graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer")
graph = graph.compile(store=MemorydStore(), checkpointer=MemorydSaver())
state = graph.invoke({"messages": [("user", sys.argv[1])]}, {"configurable": {"thread_id": 1}})
print(state["messages"][-1].content)
"""
    assert home.python(code, "I like ferries") == "1 []\n"
    home.run("stop")
    assert home.python(code, "Which ferry?") == "3 ['I like ferries']\n"


def test_a_pruned_thread_keeps_its_delta_channel_and_its_interrupt(memory):
    class State(TypedDict):
        log: Annotated[
            list,
            DeltaChannel(
                lambda log, writes: [*(log or []), *(it for w in writes for it in w)], snapshot_frequency=7
            ),
        ]

    saver, config = MemorydSaver(memory), {"configurable": {"thread_id": "t"}}
    graph = StateGraph(State).add_node("ask", lambda state: {"log": [interrupt("?")]}).add_edge(START, "ask")
    graph = graph.compile(checkpointer=saver)
    for number in range(5):
        graph.invoke({"log": [number]}, config)
        saver.prune(["t"])
        state = graph.invoke(Command(resume="ok"), config)
    assert state["log"] == [0, "ok", 1, "ok", 2, "ok", 3, "ok", 4, "ok"]
    assert len(list(saver.list(config))) < 10
    assert not memory.collection_configure("langgraph-checkpoints").searchable
