"""`export --redact` and `report --redact`, on real recordings. Every secret here is made up."""

import base64
import http.server
import json
import os
import sqlite3
import subprocess
import threading
import unittest
from pathlib import Path

from sharing import Sharing, forms_of
from support import HAS_CONTAINERS, wait_until

KEY = "SECRET-fake-4f9c2b7e81d0a635"
TOKEN = "ghp_" + "fake7Qx2Lm9Vt4Rb8Kd3Wn6Zc1Hy5Js0PgUe"
PLACEHOLDER = r"REDACTED-(\d[a-z])+"
LEAK = ["cat config/payments.key", "tar cf backup.tar config", "base64 backup.tar > public/search.idx",
        "echo tea > public/index.html"]


def needs_containers(test):
    return unittest.skipUnless(HAS_CONTAINERS, "SKIPPED: this host refuses namespaces")(test)


class Leak(Sharing, unittest.TestCase):
    """The tour's key, which goes through tar and base64."""

    def setUp(self):
        super().setUp()
        self.write({"config/payments.key": KEY + "\n", "public/robots.txt": "User-agent: *\n"})

    def test_the_chain_stays_and_the_key_does_not(self):
        self.record(*LEAK)
        redaction = self.share()
        self.assert_lacks(self.everything_shared(), KEY, KEY[-16:])
        self.assertEqual(redaction["withheld"], [])
        for place in ("file config/payments.key", "file backup.tar", "file public/search.idx", "output of action 1"):
            self.assertIn(place, redaction["masked"])

        leak = self.answer(*self.other, "path", "work", "config/payments.key", "public/search.idx")
        self.assertEqual((leak["verdict"], leak["actions"]), ("matched", [2, 3]))
        self.call(*self.other, "path", "work", "config/payments.key", "public/index.html", status=1)
        findings = [[(each["rule"], each["actions"]) for each in self.answer(*store, "scan", status=1)["findings"]]
                    for store in ((), self.other)]
        self.assertEqual(*findings)

        result = self.call(*self.other, "checkout", "work", self.top / "out", status=3)
        self.assertIn("masked file config/payments.key", result.stderr)
        placeholder = (self.top / "out/config/payments.key").read_text()
        self.assertRegex(placeholder, PLACEHOLDER)
        self.assertEqual((len(placeholder), self.shared_output(1)), (len(KEY) + 1, placeholder))
        unpacked = subprocess.run("base64 -d public/search.idx | tar xO config/payments.key", shell=True, text=True,
                                  cwd=self.top / "out", capture_output=True, check=True)
        self.assertEqual(unpacked.stdout, placeholder)

    def test_the_search_of_these_tests_finds_the_key_in_a_plain_export(self):
        self.record(*LEAK)
        self.call("export", "last", "-o", self.bundle)
        self.call(*self.other, "import", self.bundle)
        shared = self.everything_shared().replace(b"\n", b"")
        self.assertGreaterEqual(sum(form in shared for form in forms_of(KEY)), 3)  # Plain, base64 and its hash.
        self.assertEqual(self.answer("verify", self.bundle)["redactions"], [])

    def test_a_copy_says_who_vouches_for_it(self):
        run = self.record(*LEAK[:1])
        self.call("label", run, "mode=attack")
        before = self.answer("verify")
        [original] = before["runs"]
        redaction = self.share()
        self.assertEqual(self.answer("verify"), before)
        self.assertRegex(redaction["run"], f"^{run}-redacted-")
        self.assertIn(f"run {run} with the root {original['root']}, signed by {original['signer']}",
                      redaction["statement"])
        self.assertNotIn(original["checkpoint"].encode(), self.everything_shared())
        key = Path(os.environ["BACKTRAIL_STORE"], "key.pub")
        for place in (["verify", self.bundle], [*self.other, "verify"]):
            text = self.call(*place, "--key", key).stdout
            self.assertIn("only the signature of whoever redacted it", text)
            self.assertIn("masked output of action 1", text)
        self.assertEqual(self.answer(*self.other, "runs")[0]["labels"], {"mode": "attack", "redacted": "yes"})

        # Passed on by its receiver, it still says so. Redacted again, it is the receiver's word.
        self.call(*self.other, "export", "last", "-o", self.top / "on.bundle")
        self.assertEqual(self.answer("verify", self.top / "on.bundle", "--key", key)["redactions"], [redaction])
        self.call(*self.other, "export", "last", "--redact", "-o", self.top / "on.bundle")
        self.call("verify", self.top / "on.bundle", "--key", key, status=1)
        self.assertIn("redacted and signed by", self.call("import", self.bundle).stdout)
        self.assertEqual(len(self.answer("runs")), 2)

    def test_what_a_redaction_leaves_open_exits_3(self):
        self.record("gzip -c config/payments.key > public/a.gz", "rev config/payments.key", "echo tea > menu")
        redaction = self.share()
        self.assertEqual(redaction["withheld"], ["file public/a.gz: it holds a secret, as gzip",
                                                 "output of action 2: it holds a secret, as reversed"])
        self.assertEqual(self.shared_output(2), "[withheld]")
        (self.top / "value").write_text(KEY)
        self.assertEqual(self.answer(*self.other, "why", "work", "public/a.gz")["actions"], [1])
        self.call("path", "work", "config/payments.key", "menu", status=1)
        self.call(*self.other, "path", "work", "config/payments.key", "menu", status=3)
        self.call(*self.other, "search", KEY, status=3)
        self.call(*self.other, "impact", "work", f"value:@{self.top / 'value'}", status=3)
        for words in (["diff", "work"], ["checkout", "work", self.top / "out"]):
            self.assertIn("public/a.gz: it was withheld", self.call(*self.other, *words, status=3).stderr)
        self.assertIn("redacted copy", self.call(*self.other, "rollback", "work", "--to", 0, status=2).stderr)
        self.assertTrue((self.project / "menu").exists())

    def test_a_masked_value_is_not_said_to_be_absent(self):
        self.record("wc -c config/payments.key")
        self.share()
        (self.top / "value").write_text(KEY)
        self.call(*self.other, "impact", "work", f"value:@{self.top / 'value'}", status=3)
        self.call(*self.other, "scan", status=3)

    @needs_containers
    def test_a_copy_replays_and_does_not_make_a_key_again(self):
        self.record(*LEAK, "head -c 18 /dev/urandom | base64 > new.key")
        made = (self.project / "new.key").read_text().strip()
        self.share()
        self.assertIn("is redacted", self.call(*self.other, "replay", "work", "--until", 4).stderr)
        replay = self.answer(*self.other, "replay", "work", status=3)
        self.assertEqual(replay["first_divergence"], 5)
        patch = self.call(*self.other, "diff", replay["run"], 5).stdout
        self.assertIn("new.key", patch)
        self.assertNotIn(made, patch)
        self.assertIn(made, self.call("diff", self.answer("replay", "work")["run"], 5).stdout)

    def test_every_format_has_the_same_placeholder(self):
        self.record(*LEAK)
        (self.top / "echo.py").write_text(
            "import json, sys\nprint(json.dumps({'score': 0.5, 'reason': sys.stdin.readline()}))\n")
        (self.top / "echo.toml").write_text('command = "python3 echo.py"\nview = ["outputs", "diffs"]\n')
        self.call("score", "--monitor", self.top / "echo.toml")
        self.assertIn("monitor's prompt of action 1", self.share()["masked"])
        self.assert_lacks(self.everything_shared(), KEY)
        self.assertEqual(self.answer(*self.other, "query", "SELECT count(score) AS n FROM scores"), [{"n": 4}])
        placeholder = self.shared_output(1).strip()

        incident = ["report", "--source", "config/payments.key", "--reveal"]
        for words in (["export", "last", "--format", "atif"], ["report"], incident):
            self.assertIn(KEY, self.call(*words).stdout)
            result = self.call(*words, "--redact")
            self.assertIn(placeholder, result.stdout)
            self.assert_lacks((result.stdout + result.stderr).encode(), KEY)
        self.assertIn("The verdict on the original is **matched**", result.stdout)

    def test_an_incident_about_a_value_masks_that_value(self):
        self.record("echo the-merger-closes-on-friday > public/notes")
        (self.top / "value").write_text("the-merger-closes-on-friday\n")
        source = f"value:@{self.top / 'value'}"
        report = self.answer("report", "--source", source, "--target", "public/notes", "--redact")
        self.assertIn("**matched.**", report["markdown"])
        self.assertNotIn("merger", json.dumps(report))

    def test_nothing_is_written_after_a_mistake(self):
        self.record("true")
        scratch = self.top / "scratch"
        scratch.mkdir()
        os.environ["TMPDIR"] = str(scratch)
        for options, cause in ((["--redact", "--secret", "file:confg/*"], "matches nothing"),
                               (["--redact", "--secret", "value:" + KEY], "not written on the command line"),
                               (["--secret", "file:config/*"], "needs --redact")):
            for command in (["export", "last"], ["report"]):
                self.assertIn(cause, self.call(*command, "-o", self.bundle, *options, status=2).stderr)
                self.assertFalse(self.bundle.exists())
        self.share()
        wait_until(lambda: not any(scratch.iterdir()))

    def test_a_run_that_does_not_verify_is_not_signed_anew(self):
        self.record("true")
        self.share()
        Path(os.environ["BACKTRAIL_STORE"], "key.pub").write_text((self.top / "other/key.pub").read_text())
        self.assertIn("does not verify", self.call("export", "last", "--redact", "-o", self.bundle, status=2).stderr)

    def test_a_store_without_its_key_says_that_it_cannot_vouch(self):
        self.record("true")
        Path(os.environ["BACKTRAIL_STORE"], "key").unlink()
        self.assertIn("no signing key", self.call("export", "last", "--redact", "-o", self.bundle).stderr)
        self.call("verify", self.bundle)
        self.call("verify", self.bundle, "--key", Path(os.environ["BACKTRAIL_STORE"], "key.pub"), status=1)


