"""A small local language model that answers from the skill's text, by greedy decoding."""

from functools import cache
from pathlib import Path

from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

NAME = "google/flan-t5-base"
tokenizer = AutoTokenizer.from_pretrained(NAME)
model = AutoModelForSeq2SeqLM.from_pretrained(NAME)


def answer(request):
    skill = Path(request["skill_dir"], "SKILL.md").read_text(encoding="utf-8").split("---", 2)[2]
    return reply_to(f"{skill}\nQuestion: {request['input']}\nAnswer:")


@cache  # greedy decoding gives the same reply each time, and a repeat still counts as a call
def reply_to(text):
    prompt = tokenizer(text, return_tensors="pt")
    [reply] = model.generate(**prompt, max_new_tokens=12)
    return {
        "output": tokenizer.decode(reply, skip_special_tokens=True),
        "tokens": prompt["input_ids"].numel() + len(reply),
        "model": NAME,
    }
