"""Tiny random chat models and adapters, built offline. Only a call imports torch."""

import json
from pathlib import Path

CHATML = (
    "{% for message in messages %}"
    "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SPECIAL = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")
MERGES = (
    *(("Ġ", letter) for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ"),
    ("i", "n"),
    ("in", "g"),
    ("n", "ing"),
    ("t", "h"),
    ("th", "e"),
    ("Ġ", "the"),
    ("e", "r"),
    ("o", "n"),
    ("Ċ", "Ċ"),
)
"""Enough for " A" to differ from "A", and for one token to span `morn` and `ing`."""


def tiny_tokenizer(template=CHATML, special=(), adds_start=False):
    """A byte-level BPE. With `adds_start`, it puts `<|endoftext|>` before a text as Llama's does."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    names = [*SPECIAL, *special, *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, MERGES)]
    backend = Tokenizer(models.BPE({name: n for n, name in enumerate(names)}, list(MERGES)))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens([*SPECIAL, *special])
    if adds_start:
        backend.post_processor = processors.TemplateProcessing(
            single=f"{SPECIAL[0]} $A", special_tokens=[(SPECIAL[0], 0)]
        )
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token=SPECIAL[0],
        eos_token=SPECIAL[2] if template else SPECIAL[0],
        pad_token=SPECIAL[0],
        chat_template=template,
    )


def tiny_model(folder, seed=0, *, window=4096, template=CHATML, special=(), adds_start=False, **config):
    """Saves a two-layer Llama with its tokenizer. `template=None` makes it a base model."""
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    tokenizer = tiny_tokenizer(template, special, adds_start)
    shape = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": window,
        # Ten times the usual spread, so that a reading depends plainly on its prompt.
        "initializer_range": 0.2,
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
    }
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        LlamaForCausalLM(LlamaConfig(**shape | config)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Path(folder)


def tiny_adapter(model_folder, folder, seed=0):
    """Saves a rank-4 LoRA on the query and value projections, with no zero matrix."""
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    lora = LoraConfig(
        r=4, lora_alpha=8, target_modules=["q_proj", "v_proj"], init_lora_weights=False, task_type="CAUSAL_LM"
    )
    with torch.random.fork_rng():
        base = AutoModelForCausalLM.from_pretrained(model_folder)
        torch.manual_seed(seed)
        get_peft_model(base, lora).save_pretrained(folder, save_embedding_layers=False)
    folder = Path(folder)
    (folder / "README.md").unlink(missing_ok=True)
    config = json.loads((folder / "adapter_config.json").read_text())
    config |= {"base_model_name_or_path": Path(model_folder).name, "target_modules": ["q_proj", "v_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps(config, indent=2))
    return folder
