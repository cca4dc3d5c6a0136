"""The cases that all three clients run."""

import asyncio
import inspect
import json
from array import array
from datetime import datetime, timezone

import pytest
from conftest import ROOT

import memoryd
from memoryd.replies import Reply

CASES = json.loads((ROOT / "clients/cases.json").read_text())
NATIVE = {
    "$hex": bytes.fromhex,
    "$int": int,
    "$time": lambda ms: datetime.fromtimestamp(ms / 1000, timezone.utc),
    "$f32": lambda numbers: array("f", numbers),
    "$f64": lambda numbers: array("d", numbers),
}


def native(given, ids):
    if isinstance(given, dict):
        wrapper = next((name for name in given if name in NATIVE), None)
        return NATIVE[wrapper](given[wrapper]) if wrapper else {k: native(v, ids) for k, v in given.items()}
    if isinstance(given, list):
        return [native(item, ids) for item in given]
    return ids.get(given, given)


def assert_has(actual, expected):
    if isinstance(expected, dict):
        for name, wanted in expected.items():
            assert_has(getattr(actual, name) if isinstance(actual, Reply) else actual[name], wanted)
    elif isinstance(expected, list):
        for item, wanted in zip(actual, expected, strict=True):
            assert_has(item, wanted)
    else:
        assert (actual, type(actual)) == (expected, type(expected))


async def call(client, op, arguments):
    if "from" in arguments:
        arguments["from_"] = arguments.pop("from")
    if op == "batch":
        arguments["ops"] = [(step["op"], step["args"]) for step in arguments["ops"]]
    if op == "settle":
        arguments["timeout"] = arguments.pop("timeout_ms") / 1000
    reply = getattr(client, "import_" if op == "import" else op.replace(".", "_"))(**arguments)
    if inspect.isasyncgen(reply):
        return [item async for item in reply]
    if inspect.isgenerator(reply):
        return list(reply)
    return await reply if isinstance(client, memoryd.AsyncClient) else reply


@pytest.mark.parametrize("kind", [memoryd.Client, memoryd.AsyncClient])
@pytest.mark.parametrize("name", CASES)
def test_case(home, kind, name):
    client, ids = kind(), {}
    for step in CASES[name]:
        calling = call(client, step["op"], native(step["args"], ids))
        if "error" in step:
            with pytest.raises(memoryd.MemorydError) as refusal:
                asyncio.run(calling)
            assert (refusal.value.code, refusal.value.index) == (step["error"], step.get("index"))
            continue
        reply, expected = asyncio.run(calling), native(step["ok"], ids)
        if step["op"] == "get" or not isinstance(reply, Reply):
            (expected,) = expected.values()
        assert_has(reply, expected)
        if "keep" in step:
            ids["$" + step["keep"]] = reply.id
