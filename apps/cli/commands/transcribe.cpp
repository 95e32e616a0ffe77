#include <cmath>

#include "cli/commands/commands.hpp"
#include "kiln/pretrained/speech_model.hpp"

namespace kiln::cli {
namespace {

/// As in "1:02:03.40".
std::string clock_time(double seconds) {
  const std::int64_t hundredths = std::llround(seconds * 100);
  return detail::text("{}:{:02}:{:02}.{:02}", hundredths / 360'000, hundredths / 6000 % 60, hundredths / 100 % 60,
                      hundredths % 100);
}

std::string without_first_space(const std::string& text) { return text.substr(text.starts_with(' ') ? 1 : 0); }

struct Transcribe {
  ComputeFlags compute;
  std::string weights;
  AdapterFlag adapter;
  std::vector<std::string> files;
  pretrained::TranscribeOptions options;

  void add_to(CLI::App& app) {
    app.add_option("audio", files, "Sound files of any length: WAV, FLAC, MP3, Ogg and others")->required();
    add_weights(app, weights)->required();
    adapter.add_to(app);
    app.add_option("--language", options.language,
                   "The one that is spoken, such as en or German; by default it is detected");
    app.add_flag("--translate", options.translate, "Write English, whatever is spoken");
    app.add_flag("--timestamps", options.timestamps, "Give the start and the end of each segment");
    compute.add_to(app);
  }

  void run() {
    const BackendChoice backend = compute.start();
    const pretrained::SpeechModel model(adapter.applied_to(
        pretrained::AnyModel::load(backend, pretrained::StoredModel(weights), {.quantize = compute.quantize()})));
    const bool lists_segments = options.timestamps && !compute.json;
    for (const std::string& file : files) {
      const std::string heading = files.size() > 1 ? file + ": " : "";
      if (lists_segments) {
        options.on_segment = [heading](const pretrained::Segment& each) {
          say(detail::text("{}[{} - {}] {}", heading, clock_time(each.start), clock_time(each.end),
                           without_first_space(each.text)));
        };
      }
      const pretrained::Transcript transcript = model.transcribe(file, options);
      if (!lists_segments) say(compute.json ? as_json(file, transcript).dump() : heading + transcript.text);
      if (transcript.text.empty()) warn(file + ": no speech was heard");
    }
  }

  Json as_json(const std::string& file, const pretrained::Transcript& transcript) const {
    Json line = Json::object({{"input", file}, {"text", transcript.text}, {"language", transcript.language}});
    if (!options.timestamps) return line;
    Json segments = Json::array();
    for (const auto& [start, end, said] : transcript.segments)
      segments.push_back(Json::object({{"start", start}, {"end", end}, {"text", without_first_space(said)}}));
    line.add("segments", std::move(segments));
    return line;
  }
};

}  // namespace

void define_transcribe(CLI::App& app) { define<Transcribe>(app); }

}  // namespace kiln::cli
