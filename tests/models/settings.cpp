// What the files beside a model's weights say is followed, or refused by name.

#include <set>

#include "tiny.hpp"

namespace kiln::test {
namespace {

/// The tiny GPT-2 with one setting in its generation_config.json.
pretrained::TextModel generator_with(const std::string& key, const std::string& json) {
  const CopiedModel folder("gpt2");
  folder.set(key, json, "generation_config.json");
  return folder.open();
}

Ints written_by(const pretrained::TextModel& model, text::GenerateOptions options = {}) {
  if (!options.max_tokens) options.max_tokens = 12;
  return model.generate("In the kiln", options).ids;
}

Ints greedy_ids() { return reference_of("gpt2").at("greedy").to_vector<std::int64_t>(); }

}  // namespace

TEST_CASE("a model is greedy unless its files or its user ask for sampling", "[settings]") {
  const auto plain = generator_with("temperature", "9");
  CHECK(written_by(plain) == greedy_ids());
  CHECK(written_by(plain, {.sampling = {.top_k = 20}}) != greedy_ids());
  const auto sampling = generator_with("do_sample", "true");
  CHECK(written_by(sampling, {.sampling = {.temperature = 0}}) == greedy_ids());
  CHECK(written_by(sampling, {.sampling = {.temperature = 9, .min_p = 1}}) == greedy_ids());
  const auto drawn_after = [&](std::uint64_t value) {
    seed(value);
    return written_by(sampling);
  };
  CHECK(drawn_after(1) == drawn_after(1));
  CHECK(drawn_after(1) != drawn_after(2));
}

TEST_CASE("generation follows the penalty that transformers applies", "[settings]") {
  const Ints expected = reference_of("gpt2").at("penalized").to_vector<std::int64_t>();
  REQUIRE(expected != greedy_ids());
  const auto model = generator_with("repetition_penalty", "1.5");
  CHECK(written_by(model) == expected);
  CHECK(written_by(model, {.repetition_penalty = 1}) == greedy_ids());
}

TEST_CASE("generation follows the files' bans and lengths", "[settings]") {
  const Ints greedy = greedy_ids();
  const Ints unrepeated = written_by(generator_with("no_repeat_ngram_size", "1"));
  CHECK(std::set(unrepeated.begin(), unrepeated.end()).size() == unrepeated.size());
  const std::string first = fmt::format("[{}]", greedy[0]);
  CHECK(std::ranges::count(written_by(generator_with("suppress_tokens", first)), greedy[0]) == 0);
  CHECK(written_by(generator_with("begin_suppress_tokens", first))[0] != greedy[0]);
  const Ints diverted = written_by(generator_with("bad_words_ids", fmt::format("[[{}, {}]]", greedy[0], greedy[1])));
  CHECK((diverted[0] == greedy[0] && diverted[1] != greedy[1]));

  CHECK(written_by(generator_with("eos_token_id", first)).size() == 1);
  CHECK(written_by(generator_with("min_new_tokens", "3"), {.end_tokens = {greedy[0]}}).size() > 3);
  CHECK(generator_with("max_new_tokens", "3").generate("In the kiln").ids.size() == 3);
  const text::Generation limited = generator_with("max_length", "14").generate("In the kiln");
  CHECK(limited.prompt_ids.size() + limited.ids.size() == 14);
}

TEST_CASE("a way of generating that Kiln lacks is refused, and stops nothing else", "[settings]") {
  const auto beams = generator_with("num_beam_groups", "4");
  CHECK_THROWS_WITH(written_by(beams), says("generation_config.json") && says("num_beam_groups"));
  CHECK(beams.embed({"clay"}).shape()[0] == 1);
  const auto typical = generator_with("typical_p", "0.5");
  CHECK(written_by(typical) == greedy_ids());
  CHECK_THROWS_WITH(written_by(typical, {.sampling = {.temperature = 1}}), says("typical_p"));
  CHECK(written_by(generator_with("my_notes", R"("anything")")) == greedy_ids());
}

TEST_CASE("a chat is laid out by the model's template, wherever that is kept", "[settings]") {
  const CopiedModel folder("qwen2");
  const auto prompt = [&](const Json& variables = Json::object()) {
    const auto model = folder.open();
    return model.tokenizer().decode(model.chat({{"user", "Hi"}}, {.max_tokens = 1}, variables).prompt_ids);
  };
  CHECK_THROWS_WITH(prompt(), says("no chat template"));
  folder.set("eos_token", R"("<|im_end|>")", "tokenizer_config.json");
  folder.set("chat_template", R"([{"name": "tools", "template": "x"},
                                  {"name": "default", "template": "{{ messages[0].content + eos_token }}"}])",
             "tokenizer_config.json");
  CHECK(prompt() == "Hi<|im_end|>");
  io::write_file(folder.path + "/chat_template.jinja", "{{ messages[0].role }} {{ mood }}");
  CHECK(prompt(Json::object({{"mood", "glad"}})) == "user glad");
}

