"""Writes the tiny models beside this file, and what transformers and torchvision compute with them."""

import math
from pathlib import Path

import torch
import torchvision
import transformers as tf
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

HERE = Path(__file__).parent
SIZES = {"hidden_size": 12, "intermediate_size": 10, "num_hidden_layers": 2, "num_attention_heads": 2}
TOKENS = {"vocab_size": 70, "bos_token_id": 0, "eos_token_id": 0}
ROPE = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 4.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
ROPE["original_max_position_embeddings"] = 16
LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.,"


def byte_level() -> Tokenizer:
    special, merges = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"], [("t", "h"), ("th", "e"), ("Ġ", "the")]
    tokens = [*special, *LETTERS, "Ġ", "Ċ", *(a + b for a, b in merges)]
    made = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, merges))
    made.pre_tokenizer, made.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    made.add_special_tokens(special)
    return made


def word_piece() -> Tokenizer:
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *LETTERS[:26], *("##" + c for c in LETTERS[:26]), "good", "bad"]
    made = Tokenizer(models.WordPiece({token: i for i, token in enumerate(tokens)}, unk_token="[UNK]"))
    made.normalizer, made.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    made.post_processor, made.decoder = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2)), decoders.WordPiece()
    return made


def write_transformer(name: str, model: tf.PreTrainedModel, tokenizer: Tokenizer | None) -> None:
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += torch.randn_like(parameter) * 0.3
    model.eval().save_pretrained(HERE / name)
    (HERE / name / "generation_config.json").unlink(missing_ok=True)
    x = torch.randint(3, 58, (2, 24)) if tokenizer else torch.randn(2, 3, 8, 8)
    reference = {"input": x, "logits": model(x).logits.detach()}
    if tokenizer:
        tokenizer.save(str(HERE / name / "tokenizer.json"), pretty=False)
    if model.can_generate():
        prompt = torch.tensor([tokenizer.encode("In the kiln").ids])
        reference["greedy"] = model.generate(prompt, max_new_tokens=12, do_sample=False)[0, prompt.shape[1] :]
        penalized = model.generate(prompt, max_new_tokens=12, do_sample=False, repetition_penalty=1.5)
        reference["penalized"] = penalized[0, prompt.shape[1] :]
        loss = torch.nn.functional.cross_entropy(model(x[:, :-1]).logits.flatten(0, 1), x[:, 1:].flatten())
        (gradient,) = torch.autograd.grad(loss, model.get_input_embeddings().weight)
        reference |= {"loss": loss.detach(), "embedding.grad": gradient}
    save_file({key: value.contiguous() for key, value in reference.items()}, HERE / name / "reference.safetensors")


def patterned(name: str, shape: tuple[int, ...]) -> torch.Tensor:
    """Weights that the tests compute too, since real ones would take 100 MB."""
    i = torch.arange(math.prod(shape)) + len(name)
    uniform = (i * i % 65521 * 40503 % 65536 / 65536 - 0.5).reshape(shape)
    if len(shape) > 1:
        return uniform * math.sqrt(12 / math.prod(shape[1:]))
    return uniform / 4 + name.endswith(("weight", "running_var"))


def conv_net_logits(model: torch.nn.Module) -> torch.Tensor:
    state = {name: patterned(name, x.shape) if x.dim() else x for name, x in model.state_dict().items()}
    model.load_state_dict(state)
    return model.eval()(patterned("input", (2, 3, 40, 40)) * 40).detach()


torch.manual_seed(0)
no_dropout = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
gpt2 = tf.GPT2Config(**TOKENS, **no_dropout, n_positions=32, n_embd=12, n_layer=2, n_head=3, n_inner=10)
write_transformer("gpt2", tf.GPT2LMHeadModel(gpt2), byte_level())
llama = tf.LlamaConfig(**SIZES, **TOKENS, num_key_value_heads=1, max_position_embeddings=64, rope_parameters=ROPE)
write_transformer("llama", tf.LlamaForCausalLM(llama), byte_level())
qwen2 = tf.Qwen2Config(**SIZES, **TOKENS, num_key_value_heads=2, tie_word_embeddings=True)
write_transformer("qwen2", tf.Qwen2ForCausalLM(qwen2), byte_level())
bert = tf.BertConfig(**SIZES, vocab_size=58, max_position_embeddings=32, id2label={0: "low", 1: "mid", 2: "high"})
write_transformer("bert", tf.BertForSequenceClassification(bert), word_piece())
vit = tf.ViTConfig(**SIZES, image_size=8, patch_size=4, id2label={0: "cup", 1: "vase"})
write_transformer("vit", tf.ViTForImageClassification(vit), None)
logits = {
    name: conv_net_logits(torchvision.models.get_model(name, num_classes=5)) for name in ("resnet50", "mobilenet_v2")
}
save_file(logits, HERE / "conv_nets.safetensors")
