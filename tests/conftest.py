import io
import shutil
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import fields
from types import SimpleNamespace

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

from fairseq_captrans.cli import main
from fairseq_captrans.corpus.prepare import prepare
from fairseq_captrans.vision.extract import extract_features
from fairseq_captrans.workflows.demo.corpus import Sizes, write_corpus
from tests.helpers import QUIET_BROWSER

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(items):
    """A file's tests stay on one worker, and so do all that need the demo, so that no fixture is built twice."""
    for item in items:
        needs_demo = "demo" in item.fixturenames
        item.add_marker(pytest.mark.xdist_group("demo" if needs_demo else item.path.stem))
        if needs_demo:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("CAPTRANS_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def captrans():
    """Runs the command in this process, which saves the seconds that importing torch takes."""

    def call(*arguments, status=0):
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err):
            returned = main([str(argument) for argument in arguments])
        assert returned == status, err.getvalue()
        return SimpleNamespace(stdout=out.getvalue(), stderr=err.getvalue())

    return call


@pytest.fixture(scope="session")
def tiny_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    corpus_file = write_corpus(folder, Sizes(triplets=40, captions=90, translations=120, valid=20, test=6))
    extract_features([folder / "photos"], folder / "features.h5", "pixels")
    prepare(corpus_file, folder / "data")
    return folder / "data"


@pytest.fixture(scope="session")
def demo(tmp_path_factory, captrans):
    """The whole demo, run once; and as `run`, a joint model from the parts that it trained."""
    folder = tmp_path_factory.mktemp("demo")
    said, data, run = captrans("demo", "-o", folder), folder / "data", folder / "joint"
    captrans("train", data, "-o", run, "--method", "joint", "--preset", "demo", "--reuse", folder / "run")
    return SimpleNamespace(folder=folder, output=said.stdout, progress=said.stderr, data=data, run=run)


def quick_config(args):
    """What a `System` needs of fairseq's configuration. Hydra takes over a second to compose all of it."""
    from fairseq import criterions, models, optim, tasks
    from omegaconf import OmegaConf

    given = {"path": None, "results_path": None, "quiet": False, "cpu": False} | vars(args)
    groups = {
        "task": (args.task, tasks.TASK_DATACLASS_REGISTRY),
        "model": (args.arch, models.MODEL_DATACLASS_REGISTRY),
        "criterion": (args.criterion, criterions.CRITERION_DATACLASS_REGISTRY),
        "optimizer": (args.optimizer, optim.OPTIMIZER_DATACLASS_REGISTRY),
    }
    cfg = {"common": {"seed": args.seed}}
    for group, (name, registry) in groups.items():
        cfg[group] = {field.name: given.get(field.name, field.default) for field in fields(registry[name])}
        cfg[group]["_name"] = name
    return OmegaConf.create(cfg)


@pytest.fixture
def system(tiny_data):
    """Builds a task, a small model, a criterion and an optimiser from fairseq's flags."""
    from benchmarks.systems import PRODUCT, System

    widths = {
        "attention_captioner": "--captioner-dim 16",
        "attention_translator": "--translator-dim 16",
        "pivot_captioner": "--captioner-dim 16 --translator-dim 16",
        "dual_attention_captioner": "--captioner-dim 16 --dual-dim 12",
        "sentence_autoencoder": "--autoencoder-dim 16",
        "language_pivot_captioner": "--captioner-dim 16 --translator-dim 16 --autoencoder-dim 16",
    }

    def build(arch="pivot_captioner", flags="", data=tiny_data):
        flags = f"{PRODUCT} --arch {arch} {widths[arch]} --max-caption-tokens 12 --precision fp32 {flags}"
        return System(data, flags, configure=quick_config)

    return build


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)
