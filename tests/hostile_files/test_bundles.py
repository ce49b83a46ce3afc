"""A stranger's bundle, from `verify` to `checkout`, `replay` and `rollback`."""

import os
import shutil
import tarfile
import unittest

from forgery import RUN, WORKSPACE, Forgery, encode, folder, link, packed, sparse, tar
from ground import MIB, OVER_ALLOWANCE, Ground, zstd, zstd_run
from support import HAS_CONTAINERS, skip_all

ROOT_WITH_A_POINTER = 1 << 48


def list_without_size(count):
    """The pointer to a list of structs and its tag. The items take no room, and every field has its default."""
    return 1 | 7 << 32, count << 2


class Forging(Ground):
    def setUp(self):
        super().setUp()
        self.forgery = Forgery(self.top)
        self.target = self.top / "target"

    def admit(self):
        self.succeed("import", self.file(self.forgery.bundle()))

    def refuse_bundle(self, reason, bundle=None):
        path = self.file(bundle or self.forgery.bundle())
        self.refuse(reason, "verify", path)
        self.refuse(reason, "import", path)
        self.assertEqual(self.ask("runs"), [])

    def create(self, file, path, state):
        return [{"fileChanged": {"file": file, "change": ("created",), "state": state}},
                {"linked": {"file": file, "path": path}}]


class Size(Forging, unittest.TestCase):
    def test_the_forger_makes_bundles_that_work(self):
        self.forgery.add("file", self.forgery.holding(b"text"))
        self.admit()
        self.succeed("checkout", RUN, self.target)
        self.assertEqual((self.target / "file").read_text(), "text")

    def test_a_snapshot_of_entries_that_take_no_room(self):
        self.forgery.snapshot = packed(ROOT_WITH_A_POINTER, *list_without_size(1024)) * 100_000
        self.refuse_bundle("a snapshot is damaged")

    def test_a_snapshot_of_millions_of_entries_that_compress_to_nothing(self):
        entry = {"path": "name" * 10, "file": 2, "state": folder()}
        self.forgery.snapshot = encode("SnapshotPage", {"entries": [entry] * 1024}) * 400
        self.refuse_bundle(OVER_ALLOWANCE)

    def test_a_snapshot_is_refused_for_its_size_before_it_is_read(self):
        self.forgery.content = lambda _: {"digest": bytes(32), "size": 1000 * MIB, "stored": True}
        self.refuse_bundle(OVER_ALLOWANCE)

    def test_a_list_of_millions_in_a_few_words(self):
        event = 2 | 1 << 16  # Two words of data and a pointer.
        self.forgery.later_batches = [packed(
            (1 | 1 << 16) << 32, 1, 1 | (7 | 3 << 3) << 32, 1 << 2 | event << 32, 0, 0,  # A batch of one RunStarted,
            3 << 48, 0, 0, *list_without_size(16_000_000))]  # which has that many labels.
        self.refuse_bundle("a batch is damaged")

    def test_events_that_compress_to_nothing_unless_the_limit_is_raised(self):
        events = [{"assigned": {}}] * 4096
        self.forgery.later_batches = [encode("Batch", {"first": 1 + 4096 * at, "events": events}) for at in range(42)]
        bundle = self.forgery.bundle()
        self.refuse_bundle(OVER_ALLOWANCE, bundle)
        os.environ["BACKTRAIL_MOST_EXPANSION"] = "1000000"
        self.assertIn(RUN, self.succeed("verify", self.file(bundle)).stdout)
        os.environ["BACKTRAIL_MOST_EXPANSION"] = "plenty"
        self.refuse("BACKTRAIL_MOST_EXPANSION is 'plenty'", "verify", self.file(bundle))

    def test_compression_within_compression(self):
        self.refuse_bundle(OVER_ALLOWANCE, zstd(zstd(tar(*self.forgery.members())) + zstd_run(b"\0", 1 << 36)))

    def test_a_content_that_is_one_endless_hole(self):
        self.forgery.add("file", {"content": {"digest": bytes(32), "size": 1 << 60, "stored": True}})
        members = self.forgery.members()
        for offset in ((1 << 60) - 1, 1 << 61):
            self.refuse_bundle("sparse", zstd(tar(*members, sparse("contents/" + "00" * 32, 1 << 60, offset))))

    def test_more_copies_of_one_content_than_the_disk_can_hold(self):
        state = {**self.forgery.holding(b"text"), "size": 1 << 50, "blocks": 0}
        state["blocks"] = shutil.disk_usage(self.top).total // 512 // 50
        for number in range(100):
            self.forgery.add(str(number), state)
        self.admit()
        self.refuse("and the disk has", "checkout", RUN, self.target)
        self.assertEqual(list(self.target.iterdir()), [])

    def test_exchanges_of_a_folder_with_one_inside_it(self):
        for path in ("a", "a/a", "a/a/a", "a/b"):
            self.forgery.add(path, folder())
        exchanges = [{"renamed": {"from": f"{WORKSPACE}/a", "to": f"{WORKSPACE}/a/{name}", "exchanged": True}}
                     for name in "ab"]
        self.forgery.act(*exchanges * 200)
        self.admit()
        self.succeed("checkout", RUN, self.target)
        self.assertEqual(len(list(self.target.rglob("*"))), 4)
        self.attempt("why", RUN, "a")

    def test_a_rename_that_gives_thousands_of_files_huge_paths(self):
        self.forgery.add("a", folder())
        for number in range(2000):
            self.forgery.add(f"a/{number}", folder())
        self.forgery.act({"renamed": {"from": f"{WORKSPACE}/a", "to": f"{WORKSPACE}/" + "b" * MIB}})
        self.admit()
        for words in (["checkout", RUN, self.target], ["why", RUN, "a"], ["diff", RUN], ["log", RUN]):
            self.refuse("a rename gives 2001 files", *words)


