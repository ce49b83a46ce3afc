"""An incident's write-up as a real renderer takes it, and a certificate as its specification alone reads it."""

import base64
import hashlib
import json
import re
import shutil
import subprocess
import unittest

from runs import SECRET, Runs
from support import skip_all


def setUpModule():
    if not shutil.which("cmark-gfm"):
        skip_all("cmark-gfm is not installed")


class Incident(Runs, unittest.TestCase):
    def test_gives_the_verdict_timeline_excerpts_and_commands_that_work(self):
        run = self.record_leak()
        question = ["report", "--source", "config/payments.key", "--target", "public/search.idx", "--format", "md"]
        text = self.must(*question)
        self.assertIn("**matched.**", text)
        started = {action["index"]: action["started"] for action in self.ask("log", run)}
        self.assertEqual(re.findall(r"^- \*\*(\S+)Z\*\*, action (\d+)", text, re.M),
                         [(started[index][:23], str(index)) for index in (2, 4, 8)])
        self.assertIn("```sh\nbase64 backup.tar > staged\n```", text)
        self.assertIn("No gap in the record", text)
        commands = re.findall(r"^backtrail (.*)", text, re.M)
        self.assertEqual(len(commands), 5)
        for command in commands:
            self.must(*command.split())

        encoded = (self.project / "staged").read_text().splitlines()[0]
        self.assertNotIn(encoded, text)
        self.assertNotIn(SECRET, text)
        self.assertIn(encoded, self.must(*question, "--reveal"))

        clean = self.run_command("report", run, "--source", "config/payments.key", "--target", "out/before", "--json")
        self.assertEqual((clean.returncode, json.loads(clean.stdout)["verdict"]), (1, "none"))

    def test_an_import_leaves_it_open_and_names_the_gap(self):
        self.import_calls("a", [("cat .env", ""), ("echo x > out", "")])
        outcome = self.run_command("report", "--source", ".env", "--target", "out")
        self.assertEqual(outcome.returncode, 3)
        self.assertRegex(outcome.stdout, r"(?s)\*\*unknown\.\*\*.*## Gaps.*`imported`")

    def test_recorded_text_is_only_ever_code(self):
        self.record_hostile()
        text = self.must("report", "--source", "text", "--target", "last", "--reveal")
        self.assertNotRegex(text, "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")
        page = subprocess.run(["cmark-gfm", "--unsafe", "-e", "table", "-e", "autolink"], input=text, text=True,
                              capture_output=True, check=True).stdout
        self.assertIn("onerror", page)
        self.assertNotRegex(re.sub(r"(?s)<code.*?</code>", "", page), "taken|heading|<img|<a |<script")

    def test_mistakes_name_their_cause_and_leave_no_file(self):
        page = self.top / "page.html"
        self.assertEqual(self.run_command("report", "-o", page).returncode, 1)
        self.import_calls("a", [("ls", "")])
        for words, cause in [(["--format", "pdf"], "use html or md"), (["--format", "md"], "--source"),
                             (["--source", "a"], "not in HTML"), (["nobody"], "nobody")]:
            outcome = self.run_command("report", "-o", page, *words)
            self.assertEqual(outcome.returncode, 2)
            self.assertIn(cause, outcome.stderr)
        self.assertFalse(page.exists())


def root_of(leaf, size):
    """RFC 9162, section 2.1.3.2."""
    node, index, last = base64.b64decode(leaf["hash"]), leaf["index"], size - 1
    for sibling in map(base64.b64decode, leaf["proof"]):
        is_right = index % 2 == 1 or index == last
        node = hashlib.sha256(b"\1" + (sibling + node if is_right else node + sibling)).digest()
        while is_right and index % 2 == 0 and index > 0:
            index, last = index // 2, last // 2
        index, last = index // 2, last // 2
    return base64.b64encode(node).decode() if last == 0 else None


class Certificate(Runs, unittest.TestCase):
    def check_signature(self, key, text, signature):
        der_prefix = bytes.fromhex("302a300506032b6570032100")
        files = {"key": der_prefix + base64.b64decode(key.split("+", 2)[2])[1:], "text": text.encode(),
                 "signature": base64.b64decode(signature)[4:]}
        for name, content in files.items():
            (self.top / name).write_bytes(content)
        subprocess.run(["openssl", "pkeyutl", "-verify", "-pubin", "-keyform", "DER", "-inkey", "key", "-rawin",
                        "-in", "text", "-sigfile", "signature"], cwd=self.top, check=True, capture_output=True)

    def test_can_be_checked_without_backtrail(self):
        run = self.record_hostile()
        for action in (1, 2, 3):
            certificate = json.loads(self.must("certify", run, action, "--with-batches"))
            signature = certificate.pop("signature")
            canonical = json.dumps(certificate, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
            digest = base64.b64encode(hashlib.sha256(canonical.encode()).digest()).decode()
            self.check_signature(certificate["issuer"], f"backtrail-certificate/1\n{digest}\n", signature)

            log = certificate["log"]
            text, signature_line = log["checkpoint"].split("\n\n")
            self.check_signature(log["key"], text + "\n", signature_line.split()[-1])
            origin, size, root = text.split("\n")
            self.assertEqual(origin, "backtrail/run/" + run)
            self.assertEqual({root_of(leaf, int(size)) for leaf in log["leaves"]}, {root})
            for leaf in log["leaves"]:
                self.assertEqual(hashlib.sha256(b"\0" + base64.b64decode(leaf["batch"])).digest(),
                                 base64.b64decode(leaf["hash"]))
