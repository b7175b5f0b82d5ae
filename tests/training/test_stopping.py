"""Real signals, sent to real commands."""

import json
import re
import resource
import signal
import subprocess
import time
from functools import partial

import psutil
import pytest
import torch

from fairseq_captrans.stored.manifest import read_manifest
from fairseq_captrans.vision.store import FeatureStore
from fairseq_captrans.workflows.demo.corpus import Sizes, write_corpus
from tests.helpers import command, same_weights, weights, write_lines, write_photo

pytestmark = pytest.mark.slow

MONOLINGUAL = ("--method", "monolingual", "--preset", "tiny")
STAGE = "stages/monolingual"


def interrupt(arguments, when, number, *, whole_family=False):
    """Start a command, signal it once `when()` holds, and see that none of its processes is left."""
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job's children ignore it
    words = command("captrans", *arguments)
    with psutil.Popen(words, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c) as process:
        while not when():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.0005)
        family = process.children(recursive=True)
        for member in [*(family if whole_family else []), process]:
            member.send_signal(number)
        errors = process.communicate(timeout=180)[1]
    _, alive = psutil.wait_procs(family, timeout=30)
    assert [member for member in alive if member.status() != psutil.STATUS_ZOMBIE] == []
    assert "Traceback" not in errors
    return process.returncode


def logged(run, text):
    log = run / STAGE / "train.log"
    return log.read_text().count(text) if log.exists() else 0


def with_files_up_to(size, *arguments):
    """Run a command as if the disk were full."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return subprocess.run(
        command("captrans", *arguments), preexec_fn=limit, capture_output=True, text=True, check=False
    )


def test_a_run_stopped_in_every_way_ends_with_the_weights_of_an_unbroken_one(tiny_data, captrans, tmp_path):
    def arguments(run):
        schedule = "--max-epoch 40 --batch-size 2 --patience 3 --save-interval-minutes 0.001"
        return "train", tiny_data, "-o", run, *MONOLINGUAL, "--", *schedule.split()

    unbroken, run = tmp_path / "unbroken", tmp_path / "broken"
    captrans(*arguments(unbroken))
    assert logged(unbroken, "early stop") == 1
    epochs, last = logged(unbroken, "begin training epoch"), run / STAGE / "checkpoint_last.pt"

    def in_mid_save():
        return last.exists() and last.with_name(f".{last.name}.tmp").exists()

    assert interrupt(arguments(run), in_mid_save, signal.SIGKILL, whole_family=True) == -signal.SIGKILL
    assert torch.load(last)["extra_state"]["train_iterator"]["iterations_in_epoch"] > 0

    full = with_files_up_to(last.stat().st_size // 2, *arguments(run))
    assert (full.returncode, "cannot save this checkpoint" in full.stderr) == (2, True), full.stderr

    for number in (signal.SIGINT, signal.SIGKILL):  # the second leaves fairseq without its parent
        starts = logged(run, "Start iterating")
        interrupt(arguments(run), lambda starts=starts: logged(run, "Start iterating") > starts, number)
    assert logged(run, "stopped by SIGTERM") == 1

    # In the last epoch, two of the three rounds of patience are used up.
    assert interrupt(arguments(run), lambda: logged(run, f"begin training epoch {epochs}\n"), signal.SIGTERM) == 143
    assert not (run / "checkpoint_best.pt").exists()
    captrans(*arguments(run))
    for name in (f"{STAGE}/checkpoint_last.pt", "checkpoint_best.pt"):
        assert same_weights(weights(run / name), weights(unbroken / name))
    assert sorted(path.name for path in (run / STAGE).glob("*.pt*")) == ["checkpoint_best.pt", "checkpoint_last.pt"]

    for marker in (f"{STAGE}/result.json", "checkpoint_best.pt"):  # as if killed just after fairseq had finished
        (run / marker).unlink()
    captrans(*arguments(run))
    assert logged(run, "finished already") == 1
    assert same_weights(weights(last), weights(unbroken / STAGE / "checkpoint_last.pt"))


def test_a_second_process_on_the_same_run_is_refused(tiny_data, captrans, tmp_path):
    arguments = "train", tiny_data, "-o", tmp_path, *MONOLINGUAL

    def refused():
        return (tmp_path / "run.json").exists() and "another command is writing" in captrans(
            *arguments, status=2
        ).stderr

    interrupt(arguments, refused, signal.SIGKILL, whole_family=True)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_best_checkpoint(tiny_data, captrans, tmp_path):
    flags = "--lr-scheduler", "fixed", "--lr", "0.01,1e38"
    arguments = "train", tiny_data, "-o", tmp_path, "--method", "monolingual", "--preset", "paper", "--max-epoch", 3
    message = captrans(*arguments, "--", "--captioner-dim", 16, *flags, status=2).stderr
    assert "the loss is no longer finite" in message
    best = torch.load(tmp_path / STAGE / "checkpoint_best.pt")
    assert best["extra_state"]["train_iterator"]["epoch"] == 2
    assert all(weight.isfinite().all() for weight in best["model"].values())


def test_features_go_on_after_a_kill_and_after_a_full_disk(captrans, tmp_path):
    for number in range(1500):
        write_photo(tmp_path / "photos" / f"{number}.png", number, size=(8 + number // 1024, 8))
    store = tmp_path / "f.h5"
    arguments = "features", tmp_path / "photos", "-o", store, "--encoder", "pixels"
    interrupt(arguments, lambda: any(tmp_path.glob("f.h5.partial/shard-*")), signal.SIGKILL)
    full = with_files_up_to(2_000_000, *arguments)
    assert (full.returncode, "Traceback" in full.stderr, store.exists()) == (2, False, False), full.stderr
    assert "0 photos encoded, 1,500 known" in captrans(*arguments).stdout
    assert len(FeatureStore(store)) == 1500


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_prepare_leaves_the_old_data_and_no_process(captrans, tmp_path, number):
    corpus_file = write_corpus(tmp_path, Sizes(triplets=4, captions=4, translations=4, valid=2, test=2))
    corpus_file.write_text(
        re.sub(r"(?m)^features = .*", 'photos = "photos"\nencoder = "pixels"', corpus_file.read_text())
    )
    arguments = "prepare", corpus_file, "-o", tmp_path / "data"
    captrans(*arguments)
    before = read_manifest(tmp_path / "data")
    for language in ("en", "de"):
        write_lines(tmp_path / f"parallel.{language}", *(f"{language} {row}" for row in range(30_000)))
    scratch = tmp_path / ".data.tmp"
    interrupt(arguments, lambda: any(words.stat().st_size for words in scratch.rglob("translations.en.words")), number)
    full = with_files_up_to(50_000, *arguments)
    assert (full.returncode, "Traceback" in full.stderr) == (2, False), full.stderr
    assert read_manifest(tmp_path / "data") == before
    write_lines(tmp_path / "parallel.en", "A dog"), write_lines(tmp_path / "parallel.de", "Ein Hund")
    captrans(*arguments)
    assert json.loads((tmp_path / "data" / "summary.json").read_text())["train"]["translations"] == 1
    assert not scratch.exists()
