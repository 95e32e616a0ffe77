#include "generation_settings.hpp"

#include "kiln/base/settings.hpp"

namespace kiln::detail {
namespace {

using kiln::text::Tokens;

/// A member that holds one value, or an array of them.
template <class T>
std::vector<T> one_or_several(const Json& json, std::string_view key) {
  const Json* given = find_setting(json, key);
  if (given == nullptr) return {};
  if (given->type() == Json::Type::array) return setting_or<std::vector<T>>(json, key, {});
  return {setting_or<T>(json, key, {})};
}

Tokens token_ids(const Json& json, std::string_view key) { return one_or_several<std::int64_t>(json, key); }

/// The keys of transformers' `GenerationConfig` that are neither here nor followed cannot change the tokens.
void require_implemented_search(const Json& json) {
  for (const char* key : {"num_beam_groups", "num_return_sequences", "encoder_repetition_penalty", "guidance_scale"})
    require_setting(json, key, 1);
  for (const char* key : {"penalty_alpha", "encoder_no_repeat_ngram_size"}) require_setting(json, key, 0);
  for (const char* key : {"max_time", "sequence_bias", "watermarking_config", "exponential_decay_length_penalty",
                          "dola_layers", "constraints", "force_words_ids"})
    require_setting(json, key, Json::array());
  require_setting(json, "token_healing", false);
  if (setting_or<std::string>(json, "cache_implementation", "") == "quantized")
    require_setting(json, "cache_implementation", Json());
}

/// These matter only where tokens are drawn at random.
void require_implemented_sampling(const Json& json) {
  require_setting(json, "typical_p", 1);
  require_setting(json, "top_h", Json());
  for (const char* key : {"epsilon_cutoff", "eta_cutoff"}) require_setting(json, key, 0);
}

kiln::text::EarlyStopping early_stopping_in(const Json& json) {
  using kiln::text::EarlyStopping;
  if (setting_or(json, "early_stopping", Json()) == Json("never")) return EarlyStopping::never;
  return setting_or(json, "early_stopping", false) ? EarlyStopping::yes : EarlyStopping::no;
}

template <class T>
void fill_from(const Json& json, std::string_view key, std::optional<T>& option) {
  if (!option) option = setting_or(json, key, option);
}

}  // namespace

GenerationSettings::GenerationSettings(const pretrained::Files& files, const Json& config)
    : is_of_bytes_(config.find("kiln_tokens") != nullptr) {
  const std::optional<Json> own = is_of_bytes_ ? std::nullopt : files.find_json(file_name_);
  if (!own) file_name_ = "config.json";
  json_ = own.value_or(config);
  in_context(file_name_, [&] {
    require_implemented_search(json_);
    const auto tokens_of = [&](std::string_view key) {
      return token_ids(find_setting(json_, key) != nullptr ? json_ : config, key);
    };
    first_tokens_ = tokens_of("bos_token_id");
    end_tokens_ = tokens_of("eos_token_id");
    decoder_start_ = tokens_of("decoder_start_token_id");
    if (decoder_start_.empty()) decoder_start_ = first_tokens_;
  });
}

kiln::text::GenerateOptions GenerationSettings::completed(kiln::text::GenerateOptions options,
                                                          std::int64_t prompt_length) const {
  in_context(file_name_, [&] {
    complete_sampling(options.sampling);
    complete_lengths(options, prompt_length);
    fill_from(json_, "repetition_penalty", options.repetition_penalty);
    fill_from(json_, "no_repeat_ngram_size", options.no_repeat_ngram_size);
    add_bans(options);
    if (options.stop_strings.empty()) options.stop_strings = one_or_several<std::string>(json_, "stop_strings");
    complete_beams(options);
    if (prompt_length == 1) fill_from(json_, "forced_bos_token_id", options.forced_first_token);
    if (options.forced_last_tokens.empty()) options.forced_last_tokens = token_ids(json_, "forced_eos_token_id");
  });
  // A model of bytes has a short context, and is trained on any stretch of its text.
  if (is_of_bytes_) options.slides = true;
  options.end_tokens.insert(options.end_tokens.end(), end_tokens_.begin(), end_tokens_.end());
  return options;
}

void GenerationSettings::complete_sampling(kiln::text::SamplingOptions& options) const {
  // Kiln's small models of bytes would write the same few words over and over if they always took the likeliest.
  if (is_of_bytes_) {
    if (!options.temperature) options.temperature = 0.8;
    return;
  }
  const bool asks_to_sample = options.temperature || options.top_k || options.top_p || options.min_p;
  if (!asks_to_sample && !setting_or(json_, "do_sample", false)) options.temperature = 0;
  fill_from(json_, "temperature", options.temperature);
  if (options.temperature == 0) return;
  require_implemented_sampling(json_);
  constexpr std::int64_t transformers_top_k = 50;
  if (!options.top_k) options.top_k = setting_or(json_, "top_k", transformers_top_k);
  fill_from(json_, "top_p", options.top_p);
  fill_from(json_, "min_p", options.min_p);
}

void GenerationSettings::complete_lengths(kiln::text::GenerateOptions& options, std::int64_t prompt_length) const {
  fill_from(json_, "min_new_tokens", options.min_tokens);
  if (!options.min_tokens)
    options.min_tokens = std::max<std::int64_t>(setting_or<std::int64_t>(json_, "min_length", 0), 0) - prompt_length;
  fill_from(json_, "max_new_tokens", options.max_tokens);
  if (options.max_tokens || find_setting(json_, "max_length") == nullptr) return;
  const auto max_length = setting_or<std::int64_t>(json_, "max_length", 0);
  // Old versions of transformers wrote all their defaults into config.json, so this one is no choice.
  if (max_length == 20 && file_name_ == "config.json") return;
  require(max_length > prompt_length, "max_length is {}, but the prompt has {} tokens already; {} overrules it",
          max_length, prompt_length, option("max_tokens"));
  options.max_tokens = max_length - prompt_length;
}

void GenerationSettings::complete_beams(kiln::text::GenerateOptions& options) const {
  fill_from(json_, "num_beams", options.beams);
  if (options.beams.value_or(1) == 1) return;
  require_setting(json_, "renormalize_logits", false);
  fill_from(json_, "length_penalty", options.length_penalty);
  if (!options.early_stopping) options.early_stopping = early_stopping_in(json_);
}

void GenerationSettings::add_bans(kiln::text::GenerateOptions& options) const {
  for (const std::int64_t id : token_ids(json_, "suppress_tokens")) options.banned_words.push_back({id});
  for (const std::int64_t id : token_ids(json_, "begin_suppress_tokens")) options.banned_at_start.push_back(id);
  for (const Tokens& word : setting_or<std::vector<Tokens>>(json_, "bad_words_ids", {})) {
    const bool is_end_token = word.size() == 1 && std::ranges::count(end_tokens_, word[0]) > 0;
    if (!is_end_token) options.banned_words.push_back(word);
  }
}

}  // namespace kiln::detail
