"""`wsisr.UpscaledPatches`, and both it and `open_upscaled` in a `DataLoader`."""

import gc

import numpy as np
import psutil
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

import slide_files
import wsisr
from readers_in_workers import Regions
from support import glass, png, tissue
from wsisr.errors import SlideError, UsageError
from wsisr.geometry import Region
from wsisr.on_demand.patches import OPEN_SLIDES


def pixels_of(path, place, **options):
    with wsisr.open_upscaled(path, **options) as slide:
        return np.asarray(slide.read_region(place[:2], 0, place.size))[..., :3]


def test_a_grid_lies_on_tissue_row_by_row_and_each_patch_knows_its_slide_and_place(slide):
    patches = wsisr.UpscaledPatches(slide, 200, 150, model="rcnn")
    expected = [Region(x, y, 200, 200) for y in range(0, 801, 150) for x in range(0, 601, 150)]
    assert [patch.place for patch in patches] == expected and len(patches) == len(expected)
    for index in (0, 7, -1):
        pixels, name, place = patches[index]
        assert (name, place) == (str(slide), expected[index])
        assert np.array_equal(pixels, pixels_of(slide, place, model="rcnn"))
    with pytest.raises(IndexError):
        patches[len(patches)]


def test_the_share_of_tissue_decides_which_patches_there_are(tmp_path):
    slide = png(tmp_path / "a.png", np.hstack([slide_files.texture(380, 500), glass(320, 500)]))

    def columns(**options):
        patches = wsisr.UpscaledPatches(slide, 200, model="bicubic", **options)
        return sorted({patch.place.x for patch in patches})

    assert columns(tissue=0) == list(range(0, 1201, 200))
    assert columns(tissue=0.5) == [0, 200, 400, 600]
    assert columns(tissue=0.85)[-1] == 400
    assert columns(region=(300, 0, 400, 100)) == [0]
    assert columns(region=(400, 0, 300, 100)) == []


def test_many_slides_follow_each_other_and_few_stay_open(tmp_path):
    sizes = [(64, 32), (10, 10), *[(32, 32)] * 3 * OPEN_SLIDES]
    paths = [slide_files.tiff(tmp_path / f"{i}.tif", tissue(*size, seed=i)) for i, size in enumerate(sizes)]
    patches = wsisr.UpscaledPatches(iter(paths), 128, model="linear", scale=4)
    gc.disable()
    try:
        taken = [patches[index] for index in range(len(patches))]
        assert sum(str(tmp_path) in file.path for file in psutil.Process().open_files()) <= OPEN_SLIDES
    finally:
        gc.enable()
    assert [patch.slide for patch in taken] == list(map(str, [paths[0], paths[0], *paths[2:]]))
    assert all(np.array_equal(p.pixels, pixels_of(p.slide, p.place, model="linear", scale=4)) for p in taken)


def test_given_coordinates_keep_their_order_and_are_white_past_the_edge(slide, tmp_path):
    other = png(tmp_path / "other.png", tissue(90, 80))
    corners = [np.array([[900.0, 3], [-10, 990]]), [], zip([5], [6], strict=True)]
    first, edge, last = wsisr.UpscaledPatches([slide, slide, other], 32, coordinates=corners)
    assert np.array_equal(first.pixels, pixels_of(slide, Region(900, 3, 32, 32)))
    assert np.array_equal(edge.pixels[:10, 10:], pixels_of(slide, Region(0, 990, 22, 10)))
    assert (edge.pixels[10:] == 255).all() and (edge.pixels[:, :10] == 255).all()
    assert (last.slide, last.place) == (str(other), (5, 6, 32, 32))


def test_a_transform_may_change_the_pixels_without_spoiling_the_next_read(slide):
    def blackened(pixels):
        mean, pixels[:] = pixels.mean(), 0
        return mean

    patches = wsisr.UpscaledPatches(slide, coordinates=[(0, 0), (0, 0)], transform=blackened)
    assert patches[0].pixels == patches[1].pixels > 100


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:This process")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_two_workers_give_what_this_process_gives_whatever_it_has_read_before(tmp_path, start):
    pixels = tissue(256, 128)
    Image.fromarray(pixels).save(tmp_path / "a.webp")
    paths = [
        slide_files.svs(tmp_path / "a.svs", pixels),
        slide_files.mirax(tmp_path / "a.mrxs", pixels),
        slide_files.tiff(tmp_path / "a.tif", pixels, iccprofile=slide_files.SRGB),
        slide_files.foreign_zarr(tmp_path / "a.zarr", pixels.transpose(2, 0, 1), "cyx"),
        png(tmp_path / "a.png", pixels),
        tmp_path / "a.webp",
    ]
    patches = wsisr.UpscaledPatches(paths, 200, 100, srgb=True)
    opened = [wsisr.open_upscaled(path, srgb=True) for path in paths]
    both = patches + Regions(opened, [patch.place for patch in patches][:4])
    expected = [both[index] for index in range(len(both))]
    batches = list(DataLoader(both, batch_size=3, num_workers=2, multiprocessing_context=start, timeout=120))
    assert torch.equal(
        torch.cat([batch.pixels for batch in batches]), torch.tensor(np.stack([p.pixels for p in expected]))
    )
    assert torch.cat([batch.place.x for batch in batches]).tolist() == [patch.place.x for patch in expected]
    assert list(batches[0].slide) == [str(paths[0])] * 3


def test_a_loader_without_workers_takes_a_batch_at_once(slide):
    patches = wsisr.UpscaledPatches(slide, model="linear")
    batch = next(iter(DataLoader(patches, batch_sampler=[[4, 0, 7]])))
    assert np.array_equal(batch.pixels, [patches[index].pixels for index in (4, 0, 7)])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"size": 0}, "size must be"),
        ({"stride": 0}, "stride"),
        ({"size": 2.5}, "whole number"),
        ({"tissue": 50}, "0 to 1"),
        ({"coordinates": [(0, 0)], "stride": 5}, "not both"),
        ({"coordinates": [(0, 0), (1400, 5)]}, "1400,5 lies outside its 1400×1000"),
        ({"coordinates": [(0.5, 0)]}, "whole pixels"),
        ({"coordinates": [(np.nan, 0)]}, "whole pixels"),
        ({"coordinates": [1, 2]}, "a list of x and y"),
    ],
)
def test_a_mistake_is_named_at_once(slide, options, said):
    with pytest.raises(UsageError, match=said):
        wsisr.UpscaledPatches(slide, **options)


def test_too_fine_a_grid_no_slides_or_too_few_lists_are_refused(slide, tmp_path):
    with pytest.raises(UsageError, match="the limit is 33,554,432"):
        wsisr.UpscaledPatches(png(tmp_path / "a.png", tissue(800, 800)), 1, scale=8)
    with pytest.raises(UsageError, match="no slides"):
        wsisr.UpscaledPatches([])
    with pytest.raises(UsageError, match="2 lists, not 1"):
        wsisr.UpscaledPatches([slide, slide], coordinates=[[(0, 0)]])


def test_another_slide_under_the_same_name_is_not_read_for_the_first(slide):
    patches = wsisr.UpscaledPatches(slide)
    slide_files.svs(slide, tissue(700, 500, seed=1))
    with pytest.raises(SlideError, match="has changed"):
        patches[0]
