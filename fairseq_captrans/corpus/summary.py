"""What `prepare` kept and dropped, for programs and for people."""

from __future__ import annotations

from collections import Counter
from typing import Any

from fairseq_captrans.corpus.drafts import Drafts
from fairseq_captrans.corpus.survey import UNCAPTIONED
from fairseq_captrans.corpus.tables import TargetTables
from fairseq_captrans.corpus.template import columns_line
from fairseq_captrans.stored.manifest import CAPTIONS_OF, TRANSLATED_CAPTIONS

FILE_NAME = "summary.json"

Summary = dict[str, Any]


def summarize(
    targets: list[TargetTables], drafts: Drafts, teachers: list[dict[str, Any]], vocabulary_sizes: dict[str, int]
) -> Summary:
    first, *others = targets
    summary = _of_one_target(first, drafts) | {"vocabulary": vocabulary_sizes, "teachers": teachers}
    by_code = {target.lesson.corpus.target: _of_one_target(target, drafts) for target in others}
    return summary | ({"target": first.lesson.corpus.target, "other_targets": by_code} if others else {})


def _of_one_target(target: TargetTables, drafts: Drafts) -> Summary:
    lesson, tables, binary = target.lesson, target.words, target.binary
    survey, held_out, drafted = lesson.survey, lesson.held_out, drafts.by_table(lesson.corpus)

    def kept(*names: str) -> int:
        return sum(len(tables[name].photos) for name in names if name in tables)

    train = {
        "triplets": kept("triplets"),
        "captions": kept(*CAPTIONS_OF.values()),
        "translations": kept("translations"),
    }
    if any(section.kind == UNCAPTIONED for section in lesson.corpus.sections):
        train[UNCAPTIONED] = len(lesson.uncaptioned)
    return {
        "train": train | {name: kept(name) for name in (TRANSLATED_CAPTIONS, "texts") if name in tables},
        "held_out": {name: kept(name) for name in held_out.sets},
        "set_aside": held_out.set_aside,
        "caption_words_covered": target.text.coverage,
        "unreadable_photos": sorted(lesson.catalog.unreadable),
        "guessed_columns": survey.guessed_columns,
        "machine_text": dict(survey.machine_rows + Counter({name: len(rows) for name, rows in drafted.items()})),
        "uncaptioned": {
            "with_drafts": len({row.place for row in drafts.rows} & set(lesson.uncaptioned)),
            "dropped": dict(lesson.left_out),
        },
        "dropped_drafts": {role: dict(+reasons) for role, reasons in drafts.dropped.items()},
        "tables": {
            name: {
                "kept": kept(name),
                "dropped": dict(survey.dropped[name] + table.dropped),
                "equal_to_a_held_out_sentence": table.held_out_sentences,
                "unknown_share": {language: text.unknown_share for language, text in binary.get(name, {}).items()},
            }
            for name, table in tables.items()
        },
    }


def describe(summary: Summary) -> str:
    if "other_targets" not in summary:
        return _describe_one_target(summary)
    by_code = {summary["target"]: summary, **summary["other_targets"]}
    return "\n\n".join(f"== {code}\n{_describe_one_target(own)}" for code, own in by_code.items())


def _describe_one_target(summary: Summary) -> str:
    lines = [
        f"{file}: guessed {columns_line(columns)}. If that is wrong, give its section the right line."
        for file, columns in summary.get("guessed_columns", {}).items()
    ]
    for name, table in summary["tables"].items():
        fate = "set aside" if name in summary["set_aside"] else "held out" if name in summary["held_out"] else "kept"
        unknown = f"; unknown words: {_shares(table['unknown_share'])}" if table["kept"] else ""
        label = name if fate == "held out" else name.replace("_", " ")  # a test set's name is typed after --split
        lines.append(f"{label:<20}{table['kept']:>10,} {fate}{unknown}")
        lines += [f"{count:>30,} dropped: {reason}" for reason, count in table["dropped"].items()]
        if marked := summary.get("machine_text", {}).get(name):
            lines.append(f"{marked:>30,} of those read are a machine's, and never serve as references")
        if equal := table["equal_to_a_held_out_sentence"]:
            lines.append(f"{equal:>30,} of those kept equal a validation or test sentence; many would inflate scores")
    lines += _teaching(summary)
    if sizes := summary.get("vocabulary"):
        lines.append(f"{'dictionaries':<20}" + ", ".join(f"{code} {size:,}" for code, size in sizes.items()))
    covered = summary["caption_words_covered"].items()
    return "\n".join(lines + [f"{name} has, of the captions' words: {_shares(shares)}" for name, shares in covered])


def _teaching(summary: Summary) -> list[str]:
    lines, photos, fates = [], summary["train"].get(UNCAPTIONED), summary.get("uncaptioned", {})
    if photos or fates.get("dropped"):
        lines += [f"{'uncaptioned photos':<20}{photos:>10,} kept, of which {fates['with_drafts']:,} got captions"]
        lines += [f"{count:>30,} dropped: {reason}" for reason, count in fates["dropped"].items()]
    by_role = dict(summary.get("dropped_drafts", {}))
    for teacher in summary.get("teachers", []):
        lines += [f"{teacher['role']:<20}{teacher['rows']:>10,} captions, from {teacher['name']}"]
        dropped = by_role.pop(teacher["role"], {})  # the teachers of drafts come before those of files
        lines += [f"{count:>30,} dropped: {reason}" for reason, count in dropped.items()]
    return lines


def _shares(by_language: dict[str, float]) -> str:
    return ", ".join(f"{language} {share:.1%}" for language, share in by_language.items())
