"""llama.cpp through its C interface, so that Python adds only a call to each token."""

import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
import transformers

LONGEST_CONTEXT = 4096


def write_gguf(model: transformers.PreTrainedModel, path: Path) -> None:
    """The model in f32, without a tokenizer."""
    import gguf  # only here, so that the other reports need nothing but PyTorch

    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        values = parameter.detach().float()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp turns neighbouring features, where transformers pairs the halves of a head.
            values = values.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        writer.add_tensor(names.get_name(name, [".weight"]), values.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class LlamaCpp:
    def __init__(self, full: Path, kind: str, threads: int) -> None:
        """Quantizes the file `full` to that `kind`, such as Q4_0, with llama.cpp's own defaults."""
        import llama_cpp

        self.library, self.threads = llama_cpp, threads
        self.quiet = llama_cpp.llama_log_callback(lambda *_: None)
        llama_cpp.llama_log_set(self.quiet, None)
        llama_cpp.llama_backend_init()
        path, how = full.with_stem(kind), llama_cpp.llama_model_quantize_default_params()
        how.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
        if llama_cpp.llama_model_quantize(bytes(full), bytes(path), how) != 0:
            raise RuntimeError(f"llama.cpp could not write {kind}")
        self.size = path.stat().st_size
        self.model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
        self.sampler = llama_cpp.llama_sampler_init_greedy()
        self.batch = llama_cpp.llama_batch_init(LONGEST_CONTEXT, 0, 1)
        self.context: Any = None
        self.lengths: list[int] = []

    def start(self, rows: int, flash_attention: bool) -> None:
        """Forgets all that it has read."""
        settings = self.library.llama_context_default_params()
        settings.n_threads = settings.n_threads_batch = self.threads
        settings.n_ctx = settings.n_batch = LONGEST_CONTEXT
        settings.n_seq_max = rows
        settings.flash_attn_type = int(flash_attention)
        if self.context is not None:
            self.library.llama_free(self.context)
        self.context, self.lengths = self.library.llama_init_from_model(self.model, settings), [0] * rows

    def read(self, rows: list[list[int]], keeps_all_logits: bool = False) -> float:
        """Adds tokens to each row, and returns the milliseconds that the model took."""
        batch = self.batch
        batch.n_tokens = 0
        for row, tokens in enumerate(rows):
            for place, token in enumerate(tokens):
                i = batch.n_tokens
                batch.token[i], batch.pos[i] = token, self.lengths[row] + place
                batch.n_seq_id[i], batch.seq_id[i][0] = 1, row
                batch.logits[i] = keeps_all_logits or place == len(tokens) - 1
                batch.n_tokens += 1
            self.lengths[row] += len(tokens)
        start = time.perf_counter()
        if self.library.llama_decode(self.context, batch) != 0:
            raise RuntimeError("llama.cpp failed")
        return 1e3 * (time.perf_counter() - start)

    def generate(self, rows: list[list[int]], steps: int) -> dict[str, float]:
        times = []
        for _ in range(steps):
            reading = self.read(rows)
            ends = np.cumsum([len(tokens) for tokens in rows]).tolist()
            start = time.perf_counter()
            rows = [[self.library.llama_sampler_sample(self.sampler, self.context, end - 1)] for end in ends]
            times.append(reading + 1e3 * (time.perf_counter() - start))
        return {"prompt_ms": times[0], "token_ms": median(times[1:])}

    def loss(self, window: list[int]) -> float:
        self.start(1, flash_attention=False)
        self.read([window[:-1]], keeps_all_logits=True)
        vocabulary = self.library.llama_vocab_n_tokens(self.library.llama_model_get_vocab(self.model))
        logits = np.ctypeslib.as_array(self.library.llama_get_logits(self.context), (len(window) - 1, vocabulary))
        return float(torch.nn.functional.cross_entropy(torch.from_numpy(logits), torch.tensor(window[1:])))
