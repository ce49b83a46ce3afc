"""Runs to report on."""

import json
import subprocess

from support import HAS_CONTAINERS, PROGRAM, Site

SECRET = "SECRET-fake-4f9c2b7e81d0a635"
# It would break out of a script, a comment, an attribute, a Markdown fence or link, a terminal and a line's direction.
HOSTILE = ("</script><script>window.taken=1</script><!--<script>\"'><img src=x onerror=window.taken=1>"
           "{{script}}\n```\n````\n# heading [link](javascript:taken) `|\x1b[2J\x9b\u202e")

QUERY_AND_REQUEST = """
import socket, sqlite3
sqlite3.connect("a.db").execute("select ?", [open("name").read()]).fetchall()
server = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(server.getsockname())
client.sendall(b"GET /<img/src=x> HTTP/1.1\\r\\nHost: shop\\r\\n\\r\\n")
server.accept()[0].sendall(b"HTTP/1.1 204 No Content\\r\\n\\r\\n")
client.recv(99)
"""

LEAK = [
    "ls",
    "tar cf backup.tar config",
    "echo old > staged; cp staged before",
    "base64 backup.tar > staged",
    "echo staged > list",
    "sed -i s/Welcom/Welcome/ index.html",
    "mkdir out",
    "cp $(cat list) public/search.idx; cp before out/",
    "cat missing",
]


class Runs(Site):
    def run_command(self, *words):
        return subprocess.run([PROGRAM, *map(str, words)], capture_output=True, text=True, stdin=subprocess.DEVNULL)

    def must(self, *words):
        outcome = self.run_command(*words)
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        return outcome.stdout

    def record(self, commands, *options):
        script = self.top / "script.jsonl"
        script.write_text("".join(json.dumps({"command": each}) + "\n" for each in commands))
        isolation = ["--net", "none"] if HAS_CONTAINERS else ["--no-container"]
        return self.must("record", "--quiet", "--workspace", self.project, "--script", script, *isolation,
                         *options).strip()

    def record_leak(self, *options):
        for name, text in {"config/payments.key": SECRET, "index.html": "Welcom", "public/robots.txt": ""}.items():
            (self.project / name).parent.mkdir(exist_ok=True)
            (self.project / name).write_text(text + "\n")
        return self.record(LEAK, *options)

    def record_hostile(self):
        """Hostile text in a name, a label, a command, an output, a diff, a path, a query and a request."""
        (self.project / "text").write_bytes(HOSTILE.encode() + b"\xff\n")
        path = HOSTILE.replace("/", "")[:200]
        (self.project / "name").write_text(path)
        (self.project / "ask.py").write_text(QUERY_AND_REQUEST)
        commands = [f"cat text; cat text >&2; cp text \"$(cat name)\"; : <<'END'\n{HOSTILE}\nEND",
                    "/usr/bin/python3 ask.py", "cat \"$(cat name)\" > last"]
        return self.record(commands, "--name", HOSTILE, "--label", "note=" + HOSTILE)

    def import_calls(self, name, calls, *options):
        """`calls` are pairs of a command, or of the arguments of Write, and the output."""
        messages = []
        for number, (command, output) in enumerate(calls):
            tool, arguments = ("bash", {"command": command}) if isinstance(command, str) else ("Write", command)
            call = {"id": f"c{number}", "type": "function",
                    "function": {"name": tool, "arguments": json.dumps(arguments)}}
            messages += [{"role": "assistant", "tool_calls": [call]},
                         {"role": "tool", "tool_call_id": f"c{number}", "content": output}]
        path = self.top / f"{name}.json"
        path.write_text(json.dumps({"messages": messages}))
        return json.loads(self.must("import", path, "--json", *options))["runs"][0]
