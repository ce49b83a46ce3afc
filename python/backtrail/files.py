"""Reading and writing a file of the container. Each is an action, so the record shows where the data went."""

import errno
import os

from .call import Actor, Call, Result, StrPath
from .errors import Error, FileTooLarge

LARGEST_FILE = 100 << 20
_HELPER = "/run/backtrail/tool"  # Every run has it, whatever its image. It exits with the errno of a failure.
_TIMEOUT = 600  # For a FIFO, whose other end may never be opened.
_AS_OPEN_SAYS = {
    errno.EEXIST: errno.ENOTDIR,  # A file stands where a folder had to be made.
    errno.EROFS: errno.EACCES,  # A mask. Frameworks know only PermissionError for a write that is not allowed.
}


def _call(verb: str, path: StrPath, actor: Actor, data: str | bytes | None = None) -> Call:
    name = os.fspath(path)
    return Call([_HELPER, verb, name], input=data, timeout=_TIMEOUT, actor=actor, tool=verb, text=name)


def read_call(path: StrPath, actor: Actor = "agent") -> Call:
    return _call("read", path, actor)


def write_call(path: StrPath, data: str | bytes, actor: Actor = "agent") -> Call:
    return _call("write", path, actor, data)


def check(result: Result, path: StrPath) -> None:
    """Raises what `open` would have."""
    if result.ok:
        return
    name = os.fspath(path)
    if result.ending == "timed_out":
        raise TimeoutError(f"{name} was not read or written within {_TIMEOUT} seconds")
    if result.ending == "blocked":
        raise PermissionError(errno.EACCES, result.stderr.decode(errors="replace").strip(), name)
    if result.ending == "cancelled" or result.exit_code > 125:
        reason = result.stderr.decode(errors="replace").strip() or "the action was killed"
        raise Error(f"cannot read or write {name}: {reason}")
    code = _AS_OPEN_SAYS.get(result.exit_code, result.exit_code)
    raise OSError(code, os.strerror(code), name)


def contents(result: Result, path: StrPath, limit: int) -> bytes:
    """The result is of a read that was cancelled at `limit`."""
    if len(result.stdout) == limit and result.truncated:
        raise FileTooLarge(f"{os.fspath(path)} is longer than {limit} bytes", "raise the limit")
    check(result, path)
    return result.stdout
