"""Where PostgreSQL takes more than an ordinary client sends, the record and the gate must keep up with it."""

import signal
from pathlib import Path

from support import IS_ROOT
from wire_site import WireCase, output_of

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"))
AS_SERVER = ["setpriv", "--pdeathsig=QUIT"] + ["--reuid=postgres", "--regid=postgres", "--clear-groups"] * IS_ROOT
LONGEST_OPENING = 'startup(b"application_name\\0" + b"x" * 9963 + b"\\0")'


class PostgresTest(WireCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        if IS_ROOT:
            output_of("chown", "postgres:", cls.folder)
        data = f"{cls.folder}/data"
        output_of(*AS_SERVER, PROGRAMS / "initdb", "-D", data, "-U", "postgres", "-Atrust", "-N", "--no-locale")
        cls.serve(lambda: [*AS_SERVER, PROGRAMS / "postgres", "-D", data, "-F", "-h", "127.0.0.1", "-k", cls.folder,
                           f"-p{cls.port}", "--shared_buffers=16MB"],
                  lambda: [PROGRAMS / "pg_isready", "-h", cls.folder, f"-p{cls.port}"], signal.SIGQUIT)

    def sql(self, text):
        return output_of(PROGRAMS / "psql", "-XqAt", "-h", self.folder, f"-p{self.port}", "-Upostgres", "-c", text)

    def setUp(self):
        super().setUp()
        self.sql("DROP TABLE IF EXISTS users, notes CASCADE; CREATE TABLE notes (body text);"
                 "CREATE TABLE users (n int UNIQUE INITIALLY DEFERRED); INSERT INTO users VALUES (1);"
                 "CREATE VIEW people AS TABLE users")

    def test_work_that_was_committed_is_never_rolled_back_on_record(self):
        self.begin()
        self.assertEqual(self.fates("""db = Postgres()
for sql in b"BEGIN; INSERT INTO users VALUES (2); SAVEPOINT s", b"COMMIT nonsense", b"ROLLBACK TO s; COMMIT":
    db.ask(query(sql))
db.ask(query(b"BEGIN; INSERT INTO users VALUES (2); COMMIT"))
db.ask(run(b"INSERT INTO users VALUES (3)"), run(b"DO $$BEGIN COMMIT; END$$"), run(b"SELECT 1 / 0"), SYNC)
db.ask(run(b"INSERT INTO users VALUES (4)"), run(b"DO $$BEGIN COMMIT; RAISE 'late'; END$$"), SYNC)
db.ask(query(b"DO $$BEGIN INSERT INTO users VALUES (5); DO 'BEGIN COMMIT; END'; RAISE 'late'; END$$"))
db.ask(run(b"ALTER SYSTEM SET work_mem = 99"), run(b"SELECT 2 / 0"), SYNC)
"""), [
            "pending BEGIN", "pending INSERT INTO users VALUES (2)", "pending SAVEPOINT s", "pending COMMIT nonsense !",
            "pending ROLLBACK TO s", "committed COMMIT",
            "pending BEGIN", "pending INSERT INTO users VALUES (2)", "rolled_back COMMIT !",
            "pending INSERT INTO users VALUES (3)", "pending DO $$BEGIN COMMIT; END$$", "unknown SELECT 1 / 0 !",
            "pending INSERT INTO users VALUES (4)", "unknown DO $$BEGIN COMMIT; RAISE 'late'; END$$ !",
            "unknown DO $$BEGIN INSERT INTO users VALUES (5); DO 'BEGIN COMMIT; END'; RAISE 'late'; END$$ !",
            "pending ALTER SYSTEM SET work_mem = 99", "unknown SELECT 2 / 0 !"])
        self.assertEqual(self.sql("SELECT sum(n) FROM users"), "15\n")
        self.assertEqual(self.sql("SELECT setting FROM pg_file_settings WHERE name = 'work_mem'"), "99\n")

    def test_a_statement_is_on_record_or_else_a_gap_is(self):
        self.begin()
        self.assertEqual(self.fates(f"Postgres({LONGEST_OPENING}).ask(query(b'INSERT INTO notes VALUES (1)'))"),
                         ["committed INSERT INTO notes VALUES (1)"])
        self.check_gap("""Postgres().ask(parse(b"SELECT 1"), parse(b"INSERT INTO notes VALUES (2)", b"s"),
                                         bind(b"s", b"p" * 3_000_000), execute(b"p" * 63), SYNC)""", "too long")
        self.sql("CREATE FUNCTION swap() RETURNS void LANGUAGE plpgsql "
                 "AS 'BEGIN DEALLOCATE s; PREPARE s AS INSERT INTO notes VALUES (3); END'")
        for swap in "SELECT swap()", "DO $$BEGIN DEALLOCATE s; PREPARE s AS SELECT 2; END$$":
            self.check_gap(f"""Postgres().ask(parse(b"SELECT 1", b"s"), run(b"{swap}"), bind(b"s"), execute(), SYNC)""",
                           "replaced")
        self.check_gap(r"""Postgres().ask(run(b"SET standard_conforming_strings = off"),
            query(rb"SELECT '\'; SELECT 1; SELECT 2; \''; INSERT INTO notes VALUES (4); COMMIT; SELECT 1 / 0"))""",
                       "told apart")
        self.check_gap("db = Speaker(); db.send(message(b'', b'\\0\\2\\0\\0' + bytes(288))); db.leave()", "unknown way")
        self.assertEqual(self.sql("SELECT string_agg(body, '' ORDER BY body) FROM notes"), "1234\n")

    def test_the_gate_reads_every_opening(self):
        self.begin(gated=True)
        self.check_refused("Postgres(startup(b'replication\\0database\\0')).ask(query(b'DELETE FROM people'))")
        self.check_refused(f"Postgres({LONGEST_OPENING}).ask(query(b'DELETE FROM users'))")
        self.assertEqual(self.sql("TABLE users"), "1\n")

    def test_the_gate_judges_the_statement_that_the_server_has_under_a_name(self):
        self.begin(gated=True)
        start = "db, copy = Postgres(), b'COPY notes FROM STDIN'\n"
        end = ", until=b'G')\ndb.ask(message(b'd', open('key', 'rb').read()), message(b'c'), SYNC)"
        for before, then in [
            ("parse(copy, b's'), parse(b'SELECT 1', b's')", "bind(b's'), execute()"),
            ("parse(copy, b's' * 64), parse(b'SELECT 1', b's' * 65)", "bind(b's' * 65), execute()"),
            ("parse(copy), parse(b'nonsense', b's'), message(b'C', b'S\\0'), parse(b'SELECT 1')", "bind(), execute()"),
            ("parse(copy, b's'), parse(b'SELECT 1')", "bind(b's', b'p'), bind(), execute(b'p')"),
        ]:
            self.check_refused(f"{start}db.ask({before}, SYNC)\ndb.ask({then}{end}")
        self.check_refused("""db = Postgres()
db.ask(parse(b"SELECT 1", b"s"), SYNC)
db.ask(query(b"DEALLOCATE s; PREPARE s AS INSERT INTO notes VALUES ($1)"))
db.ask(message(b"B", b"\\0s\\0\\0\\0\\0\\1\\0\\0\\0\\x08" + open("key", "rb").read() + bytes(2)), execute(), SYNC)""")
        self.assertEqual(self.sql("TABLE notes"), "")

        # Names that are used again in the ordinary way raise no doubt, after errors either.
        self.assertEqual(self.act("""db = Postgres()
db.ask(parse(b"INSERT INTO notes VALUES (1)", b"s"), parse(b"TABLE absent"), SYNC)
for n in range(20):
    db.ask(message(b"C", b"Ss\\0"), parse(b"SELECT 1", b"s"), parse(b"SELECT %d" % n), SYNC)
    open("key").read()
    db.ask(bind(), execute(), bind(b"s"), execute(), SYNC)"""), "")
