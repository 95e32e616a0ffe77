"""Whole jobs by the wall clock, against what a user would pick instead. Each side loads, tokenizes and saves."""

import csv
import json
import random
import re
import subprocess
import sys
import tempfile
import time
import wave
from argparse import Namespace
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import ctranslate2
import numpy as np
import onnxruntime
import peft
import torch
import transformers
from generation import MODEL as DECODER
from generation import NOVEL
from huggingface_hub import hf_hub_download
from timing import let_threads_rest, print_heading, print_row
from tokenizers import Tokenizer

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ONNX_ENCODER, INT8_FILE = "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"
WHISPER = "openai/whisper-tiny"
LORA_STEPS, LORA_BATCH, LORA_CONTEXT = 5, 4, 128


@dataclass
class Job:
    name: str
    flags: list[object]
    rival_name: str
    rival: Callable[[Path], None]
    writes_a_file: bool = True


def sentences(count: int) -> list[str]:
    return random.Random(0).sample(re.split(r"(?<=[.!?]) ", " ".join(NOVEL.read_text().split())), count)


def embedding(name: str, flags: list[object], onnx_file: str, batch_size: int, folder: Path, threads: int) -> Job:
    texts, path = sentences(800), folder / "texts.jsonl"
    path.write_text("".join(json.dumps({"text": each}) + "\n" for each in texts))
    model_file, tokenizer_file = hf_hub_download(ONNX_ENCODER, onnx_file), hf_hub_download(ENCODER, "tokenizer.json")

    def rival(out: Path) -> None:
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(model_file, settings)
        tokenizer = Tokenizer.from_file(tokenizer_file)
        tokenizer.enable_truncation(256)
        tokenizer.no_padding()
        by_length, vectors = sorted((each.ids for each in tokenizer.encode_batch(texts)), key=len), []
        for first in range(0, len(texts), batch_size):
            batch = by_length[first : first + batch_size]
            ids = np.stack([np.pad(each, (0, len(batch[-1]) - len(each))) for each in batch])
            mask = np.sign(ids)
            hidden = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})
            vectors.append(np.einsum("ntw,nt->nw", hidden[0], mask / mask.sum(1, keepdims=True)))
        np.save(out / "vectors.npy", np.concatenate(vectors))

    return Job(name, ["embed", path, *flags], "ONNX Runtime", rival)


def train(model: torch.nn.Module, batches: Iterable[dict[str, Any]]) -> None:
    adam = torch.optim.Adam([weight for weight in model.parameters() if weight.requires_grad], fused=True)
    model.train()
    for batch in batches:
        model(**batch).loss.backward()
        adam.step()
        adam.zero_grad()


