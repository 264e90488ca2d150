"""A scripted model on loopback, behind the APIs that the hosts speak.

A script is a generator. It yields a tool's name and arguments, and is sent what the host then showed the model.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import attrs


@attrs.frozen
class Call:
    id: str
    namespace: str | None
    name: str
    arguments: dict


@attrs.frozen
class Shown:
    """What a model sees of one reply."""

    text: str
    pictures: int

    @classmethod
    def of(cls, parts):
        texts = list(_strings(parts))
        pictures = [text for text in texts if "iVBORw0KGgo" in text[:40]]  # The start of a PNG file, in base64.
        return cls("\n".join(text for text in texts if text not in pictures), len(pictures))

    @property
    def reply(self):
        """Forebay's JSON object. A reply that the host has cut does not parse."""
        starts = [self.text.find(f'{{"{key}"') for key in ("semantics", "error", "data")]
        assert max(starts) >= 0, self.text
        return json.JSONDecoder().raw_decode(self.text, min(start for start in starts if start >= 0))[0]


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings(part)


class Anthropic:
    path = "/messages"

    def tools(self, request):
        return [(None, tool["name"]) for tool in request.get("tools", [])]

    def answer(self, request, call):
        blocks = [block for one in request["messages"] if isinstance(one["content"], list) for block in one["content"]]
        return [block["content"] for block in blocks if block.get("tool_use_id") == call.id][-1]

    def events(self, call):
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{call and call.id}", "type": "message", "role": "assistant", "model": "scripted"}
        if call:
            block = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
        yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage}
        yield {"type": "message_stop"}


class OpenAiResponses:
    path = "/responses"

    def tools(self, request):
        found = []
        for tool in request.get("tools", []):
            if tool["type"] == "namespace":
                found += [(tool["name"], inner["name"]) for inner in tool["tools"]]
            else:
                found.append((None, tool.get("name", tool["type"])))
        return found

    def answer(self, request, call):
        return [item["output"] for item in request["input"] if item.get("call_id") == call.id and "output" in item][-1]

    def events(self, call):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
        if call:
            item = {"type": "function_call", "call_id": call.id, "name": call.name, "namespace": call.namespace}
            item["arguments"] = json.dumps(call.arguments)
        yield {"type": "response.created", "response": {"id": "response"}}
        yield {"type": "response.output_item.done", "item": item}
        yield {"type": "response.completed", "response": {"id": "response"}}


class OpenAiChat:
    path = "/chat/completions"

    def tools(self, request):
        return [(None, tool["function"]["name"]) for tool in request.get("tools", [])]

    def answer(self, request, call):
        """This API has no pictures in a tool's message, so a host adds them in a message of their own."""
        messages = request["messages"]
        first = max(index for index, message in enumerate(messages) if message.get("tool_call_id") == call.id)
        return [message["content"] for message in messages[first:]]

    def events(self, call):
        delta = {"content": "Done."}
        if call:
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            delta = {"tool_calls": [{"index": 0, "id": call.id, "type": "function", "function": function}]}
        yield {"choices": [{"index": 0, "delta": delta, "finish_reason": "tool_calls" if call else "stop"}]}


class Gemini:
    path = ":streamGenerateContent"

    def tools(self, request):
        return [(None, one["name"]) for tool in request.get("tools", []) for one in tool["functionDeclarations"]]

    def answer(self, request, call):
        return request["contents"][-1]["parts"]

    def events(self, call):
        part = (
            {"functionCall": {"id": call.id, "name": call.name, "args": call.arguments}} if call else {"text": "Done."}
        )
        yield {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


APIS = (Anthropic(), OpenAiResponses(), OpenAiChat(), Gemini())


class Model(HTTPServer):
    """It counts its calls from `call_0` in every conversation, as some providers do."""

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.first_request = None
        self.has_finished = False
        self.failure = None
        self._script = script
        self._calls = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def next_call(self, api, request):
        """None ends the conversation. A request with no tools is the host's own, such as for a title."""
        tools = api.tools(request)
        if not tools or self.has_finished or self.failure:
            return None
        self.first_request = self.first_request or json.dumps(request)
        try:
            wanted, arguments = self._script.send(
                Shown.of(api.answer(request, self._calls[-1])) if self._calls else None
            )
            offered = [(namespace, name) for namespace, name in tools if name.endswith(wanted)]
            assert offered, f"The model was not offered {wanted}."
        except StopIteration:
            self.has_finished = True
            return None
        except Exception as error:  # The test raises it again in its own thread.
            self.failure = error
            return None
        self._calls.append(Call(f"call_{len(self._calls)}", *offered[0], arguments))
        return self._calls[-1]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        api = next((api for api in APIS if self.path.partition("?")[0].endswith(api.path)), None)
        if api is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in api.events(self.server.next_call(api, request)):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass
