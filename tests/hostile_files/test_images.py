"""Images that are small, and stand for far more. end_to_end/image_test.cc has the layers that try to get out."""

import json
import shutil
import tarfile
import unittest

from forgery import sha256, sparse, tar
from ground import MIB, OVER_ALLOWANCE, Ground, zstd, zstd_run


def special(name, kind, target=""):
    header = tarfile.TarInfo(name)
    header.type, header.linkname = kind, str(target)
    return header, b""


class Images(Ground, unittest.TestCase):
    def refuse_image(self, reason, *members):
        self.refuse_file(reason, tar(*members))

    def refuse_file(self, reason, data):
        self.refuse(reason, "record", "--net", "none", "--image", self.file(data), "--script", self.file(b":", "steps"))
        self.assertEqual(list(self.top.glob("*/images/*/*/*")), [])

    def test_the_outer_archive_cannot_get_out_either(self):
        self.refuse_image("has .. in it", ("../" * 4 + "canaries/canary", b"dead"))
        self.refuse_image("a link to", special("door", tarfile.SYMTYPE, self.canaries), ("door/canary", b"dead"))
        self.refuse_image("hard link", special("twin", tarfile.LNKTYPE, self.canary), ("twin", b"dead"))
        self.refuse_image("has no index.json", (str(self.canary), b"dead"))

    def test_a_manifest_cannot_name_a_file_of_the_host(self):
        for config in (str(self.canary), "../" * 4 + "canaries/canary", "door"):
            self.refuse_image("is missing", special("door", tarfile.SYMTYPE, self.canary),
                              ("manifest.json", json.dumps([{"Config": config}]).encode()))

    def test_a_file_that_is_larger_than_the_disk_or_the_limit(self):
        size = shutil.disk_usage(self.top).total + MIB
        self.refuse_image("over 256 GiB" if size > 256 << 30 else "and the disk has", sparse("bin", size, size - 1))
        self.refuse_image("over 256 GiB", sparse("bin", 1 << 60, 0))

    def test_a_file_that_goes_on_past_its_size(self):
        self.refuse_image("longer than its header says", sparse("bin", 1, 1 << 60))

    def test_compression_within_compression(self):
        layer = zstd(zstd_run(b"\0", 1 << 36))
        config = {"rootfs": {"type": "layers", "diff_ids": ["sha256:" + "0" * 64]}}
        self.refuse_image(OVER_ALLOWANCE, ("layer", layer), ("config", json.dumps(config).encode()),
                          ("manifest.json", b'[{"Config": "config", "Layers": ["layer"]}]'))

    def test_devices_with_names_that_no_file_could_have(self):
        self.refuse_image("name is over 255 bytes", special("n" * 4000, tarfile.CHRTYPE))

    def test_one_large_index_named_thousands_of_times(self):
        index = b'{"manifests": []}' + b" " * 15 * MIB
        digest = sha256(index).hex()
        descriptor = {"mediaType": "application/vnd.oci.image.index.v1+json", "digest": "sha256:" + digest}
        self.refuse_image("indexes are too many", ("blobs/sha256/" + digest, index),
                          ("index.json", json.dumps({"manifests": [descriptor] * 4000}).encode()))

    def test_a_manifest_that_is_too_deep_or_too_large(self):
        self.refuse_image("over 1024 deep", ("index.json", b"[" * 100_000 + b"]" * 100_000))
        self.refuse_image("over the limit of 16 MiB", ("index.json", b" " * 17 * MIB))
