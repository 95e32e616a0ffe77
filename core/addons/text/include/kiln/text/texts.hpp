#pragma once

#include "kiln/io/text_file.hpp"
#include "kiln/text/tokenizer.hpp"

namespace kiln::text {

/// Whether the name ends in `.jsonl` or `.ndjson`, which mean the same.
bool has_json_lines_suffix(const std::string& path);

/// The texts in a file: each line of a `.txt`, the field `column` of a `.jsonl`, or that column of a table, by its
/// heading or its number from 1. Texts keep their spaces. An empty line of a `.txt` is an empty text, unless it is
/// after the last text. `header` says whether a table has one, and makes a `.txt` a table. Errors name the file and
/// line.
std::vector<std::string> read_texts(const std::string& path, const std::string& column = "text",
                                    std::optional<bool> header = {});

/// The same, each with the second text that a field or column `text_pair` has for it.
std::vector<TextPair> read_text_pairs(const std::string& path, const std::string& column = "text",
                                      std::optional<bool> header = {});

/// The fields or columns `question` and `context` of a `.jsonl` file or a table, as pairs.
std::vector<TextPair> read_questions(const std::string& path, std::optional<bool> header = {});

}  // namespace kiln::text
