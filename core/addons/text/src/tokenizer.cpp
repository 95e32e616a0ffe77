#include "kiln/text/tokenizer.hpp"

#include "kiln/base/error.hpp"
#include "kiln/io/file.hpp"
#include "pipeline.hpp"

namespace kiln::text {

using detail::tokenizer::Pipeline;

Tokenizer::Tokenizer(std::shared_ptr<const Pipeline> pipeline) : pipeline_(std::move(pipeline)) {}

Tokenizer Tokenizer::from_file(const std::string& path, const Json& config) {
  const std::string json = io::read_file(path);
  return detail::in_context(path, [&] { return from_json(json, config); });
}

Tokenizer Tokenizer::from_json(std::string_view json, const Json& config) {
  const Json file = Json::parse(json);
  return Tokenizer(std::make_shared<Pipeline>(file, detail::tokenizer::TokenizerConfig(file, config)));
}

Tokenizer Tokenizer::bytes() { return Tokenizer(std::make_shared<Pipeline>()); }

Tokens Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  return detail::in_context("encode",
                            [&] { return pipeline_->post_processor.assemble({pipeline_->encode(text)}, options).ids; });
}

Encoding Tokenizer::encode_pair(const TextPair& texts, const EncodeOptions& options) const {
  return detail::in_context("encode", [&] {
    std::vector<Tokens> ids{pipeline_->encode(texts.text)};
    if (!texts.text_pair.empty()) ids.push_back(pipeline_->encode(texts.text_pair));
    return pipeline_->post_processor.assemble(ids, options);
  });
}

std::string Tokenizer::decode(std::span<const std::int64_t> ids, const DecodeOptions& options) const {
  std::vector<detail::tokenizer::DecodeStep> steps = pipeline_->decoder;
  return pipeline_->decode(ids, options, steps, /*is_last=*/true);
}

std::optional<std::int64_t> Tokenizer::id_of(std::string_view token) const { return pipeline_->id_of(token); }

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
