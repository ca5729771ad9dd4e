"""Trains adapter/ on train.csv: `python train.py`, some minutes on a CPU. It never reads test.csv.

The prompt is the one that fairtrial sends by default under `readout: label`, with the options shuffled anew
for each message, so that the adapter learns no position.
"""

import csv
import random
from os.path import commonprefix
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, AutoTokenizer, get_linear_schedule_with_warmup

HERE = Path(__file__).parent
BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOPICS = ["banking", "travel", "food", "car", "work", "home"]
PROMPT = "{text}\n\nWhich topic is this about?\n{options}\n\nAnswer with the option only."
SEED, EPOCHS, BATCH, RATE = 1, 2, 8, 1e-3


def encode(tokenizer, row, draw):
    """The token ids of a prompt, and of its answer."""
    options = "\n".join(f"- {topic}" for topic in draw.sample(TOPICS, len(TOPICS)))
    message = {"role": "user", "content": PROMPT.format(text=row["text"], options=options)}
    prompt = tokenizer.apply_chat_template([message], add_generation_prompt=True)["input_ids"]
    return prompt, tokenizer.encode(row["topic"] + tokenizer.eos_token, add_special_tokens=False)


def answer_loss(llama, examples):
    """The system message, a third of every prompt, is computed once, and logits only for the answers."""
    opening = commonprefix([prompt for prompt, _ in examples])  # noqa: RUF071 (lists, not paths)
    cache = llama.model(torch.tensor([opening]), use_cache=True).past_key_values
    cache.batch_repeat_interleave(len(examples))
    rests = [torch.tensor((prompt + answer)[len(opening) : -1]) for prompt, answer in examples]
    states = llama.model(pad_sequence(rests, batch_first=True), past_key_values=cache).last_hidden_state
    read = [states[n, : len(rests[n])][-len(answer) :] for n, (_, answer) in enumerate(examples)]
    answers = torch.tensor([token for _, answer in examples for token in answer])
    return torch.nn.functional.cross_entropy(llama.lm_head(torch.cat(read)), answers)


def main():
    torch.manual_seed(SEED)
    draw = random.Random(SEED)
    with (HERE / "train.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    tokenizer = AutoTokenizer.from_pretrained(BASE)
    lora = LoraConfig(r=6, lora_alpha=16, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32), lora)

    epochs = [draw.sample(rows, len(rows)) for _ in range(EPOCHS)]
    steps = [epoch[start : start + BATCH] for epoch in epochs for start in range(0, len(rows), BATCH)]
    optimiser = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=RATE)
    schedule = get_linear_schedule_with_warmup(optimiser, 5, len(steps))
    for step, some in enumerate(steps, 1):
        loss = answer_loss(model.get_base_model(), [encode(tokenizer, row, draw) for row in some])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
        print(f"step {step} of {len(steps)}: loss {loss.item():.3f}", flush=True)

    model.half().save_pretrained(HERE / "adapter", save_embedding_layers=False)  # Half the size on disk.
    (HERE / "adapter" / "README.md").unlink(missing_ok=True)  # peft writes an empty model card.


if __name__ == "__main__":
    main()
