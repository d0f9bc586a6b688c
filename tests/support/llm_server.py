"""A loopback LLM server for the OpenAI, Anthropic and Google protocols, and a scripted model."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.relay import encode_event_stream


@dataclass
class ErrorResponse:
    """A reply that makes the server respond with the HTTP `status`."""

    status: int
    message: str = "failed"
    headers: dict = field(default_factory=dict)


def get_message_text(message):
    """Return the text of an OpenAI `message`, whose content is a string or a list of blocks."""
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "".join(block.get("text", "") for block in content)


def count_images(request):
    """Return the number of images in an OpenAI `request`."""
    return sum(
        block["type"] == "image_url"
        for message in request["messages"]
        if isinstance(message.get("content"), list)
        for block in message["content"]
    )


def get_state_name(request):
    """Return the state that the system prompt of `request` names, or None for other requests."""
    match = re.search(r"# State: (\w+)", get_message_text(request["messages"][0]))
    return match[1] if match else None


def get_tool_results(request):
    """Return the text of each tool message in `request`."""
    return [
        get_message_text(message) for message in request["messages"] if message["role"] == "tool"
    ]


def generate_scripted_reply(request):
    """Return a correct reply for the ray-cast room: text, a JSON object or a list of tool calls."""
    if state := get_state_name(request):
        phase_prompt = json.loads(get_message_text(request["messages"][1]))
        return _generate_agent_turn(state, phase_prompt, get_tool_results(request))
    prompt = get_message_text(request["messages"][0])
    schema_title = re.search(r'"title":"(\w+)","type":"object"}$', prompt)
    return _generate_structured_reply(schema_title[1], prompt) if schema_title else "OK"


def _generate_structured_reply(schema_title, prompt):
    match schema_title:
        case "Tags":
            return {"tags": ["cabinet", "lamp", "wall"]}
        case "ObjectOperabilities":
            parts_by_tag = {"cabinet": ["handle"], "lamp": ["light switch"], "wall": []}
            return {
                "objects": [
                    {"object": tag, "operable": bool(parts), "parts": parts}
                    for tag, parts in parts_by_tag.items()
                    if f'"{tag}"' in prompt.splitlines()[0]
                ]
            }
        case "Captions":
            entries = re.findall(r'"id": "(n\d+)", "detected_label": "(.*?)"', prompt)
            return {
                "captions": [
                    {
                        "id": node_id,
                        "label": label,
                        "description": f"A plain {label}.",
                        "is_real": True,
                    }
                    for node_id, label in entries
                ]
            }
        case "CropAnswers":
            keys = dict.fromkeys(re.findall(r'"(n\d+(?:\+n\d+)?)":', prompt))
            return {"answers": [{"id": key, "answer": "No cord is visible."} for key in keys]}
        case "Feasibility":
            return {
                "feasible": '"handle"' in prompt,
                "relation": "pull to open",
                "reason": "It fits.",
            }
        case "Targets":
            return {"objects": re.findall(r'"id":"(n\d+)","kind":"object","label":"lamp"', prompt)}
        case "ScoredPairs":
            pairs = re.findall(r'"element":{"id":"(n\d+)".*?"object":{"id":"(n\d+)"', prompt)
            return {
                "pairs": [
                    {"element": element, "object": target, "relation": "turn on", "confidence": 0.7}
                    for element, target in pairs
                ]
            }
        case "ColorAnswer":
            return {"color": "yellow"}
    return "OK"


def _generate_agent_turn(state, phase_prompt, tool_results):
    if state == "perceive":
        if tool_results:
            return "Done."
        words = phase_prompt["tagged_objects"]
        return [("detect", {"words": words}), ("fuse", {}), ("caption", {})]
    elements = phase_prompt["elements"]
    objects = phase_prompt["objects"]
    handle_ids = {row["id"] for row in elements if row["label"] == "handle"}
    by_type = []
    if state != "remote" and handle_ids:
        by_type = [
            {
                "element_label": "handle",
                "object_label": label,
                "relation": "pull to open",
                "score": 0.98,
            }
            | ({"reach_m": 0.05} if state == "edges" else {})
            for label in sorted({row["label"] for row in objects} & {"drawer", "cabinet door"})
        ]
    pairs = [
        {"element": element["id"], "object": target["id"]}
        for element in elements
        for target in objects
        if state != "local" and (element["label"], target["label"]) == ("light switch", "lamp")
    ]
    if state == "remote" and pairs and phase_prompt.get("has_images") and not tool_results:
        return [("view_crop", {"pairs": pairs, "question": "Is there a cord?"})]
    proposals = [pair | {"relation": "turn on", "score": 0.7} for pair in pairs]
    linked_ids = {pair["element"] for pair in pairs} | (handle_ids if by_type else set())
    unlinked_ids = [row["id"] for row in elements if row["id"] not in linked_ids]
    return [("link", {"by_type": by_type, "proposals": proposals, "no_edge": unlinked_ids})]


class MockLLMServer:
    """Replies with `self.model(request)`, and records every request and its headers."""

    def __init__(self):
        self.model = generate_scripted_reply
        self.requests = []
        self.headers = []
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                is_json = "json" in self.headers.get("Content-Type", "")
                request = json.loads(body) if is_json else body
                mock.requests.append(request)
                mock.headers.append(self.headers)
                reply = mock.model(request) if is_json else ErrorResponse(200 if body else 404)
                status = 200
                headers = {"Content-Type": "application/json"}
                if isinstance(reply, ErrorResponse):
                    status = reply.status
                    headers |= reply.headers
                    payload = {"error": {"message": reply.message}}
                elif self.path.endswith(":generateContent"):
                    payload = _create_google_payload(reply)
                elif self.path.endswith("/messages"):
                    payload = _create_anthropic_payload(reply)
                else:
                    payload = _create_openai_payload(reply, len(mock.requests))
                response_body = json.dumps(payload).encode()
                if is_json and request.get("stream") and "choices" in payload:
                    response_body = encode_event_stream(payload)
                    headers["Content-Type"] = "text/event-stream"
                self.send_response(status)
                for name, value in ({"Content-Length": len(response_body)} | headers).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(response_body)

            do_GET = do_HEAD = do_PATCH = do_PUT = do_POST

            def log_message(self, *_):
                pass

        self._http_server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._http_server.handle_error = lambda *_: None  # Tests kill clients deliberately.
        self.origin = f"http://127.0.0.1:{self._http_server.server_port}"
        self.url = f"{self.origin}/v1"
        self.settings = {"llm": "openai:scripted", "base_url": self.url}
        threading.Thread(target=self._http_server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        """Stop the server and release its port."""
        self._http_server.shutdown()
        self._http_server.server_close()


def _to_text(value):
    return value if isinstance(value, str) else json.dumps(value)


def _create_openai_payload(reply, request_number):
    message = {"role": "assistant", "content": None if isinstance(reply, list) else _to_text(reply)}
    if isinstance(reply, list):
        message["tool_calls"] = [
            {
                "id": f"c{request_number}-{index}",
                "type": "function",
                "function": {"name": name, "arguments": _to_text(arguments)},
            }
            for index, (name, arguments) in enumerate(reply)
        ]
    return {
        "id": "reply",
        "object": "chat.completion",
        "model": "scripted",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
    }


def _create_anthropic_payload(reply):
    blocks = [{"type": "text", "text": _to_text(reply)}]
    if isinstance(reply, list):
        blocks = [
            {"type": "tool_use", "id": f"t{index}", "name": name, "input": arguments}
            for index, (name, arguments) in enumerate(reply)
        ]
    return {
        "id": "reply",
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": blocks,
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 100, "output_tokens": 10},
    }


def _create_google_payload(reply):
    parts = [{"text": _to_text(reply)}]
    if isinstance(reply, list):
        parts = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in reply]
    return {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}
