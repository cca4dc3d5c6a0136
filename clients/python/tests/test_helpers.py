import asyncio
import queue
from datetime import date, datetime, timedelta, timezone

import pytest

import memoryd

NOW = datetime(2030, 1, 1, tzinfo=timezone.utc)


def test_working_memory_is_by_session_and_ends_with_its_block_or_ttl(clock, memory):
    clock(NOW)
    memory.working.store("k", None, ttl=300)
    with memory.session("s") as session:
        session.working.store("k", "own")
        session.observe("hello")
        assert (session.working.get("k"), memory.working.get("k", "absent")) == ("own", None)
    assert (session.working.count(), session.turns.count()) == (0, 1)
    clock(NOW + timedelta(seconds=300))
    assert memory.working.get("k", "absent") == "absent"


def test_validators_amend_and_reject_discoveries_for_every_view(memory):
    memory.discoveries.validator(lambda finding: "secret" not in finding["description"])
    memory.discoveries.validator(lambda finding: finding | {"team": "core"})
    discoveries = memory.for_user("u").session("s").discoveries
    discoveries.store({"type": "cause", "description": "The proxy drops sockets", "confidence": 0.85})
    for refused in [{"description": "a secret"}, {"description": "a guess", "confidence": 0.1}]:
        with pytest.raises(memoryd.Rejected):
            discoveries.store(refused)
    where = {"type": "cause", "team": "core", "confidence": {"$gte": 0.8}}
    (hit,) = memory.for_user("u").discoveries.search("proxy", where=where)
    assert (hit.memory.session, hit.memory.category, discoveries.count()) == ("s", "cause", 1)
    assert not discoveries.search("proxy", where={"team": "other"})


def test_an_agent_gets_what_it_said_and_did_within_the_budget(memory):
    memory.put("Gets seasick on a ferry")
    contexts = []

    def reply(context, message):
        contexts.append(context)
        return f"It is {weather('Bergen')}" if "ferry" in message else "word " * 500

    with memory.agent(reply, "s", messages=True, max_tokens=100) as agent:

        @agent.tool
        def weather(city):
            return {"sky": "grey"}["sky" if city == "Bergen" else city]

        for message in ["Take the ferry?", "Is a ferry wise?", "Say more", "And?"]:
            agent.respond(message)
        with pytest.raises(KeyError):
            weather("Oslo")
    day = next(memory.list(tiers=["user"])).observed_at.date()
    assert [(it["role"], it["content"]) for it in contexts[1]] == [
        ("system", f"## About the user\n- [{day}] Gets seasick on a ferry\n"),
        ("user", "Take the ferry?"),
        ("assistant", 'weather (tool call): {"city": "Bergen"}'),
        ("user", "weather (tool result): grey"),
        ("assistant", "It is grey"),
    ]
    assert contexts[3][-1]["content"].endswith("[…]") and contexts[3][-1]["content"].count("word") < 100
    assert next(agent.turns.list(newest_first=True)).text == "KeyError: 'Oslo'"


def test_an_async_agent_keeps_the_message_and_clears_its_scratch_when_it_fails(memory):
    async def reply(context, message):
        raise RuntimeError(await agent.tool(echo)(context))

    async def echo(text):
        return text

    agent = memoryd.AsyncClient().agent(reply, "s")

    async def main():
        async with agent:
            await agent.working.store("goal", "sail")
            await agent.respond("Hello")

    with pytest.raises(RuntimeError, match="- goal: sail"):
        asyncio.run(main())
    assert [(it.tier, it.author) for it in memory.list()] == [("session", None), *[("session", "echo")] * 2]
    with pytest.raises(TypeError, match="async with"), agent:
        pass


def test_handlers_outlive_a_crash_and_their_own_failures(home, clock, memory):
    clock(NOW)
    events = queue.Queue()

    def fail(event):
        events.put(event)
        raise ValueError

    for subscribe in [memory.on_discovery, memory.on_session_end, memory.on_due]:
        subscribe(fail)
    memory.session_end("s")
    assert events.get(timeout=60).session == "s"
    home.kill()
    memory.session_end("t")
    assert events.get(timeout=60).session == "t"
    memory.discoveries.store({"description": "Found"})
    assert events.get(timeout=60).memory.novelty == "novel"
    memory.put("Call back", due_at=NOW + timedelta(hours=1))
    clock(NOW + timedelta(hours=1))
    assert events.get(timeout=60).memory.text == "Call back"


def test_async_handlers_run_until_the_client_closes(home):
    async def main():
        events = asyncio.Queue()
        async with memoryd.AsyncClient() as client:
            await client.on_session_end(events.put)
            await client.session_end("s")
            assert (await events.get()).session == "s"
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run(main())


def test_the_cache_is_shared_by_processes_and_hidden_from_recall(home, memory):
    code = """
import os, memoryd
@memoryd.Client().cache(prefix="p")
def whose(word, times=2):
    return word, os.getpid()
print(whose("ferry") == whose(times=2, word="ferry"), whose("ferry"))
"""
    first = home.python(code)
    assert first.startswith("True ('ferry', ") and home.python(code) == first
    memory.index_create("value", "text")
    assert (memory.count(), len(memory.recall("ferry")), memory.context("ferry").text) == (1, 0, "")
    assert not memory.collection_configure("cache/p").searchable


def test_the_cache_keeps_types_apart_and_is_bounded(clock, memory):
    clock(NOW)
    calls = []

    @memory.cache(ttl=60, max_items=12)
    async def same(value):
        calls.append(value)
        return value

    values = [1, 1.0, True, "1", b"1", [1], (1,), {1}, None, 2**80, {(1, 2): NOW}, date(2024, 5, 8)]
    assert [repr(asyncio.run(same(value))) for value in values * 2] == [*map(repr, values)] * 2
    assert len(calls) == len(values)
    asyncio.run(same("one more"))
    assert memory.count() == 12
    clock(NOW + timedelta(seconds=60))
    assert memory.count() == 0
    with pytest.raises(TypeError, match="plain data"):
        asyncio.run(same(object()))
    with pytest.warns(UserWarning, match="not cached"):
        assert len(memory.cache()(lambda: bytes(17 << 20))()) == 17 << 20
