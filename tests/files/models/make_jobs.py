"""Writes a tiny model for each further architecture and job, and what transformers makes with it."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as tf
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

HERE = Path(__file__).parent
LETTERS = "abcdefghijklmnopqrstuvwxyz"
SIZES = {"hidden_size": 8, "intermediate_size": 6, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 60}
STACKS = {"d_model": 8, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 6, "decoder_ffn_dim": 10}
STACKS |= {"encoder_attention_heads": 2, "decoder_attention_heads": 4}
TEXT = "the kiln at etruria was fired by Zoë, twice"


def character_map(replacements: dict[str, str]) -> bytes:
    """SentencePiece's table, with a block of 256 units for the children of each node of the trie."""
    units, blocks, texts = [0] * 512, {b"": 256}, b""
    units[0] = 256 << 10
    for key, replacement in replacements.items():
        path = key.encode()
        for end in range(1, len(path) + 1):
            place = blocks[path[: end - 1]] ^ path[end - 1]
            if path[:end] not in blocks:
                blocks[path[:end]] = len(units)
                units[place] = (place ^ len(units)) << 10 | path[end - 1]
                units += [0] * 256
        units[place] |= 0x100
        units[blocks[path]] = 1 << 31 | len(texts)
        texts += replacement.encode() + b"\0"
    return struct.pack(f"<I{len(units)}I", 4 * len(units), *units) + texts


def unigram() -> Tokenizer:
    pieces = ["▁", *LETTERS, "▁the", "▁k", "iln", "kiln", "▁a", "at", "ir", "ed", "fir", "ë", ","]
    scores = [(piece, -2.0 - (7 * i) % 5 / 3) for i, piece in enumerate(pieces)]
    made = Tokenizer(models.Unigram([("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), *scores], unk_id=2))
    made.normalizer = normalizers.Precompiled(character_map({"Z": "z", "½": "a b"}))
    made.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    made.decoder = decoders.Metaspace()
    made.post_processor = processors.TemplateProcessing("$A </s>", "$A </s> $B </s>", [("</s>", 1)])
    made.add_special_tokens(["<pad>", "</s>", "<unk>"])
    return made


def write_vocabulary(name: str) -> None:
    """Only a vocab.txt, as older BERTs have."""
    tokens = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *LETTERS, *("##" + c for c in LETTERS), "the", "kiln", ","]
    (HERE / name / "vocab.txt").write_text("".join(token + "\n" for token in tokens))
    (HERE / name / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}\n')


def write_merges(name: str) -> None:
    """Only a vocab.json with its merges.txt."""
    merges = [("t", "h"), ("th", "e"), ("Ġ", "k")]
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *LETTERS, *"ĠZ,Ã«", *(a + b for a, b in merges)]
    (HERE / name / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}) + "\n")
    (HERE / name / "merges.txt").write_text("#version: 0.2\n" + "".join(f"{a} {b}\n" for a, b in merges))


def saved(name: str, head: type, **settings: object) -> tf.PreTrainedModel:
    model = head.from_config(tf.AutoConfig.for_model(name, **settings)).eval()
    # With large embeddings, a tied decoder would only repeat its last token.
    for key, parameter in model.named_parameters():
        is_embedding = key.endswith(("shared.weight", "embed_tokens.weight"))
        if is_embedding:
            parameter.normal_(0, 0.3)
        else:
            parameter += torch.randn_like(parameter) * (0.7 if parameter.dim() > 1 else 0.1)
    model.save_pretrained(HERE / name)
    return model


def write_reference(name: str, tensors: dict[str, torch.Tensor], **facts: object) -> None:
    save_file({key: value.contiguous() for key, value in tensors.items()}, HERE / name / "reference.safetensors")
    if facts:
        (HERE / name / "reference.json").write_text(json.dumps(facts) + "\n")


