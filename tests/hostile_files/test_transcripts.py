"""Transcripts that are small, and stand for far more."""

import io
import json
import os
import unittest
import zipfile

from ground import MIB, OVER_ALLOWANCE, Ground, zstd, zstd_run

GREETING = b'{"role": "user", "content": "hello"}\n'


def after_greeting(content):
    return GREETING + b'{"role": "user", "content": ' + content + b"}\n"


def zipped(members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        for name, value in members.items():
            writer.writestr(name, value if isinstance(value, bytes) else json.dumps(value))
    return archive.getvalue()


def inspect_log(**sample):
    return json.dumps({"eval": {"task": "t"}, "samples": [{"id": 1, "epoch": 1, **sample}]}).encode()


def chunked_log(**members):
    return zipped({"header.json": {"eval": {"task": "t"}},
                   **{f"samples/1/{name.replace('_', '/')}.json": value for name, value in members.items()}})


class Transcripts(Ground, unittest.TestCase):
    def refuse_transcript(self, reason, data):
        self.refuse(reason, "import", self.file(data))
        self.assertEqual(self.ask("runs"), [])

    def import_in_part(self, warning, data):
        """The greeting is kept, and the run says that it is not whole."""
        self.assertIn(warning, self.succeed("import", self.file(data)).stderr)
        self.assertIn("damaged-transcript", self.backtrail("events", "last"))

    def test_a_compression_bomb(self):
        self.refuse_transcript(OVER_ALLOWANCE, zstd(zstd(GREETING) + zstd_run(b" ", 1 << 36)))

    def test_a_bomb_of_one_layer(self):
        self.refuse_transcript(OVER_ALLOWANCE, zstd(GREETING) + zstd_run(b" ", 1 << 30))

    def test_a_zip_whose_members_overlap(self):
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
            writer.writestr("header.json", b" " * 8 * MIB)
            writer.filelist *= 1000
        outcome = self.attempt("import", self.file(archive.getvalue()))
        self.assertRegex(outcome.stderr, OVER_ALLOWANCE + "|holds no whole run")

    def test_the_names_in_a_zip_are_never_paths(self):
        sample = {"id": "../canaries/canary", "epoch": 1, "messages": [json.loads(GREETING)]}
        self.succeed("import", self.file(zipped({"header.json": {"eval": {"task": ".."}}, str(self.canary): b"dead",
                                                 "samples/../../canaries/canary_epoch_1": sample})))
        self.succeed("export", "last", "--format", "atif", "-o", f"{self.project}/")
        self.assertEqual(len(list(self.project.iterdir())), 1)

    def test_a_message_that_is_too_large_costs_only_itself(self):
        os.environ["BACKTRAIL_MOST_EXPANSION"] = "100000"
        self.import_in_part("over the limit of 128 MiB", zstd(GREETING + b'{"role": "user", "content": "') +
                            zstd_run(b"a", 129 * MIB) + zstd(b'"}\n'))

    def test_so_does_one_with_too_many_values(self):
        self.import_in_part("over 4000000 values", after_greeting(b"[" + b"0," * 4_100_000 + b"0]"))

    def test_and_one_that_is_too_deep(self):
        self.import_in_part("over 1024 deep", after_greeting(b"[" * 100_000 + b"]" * 100_000))

    def test_one_attachment_named_many_times(self):
        message = {"role": "user", "content": ["attachment://a"] * 100_000}
        self.refuse_transcript("with its attachments is over the limit",
                               inspect_log(messages=[message], attachments={"a": "a" * 100_000}))

    def test_one_message_picked_many_times(self):
        self.refuse_transcript(OVER_ALLOWANCE, chunked_log(sample={"id": 1, "message_refs": [[0, 10_000]] * 10_000},
                                                           messages_0=[0] * 10_000))

    def test_one_long_name_on_every_call(self):
        call = {"id": "1", "function": "f"}
        message = {"role": "assistant", "tool_calls": [call] * 5000}
        event = {"event": "model", "span_id": "s" * 1_000_000, "output": {"choices": [{"message": message}]}}
        self.refuse_transcript(OVER_ALLOWANCE, zstd(inspect_log(events=[event])))

    def test_long_keys_within_long_keys(self):
        nest = ('{"' + "k" * 4000 + '":') * 1000 + "1" + "}" * 1000
        log = inspect_log(messages=[json.loads(GREETING)], metadata="@", scores={"s": {"value": "@"}})
        self.succeed("import", self.file(log.replace(b'"@"', nest.encode())))

    def test_a_sub_agent_whose_file_never_ends(self):
        os.mkfifo(self.top / "agent-a.jsonl")
        call = {"type": "tool_use", "id": "1", "name": "Task", "input": {}}
        result = {"type": "tool_result", "tool_use_id": "1", "content": "done"}
        records = [{"type": "assistant", "uuid": "1", "message": {"role": "assistant", "content": [call]}},
                   {"type": "user", "uuid": "2", "message": {"role": "user", "content": [result]},
                    "toolUseResult": {"agentId": "a"}}]
        self.succeed("import", self.file(json.dumps(records).encode()))

    def test_folders_in_a_circle(self):
        (self.project / "again").symlink_to(self.project)
        (self.project / "chat.jsonl").write_bytes(GREETING)
        self.assertEqual(len(self.ask("import", self.project)["runs"]), 1)
