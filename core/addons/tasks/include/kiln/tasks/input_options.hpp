#pragma once

#include "kiln/data/vision.hpp"

namespace kiln::tasks {

/// How files become samples. What is not set follows the model's card, or else the data.
struct InputOptions {
  /// Replaces what is done to pictures, as `data::Preprocessing::imagenet()` does.
  std::optional<data::Preprocessing> preprocess = {};
  /// Pictures are resized and cropped to a square of this side.
  std::optional<std::int64_t> size = {};
  /// That of a sample that is stored flat.
  std::optional<Shape> shape = {};
  /// Where arrays have their channels.
  std::optional<data::ChannelAxis> channel_axis = {};
  /// Whether a table's first row is a header, if the file does not show it.
  std::optional<bool> header = {};
  /// For a table in which only numbers such as 2,805 have a mark.
  std::optional<data::DecimalMark> decimal_mark = {};
  /// For a table in which no day is above 12.
  std::optional<data::DateOrder> date_order = {};
  /// A table's target, by its heading or its number from 1.
  std::optional<std::string> label_column = {};
  /// The column or field that has the texts.
  std::optional<std::string> text_column = {};
  /// The tokens in a sample of text. By default a language model gets 128, and a classifier all that it takes.
  std::optional<std::int64_t> context = {};
  /// Those that tokenize a long text; by default `default_thread_count()`.
  std::optional<int> threads = {};
  /// Told of what is left out, and of what looks like a mistake. By default that goes to standard error.
  std::function<void(const std::string&)> on_warning = {};
};

}  // namespace kiln::tasks