def fine_tuning(folder: Path) -> Job:
    """Only the time matters, so the class is whether a sentence has a comma."""
    texts = [each[:200] for each in sentences(648)]
    labels = [int("," in each) for each in texts]
    for split, part in (("train", slice(640)), ("test", slice(640, None))):
        with open(folder / f"{split}.csv", "w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *zip(texts[part], labels[part], strict=True)])

    def rival(out: Path) -> None:
        tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(ENCODER)
        parts = [slice(first, first + 32) for first in range(0, 640, 32)]
        train(
            model,
            (
                {**tokenizer(texts[part], padding=True, return_tensors="pt"), "labels": torch.tensor(labels[part])}
                for part in parts
            ),
        )
        model.save_pretrained(out)

    flags: list[object] = ["train", "--init", f"hf:{ENCODER}", "--data", folder, "--epochs", 1, "--no-shuffle"]
    return Job("fine-tune MiniLM on 640 texts", flags, "transformers", rival)


def lora(folder: Path) -> Job:
    text, path = NOVEL.read_text()[:16_000], folder / "novel.txt"
    path.write_text(text)

    def rival(out: Path) -> None:
        ids = transformers.AutoTokenizer.from_pretrained(DECODER)(text, return_tensors="pt").input_ids[0]
        windows = ids.unfold(0, LORA_CONTEXT, LORA_CONTEXT)
        base = transformers.AutoModelForCausalLM.from_pretrained(DECODER, dtype=torch.float32)
        model = peft.get_peft_model(base, peft.LoraConfig(r=8, target_modules="all-linear"))
        train(model, ({"input_ids": batch, "labels": batch} for batch in windows.split(LORA_BATCH)[:LORA_STEPS]))
        with torch.no_grad():
            model.eval()(input_ids=(test := windows[-(len(windows) // 10) :]), labels=test)
        model.merge_and_unload().save_pretrained(out)

    flags: list[object] = ["train", "--init", f"hf:{DECODER}", "--data", path, "--lora", 8, "--steps", LORA_STEPS]
    return Job(
        "LoRA on SmolLM2, 5 steps", [*flags, "--batch-size", LORA_BATCH, "--context", LORA_CONTEXT], "peft", rival
    )


def spoken_sentences(folder: Path) -> list[Path]:
    """Flite reads them at 16 kHz, each within one of Whisper's windows."""
    paths = []
    for number, text in enumerate([each for each in sentences(200) if 150 < len(each) < 300][:6]):
        paths.append(folder / f"{number}.wav")
        subprocess.run(
            [Path(sys.executable).with_name("flite"), "-voice", "slt", "-t", text, "-o", paths[-1]], check=True
        )
    return paths


def transcription(name: str, precision: str, sounds: list[Path], folder: Path, threads: int) -> Job:
    converted = ctranslate2.converters.TransformersConverter(WHISPER).convert(str(folder / f"whisper_{precision}"))
    spectrogram_of = transformers.WhisperFeatureExtractor()
    prompt = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]

    def rival(_: Path) -> None:
        dtype = "float32" if precision == "f32" else precision
        whisper = ctranslate2.models.Whisper(converted, compute_type=dtype, intra_threads=threads)
        for path in sounds:
            with wave.open(str(path)) as sound:
                samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16) / 32768
            mels = spectrogram_of(samples, sampling_rate=16_000, return_tensors="np").input_features.copy()
            whisper.generate(ctranslate2.StorageView.from_array(mels), [prompt], beam_size=1)

    flags: list[object] = ["transcribe", "--weights", f"hf:{WHISPER}", "--language", "en", "--precision", precision]
    return Job(name, [*flags, *sounds], "CTranslate2", rival, writes_a_file=False)


def seconds_of_both(job: Job, program: Path) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        job.rival(Path(out))
        theirs = time.perf_counter() - start
        let_threads_rest()
        flags = [*job.flags, "--out", f"{out}/result"] if job.writes_a_file else job.flags
        start = time.perf_counter()
        subprocess.run([program, *map(str, flags)], check=True, capture_output=True)
        return theirs, time.perf_counter() - start


def compare_jobs(args: Namespace) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        own: list[object] = ["--weights", f"hf:{ENCODER}"]
        exported: list[object] = ["--weights", f"hf:{ONNX_ENCODER}/{INT8_FILE}", "--batch-size", 1]
        sounds = spoken_sentences(folder)
        jobs = [
            embedding("embed 800 texts with MiniLM", own, "onnx/model.onnx", 8, folder, args.threads),
            embedding("the same in int8", [*own, "--precision", "int8"], INT8_FILE, 8, folder, args.threads),
            embedding("its int8 ONNX file, one text at a time", exported, INT8_FILE, 1, folder, args.threads),
            fine_tuning(folder),
            lora(folder),
            transcription("transcribe 6 sentences with Whisper tiny", "f32", sounds, folder, args.threads),
            transcription("the same in int8", "int8", sounds, folder, args.threads),
        ]
        print_heading("seconds", "rival", "its time", "Kiln")
        for job in jobs:
            # The first round downloads, and fills the file cache.
            rounds = [seconds_of_both(job, args.bin / "kiln") for _ in range(args.rounds + 1)][1:]
            theirs, ours = (median(times) for times in zip(*rounds, strict=True))
            print_row(job.name, job.rival_name, theirs, f"{ours:.3g} ({theirs / ours:.2f}x)")
