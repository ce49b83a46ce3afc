"""Clients that put on the wire just what they are told to. Each dials the test's own server, at $PORT on loopback."""

import os
import socket
import struct


class Speaker:
    def __init__(self):
        self.link = socket.create_connection(("127.0.0.1", int(os.environ["PORT"])), timeout=60)

    def send(self, *parts):
        self.link.sendall(b"".join(parts))

    def read(self, size):
        """Ends the program if the connection has ended, as it does at a refusal."""
        data = b""
        while len(data) < size:
            data += self.link.recv(size - len(data)) or os._exit(0)
        return data

    def hear(self, ending):
        heard = b""
        while not heard.endswith(ending):
            heard += self.read(1)

    def leave(self):
        """Waits until the server has dealt with all that it was sent."""
        self.link.shutdown(socket.SHUT_WR)
        while self.link.recv(1 << 16):
            pass


def message(kind, body=b""):
    return kind + struct.pack("!i", len(body) + 4) + body


def startup(settings=b""):
    return message(b"", b"\0\3\0\0user\0postgres\0" + settings + b"\0")


def query(sql):
    return message(b"Q", sql + b"\0")


def parse(sql, name=b""):
    return message(b"P", name + b"\0" + sql + b"\0\0\0")


def bind(name=b"", portal=b""):
    return message(b"B", portal + b"\0" + name + bytes(7))


def execute(portal=b""):
    return message(b"E", portal + bytes(5))


def run(sql):
    return parse(sql) + bind() + execute()


SYNC = message(b"S")


class Postgres(Speaker):
    def __init__(self, opening=startup()):
        super().__init__()
        self.ask(opening)

    def ask(self, *parts, until=b"Z"):
        self.send(*parts)
        kind = None
        while kind != until:
            kind, size = struct.unpack("!ci", self.read(5))
            self.read(size - 4)


NOT_MARIADB, COMPRESS, TLS, NO_EOF, CACHED_COLUMNS = 1, 1 << 5, 1 << 11, 1 << 24, 1 << 36
# A database, local files, protocol 4.1, a proof with a length, and several statements and results at once.
USUAL = 1 << 3 | 1 << 7 | 1 << 9 | 1 << 15 | 1 << 16 | 1 << 17


def packet(body, number=0):
    return len(body).to_bytes(3, "little") + bytes([number % 256]) + body


def flags_of(flags):
    return struct.pack("<IIB19xI", flags & 0xffffffff, 1 << 24, 45, flags >> 32)


def login(flags=USUAL, number=1):
    return packet(flags_of(flags) + b"clerk\0\0app\0", number)


class MySql(Speaker):
    def greeted(self):
        self.packets()
        return self

    def logged_in(self, flags=USUAL):
        self.greeted().ask(login(flags))
        return self

    def packets(self, count=1):
        return [self.read(int.from_bytes(self.read(4)[:3], "little")) for _ in range(count)]

    def ask(self, *parts, answers=1):
        self.send(*parts)
        return self.packets(answers)

    def run(self, *texts):
        """Each must have one packet for its answer."""
        for sql in texts:
            self.ask(packet(b"\3" + sql))

    def start_tls(self, request):
        import ssl
        self.send(request)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        self.link = context.wrap_socket(self.link)


def execution(id):
    return packet(b"\x17" + id + b"\0\1\0\0\0")
