"""A scripted model behind the streaming APIs that the coding clients call.

A model is a function from a `Request` to a step: `Say`, `Use`, `Shell`, `Fail` or `Stall`.
"""

import json
import re
import threading
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKENS = 130
"""What each reply uses: 20 fresh and 100 cached tokens in, and 10 out."""


@dataclass
class Say:
    text: str
    stop: str | None = None
    """The provider's word for a reply that did not end by itself."""


@dataclass
class Use:
    name: str
    input: dict | str
    namespace: str | None = None


@dataclass
class Shell:
    """A command, through whichever shell tool the client offers."""

    command: str


@dataclass
class Fail:
    status: int | None
    """None drops the connection."""
    error: dict
    """With status 200, it comes as an event of the stream."""
    headers: dict = field(default_factory=dict)


@dataclass
class Stall:
    """A reply that never ends."""

    after: str = "request"
    """What comes last: the `request`, the stream's `start`, or more and more `text`."""
    hangs_up: bool = False
    """Whether the connection is then closed."""


def strings(value):
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return [text for part in parts for text in strings(part)]
    return [value] if isinstance(value, str) else []


@dataclass
class Request:
    body: dict
    headers: dict
    path: str

    @property
    def client(self):
        if self.path.endswith("/chat/completions"):
            return "opencode" if "opencode" in self.headers["user-agent"] else "copilot"
        if "contents" in self.body:
            return "gemini"
        return "claude" if "messages" in self.body else "codex"

    @property
    def model(self):
        return self.body.get("model") or re.search("/models/(.*):", self.path)[1]

    @property
    def tools(self):
        """The names of the tools that the model is offered."""
        offered = self.body.get("tools", [])
        listed = [each for tool in offered for each in tool.get("functionDeclarations", [tool])]
        return [tool.get("function", tool).get("name") for tool in listed]

    @property
    def text(self):
        """All that the model is shown."""
        return "\n".join(strings(self.body))

    @property
    def results(self):
        """What each tool call so far gave back."""
        if self.client == "codex":
            found = [item["output"] for item in self.body["input"] if "output" in item]
        elif self.client == "gemini":
            parts = [part for content in self.body["contents"] for part in content["parts"]]
            found = [p["functionResponse"]["response"] for p in parts if "functionResponse" in p]
        elif self.client != "claude":
            found = [each["content"] for each in self.body["messages"] if each["role"] == "tool"]
        else:
            contents = [message["content"] for message in self.body["messages"]]
            blocks = [block for each in contents if isinstance(each, list) for block in each]
            found = [block["content"] for block in blocks if block["type"] == "tool_result"]
        return ["\n".join(strings(result)) for result in found]


def script(*steps):
    """A model that takes one step for each tool result so far, and then repeats the last."""

    def model(request):
        step = steps[min(len(request.results), len(steps) - 1)]
        return step(request) if callable(step) else step

    return model


def _new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


def _messages_events(step, request):
    if isinstance(step, Fail):
        return [{"type": "error", "error": step.error}]
    if isinstance(step, Shell):
        step = Use("Bash", {"command": step.command})
    if isinstance(step, Use):
        block = {"type": "tool_use", "id": _new_id("toolu"), "name": step.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.input)}
        stop = "tool_use"
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step.text}
        stop = step.stop or "end_turn"
    message = {
        "id": _new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": request.body["model"],
        "content": [],
        "usage": {"input_tokens": 20, "cache_read_input_tokens": 100, "output_tokens": 0},
    }
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 10}},
        {"type": "message_stop"},
    ]


def _responses_item(step, request):
    if isinstance(step, Say):
        content = [{"type": "output_text", "text": step.text}]
        return {"type": "message", "id": _new_id("msg"), "role": "assistant", "content": content}
    if isinstance(step, Shell):
        arguments = {"cmd": step.command, "login": False}
        if any(tool.get("name") == "exec_command" for tool in request.body.get("tools", [])):
            step = Use("exec_command", arguments)
        else:
            code = f"text((await tools.exec_command({json.dumps(arguments)})).output)"
            step = Use("exec", code)
    item = {"call_id": _new_id("call"), "name": step.name, "namespace": step.namespace}
    if isinstance(step.input, str):
        return {**item, "type": "custom_tool_call", "input": step.input}
    return {**item, "type": "function_call", "arguments": json.dumps(step.input)}


def _responses_events(step, request):
    response = {"id": _new_id("resp")}
    start = {"type": "response.created", "response": response}
    if isinstance(step, Fail):
        return [start, {"type": "response.failed", "response": {**response, "error": step.error}}]
    usage = {
        "input_tokens": 120,
        "input_tokens_details": {"cached_tokens": 100},
        "output_tokens": 10,
        "total_tokens": TOKENS,
    }
    end = {"type": "response.completed", "response": {**response, "usage": usage}}
    if isinstance(step, Say) and step.stop:
        end["type"] = "response.incomplete"
        end["response"]["incomplete_details"] = {"reason": step.stop}
    item = {"type": "response.output_item.done", "item": _responses_item(step, request)}
    return [start, item, end]