def for_ids(model: tf.PreTrainedModel, length: int = 24) -> dict[str, torch.Tensor]:
    ids = torch.randint(5, 36, (2, length))
    more = {"decoder_input_ids": model._shift_right(ids)} if model.config.model_type == "t5" else {}
    output = model(ids, **more)
    return {"input": ids, "logits": torch.stack(output[:2], 2) if "start_logits" in output else output.logits}


def tokens_of(name: str) -> dict[str, Any]:
    encoded = tf.AutoTokenizer.from_pretrained(HERE / name)(TEXT, "a kiln ½ 火", return_offsets_mapping=True)
    return {"ids": encoded.input_ids, "offsets": encoded.offset_mapping}


def generated(model: tf.PreTrainedModel, ids: list[int]) -> dict[str, list[int]]:
    skipped = 1 if model.config.is_encoder_decoder else len(ids)
    searches = {"greedy": {"num_beams": 1}, "usual": {}, "beams": {"num_beams": 3}}
    searches["short"] = {"num_beams": 4, "length_penalty": -0.5, "early_stopping": "never"}
    prompt = torch.tensor([ids])
    return {
        key: model.generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=14, **how)[
            0, skipped:
        ].tolist()
        for key, how in searches.items()
    }


def write_encoders() -> None:
    sizes = SIZES | {"max_position_embeddings": 48, "pad_token_id": 1}
    model = saved("distilbert", tf.AutoModelForQuestionAnswering, **sizes, hidden_dim=6)
    write_vocabulary("distilbert")
    write_reference("distilbert", for_ids(model), **tokens_of("distilbert"))

    model = saved("roberta", tf.AutoModelForMaskedLM, **sizes)
    write_merges("roberta")
    fillings = tf.pipeline("fill-mask", str(HERE / "roberta"), top_k=3)("the <mask> is hot")
    write_reference(
        "roberta", for_ids(model), **tokens_of("roberta"), fillings=[[f["token"], f["score"]] for f in fillings]
    )

    labels = dict(enumerate(["O", "B-POT", "I-POT", "I-KILN"]))
    model = saved("mpnet", tf.AutoModelForTokenClassification, **sizes, id2label=labels)
    write_vocabulary("mpnet")
    found = tf.pipeline("token-classification", str(HERE / "mpnet"), aggregation_strategy="first")(TEXT)
    entities = [[each["entity_group"], TEXT[each["start"] : each["end"]], float(each["score"])] for each in found]
    write_reference("mpnet", for_ids(model, 44), entities=entities)

    tokens = {"bos_token_id": 2, "cls_token_id": 2, "eos_token_id": 3, "sep_token_id": 3}
    settings = {"local_attention": 6, "classifier_pooling": "mean", "num_labels": 1}
    model = saved("modernbert", tf.AutoModelForSequenceClassification, **sizes, **tokens, **settings)
    tf.AutoTokenizer.from_pretrained(HERE / "mpnet").backend_tokenizer.save(
        str(HERE / "modernbert/tokenizer.json"), False
    )
    write_reference("modernbert", for_ids(model))


def write_generators() -> None:
    decoder = SIZES | {"num_key_value_heads": 1, "bos_token_id": 0, "eos_token_id": 1}
    t5 = {"d_model": 8, "d_kv": 3, "d_ff": 6, "num_layers": 2, "num_heads": 2, "vocab_size": 60}
    t5 |= {"feed_forward_proj": "gated-gelu", "decoder_start_token_id": 0, "relative_attention_max_distance": 20}
    for name, head, settings in (
        ("qwen3", tf.AutoModelForCausalLM, decoder | {"head_dim": 6}),
        ("mistral", tf.AutoModelForCausalLM, decoder | {"sliding_window": 5}),
        ("t5", tf.AutoModelForSeq2SeqLM, t5),
    ):
        model = saved(name, head, **settings)
        words = unigram()
        if name != "t5":
            words.normalizer = None
        words.save(str(HERE / name / "tokenizer.json"), pretty=False)
        facts = tokens_of(name) if name == "t5" else {}
        write_reference(name, for_ids(model), **facts, **generated(model, words.encode(TEXT).ids))

    model = saved("bart", tf.AutoModelForSeq2SeqLM, **STACKS, vocab_size=60, max_position_embeddings=48)
    usual = {
        "num_beams": 2,
        "forced_bos_token_id": 0,
        "min_length": 6,
        "no_repeat_ngram_size": 2,
        "early_stopping": True,
    }
    model.generation_config.update(**usual, _from_model_config=False)
    model.save_pretrained(HERE / "bart")
    write_merges("bart")
    write_reference(
        "bart", for_ids(model), **generated(model, tf.AutoTokenizer.from_pretrained(HERE / "bart")(TEXT).input_ids)
    )


