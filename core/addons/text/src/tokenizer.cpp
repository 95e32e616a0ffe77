#include "kiln/text/tokenizer.hpp"

#include "kiln/base/error.hpp"
#include "kiln/io/text_file.hpp"
#include "pipeline.hpp"
#include "unicode.hpp"
#include "vocabulary_files.hpp"

namespace kiln::text {

using detail::tokenizer::Pipeline;

std::vector<std::int64_t> character_offsets(std::string_view text) {
  std::vector<std::int64_t> offsets{0};
  for (const char byte : text)
    offsets.push_back(offsets.back() + (detail::tokenizer::is_continuation_byte(byte) ? 0 : 1));
  return offsets;
}

Tokenizer::Tokenizer(std::shared_ptr<const Pipeline> pipeline) : pipeline_(std::move(pipeline)) {}

Tokenizer Tokenizer::from_file(const std::string& path, const Json& config) {
  const std::string json = io::read_file(path);
  return detail::in_context(path, [&] { return from_json(json, config); });
}

Tokenizer Tokenizer::from_json(std::string_view json, const Json& config) {
  return from_parsed(Json::parse(json), config);
}

Tokenizer Tokenizer::from_vocabulary(const std::string& path, const Json& config) {
  const std::vector<std::string> tokens = io::read_lines(path);
  return detail::in_context(path,
                            [&] { return from_parsed(detail::tokenizer::word_piece_file(tokens, config), config); });
}

Tokenizer Tokenizer::from_merges(const std::string& vocabulary_path, const std::string& merges_path,
                                 const Json& config) {
  const std::string ids = io::read_text(vocabulary_path);
  std::vector<std::string> merges;
  for (const std::string& line : io::read_lines(merges_path)) {
    const std::string_view merge = detail::tokenizer::without_trailing_whitespace(line);
    if (!merge.empty()) merges.emplace_back(merge);
  }
  detail::require(!merges.empty(), "{}: it is empty", merges_path);
  return detail::in_context(vocabulary_path + " with its merges", [&] {
    return from_parsed(detail::tokenizer::byte_level_file(Json::parse(ids), merges, config), config);
  });
}

Tokenizer Tokenizer::from_parsed(const Json& file, const Json& config) {
  return Tokenizer(std::make_shared<Pipeline>(file, detail::tokenizer::TokenizerConfig(file, config)));
}

Tokenizer Tokenizer::bytes() { return Tokenizer(std::make_shared<Pipeline>()); }

Tokens Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  return detail::in_context("encode", [&] {
    return pipeline_->post_processor.assemble({pipeline_->encode(text, /*with_offsets=*/false)}, options).ids;
  });
}

Encoding Tokenizer::encode_pair(const TextPair& texts, const EncodeOptions& options) const {
  return detail::in_context("encode", [&] {
    return pipeline_->post_processor.assemble(pipeline_->encode_each(texts, options.with_offsets), options);
  });
}

std::vector<Encoding> Tokenizer::encode_windows(const TextPair& texts, std::int64_t max_length,
                                                std::int64_t overlap) const {
  detail::require(overlap >= 0, "encode: the overlap is {}, but must not be negative", overlap);
  return detail::in_context("encode", [&] {
    return pipeline_->post_processor.windows(pipeline_->encode_each(texts, /*with_offsets=*/true), max_length, overlap);
  });
}

std::string Tokenizer::decode(std::span<const std::int64_t> ids, const DecodeOptions& options) const {
  std::vector<detail::tokenizer::DecodeStep> steps = pipeline_->decoder;
  return pipeline_->decode(ids, options, steps, /*is_last=*/true);
}

std::optional<std::int64_t> Tokenizer::id_of(std::string_view token) const { return pipeline_->id_of(token); }

bool Tokenizer::marks_subwords() const { return pipeline_->marks_subwords; }

bool Tokenizer::cleans_up_spaces() const { return pipeline_->cleans_up_spaces; }

std::int64_t Tokenizer::vocabulary_size() const { return pipeline_->vocabulary_size(); }

std::int64_t Tokenizer::model_max_length() const { return pipeline_->max_length; }

const Json& Tokenizer::special_tokens() const { return pipeline_->special_tokens; }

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
