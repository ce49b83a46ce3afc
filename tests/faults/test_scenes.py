"""Faults that chance would seldom bring about, and broken promises that the checker must notice."""

import os
import random
import subprocess
import time
import unittest
from pathlib import Path

import rounds
from checker import Checker
from driver import Point
from plans import Plan, Setting
from support import HAS_CONTAINERS, wait_until

KILLS = Setting("kills", is_contained=HAS_CONTAINERS)
DISK = Setting("disk", is_contained=HAS_CONTAINERS)
MEBIBYTE = 1 << 20


def kinds_of(problems):
    return {kind for kind, _ in problems}


def verified(user):
    Checker(user).ask("unreadable store", "verify")
    return user.problems


def skip_syncs(programs):
    with rounds.stage(programs, Plan("scene", DISK)) as user:
        user.work(False, lambda: None)
        user.driver.disk.skips_log_syncs = True
        user.start("start")
        user.act(6)
        user.driver.cut_power(naming=0, tear_of=lambda name: "lost")
        Checker(user).check_record()
        return user.problems


def act_twice_and_never_stop(programs):
    with rounds.stage(programs, Plan("scene", KILLS)) as user:
        user.start("start")
        user.act(1)
        user.act(1)
        checker = Checker(user)
        checker.check_record()
        checker.check_leftovers(patience=0)
        return user.problems


def start_unheard(programs):
    with rounds.stage(programs, Plan("scene", KILLS)) as user, open("/dev/full", "w") as full:
        client = subprocess.run([user.program, "start", *user.options(user.project)], env=user.environment, stdout=full,
                                stderr=subprocess.DEVNULL)
        checker = Checker(user)
        checker.await_ends(but_for="service")
        return client.returncode, [run["state"] for run in checker.ask("unreadable store", "runs")[0]], user.problems


def tear_the_manifest(programs):
    """The power goes as a flush is being entered in RocksDB's list of files."""
    with rounds.stage(programs, Plan("scene", DISK)) as user:
        driver = user.driver
        cuts = []

        def cut_at_flush(point):
            if point == Point("flush", "service", "sync MANIFEST", 1):
                cuts.append(point)
                driver.chance = random.Random(0)  # Tears it past the entry's header.
                driver.cut_power(naming=-1, tear_of=lambda name: "zeroed")

        user.start("start")
        driver.choose, driver.phase = cut_at_flush, "flush"
        user.backtrail("exec", user.run, "-c", "dd if=/dev/urandom of=big bs=4M count=3 iflag=fullblock")
        wait_until(lambda: cuts)
        return verified(user)


def start_two_in_one_round(user, choose):
    """Two runs bring the same content to one round of the service, and the first one's write fills RocksDB's log.

    Returns how their commands ended. `choose` picks the faults from that round on."""
    driver, chance = user.driver, random.Random(1)
    (user.project / "filler").write_bytes(chance.randbytes(7 * MEBIBYTE))
    user.start("start")
    workspace = user.make_project("twin")
    (workspace / "shared").write_bytes(chance.randbytes(3 * MEBIBYTE // 2))
    held = driver.hold(lambda role, words: words[0] == "message" and int(words[1]) > MEBIBYTE // 8)
    clients = [user.begin("start", *user.options(workspace)) for _ in range(2)]
    wait_until(lambda: len(held) >= 2)
    busy = driver.hold(lambda role, words: role == "service" and words[0] == "message")
    clients.append(user.begin("runs"))
    wait_until(lambda: busy)
    for line in held:
        line.close()
    time.sleep(0.3)  # For the requests to arrive. If they are late, the scene proves less, but does not fail.
    driver.hold(lambda role, words: False)
    driver.choose = choose
    for line in busy:
        line.close()
    return [user.finish(client) for client in clients][:2]


def newest_log(disk):
    return max(name for name in disk.files if name.endswith(".log"))


def lose_the_older_log(programs):
    with rounds.stage(programs, Plan("scene", DISK)) as user:
        driver = user.driver
        cuts = []

        def cut_before_sync(point):
            if point.call == "sync log" and not cuts:
                cuts.append(point)
                kept = newest_log(driver.disk)
                driver.cut_power(naming=-1, tear_of=lambda name: "kept" if name == kept else "lost")

        start_two_in_one_round(user, cut_before_sync)
        return verified(user), len(cuts)


def fail_the_second_write(programs):
    with rounds.stage(programs, Plan("scene", DISK)) as user:
        logs = set()

        def fail_in_new_log(point):
            if point.call != "append log" or user.driver.injected:
                return None
            logs.add(newest_log(user.driver.disk))
            return "failed write" if len(logs) > 1 else None

        outcomes = start_two_in_one_round(user, fail_in_new_log)
        return verified(user), sorted((outcome.returncode, outcome.stderr) for outcome in outcomes)


def read_on_a_full_disk(programs):
    """The service dies, and no other can start. Counts the syncs of the process that reads instead."""
    with rounds.stage(programs, Plan("scene", DISK), calls=["fdatasync"]) as user:
        user.start("start")
        user.driver.disk.room = 0
        user.driver.kill("recorder", "service")
        user.driver.phase = "read"
        return verified(user), user.driver.steps["read", "reader", "fdatasync"]


class Scenes(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.programs = rounds.Programs(Path(os.environ["BACKTRAIL_BUILD"]), cls.enterClassContext(rounds.scratch()))

    def play(self, scene):
        [result] = rounds.apart([(scene, self.programs)], jobs=1)
        return result

    def test_the_checker_catches_a_service_that_skips_its_sync(self):
        self.assertEqual(kinds_of(self.play(skip_syncs)), {"lost action", "lost run"})

    def test_the_checker_catches_doubles_and_leftovers(self):
        self.assertEqual(kinds_of(self.play(act_twice_and_never_stop)),
                         {"doubled action", "wrong state", "process left", "folder left"})

    def test_a_run_whose_id_cannot_be_printed_is_abandoned(self):
        self.assertEqual(self.play(start_unheard), (2, ["interrupted"], []))

    def test_the_store_opens_after_its_manifest_was_torn(self):
        self.assertEqual(self.play(tear_the_manifest), [])

    def test_a_write_does_not_rely_on_one_that_is_not_yet_synced(self):
        self.assertEqual(self.play(lose_the_older_log), ([], 1))

    def test_a_reader_without_a_service_syncs_the_log_before_it_shows_it(self):
        problems, syncs = self.play(read_on_a_full_disk)
        self.assertEqual(problems, [])
        self.assertGreater(syncs, 0)

    def test_a_failed_write_spares_the_others_of_its_round(self):
        problems, (spared, failed) = self.play(fail_the_second_write)
        self.assertEqual((problems, spared), ([], (0, "")))
        self.assertIn("Input/output error", failed[1])
