"""Small things that tests in several folders build."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import torch
from PIL import Image

from fairseq_captrans.modules.network import build_captioner, build_translator
from fairseq_captrans.modules.symbols import EOS, PAD, UNK
from fairseq_captrans.stored.manifest import read_manifest

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
STORED = ROOT / "tests" / "stored" / "v1"
PIVOT_WORDS, TARGET_WORDS, FEATURE_WIDTH = 11, 13, 6
QUIET_BROWSER = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


def command(name, *arguments):
    return [str(Path(sys.executable).with_name(name)), *map(str, arguments)]


def run(name, *arguments, status=0, stdin=None, **environment):
    """Run an installed command from the repository's root, where `--user-dir fairseq_captrans` is found."""
    result = subprocess.run(
        command(name, *arguments),
        cwd=ROOT,
        env=os.environ | environment,
        input=stdin,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == status, result.stdout[-3000:] + result.stderr[-3000:]
    return result


def weights(checkpoint):
    return torch.load(checkpoint)["model"]


def save_part(system, path):
    """It changes the weights first: all systems have one seed, so another would have these without loading them."""
    from omegaconf import OmegaConf

    opinionated(system.model)
    cfg = OmegaConf.to_container(system.cfg, resolve=True, enum_to_str=True)
    torch.save({"cfg": cfg, "model": system.model.state_dict()}, path)
    return path


def same_weights(one, other):
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)


def networks(*, modern=False, dtype=torch.float64):
    """A captioner and a translator without dropout: in the paper's form, or in that of the default preset."""
    torch.manual_seed(0)
    form = {"query_new_state": modern, "tie_embeddings": modern}
    captioner = build_captioner(FEATURE_WIDTH, PIVOT_WORDS, 8, normalize_features=modern, **form)
    return captioner.to(dtype), build_translator(PIVOT_WORDS, TARGET_WORDS, 8, **form).to(dtype)


def opinionated(network):
    """Larger weights make the words, and the lengths, depend on the input."""
    with torch.no_grad():
        for parameter in network.parameters():
            parameter *= 3
    return network


def photos(*region_counts):
    """Features whose padding is large, so that reading it cannot go unnoticed."""
    lengths = torch.tensor(region_counts)
    features = torch.randn(len(lengths), max(region_counts), FEATURE_WIDTH, dtype=torch.float64)
    features[torch.arange(features.size(1)) >= lengths[:, None]] *= 100
    return features, lengths


def sentences(vocabulary_size, *lengths):
    tokens = torch.full((len(lengths), max(lengths)), PAD)
    for row, length in enumerate(lengths):
        tokens[row, : length - 1] = torch.randint(UNK + 1, vocabulary_size, (length - 1,))
        tokens[row, length - 1] = EOS
    return tokens, torch.tensor(lengths)


def gradients(loss, *modules):
    named = {f"{number}.{name}": p for number, module in enumerate(modules) for name, p in module.named_parameters()}
    return dict(zip(named, torch.autograd.grad(loss, list(named.values())), strict=True))


def write_photo(path, number, size=(24, 16)):
    """A plain picture whose colour differs with `number`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, (number * 37 % 256, number * 11 % 256, number // 4 % 256)).save(path)
    return path


def write_lines(path, *lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", newline="")
    return path


def with_rows(data, valid=500, **rows):
    """The manifest of `data`, as if it had these training tables and so many validation photos."""
    manifest, rows = read_manifest(data), rows | {"valid": valid}
    tables = {name: replace(manifest.tables["triplets"], rows=count) for name, count in rows.items()}
    return replace(manifest, tables=tables)
