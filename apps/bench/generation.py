"""A published language model's prompt and tokens, against llama.cpp and the speed of memory."""

import json
import subprocess
import tempfile
import time
from argparse import Namespace
from pathlib import Path
from statistics import median

import transformers
from memory import peak_mebibytes
from timing import let_threads_rest, print_heading, print_row

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "The kiln is loaded in the evening, fired through the night and left to cool for two days. " * 12 + "Then"
NEW_TOKENS = 64
BYTES_PER_WEIGHT = {"f32": 4, "int8": 34 / 32}


def write_gguf(model: transformers.PreTrainedModel, path: Path) -> None:
    """The model at Q8_0, without a tokenizer."""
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
        kind = gguf.GGMLQuantizationType.Q8_0 if values.dim() == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(values.numpy(), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class LlamaCpp:
    """Through its C interface, so that Python adds only a call to each token."""

    def __init__(self, path: Path, threads: int, flash_attention: bool) -> None:
        import llama_cpp

        self.library = llama_cpp
        self.quiet = llama_cpp.llama_log_callback(lambda *_: None)
        llama_cpp.llama_log_set(self.quiet, None)
        llama_cpp.llama_backend_init()
        model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
        settings = llama_cpp.llama_context_default_params()
        settings.n_threads = settings.n_threads_batch = threads
        settings.flash_attn_type = int(flash_attention)
        self.context = llama_cpp.llama_init_from_model(model, settings)
        self.sampler = llama_cpp.llama_sampler_init_greedy()

    def generate(self, prompt: list[int]) -> dict[str, float]:
        library = self.library
        library.llama_memory_clear(library.llama_get_memory(self.context), True)
        tokens, times = prompt, []
        for _ in range(NEW_TOKENS):
            batch = (library.llama_token * len(tokens))(*tokens)
            start = time.perf_counter()
            if library.llama_decode(self.context, library.llama_batch_get_one(batch, len(tokens))) != 0:
                raise RuntimeError("llama.cpp failed")
            tokens = [library.llama_sampler_sample(self.sampler, self.context, -1)]
            times.append(1e3 * (time.perf_counter() - start))
        return {"prompt_ms": times[0], "token_ms": median(times[1:])}


def compare_generation(args: Namespace) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    prompt = transformers.AutoTokenizer.from_pretrained(MODEL).encode(PROMPT)
    command = [str(args.bin / "kiln"), "generate", "--weights", f"hf:{MODEL}", "--prompt", PROMPT, "--json"]
    command += ["--max-tokens", str(NEW_TOKENS), "--temperature", "0", "--backend", "cpu", "--precision"]
    sizes = {precision: round(model.num_parameters() * size) for precision, size in BYTES_PER_WEIGHT.items()}
    results: dict[str, list[dict[str, float]]] = {}
    bandwidths: dict[str, list[float]] = {precision: [] for precision in sizes}
    with tempfile.TemporaryDirectory() as folder:
        write_gguf(model, path := Path(folder) / "model.gguf")
        rivals = {
            "llama.cpp": LlamaCpp(path, args.threads, False),
            "with flash attention": LlamaCpp(path, args.threads, True),
        }
        for _ in range(args.rounds):
            for name, rival in rivals.items():
                results.setdefault(name, []).append(rival.generate(prompt))
            let_threads_rest()
            for precision, size in sizes.items():
                results.setdefault(precision, []).append(json.loads(subprocess.check_output([*command, precision])))
                bandwidths[precision].append(float(subprocess.check_output([args.bin / "bandwidth_bench", str(size)])))

    def times(name: str, key: str) -> list[float]:
        return [result[key] for result in results[name]]

    def against_best_rival(precision: str, key: str) -> str:
        speedup = min(median(times(name, key)) for name in rivals) / median(times(precision, key))
        return f"{median(times(precision, key)):.3g} ({speedup:.2f}x)"

    print(f"{MODEL}: milliseconds for a prompt of {len(prompt)} tokens, and for each of {NEW_TOKENS} new ones.\n")
    print_heading("", "prompt", "token", "weights read, of the bandwidth in GB/s", "peak MiB")
    for name in rivals:
        print_row(name, median(times(name, "prompt_ms")), median(times(name, "token_ms")), "", "")
    for precision, size in sizes.items():
        rate = f"{size / median(times(precision, 'token_ms')) / 1e6:.1f} of {median(bandwidths[precision]):.1f}"
        cells = [against_best_rival(precision, key) for key in ("prompt_ms", "token_ms")]
        print_row(f"cpu, {precision}", *cells, rate, peak_mebibytes([*command, precision]))
