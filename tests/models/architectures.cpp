// The reference values are transformers'; tests/files/models/make_jobs.py writes them.

#include "kiln/tasks.hpp"
#include "tiny.hpp"

namespace kiln::test {
namespace {

const Names text_architectures{"distilbert", "roberta", "mpnet", "modernbert", "qwen3", "mistral", "t5", "bart"};

StateDict tensors_in(const std::string& folder) { return io::read_safetensors(folder + "/model.safetensors").tensors; }

}  // namespace

TEST_CASE("each architecture computes what transformers' does", "[pretrained]") {
  Names all = text_architectures;
  all.insert(all.end(), {"dinov2", "resnet"});
  for (const std::string& name : all) {
    INFO(name);
    const StateDict reference = reference_of(name);
    const auto model = pretrained::AnyModel::open<Base>(tiny(name));
    CHECK(error_of(compile(model).predict(reference.at("input")), reference.at("logits")) < 1e-4);
    if (reference.contains("vectors"))
      CHECK(error_of(model.embed(reference.at("input")), reference.at("vectors")) < 1e-4);
  }
}

TEST_CASE("Whisper computes what transformers' does", "[pretrained]") {
  StateDict inputs = reference_of("whisper");
  const TensorData expected = inputs.extract("logits").mapped();
  CHECK(error_of(pretrained::AnyModel::open<Base>(tiny("whisper")).run(inputs).at("logits"), expected) < 1e-4);
}

TEST_CASE("padding changes no architecture's vectors", "[pretrained]") {
  for (const std::string& name : text_architectures) {
    INFO(name);
    const auto model = pretrained::TextModel::open<Base>(tiny(name));
    const Names texts{"the kiln was fired", "a kiln is", "the hot kiln"};
    CHECK(error_of(model.embed(texts), model.embed(texts, 1)) < 1e-4);
  }
}

TEST_CASE("each architecture of text learns classes, under the names that transformers has for them", "[pretrained]") {
  using Case = std::array<std::string, 3>;
  const auto [name, class_name, last_layer] =
      GENERATE(Case{"distilbert", "DistilBert", "classifier"}, Case{"roberta", "Roberta", "classifier.out_proj"},
               Case{"mpnet", "MPNet", "classifier.out_proj"}, Case{"modernbert", "ModernBert", "classifier"},
               Case{"qwen3", "Qwen3", "score"}, Case{"mistral", "Mistral", "score"},
               Case{"t5", "T5", "classification_head.out_proj"}, Case{"bart", "Bart", "classification_head.out_proj"});
  INFO(name);
  const Scratch scratch;
  std::string rows = "text,label\n";
  for (int i = 0; i < 100; ++i) rows += i % 2 == 0 ? "the kiln,first\n" : "a wet pot on it,second\n";
  const tasks::TrainedRun run = tasks::train<Base>({.data = scratch.write("texts.csv", rows),
                                                    .init = tiny(name),
                                                    .out = scratch / "run",
                                                    .epochs = 15,
                                                    .lr = 0.02,
                                                    .prints_progress = false});
  CHECK(run.test.value().scores.at("accuracy") == 1);
  CHECK(tensors_in(run.folder).at(last_layer + ".weight").shape()[0] == 2);
  CHECK(pretrained::Files(run.folder).config().at("architectures") ==
        Json::array({class_name + "ForSequenceClassification"}));
  const auto trained = pretrained::TextModel::open<Base>(run.folder);
  const Names texts{"a wet pot on it", "the kiln"};
  CHECK(argmax(Tensor<Base, 2>::from(trained.classify(texts)), 1).to_vector() == Ints{1, 0});
  CHECK(error_of(trained.classify(texts), trained.classify(texts, 1)) < 1e-4);
}

TEST_CASE("a new classifier keeps the layers of the old head that still fit", "[pretrained]") {
  Names fresh;
  const auto weights =
      pretrained::with_new_classifier(pretrained::Files(tiny("modernbert")).weights(), {"a", "b", "c"}, &fresh);
  CHECK(fresh == Names{"classifier"});
  CHECK(weights.file.tensors.at("head.dense.weight").read() == tensors_in(tiny("modernbert")).at("head.dense.weight"));
}

TEST_CASE("a model that renames its fields changes backend whole", "[pretrained]") {
  const StateDict reference = reference_of("bart");
  const auto model = inner(pretrained::load<models::Bart<Training>>(tiny("bart")));
  const auto logits = model.token_logits(model.hidden_states(Tensor<Base, 2, Int>::from(reference.at("input"))));
  CHECK(error_of(logits.data(), reference.at("logits")) < 1e-4);
  CHECK(nn::state_dict(model) == tensors_in(tiny("bart")));
}

TEST_CASE("an encoder whose config names a head that its file lacks is a bare one", "[pretrained]") {
  const CopiedModel folder("roberta");
  const TensorData expected = folder.open().embed({"the kiln"});
  folder.change_tensors([](StateDict& tensors) {
    std::erase_if(tensors, [](const auto& entry) { return entry.first.starts_with("lm_head."); });
  });
  CHECK(folder.open().embed({"the kiln"}) == expected);
  CHECK_THROWS_WITH(folder.open().fill_mask("the <mask>"), says("no head that fills masks"));
}

TEST_CASE("a T5 with a head of its own does not read its logits from the embedding", "[pretrained]") {
  const CopiedModel folder("t5");
  folder.change_tensors([](StateDict& tensors) {
    tensors["lm_head.weight"] = (Tensor<Base, 2>::from(tensors.at("shared.weight")) * 2).data();
  });
  folder.set("scale_decoder_outputs", "null");
  folder.set("tie_word_embeddings", "false");
  const StateDict reference = reference_of("t5");
  const auto unscaled = Tensor<Base, 3>::from(reference.at("logits")) * std::sqrt(8.0);
  CHECK(error_of(pretrained::AnyModel::open<Base>(folder.path).predict(reference.at("input")), (unscaled * 2).data()) <
        1e-4);
}

TEST_CASE("a config of a further architecture that Kiln cannot follow is refused by name", "[pretrained]") {
  using Case = std::array<std::string, 4>;
  const auto [name, key, value, words] = GENERATE(
      Case{"roberta", "pad_token_id", "null", "pad_token_id"},
      Case{"modernbert", "layer_types", "[\"full_attention\"]", "layer_types"},
      Case{"qwen3", "use_sliding_window", "true", "use_sliding_window"},
      Case{"mistral", "sliding_window", "0", "sliding_window"},
      Case{"t5", "relative_attention_max_distance", "3", "buckets"},
      Case{"bart", "decoder_attention_heads", "3", "divide"}, Case{"resnet", "depths", "[1]", "depths"},
      Case{"resnet", "hidden_act", "\"silu\"", "hidden_act"}, Case{"dinov2", "mlp_ratio", "1e300", "mlp_ratio"},
      Case{"bert", "model_type", "\"mamba\"", "torch.export.save"});
  const CopiedModel folder(name);
  folder.set(key, value);
  CHECK_THROWS_WITH(pretrained::AnyModel::open<Base>(folder.path), says(words));
}

TEST_CASE("a GGUF file is named as one", "[pretrained]") {
  const Scratch scratch;
  const std::string file = scratch.write("only/model.gguf", std::string("GGUF\3\0\0\0", 8) + std::string(40, '\1'));
  for (const std::string& source : {file, scratch / "only", std::string("hf:owner/name/model.gguf")})
    CHECK_THROWS_WITH(pretrained::StoredModel(source), says("is a GGUF file"));
}

}  // namespace kiln::test
