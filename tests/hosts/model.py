"""A stand-in for the model APIs of Anthropic, OpenAI and Google. It answers from a script."""

import json
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


@dataclass
class Step:
    """One response of the model: some text, and then perhaps a tool call."""

    text: str
    tool: str | None = None
    arguments: Json = field(default_factory=dict)
    # OpenAI's API groups the tools of an MCP server.
    namespace: str | None = None


def new_id(prefix: str) -> str:
    return prefix + uuid.uuid4().hex[:24]


def anthropic(step: Step) -> list[Json]:
    usage = {"input_tokens": 10, "output_tokens": 10}
    message = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": "mock", "content": []}
    blocks: list[tuple[Json, Json]] = [
        ({"type": "thinking", "thinking": ""}, {"type": "thinking_delta", "thinking": "PRIVATE THOUGHT"}),
        ({"type": "text", "text": ""}, {"type": "text_delta", "text": step.text}),
    ]
    if step.tool:
        call = {"type": "tool_use", "id": new_id("toolu_"), "name": step.tool, "input": {}}
        blocks.append((call, {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}))
    events: list[Json] = [{"type": "message_start", "message": message | {"usage": usage}}]
    for index, (block, delta) in enumerate(blocks):
        events += [
            {"type": "content_block_start", "index": index, "content_block": block},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    stop = {"stop_reason": "tool_use" if step.tool else "end_turn"}
    return [*events, {"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]


def openai(step: Step) -> list[Json]:
    thought = [{"type": "summary_text", "text": "PRIVATE THOUGHT"}]
    text = [{"type": "output_text", "text": step.text}]
    items: list[Json] = [
        {"type": "reasoning", "id": new_id("rs_"), "summary": thought},
        {"type": "message", "role": "assistant", "id": new_id("msg_"), "content": text},
    ]
    call = {"call_id": new_id("call_"), "name": step.tool, "namespace": step.namespace}
    if step.tool == "apply_patch":
        items.append(call | {"type": "custom_tool_call"} | step.arguments)
    elif step.tool:
        items.append(call | {"type": "function_call", "arguments": json.dumps(step.arguments)})
    usage = {"input_tokens": 10, "output_tokens": 10, "total_tokens": 20}
    response = {"id": new_id("resp_"), "usage": usage}
    return [
        {"type": "response.created", "response": response},
        *({"type": "response.output_item.done", "item": item} for item in items),
        {"type": "response.completed", "response": response},
    ]


def google(step: Step) -> list[Json]:
    parts: list[Json] = [{"text": "**Plan** PRIVATE THOUGHT", "thought": True}, {"text": step.text}]
    if step.tool:
        parts.append({"functionCall": {"name": step.tool, "args": step.arguments}})
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 10, "totalTokenCount": 20}
    chunks: list[Json] = [{"candidates": [{"content": {"role": "model", "parts": [it]}}]} for it in parts]
    chunks[-1]["candidates"][0]["finishReason"] = "STOP"
    chunks[-1]["usageMetadata"] = usage
    return chunks


class Model:
    """Serves on a free loopback port, and keeps the body of each request for a response."""

    def __init__(self) -> None:
        self.script: list[Step] = []
        self.requests: list[str] = []
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["content-length"])).decode()
                answer = model.answer(self.path.split("?")[0], body)
                self.send_response(404 if answer is None else 200)
                self.send_header("content-type", "text/event-stream")
                self.end_headers()
                self.wfile.write((answer or "").encode())

            def log_message(self, format: str, *arguments: object) -> None:
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def next_step(self) -> Step:
        return self.script.pop(0) if self.script else Step("Done.")

    def answer(self, path: str, body: str) -> str | None:
        # Gemini CLI asks for a summary without streaming.
        if path.endswith(":generateContent"):
            return json.dumps(google(self.next_step())[-1])
        apis = {"/messages": anthropic, "/responses": openai, ":streamGenerateContent": google}
        api = next((api for end, api in apis.items() if path.endswith(end)), None)
        if api is None:
            return None
        self.requests.append(body)
        events = api(self.next_step())
        names = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
        return "".join(f"{name}data: {json.dumps(it)}\n\n" for name, it in zip(names, events, strict=True))
