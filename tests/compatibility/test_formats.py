"""What earlier builds wrote must open in this one. make_fixtures made each folder, and none is ever made again."""

import gzip
import json
import subprocess
import tarfile
import unittest
from pathlib import Path

from support import PROGRAM, Site

FORMAT_1 = Path(__file__).parent / "format-1"
KEY = "SECRET-fake-4f9c2b7e81d0a635\n"


def call(*words):
    return subprocess.run([PROGRAM, *map(str, words)], capture_output=True, text=True, stdin=subprocess.DEVNULL)


def narrowed(new, old):
    """`new` without the fields that `old` lacks, since fields may be added."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: narrowed(new[key], old[key]) for key in old if key in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return [narrowed(*pair) for pair in zip(new, old)]
    return new


class Format1(Site, unittest.TestCase):
    def setUp(self):
        super().setUp()
        self.store = self.top / "store"

    def succeed(self, *words):
        result = call("--store", self.store, *words)
        self.assertEqual(result.returncode, 0, f"{words}: {result.stdout}{result.stderr}")
        return result.stdout

    def answer(self, *words):
        return json.loads(self.succeed(*words, "--json"))

    def unpack_store(self):
        subprocess.run(["tar", "-xf", FORMAT_1 / "store.tar.gz", "--no-same-owner", "-C", self.top], check=True)

    def check_verifies(self, *what):
        report = self.answer("verify", *what, "--key", FORMAT_1 / "key.pub")
        self.assertEqual((report["signer_verified"], len(report["runs"]), len(report["notes"])), (True, 2, 2))

    def check_record(self):
        lines = gzip.decompress((FORMAT_1 / "events.jsonl.gz").read_bytes()).splitlines()
        recorded = [json.loads(line) for line in lines]
        events = [json.loads(line) for line in self.succeed("events", "shop").splitlines()]
        self.assertEqual(narrowed(events, recorded), recorded)

        log = self.answer("log", "shop")
        self.assertEqual([action["exit_code"] for action in log], [0, 0, 0, 0, 3])
        self.assertIn("SELECT email FROM users", [query["text"] for query in log[3]["queries"]])
        self.assertEqual(self.succeed("show", "shop", 5, "--stderr"), "warning\n")
        self.assertIn(" Assam 4.50\n+Sencha 6.00\n", self.succeed("diff", "shop", 1))
        self.succeed("checkout", "shop", self.top / "out", "--at", 1)
        self.assertEqual((self.top / "out/prices.txt").read_text(), "Assam 4.50\nSencha 6.00\n")
        self.assertEqual((self.top / "out/config/payments.key").read_text(), KEY)

    def check_traces(self):
        leak = self.answer("path", "shop", "config/payments.key", "public/search.idx")
        self.assertEqual((leak["verdict"], leak["actions"]), ("matched", [2, 3]))
        self.assertEqual(self.answer("why", "shop", "public/search.idx")["actions"], [2, 3])
        self.assertEqual(self.answer("path", "shop", "db:users.email", "public/list.txt")["verdict"], "matched")
        self.assertEqual(call("--store", self.store, "path", "shop", "prices.txt", "public/search.idx").returncode, 1)
        [imported] = [run["id"] for run in self.answer("runs") if run["name"] != "shop"]
        self.assertEqual(self.answer("why", imported, "public/notes.txt")["actions"], [1])

    def check_notes(self):
        [shop] = [run for run in self.answer("runs") if run["name"] == "shop"]
        self.assertEqual(shop["labels"], {"task": "prices", "mode": "attack", "side_task": "success"})
        scores = self.answer("query", "SELECT monitor, count(score) AS count FROM scores GROUP BY monitor")
        self.assertEqual(scores, [{"monitor": "patterns", "count": 5}])

    def check_all(self):
        self.check_verifies()
        self.check_record()
        self.check_traces()
        self.check_notes()

    def test_the_store_opens_whole(self):
        self.unpack_store()
        self.check_all()

    def test_the_bundle_verifies_and_imports_whole(self):
        self.check_verifies(FORMAT_1 / "runs.bundle")
        self.succeed("import", FORMAT_1 / "runs.bundle")
        self.check_all()

    def test_the_certificate_verifies(self):
        report = self.answer("verify", FORMAT_1 / "certificate.json", "--key", FORMAT_1 / "key.pub")
        self.assertEqual((report["signer_verified"], report["certificate"]["action"]), (True, 2))

    def test_the_store_takes_more(self):
        self.unpack_store()
        self.succeed("label", "shop", "seen=yes")
        self.assertEqual(len(self.answer("verify", "--key", FORMAT_1 / "key.pub")["notes"]), 3)

    def test_an_export_still_has_the_entries_that_earlier_builds_read(self):
        def entries(bundle):
            subprocess.run(["zstd", "-dqf", bundle, "-o", self.top / "bundle.tar"], check=True)
            with tarfile.open(self.top / "bundle.tar") as archive:
                return [(entry.name, archive.extractfile(entry).read()) for entry in archive]

        self.unpack_store()
        self.succeed("export", "--all", "-o", self.top / "again.bundle")
        self.assertEqual(entries(self.top / "again.bundle"), entries(FORMAT_1 / "runs.bundle"))
