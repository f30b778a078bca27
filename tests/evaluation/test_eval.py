"""`wsisr eval`."""

import csv
import io

import numpy as np
import pytest

import slide_files
import wsisr
from benchmarks.defaults import as_written
from scan_sets import Scanner, build_scan_set
from support import cli, glass, png, results, tissue
from wsisr.data.images import resized
from wsisr.data.simulation.protocols import PROTOCOLS, STANDARD
from wsisr.errors import UsageError
from wsisr.evaluation.metrics import METRICS, psnr


def test_the_baselines_stand_beside_the_model_and_names_stay_text(tmp_path):
    slide_files.svs(tmp_path / '<b>&"é.svs', tissue(1500, 1200, glass_from=600), tile=256)
    png(tmp_path / "=1+1.png", tissue(101, 99))
    done = cli(
        "eval", '<b>&"é.svs', "=1+1.png", "--tiles", "2", "--json", "--csv", "scores.csv", cwd=tmp_path
    )
    lines = {line["method"]: line for line in results(done)}
    assert list(lines) == ["bicubic", "lanczos", "linear", "star-rl"]
    assert all(set(METRICS) | {"segmentation_error", "stain_shift"} <= set(line) for line in lines.values())
    least, most = lines["star-rl"]["intervals"]["gain"]
    assert least < lines["star-rl"]["psnr"] - lines["bicubic"]["psnr"] < most
    assert 0 < lines["star-rl"]["p_linear"]["psnr"] <= 1
    rows = list(csv.DictReader(io.StringIO((tmp_path / "scores.csv").read_text("utf-8"))))
    assert {row["image"] for row in rows} == {'<b>&"é.svs', "'=1+1.png"}
    assert np.mean([float(row["ssim"]) for row in rows[-2:]]) == pytest.approx(lines["star-rl"]["ssim"])
    assert "exists" in cli("eval", "=1+1.png", "--csv", "scores.csv", cwd=tmp_path, status=1).stderr


def test_the_table_scores_the_full_mode_against_the_finer_scan(tmp_path):
    for seed in range(2):
        png(tmp_path / f"{seed}.png", tissue(128, 128, seed=seed))
    said = cli("eval", tmp_path, "--model", "rcnn", "--scale", "4", "--full", "--metric", "gmsd").stdout
    assert all(
        text in said
        for text in (
            "Simulated",
            "bicubic (full)",
            "rcnn (full)",
            "gmsd",
            "95% interval",
            "only a simulation",
        )
    )


def test_a_link_is_not_another_image_and_an_unreadable_file_fails_the_command(tmp_path):
    (tmp_path / "link.png").symlink_to(png(tmp_path / "a.png", tissue(80, 80)))
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:500])
    done = cli("eval", tmp_path, "--model", "linear", "--metric", "psnr", "--json", status=1)
    assert "cut.png" in done.stderr and {line["images"] for line in results(done)} == {1}


def test_blank_and_repeated_images_are_named_and_change_no_score(tmp_path):
    for seed in range(2):
        png(tmp_path / f"{seed}.png", tissue(80, 80, seed=seed))
    options, said = {"models": "linear", "metrics": ["psnr"]}, []
    before = wsisr.evaluate(tmp_path, **options)
    (
        png(tmp_path / "white.png", np.full((80, 80, 3), 255, np.uint8)),
        png(tmp_path / "glass.png", glass(80, 80)),
    )
    (tmp_path / "hard link.png").hardlink_to(tmp_path / "0.png")
    slide_files.tiff(tmp_path / "saved again.tif", tissue(80, 80, seed=1), tile=None)
    assert wsisr.evaluate(tmp_path, notify=said.append, **options) == before
    assert [line.replace(f"{tmp_path}/", "") for line in said] == [
        "left out: glass.png is blank",
        "left out: hard link.png has the same pixels as 0.png",
        "left out: saved again.tif has the same pixels as 1.png",
        "left out: white.png is blank",
    ]


def test_a_speck_or_one_edge_does_not_make_an_image_of_tissue_but_a_corner_of_it_does(tmp_path):
    speck, halves = np.full((2, 256, 256, 3), 255, np.uint8)
    speck[100:104, 100:104], halves[:, :123] = (150, 60, 140), 0
    png(tmp_path / "speck.png", speck), png(tmp_path / "halves.png", halves)
    edge = png(tmp_path / "edge.png", tissue(256, 256, glass_from=64))
    assert list(wsisr.evaluate(tmp_path, "linear", metrics=["psnr"])[0].images) == [str(edge)]


def scan_set(folder, seeds):
    cores = {f"core{index}": tissue(256, 256, seed=seed) for index, seed in enumerate(seeds)}
    return build_scan_set(folder, cores, {"20x": Scanner(2, 0.5), "40x": Scanner()})


