#include "kiln/text/tokenizer.hpp"

#include <algorithm>

#include "kiln/base/error.hpp"
#include "kiln/io/file.hpp"
#include "pipeline.hpp"
#include "unicode.hpp"

namespace kiln::text {

using detail::tokenizer::Pipeline;

Tokenizer::Tokenizer(std::shared_ptr<const Pipeline> pipeline) : pipeline_(std::move(pipeline)) {}

Tokenizer Tokenizer::from_file(const std::string& path) {
  const std::string json = io::read_file(path);
  return detail::in_context(path, [&] { return from_json(json); });
}

Tokenizer Tokenizer::from_json(std::string_view json) {
  return Tokenizer(std::make_shared<Pipeline>(Json::parse(json)));
}

Tokenizer Tokenizer::bytes() { return Tokenizer(std::make_shared<Pipeline>()); }

Tokens Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  if (const auto offset = pipeline_->takes_any_bytes ? std::nullopt : detail::tokenizer::find_invalid_utf8(text)) {
    detail::fail("encode: the text is not valid UTF-8 at byte offset {} (0x{:02X})", *offset,
                 static_cast<unsigned char>(text[*offset]));
  }
  const detail::tokenizer::PostProcessor none;
  const auto& special = options.add_special_tokens ? pipeline_->post_processor : none;
  const std::int64_t special_count = std::ssize(special.before) + std::ssize(special.after);
  const std::int64_t max_length = options.max_length.value_or(INT64_MAX);
  detail::require(max_length >= special_count,
                  "encode: max_length is {}, but must be at least {}, the number of special tokens", max_length,
                  special_count);

  Tokens ids = special.before;
  detail::in_context("encode", [&] { pipeline_->encode(text, ids); });
  ids.resize(std::min<std::int64_t>(std::ssize(ids), max_length - std::ssize(special.after)));
  ids.insert(ids.end(), special.after.begin(), special.after.end());
  return ids;
}

std::string Tokenizer::decode(std::span<const std::int64_t> ids, const DecodeOptions& options) const {
  std::vector<detail::tokenizer::DecodeStep> steps = pipeline_->decoder;
  return pipeline_->decode(ids, options, steps, /*is_last=*/true);
}

std::optional<std::int64_t> Tokenizer::id_of(std::string_view token) const { return pipeline_->id_of(token); }

std::int64_t Tokenizer::vocabulary_size() const { return pipeline_->vocabulary_size(); }

StreamDecoder::StreamDecoder(Tokenizer tokenizer, const DecodeOptions& options)
    : tokenizer_(std::move(tokenizer)), options_(options), steps_(tokenizer_.pipeline_->decoder) {}

std::string StreamDecoder::push(std::int64_t id) {
  return tokenizer_.pipeline_->decode({&id, 1}, options_, steps_, /*is_last=*/false);
}

std::string StreamDecoder::finish() {
  std::string rest = tokenizer_.pipeline_->decode({}, options_, steps_, /*is_last=*/true);
  steps_ = tokenizer_.pipeline_->decoder;
  return rest;
}

}  // namespace kiln::text
