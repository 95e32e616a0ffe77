#pragma once

#include <string_view>

#include "kiln/train/loop.hpp"

namespace kiln::cli {

/// Writes to standard output, and throws if that fails, as on a full disk.
void print(std::string_view text);
/// Prints a line, with control characters spelled out.
void say(std::string_view line);
/// The same for a piece of running text, which keeps its line breaks and gets no new one.
void stream(std::string_view text);

/// Prints a line on standard error.
void warn(std::string_view line);

/// An object with "test_loss" and the like.
Json test_scores(const train::Scores& scores);
/// Says that an array of this `shape` was written to `path`, and what its `rows` stand for, if they have names.
void say_written(const std::string& path, const Shape& shape, bool as_json, const std::vector<std::string>& rows = {});

}  // namespace kiln::cli