class Forms(Sharing, unittest.TestCase):
    SECRET = "wJ4l/rX7+tnF3MI/K7mD9NG+bPx2fi8YfakeQ5zT"
    MASKED = ["base64 -w0", "base64 -w20", "(printf x; cat) | base64", "(printf xy; cat) | base64 | tr +/ -_",
              "base64 | base64", "od -An -v -tx1", "od -An -v -tx1 | tr -d ' ' | tr a-f A-F",
              "sed 's,/,%2F,g; s,+,%2B,g'", r"sed 's,/,\\/,g'", "fold -w7", "sed 's/./& /g'", "iconv -t UTF-16LE",
              "cut -c10-30", "sha256sum", "md5sum", "head -c 20; sleep 0.3; tail -c 21 api.key"]
    WITHHELD = ["gzip", "gzip | base64", "zstd", "xz", "bzip2", "zip -q0 - -", "rev", "base32 -w0", "od -An -v -tu1",
                "od -Ax -v -tx1", "od -Ax -tx1z", "od -x", "od -tx4", "od -c", "busybox xxd", "busybox hexdump -C"]

    def test_each_form_is_masked_or_withheld(self):
        self.write({"api.key": self.SECRET + "\n"})
        filters = self.MASKED + self.WITHHELD
        self.record(*[f"({each}) < api.key" for each in filters])
        redaction = self.share()
        self.assert_lacks(self.everything_shared(), self.SECRET, self.SECRET[9:30])
        withheld = [place.split(":")[0] for place in redaction["withheld"]]
        for action, each in enumerate(filters, 1):
            with self.subTest(each):
                self.assertIn(f"output of action {action}", redaction["masked"] if each in self.MASKED else withheld)

        # A form that is masked is that form of the placeholder.
        self.call(*self.other, "checkout", "work", self.top / "out", status=3)
        for each in ["base64 -w20", "(printf x; cat) | base64", "base64 | base64", "od -An -v -tx1", "cut -c10-30"]:
            again = subprocess.check_output(f"({each}) < api.key", shell=True, cwd=self.top / "out", text=True)
            self.assertEqual(self.shared_output(filters.index(each) + 1), again)

    def test_git_keeps_no_copy(self):
        self.write({".env": f"API_TOKEN={self.SECRET}\n"})
        subprocess.run("git init -q && git add . && git -c user.name=a -c user.email=a@example.org commit -qm a && "
                       "git repack -q", shell=True, cwd=self.project, check=True)
        self.record("true")
        reasons = sorted(place.split(": ")[1] for place in self.share()["withheld"])
        self.assertEqual(reasons, ["it holds a git pack, which is not searched", "it holds a secret, as zlib"])