def write_backbones() -> None:
    dinov2 = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 12, "patch_size": 4}
    resnet = {"embedding_size": 4, "hidden_sizes": [4, 8], "depths": [1, 2], "downsample_in_bottleneck": True}
    for name, settings in (("dinov2", dinov2 | {"use_swiglu_ffn": True}), ("resnet", resnet)):
        model, x = saved(name, tf.AutoModelForImageClassification, **settings), torch.randn(2, 3, 16, 20)
        write_reference(
            name, {"input": x, "logits": model(x).logits, "vectors": model.base_model(x).pooler_output.flatten(1)}
        )


def write_whisper() -> None:
    """It hears one second at a time."""
    steering = ["endoftext", "startoftranscript", "en", "de", "translate", "transcribe", "nospeech", "notimestamps"]
    tokens = [*LETTERS, "Ġ", *(f"<|{name}|>" for name in steering)]
    end, start, english, german, translate, transcribe, _, untimed = range(27, len(tokens))
    ids = {"bos_token_id": end, "eos_token_id": end, "pad_token_id": end, "decoder_start_token_id": start}
    sizes = {"vocab_size": len(tokens) + 51, "num_mel_bins": 8, "max_source_positions": 50, "max_target_positions": 20}
    model = saved("whisper", tf.AutoModelForSpeechSeq2Seq, **STACKS, **sizes, **ids)
    model.proj_out.weight[untimed:] *= 0.3  # so that it writes letters, unless the rules ask for a time
    model.generation_config = tf.GenerationConfig(
        **ids,
        max_length=20,
        is_multilingual=True,
        lang_to_id={"<|en|>": english, "<|de|>": german},
        task_to_id={"translate": translate, "transcribe": transcribe},
        no_timestamps_token_id=untimed,
        max_initial_timestamp_index=5,
        suppress_tokens=list(range(start, untimed)),
        begin_suppress_tokens=[end],
    )
    model.save_pretrained(HERE / "whisper")
    words = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, []))
    words.pre_tokenizer, words.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    words.add_special_tokens(tokens[end:])
    words.save(str(HERE / "whisper/tokenizer.json"), pretty=False)
    extractor = tf.WhisperFeatureExtractor(feature_size=8, chunk_length=1)
    extractor.save_pretrained(HERE / "whisper")

    chirp = np.sin(np.arange(12000) ** 2 * 5e-5).astype(np.float32) / 2
    features = extractor(chirp, sampling_rate=16000, return_tensors="pt").input_features
    prompt = torch.tensor([[start, english, transcribe]])
    timed = model.generate(features, language="en", return_timestamps=True, return_segments=True)["segments"][0][0]
    write_reference(
        "whisper",
        {
            "input_features": features,
            "decoder_input_ids": prompt,
            "logits": model(features, decoder_input_ids=prompt).logits,
        },
        language=tokens[model.detect_language(features)[0]][2:4],
        text=words.decode(model.generate(features, task="transcribe")[0].tolist()).lstrip(),
        translation=words.decode(model.generate(features, language="en", task="translate")[0].tolist()).lstrip(),
        first_segment=[float(timed["start"]), float(timed["end"]), words.decode(timed["tokens"].tolist())],
    )


torch.set_grad_enabled(False)
for write in (write_encoders, write_generators, write_backbones, write_whisper):
    torch.manual_seed(0)
    write()
