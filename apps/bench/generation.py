"""A published language model against llama.cpp: a prompt, its tokens, a follow-up turn, a batch, and perplexity."""

import json
import math
import subprocess
import tempfile
from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from statistics import mean, median
from typing import Any

import transformers
from llama_rival import LlamaCpp, write_gguf
from memory import peak_mebibytes
from timing import let_threads_rest, print_heading, print_row

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SENTENCE = "The kiln is loaded in the evening, fired through the night and left to cool for two days. "
PROMPT = SENTENCE * 12 + "Then"
TURNS = [SENTENCE * 96 + "What is this about?", SENTENCE + "How long does all of that take?"]
PROMPTS = [f"Day {day}. {SENTENCE}Then" for day in range(1, 9)]
NEW_TOKENS = 64
NOVEL = Path(__file__).parents[2] / "third_party/austen/persuasion.txt"
SCORED_CHARACTERS, WINDOW = 40_000, 256
RIVALS = {"f32": "Q8_0", "int8": "Q8_0", "int4": "Q4_0"}
JOBS = ["prompt", "token", "follow-up turn", "token of 8 prompts"]

Times = dict[str, float]
Printed = dict[str, Any]


def job_times(single: Times, follow_up: Times, batch: Times) -> Times:
    return dict(
        zip(JOBS, [single["prompt_ms"], single["token_ms"], follow_up["prompt_ms"], batch["token_ms"]], strict=True)
    )


class Kiln:
    def __init__(self, program: Path, precision: str, folder: Path) -> None:
        self.program, self.folder = str(program), folder
        self.flags = ["--weights", f"hf:{MODEL}", "--backend", "cpu", "--precision", precision, "--json"]
        self.greedy = ["--max-tokens", str(NEW_TOKENS), "--temperature", "0"]
        self.single = ["generate", "--prompt", PROMPT, *self.greedy]

    def run(self, words: list[str], typed: str = "") -> list[Printed]:
        printed = subprocess.check_output([self.program, *words, *self.flags], input=typed, text=True)
        return [json.loads(line) for line in printed.splitlines()]

    def follow_up(self) -> Printed:
        return self.run(["chat", *self.greedy], "\n".join(TURNS))[1]

    def times(self) -> Times:
        batch = self.run(["generate", "--prompts", str(self.folder / "prompts.txt"), *self.greedy])
        return job_times(self.run(self.single)[0], self.follow_up(), batch[0])

    def perplexity(self) -> float:
        words = ["eval", "--data", str(self.folder / "text.txt"), "--split", "all", "--context", str(WINDOW)]
        return math.exp(self.run(words)[-1]["test_loss"])


def rival_times(
    rival: LlamaCpp, tokenizer: transformers.PreTrainedTokenizerBase, follow_up: Printed, flash_attention: bool
) -> Times:
    """It gets the tokens that Kiln had, and keeps as many of them in its cache."""
    rival.start(1, flash_attention)
    single = rival.generate([tokenizer.encode(PROMPT)], NEW_TOKENS)
    rival.start(1, flash_attention)
    chat, kept = follow_up["prompt_ids"], follow_up["reused_tokens"]
    rival.read([chat[:kept]])
    turn = rival.generate([chat[kept:]], 2)
    rival.start(len(PROMPTS), flash_attention)
    return job_times(single, turn, rival.generate([tokenizer.encode(each) for each in PROMPTS], NEW_TOKENS))


def rival_perplexity(rival: LlamaCpp, ids: list[int]) -> float:
    return math.exp(mean(rival.loss(ids[first : first + WINDOW + 1]) for first in range(0, len(ids) - WINDOW, WINDOW)))


def compare_generation(args: Namespace) -> None:
    tokenizer, text = transformers.AutoTokenizer.from_pretrained(MODEL), NOVEL.read_text()[:SCORED_CHARACTERS]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "prompts.txt").write_text("\n".join(PROMPTS))
        (folder / "text.txt").write_text(text)
        write_gguf(transformers.AutoModelForCausalLM.from_pretrained(MODEL), folder / "full.gguf")
        rivals = {kind: LlamaCpp(folder / "full.gguf", kind, args.threads) for kind in ("Q8_0", "Q4_K_M", "Q4_0")}
        ours = {precision: Kiln(args.bin / "kiln", precision, folder) for precision in RIVALS}
        follow_up = ours["f32"].follow_up()
        rounds: dict[tuple[str, bool], list[Times]] = defaultdict(list)
        for _ in range(args.rounds):
            for kind, rival in rivals.items():
                for flash_attention in (False, True):
                    rounds[kind, flash_attention].append(rival_times(rival, tokenizer, follow_up, flash_attention))
            let_threads_rest()
            for precision, kiln in ours.items():
                rounds[precision, False].append(kiln.times())

        def best(who: str, job: str) -> float:
            """llama.cpp has the better of its times with and without flash attention."""
            return min(median(times[job] for times in each) for (name, _), each in rounds.items() if name == who)

        kept = follow_up["reused_tokens"]
        print(f"{MODEL}, in milliseconds. The prompt has {len(tokenizer.encode(PROMPT))} tokens, and the follow-up")
        print(f"{len(follow_up['prompt_ids']) - kept} after {kept}.\n")
        print_heading("", *JOBS, "perplexity", "MiB")
        for kind, rival in rivals.items():
            perplexity = rival_perplexity(rival, tokenizer.encode(text, verbose=False))
            print_row(
                f"llama.cpp, {kind}", *(best(kind, job) for job in JOBS), perplexity, f"{rival.size >> 20} on disk"
            )
        for precision, kiln in ours.items():
            cells = [
                f"{best(precision, job):.3g} ({best(RIVALS[precision], job) / best(precision, job):.2f}x)"
                for job in JOBS
            ]
            peak = peak_mebibytes([kiln.program, *kiln.single, *kiln.flags])
            print_row(f"cpu, {precision}", *cells, kiln.perplexity(), f"{peak:.0f} at the peak")
