"""A model of the disk under the database: what is durable, what is only written, and how much room is left.

It is told of each change just before faulty_store.cc makes it. Data is durable once its file has been synced, and a
name once the folder has. Of what is not, a power cut keeps any part of the data, and the changes to names up to some
point, as a journalling file system does.
"""

import errno
import os

SECTOR = 512
TEARS = ("lost", "kept", "cut", "cut between writes", "zeroed", "holed")


class File:
    """Held open, so that it can come back after it was deleted."""

    def __init__(self, path, content=b""):
        path.unlink(missing_ok=True)
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        os.write(self.descriptor, content)
        self.synced = len(content)
        self.write_starts = []
        self.forgotten = []

    @property
    def size(self):
        return os.fstat(self.descriptor).st_size

    def sync(self):
        self.synced = self.size
        self.write_starts = []

    def fail_sync(self):
        """Linux marks the pages clean. They can still be read, but no later sync writes them."""
        self.forgotten.append((self.synced, self.size))

    def remains(self, tear, chance):
        data = bytearray(os.pread(self.descriptor, self.size, 0))
        somewhere = chance.randint(self.synced, len(data))
        zeros = {"zeroed": [(somewhere, len(data))], "holed": [(somewhere, somewhere + SECTOR)]}
        for start, end in self.forgotten + zeros.get(tear, []):
            data[start:end] = bytes(len(data[start:end]))
        ends = {"lost": self.synced, "cut": somewhere,
                "cut between writes": chance.choice(self.write_starts or [self.synced])}
        return data[:ends.get(tear, len(data))]


class Disk:
    def __init__(self, folder):
        self.folder = folder
        self.skips_log_syncs = False  # To test the checker.
        self.namings = [{}]  # The files by name: as of the folder's last sync, and after each change since.
        self.room = None  # Unlimited.

    @property
    def files(self):
        return self.namings[-1]

    def change(self, verb, name, argument=None):
        """Returns an errno, and for an `append` that fails, how many of its bytes are written."""
        file = self.files.get(name)
        others = {other: held for other, held in self.files.items() if other != name}
        if verb == "create":
            self.namings.append({**others, name: File(self.folder / name)})
        elif verb == "sync" and name == self.folder.name:
            self.namings = [self.files]
        elif file is None:
            pass
        elif verb == "append":
            file.write_starts.append(file.size)
            return self._take_room(argument)
        elif verb == "sync" and not (self.skips_log_syncs and name.endswith(".log")):
            file.sync()
        elif verb == "move":
            self.namings.append({**others, argument: file})
        elif verb == "delete":
            self.namings.append(others)
            if self.room is not None:
                self.room += file.size
        return 0, 0

    def _take_room(self, size):
        if self.room is None:
            return 0, 0
        fitting = min(size, self.room)
        self.room -= fitting
        return (0, 0) if fitting == size else (errno.ENOSPC, fitting)

    def fail_sync(self, name):
        if name in self.files:
            self.files[name].fail_sync()

    def cut_power(self, chance, naming=None, tear_of=None):
        """Leaves the folder as a restart could find it. Its service must be dead. Returns a list of what was harmed.

        Chance decides, except where `naming` gives an index into `namings`, and `tear_of` one of TEARS for a name."""
        found = chance.choice(self.namings) if naming is None else self.namings[naming]
        harms = [] if found == self.files else ["names"]
        contents = {}
        for name, file in sorted(found.items()):
            tear = tear_of(name) if tear_of else chance.choice(TEARS)
            contents[name] = file.remains(tear, chance)
            if file.synced < file.size and tear != "kept":
                harms.append("tail " + tear)
        for path in self.folder.glob("*"):
            path.unlink()
        self.namings = [{name: File(self.folder / name, content) for name, content in contents.items()}]
        return harms
