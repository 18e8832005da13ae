"""The agent: google/flan-t5-base on one core. It reads the start of a skill, and then the case."""

from collections.abc import Sequence
from functools import cache

NAME, LONGEST_SKILL = "google/flan-t5-base", 800
_BATCH, _MOST_TOKENS = 16, 20


@cache
def _loaded():
    import torch
    import transformers

    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # A processor without bfloat16 imitates it, which takes six times as long as float32.
    dtype = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(NAME, dtype=dtype)
    return transformers.AutoTokenizer.from_pretrained(NAME), model.eval().requires_grad_(False)


def prompt(skill: str, text: str) -> str:
    return f"{skill.strip()[:LONGEST_SKILL]}\n{text}"


def replies(prompts: Sequence[str], labels: Sequence[str]) -> list[dict[str, float]]:
    """Each prompt's possible replies, with their probabilities.

    With `labels`, the model's first token chooses among them. Without, it writes freely at
    temperature 0, so there is one reply.
    """
    known = _known(tuple(labels))
    new = sorted({*prompts} - known.keys(), key=lambda text: (len(text), text))
    for at in range(0, len(new), _BATCH):
        batch = new[at : at + _BATCH]
        known.update(zip(batch, _chosen(batch, labels) if labels else _written(batch), strict=True))
    return [known[text] for text in prompts]


@cache
def _known(labels: tuple[str, ...]) -> dict[str, dict[str, float]]:
    return {}


def _chosen(prompts: list[str], labels: Sequence[str]) -> list[dict[str, float]]:
    tokenizer, model = _loaded()
    batch = tokenizer(prompts, return_tensors="pt", padding=True)
    logits = model(**batch, decoder_input_ids=batch.input_ids[:, :1] * 0).logits
    rows = logits[:, 0, [tokenizer.encode(label)[0] for label in labels]].float().softmax(1)
    return [dict(zip(labels, row, strict=True)) for row in rows.tolist()]


def _written(prompts: list[str]) -> list[dict[str, float]]:
    tokenizer, model = _loaded()
    batch = tokenizer(prompts, return_tensors="pt", padding=True)
    tokens = model.generate(**batch, max_new_tokens=_MOST_TOKENS)
    return [{text: 1.0} for text in tokenizer.batch_decode(tokens, skip_special_tokens=True)]