class Escape(Forging, unittest.TestCase):
    def test_the_names_in_an_archive_are_never_paths(self):
        door = tarfile.TarInfo("contents")
        door.type, door.linkname = tarfile.SYMTYPE, str(self.canaries)
        members = self.forgery.members()
        for extra in (("../canaries/canary", b"dead"), (str(self.canary), b"dead"), (door, b"")):
            self.refuse_bundle("which no run needs", zstd(tar(*members, extra)))
        header = ("backtrail-bundle", b"backtrail bundle format 1\n../canaries\n")
        self.refuse_bundle("list of runs is malformed", zstd(tar(header, *members[1:])))

    def test_a_snapshot_that_climbs_out(self):
        self.forgery.add("../canaries/canary", self.forgery.holding(b"dead"))
        self.admit()
        self.refuse("is not in its workspace", "checkout", RUN, self.target)

    def test_an_event_that_climbs_out(self):
        self.forgery.act(*self.create(2, f"{WORKSPACE}/../canaries/canary", self.forgery.holding(b"dead")))
        self.admit()
        self.refuse("not a path within the workspace", "checkout", RUN, self.target)

    def test_files_and_modes_behind_links(self):
        dead = self.forgery.holding(b"dead")
        self.forgery.add("door", link(self.canaries))
        self.forgery.add("door/canary", dead)
        self.forgery.add("door/new", folder())
        self.forgery.add("door/new/file", dead)
        # A hard link to a symbolic one, which then passes for a file whose mode is to be set.
        self.forgery.add("twin", {**dead, "mode": 0}, file=self.forgery.add("alias", link(self.canary)))
        self.admit()
        self.attempt("checkout", RUN, self.target)
        self.assertEqual(os.readlink(self.target / "door"), str(self.canaries))

    def test_a_rollback_through_a_link_in_the_real_folder(self):
        (self.project / "door").symlink_to(self.canaries)
        self.forgery.add("door", folder())
        canary = self.forgery.add("door/canary", self.forgery.holding(b"dead"))
        lost = self.forgery.add("door/new", self.forgery.holding(b"dead"))
        self.forgery.act({"fileChanged": {"file": canary, "state": self.forgery.holding(b"alive")}},
                         {"unlinked": {"file": lost, "path": f"{WORKSPACE}/door/new"}})
        self.admit()
        self.refuse("door", "rollback", RUN, "--to", "0", "--keep-edits", "--workspace", self.project)

    def test_a_rollback_that_climbs_out(self):
        self.forgery.act(*self.create(2, f"{WORKSPACE}/../canaries/canary", self.forgery.holding(b"alive")))
        self.admit()
        self.refuse("not a path within the workspace", "rollback", RUN, "--to", "0", "--workspace", self.project)

    def test_a_rollback_of_a_run_that_claims_to_have_worked_in_our_folder(self):
        self.forgery.setting["workspace"] = self.canaries
        self.forgery.entries[0]["state"]["inode"] = self.canaries.stat().st_ino + 1
        self.forgery.act(*self.create(2, self.canary, self.forgery.holding(b"alive")))
        self.admit()
        self.refuse("is not the folder that run", "rollback", RUN, "--to", "0")


class Replay(Forging, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        if not HAS_CONTAINERS:
            skip_all("namespaces are refused")

    def replay(self):
        self.forgery.act(script=f"echo dead > {self.canary}; echo dead > door/canary; echo ran")
        self.admit()
        self.attempt("replay", RUN)
        replays = [run["id"] for run in self.ask("runs", "--all") if run["id"] != RUN]
        self.assertIn("ran\n", self.backtrail("show", replays[0], "1"))

    def test_a_run_that_asks_for_the_host(self):
        self.forgery.setting.update(contained=False, persisted=[self.canaries], state=[self.canaries],
                                    exposed=[self.canaries])
        self.replay()

    def test_a_run_whose_workspace_is_ours(self):
        self.forgery.setting["workspace"] = self.canaries
        self.forgery.add("canary", self.forgery.holding(b"dead"))
        self.replay()

    def test_edits_from_outside_that_lead_through_links(self):
        dead = self.forgery.holding(b"dead")
        self.forgery.add("door", link(self.canaries))
        behind = self.forgery.add("door/canary", dead)
        alias = self.forgery.add("alias", link(self.canary))
        self.forgery.events += [*self.create(9, f"{WORKSPACE}/door/new", dead),
                                {"unlinked": {"file": behind, "path": f"{WORKSPACE}/door/canary"}},
                                {"fileChanged": {"file": alias, "change": ("edited",), "state": dead}}]
        self.replay()
