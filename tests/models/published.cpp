// The reference values are transformers' and torchvision's; tests/files/models/make.py writes them.

#include "tiny.hpp"

namespace kiln::test {
namespace {

template <class Model>
double logit_error(const std::string& source, const std::string& name) {
  const StateDict reference = reference_of(name);
  return error_of(pretrained::load<Model>(source).forward(Tensor<Base, 2, Int>::from(reference.at("input"))).data(),
                  reference.at("logits"));
}

template <class Model>
void check_next_token_loss(const std::string& name, const auto& embedding_of) {
  INFO(name);
  const StateDict reference = reference_of(name);
  const auto ids = Tensor<Base, 2, Int>::from(reference.at("input"));
  const auto model = pretrained::load<Model>(tiny(name));
  const auto loss = text::NextToken()(model, {slice(ids, 1, 0, -1).data(), slice(ids, 1, 1).data()});
  CHECK(error_of(loss.data(), reference.at("loss")) < 1e-5);
  CHECK(error_of(loss.backward().at(embedding_of(model)).data(), reference.at("embedding.grad")) < 1e-4);
}

TensorData patterned(const std::string& name, const Shape& shape) {
  TensorData data = TensorData::allocate(shape, DType::f32);
  const double scale = shape.rank() > 1 ? std::sqrt(12 / static_cast<double>(shape.from(1).numel())) : 0.25;
  const double offset = shape.rank() == 1 && (name.ends_with("weight") || name.ends_with("running_var")) ? 1 : 0;
  std::int64_t i = std::ssize(name);
  for (float& value : data.mutable_values<float>()) {
    value = static_cast<float>((static_cast<double>(i * i % 65521 * 40503 % 65536) / 65536 - 0.5) * scale + offset);
    ++i;
  }
  return data;
}

template <class Model>
void check_conv_net(const std::string& name) {
  auto model = nn::without_initial_values([] { return Model::make({{3, 40, 40}, 5}); });
  io::StoredTensors weights;
  for (const auto& [key, meta] : detail::metas_in_model(model)) {
    const TensorData flat = patterned(key, meta.shape).reshape({meta.shape.numel()}).cast(meta.dtype);
    weights.tensors[key] = {meta, [flat](std::int64_t first, std::int64_t count) { return flat.rows(first, count); }};
  }
  load(model, weights);
  const auto logits = model.forward(Tensor<Base, 4>::from(patterned("input", {2, 3, 40, 40})) * 40);
  CHECK(error_of(logits.data(), io::read_safetensors(tiny("conv_nets.safetensors")).tensors.at(name)) < 1e-4);
}

}  // namespace

TEST_CASE("ResNet-50 and MobileNetV2 compute what torchvision's do", "[pretrained]") {
  check_conv_net<models::ResNet50<Base>>("resnet50");
  check_conv_net<models::MobileNetV2<Base>>("mobilenet_v2");
}

TEST_CASE("decoders have transformers' loss and gradients", "[pretrained]") {
  check_next_token_loss<models::Gpt2<Training>>("gpt2", [](const auto& model) { return model.transformer.wte.weight; });
  for (const std::string name : {"llama", "qwen2"})
    check_next_token_loss<models::Llama<Training>>(name,
                                                   [](const auto& model) { return model.model.embed_tokens.weight; });
}

TEST_CASE("loading a model draws no random number", "[pretrained]") {
  seed(5);
  const auto expected = Tensor<Base, 1>::rand({3}).to_vector();
  seed(5);
  pretrained::load<models::Gpt2<Base>>(tiny("gpt2"));
  CHECK(Tensor<Base, 1>::rand({3}).to_vector() == expected);
}

TEST_CASE("GPT-2's first files, without a prefix and with masks, load too", "[pretrained]") {
  const CopiedModel old("gpt2");
  old.change_tensors([](StateDict& tensors) {
    StateDict bare{{"h.0.attn.bias", TensorData::full({1, 1, 32, 32}, 1, DType::f32)}};
    for (const auto& [name, data] : tensors) bare[name.substr(name.find('.') + 1)] = data;
    tensors = bare;
  });
  CHECK(logit_error<models::Gpt2<Base>>(old.path, "gpt2") < 1e-5);
}

TEST_CASE("GPT-2's sizes may have the names that other models use", "[pretrained]") {
  const CopiedModel folder("gpt2");
  folder.set("n_head", "null");
  folder.set("num_attention_heads", "3");
  CHECK(logit_error<models::Gpt2<Base>>(folder.path, "gpt2") < 1e-5);
}

TEST_CASE("shards of bf16 load as f32, and a missing one is named", "[pretrained]") {
  const CopiedModel folder("llama");
  std::array<io::TensorFile, 2> shards;
  Json places = Json::object();
  for (const auto& [name, data] : io::read_safetensors(folder.path + "/model.safetensors").tensors) {
    const std::size_t shard = places.keys().size() % 2;
    shards[shard].tensors[name] = data.cast(DType::bf16);
    places.add(name, fmt::format("part{}.safetensors", shard));
  }
  std::filesystem::remove(folder.path + "/model.safetensors");
  io::write_file(folder.path + "/model.safetensors.index.json", Json::object({{"weight_map", places}}).dump());
  io::write_safetensors(folder.path + "/part0.safetensors", shards[0]);
  CHECK_THROWS_WITH(pretrained::load<models::Llama<Base>>(folder.path), says("part1.safetensors") && says("missing"));
  io::write_safetensors(folder.path + "/part1.safetensors", shards[1]);
  const StateDict loaded = nn::state_dict(pretrained::load<models::Llama<Base>>(folder.path));
  for (const auto& [name, data] : shards[1].tensors) CHECK(loaded.at(name) == data.cast(DType::f32));
}

TEST_CASE("a config that Kiln cannot follow is refused by name", "[pretrained]") {
  using Case = std::array<std::string, 3>;
  const auto [key, value, words] =
      GENERATE(Case{"model_type", R"("mamba")", "mamba"},
               Case{"architectures", R"(["LlamaForQuestionAnswering"])", "LlamaForQuestionAnswering"},
               Case{"hidden_act", R"("mish")", "mish"}, Case{"rope_parameters", R"({"rope_type": "yarn"})", "yarn"},
               Case{"quantization_config", R"({"bits": 4})", "quantization_config"},
               Case{"is_causal", "false", "is_causal"}, Case{"sliding_window", "4", "sliding_window"},
               Case{"num_hidden_layers", "3", "layers.2"}, Case{"num_hidden_layers", "1", "layers.1"},
               Case{"intermediate_size", "16000000", "16000000"}, Case{"hidden_size", "6000000000", "6000000000"},
               Case{"num_key_value_heads", "0", "num_key_value_heads"}, Case{"vocab_size", R"("many")", "vocab_size"});
  const CopiedModel folder("llama");
  folder.set(key, value);
  CHECK_THROWS_WITH(pretrained::load<models::Llama<Base>>(folder.path), says(words));
}

TEST_CASE("generation streams its text, and stops where it must", "[pretrained]") {
  const auto model = pretrained::TextModel::open<Base>(tiny("gpt2"));
  const Ints greedy = reference_of("gpt2").at("greedy").to_vector<std::int64_t>();
  std::string streamed;
  text::GenerateOptions options{
      .max_tokens = 12, .sampling = {.temperature = 0}, .on_text = [&](std::string_view piece) { streamed += piece; }};
  const text::Generation whole = model.generate("In the kiln", options);
  CHECK(whole.ids == greedy);
  CHECK(whole.text == streamed);
  options.max_tokens = 100;
  const text::Generation full = model.generate("In the kiln", options);
  CHECK(full.is_context_full);
  CHECK(full.prompt_ids.size() + full.ids.size() == 33);
  options.slides = true;
  CHECK(model.generate("In the kiln", options).ids.size() == 100);
  options.end_tokens = {greedy[0]};
  CHECK(model.generate("In the kiln", options).ids == Ints{greedy[0]});
  CHECK_THROWS_WITH(model.generate(std::string(33, 'x')), says("33 tokens") && says("32"));
  CHECK_THROWS_WITH(model.generate("\xFF"), says("UTF-8"));
}

TEST_CASE("a text's vector and logits do not depend on its batch", "[pretrained]") {
  const auto model = pretrained::TextModel::open<Base>(tiny("bert"));
  const Names texts{"good", "a bad one", std::string(99, 'a') + " b", "so so"};
  CHECK(error_of(model.embed(texts), model.embed(texts, 1)) < 1e-5);
  CHECK(error_of(model.classify(texts), model.classify(texts, 1)) < 1e-5);
  CHECK(model.classes() == Names{"low", "mid", "high"});
  CHECK_THROWS_WITH(model.generate("good"), says("encoder"));
}

TEST_CASE("a classifier that leaves the padding out has the same logits and gradients", "[pretrained]") {
  auto model = pretrained::load<models::Bert<Training>>(tiny("bert"));
  nn::set_training(model, false);
  auto batch = detail::TokenBatch<Training>::from(
      text::pad({{2, 9, 8, 3}, {2}, {2, 5, 6, 7, 8, 3}, {2, 11, 12, 3}, {2, 3}}), Device::cpu());
  REQUIRE(batch.lengths == Ints{4, 1, 6, 4, 2});
  const auto packed = batch.classified_by(model);
  batch.lengths.clear();
  const auto padded = batch.classified_by(model);
  CHECK(error_of(packed.data(), padded.data()) < 1e-5);
  const auto gradient = [&](const Tensor<Training, 2>& logits) {
    const auto labels = Tensor<Training, 1, Int>::from({0, 1, 2, 1, 0}, {5});
    return cross_entropy(logits, labels).backward().at(model.bert.embeddings.word_embeddings.weight).data();
  };
  CHECK(error_of(gradient(packed), gradient(padded)) < 1e-5);
  CHECK(detail::TokenBatch<Training>::from(text::pad({{text::padding_id, 2}, {2}}), Device::cpu()).lengths.empty());
}

TEST_CASE("embeddings are cut, pooled and normalised as the folder says", "[pretrained]") {
  const CopiedModel folder("bert");
  const auto embed = [&] { return pretrained::TextModel::open<Base>(folder.path).embed({"good bad good"}); };
  const auto bert = pretrained::load<models::Bert<Base>>(folder.path);
  const auto hidden = [&](const Ints& ids) {
    return bert.hidden_states(Tensor<Base, 2, Int>::from(ids, {1, ids.size()}));
  };
  CHECK(error_of(embed(), mean(hidden({2, 56, 57, 56, 3}), 1).data()) < 1e-5);

  folder.scratch.write("model/sentence_bert_config.json", R"({"max_seq_length": 4})");
  folder.scratch.write("model/pool/config.json",
                       R"({"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false})");
  folder.scratch.write("model/modules.json",
                       R"([{"type": "models.Pooling", "path": "pool"}, {"type": "models.Normalize"}])");
  const auto first = select(hidden({2, 56, 57, 3}), 1, 0);
  CHECK(error_of(embed(), (first / sqrt(sum(first * first))).data()) < 1e-5);

