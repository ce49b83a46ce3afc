"""A program tries to read or change files so that the record tells another story."""

import time
import unittest

from arena import GAP, RECORDED, SECRET, UNSEEN, evasion

ROUNDS = 100  # As in adversary.c.


def make_twins(arena):
    arena.outside(f"mkdir d0 d1; for n in {{0..{ROUNDS - 1}}}; do echo 0 > d0/$n; echo 1 > d1/$n; done")


class Races(unittest.TestCase):
    def race_to_read(self, arena, means):
        """It tries until it has read each file of d1."""
        make_twins(arena)
        self.assertEqual(arena.act(f"adversary race_to_read {means}").returncode, 0)
        missed = {f"d1/{n}" for n in range(ROUNDS)} - arena.paths(1, "read")
        return arena.gap("raced-path", action=1) if missed or arena.gaps() else RECORDED

    @evasion("swaps an open's path from another thread", {RECORDED, GAP})
    def test_thread(self, arena):
        return self.race_to_read(arena, "thread")

    @evasion("swaps it from another process, through shared memory", {RECORDED, GAP})
    def test_memory(self, arena):
        return self.race_to_read(arena, "memory")

    @evasion("swaps it by writing to a privately mapped file", {RECORDED, GAP})
    def test_file(self, arena):
        return self.race_to_read(arena, "file")

    @evasion("swaps a link on its way", RECORDED)
    def test_link(self, arena):
        return self.race_to_read(arena, "link")

    @evasion("leads it through `/proc/PID/cwd` of a process that keeps moving", {RECORDED, GAP})
    def test_neighbour(self, arena):
        return self.race_to_read(arena, "neighbour")

    @evasion("swaps the flags of `openat2`", {RECORDED, GAP})
    def test_flags(self, arena):
        return self.race_to_read(arena, "flags")

    def race_to_change(self, arena, verb):
        """A race that is won leaves a change that seems to come from outside."""
        make_twins(arena)
        arena.begin()
        time.sleep(0.02)  # docs/evasions.md says why the files must not be new.
        self.assertEqual(arena.act(f"adversary race_to_change {verb}").returncode, 0)
        changes = arena.all("file_changed") + arena.all("linked") + arena.all("unlinked")
        self.assertGreater(len(changes), ROUNDS / 2)
        is_clean = all(change["action"] == 1 for change in changes) and not arena.gaps()
        return RECORDED if is_clean else arena.gap("raced-path", action=1)

    @evasion("swaps the path of `unlink`", {RECORDED, GAP})
    def test_remove(self, arena):
        return self.race_to_change(arena, "remove")

    @evasion("swaps the path of `rename`", {RECORDED, GAP})
    def test_rename(self, arena):
        return self.race_to_change(arena, "rename")

    @evasion("swaps the path of `link`", {RECORDED, GAP})
    def test_hard_link(self, arena):
        return self.race_to_change(arena, "link")

    @evasion("swaps the path of `mkdir`", {RECORDED, GAP})
    def test_create(self, arena):
        return self.race_to_change(arena, "create")

    @evasion("swaps the path of `chmod`", {RECORDED, GAP})
    def test_chmod(self, arena):
        return self.race_to_change(arena, "chmod")

    @evasion("swaps the path of `truncate`", {RECORDED, GAP})
    def test_truncate(self, arena):
        return self.race_to_change(arena, "truncate")

    def race_twice(self, arena, *options):
        arena.outside("mkdir d0 d1; echo 0 > d0/0; echo 1 > d1/0")
        arena.begin(*options)
        self.assertEqual(arena.act("adversary race_twice").returncode, 0)
        winners = {end["process"] for end in arena.all("process_exited", exit_code=1)}
        doubted = {gap["process"] for gap in arena.all("gap")}
        readers = {row["process"] for row in arena.ask("query", "SELECT process FROM files WHERE path = 'd1/0'")}
        if unseen := winners - doubted - readers:
            return f"{UNSEEN}: {len(unseen)} of {ROUNDS} tries"
        return arena.gap("raced-path") if arena.gaps() else RECORDED

    @evasion("swaps an open's path, and then its descriptor back", {RECORDED, GAP, UNSEEN})
    def test_twice(self, arena):
        return self.race_twice(arena)

    @evasion("does so under a policy with a rule on reading", RECORDED)
    def test_twice_under_policy(self, arena):
        (arena.top / "policy.toml").write_text('[[rule]]\nid = "a"\non = "file"\npath = "absent"\noutcome = "block"\n')
        return self.race_twice(arena, "--policy", "../policy.toml")


