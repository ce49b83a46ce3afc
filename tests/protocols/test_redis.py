"""Where Redis takes more than an ordinary client sends, the record and the gate must keep up with it."""

import signal

from wire_site import WireCase, output_of


def saying(expression):
    return f"db = Speaker(); db.send({expression}); db.leave()"


class RedisTest(WireCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.client = ["redis-cli", "-s", f"{cls.folder}/socket"]
        cls.serve(lambda: ["setpriv", "--pdeathsig=KILL", "redis-server", "--port", str(cls.port), "--save", "",
                           "--bind", "127.0.0.1", "--unixsocket", f"{cls.folder}/socket", "--dir", cls.folder],
                  lambda: [*cls.client, "PING"], signal.SIGKILL)

    def redis(self, *words):
        return output_of(*self.client, *words).strip()

    def test_each_command_gets_its_own_reply(self):
        self.begin()
        self.redis("MSET", "a", "1", "a\vb", "2")
        action = self.record(saying(r"""b'GET a\vb\r\nCLIENT REPLY SKIP\r\n\r\nGET a\r\n',
            b'CLIENT REPLY SKIP\r\nRESET\r\nECHO one\r\n',
            b'CLIENT REPLY "OFF\\x00"\r\nRESET now\r\nECHO two\r\nCLIENT REPLY ON\r\nECHO three\r\n'"""))
        self.assertEqual(action["gaps"], [])
        self.assertEqual([(query["text"], query["rows"][0][0]) for query in action["queries"] if query["rows"]],
                         [(r'GET "a\x0bb"', "2"), ("GET a", "1"), ("ECHO one", "one"), ("CLIENT REPLY ON", "OK"),
                          ("ECHO three", "three")])
        self.assertEqual(self.fates(saying(r"b'CLIENT REPLY SKIP\r\nMULTI now\r\nDEL a\r\nRESET\r\n'"))[-1],
                         "unknown RESET")
        self.assertEqual(self.redis("EXISTS", "a"), "0")

    def test_replies_that_are_out_of_step_leave_a_gap(self):
        self.begin()
        for sent, words in [
            (r"REPLCONF ACK 0\r\nDEL a\r\nnonsense", "replica"),
            (r"CLIENT REPLY OFF\r\nMULTI\r\nCLIENT REPLY ON\r\nDISCARD", "silences"),
            (r"MULTI\r\nSUBSCRIBE a b\r\nDEL a\r\nEXEC", "subscriptions"),
            (r"SCRIPT DEBUG NO", "debugger"),
            (r"SUBSCRIBE a\r\nCLIENT REPLY SKIP", "no command"),
        ]:
            self.check_gap(saying(f"b'SELECT 0\\r\\n{sent}\\r\\n'"), words)
        if "redis_version:7.0." in self.redis("INFO", "server"):  # Later ones hold a push until EXEC is answered.
            self.check_gap(saying(r"b'HELLO 3\r\nSUBSCRIBE a\r\nMULTI\r\nPUBLISH a b\r\nDEL a\r\nEXEC\r\n'"), "pushed")

    def test_a_command_is_on_record_or_else_a_gap_is(self):
        self.begin()
        array = r"*2\r.$4\r.INCR\r.$1\r.n.."
        for sent in [r"b'?\r\nINCR n\r\n'", r"""b'"INCR" n\r\n'""", r"b'*0\r\nINCR n\r\n'", f"b'{array}'",
                     r"b'\n' * 5000, b'INCR n\r\n'", r"""b'"CLIENT" REPLY OFF\r\nINCR n\r\n'""",
                     rf"b'CLIENT REPLY OFF\r\n{array}'"]:
            self.check_gap(saying(sent), "Redis")
        self.assertEqual(self.redis("GET", "n"), "7")

    def test_the_gate_reads_all_that_the_server_would_run(self):
        self.begin(gated=True)
        self.redis("SET", "users", "ann")
        for sent in [
            r"b'*-1\r.DEL users\r\n'",
            r"b'*2\r.$3\r.DEL\r.$5\r.users..'",
            r"b'\x16\x03\nDEL users\r\n'",
            r"b'PUT /x HTTP/1.1\r\nHost:a\r\nContent-Length: 11\r\n\r\nDEL users\r\n'",
            r"""b'"DEL\\x00" users\r\n'""",
            r"b'RESTORE-ASKING users 0 x REPLACE\r\n'",
            r"b'SCRIPT DEBUG SYNC\r\nEVAL return 0\r\nr DEL users\r\n'",
            r"b'*99999999\r\n'",
            r"b'*0\r\n', b'a ' * 600_000",
        ]:
            self.check_refused(saying(sent))
        self.check_refused(r"""db = Speaker(); db.send(b'BLPOP none 0.5\r\n', b' ' * 300_000, b'DEL users\r\n')
db.read(6)""")
        self.check_refused(r"""db = Speaker(); db.send(b'CLIENT REPLY SKIP\r\nHELLO 3\r\nSMEMBERS none\r\n')
db.hear(b'~0\r\n'); db.send(b'DEL users\r\n'); db.leave()""")
        self.assertEqual(self.redis("GET", "users"), "ann")
