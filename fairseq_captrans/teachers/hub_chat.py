"""Hugging Face models that write text in this process: about a photo, or in a conversation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.hardware import best_device, keep_freed_memory, resolve_precision
from fairseq_captrans.support.parallel import chunks
from fairseq_captrans.support.quiet import quiet_transformers
from fairseq_captrans.teachers.chat import TEMPERATURE_OF_A_RETRY, Question
from fairseq_captrans.teachers.hub_files import HubFiles
from fairseq_captrans.teachers.int8_eyes import speed_up_eyes
from fairseq_captrans.teachers.protocols import Credit, Draft
from fairseq_captrans.teachers.replies import CUT_OFF, has_second_sentence, has_whole_line

QUESTIONS_A_BATCH = 16
TOKENS_OF_A_CAPTION, TOKENS_OF_A_TRANSLATION = 48, 192
# Models that have no chat template, and yet must be told to caption.
_TASK_PROMPTS = {"florence2": "<CAPTION>", "paligemma": "<image>caption en"}
# A caption that begins with one of these goes on as "In this image we can see".
_TALK_ABOUT_THE_PHOTO = ("In", "This", "The", "Here", "There", "I", "We")


class _HubModel:
    is_remote = False
    _auto_class: str

    def __init__(self, files: HubFiles) -> None:
        self._files = files

    @property
    def identity(self) -> str:
        return self._files.identity

    @property
    def credit(self) -> Credit:
        return self._files.credit

    def reply(self, questions: Sequence[Question], attempt: int) -> list[Draft]:
        with quiet_transformers(), torch.no_grad(), torch.random.fork_rng():
            torch.manual_seed(attempt)
            return [draft for some in chunks(questions, QUESTIONS_A_BATCH) for draft in self._reply(some, attempt)]

    def _reply(self, questions: list[Question], attempt: int) -> list[Draft]:
        raise NotImplementedError

    @cached_property
    def _model(self) -> Any:
        keep_freed_memory()
        device = best_device()
        dtype = torch.bfloat16 if resolve_precision(device) == "bf16" else torch.float32
        model, report = self._files.load(self._auto_class, dtype=dtype, output_loading_info=True)
        if missing := sorted(report["missing_keys"]):  # transformers would leave them random
            raise UserError(f"{self._files.name} lacks the weights {missing[0]}", "Give a model that writes text.")
        speed_up_eyes(model.to(device).eval(), self.identity)
        return model

    @cached_property
    def _tokenizer(self) -> Any:
        return _padding_left(self._files.load("AutoTokenizer"))

    def _generate(
        self, inputs: Any, limit: int, attempt: int, is_enough: Callable[[str], bool], **options: Any
    ) -> list[Draft]:
        model = self._model
        watch = _Watch(self._tokenizer, model.generation_config.eos_token_id, is_enough)
        model.generate(
            **{name: _for_model(value, model) for name, value in inputs.items()},
            **({"temperature": TEMPERATURE_OF_A_RETRY} if attempt else {}),
            **options,
            do_sample=attempt > 0,
            num_beams=1,
            max_new_tokens=limit * (attempt + 1),
            logits_processor=[watch.see_logits],
            stopping_criteria=[watch.see_tokens],
        )
        return watch.drafts()


class HubVisionModel(_HubModel):
    """Writes until its first sentence is over. One without a chat template is not shown the question."""

    _auto_class = "AutoModelForImageTextToText"

    def __init__(self, files: HubFiles, *, in_english: bool, needs_chat: bool) -> None:
        super().__init__(files)
        self._in_english, self._needs_chat = in_english, needs_chat

    @staticmethod
    def can_load(files: HubFiles) -> bool:
        from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

        return files.config.model_type in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

    def _reply(self, questions: list[Question], attempt: int) -> list[Draft]:
        processor, pictures = self._processor, [question.picture for question in questions]
        options = {}
        if getattr(processor, "chat_template", None):
            chats = [asked.messages([{"type": "image"}, {"type": "text", "text": asked.text}]) for asked in questions]
            prompts = processor.apply_chat_template(chats, add_generation_prompt=True, enable_thinking=False)
            inputs = processor(
                text=prompts,
                images=[[picture] for picture in pictures],
                padding=True,
                add_special_tokens=not prompts[0].startswith(self._tokenizer.bos_token or "\0"),
                return_tensors="pt",
            )
            options = {"begin_suppress_tokens": self._openings} if self._in_english else {}
        elif self._needs_chat:
            remedy = "Choose a model with a chat template, or describe the photos in the pivot language."
            raise UserError(f"{self._files.name} takes no instructions, and cannot be shown examples", remedy)
        elif prompt := _TASK_PROMPTS.get(self._files.config.model_type):
            inputs = processor(text=[prompt] * len(pictures), images=pictures, return_tensors="pt")
        else:
            inputs = processor(images=pictures, return_tensors="pt")
        limit = TOKENS_OF_A_CAPTION * (1 if self._in_english else 4)  # other languages are spelt in smaller pieces
        return self._generate(inputs, limit, attempt, has_second_sentence, **options)

    @cached_property
    def _processor(self) -> Any:
        if self._files.config.model_type == "vision-encoder-decoder":  # for these, AutoProcessor may give the tokenizer
            return self._files.load("AutoImageProcessor")
        processor = self._files.load("AutoProcessor")
        _padding_left(processor.tokenizer)
        pixels = processor.image_processor
        if getattr(pixels, "do_image_splitting", False):  # a caption needs one tile; SmolVLM would look at up to 17
            pixels.do_image_splitting = False
            pixels.size = getattr(pixels, "max_image_size", pixels.size)
        return processor

    @cached_property
    def _openings(self) -> list[int]:
        spellings = [space + word for word in _TALK_ABOUT_THE_PHOTO for space in ("", " ")]
        return [ids[0] for ids in self._tokenizer(spellings, add_special_tokens=False)["input_ids"] if len(ids) == 1]


class HubTextModel(_HubModel):
    """Writes until its first line is over."""

    _auto_class = "AutoModelForCausalLM"

    def __init__(self, files: HubFiles) -> None:
        super().__init__(files)
        if not self._tokenizer.chat_template:
            remedy = "Give a translation model, or a chat model: its name often ends in -Instruct or -it."
            raise UserError(f"{files.name} neither translates nor has a chat template", remedy)

    def _reply(self, questions: list[Question], attempt: int) -> list[Draft]:
        inputs = self._tokenizer.apply_chat_template(
            [question.messages(question.text) for question in questions],
            add_generation_prompt=True,
            enable_thinking=False,
            padding=True,
            return_tensors="pt",
            return_dict=True,
        )
        return self._generate(inputs, TOKENS_OF_A_TRANSLATION, attempt, has_whole_line)


class _Watch:
    """Follows `generate` step by step, since what that returns differs from model to model, prompt or no prompt."""

    def __init__(self, tokenizer: Any, ends: int | list[int] | None, is_enough: Callable[[str], bool]) -> None:
        self._tokenizer, self._is_enough = tokenizer, is_enough
        self._ends = {*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id, tokenizer.sep_token_id}
        self._written: dict[int, list[tuple[int, float]]] = {}
        self._finished: set[int] = set()

    def see_logits(self, _: Tensor, logits: Tensor) -> Tensor:
        self._log_probabilities = logits.log_softmax(dim=-1)
        return logits

    def see_tokens(self, tokens: Tensor, *_: Any, **__: Any) -> Tensor:
        """Which rows are finished."""
        for row, token in enumerate(tokens[:, -1].tolist()):
            if row not in self._finished:
                self._written.setdefault(row, []).append((token, self._log_probabilities[row, token].item()))
                if token in self._ends or self._is_enough(self._text(row)):
                    self._finished.add(row)
        return torch.tensor([row in self._finished for row in self._written], device=tokens.device)

    def drafts(self) -> list[Draft]:
        return [
            Draft(self._text(row), sum(score for _, score in written) / len(written))
            if row in self._finished
            else Draft("", fault=CUT_OFF)
            for row, written in self._written.items()
        ]

    def _text(self, row: int) -> str:
        tokens = [token for token, _ in self._written[row] if token not in self._ends]
        return self._tokenizer.decode(tokens, skip_special_tokens=True)


def _padding_left(tokenizer: Any) -> Any:
    tokenizer.padding_side = "left"
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer


def _for_model(value: Any, model: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return value.to(model.device, model.dtype if value.is_floating_point() else value.dtype)
