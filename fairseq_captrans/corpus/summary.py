"""What `prepare` kept and dropped, for programs and for people."""

from __future__ import annotations

from typing import Any

from fairseq_captrans.corpus.binarize import BinaryText
from fairseq_captrans.corpus.held_out import HeldOut
from fairseq_captrans.corpus.manifest import CAPTIONS_OF, TRAINING_TABLES
from fairseq_captrans.corpus.tokenize import Tokenized

FILE_NAME = "summary.json"

Summary = dict[str, Any]


def summarize(
    tables: dict[str, Tokenized],
    binary: dict[str, dict[str, BinaryText]],
    held_out: HeldOut,
    vocabulary_sizes: dict[str, int],
) -> Summary:
    details = {
        name: {
            "kept": len(table.photos),
            "dropped": dict(table.dropped),
            "equal_to_a_held_out_sentence": table.held_out_sentences,
            "unknown_share": {language: text.unknown_share for language, text in binary.get(name, {}).items()},
        }
        for name, table in tables.items()
    }
    kept = {name: details[name]["kept"] if name in details else 0 for name in TRAINING_TABLES}
    return {
        "train": {
            "triplets": kept["triplets"],
            "captions": sum(kept[name] for name in CAPTIONS_OF.values()),  # type: ignore[misc]
            "translations": kept["translations"],
            **({"texts": kept["texts"]} if "texts" in details else {}),
        },
        "held_out": {name: len(held.rows) for name, held in held_out.sets.items()},
        "set_aside": held_out.set_aside,
        "vocabulary": vocabulary_sizes,
        "tables": details,
    }


def describe(summary: Summary) -> str:
    lines = []
    for name, table in summary["tables"].items():
        unknown = ", ".join(f"{language} {share:.1%}" for language, share in table["unknown_share"].items())
        lines.append(
            f"{name.replace('_', ' '):<20}{table['kept']:>10,} kept" + f"; unknown words: {unknown}" * bool(unknown)
        )
        if name in summary["held_out"]:
            origin = "set aside from training" if name in summary["set_aside"] else "held out"
            lines[-1] = lines[-1].replace(" kept", f" {origin}")
        lines += [f"{count:>30,} dropped: {reason}" for reason, count in table["dropped"].items()]
        if equal := table["equal_to_a_held_out_sentence"]:
            lines.append(f"{equal:>30,} of those kept equal a validation or test sentence; many would inflate scores")
    sizes = ", ".join(f"{language} {size:,}" for language, size in summary["vocabulary"].items())
    return "\n".join([*lines, f"{'dictionaries':<20}{sizes}"])
