#pragma once

#include <string_view>

/// Small tokenizers with the layouts of published ones.
namespace kiln::test::tokenizers {

inline constexpr std::string_view gpt2 = R"json({"added_tokens": [{"id": 21, "content": "<|end|>", "single_word": false,
    "lstrip": false, "rstrip": false, "normalized": false, "special": true}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true,
    "use_regex": true}, "decoder": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true,
    "use_regex": true}, "model": {"vocab": {"a": 0, "b": 1, "c": 2, "s": 3, "'": 4, "1": 5, "2": 6, "Ġ": 7,
    "Ċ": 8, "Ã": 9, "©": 10, "ab": 11, "Ġa": 12, "Ġab": 13, "bc": 14, "abc": 15, "'s": 16, "12": 17,
    "ĠĠ": 18, "Ã©": 19, "cab": 20}, "merges": ["b c", "a b", "Ġ ab", "Ġ a", "a bc", "' s", "1 2", "Ġ Ġ",
    "Ã ©"]}})json";

inline constexpr std::string_view roberta = R"json({"added_tokens": [{"id": 21, "content": "<s>", "single_word": false,
    "lstrip": false, "rstrip": false, "normalized": false, "special": true}, {"id": 22, "content": "</s>",
    "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
    "special": true}, {"id": 23, "content": "<mask>", "single_word": false, "lstrip": true,
    "rstrip": false, "normalized": false, "special": true}, {"id": 24, "content": "<m",
    "single_word": false, "lstrip": false, "rstrip": true, "normalized": false,
    "special": false}, {"id": 25, "content": "cc", "single_word": true, "lstrip": false, "rstrip": false,
    "normalized": false, "special": false}], "pre_tokenizer": {"type": "ByteLevel",
    "add_prefix_space": false, "trim_offsets": true, "use_regex": true},
    "post_processor": {"type": "RobertaProcessing", "sep": ["</s>", 22], "cls": ["<s>", 21],
    "trim_offsets": true, "add_prefix_space": false}, "decoder": {"type": "ByteLevel",
    "add_prefix_space": false, "trim_offsets": true, "use_regex": true}, "model": {"type": "BPE",
    "vocab": {"a": 0, "b": 1, "c": 2, "s": 3, "'": 4, "1": 5, "2": 6, "Ġ": 7, "Ċ": 8, "Ã": 9, "©": 10,
    "ab": 11, "Ġa": 12, "Ġab": 13, "bc": 14, "abc": 15, "'s": 16, "12": 17, "ĠĠ": 18, "Ã©": 19, "cab": 20},
    "merges": ["b c", "a b", "Ġ ab", "Ġ a", "a bc", "' s", "1 2", "Ġ Ġ", "Ã ©"]}})json";

inline constexpr std::string_view llama3 = R"json({"added_tokens": [{"id": 21, "content": "<s>", "single_word": false,
    "lstrip": false, "rstrip": false, "normalized": false, "special": true}],
    "normalizer": {"type": "NFC"}, "pre_tokenizer": {"type": "Sequence",
    "pretokenizers": [{"type": "Split",
    "pattern": {"Regex": "(?i:'s|'t)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}{1,3}|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"},
    "behavior": "Isolated", "invert": false}, {"type": "ByteLevel", "add_prefix_space": false,
    "trim_offsets": true, "use_regex": false}]}, "post_processor": {"type": "Sequence",
    "processors": [{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true,
    "use_regex": true}, {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>",
    "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}], "pair": [],
    "special_tokens": {"<s>": {"id": "<s>", "ids": [21], "tokens": ["<s>"]}}}]},
    "decoder": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true},
    "model": {"type": "BPE", "ignore_merges": true, "vocab": {"a": 0, "b": 1, "c": 2, "s": 3, "'": 4,
    "1": 5, "2": 6, "Ġ": 7, "Ċ": 8, "Ã": 9, "©": 10, "ab": 11, "Ġa": 12, "Ġab": 13, "bc": 14, "abc": 15,
    "'s": 16, "12": 17, "ĠĠ": 18, "Ã©": 19, "cab": 20}, "merges": [["b", "c"], ["a", "b"], ["Ġ",
    "ab"], ["Ġ", "a"], ["a", "bc"], ["'", "s"], ["1", "2"], ["Ġ", "Ġ"], ["Ã", "©"]]}})json";

inline constexpr std::string_view llama2 = R"json({"added_tokens": [{"id": 1, "content": "<s>", "single_word": false,
    "lstrip": false, "rstrip": false, "normalized": false, "special": true}, {"id": 10, "content": "<x>",
    "single_word": false, "lstrip": false, "rstrip": false, "normalized": true, "special": false}],
    "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend",
    "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
    "post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>",
    "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}], "pair": [],
    "special_tokens": {"<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]}}},
    "decoder": {"type": "Sequence", "decoders": [{"type": "Replace", "pattern": {"String": "▁"},
    "content": " "}, {"type": "ByteFallback"}, {"type": "Fuse"}, {"type": "Strip", "content": " ",
    "start": 1, "stop": 0}]}, "model": {"type": "BPE", "unk_token": "<unk>", "fuse_unk": true,
    "byte_fallback": true, "vocab": {"<unk>": 0, "<s>": 1, "<0x0A>": 2, "<0xC3>": 3, "<0xA9>": 4, "▁": 5,
    "a": 6, "b": 7, "▁a": 8, "▁ab": 9}, "merges": ["▁ a", "▁a b"]}})json";

inline constexpr std::string_view bert = R"json({"added_tokens": [{"id": 1, "content": "[CLS]", "single_word": false,
    "lstrip": false, "rstrip": false, "normalized": false, "special": true}, {"id": 2, "content": "[SEP]",
    "single_word": false, "lstrip": false, "rstrip": false, "normalized": false, "special": true}],
    "normalizer": {"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true,
    "strip_accents": null, "lowercase": true}, "pre_tokenizer": {"type": "BertPreTokenizer"},
    "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 2], "cls": ["[CLS]", 1]},
    "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true}, "model": {"unk_token": "[UNK]",
    "continuing_subword_prefix": "##", "max_input_chars_per_word": 8, "vocab": {"[UNK]": 0, "[CLS]": 1,
    "[SEP]": 2, "kiln": 3, "fire": 4, "fir": 5, "##e": 6, "##s": 7, "##ed": 8, ",": 9, "!": 10, "窯": 11}}})json";

}  // namespace kiln::test::tokenizers
