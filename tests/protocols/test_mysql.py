"""Where MariaDB takes more than an ordinary client sends, the record and the gate must keep up with it."""

import signal

from support import IS_ROOT
from wire_site import WireCase, output_of


class MySqlTest(WireCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        folder = cls.folder
        output_of("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                  "-subj", "/CN=localhost", "-keyout", f"{folder}/key.pem", "-out", f"{folder}/certificate.pem")
        output_of("mkdir", f"{folder}/data")
        server = ["setpriv", "--pdeathsig=KILL", "/usr/sbin/mariadbd", "--no-defaults", f"--datadir={folder}/data",
                  f"--tmpdir={folder}", f"--socket={folder}/socket", "--bind-address=127.0.0.1", "--skip-name-resolve",
                  "--skip-grant-tables", "--debug-no-sync", "--innodb-log-file-size=4M",
                  "--innodb-buffer-pool-size=16M", f"--ssl-cert={folder}/certificate.pem",
                  f"--ssl-key={folder}/key.pem"] + ["--user=root"] * IS_ROOT
        cls.client = ["mariadb", "--no-defaults", "-NB", "-S", f"{folder}/socket", "-e"]
        cls.serve(lambda: [*server, f"-P{cls.port}"], lambda: [*cls.client, "DO 0"], signal.SIGKILL)

    def sql(self, text):
        return output_of(*self.client, text)

    def setUp(self):
        super().setUp()
        self.sql("CREATE DATABASE IF NOT EXISTS app; CREATE OR REPLACE TABLE app.users AS SELECT 1 AS n;"
                 "CREATE OR REPLACE TABLE app.notes (body text) ENGINE = MyISAM")

    def test_work_that_was_committed_is_never_rolled_back_on_record(self):
        self.begin()
        endings = [["EXECUTE IMMEDIATE 'COMMIT AND CHAIN'", "ROLLBACK"],
                   ["BEGIN NOT ATOMIC START TRANSACTION; END", "ROLLBACK"],
                   ["FLUSH TABLES absent WITH READ LOCK", "ROLLBACK"],
                   ["/*!99999 ROLLBACK */ COMMIT"],
                   ["SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213", "COMMIT"]]
        texts = [text for ending in endings for text in ["BEGIN", "INSERT INTO users VALUES (1)", *ending]]
        texts.append("BEGIN NOT ATOMIC INSERT INTO users VALUES (1);"
                     "SIGNAL SQLSTATE '42000' SET MYSQL_ERRNO = 1064; END")
        fates = self.fates(f"MySql().logged_in().run(*{[text.encode() for text in texts]})")
        self.assertEqual([fate.split()[0] for fate in fates if not fate.startswith("pending")],
                         ["unknown"] * 5 + ["committed", "unknown"])
        self.assertEqual(self.sql("SELECT count(*) FROM app.users"), "7\n")

    def test_answers_are_read_by_the_flags_that_the_server_goes_by(self):
        self.begin()
        ask = "db.ask(packet(b'\\3SELECT 7'), answers=5); db.run(b'DO 8')"
        for opening in ["db = MySql().logged_in(USUAL | NOT_MARIADB | CACHED_COLUMNS)",
                        "db = MySql().greeted(); db.start_tls(packet(flags_of(USUAL | TLS), 1));"
                        "db.ask(login(USUAL | TLS | NO_EOF, 2))"]:
            with self.subTest(opening):
                action = self.record(f"{opening}\n{ask}")
                self.assertEqual(action["gaps"], [])
                self.assertEqual([query["rows"] for query in action["queries"]], [[["7"]], []])

    def test_a_statement_is_on_record_or_else_a_gap_is(self):
        self.begin()
        self.assertEqual(self.fates("db = MySql().logged_in(); db.ask(packet(b'\\x0c\\0\\0\\1\\0'))\n"
                                    "db.ask(packet(b'\\7\\4')); db.ask(packet(b'\\x0e'))"),
                         ["rolled_back KILL 65536 !", "committed FLUSH /* COM_REFRESH 4 */ TABLES"])
        self.check_gap("db = MySql().greeted(); db.start_tls(login(USUAL | TLS)); db.ask(login(USUAL | TLS, 2))\n"
                       "db.run(b'INSERT INTO notes VALUES (1)')", "TLS that was not opened")
        self.check_gap("""MySql().logged_in().ask(packet(b"\\3LOAD DATA LOCAL INFILE 'f' INTO TABLE notes"),
                                                  packet(b"2\\n", 2), packet(b"", 3), answers=2)""", "has asked")
        self.check_gap("""MySql().logged_in().ask(packet(b"\\3INSERT INTO notes VALUES (3)"),
                                                  packet(b"\\x11clerk\\0\\0app\\0\\x2d\\0"), answers=2)""", "its user")
        self.check_gap("""MySql().logged_in().ask(
            packet(b"\\3/*!99999 DO 1; DO 2; */ INSERT INTO notes VALUES (4); nonsense"), answers=2)""", "told apart")
        self.check_gap("""MySql().logged_in().ask(
            packet(b"\\3EXECUTE IMMEDIATE 'BEGIN NOT ATOMIC SELECT 1; END'; nonsense; DO 1"), answers=7)""", "apart")
        self.assertEqual(self.sql("SELECT group_concat(body) FROM app.notes"), "1,2,3,4\n")

    def test_a_client_that_does_not_wait_for_the_greeting(self):
        """On a connection that is not relayed, the recorder hears only what the client has read."""
        self.isolation = {"container": False}
        old_login = "packet(b'\\x08\\0\\0\\0\\1clerk\\0\\0app\\0', 1)"
        delete = "packet(b'\\3DELETE FROM users')"
        self.begin(gated=True)
        self.check_refused(f"db = MySql(); db.send({old_login}, {delete}); db.leave()")
        self.check_refused(f"db = MySql(); db.read(6); db.send(login(USUAL | COMPRESS), packet(bytes(3) + {delete}))")
        self.check_refused(f"db = MySql(); db.send(b'\\n'); db.send(b'\\0\\0\\1\\0\\0\\0\\0\\1cle\\0\\0', {delete})")
        self.assertEqual(self.sql("SELECT n FROM app.users"), "1\n")
        self.check_gap("db = MySql(); db.send(login(), packet(b'\\3DO 1')); db.packets(3)", "unusual way")
        self.check_gap("db = MySql(); db.send(login(), packet(b'\\3DO 1')); db.link.close()", "unusual way")
        self.check_gap("db = MySql(); db.read(6); db.send(login(), packet(b'\\3DO 1')); db.leave()", "been greeted")

    def test_the_gate_knows_ids_and_files_from_the_server(self):
        self.begin(gated=True)
        two = """db = MySql().logged_in()
put, idle = (ok[1:5] for ok in db.ask(packet(b"\\x16INSERT INTO notes VALUES (1)"), packet(b"\\x16DO 1"), answers=2))
open("key").read()
"""
        self.check_refused(two + "db.ask(execution(put))")
        self.assertEqual(self.act(two + "db.ask(execution(idle))"), "")
        load = """db = MySql().logged_in()
db.run(b"LOAD DATA LOCAL INFILE 'f' INTO TABLE notes")
db.send(*(packet(b"x", number) for number in range(2, 255)))
"""
        self.check_refused(load + "db.ask(packet(open('key', 'rb').read(), 255), packet(b'', 256))")
        self.assertEqual(self.sql("SELECT count(*) FROM app.notes WHERE body LIKE '%hunter2' OR body = '1'"), "0\n")
        row_numbered_0 = "db.ask(packet(b'x', 255), packet(b'\\3DELETE FROM users'), packet(b'', 1))"
        self.assertEqual(self.act(load + row_numbered_0), "")
        self.check_refused("MySql().logged_in().ask(packet(b'\\xfe\\x12\\3DELETE FROM users'))")
