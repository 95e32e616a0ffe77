#include "kiln/pretrained/speech_model.hpp"

#include <cmath>

#include "generation_settings.hpp"
#include "kiln/audio.hpp"
#include "kiln/base/log_sum_exp.hpp"
#include "speech/timestamps.hpp"

namespace kiln::pretrained {
namespace {

/// Gives the next samples, and fewer than are asked for only at the end.
using SampleSource = std::function<std::vector<float>(std::size_t count)>;

/// What Whisper hears: [1, bands, frames], for `samples` that are filled up with silence.
Tensor<Dynamic, 3> log_mel_features(std::span<const float> samples, const detail::SpeechSettings& settings) {
  std::vector<float> window(samples.begin(), samples.end());
  window.resize(static_cast<std::size_t>(settings.window));
  const auto power = audio::mel_spectrogram(Tensor<Dynamic, 1>::from(window, {window.size()}), settings.spectrogram);
  const Tensor<Dynamic, 2> levels = log10(clamp_min(slice(power, 1, 0, -1), 1e-10));
  // It was trained on the loudest 80 dB, moved to about -1 to 1.
  return unsqueeze((maximum(levels, max(levels) - 8) + 4) / 4, 0);
}

/// Whisper would write a word or two even for silence.
bool is_silent(std::span<const float> samples) {
  constexpr float minus_80_decibels = 1e-4F;
  return std::ranges::all_of(samples, [](float sample) { return std::abs(sample) < minus_80_decibels; });
}

const Files& files_of_speech(const AnyModel& model) {
  detail::require(model.card().architecture().input == models::Input::audio,
                  "{}: it is a {}, which transcribes no speech", model.name(), model.card().model);
  detail::require(model.files() != nullptr,
                  "SpeechModel needs a model that was loaded from files, for their tokenizer");
  return *model.files();
}

}  // namespace

struct SpeechModel::Parts {
  explicit Parts(const AnyModel& given, const Files& files)
      : model(inner(given)),
        tokenizer(files.tokenizer()),
        generation(
            detail::in_context(files.name(), [&] { return detail::GenerationSettings(files, model.card().config); })),
        settings(detail::in_context(
            files.name(), [&] { return detail::SpeechSettings(files, model.card().config, generation.json()); })) {
    detail::require(generation.decoder_start().size() == 1 && generation.end_tokens().size() == 1,
                    "{}: its files must name one decoder_start_token_id and one eos_token_id", files.name());
  }

  AnyModel model;
  text::Tokenizer tokenizer;
  detail::GenerationSettings generation;
  detail::SpeechSettings settings;
};

/// One sound, heard window by window.
class SpeechModel::Transcription {
 public:
  Transcription(const Parts& parts, const TranscribeOptions& options)
      : parts_(parts), settings_(parts.settings), options_(options) {
    detail::require_usage(!options.translate || !settings_.languages.empty(),
                          "{} only knows English, so it cannot translate", parts.model.name());
    result_.language = options.language ? settings_.code_of(*options.language) : settings_.language.value_or("");
    if (settings_.languages.empty()) result_.language = "en";
  }

  /// `name` is for errors.
  Transcript of(const std::string& name, const SampleSource& read) {
    const BackendScope scope = parts_.model.scope();
    const auto window = static_cast<std::size_t>(settings_.window);
    // One more sample shows whether the sound goes on.
    std::vector<float> unheard = read(window + 1);
    has_timestamps_ = options_.timestamps || settings_.always_has_timestamps || unheard.size() > window;
    for (std::int64_t position = 0; !unheard.empty();) {
      const detail::HeardWindow heard =
          detail::in_context(name, [&] { return hear(std::span(unheard).first(std::min(unheard.size(), window))); });
      for (const detail::TimedTokens& segment : heard.segments) add_segment(position, segment);
      position += heard.covered;
      unheard.erase(unheard.begin(), unheard.begin() + heard.covered);
      const std::vector<float> more = read(window + 1 - unheard.size());
      unheard.insert(unheard.end(), more.begin(), more.end());
    }
    result_.text.erase(0, result_.text.find_first_not_of(' '));
    return std::move(result_);
  }

