"""An OpenAI-compatible loopback server that relays each request through a directory.

Any program or person that can read text and image files can then act as the provider. Request N is
written to DIRECTORY/N.txt, with its images beside it. To respond, write DIRECTORY/N.reply: either
the reply text, or {"tool_calls": [{"name": ..., "arguments": {...}}]}.

python -m benchmarks.relay DIRECTORY [--port N]
"""

import argparse
import base64
import io
import json
import re
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from pathlib import Path
from typing import Any

from PIL import Image

POLL_INTERVAL_S = 0.2


def write_transcript(request: dict[str, Any], path_stem: Path) -> None:
    """Write a chat completion `request` to `path_stem`.txt, and its images to `path_stem`-N.png."""
    lines = []
    image_numbers = count(1)
    for message in request["messages"]:
        lines.append(f"=== {message['role']}")
        content: Any = message.get("content") or ""
        blocks: list[Any] = [{"text": content}] if isinstance(content, str) else content
        for block in blocks:
            if "image_url" in block:
                image_path = path_stem.with_name(f"{path_stem.name}-{next(image_numbers)}.png")
                image_bytes = base64.b64decode(block["image_url"]["url"].partition(",")[2])
                Image.open(io.BytesIO(image_bytes)).save(image_path)
                lines.append(f"[image: {image_path}]")
            else:
                lines.append(block["text"])
        lines += [json.dumps(tool_call["function"]) for tool_call in message.get("tool_calls", [])]
    if "tools" in request:
        lines += ["=== tools", *(json.dumps(tool["function"]) for tool in request["tools"])]
    path_stem.with_suffix(".txt").write_text("\n".join(lines) + "\n")


def create_chat_completion(reply_text: str, request_number: int) -> dict[str, Any]:
    """Return the chat completion for `reply_text`, which is the content of a `.reply` file."""
    message: dict[str, Any] = {"role": "assistant", "content": reply_text}
    if reply_text.lstrip("{ \n").startswith('"tool_calls"'):
        tool_calls = [
            {
                "id": f"call_{request_number}_{index}",
                "type": "function",
                "function": {
                    "name": tool_call["name"],
                    "arguments": json.dumps(tool_call["arguments"]),
                },
            }
            for index, tool_call in enumerate(json.loads(reply_text)["tool_calls"])
        ]
        message |= {"content": None, "tool_calls": tool_calls}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    return {
        "id": str(request_number),
        "object": "chat.completion",
        "model": "relay",
        "choices": [choice],
    }


def encode_event_stream(completion: dict[str, Any]) -> bytes:
    """Encode a chat `completion` as server-sent events, with one delta per word."""
    message = completion["choices"][0]["message"]
    tool_calls = [
        tool_call | {"index": index}
        for index, tool_call in enumerate(message.get("tool_calls", []))
    ]
    words = re.findall(r"\s*\S+", message["content"] or "")
    deltas = [
        {"role": "assistant", "tool_calls": tool_calls},
        *({"content": word} for word in words),
    ]
    chunks: list[dict[str, Any]] = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    final_chunk = {
        "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}],
        "usage": completion.get("usage"),
    }
    common_fields = {
        "id": completion["id"],
        "object": "chat.completion.chunk",
        "model": completion["model"],
    }
    events = [json.dumps(common_fields | chunk) for chunk in (*chunks, final_chunk)]
    return "".join(f"data: {event}\n\n" for event in (*events, "[DONE]")).encode()


def main() -> None:
    """Create the directory, and serve on 127.0.0.1 until interrupted."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--port", type=int, default=8700)
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True)
    request_numbers = count(1)

    class RelayHandler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request_number = next(request_numbers)
            path_stem = arguments.directory / str(request_number)
            write_transcript(request, path_stem)
            reply_path = path_stem.with_suffix(".reply")
            while not reply_path.exists():
                time.sleep(POLL_INTERVAL_S)
            time.sleep(POLL_INTERVAL_S)  # the file may still be partly written
            completion = create_chat_completion(reply_path.read_text(), request_number)
            body = (
                encode_event_stream(completion)
                if request.get("stream")
                else json.dumps(completion).encode()
            )
            self.send_response(200)
            self.send_header(
                "Content-Type", "text/event-stream" if request.get("stream") else "application/json"
            )
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    HTTPServer(("127.0.0.1", arguments.port), RelayHandler).serve_forever()


if __name__ == "__main__":
    main()
