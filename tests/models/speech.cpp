#include "sounds.hpp"
#include "tiny.hpp"

namespace kiln::test {
namespace {

Floats chirp(std::size_t samples) {
  Floats all(samples);
  for (std::size_t i = 0; i < samples; ++i) all[i] = static_cast<float>(std::sin(std::pow(i % 12'000, 2) * 5e-5) / 2);
  return all;
}

}  // namespace

TEST_CASE("a mel spectrogram is that of transformers' feature extractor", "[audio]") {
  Floats samples = chirp(12'000);
  samples.resize(16'000);
  const auto power = audio::mel_spectrogram(Tensor<Base, 1>::from(samples, {samples.size()}), {.n_mels = 8});
  const auto levels = log10(clamp_min(slice(power, 1, 0, 100), 1e-10));
  const auto expected = select(Tensor<Base, 3>::from(reference_of("whisper").at("input_features")), 0, 0) * 4 - 4;
  CHECK(error_of(maximum(levels, max(levels) - 8).data(), expected.data()) < 1e-3);
}

TEST_CASE("Whisper detects, transcribes, translates and times as transformers does", "[audio]") {
  const auto model = pretrained::SpeechModel::open<Base>(tiny("whisper"));
  const Json facts = facts_of("whisper");
  const pretrained::Transcript plain = model.transcribe(chirp(12'000), 16'000);
  CHECK(plain.language == facts.at("language").string());
  CHECK(plain.text == facts.at("text").string());
  CHECK(model.transcribe(chirp(12'000), 16'000, {.language = "English", .translate = true}).text ==
        facts.at("translation").string());

  const pretrained::Segment first =
      model.transcribe(chirp(12'000), 16'000, {.language = "en", .timestamps = true}).segments.at(0);
  const std::vector<Json>& expected = facts.at("first_segment").items();
  CHECK(first.start == Approx(expected[0].real()));
  CHECK(first.end == Approx(std::min(expected[1].real(), 0.75)));
  CHECK(first.text == expected[2].string());
  CHECK_THROWS_WITH(model.transcribe(chirp(100), 16'000, {.language = "French"}), says("knows de, en"));
}

TEST_CASE("a long sound is heard in order to its end, and its silence gives no words", "[audio]") {
  const auto model = pretrained::SpeechModel::open<Base>(tiny("whisper"));
  Floats samples = chirp(40'000);
  samples.insert(samples.begin(), 32'000, 0.0F);
  const Scratch scratch;
  std::size_t streamed = 0;
  const pretrained::Transcript whole =
      model.transcribe(write_sound(scratch / "long.wav", samples, 16'000, 1),
                       {.on_segment = [&](const pretrained::Segment&) { ++streamed; }});
  CHECK(whole.text == model.transcribe(samples, 16'000).text);
  REQUIRE(streamed == whole.segments.size());
  REQUIRE(streamed > 2);
  double now = 2;
  for (const pretrained::Segment& segment : whole.segments) {
    CHECK((now <= segment.start && segment.start <= segment.end));
    now = segment.end;
  }
  CHECK((now > 3.5 && now <= 4.5));
  CHECK(model.transcribe(Floats(50'000), 16'000).segments.empty());
}

TEST_CASE("Whisper's files limit its tokens, and say what counts as noise", "[audio]") {
  const CopiedModel folder("whisper");
  const auto text = [&] {
    return pretrained::SpeechModel::open<Base>(folder.path).transcribe(chirp(12'000), 16'000).text;
  };
  folder.set("max_new_tokens", "3", "generation_config.json");
  CHECK(text() == facts_of("whisper").at("text").string().substr(0, 3));
  folder.set("no_speech_threshold", "0", "generation_config.json");
  folder.set("logprob_threshold", "0", "generation_config.json");
  CHECK(text().empty());
}

TEST_CASE("the language that a tuned Whisper's files fix is used", "[audio]") {
  const CopiedModel folder("whisper");
  const bool is_older_form = GENERATE(false, true);
  const bool is_english = facts_of("whisper").at("language") == Json("en");
  if (is_older_form)
    folder.set("forced_decoder_ids", is_english ? "[[1, 30]]" : "[[1, 29]]", "generation_config.json");
  else
    folder.set("language", is_english ? R"("german")" : R"("<|en|>")", "generation_config.json");
  CHECK(pretrained::SpeechModel::open<Base>(folder.path).transcribe(chirp(12'000), 16'000).language ==
        (is_english ? "de" : "en"));
}

}  // namespace kiln::test
