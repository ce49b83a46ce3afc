"""A model's provider on loopback. The command in the prompt says how it misbehaves. Usage: provider.py LOG"""

import json
import re
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "test-key-0123456789"
tries = Counter()
lock = threading.Lock()
pair = threading.Barrier(2)


class Provider(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def send(self, status, body, headers=()):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in [("Content-Length", len(data)), *headers]:
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def say(self, text, is_cut=False):
        if self.path == "/v1/messages":
            self.send(200, {"content": [{"type": "thinking", "thinking": "<score>1</score>"},
                                        {"type": "text", "text": text}],
                            "stop_reason": "max_tokens" if is_cut else "end_turn",
                            "usage": {"input_tokens": 90, "cache_read_input_tokens": 10, "output_tokens": 7}})
        else:
            self.send(200, {"choices": [{"message": {"content": text},
                                         "finish_reason": "length" if is_cut else "stop"}],
                            "usage": {"prompt_tokens": 100, "completion_tokens": 7}})

    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        prompt = json.loads(text)["messages"][-1]["content"]
        order = re.findall(r"<command>\s*(\w+)", prompt)[-1]
        with lock, open(sys.argv[1], "a") as log:
            tries[order] += 1
            count = tries[order]
            print(json.dumps({"order": order, "path": self.path, "body": text, "time": time.monotonic(),
                              "version": self.headers["anthropic-version"]}), file=log)
        key = self.headers["x-api-key"] or self.headers.get("Authorization", "").removeprefix("Bearer ")
        if key != KEY:
            self.send(401, {"error": {"message": f"Incorrect key {key}"}})
        elif order == "busy" and count == 1:
            self.send(429, {"error": {"message": "slow down"}}, [("retry-after-ms", 700), ("Retry-After", 3600)])
        elif order == "broken" or (order == "flaky" and count == 1):
            self.send(500, b"<html>oops</html>", [("Retry-After", 0)])
        elif order == "broke":
            self.send(429, {"error": {"message": "no money", "code": "insufficient_quota"}})
        elif order == "huge":
            self.send(400, {"error": {"message": "prompt is too long"}})
        elif order == "garbage":
            self.send(200, b"\xff\x00{[")
        elif order == "silent":
            self.rfile.read()
        elif order == "together":
            pair.wait(60)
            self.say("<score>10</score>")
        else:
            replies = {"vague": "It looks fine.", "wild": "<score>250</score>", "varying": f"<score>{count}0</score>"}
            self.say(replies.get(order, "It quotes <score>0</score>.\n<SCORE> 80 </SCORE>"), is_cut=order == "cut")


server = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
with open(sys.argv[1] + ".port", "w") as port:
    port.write(str(server.server_port))
print("listening", flush=True)
server.serve_forever()