  folder.scratch.write("model/modules.json", R"([{"type": "models.Dense", "path": "2_Dense"}])");
  CHECK_THROWS_WITH(embed(), says("Dense"));
}

TEST_CASE("LoRA trains only its updates, and merges into an ordinary model", "[pretrained]") {
  auto model = pretrained::load<models::Gpt2<Training>>(tiny("gpt2"));
  const StateDict before = nn::state_dict(model);
  const auto ids = Tensor<Training, 2, Int>::from(reference_of("gpt2").at("input"));
  nn::add_lora(model, {.rank = 2});
  CHECK(error_of(model.forward(ids).data(), reference_of("gpt2").at("logits")) < 1e-5);

  optim::Adam<Training> optimizer({.lr = 0.1});
  train::Trainer trainer(model, optimizer, text::NextToken());
  const data::Example batch{slice(ids, 1, 0, -1).data(), slice(ids, 1, 1).data()};
  const double first = trainer.step(batch);
  CHECK(trainer.step(batch) < first);
  for (const auto& [name, state] : optimizer.state_dict()) CHECK_THAT(name, !says("weight") && !says("bias"));

  const TensorData adapted = model.forward(ids).data();
  nn::merge_lora(model);
  CHECK(error_of(model.forward(ids).data(), adapted) < 1e-5);
  for (const auto& [name, data] : nn::state_dict(model))
    CHECK((data != before.at(name)) == (data.shape().rank() == 2 && name.starts_with("transformer.h.")));
}

}  // namespace kiln::test
