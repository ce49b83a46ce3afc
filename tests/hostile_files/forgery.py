"""Bundles as a stranger could write them: well formed and signed, whatever they say. It follows docs/bundles.md."""

import base64
import hashlib
import io
import json
import struct
import subprocess
import tarfile
from pathlib import Path

from ground import zstd

SCHEMA = Path(__file__).resolve().parents[2] / "store/schema.capnp"
RUN = "f0f0f0f0f0f0"
WORKSPACE = "/forged"


def sha256(data):
    return hashlib.sha256(data).digest()


def output_of(*words, data=None):
    return subprocess.run(words, input=data, stdout=subprocess.PIPE, check=True).stdout


def as_capnp_text(value):
    """Bytes, strings and paths are Data, and a tuple holds the name of an enumerant."""
    if isinstance(value, dict):
        return "(" + ",".join(f"{key}={as_capnp_text(member)}" for key, member in value.items()) + ")"
    if isinstance(value, list):
        return "[" + ",".join(map(as_capnp_text, value)) + "]"
    if isinstance(value, tuple):
        return value[0]
    if isinstance(value, int):
        return json.dumps(value)
    return f'0x"{(value if isinstance(value, bytes) else str(value).encode()).hex()}"'


def encode(kind, value):
    return output_of("capnp", "encode", "--packed", SCHEMA, kind, data=as_capnp_text(value).encode())


def packed(*words):
    """A message of one segment, from its 64-bit words."""
    message = b""
    for word in (len(words) << 32, *words):
        data = struct.pack("<Q", word)
        tag = sum(1 << place for place, byte in enumerate(data) if byte)
        message += bytes([tag]) + data.replace(b"\0", b"") + (b"\0" if tag in (0, 0xff) else b"")
    return message


def tar(*members, **options):
    """Each member is a name and its bytes, or a TarInfo, with bytes if it has any."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", **options) as writer:
        for header, data in members:
            header = tarfile.TarInfo(header) if isinstance(header, str) else header
            header.size = len(data)
            writer.addfile(header, io.BytesIO(data))
    return archive.getvalue()


def sparse(name, size, offset):
    """A member that claims `size` bytes, and holds only one, at `offset`."""
    header = tarfile.TarInfo(name)
    header.pax_headers = {"GNU.sparse.size": str(size), "GNU.sparse.numblocks": "1", "GNU.sparse.map": f"{offset},1"}
    return header, b"x"


def folder():
    return {"kind": ("directory",), "mode": 0o755}


def link(target):
    return {"kind": ("symlink",), "mode": 0o777, "target": target}


class Forgery:
    def __init__(self, scratch):
        self.scratch = scratch
        self.contents = {}
        self.setting = {"workspace": WORKSPACE, "environment": ["PATH=/usr/bin:/bin"], "contained": True}
        self.entries = [{"path": ".", "file": 1, "state": folder()}]
        self.snapshot = None
        self.events = []
        self.later_batches = []
        self.actions = 0

    def content(self, data):
        self.contents["contents/" + sha256(data).hex()] = data
        return {"digest": sha256(data), "size": len(data), "stored": True}

    def holding(self, data):
        return {"mode": 0o644, "size": len(data), "blocks": len(data) // 512 + 1, "content": self.content(data)}

    def add(self, path, state, file=None):
        """To the snapshot. Returns the file's number."""
        self.entries.append({"path": path, "file": file or len(self.entries) + 1, "state": state})
        return self.entries[-1]["file"]

    def act(self, *events, script=":"):
        self.actions += 1
        started = {"actionStarted": {"tool": "bash", "command": script, "argv": ["bash", "-c", script]}}
        for event in (started, *events, {"actionEnded": {"exitCode": {"value": 0}}}):
            self.events.append({"action": self.actions, **event})

    def members(self):
        pages = (self.entries[at:at + 1024] for at in range(0, len(self.entries), 1024))
        listing = self.snapshot or b"".join(encode("SnapshotPage", {"entries": page}) for page in pages)
        start = {"runStarted": {"setting": self.setting, "snapshot": self.content(listing)}}
        events = [start, *self.events] + ([] if self.later_batches else [{"runEnded": {}}])
        batches = [encode("Batch", {"events": events}), *self.later_batches]
        batches = [frame_of(batch) for batch in batches]
        leaves = [sha256(b"\0" + batch) for batch in batches]
        key, checkpoint = self.sign(f"backtrail/run/{RUN}\n{len(leaves)}\n{base64_of(root_of(leaves))}\n")
        return [("backtrail-bundle", f"backtrail bundle format 1\n{RUN}\n".encode()),
                (f"runs/{RUN}/key.pub", key.encode()), (f"runs/{RUN}/checkpoint", checkpoint.encode()),
                *((f"runs/{RUN}/batches/{at:08}-{leaves[at].hex()}", batch) for at, batch in enumerate(batches)),
                *reversed(self.contents.items())]

    def bundle(self):
        return zstd(tar(*self.members()))

    def sign(self, text):
        private, message = self.scratch / "forger.pem", self.scratch / "message"
        private.write_bytes(output_of("openssl", "genpkey", "-algorithm", "ed25519"))
        message.write_text(text)
        public = b"\1" + output_of("openssl", "pkey", "-in", private, "-pubout", "-outform", "DER")[-32:]
        key_id = sha256(b"forger\n" + public)[:4]
        signature = output_of("openssl", "pkeyutl", "-sign", "-rawin", "-inkey", private, "-in", message)
        return f"forger+{key_id.hex()}+{base64_of(public)}", f"{text}\n\u2014 forger {base64_of(key_id + signature)}\n"


def frame_of(batch):
    return output_of("zstd", "-1", f"--stream-size={len(batch)}", data=batch)


def base64_of(data):
    return base64.b64encode(data).decode()


def root_of(leaves):
    if len(leaves) == 1:
        return leaves[0]
    half = 1 << (len(leaves) - 1).bit_length() - 1
    return sha256(b"\1" + root_of(leaves[:half]) + root_of(leaves[half:]))
