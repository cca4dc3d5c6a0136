import asyncio
import random

from agents import Agent, RunConfig, Runner, SessionSettings, SQLiteSession, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from memoryd.openai_agents import MemorydSession

ITEMS = [
    {"role": "user", "content": "yes"},
    {"role": "user", "content": " "},
    {"role": "assistant", "content": [{"type": "output_text", "text": "é 发票"}, {"type": "refusal"}]},
    {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "c", "output": [{"type": "input_image", "image_url": "u"}]},
    {"type": "reasoning", "summary": (), "extra": {1: None}},
]


def test_random_operations_get_the_answers_of_sqlitesession(memory):
    chance = random.Random(3)
    settings = {"s": SessionSettings(), "s2": SessionSettings(limit=2)}
    pairs = [
        (MemorydSession(name, memory, session_settings=it), SQLiteSession(name, session_settings=it))
        for name, it in settings.items()
    ]
    memory.put("Another agent's turn", session="s")
    for _ in range(300):
        calls = [
            ("add_items", [chance.choices(ITEMS, k=chance.randrange(4))]),
            ("get_items", [chance.choice([None, -1, 0, 1, 3, 500])]),
            ("pop_item", []),
            ("clear_session", []),
        ]
        (name, arguments), pair = chance.choices(calls, [10, 10, 5, 1])[0], chance.choice(pairs)
        ours, theirs = (asyncio.run(getattr(session, name)(*arguments)) for session in pair)
        assert ours == theirs
    assert memory.count(collections=["default"]) == 1


def test_a_runner_gives_its_model_the_same_history(memory):
    @function_tool
    def weather(city: str) -> str:
        return f"Rain in {city}"

    def last_input(new_session):
        call = function_call("weather", {"city": "Bergen"}, call_id="c1")
        model = ScriptedModel([[call], [assistant_message("Stay home")], [assistant_message("Because")]])
        for message in ["Shall we sail?", "Why?"]:
            agent, config = Agent(name="a", model=model, tools=[weather]), RunConfig(tracing_disabled=True)
            asyncio.run(Runner.run(agent, message, session=new_session(), run_config=config))
        return model.last_call.input

    reference = SQLiteSession("s")
    ours = last_input(lambda: MemorydSession("s", memory))
    assert len(ours) == 5 and ours == last_input(lambda: reference)
    assert "- tool result: Rain in Bergen\n- assistant: Stay home\n" in memory.context(session="s").text
