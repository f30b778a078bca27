"""Truncations and byte flips end in a result or one clear error, never a hang or a partial file."""

import random
import resource

import slide_files
import wsisr
from support import cli, png, results, tissue
from wsisr.errors import ModelError
from wsisr.models.checkpoint import WEIGHTS

MEMORY = 6 << 30
"""Of address space, most of which torch only reserves."""


def damaged(data, luck):
    if luck.random() < 0.3:
        return data[: luck.randrange(len(data))]
    data = bytearray(data)
    for _ in range(luck.randint(1, 4)):  # Headers lie at the ends of a file.
        near = luck.randrange(min(600, len(data)))
        data[luck.choice([near, -1 - near, luck.randrange(len(data))])] ^= luck.randint(1, 255)
    return data


def test_400_damaged_slides(tmp_path):
    pixels, luck = tissue(150, 100), random.Random(0)
    originals = [
        slide_files.svs(tmp_path / "a.svs", pixels, levels=2),
        slide_files.tiff(tmp_path / "b.ome.tif", pixels, compression="zlib"),
        slide_files.tiff(tmp_path / "c.tif", pixels, tile=None, compression="lzw"),
        slide_files.tiff(tmp_path / "d.tif", pixels, compression="jpeg2000"),
        png(tmp_path / "e.png", pixels),
    ]
    (folder := tmp_path / "in").mkdir()
    paths = [folder / f"{index}{originals[index % 5].name}" for index in range(400)]
    for index, path in enumerate(paths):
        path.write_bytes(damaged(originals[index % 5].read_bytes(), luck))
    done = cli(
        *(
            "upscale",
            *paths,
            "-o",
            tmp_path / "out",
            "--model",
            "bicubic",
            "--json",
            "--threads",
            "2",
            "--device",
            "cpu",
        ),
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY)),
    )
    outcomes = results(done)
    assert len(outcomes) == len(paths)
    errors = [each["error"] for each in outcomes if each["status"] == "failed"]
    assert not [
        error for error in errors if "\n" in error or "unexpected" in error or str(folder) not in error
    ]
    finished = {each["output"]: each["size"] for each in outcomes if each["status"] == "done"}
    assert len(errors) > 100 and len(finished) > 30
    assert len(list((tmp_path / "out").iterdir())) == 2 * len(finished)
    assert all(slide_files.read_all(path).shape[1::-1] == tuple(size) for path, size in finished.items())


def test_100_damaged_checkpoints(tmp_path):
    original, luck, path = (
        (WEIGHTS / "star-rl.safetensors").read_bytes(),
        random.Random(0),
        tmp_path / "model",
    )
    intact, refused = wsisr.load_model("star-rl").to_bytes(), 0
    for _ in range(100):
        path.write_bytes(damaged(original, luck))
        try:
            assert wsisr.load_model(path).to_bytes() == intact
        except ModelError as error:
            assert "\n" not in str(error) and str(path) in str(error)
            refused += 1
    assert refused > 90