 private:
  detail::HeardWindow hear(std::span<const float> samples) {
    detail::HeardWindow nothing{.segments = {}, .covered = std::ssize(samples)};
    if (is_silent(samples)) return nothing;
    const auto decoding =
        parts_.model.module().start_decoding({{"input_features", log_mel_features(samples, settings_).primitive()}});
    // After its first token, the model says which language it hears, or that there is no speech.
    const TensorData first = decoding->logits_after(parts_.generation.decoder_start());
    const std::span<const float> logits = first.values<float>();
    const double no_speech = std::exp(logits[settings_.no_speech_token()] - detail::log_sum_exp(logits));
    const std::string language = result_.language.empty() ? likeliest_language(logits) : result_.language;

    const bool doubts_speech = no_speech > settings_.no_speech_threshold;
    const auto [ids, mean_log_probability] = write(*decoding, language, doubts_speech);
    if (doubts_speech && mean_log_probability < settings_.logprob_threshold) return nothing;
    result_.language = language;
    return detail::read_segments(settings_, ids, std::ssize(samples));
  }

  std::string likeliest_language(std::span<const float> logits) const {
    return std::ranges::max_element(settings_.languages, {}, [&](const auto& entry) { return logits[entry.second]; })
        ->first;
  }

  text::Tokens prompt_for(const std::string& language) const {
    text::Tokens prompt = parts_.generation.decoder_start();
    if (!settings_.languages.empty()) {
      prompt.push_back(settings_.languages.at(language));
      prompt.push_back(options_.translate || settings_.translates ? settings_.translate_token
                                                                  : settings_.transcribe_token);
    }
    if (!has_timestamps_) prompt.push_back(settings_.no_timestamps_token);
    return prompt;
  }

  /// The new tokens without the end token, and if it `needs_probability`, the mean of their log-probabilities.
  std::pair<text::Tokens, double> write(detail::Decoding& decoding, const std::string& language,
                                        bool needs_probability) const {
    const text::Tokens prompt = prompt_for(language);
    const std::int64_t context = parts_.model.module().context_length();
    const std::int64_t end_token = parts_.generation.end_tokens()[0];
    double log_probability = 0;
    text::GenerateOptions greedy{.max_tokens = std::min(settings_.max_tokens, context - std::ssize(prompt)),
                                 .sampling = {.temperature = 0}};
    if (needs_probability) greedy.beams = 1;  // so that the hook sees only the tokens that are taken
    greedy.on_logits = [&](std::span<float> logits, std::span<const std::int64_t> written) {
      if (has_timestamps_) detail::apply_timestamp_rules(settings_, end_token, logits, written);
      if (needs_probability) log_probability += std::ranges::max(logits) - detail::log_sum_exp(logits);
    };
    text::Tokens ids = detail::generate(decoding, context, parts_.tokenizer, prompt,
                                        parts_.generation.completed(greedy, std::ssize(prompt)))
                           .ids;
    log_probability /= static_cast<double>(ids.size());
    std::erase(ids, end_token);
    return {std::move(ids), log_probability};
  }

  void add_segment(std::int64_t position, const detail::TimedTokens& tokens) {
    const auto seconds = [&](std::int64_t sample) {
      return static_cast<double>(position + sample) / static_cast<double>(settings_.spectrogram.sample_rate);
    };
    const Segment segment{seconds(tokens.start), seconds(tokens.end),
                          parts_.tokenizer.decode(tokens.ids, {.skip_special_tokens = true})};
    if (segment.text.find_first_not_of(' ') == std::string::npos) return;
    result_.text += segment.text;
    result_.segments.push_back(segment);
    if (options_.on_segment) options_.on_segment(segment);
  }

  const Parts& parts_;
  const detail::SpeechSettings& settings_;
  const TranscribeOptions& options_;
  bool has_timestamps_ = false;
  Transcript result_;
};

SpeechModel::SpeechModel(const AnyModel& model)
    : parts_(std::make_shared<const Parts>(model, files_of_speech(model))) {}

Transcript SpeechModel::transcribe(const std::string& path, const TranscribeOptions& options) const {
  audio::Reader reader(path, parts_->settings.spectrogram.sample_rate);
  return Transcription(*parts_, options).of(path, [&](std::size_t count) { return reader.read(count); });
}

Transcript SpeechModel::transcribe(std::span<const float> samples, std::int64_t sample_rate,
                                   const TranscribeOptions& options) const {
  detail::require(std::ranges::all_of(samples, [](float sample) { return std::isfinite(sample); }),
                  "transcribe: a sample is NaN or infinite");
  const std::vector<float> resampled = audio::resample(samples, sample_rate, parts_->settings.spectrogram.sample_rate);
  std::span<const float> rest = resampled;
  return Transcription(*parts_, options).of("transcribe", [&](std::size_t count) {
    const std::span<const float> next = rest.first(std::min(count, rest.size()));
    rest = rest.subspan(next.size());
    return std::vector<float>(next.begin(), next.end());
  });
}

}  // namespace kiln::pretrained