TEST_CASE("an open model needs its files no more", "[settings]") {
  const CopiedModel folder("qwen2");
  folder.scratch.write("model/modules.json", R"([{"type": "models.Normalize"}])");
  folder.scratch.write("model/chat_template.jinja", "clay");
  folder.set("max_new_tokens", "2", "generation_config.json");
  const auto model = folder.open();
  std::filesystem::remove_all(folder.path);
  const auto vector = Tensor<Base, 2>::from(model.embed({"the kiln"}));
  CHECK(sum(vector * vector).item() == Approx(1));
  CHECK(model.chat({{"user", "Hi"}}).ids.size() == 2);
}

TEST_CASE("a model's files are found after the working directory has changed", "[settings]") {
  namespace fs = std::filesystem;
  const fs::path before = fs::current_path();
  fs::current_path(tiny(""));
  const pretrained::Files files("bert");
  fs::current_path(before);
  CHECK(files.find("tokenizer.json").has_value());
}

TEST_CASE("sentence-transformers' settings cut a vector, or are refused", "[settings]") {
  const CopiedModel folder("bert");
  const TensorData whole = folder.open().embed({"good"});
  folder.set("truncate_dim", "3", "config_sentence_transformers.json");
  CHECK(folder.open().embed({"good"}) == whole.crop({0, 0}, {1, 3}));
  using Case = std::pair<std::string, std::string>;
  const auto [key, value] =
      GENERATE(Case{"processing_kwargs", R"({"text": {"max_length": 2}})"},
               Case{"modality_config", R"({"message": {}})"}, Case{"transformer_task", R"("fill-mask")"});
  folder.set(key, value, "sentence_bert_config.json");
  CHECK_THROWS_WITH(folder.open().embed({"good"}), says(key));
}

TEST_CASE("an adapter beside the weights is not passed over", "[settings]") {
  const CopiedModel folder("llama");
  folder.set("r", "2", "adapter_config.json");
  CHECK_THROWS_WITH(folder.open(), says("adapter"));
}

TEST_CASE("a classifier reads a pair with its token types, whatever its batch holds", "[settings]") {
  const auto bert = pretrained::load<models::Bert<Base>>(tiny("bert"));
  const auto row = [](const Ints& ids) { return Tensor<Base, 2, Int>::from(ids, {1, ids.size()}); };
  const TensorData logits = CopiedModel("bert").open().classify_pairs({{"good", "bad bad"}, {"bad"}});
  CHECK(error_of(logits.rows(0, 1), bert.classify(row({2, 56, 3, 57, 57, 3}), {}, row({0, 0, 0, 1, 1, 1})).data()) <
        1e-5);
  CHECK(error_of(logits.rows(1, 1), bert.classify(row({2, 57, 3})).data()) < 1e-5);
}

TEST_CASE("the length that a classifier was trained at is written where transformers reads it", "[settings]") {
  const Scratch folder;
  const pretrained::Files files(tiny("bert"));
  files.copy_to(folder / "run", pretrained::with_max_length(files.config(), 5));
  const text::Tokenizer written = pretrained::Files(folder / "run").tokenizer();
  CHECK(written.model_max_length() == 5);
  CHECK(written.encode_pair({"Good", "bad"}).types == files.tokenizer().encode_pair({"Good", "bad"}).types);
}

TEST_CASE("an image processor's crop is followed, and a written one reads back", "[settings]") {
  const CopiedModel folder("vit");
  const auto read = [&](const std::string& json) {
    folder.scratch.write("model/preprocessor_config.json", json);
    return pretrained::Files(folder.path).preprocessing().value();
  };
  // Of 11 columns, transformers keeps 1 to 8, and torchvision 2 to 9.
  const TensorData ramp = expand(reshape(arange<Base>(11), {1, 1, 11}), {3, 11, 11}).data().cast(DType::u8);
  const data::Preprocessing convnext =
      read(R"({"image_processor_type": "ConvNextImageProcessor", "size": 8, "crop_pct": 0.7, "do_normalize": false})");
  CHECK(convnext.apply(ramp) == data::to_float(ramp.crop({0, 1, 1}, {3, 8, 8})));
  CHECK_THROWS_WITH(read(R"({"image_processor_type": "DonutImageProcessor"})"), says("DonutImageProcessor"));

  const pretrained::Files source(tiny("vit"));
  source.copy_to(folder.scratch / "run", source.config(), convnext);
  CHECK(pretrained::Files(folder.scratch / "run").preprocessing()->apply(ramp) == convnext.apply(ramp));
}

TEST_CASE("a padding token's embedding gets no gradient", "[settings]") {
  const auto bert = pretrained::load<models::Bert<Training>>(tiny("bert"));
  const auto gradients = sum(bert.classify(Tensor<Training, 2, Int>::from({2, 0, 3}, {1, 3}))).backward();
  const auto of_tokens = abs(gradients.at(bert.bert.embeddings.word_embeddings.weight));
  CHECK(sum(select(of_tokens, 0, 0)).item() == 0);
  CHECK(sum(select(of_tokens, 0, 2)).item() > 0);
}

}  // namespace kiln::test
