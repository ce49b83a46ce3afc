"""Redacting runs, and searching what comes out without any help from backtrail's own decoders."""

import base64
import hashlib
import io
import json
import subprocess
import tarfile
import urllib.parse

from support import PROGRAM, Site


def forms_of(secret):
    """How a secret shows when it is encoded at any alignment, or hashed."""
    raw = secret.encode()
    forms = {raw, raw[::-1], raw.hex().encode(), secret.encode("utf-16-le"), urllib.parse.quote(raw, safe="").encode()}
    for skip in range(3):
        forms.add(base64.b64encode(raw[skip:skip + (len(raw) - skip) // 3 * 3]))
    for kind in ("md5", "sha1", "sha256"):
        for text in (raw, raw + b"\n"):
            forms |= {hashlib.new(kind, text).digest(), hashlib.new(kind, text).hexdigest().encode()}
    return {form for form in forms if len(form) >= min(len(raw), 8)}


def unzstd(data):
    return subprocess.run(["zstd", "-dc"], input=data, capture_output=True, check=True).stdout


class Sharing(Site):
    """Mix it into a TestCase. `other` is the store of whoever is given the bundle."""

    def setUp(self):
        super().setUp()
        self.bundle = self.top / "shared.bundle"
        self.other = ("--store", self.top / "other")

    def call(self, *words, status=0):
        result = subprocess.run([PROGRAM, *map(str, words)], capture_output=True, text=True, errors="replace",
                                stdin=subprocess.DEVNULL)
        self.assertEqual(result.returncode, status, f"{words}: {result.stdout}{result.stderr}")
        return result

    def answer(self, *words, status=0):
        return json.loads(self.call(*words, "--json", status=status).stdout)

    def write(self, files):
        for name, text in files.items():
            (self.project / name).parent.mkdir(parents=True, exist_ok=True)
            (self.project / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    def record(self, *commands, **options):
        with self.start(name="work", **options) as run:
            for command in commands:
                result = run.exec(command)
                self.assertEqual(result.exit_code, 0, f"{command}: {result.stderr}")
        return run.id

    def share(self, *options):
        """Returns what the bundle says of its one run."""
        self.call("export", "last", "--redact", "-o", self.bundle, *options)
        self.call(*self.other, "import", self.bundle)
        [redaction] = self.answer("verify", self.bundle)["redactions"]
        return redaction

    def everything_shared(self):
        """The bundle's entries and their names, and the events, whose stored form is packed."""
        with tarfile.open(fileobj=io.BytesIO(unzstd(self.bundle.read_bytes()))) as archive:
            parts = [entry.name.encode() + b" " + archive.extractfile(entry).read() for entry in archive]
        report = self.answer(*self.other, "verify")
        for log in report["runs"] + report["notes"]:
            parts.append(self.call(*self.other, "events", log["id"]).stdout.encode())
        return b" ".join(parts)

    def assert_lacks(self, data, *secrets):
        unwrapped = data.replace(b"\n", b"").replace(b"\\n", b"")
        found = [(secret, form) for secret in secrets for form in forms_of(secret) if form in data or form in unwrapped]
        self.assertEqual(found, [])

    def shared_output(self, action):
        return self.call(*self.other, "show", "last", action, "--stdout").stdout