def test_cores_of_one_name_in_two_folders_are_two_cores_and_a_folder_given_twice_is_one(tmp_path):
    first, second = scan_set(tmp_path / "a", (0, 1)), scan_set(tmp_path / "b", (2, 3))
    options = {"models": "linear", "metrics": ["psnr"], "tiles": 1}
    assert len(wsisr.evaluate([first, second], **options)[0].images) == 4
    assert list(wsisr.evaluate([first, first / ".." / "a"], **options)[0].images) == ["core0", "core1"]


def test_images_beside_the_folders_of_real_scans_are_named(tmp_path):
    scan_set(tmp_path, (0,))
    strays, said = [png(tmp_path / name, tissue(80, 80)) for name in ("extra.png", "more/x.png")], []
    wsisr.evaluate(tmp_path, "linear", metrics=["psnr"], tiles=1, notify=said.append)
    assert said == [f"left out: {path} is not one of the real scans beside it" for path in strays]


@pytest.mark.parametrize("damage", ["header", "pixels"])
def test_an_unreadable_real_scan_fails_the_command(tmp_path, damage):
    bad = scan_set(tmp_path, (0, 1)) / "40x" / "core1.tif"
    if damage == "header":
        bad.write_bytes(bad.read_bytes()[:100])
    else:
        slide_files.corrupt_tile(slide_files.tiff(bad, tissue(256, 256), tile=256, compression="zlib"), 0)
    done = cli("eval", tmp_path, "--model", "linear", "--metric", "psnr", "--tiles", "1", "--json", status=1)
    assert done.stderr.count("core1.tif") == 1 and {line["images"] for line in results(done)} == {1}


def test_every_protocol_degrades_in_its_own_way():
    truth = tissue(200, 200)
    errors = {name: psnr(truth, resized(protocol(truth, 2)[0], 2)) for name, protocol in PROTOCOLS.items()}
    assert max(errors, key=errors.get) == "bicubic"
    assert errors["blur-0.6"] > errors["blur-1.0"] == errors["blur"] > errors["blur-1.4"]
    with pytest.raises(UsageError, match="scanner"):
        wsisr.evaluate("anything", protocol="foggy")


@pytest.mark.parametrize("protocol", ["scanner", "noisy"])
def test_the_default_score_is_that_of_the_file_that_upscale_writes(tmp_path, protocol):
    image = png(tmp_path / "truth.png", tissue(280, 200))
    default, papers = (
        wsisr.evaluate(image, "rcnn", protocol=protocol, metrics=["psnr"], true_blur=told)[-1]
        for told in (False, True)
    )
    assert default.means["gain"] == pytest.approx(as_written([image], protocol, "rcnn")[0], abs=0.002)
    assert default.simulated and papers.true_blur and papers.means["gain"] != default.means["gain"]


def aligned_pairs(folder, scale, names):
    for seed, name in enumerate(names):
        high = tissue(192, 160, seed=seed)
        png(folder / "high" / name, high), png(folder / "low" / name, STANDARD["noisy"](high, scale)[0])
    return folder


def test_aligned_pairs_are_scored_as_they_are_each_at_its_own_scale(tmp_path):
    first = aligned_pairs(tmp_path / "10x-20x", 2, ["a.png", "b.png"])
    aligned_pairs(tmp_path / "10x-40x", 4, ["a.png"])
    png(first / "low" / "alone.png", tissue(96, 80))
    done = cli("eval", tmp_path, "--model", "linear", "--metric", "psnr", "--json")
    lines = [line for line in results(done) if line["method"] == "bicubic"]
    assert [(x["scale"], x["images"], x["simulated"]) for x in lines] == [(2, 2, False), (4, 1, False)]
    low, high = (slide_files.read_all(tmp_path / "10x-40x" / end / "a.png") for end in ("low", "high"))
    assert lines[1]["psnr"] == pytest.approx(psnr(high[8:-8, 8:-8], resized(low, 4)[8:-8, 8:-8]))
    assert "alone.png has no partner" in done.stderr
    said = cli("eval", first, "--model", "linear", "--metric", "psnr").stdout
    assert "Real scans" in said and "simulation" not in said


def test_an_empty_scan_fails_the_command_though_it_has_no_partner(tmp_path):
    empty = [scan_set(tmp_path / "a", (0,)) / "20x" / "alone.tif"]
    empty += [aligned_pairs(tmp_path / "b", 2, ["a.png"]) / "low" / "alone.png"]
    for path in empty:
        path.touch()
    done = cli(
        "eval", "a", "b", "--model", "linear", "--metric", "psnr", "--tiles", "1", cwd=tmp_path, status=1
    )
    assert done.stderr.count("the file is empty") == 2


def test_folders_named_low_and_high_with_images_of_one_size_are_no_pairs(tmp_path):
    for seed, grade in enumerate(("low", "high")):
        png(tmp_path / grade / "1.png", tissue(96, 96, seed=seed))
    score = wsisr.evaluate(tmp_path, "linear", metrics=["psnr"])[-1]
    assert (score.protocol, len(score.images)) == ("scanner", 2)
