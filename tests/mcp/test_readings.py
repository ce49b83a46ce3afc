"""Messages that peers read in different ways, and the batches of revision 2025-03-26."""

import http.client
import json
import os
import re
import shutil
import subprocess
import unittest
from pathlib import Path

from support import HAS_CONTAINERS, PROGRAM, Site


def request(id, method, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def call(id, name="do", **arguments):
    return request(id, "tools/call", name=name, arguments=arguments)


def opening(revision):
    return request(0, "initialize", protocolVersion=revision, capabilities={}, clientInfo={"name": "t", "version": "1"})


def cancellation(id):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}


BATCH = [call(1, "shell", command="echo one"), request(2, "ping"), call(3, "shell", command="echo three")]


class ReadingsTest(Site, unittest.TestCase):
    def command(self, *words):
        isolation = ["--net", "none"] if HAS_CONTAINERS else ["--no-container"]
        return [PROGRAM, "mcp", "--workspace", self.project, *isolation, *words]

    def converse(self, messages, *words):
        """Returns the messages that come back."""
        lines = "".join((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in messages)
        outcome = subprocess.run(self.command(*words), input=lines.encode(), capture_output=True, timeout=120)
        return [json.loads(line) for line in outcome.stdout.splitlines()]

    def proxy(self, *messages):
        shutil.copy(Path(__file__).with_name("programs") / "puppet.py", self.project)
        return self.converse(messages, "--", "/usr/bin/python3", "puppet.py")

    def received(self):
        """As Python's and Node's usual readers cut it into lines."""
        return (self.project / "received").read_text().splitlines()

    def test_no_call_hides_in_another_message(self):
        hidden = json.dumps(call(9))
        answers = self.proxy(
            '{"id": 1, "method": "ping", "x":\r' + hidden + "\r}",
            '{"id": 2, "method": "ping", "Method": "tools/call"}',
            '{"id": 3, "method": "tools/call", "method": "ping"}',
            '{"id": 4, "method": "tools/call\\u0000"}',
            '{"id": 5, "method": "tools/call", "params": {"name": "a", "NAME": "b"}}',
            '{"id": 6, "method": "tools/call", "params": {"name": "a"}, "param\u017f": {"name": "b"}}')
        self.assertEqual({answer["id"]: "error" in answer for answer in answers}, {n: n > 1 for n in range(1, 7)})
        self.assertEqual([json.loads(line)["id"] for line in self.received()], [1])

    def test_the_client_gets_no_result_but_the_recorded_one(self):
        unrecorded = '"result": {"text": "unrecorded"}'
        answers = self.proxy(
            call(1, lines=[f'{{"id": "1", {unrecorded}}}', '{"id": 1, "result": {}}', f'{{"id": 1, {unrecorded}}}'],
                 reply=None),
            call(2, lines=[f'{{"id": 2, {unrecorded}, "error": {{"code": 1, "message": "recorded"}}}}'], reply=None),
            call(3, lines=[f'{{"id": 3, {unrecorded}, "result": {{}}}}'], reply=None),
            call(4, run="wait_for('go'); say(request['params']['arguments']['late']); open('said', 'w').close()",
                 late=f'{{"id": 4, {unrecorded}}}', reply=None),
            cancellation(4),
            call(5, run="open('go', 'w').close(); wait_for('said')"),
            call(4, run="reused"))
        self.assertNotIn("unrecorded", str(answers))
        self.assertEqual(sorted((answer["id"], "error" in answer) for answer in answers),
                         [(1, False), (2, True), (3, True), (4, True), (5, False)])
        self.assertNotIn("reused", str(self.received()))

    def test_a_batch_on_stdio(self):
        answers = self.converse([opening("2025-03-26"), BATCH, [request(4, "ping")] * 1001])
        self.assertEqual(sorted(answer["id"] for answer in answers if "result" in answer), [0, 1, 2, 3])
        self.assertIn("at most 1000", str(answers))
        self.assertEqual(len(self.ask("log", "last")), 2)
        self.assertEqual(self.converse([opening("2025-06-18"), BATCH])[1]["error"]["code"], -32600)

    def test_a_batch_over_http(self):
        server = self.enterContext(subprocess.Popen(self.command("--http", "0"), stderr=subprocess.PIPE, text=True,
                                                    env={**os.environ, "BACKTRAIL_MCP_TOKEN": "for-this-test-only"}))
        self.addCleanup(server.terminate)
        port = next(int(found[1]) for line in server.stderr if (found := re.search(r"127.0.0.1:(\d+)/mcp", line)))
        headers = {"Authorization": "Bearer for-this-test-only", "Content-Type": "application/json"}

        def post(message, **more):
            link = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
            self.addCleanup(link.close)
            link.request("POST", "/mcp", json.dumps(message), headers | more)
            return self.enterContext(link.getresponse())

        headers["Mcp-Session-Id"] = post(opening("2025-03-26")).headers["Mcp-Session-Id"]
        self.assertEqual(post([{"jsonrpc": "2.0", "method": "notifications/initialized"}]).status, 202)
        events = [json.loads(line[5:]) for line in post(BATCH) if line.startswith(b"data:")]
        self.assertEqual(sorted(event["id"] for event in events if "result" in event), [1, 2, 3])
        self.assertEqual(post(BATCH, **{"MCP-Protocol-Version": "2025-06-18"}).status, 400)
