"""The supervisor's socket, which docs/recording.md specifies. Nothing here waits for the supervisor's answer."""

import contextlib
import os
import socket
import struct
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import cast

from .call import Call, Ending, Output, Result, Undone
from .errors import Error, NotLive

_HEADER = struct.Struct("<cI")
_LARGEST_FRAME = 64 << 20
_PIECE = 256 << 10


def to_bytes(data: str | bytes) -> bytes:
    return data.encode("utf-8", "surrogateescape") if isinstance(data, str) else bytes(data)


def _encode_fields(fields: Iterable[tuple[str, str]]) -> bytes:
    entries = [to_bytes(f"{name}={value}") for name, value in fields]
    if any(b"\0" in entry for entry in entries):
        raise ValueError("embedded null byte")  # The words of `subprocess`, which frameworks look for.
    payload = b"".join(entry + b"\0" for entry in entries)
    if len(payload) > _LARGEST_FRAME:
        raise ValueError("the call is longer than 64 MiB: give its data as input")
    return payload


def _decode_fields(payload: bytes) -> dict[str, str]:
    entries = (entry.partition("=") for entry in payload.decode("utf-8", "replace").split("\0"))
    return {name: value for name, _, value in entries}


def _values(payload: bytes, name: bytes) -> list[str]:
    return [os.fsdecode(field[len(name) + 1:]) for field in payload.split(b"\0") if field.startswith(name + b"=")]


def _connect(session: Path) -> socket.socket:
    """Goes through the folder's descriptor, since an address holds only 107 bytes of path."""
    with contextlib.ExitStack() as on_failure:
        client = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        client.settimeout(None)  # Whatever `socket.setdefaulttimeout` was given.
        try:
            folder = os.open(session, os.O_PATH | os.O_DIRECTORY)
            try:
                client.connect(f"/proc/self/fd/{folder}/socket")
            finally:
                os.close(folder)
        except (FileNotFoundError, ConnectionRefusedError):
            raise NotLive(f"run {session.name} is not live", "Run.start opens a new run") from None
        on_failure.pop_all()
    client.setblocking(False)
    return client


class Connection:
    """Frames in both directions. The owner waits until `socket` is ready, and then calls `transfer`."""

    def __init__(self, session: Path) -> None:
        self.socket = _connect(session)
        self._run = session.name
        self._outgoing: deque[memoryview] = deque()
        self._incoming = bytearray()
        self._may_send = True

    @property
    def is_sending(self) -> bool:
        return bool(self._outgoing)

    def queue(self, kind: bytes, payload: bytes | memoryview = b"") -> None:
        if self._may_send:
            self._outgoing += memoryview(_HEADER.pack(kind, len(payload))), memoryview(payload)

    def hang_up(self) -> None:
        """Ends the sending side. Any thread may call it."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)

    def transfer(self) -> list[tuple[bytes, bytes]]:
        """Sends what the socket will take, and returns the kind and payload of each frame that has come."""
        self._send()
        try:
            data = self.socket.recv(_PIECE)
        except BlockingIOError:
            return []
        except ConnectionResetError:
            data = b""
        if not data:
            raise NotLive(f"the recorder of run {self._run} has died", "every action that had returned is kept")
        self._incoming += data
        frames = []
        while len(self._incoming) >= _HEADER.size:
            kind, size = _HEADER.unpack_from(self._incoming)
            end = _HEADER.size + size
            if len(self._incoming) < end:
                break
            frames.append((kind, bytes(self._incoming[_HEADER.size:end])))
            del self._incoming[:end]
            if kind == b"F":
                fields = _decode_fields(frames[-1][1])
                raise Error(fields["cause"], fields["hint"])
        return frames

    def _send(self) -> None:
        try:
            while self._outgoing:
                rest = self._outgoing[0][self.socket.send(self._outgoing[0], socket.MSG_NOSIGNAL):]
                if rest:
                    self._outgoing[0] = rest
                else:
                    self._outgoing.popleft()
        except BlockingIOError:
            pass
        except ConnectionError:  # The action is over or cancelled, and its result may still be there to read.
            self._may_send = False
            self._outgoing.clear()


class Exchange(Connection):
    """The connection of one action, and what has come over it."""

    def __init__(self, session: Path, call: Call) -> None:
        request, data = _encode_fields(call.fields()), to_bytes(call.input or b"")
        super().__init__(session)
        self.index = 0
        self.unread: deque[Output] = deque()
        self._end: dict[str, str] | None = None
        self._is_input_open = call.input is not None or call.more_input
        self._kept = {"stdout": bytearray(), "stderr": bytearray()}
        self._truncated = False
        self._undone: Undone | None = None
        self._diff = bytearray()
        self.queue(b"X", request)
        if self._is_input_open:
            self.write(data)
        if not call.more_input:
            self.close_input()

    @property
    def has_ended(self) -> bool:
        return self._end is not None

    def write(self, data: str | bytes) -> None:
        if not self._is_input_open:
            raise ValueError("the action's input is closed: give its Call more_input=True")
        view = memoryview(to_bytes(data))
        for start in range(0, len(view), _PIECE):
            self.queue(b"I", view[start:start + _PIECE])

    def close_input(self) -> None:
        if self._is_input_open:
            self.queue(b"I")
        self._is_input_open = False

    def advance(self) -> None:
        for kind, payload in self.transfer():
            if kind == b"B":
                self.index = int(_decode_fields(payload)["index"])
            elif kind in (b"O", b"E"):
                self.unread.append(Output("stdout" if kind == b"O" else "stderr", payload))
            elif kind == b"H":
                self._diff += payload
            elif kind == b"U":
                self._undone = Undone(_decode_fields(payload)["cause"], _values(payload, b"path"),
                                      _values(payload, b"lasting"))
            elif kind == b"R":
                self._end = _decode_fields(payload)
                self.socket.close()
            elif kind == b"T":
                raise NotLive(f"run {self._run} has been stopped", "Run.start opens a new run")

    def keep(self, output: Output, limit: int | None, cancel_at_limit: bool) -> None:
        """Adds a piece to the result, which holds the last `limit` bytes of each stream."""
        kept = self._kept[output.stream]
        kept += output.data
        if limit is not None and len(kept) > limit:
            del kept[:len(kept) - limit]
            self._truncated = True
            if cancel_at_limit:
                self.hang_up()

    def result(self) -> Result:
        assert self._end is not None
        return Result(self.index, cast(Ending, self._end["ending"]), int(self._end["exit_code"]),
                      bytes(self._kept["stdout"]), bytes(self._kept["stderr"]), self._truncated, self._undone,
                      bytes(self._diff))
