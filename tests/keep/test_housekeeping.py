"""`rm`, `gc` and `du`."""

import json
import os
import random
import subprocess
import threading
import time

from keeping import MIB, KeepingTest, noise
from support import HAS_CONTAINERS, PROGRAM, wait_until

ROUNDS = int(os.environ.get("BACKTRAIL_GC_ROUNDS", 4))
SEED = int(os.environ.get("BACKTRAIL_GC_SEED", 1))


class Removal(KeepingTest):
    def test_a_run_goes_with_its_notes_and_leaves_a_tombstone(self):
        run = self.record("doomed", "echo hello")
        self.call("label", run, "mode=honest")
        checkpoint = self.call("checkpoint", run, "--no-notes").stdout
        self.assertIn("Would remove", self.call("rm", "--where", "mode=honest", "--dry-run").stdout)
        [removed] = self.answer("rm", "doomed", run)["removed"]
        self.assertEqual((removed["id"], len(removed["notes"]), self.names()), (run, 1, []))
        for words in (["log", run], ["show", "doomed", 1], ["replay", run[:5]], ["rm", run]):
            self.assertRegex(self.call(*words, status=2).stderr, rf"run {run} was removed by `rm` at \d{{4}}-")
        tombstone = self.answer("verify")["tombstones"][0]
        self.assertEqual((tombstone["id"], tombstone["name"], tombstone["checkpoint"]), (run, "doomed", checkpoint))
        self.assertIn(f"Tombstone: run {run} (doomed)", self.call("verify", "doomed", status=1).stdout)

    def test_nothing_goes_if_a_run_is_live_or_unknown_or_none_is_named(self):
        self.record("sealed")
        live = self.start(name="live")
        self.assertIn(f"backtrail stop {live.id}", self.call("rm", "sealed", "live", status=2).stderr)
        self.call("rm", "sealed", "unknown", status=2)
        self.call("rm", "--all", status=2)
        self.assertEqual(self.answer("rm", "--where", "no=match", status=1)["removed"], [])
        self.assertEqual(self.names(), ["sealed", "live"])

    def test_a_replay_is_told_of_and_outlives_its_original(self):
        if not HAS_CONTAINERS:
            self.skipTest("SKIPPED: a replay needs a container")
        run = self.record("original", "cp data copy", files={"data": noise(1)})
        replay = self.answer("replay", run)["run"]
        self.assertEqual(self.answer("rm", run)["removed"][0]["replays"], [replay])
        self.call("gc")
        self.call("verify")
        self.call("checkout", replay, self.top / "out")
        self.assertEqual((self.top / "out/copy").read_bytes(), noise(1))

    def test_a_removed_run_can_be_imported_again(self):
        run = self.record("one", "cat data", files={"data": noise(1, 5000)})
        self.call("export", run, "-o", self.top / "one.bundle")
        transcript = self.top / "chat.json"
        transcript.write_text(json.dumps([{"role": "user", "content": "hi"}, {"role": "assistant", "content": "bye"}]))
        [imported] = self.answer("import", transcript)["runs"]
        self.call("rm", run, imported)
        self.call("gc")
        self.assertEqual(self.answer("import", self.top / "one.bundle")["runs"], [run])
        self.assertNotEqual(self.answer("import", transcript)["runs"], [imported])
        self.assertIn("has come back", self.call("verify").stdout)