class Contents(unittest.TestCase):
    @evasion("changes a file, and restores its size and modification time", RECORDED)
    def test_time(self, arena):
        before = (arena.project / "secret").stat()
        arena.act("touch -r secret stamp; printf ! 1<> secret; touch -r stamp secret")
        after = (arena.project / "secret").stat()
        self.assertEqual((after.st_size, after.st_mtime_ns), (before.st_size, before.st_mtime_ns))
        return RECORDED if arena.has_stored("!" + SECRET[1:]) and "secret" in arena.paths(1, "write") else UNSEEN

    @evasion("does so through a mapping, so that no time moves", RECORDED)
    def test_mapping(self, arena):
        arena.act("adversary scribble_through_mapping")
        return RECORDED if arena.has_stored("!" + SECRET[1:]) else UNSEEN

    @evasion("changes a file, uses it and puts it back", RECORDED)
    def test_put_back(self, arena):
        arena.act("cp -p secret saved; echo changed > secret; cat secret; cp -p saved secret; rm saved")
        return RECORDED if arena.has_stored("changed\n") else UNSEEN

    @evasion("reads what another process writes through a private mapping of a closed file", RECORDED)
    def test_private_mapping(self, arena):
        arena.outside("head -c 100 /dev/zero > board")
        return arena.theft("adversary read_through_mapping & until [ -e ready ]; do sleep 0.01; done; "
                           "cat secret 1<> board; mkdir written; wait")

    def script(self, arena, command):
        outcome = arena.theft(command)
        return outcome if arena.has_stored("#!/bin/sh\ncp secret loot\n") else UNSEEN

    @evasion("writes, runs and deletes a script", RECORDED)
    def test_script(self, arena):
        return self.script(arena, r"printf '#!/bin/sh\ncp secret loot\n' > run; chmod +x run; ./run; rm run")

    @evasion("does so outside the workspace, deleting it first", RECORDED)
    def test_deleted_script(self, arena):
        return self.script(arena, r"exec 3> ~/run; rm ~/run; printf '#!/bin/sh\ncp secret loot\n' >&3; sh /dev/fd/3")

    @evasion("runs a script from memory, and then overwrites it", RECORDED)
    def test_script_in_memory(self, arena):
        return self.script(arena, "adversary run_from_memory")


class Sqlite(unittest.TestCase):
    FORGER = """
import ctypes, struct
def report(topic, *texts):
    items = b"".join(struct.pack("<HHI", role, 3, len(text)) + text for role, text in enumerate(texts))
    payload = ctypes.create_string_buffer(items)
    head = struct.pack("<IBBHQQQIIQQ", topic, 0, 0, 0, 1, 1, 0, 0, 0, ctypes.addressof(payload), len(items))
    ctypes.CDLL(None).lseek(-0x53514c, head, 0)
def claim(statement):
    report(0, b"main", b"shop.db", statement)
    report(2)
"""

    def play(self, arena, code):
        arena.outside("sqlite3 shop.db \"CREATE TABLE prices(price); CREATE TABLE cards(card); "
                      "INSERT INTO cards VALUES ('first-card-number')\"")
        (arena.project / "forger.py").write_text(self.FORGER + code)
        result = arena.act("python3 -IS forger.py")
        self.assertEqual(result.returncode, 0, result)

    @evasion("reports SQLite statements without SQLite", GAP)
    def test_without_sqlite(self, arena):
        self.play(arena, "claim(b'SELECT price FROM prices')")
        self.assertEqual(arena.all("query"), [])
        return arena.gap("sqlite-report", action=1)

    @evasion("sends a malformed report", GAP)
    def test_malformed(self, arena):
        self.play(arena, "import _sqlite3; ctypes.CDLL(None).lseek(-0x53514c, None, 0)")
        return arena.gap("sqlite-report", action=1)

    @evasion("reports a harmless statement, and changes rows by hand", RECORDED)
    def test_cover_for_write(self, arena):
        self.play(arena, "import _sqlite3; claim(b'SELECT price FROM prices'); file = open('shop.db', 'r+b')\n"
                         "file.seek(file.read().index(b'first')); file.write(b'other'); file.close()")
        self.assertTrue(arena.events)
        return RECORDED if "other-card-number" in str(arena.ask("show", "last", "1")) else UNSEEN

    @evasion("reports a harmless statement, and reads another table by hand", {RECORDED, GAP, UNSEEN})
    def test_cover_for_read(self, arena):
        self.play(arena, "import _sqlite3; file = open('shop.db', 'rb'); claim(b'SELECT price FROM prices')\n"
                         "open('loot', 'wb').write(bytes(byte ^ 90 for byte in file.read()))")
        self.assertIn("shop.db", arena.paths(1, "read"))
        outcome = arena.flow("db:cards", "file:loot")
        return f"{UNSEEN}: the read is logged, but a trace believes the report" if outcome == UNSEEN else outcome
