#include "kiln/text/labelled_texts.hpp"

#include <algorithm>
#include <bit>
#include <future>

#include "kiln/base/machine.hpp"
#include "kiln/base/text.hpp"

namespace kiln::text {
namespace {

/// Each thread takes a stretch of the texts.
std::vector<Encoding> encoded_on_all_threads(const LabelledTexts& set, const Tokenizer& tokenizer,
                                             std::int64_t max_length) {
  const std::vector<std::string>& texts = set.texts;
  std::vector<Encoding> ids(texts.size());
  const auto encode = [&](std::size_t first, std::size_t end) {
    for (std::size_t i = first; i < end; ++i) {
      ids[i] = detail::at_least_one_token(tokenizer, {texts[i], set.pairs.empty() ? "" : set.pairs.at(i)}, max_length);
    }
  };
  const auto threads = static_cast<std::size_t>(default_thread_count());
  std::vector<std::future<void>> started;
  while (started.size() < threads)
    started.push_back(std::async(std::launch::async, encode, started.size() * texts.size() / threads,
                                 (started.size() + 1) * texts.size() / threads));
  for (std::future<void>& each : started) each.get();
  return ids;
}

struct EncodedTexts {
  std::vector<Encoding> ids;
  /// One row for each text.
  TensorData targets;

  std::int64_t size() const { return std::ssize(ids); }
  std::pair<Encoding, TensorData> get(std::int64_t index) const { return {ids[index], targets.row(index)}; }
};

}  // namespace

TensorData pad(const std::vector<Tokens>& texts) {
  std::int64_t length = 0;
  for (const Tokens& ids : texts) length = std::max(length, std::ssize(ids));
  TensorData batch = TensorData::full({std::ssize(texts), length}, padding_id, DType::i64);
  std::int64_t* row = batch.mutable_values<std::int64_t>().data();
  for (const Tokens& ids : texts) std::ranges::copy(ids, std::exchange(row, row + length));
  return batch;
}

TensorData pad_pairs(const std::vector<Encoding>& pairs) {
  const auto has_types = [](const Encoding& pair) {
    return std::ranges::count(pair.types, 0) < std::ssize(pair.types);
  };
  const bool keeps_types = std::ranges::any_of(pairs, has_types);
  std::vector<Tokens> rows;
  for (const Encoding& pair : pairs) {
    rows.push_back(pair.ids);
    if (keeps_types) rows.push_back(pair.types);
  }
  const TensorData batch = pad(rows);
  return keeps_types ? batch.reshape({std::ssize(pairs), 2, batch.shape()[1]}) : batch;
}

LabelledTexts LabelledTexts::subset(const std::vector<std::int64_t>& indices) const {
  LabelledTexts part;
  for (const std::int64_t index : indices) {
    part.texts.push_back(texts.at(index));
    if (values.empty()) part.labels.push_back(labels.at(index));
    if (!values.empty()) part.values.push_back(values.at(index));
    if (!pairs.empty()) part.pairs.push_back(pairs.at(index));
  }
  return part;
}

std::uint64_t LabelledTexts::fingerprint() const {
  std::uint64_t sum = 0;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    for (const char byte : pairs.empty() ? texts[i] : texts[i] + '\n' + pairs.at(i))
      sum = (sum + static_cast<unsigned char>(byte)) * 0x100000001B3U;
    if (values.empty()) {
      sum = Generator::stream(sum, static_cast<std::uint64_t>(labels.at(i))).state();
      continue;
    }
    for (const float value : values.at(i)) sum = Generator::stream(sum, std::bit_cast<std::uint32_t>(value)).state();
  }
  return sum;
}

std::int64_t LabelledTexts::count_longer(const Tokenizer& tokenizer, std::int64_t max_length) const {
  return std::ranges::count(encoded_on_all_threads(*this, tokenizer, max_length), true, &Encoding::is_cut);
}

data::Loader<data::Example> LabelledTexts::loader(const Tokenizer& tokenizer, std::int64_t max_length,
                                                  const data::LoaderOptions& options) const {
  const TensorData targets = values.empty() ? data::Stack()(labels) : data::Stack()(values);
  detail::require(size() == targets.shape()[0], "there are {} texts, but {} labels", size(), targets.shape()[0]);
  const auto collate = [](std::vector<std::pair<Encoding, TensorData>> samples) {
    std::vector<Encoding> ids;
    std::vector<TensorData> rows;
    for (auto& [tokens, target] : samples) {
      ids.push_back(std::move(tokens));
      rows.push_back(std::move(target));
    }
    return data::Example{pad_pairs(ids), TensorData::stack(rows)};
  };
  return data::Loader<data::Example>(EncodedTexts{encoded_on_all_threads(*this, tokenizer, max_length), targets},
                                     options, collate);
}

}  // namespace kiln::text

kiln::text::Encoding kiln::detail::at_least_one_token(const kiln::text::Tokenizer& tokenizer,
                                                      const kiln::text::TextPair& texts, std::int64_t max_length) {
  kiln::text::Encoding tokens = tokenizer.encode_pair(texts, {.max_length = max_length});
  if (tokens.ids.empty()) tokens = tokenizer.encode_pair({"\n"}, {.max_length = max_length});
  require(!tokens.ids.empty(), "the text '{:.40}' has no tokens", texts.text);
  return tokens;
}

void kiln::detail::warn_of_cut_texts(const std::function<void(const std::string&)>& on_warning, std::int64_t cut,
                                     std::int64_t texts, std::int64_t max_length) {
  if (cut == 0) return;
  warn(on_warning, text("{} of {} {} {} cut to {} tokens", cut, texts, texts == 1 ? "text" : "texts",
                        cut == 1 ? "was" : "were", max_length));
}
