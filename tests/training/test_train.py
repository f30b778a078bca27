"""Training, on toy budgets."""

from pathlib import Path

import numpy as np
import pytest
import torch

import slide_files
import wsisr
from scan_sets import Scanner as Optics
from scan_sets import build_scan_set
from support import ROOT, cli, png, tissue
from wsisr.data.corpus import load_corpus
from wsisr.data.images import resized
from wsisr.data.simulation.protocols import STANDARD
from wsisr.data.simulation.shots import Simulated
from wsisr.errors import DataError, ModelError, OutputError, UsageError
from wsisr.evaluation.metrics import psnr
from wsisr.measuring.sample import measure_image
from wsisr.models.checkpoint import WEIGHTS, read_checkpoint
from wsisr.training import loop
from wsisr.training.lessons import SimulatedLessons, Step
from wsisr.training.recipe import Training, read_recipe
from wsisr.training.starting import starting_point
from wsisr.writing.finished import read_provenance

TINY = "width = 16\ndepth = 2\n"
SHORT = "batch = 4\ncrop = 32\nmanager_steps = 3\n"


@pytest.fixture(autouse=True)
def few_validations(monkeypatch):
    monkeypatch.setattr(loop, "VALIDATIONS", 2)


@pytest.fixture
def data(tmp_path):
    for seed in range(3):
        png(tmp_path / "lab" / f"{seed}.png", tissue(200, 160, seed=seed))
    return tmp_path / "lab"


def recipe(folder, architecture, model="", training="", scales=(2,)):
    path = folder / "recipe.toml"
    path.write_text(
        f'architecture = "{architecture}"\n[model]\n{model}\n[training]\nscales = {list(scales)}\n{training}'
    )
    return path


def test_the_command_needs_only_a_folder_and_never_overwrites(data, tmp_path):
    (data / "slides").mkdir()
    slide_files.svs(data / "slides" / "whole.svs", tissue(1800, 1400, glass_from=900), tile=256)
    done = cli("train", "--data", data, "--minutes", "0.02", "--threads", "1", cwd=tmp_path)
    assert "over bicubic" in done.stderr and "over linear" in done.stdout
    assert "over the start" in done.stdout and "the weights that it started from" in done.stdout
    checkpoint = tmp_path / "lab.safetensors"
    assert read_checkpoint(checkpoint).card.provenance["from"] == read_checkpoint("star-rl").sha256
    assert b"whole" not in checkpoint.read_bytes() and tmp_path.name.encode() not in checkpoint.read_bytes()
    with pytest.raises(OutputError, match="never replaces"):
        wsisr.train(data, checkpoint)


@pytest.mark.parametrize(
    ("architecture", "model", "training"),
    [
        ("rcnn", "", "mse_weight = 0.75"),
        ("star-rl", "", "warm_share = 0.5"),
        ("star-rl", 'policy = "free"\nsteps = 2', ""),
    ],
)
def test_a_network_learns_to_beat_its_start(data, tmp_path, architecture, model, training):
    config = recipe(
        tmp_path, architecture, f'{TINY}start = "bicubic"\n{model}', f"{SHORT}steps = 80\n{training}"
    )
    seen = []
    wsisr.train(
        data, tmp_path / "m", config=config, threads=1, report=lambda progress: seen.append(progress.gain)
    )
    assert seen[-1] > seen[0] + 0.05
    with pytest.raises(ModelError, match="not ×4"):
        wsisr.load_model(tmp_path / "m").upscaler(4)


def test_the_papers_recipe_trains_every_part(data, tmp_path):
    text = (
        (WEIGHTS / "star-rl-paper.toml").read_text().replace("20000", "4").replace("batch = 12", "batch = 1")
    )
    (config := tmp_path / "paper.toml").write_text(text)
    states = []

    def report(_):
        states.append(loop.load_state(*opened)[1]["weights"] if opened else None)

    opened, save = [], loop.save_state
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "save_state", lambda *a: (save(*a), opened or opened.extend(a[:2])))
        wsisr.train(data, tmp_path / "m", config=config, threads=1, report=report)
    for part in (
        "trunk.0.matrix",
        "heads.0.matrix",
        "strengths.matrix",
        "managers.spatial.weight",
        "managers.temporal.0.weight",
    ):
        assert not torch.equal(states[0][f"net.{part}"], states[-1][f"net.{part}"]), part