def _chat_events(step, request):
    if isinstance(step, Fail):
        return [{"error": step.error}]
    if isinstance(step, Shell):
        step = Use("bash", {"command": step.command, "description": "A command"})
    if isinstance(step, Use):
        function = {"name": step.name, "arguments": json.dumps(step.input)}
        call = {"index": 0, "id": _new_id("call"), "type": "function", "function": function}
        delta, stop = {"tool_calls": [call]}, "tool_calls"
    else:
        delta, stop = {"content": step.text}, step.stop or "stop"
    usage = {
        "prompt_tokens": 120,
        "prompt_tokens_details": {"cached_tokens": 100},
        "completion_tokens": 10,
        "total_tokens": TOKENS,
    }
    chunk = {"id": _new_id("chat"), "object": "chat.completion.chunk", "model": request.model}
    return [
        {**chunk, "choices": [{"index": 0, "delta": {"role": "assistant"}}]},
        {**chunk, "choices": [{"index": 0, "delta": delta}]},
        {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": stop}], "usage": usage},
    ]


def _gemini_events(step, request):
    if isinstance(step, Fail):
        return [{"error": step.error}]
    if isinstance(step, Shell):
        step = Use("run_shell_command", {"command": step.command})
    if isinstance(step, Use):
        part, stop = {"functionCall": {"name": step.name, "args": step.input}}, "STOP"
    else:
        part, stop = {"text": step.text}, step.stop or "STOP"
    usage = {
        "promptTokenCount": 120,
        "cachedContentTokenCount": 100,
        "candidatesTokenCount": 10,
        "totalTokenCount": TOKENS,
    }
    reply = {"content": {"role": "model", "parts": [part]}, "finishReason": stop}
    return [{"candidates": [reply], "usageMetadata": usage, "modelVersion": request.model}]


_ROUTES = {
    "/v1/messages": _messages_events,
    "/v1/responses": _responses_events,
    "/v1/chat/completions": _chat_events,
    ":streamGenerateContent": _gemini_events,
    ":generateContent": _gemini_events,
}
"""By the end of the path."""


def _stream(events):
    names = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
    return "".join(f"{n}data: {json.dumps(e)}\n\n" for n, e in zip(names, events, strict=True))


def _unfinished(events):
    """The events that start a reply, those that open its text, and one that adds to that."""
    if "candidates" in events[0]:
        return [], [], {"candidates": [{"content": events[0]["candidates"][0]["content"]}]}
    start, opening, more = events[:3]
    if "choices" in start:
        return [start], [], opening
    if "item" in opening:
        opening = {**opening, "type": "response.output_item.added"}
        more = {"type": "response.output_text.delta", "delta": "More. "}
    return [start], [opening], more


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        api, path = self.server.api, self.path.partition("?")[0]
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if path in api.documents:
            return self._send(200, "application/json", json.dumps(api.documents[path]))
        if not (route := next((r for end, r in _ROUTES.items() if path.endswith(end)), None)):
            return self.send_error(404)
        request = Request(body, {name.lower(): value for name, value in self.headers.items()}, path)
        api.requests.append(request)
        step = api.model(request)
        if isinstance(step, Stall):
            return self._stall(step, route(Say("More. "), request))
        if isinstance(step, Fail) and step.status is None:
            return None
        is_streamed = body.get("stream") or "stream" in path
        if isinstance(step, Fail) and step.status == 200 and not is_streamed:
            step = Fail(529, step.error)
        if isinstance(step, Fail) and step.status != 200:
            content = json.dumps({"type": "error", "error": step.error})
            return self._send(step.status, "application/json", content, step.headers)
        events = route(step, request)
        if path.endswith(":generateContent"):
            return self._send(200, "application/json", json.dumps(events[0]))
        end = "data: [DONE]\n\n" if route is _chat_events else ""
        return self._send(200, "text/event-stream", _stream(events) + end)

    def _stall(self, step, events):
        start, opening, more = _unfinished(events)
        with suppress(ConnectionError):
            if step.after != "request":
                self.send_response(200)
                self.send_header("content-type", "text/event-stream")
                self.end_headers()
                first = start + opening if step.after == "text" else start
                self.wfile.write(_stream(first).encode())
            while not self.server.closing.wait(0.2):
                if step.after == "text":
                    self.wfile.write(_stream([more]).encode())
                if step.hangs_up:
                    break

    def do_GET(self):
        self._send(404, "application/json", "{}")

    def _send(self, status, kind, content, headers=()):
        with suppress(ConnectionError):  # a client that ran out of time has gone
            self.send_response(status)
            for name, value in {"content-type": kind, **dict(headers)}.items():
                self.send_header(name, str(value))
            self.send_header("content-length", str(len(content.encode())))
            self.end_headers()
            self.wfile.write(content.encode())

    def log_message(self, *_):
        pass


@dataclass
class Api:
    url: str
    model: object
    requests: list = field(default_factory=list)
    documents: dict = field(default_factory=dict)
    """Fixed JSON answers for other paths."""

    @property
    def seen(self):
        return "\n".join(request.text for request in self.requests)


@contextmanager
def serving(model):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.api = Api(f"http://127.0.0.1:{server.server_port}", model)
        server.closing = threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.api
        finally:
            server.closing.set()
            server.shutdown()
