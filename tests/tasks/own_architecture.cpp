// An architecture from outside the library, in one file: Baidu's ERNIE, which is made of BERT's blocks.

#include "kiln/tasks.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

template <Backend B>
struct Ernie {
  using Config = models::BertConfig;

  Config config;
  models::BertBody<B> ernie;
  nn::Dropout<B> dropout;
  std::optional<nn::Linear<B>> classifier;

  static std::vector<models::Architecture> architectures() {
    const models::TransformersNames names{
        .classes = {{"ErnieModel", models::Head::none},
                    {"ErnieForSequenceClassification", models::Head::classifier, {"classifier"}}},
        .body = "ernie",
        .pooler = "ernie.pooler.dense",
        .tokenizer_class = "BertTokenizer"};
    return {{.name = "ernie",
             .model_type = "ernie",
             .input = models::Input::text,
             .last_layer = "classifier",
             .transformers = names}};
  }

  static void read_config(const Json& json, Config& config) {
    models::require_setting(json, "use_task_id", false);
    models::Bert<B>::read_config(json, config);
  }

  static Ernie make(const Config& config) {
    const auto parts = models::Bert<B>::make(config);
    return {config, parts.bert, parts.token_heads.dropout, parts.classifier};
  }

  std::int64_t context_length() const { return config.max_position_embeddings; }

  Tensor<B, 3> hidden_states(const Tensor<B, 2, Int>& ids, const models::TokenMask<B>& mask) const {
    const auto positions = models::token_positions(ids, 0, config.vocab_size, context_length());
    return ernie.encoder.forward(ernie.embeddings.forward(ids, positions),
                                 models::TokenLayout<B>(models::hiding_padding(mask)));
  }

  Tensor<B, 2> classify(const Tensor<B, 2, Int>& ids, const models::TokenMask<B>& mask) const {
    const auto pooled = tanh(ernie.pooler->dense.forward(select(hidden_states(ids, mask), 1, 0)));
    return classifier->forward(dropout.forward(pooled));
  }
};

/// The tiny BERT that transformers wrote, under ERNIE's names.
std::string ernie_folder(const Scratch& scratch) {
  const std::string bert = test_file("models/bert/");
  Json config = detail::with_setting(Json::parse(io::read_file(bert + "config.json")), "model_type", "ernie");
  config = detail::with_setting(config, "architectures", Json::array({"ErnieForSequenceClassification"}));
  scratch.write("ernie/config.json", config.dump());
  scratch.write("ernie/tokenizer.json", io::read_file(bert + "tokenizer.json"));
  io::TensorFile renamed;
  for (const auto& [name, data] : io::read_safetensors(bert + "model.safetensors").tensors)
    renamed.tensors[name.starts_with("bert.") ? "ernie" + name.substr(4) : name] = data;
  io::write_safetensors(scratch / "ernie/model.safetensors", renamed);
  return scratch / "ernie";
}

}  // namespace

TEST_CASE("an architecture from outside the library opens a transformers folder, and trains from it", "[tasks]") {
  const Scratch scratch;
  const std::string folder = ernie_folder(scratch);
  CHECK_THROWS_WITH(pretrained::AnyModel::open<Base>(folder), says("does not implement the model_type 'ernie'"));

  pretrained::add_architecture<Ernie>();
  const StateDict reference = io::read_safetensors(test_file("models/bert/reference.safetensors")).tensors;
  CHECK(error_of(pretrained::AnyModel::open<Base>(folder).predict(reference.at("input")), reference.at("logits")) <
        1e-5);

  std::string rows = "text,label\n";
  for (int i = 0; i < 200; ++i) rows += i % 2 == 0 ? "a b a,first\n" : "c d d,second\n";
  const tasks::TrainedRun run = tasks::train<Base>({.data = scratch.write("texts.csv", rows),
                                                    .init = folder,
                                                    .out = scratch / "run",
                                                    .epochs = 10,
                                                    .lr = 0.01,
                                                    .prints_progress = false});
  CHECK(run.test.value().scores.at("accuracy") == 1);
  const auto trained = pretrained::AnyModel::open<Base>(run.folder);
  CHECK(trained.card().model == "ernie");
  CHECK(trained.files()->config().at("architectures") == Json::array({"ErnieForSequenceClassification"}));
  CHECK_THAT(tasks::predict(trained, {scratch.write("new.txt", "c d d\n")}).at(0).text,
             Catch::Matchers::StartsWith("second"));
}

}  // namespace kiln::test
