"""Compressed chunks one after another, then their index as JSON, then where that begins."""

import json
import zlib
from contextlib import suppress

import numpy as np

from wsisr.slides.pyramid import OUTPUT_CHUNK
from wsisr.writing.appender import Appender
from wsisr.writing.formats.base import ImageWriter, OutputFormat, Storage


class ToyFormat(OutputFormat):
    title = "Toy"
    endings = (".toy",)

    def storage(self, info, options):
        return Storage("toy", "zlib")

    def encode(self, chunks, storage, enlarged=True):
        return [zlib.compress(chunk.tobytes(), 1) for row in chunks for chunk in row]

    def open(self, path, spec, committed):
        return ToyWriter(path, spec, committed)

    def metadata(self, path):
        with suppress(OSError, ValueError):
            return index_of(path)["metadata"] if self.ending_of(path) else None


class ToyWriter(ImageWriter):
    def __init__(self, path, spec, committed):
        self.spec, self.file = spec, Appender(path, sum(entry.length for entry in committed))

    def add(self, entry, data):
        self.file.append(data)

    def sync(self):
        self.file.sync()

    def finish(self, entries):
        index = {"levels": self.spec.levels, "chunks": list(entries), "metadata": self.spec.metadata}
        self.file.append(json.dumps(index).encode() + self.file.length.to_bytes(8))
        self.sync()

    def close(self):
        self.file.close()


def index_of(path):
    data = path.read_bytes()
    return json.loads(data[int.from_bytes(data[-8:]) : -8])


def levels(path):
    index, side = index_of(path), OUTPUT_CHUNK
    images = [np.zeros((height + side, width + side, 3), np.uint8) for width, height in index["levels"]]
    with path.open("rb") as file:
        for level, column, row, length in index["chunks"]:
            chunk = np.frombuffer(zlib.decompress(file.read(length)), np.uint8).reshape(side, side, 3)
            images[level][row * side :][:side, column * side :][:, :side] = chunk
    return [image[:-side, :-side] for image in images]
