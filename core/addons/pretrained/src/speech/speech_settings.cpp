#include "speech/speech_settings.hpp"

#include <fmt/ranges.h>

#include <ranges>

#include "kiln/base/text.hpp"
#include "speech/language_names.hpp"

namespace kiln::detail {
namespace {

/// "<|de|>" is "de".
std::string without_brackets(const std::string& token) {
  return token.size() > 4 && token.starts_with("<|") && token.ends_with("|>") ? token.substr(2, token.size() - 4)
                                                                              : token;
}

}  // namespace

SpeechSettings::SpeechSettings(const pretrained::Files& files, const Json& config, const Json& generation) {
  const Json processor = files.find_json("processor_config.json").value_or(Json::object());
  const Json own = files.find_json("preprocessor_config.json").value_or(Json::object());
  in_context("preprocessor_config.json",
             [&] { read_features(setting_or(processor, "feature_extractor", own), config); });
  in_context("generation_config.json", [&] {
    read_tokens(generation, setting_or<std::int64_t>(config, "vocab_size", 51865));
    read_prompt(generation);
    read_search(generation);
  });
}

void SpeechSettings::read_features(const Json& json, const Json& config) {
  require_setting(json, "dither", 0);
  require_setting(json, "padding_value", 0);
  require_setting(json, "padding_side", "right");
  require_setting(json, "sampling_rate", spectrogram.sample_rate);
  spectrogram.n_fft = checked_size("n_fft", setting_or(json, "n_fft", spectrogram.n_fft));
  spectrogram.hop_length = checked_size("hop_length", setting_or(json, "hop_length", spectrogram.hop_length));
  spectrogram.n_mels = setting_or(config, "num_mel_bins", spectrogram.n_mels);
  require_setting(json, "feature_size", spectrogram.n_mels);
  window = setting_or<std::int64_t>(config, "max_source_positions", 1500) * samples_per_timestamp();
  require(window <= 600 * spectrogram.sample_rate,
          "the model would hear {} samples at once, but the limit is 10 minutes", window);
  require_setting(json, "chunk_length", static_cast<double>(window) / static_cast<double>(spectrogram.sample_rate));
}

void SpeechSettings::read_tokens(const Json& json, std::int64_t vocabulary) {
  const auto token = [&](const Json& object, const std::string& key) {
    const std::int64_t id = object.at(key).integer();
    require(id > 0 && id < vocabulary - 1, "{:.40} is {}, but the model has {} tokens", key, id, vocabulary);
    return id;
  };
  require(find_setting(json, "no_timestamps_token_id") != nullptr,
          "it has no no_timestamps_token_id; take this file from the Whisper that the model was tuned from");
  no_timestamps_token = token(json, "no_timestamps_token_id");
  latest_first_timestamp = setting_or(json, "max_initial_timestamp_index", latest_first_timestamp);
  require(latest_first_timestamp.value_or(0) >= 0, "max_initial_timestamp_index must not be negative");
  if (!setting_or(json, "is_multilingual", find_setting(json, "lang_to_id") != nullptr)) return;
  for (const std::string& name : json.at("lang_to_id").keys())
    languages[without_brackets(name)] = token(json.at("lang_to_id"), name);
  transcribe_token = token(json.at("task_to_id"), "transcribe");
  translate_token = token(json.at("task_to_id"), "translate");
}

void SpeechSettings::read_prompt(const Json& json) {
  if (find_setting(json, "language") != nullptr || find_setting(json, "task") != nullptr) {
    if (const Json* given = find_setting(json, "language")) language = code_of(given->string());
    translates = setting_or<std::string>(json, "task", "") == "translate";
    if (!translates) require_setting(json, "task", "transcribe");
    return;
  }
  // Older files say the same by the tokens that follow the first, each with its position.
  for (const auto& forced :
       setting_or<std::vector<std::vector<std::optional<std::int64_t>>>>(json, "forced_decoder_ids", {})) {
    require(forced.size() == 2, "forced_decoder_ids must be pairs of a position and a token");
    for (const auto& [code, token] : languages) {
      if (token == forced[1]) language = code;
    }
    translates = translates || (!languages.empty() && forced[1] == translate_token);
  }
}

void SpeechSettings::read_search(const Json& json) {
  require_setting(json, "compression_ratio_threshold", Json());
  require_setting(json, "condition_on_prev_tokens", false);
  no_speech_threshold = setting_or(json, "no_speech_threshold", no_speech_threshold);
  logprob_threshold = setting_or(json, "logprob_threshold", logprob_threshold);
  always_has_timestamps = setting_or(json, "return_timestamps", false);
  // For Whisper alone, transformers does not count the prompt towards max_length.
  max_tokens = setting_or(json, "max_new_tokens", setting_or(json, "max_length", max_tokens));
}

std::string SpeechSettings::code_of(const std::string& given) const {
  std::string wanted = language_code_for(lower_case(without_brackets(given)));
  if (languages.empty()) {
    require_usage(wanted == "en", "the language is '{:.40}', but this model only knows English", given);
    return "en";
  }
  if (languages.contains(wanted)) return wanted;
  throw UsageError(text("the language is '{:.40}', but the model knows {:.500}", given,
                        fmt::format("{}", fmt::join(std::views::keys(languages), ", "))));
}

}  // namespace kiln::detail
