"""Writes gpt2_adapter/: a LoRA adapter of peft's for the tiny GPT-2, and the logits that peft computes with it."""

from pathlib import Path

import peft
import torch
import transformers
from safetensors.torch import load_file, save_file

HERE = Path(__file__).parent

torch.manual_seed(0)
config = peft.LoraConfig(
    r=2,
    lora_alpha=3,
    use_rslora=True,
    rank_pattern={"c_fc": 3},
    target_modules=["c_proj", "c_fc"],
    fan_in_fan_out=True,
    init_lora_weights=False,
)
base = transformers.AutoModelForCausalLM.from_pretrained(HERE / "gpt2")
model = peft.get_peft_model(base, config).eval()
model.peft_config["default"].base_model_name_or_path = "gpt2"
model.save_pretrained(str(folder := HERE / "gpt2_adapter"), save_embedding_layers=False)
(folder / "README.md").unlink()
logits = model(load_file(HERE / "gpt2/reference.safetensors")["input"]).logits
save_file({"logits": logits.detach()}, folder / "reference.safetensors")
