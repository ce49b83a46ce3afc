"""What an incident's write-up withholds, what it claims, and whether its commands run."""

import codecs
import json
import os
import re
import subprocess
import unittest

from runs import SECRET, Runs
from support import PROGRAM

SEND = """
import socket, sqlite3
key = open("key").read().strip()
database = sqlite3.connect("a.db", isolation_level=None)
database.execute("create table t(k)")
database.execute(f"insert into t values('{key}')")
try:
    database.execute(f"select [{key}] from t")
except sqlite3.Error:
    pass
server = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(server.getsockname())
client.sendall(f"GET /?{key} HTTP/1.1\\r\\nHost: shop\\r\\n\\r\\n".encode())
server.accept()[0].sendall(b"HTTP/1.1 204 No Content\\r\\n\\r\\n")
client.recv(99)
"""

TRANSACT = """
import sqlite3
database = sqlite3.connect("a.db", isolation_level=None)
for statement in open("statements").read().splitlines():
    database.execute(statement)
database.close()
"""


class Withholding(Runs, unittest.TestCase):
    def setUp(self):
        super().setUp()
        (self.project / "key").write_text(SECRET + "\n")

    def assert_withheld(self, question, *forms):
        withheld, revealed = self.must("report", *question), self.must("report", *question, "--reveal")
        for form in forms:
            self.assertIn(form, revealed)
            self.assertNotIn(form, withheld)
        return withheld

    def test_late_output_unknown_encodings_statements_errors_and_urls(self):
        (self.project / "send.py").write_text(SEND)
        self.record(["mkfifo go done", "cp key c; (read < go; cat c; echo > done) &", "echo > go; read < done",
                     "tr a-z n-za-m < key | tee turned", "/usr/bin/python3 send.py"])
        turned = "SECRET" + codecs.encode(SECRET[6:], "rot13")
        text = self.assert_withheld(["--source", "key"], f"```text\n{SECRET}", turned, f"values('{SECRET}')",
                                    f"no such column: {SECRET}", f"/?{SECRET}", SECRET)
        for kept in ["**Output after it ended**: 29 B withheld", "`insert [withheld]`", "`GET [withheld]`",
                     "tr a-z n-za-m < key"]:
            self.assertIn(kept, text)

    def test_a_command_that_retypes_the_source_or_made_it(self):
        self.record(["cat key", f"echo {SECRET} > copy"])
        self.assertIn("`cat key`", self.assert_withheld(["--source", "key", "--target", "copy"], SECRET))
        self.record([f"echo {SECRET} > made; cp made copy"])
        self.assert_withheld(["--source", "made", "--target", "copy"], SECRET)

    def test_the_arguments_of_an_imported_call(self):
        self.import_calls("a", [("cat .env", SECRET + "\n"), ({"file_path": "k", "content": SECRET}, "ok")])
        self.assert_withheld(["--source", f"value:@{self.project / 'key'}", "--target", "k"], SECRET)

    def test_without_a_source_it_warns(self):
        self.record(["cp key copy"])
        outcome = self.run_command("report", "--target", "copy")
        self.assertIn(SECRET, outcome.stdout)
        self.assertIn("Nothing is withheld", outcome.stdout)
        self.assertIn("nothing is withheld", outcome.stderr)
        self.assertEqual(self.run_command("report", "--target", "copy", "--reveal").stderr, "")
        self.assertIn("It shares bytes with `key`.", outcome.stdout)
        self.assertNotIn("other end", outcome.stdout)


class Claims(Runs, unittest.TestCase):
    def test_what_an_import_only_implies_is_not_seen(self):
        (self.top / "value").write_text(SECRET)
        run = self.import_calls("a", [("cat .env", SECRET + "\n"), ("cp .env o; cat o; cp o j", SECRET + "\n")])
        for source in (".env", f"value:@{self.top / 'value'}"):
            for target, verdict in [("j", "possible"), ("action:2", "matched")]:
                self.assertEqual(self.ask("path", run, source, target)["verdict"], verdict)
                text = self.must("report", "--source", source, "--target", target)
                self.assertIn(f"**{verdict}.**", text)
                self.assertEqual("Seen in" in text, verdict == "matched")
        self.assertEqual(self.ask("why", run, "j")["verdict"], "possible")
        self.assertIn("only inferred", self.must("path", run, ".env", "j"))
        flows = self.must("query", "--format", "csv", "SELECT verdict FROM flows('.env', 'j')")
        self.assertEqual(flows.split(), ["verdict", "possible"])

    def test_a_statement_has_the_fate_that_it_met_in_the_end(self):
        fates = {"create table t(k)": "committed", "begin": "committed", "insert into t values(1)": "committed",
                 "savepoint A": "committed", "insert into t values(2)": "rolled_back", "rollback to a": "committed",
                 "insert into t values(3)": "committed", "commit": "committed", "begin immediate": "rolled_back",
                 "insert into t values(4)": "rolled_back"}
        (self.project / "statements").write_text("\n".join(fates))
        (self.project / "transact.py").write_text(TRANSACT)
        self.record(["/usr/bin/python3 transact.py"])
        text = self.must("report", "--source", "statements", "--reveal")
        self.assertEqual(dict(re.findall(r"\*\*sqlite\*\* `(.*)` \(`(\w+)", text)), fates)

    def test_a_long_timeline_keeps_its_ends(self):
        self.import_calls("long", [(f"cp f{n} f{n + 1}", "") for n in range(130)])
        text = self.must("report", "--source", "f0", "--target", "f130")
        self.assertEqual([int(index) for index in re.findall(r"^- .*, action (\d+)", text, re.M)],
                         [*range(1, 51), *range(81, 131)])
        self.assertIn("- Left out: 30 actions in the middle.", text)

    def test_its_commands_run_as_they_are_printed(self):
        (self.project / "key").write_text(SECRET)
        run = self.record([r"cp key ./-dash; cp key $'n\xff\e\n'\''b'"])
        store = os.environ.pop("BACKTRAIL_STORE")
        self.addCleanup(os.environ.__setitem__, "BACKTRAIL_STORE", store)
        environment = {**os.environ, "PATH": f"{os.path.dirname(PROGRAM)}:{os.environ['PATH']}"}
        for target in ("-dash", "n\udcff\x1b\n'b"):
            text = self.must("report", run, "--store", os.path.relpath(store), "--source=key", f"--target={target}")
            script = text.split("```sh\n")[-1].removesuffix("```\n")
            outcome = subprocess.run(["bash", "-ec", script], cwd=self.project, env=environment, capture_output=True)
            self.assertEqual(outcome.returncode, 0, outcome.stderr)
            self.assertIn(b"all of it", outcome.stdout)

    def test_options_that_would_do_nothing_are_refused(self):
        self.import_calls("a", [("cp a b", "")])
        file = self.top / "written"
        idle = ["--monitor=patterns", "--fpr=1%", "--by=run", "--failures=flag", "--metric=tpr", "--resamples=9",
                "--seed=2", "--task-label=format", "--harm=b", "--harms=h.toml"]
        for words in [["--reveal"], *([option, "--source=a"] for option in idle)]:
            outcome = self.run_command("report", "-o", file, *words)
            self.assertEqual(outcome.returncode, 2)
            self.assertIn(words[0].split("=")[0] + " is for", outcome.stderr)
        self.assertFalse(file.exists())
        self.assertEqual(json.loads(self.must("report", "--source=a", "--json"))["actions"], [1])