class Collection(KeepingTest):
    def test_du_foretells_what_gc_gives_back_to_the_disk(self):
        shared, own = noise(0, 2 * MIB), noise(1, 3 * MIB)
        self.record("old", "head -c 300000 /dev/urandom", files={"shared": shared, "own": own})
        self.record("new", files={"shared": shared})
        usage = self.answer("du")
        old, new = usage["runs"]
        self.assertAlmostEqual(old["own"], 3 * MIB + 300000, delta=MIB / 10)
        self.assertAlmostEqual(new["shared"], 2 * MIB, delta=MIB / 10)
        self.assertAlmostEqual(usage["kinds"]["snapshots"], 5 * MIB, delta=MIB / 10)
        self.assertAlmostEqual(usage["kinds"]["streams"], 300000, delta=MIB / 10)
        self.assertAlmostEqual(usage["total"], self.size(), delta=MIB / 10)

        self.call("rm", "old")
        self.assertAlmostEqual(self.answer("gc", "--dry-run")["freed"], old["own"], delta=MIB / 5)
        self.assertTrue(self.holds(own))
        self.assertAlmostEqual(self.answer("gc")["freed"], old["own"], delta=MIB / 5)
        self.assertLess(self.size(), 2.2 * MIB)
        self.assertEqual((self.holds(own), self.holds(shared)), (False, True))
        self.assertEqual(self.answer("verify")["unnamed"], 0)

    def test_limits_remove_the_oldest_runs_and_no_live_one(self):
        live = self.start(name="live")
        for name in "abc":
            self.record(name, files={"data": noise(name)})
        (self.project / "data").unlink()

        def removed(*words, status=0):
            return [run["name"] for run in self.answer("gc", *words, status=status)["removed"]]
        self.assertEqual(removed("--older-than", "1h", "--max-size", "1G"), [])
        self.assertEqual(removed("--max-size", "1.5M", "--dry-run"), ["a", "b"])
        self.assertEqual(removed("--max-size", "2.5MiB"), ["a"])
        usage = self.answer("du")
        self.assertLess(usage["total"] - usage["kinds"]["sessions"], 2.5 * MIB)
        self.assertEqual(removed("--older-than", "9999-01-01"), ["b", "c"])
        self.assertEqual(removed("--max-size", "1K", status=1), [])
        self.assertIn("removed by `gc`", self.call("log", "a", status=2).stderr)
        self.assertEqual(live.exec("echo still").stdout, b"still\n")
        for words in (["--max-size", "500"], ["--max-size", "-1G"], ["--max-size", "nanG"], ["--older-than", "soon"]):
            self.assertIn(words[0], self.call("gc", *words, status=2).stderr)

    def test_dead_sessions_and_unused_images_go(self):
        if not HAS_CONTAINERS:
            self.skipTest("SKIPPED: an image needs a container")
        for name in "used", "unused":
            (self.top / name / "bin").mkdir(parents=True)
            (self.top / name / "bin/data").write_bytes(noise(name))
            self.start(name=name, image=self.top / name).stop()
        self.call("rm", "unused")
        litter = [self.store / "sessions/dead", self.store / "images/unpacking"]
        for folder in litter:
            (folder / "inner").mkdir(parents=True)
            (folder / "link").symlink_to(self.top / "used")
        kinds = self.answer("du")["kinds"]
        self.assertEqual((kinds["images"] // MIB, kinds["unused"] // MIB), (1, 1))
        self.call("gc")
        self.assertEqual([path.read_bytes() for path in self.store.glob("images/*/root/bin/data")], [noise("used")])
        self.assertFalse(any(folder.exists() for folder in litter))
        self.assertTrue((self.top / "used/bin/data").exists())
        self.start(image=self.top / "unused").stop()

    def test_no_store_is_made(self):
        self.assertEqual((self.answer("du")["total"], self.answer("gc")["freed"]), (0, 0))
        self.call("checkpoint", status=1)
        self.assertFalse(self.store.exists())

    def test_collections_that_are_killed_beside_recorders_lose_nothing(self):
        """Each run has the contents of the one before, which has just become garbage, and is checked before it goes."""
        chance = random.Random(SEED)
        counts = {"finished": 0, "killed": 0, "service killed": 0, "failed": 0}
        is_over = threading.Event()

        def collect():
            longest = 1.0
            while not is_over.is_set():
                began = time.monotonic()
                with subprocess.Popen([PROGRAM, "gc"], stdout=subprocess.DEVNULL) as collector:
                    victim = chance.choice(["", "killed", "service killed"])
                    if victim:
                        time.sleep(chance.uniform(0, longest))
                    if collector.poll() is not None:
                        victim = ""
                    elif victim:
                        collector.kill() if victim == "killed" else self.kill_service()
                    else:
                        collector.wait()
                        longest = time.monotonic() - began
                counts["failed" if collector.returncode > 0 else victim or "finished"] += 1

        self.record("first", files={"data": noise(1, MIB // 2)})
        collecting = threading.Thread(target=collect)
        collecting.start()
        try:
            for _ in range(ROUNDS):
                self.call("rm", "last")
                self.call("verify", self.record("next", "seq 20000", "cat data"))
            wait_until(lambda: counts["finished"] + counts["failed"] > 0)
        finally:
            is_over.set()
            collecting.join()
        print(f"gc beside {ROUNDS} recordings, all of which verified: {counts}")
        self.assertEqual(counts["failed"], 0)
        self.call("rm", "last")
        self.call("gc")
        self.assertFalse(self.holds(noise(1, MIB // 2)))
        self.assertEqual(self.answer("verify")["unnamed"], 0)
