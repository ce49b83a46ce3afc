"""Checkpoints that are kept elsewhere, and what `verify` finds against them."""

import base64
import hashlib
import subprocess

from keeping import KeepingTest


class Checkpoints(KeepingTest):
    def keep(self, *words):
        path = self.top / "kept.txt"
        path.write_text(self.call("checkpoint", *words).stdout, encoding="utf-8")
        return path

    def statuses(self, *words, status=0):
        return [each["status"] for each in self.answer("verify", *words, status=status)["checkpoints"]]

    def test_a_checkpoint_is_a_signed_note_that_openssl_accepts(self):
        run = self.record("one")
        text, signature = self.call("checkpoint", run).stdout.split("\n\n")
        origin, size, root = text.split("\n")
        [verified] = self.answer("verify")["runs"]
        self.assertEqual((origin, int(size), base64.b64decode(root).hex()),
                         (f"backtrail/run/{run}", verified["batches"], verified["root"]))
        name, _, typed_key = (self.store / "key.pub").read_text().split("+", 2)
        key = base64.b64decode(typed_key)
        dash, signer, encoded = signature.split()
        signed = base64.b64decode(encoded)
        key_id = hashlib.sha256(f"{name}\n".encode() + key).digest()[:4]
        self.assertEqual((dash, signer, signed[:4]), ("\u2014", name, key_id))
        (self.top / "key").write_bytes(bytes.fromhex("302a300506032b6570032100") + key[1:])
        (self.top / "text").write_text(text + "\n")
        (self.top / "signature").write_bytes(signed[4:])
        check = "openssl pkeyutl -verify -pubin -keyform DER -inkey key -rawin -in text -sigfile signature"
        subprocess.run(check.split(), cwd=self.top, check=True, capture_output=True)

        fingerprint = hashlib.sha256(key[1:]).hexdigest()
        self.assertRegex(self.call("verify").stdout, f"(?i)signer unverified.*{fingerprint}")
        self.assertRegex(self.call("verify", "--key", self.store / "key.pub").stdout, f"key given.*{fingerprint}")

    def test_a_run_may_grow_but_not_be_put_back_or_vanish(self):
        self.record("first")
        without = self.copy_store("without")
        with self.start() as run:
            run.exec("echo innocent")
            early = self.keep(run.id).rename(self.top / "early.txt")
            short = self.copy_store("short")
            self.call("export", run.id, "-o", self.top / "short.bundle")
            run.exec("echo guilty")
        late = self.keep(run.id)
        self.assertEqual(self.statuses("--checkpoint", early, "--checkpoint", late), ["grown", "unchanged"])
        self.assertEqual(len(self.answer("verify", "--checkpoint", late)["uncovered"]), 1)
        for words, expected in ((["--store", short], "truncated"), ([self.top / "short.bundle"], "truncated"),
                                (["--store", without], "gone")):
            self.call("verify", *words)
            self.assertEqual(self.statuses(*words, "--checkpoint", late, status=1), [expected])
        self.assertEqual(self.statuses(run.id, "--store", without, "--checkpoint", late, status=1), ["gone"])
        self.call("rm", run.id, "--store", short)
        self.assertIn("truncated before it was removed",
                      self.call("verify", "--store", short, "--checkpoint", late, "--allow-removed", status=1).stdout)

    def test_a_tombstone_is_told_from_nothing(self):
        self.record("one")
        self.call("label", "one", "mode=attack")
        kept = self.keep()
        self.call("rm", "one")
        self.assertEqual(self.statuses("--checkpoint", kept, status=1), ["removed", "removed"])
        self.call("verify", "--checkpoint", kept, "--allow-removed")
        self.call("verify", "--key", "0" * 64, status=1)

    def test_files_are_read_as_people_save_them_and_bad_ones_are_explained(self):
        self.record("one")
        self.record("two")
        kept = self.keep()
        text = kept.read_text(encoding="utf-8")
        cosigned = text + "\u2014 example.org/witness " + base64.b64encode(bytes(76)).decode() + "\n"
        for saved in ("\ufeff" + text.replace("\n", "\r\n"), "\n# Monday\n" + text.replace("\n", " \n\n  "),
                      text.replace("\n\n", "\n").strip(), cosigned):
            kept.write_bytes(saved.encode())
            self.assertEqual(self.statuses("--checkpoint", kept), ["unchanged"] * 2)
        self.assertEqual(self.statuses("two", "--checkpoint", kept), ["unchanged"])

        origin, _, rest = text.split("\n", 2)
        kept.write_text(f"{origin}\n99\n{rest}", encoding="utf-8")
        self.assertEqual(self.statuses("--checkpoint", kept, status=1), ["bad-signature", "unchanged"])
        for saved, cause in ((b"", "no checkpoint"), (text.encode("utf-16"), "UTF-16"), (text[:40].encode(), "line 3"),
                             (text.replace("\u2014", "-").encode(), "line 5")):
            kept.write_bytes(saved)
            self.assertIn(cause, self.call("verify", "--checkpoint", kept, status=2).stderr)