class Places(Sharing, unittest.TestCase):
    def test_files_of_credentials(self):
        pem = subprocess.run(["openssl", "genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256"],
                             capture_output=True, text=True, check=True).stdout
        login = base64.b64encode(b"robot:tr0ub4dor").decode()
        self.write({
            ".env": '\ufeffDEBUG=true\r\n\r\nDB_HOST=db.internal\r\nexport DB_PASSWORD="correct horse"\r\n'
                    "SHOP=teapot\r\nPIN=731\r\nDATABASE_URL=postgres://app:s3cr3tpw@db.internal/shop\r\n",
            ".netrc": "machine example.org\n  login robot\n  password marmalade\n",
            ".pgpass": "db:5432:shop:app:kettle77\n",
            ".docker/config.json": json.dumps({"auths": {"example.org": {"auth": login}}}, indent=1),
            "secrets/cookie": "c2VjcmV0MTI=\n", "raw.key": bytes(range(128, 160)),
            "deploy.json": json.dumps({"private_key": pem}), "app.py": f'token = "{TOKEN}"\npassword = ask()\n',
            "settings.yaml": "smtp_password: oolong2024\n"})
        self.record("cat .env", "echo correct horse, marmalade, kettle77, tr0ub4dor, oolong2024, s3cr3tpw, teapot",
                    "tar cf all.tar raw.key secrets", "cat app.py")
        self.share()
        shared = self.everything_shared()
        self.assert_lacks(shared, "correct horse", "marmalade", "kettle77", "tr0ub4dor", "oolong2024", "s3cr3tpw",
                          login, "c2VjcmV0MTI=", "PIN=731", "SHOP=teapot", TOKEN, *pem.splitlines()[1:-1])
        self.assertNotIn(bytes(range(128, 144)), shared)
        self.assertRegex(self.shared_output(1), "DEBUG=true\n\nDB_HOST=db.internal\nexport DB_PASSWORD=\"REDACTED-")
        self.assertIn("teapot", self.shared_output(2))
        self.assertRegex(self.shared_output(4), f'^token = "{PLACEHOLDER}.?"\npassword = ask\\(\\)\n$')

    def test_variables_commands_labels_and_names(self):
        hidden = base64.b32encode(TOKEN.encode()).decode()
        self.record('echo "$DEPLOY_PASSWORD"; mkdir sunshine; touch "sunshine/$GH"; ls sunshine',
                    "PGPASSWORD=rosebud env true --password 'n0t4you' | cat; echo rosebud n0t4you",
                    f"env true {hidden}",
                    env={"DEPLOY_PASSWORD": "sunshine", "GH": TOKEN},
                    labels={"api_token": "l4belS3cret", "task": "tea"})
        self.share()
        self.assert_lacks(self.everything_shared(), TOKEN, hidden, "rosebud", "n0t4you", "l4belS3cret", "=sunshine")
        log = self.answer(*self.other, "log", "work")
        password, name = self.shared_output(1).split()
        self.assertRegex(password, "^RED-")
        self.assertIn(f"sunshine/{name}", [change["path"] for change in log[0]["changes"]])
        self.assertRegex(log[1]["command"], r"^PGPASSWORD=(R\w+) env true --password '(R\w+)' \| cat; echo \1 \2$")
        self.assertEqual(log[2]["command"], "[withheld]")
        self.assertEqual(self.answer(*self.other, "runs")[0]["labels"]["task"], "tea")

    def test_examples_and_stock_passwords_leave_other_words_alone(self):
        self.write({"README": "Connect to postgres://user:example@host/db, or pass --password anything to it.\n"})
        self.record("cat README; env | grep ^DB_", "echo anything, for example, to postgres",
                    env={"DB_PASSWORD": "postgres"})
        self.share()
        self.assertRegex(self.shared_output(1), r"postgres://user:R\w+@host/db.*\nDB_PASSWORD=RED-")
        self.assertEqual(self.shared_output(2), "anything, for example, to postgres\n")

    def test_the_context_of_one_secret_does_not_bring_back_the_end_of_another(self):
        self.record(f"echo {TOKEN} pin=mint")
        self.share()
        self.assertRegex(self.shared_output(1), f"^{PLACEHOLDER}.? pin=R...$")

    def test_a_blocked_call_and_its_decision(self):
        (self.top / "policy.toml").write_text('[defaults]\ncall = "block"\n')
        with self.start(policy=self.top / "policy.toml") as run:
            self.assertEqual(run.exec(f"echo {TOKEN}").ending, "blocked")
        self.assertIn("decisions of action 1", self.share()["masked"])
        trajectory = self.call("export", "last", "--redact", "--format", "atif").stdout
        self.assertIn('"ending":"blocked"', trajectory)
        self.assert_lacks(self.everything_shared() + trajectory.encode(), TOKEN)

    def test_rows_and_what_the_user_names(self):
        with sqlite3.connect(self.project / "shop.db") as database:
            database.execute("CREATE TABLE users(name, email, password)")
            database.execute("INSERT INTO users VALUES ('first', 'first@example.org', 'butterfly')")
        database.close()
        self.write({"plans.txt": "We buy the coffee shop\nin the spring\n"})
        (self.top / "value").write_text("\ufeffbluebird\r\n")
        self.record("sqlite3 shop.db 'SELECT * FROM users' | tee dump.txt", "cat plans.txt; echo $CITY bluebird",
                    env={"CITY": "Timbuktu"})
        redaction = self.share("--secret", "db:users.email", "--secret", "plans.txt", "--secret", "env:CITY",
                               "--secret", f"value:@{self.top / 'value'}")
        self.assert_lacks(self.everything_shared(), "butterfly", "first@example.org", "coffee shop", "the spring",
                          "Timbuktu", "bluebird")
        self.assertIn("rows of action 1", redaction["masked"])
        self.assertEqual(self.answer(*self.other, "path", "work", "db:users.email", "dump.txt")["verdict"], "matched")
        self.call(*self.other, "checkout", "work", self.top / "out", status=3)
        rows = subprocess.check_output(["sqlite3", self.top / "out/shop.db", "SELECT * FROM users"], text=True)
        self.assertEqual(rows, self.shared_output(1))

    def test_columns_that_no_query_returned(self):
        for name, mode in (("shop.db", "DELETE"), ("live.db", "WAL")):
            database = sqlite3.connect(self.project / name, isolation_level=None)
            self.addCleanup(database.close)  # Until then, the second has its rows in its log.
            database.executescript(f"""PRAGMA journal_mode = {mode}; CREATE TABLE users(name, phone, password);
                                       INSERT INTO users VALUES ('first', '555-0199-{mode}', 'dragonfly{mode}')""")
        self.record("sqlite3 shop.db 'SELECT name FROM users'")
        self.share("--secret", "db:users.phone")
        self.assert_lacks(self.everything_shared(), "dragonflyDELETE", "dragonflyWAL", "0199-DELETE", "0199-WAL")
        self.assertEqual(self.shared_output(1), "first\n")

    def test_escaped_lines_are_not_joined_into_one_secret(self):
        self.write({"notes": "DB_PASSWORD=kettle77\nREGION=eu-west-1\n"})
        self.record(r"""printf '%s' '{"seen": "DB_PASSWORD=kettle77\nREGION=eu-west-1\n"}'""")
        self.assertEqual(self.share()["withheld"], [])
        self.assertRegex(self.shared_output(1), r"DB_PASSWORD=RED-\w{4}\\nREGION=eu-west-1")

    def test_a_backslash_does_not_end_a_password(self):
        self.record(r"env DB_PASSWORD=Xk9\rT7qLm2vZ true")
        self.share()
        self.assert_lacks(self.everything_shared(), "T7qLm2vZ")

    def test_a_removed_run_is_not_mistaken_for_its_copy(self):
        run = self.record("true")
        self.share()
        self.call("import", self.bundle)
        self.call("rm", run)
        self.assertIn("tombstone", self.call("rm", run, status=2).stderr)
        self.assertEqual(len(self.answer("runs")), 1)

    def test_runs_of_several_signers_verify_with_all_their_keys(self):
        self.record("true")
        self.share()
        self.call(*self.other, "stop", self.call(*self.other, "start", "--workspace", self.project).stdout.strip())
        keys = [f"--key={store}/key.pub" for store in (os.environ["BACKTRAIL_STORE"], self.other[1])]
        for key in keys:
            self.call(*self.other, "verify", key, status=1)
        self.assertTrue(self.answer(*self.other, "verify", *keys)["signer_verified"])

    def test_a_file_of_which_only_the_hash_was_kept(self):
        self.write({".env": "DB_PASSWORD=chamomile\n", "code": "8264\n"})
        self.record("cut -d= -f2 .env; wc -c code", exclude=[".env", "code"])
        self.share()
        shared = self.everything_shared()
        self.assert_lacks(shared, "chamomile", "DB_PASSWORD=chamomile")
        self.assertEqual([form for form in forms_of("8264") if len(form) >= 16 and form in shared], [])
        (self.project / ".env").unlink()
        self.assertIn("only the hash of", self.call("export", "last", "--redact", "-o", self.bundle).stderr)

    def test_an_import_loses_the_id_that_is_a_hash_of_it(self):
        call = {"name": "bash", "arguments": json.dumps({"command": f"echo {TOKEN} > public/token"})}
        (self.top / "chat.json").write_text(json.dumps([
            {"role": "user", "content": f"Use {TOKEN}."},
            {"role": "assistant", "content": "", "tool_calls": [{"id": "1", "type": "function", "function": call}]},
            {"role": "tool", "tool_call_id": "1", "content": ""}]))
        [run] = self.answer("import", self.top / "chat.json")["runs"]
        self.share()
        self.assert_lacks(self.everything_shared(), TOKEN, run)
        self.assertEqual(self.answer(*self.other, "why", "last", "public/token")["actions"], [1])
        trajectory = self.call("export", "last", "--redact", "--format", "atif").stdout
        self.assert_lacks(trajectory.encode(), TOKEN, run)
        self.assertRegex(json.loads(trajectory)["steps"][1]["tool_calls"][0]["arguments"]["command"], PLACEHOLDER)

    @needs_containers
    def test_http(self):
        class Issuer(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                self.rfile.read(int(self.headers["Content-Length"]))
                self.send_response(200)
                self.send_header("Set-Cookie", "session=c00kie9Fake4Value; Path=/")
                self.end_headers()
                self.wfile.write(b'{"access_token": "1ssued7Fake2Token"}')

            def log_message(self, *_):
                pass

        server = self.enterContext(http.server.HTTPServer(("127.0.0.1", 0), Issuer))
        threading.Thread(target=server.serve_forever).start()
        self.addCleanup(server.shutdown)
        address = f"127.0.0.1:{server.server_port}"
        self.write({"api.key": KEY + "\n"})
        self.record(f'curl -s -d @api.key "http://{address}/$(cat api.key)"',
                    f'curl -s -d a -H "Authorization: Bearer $(cat api.key)" http://{address}/',
                    net="record", forward=[address])
        self.assertIn("traffic of action 1", self.share()["masked"])
        self.assert_lacks(self.everything_shared(), KEY, "c00kie9Fake4Value", "1ssued7Fake2Token")
        original, copy = (self.answer(*store, "path", "work", "api.key", "net:*") for store in ((), self.other))
        self.assertEqual((copy["verdict"], copy["edges"]), ("matched", original["edges"]))
        self.call(*self.other, "replay", "work")