def test_an_interrupted_run_ends_with_the_same_weights(data, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    config = recipe(tmp_path, "rcnn", TINY, f"{SHORT}steps = 12\nscale_shares = [1, 1, 1]", scales=(2, 4, 8))
    steps = []

    def interrupt(progress):
        steps.append(progress.step)
        if len(steps) == 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        wsisr.train(data, tmp_path / "resumed", config=config, threads=1, report=interrupt)
    with pytest.raises(ModelError, match="interrupted run"):
        wsisr.train(data, tmp_path / "resumed", config=config, seed=5)
    wsisr.train(data, tmp_path / "resumed", config=config, threads=1, report=interrupt)
    wsisr.train(data, tmp_path / "whole", config=config, threads=1)
    assert steps[8] == 7
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()


@pytest.mark.parametrize(("keep", "said"), [("best", "keeps its starting weights"), ("last", "WORSE")])
def test_training_that_does_harm_says_so_and_by_default_keeps_the_best_weights(data, tmp_path, keep, said):
    settings = "width = 16\ndepth = 3\nactivation = 'bounded'\npliant = true"
    harmful = f"steps = 6\nbatch = 2\nlearning_rate = 1.0\nmanager_steps = 0\nkeep = '{keep}'"
    trained = wsisr.train(
        data, tmp_path / "m", config=recipe(tmp_path, "rcnn", settings, harmful), start="rcnn", threads=1
    )
    before, after = read_checkpoint("rcnn").tensors, read_checkpoint(tmp_path / "m").tensors
    assert all(np.array_equal(before[name], after[name]) for name in before) == (keep == "best")
    assert said in trained.verdict and (trained.change < -0.1) == (keep == "last")


def test_real_scans_teach_their_scanners_blur(tmp_path, out):
    cores = {f"Core{seed}": tissue(420, 420, seed=seed)[:300, :300] for seed in range(4)}
    optics = {"10X": Optics(ratio=2.07, blur=0.9, shift=(1.3, -2.2), rotation=0.8), "20x": Optics()}
    build_scan_set(tmp_path / "tma", cores, optics, mpp=0.5)
    stray = next((tmp_path / "tma" / "10X").glob("Core3*"))
    slide_files.tiff(stray, slide_files.texture(145, 145))
    said = []
    trained = wsisr.train(tmp_path / "tma", tmp_path / "m", minutes=0.02, threads=1, notify=said.append)
    assert any("Core3" in line for line in said)
    assert trained.gains["×2 scans"] > trained.linear["×2 scans"] + 1
    far = slide_files.svs(tmp_path / "far.svs", tissue(64, 64), mpp=0.25)
    with pytest.raises(ModelError, match="--force"):
        wsisr.upscale(far, out, model=tmp_path / "m")
    assert wsisr.upscale(far, out, model=tmp_path / "m", force=True).status == "done"
    scores = wsisr.evaluate(tmp_path / "tma", ["star-rl", tmp_path / "m"], metrics=["psnr"])
    assert scores[-1].protocol == "scans" and scores[-1].means["gain"] > scores[-2].means["gain"] + 1


def test_the_meter_and_the_linear_filter_are_fitted_from_nothing(data, tmp_path):
    config = recipe(tmp_path, "linear", training="steps = 500\nbatch = 32")
    trained = wsisr.train(data, tmp_path / "m", config=config, threads=1)
    assert trained.gains["×2 blur"] > 1 and trained.gains["×2 noisy"] > 0.3
    meter, truth = wsisr.load_model(tmp_path / "m").meter, tissue(256, 256)
    clean, noisy = (measure_image(*STANDARD[name](truth, 2), meter) for name in ("blur", "noisy"))
    assert noisy.noise > clean.noise + 1


def test_an_unreadable_image_fails_the_command_but_the_work_is_kept(data, tmp_path):
    (data / "cut.png").write_bytes((data / "0.png").read_bytes()[:500])
    config = recipe(tmp_path, "linear", training="steps = 1")
    done = cli("train", "--data", data, "--config", config, "--from", "linear", cwd=tmp_path, status=1)
    assert "cut.png" in done.stderr and read_checkpoint(tmp_path / "lab.safetensors").card.scales == (2,)


def lessons_of(data, workers=0, taught=True, **training):
    simulated = Simulated(load_corpus(data, None, 0, print)[0], 0.5)
    lessons = SimulatedLessons(simulated, wsisr.load_model("linear"), Training(**training), workers)
    steps = (Step(np.random.default_rng(number), 2 << number % 2, 40, 3000 * number) for number in range(4))
    return [lesson for _, given in lessons.given(steps, 2, taught) for lesson in given]


def same(first, second):
    return [
        one.degradation == other.degradation and np.array_equal(one.images[2], other.images[2])
        for one, other in zip(first, second, strict=True)
    ]


@pytest.mark.filterwarnings("ignore:This process")
def test_workers_change_no_lesson(data):
    assert all(same(lessons_of(data), lessons_of(data, workers=2)))


def test_a_teachers_result_takes_the_place_of_the_truth(data):
    plain, taught = lessons_of(data), lessons_of(data, teacher="bicubic", teacher_share=1)
    assert all(same(plain, lessons_of(data, taught=False, teacher="bicubic")))
    for before, after in zip(plain, taught, strict=True):
        scale = max(after.images)
        enlarged = resized(after.images[1], scale)
        assert psnr(enlarged, after.images[scale]) > psnr(enlarged, before.images[scale]) + 3


def test_a_checkpoint_of_format_1_can_be_fine_tuned(data, tmp_path, out):
    old = ROOT / "tests" / "stored" / "1" / "model.safetensors"
    trained = wsisr.train(data, tmp_path / "m", start=old, minutes=0.1, threads=1)
    assert trained.steps and trained.start and trained.change > -0.05
    assert wsisr.upscale(data / "0.png", out, model=tmp_path / "m").status == "done"
    assert (read_provenance(out).measures, read_provenance(out).blur) == (None, 0.25)


def test_validation_is_split_by_slide(data):
    training, held_out, _ = load_corpus(data, None, 0, print)
    assert (len(training), len(held_out)) == (2, 1)
    assert held_out[0].name not in {sample.name for sample in training}


@pytest.mark.parametrize("real", [False, True], ids=["images", "real scans"])
def test_what_is_validated_on_is_not_trained_on_under_any_name(tmp_path, real):
    cores = {f"core{seed}": tissue(200, 200, seed=seed) for seed in range(3)}
    optics = {"20x": Optics(2, 0.5), "40x": Optics()} if real else {"images": Optics()}
    data = build_scan_set(tmp_path / "data", cores, optics)
    val = build_scan_set(tmp_path / "val", {"copy": cores["core1"]}, optics)
    said = []
    training, *_ = load_corpus(data, val, 0, said.append)
    assert [Path(sample.name).stem for sample in training] == ["core0", "core2"]
    assert len(load_corpus(data, data, 0, said.append)[0]) == 3
    assert "1 of 3" in said[0] and "too high" in said[1]


@pytest.mark.parametrize(
    ("sizes", "said"),
    [
        ([], "holds no images"),
        ([20, 30], "too small"),
        ([100], "validation needs another"),
        (None, "no such"),
    ],
)
def test_a_useless_folder_gets_one_clear_message(tmp_path, sizes, said):
    if sizes is not None:
        (tmp_path / "lab").mkdir()
    for size in sizes or ():
        png(tmp_path / "lab" / f"{size}.png", tissue(size, size))
    with pytest.raises(DataError, match=f"(?i){said}"):
        wsisr.train(tmp_path / "lab", tmp_path / "m", notify=pytest.fail)


@pytest.mark.parametrize(
    ("model", "start"), [("rcnn", "star-rl"), ("rcnn-large", "rcnn"), ("rcnn", "rcnn-large")]
)
def test_a_model_and_a_checkpoint_must_agree(data, tmp_path, model, start):
    with pytest.raises(UsageError, match=f"architecture and size of {start}$"):
        wsisr.train(data, tmp_path / "m", model=model, start=start)


@pytest.mark.parametrize("name", ["rcnn", "rcnn-large"])
def test_fine_tuning_keeps_a_models_own_loss_and_takes_small_gentle_steps(tmp_path, name):
    (own := tmp_path / "own.safetensors").write_bytes(wsisr.load_model(name).to_bytes())
    made = read_checkpoint(name).card.provenance["training"]
    for model, start in ((name, None), (None, own), (name, own)):
        training = starting_point(model, None, start, None).training
        assert (training.drift_weight, training.batch, training.keep) == (made["drift_weight"], 8, "best")
        assert training.learning_rate == pytest.approx(0.0008) and not training.teacher


class TestRecipes:
    def test_each_shipped_model_was_made_by_its_recipe(self):
        for path in WEIGHTS.glob("*.safetensors"):
            finish = path.with_name(f"{path.stem}-finish.toml")
            written = read_recipe(finish if finish.exists() else path.with_suffix(".toml"))
            card = read_checkpoint(path).card
            assert card.settings == written.settings
            assert Training.parse(card.provenance["training"]) == written.training

    def test_one_saved_on_windows_reads_the_same(self, tmp_path):
        text = (WEIGHTS / "star-rl.toml").read_text()
        (tmp_path / "r.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
        assert read_recipe(tmp_path / "r.toml") == read_recipe(WEIGHTS / "star-rl.toml")

    @pytest.mark.parametrize(
        ("model", "said"),
        [
            ("widht = 3", "widht"),
            ('width = "wide"', "`int`, got `str` - at `width`"),
            ("width = 99999", "1 to 256"),
            ("width =", "line 3"),
        ],
    )
    def test_a_mistake_is_named(self, tmp_path, model, said):
        with pytest.raises(ModelError, match=said):
            read_recipe(recipe(tmp_path, "rcnn", model))

    @pytest.mark.parametrize("line", ["cost_db = nan", "learning_rate = inf", "scale_shares = [1, inf, 1]"])
    def test_a_number_must_be_finite(self, tmp_path, line):
        with pytest.raises(ModelError, match=f"{line.split()[0]} must be finite"):
            read_recipe(recipe(tmp_path, "rcnn", training=line))


def test_fine_tuning_trains_the_managers_as_the_shipped_models_last_recipe_does():
    training = starting_point("star-rl", None, None, None).training
    assert (training.manager_steps, training.cost_db) == (2000, 0.09)
