// Instructions as tokens, and adapters.

#include "kiln/tasks.hpp"
#include "tiny.hpp"

namespace kiln::test {
namespace {

using pretrained::Adapter;
using pretrained::AnyModel;

constexpr std::string_view two_turns =
    R"({"messages": [{"role": "user", "content": "ab"}, {"role": "assistant", "content": "cd"}, )"
    R"({"role": "user", "content": "e"}, {"role": "assistant", "content": "f"}]})";

text::AnsweredTokens tokens_of(const CopiedModel& folder, std::string_view lines, std::int64_t context = 64) {
  folder.scratch.write("data.jsonl", std::string(lines));
  return pretrained::answered_tokens(pretrained::Files(folder.path),
                                     text::Instructions::read(folder.scratch / "data.jsonl"), context);
}

/// What counts in the loss of each sample, as text.
Names answers_in(const CopiedModel& folder, std::string_view lines, std::int64_t context = 64) {
  Names answers;
  for (auto [input, target] : tokens_of(folder, lines, context).samples) {
    std::erase(target, default_ignore_index);
    answers.push_back(pretrained::Files(folder.path).tokenizer().decode(target));
  }
  return answers;
}

/// Of several lengths, so that a mean over tokens is none over samples.
std::string write_completions(const CopiedModel& folder) {
  std::string lines;
  for (int i = 0; i < 6; ++i)
    lines += Json::object({{"prompt", std::string(1 + i % 2, 'k')},
                           {"completion", std::string(" fired at etruria").substr(0, 2 + 3 * i)}})
                 .dump() +
             '\n';
  for (const std::string split : {"train", "test"}) folder.scratch.write("data/" + split + ".jsonl", lines);
  return folder.scratch / "data";
}

tasks::TrainedRun tune(const CopiedModel& folder, const std::string& out, tasks::TrainOptions options) {
  if (options.data.empty()) options.data = write_completions(folder);
  options.init = folder.path;
  options.out = folder.scratch / out;
  options.batch_size = 6;
  options.prints_progress = false;
  return tasks::train<Base>(options);
}

const TensorData some_tokens = text::pad({{5, 9, 14, 1}});

}  // namespace

TEST_CASE("only the answers of a chat count, with what ends them", "[tuning]") {
  const ChatModel folder;
  CHECK(answers_in(folder, two_turns) == Names{"cd<|im_end|>f<|im_end|>"});
  const auto [input, target] = tokens_of(folder, two_turns).get(0);
  CHECK(folder.open().tokenizer().decode(input) ==
        "<|im_start|>uab<|im_end|><|im_start|>acd<|im_end|><|im_start|>ue<|im_end|><|im_start|>af");
  CHECK(target[6] == input[7]);

  CHECK(
      answers_in(
          folder,
          R"({"prompt": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}, {"role": "user", "content": "c"}], )"
          R"("completion": [{"role": "assistant", "content": "d"}]})") == Names{"d<|im_end|>"});
  // "th" is one token, but the model will see the prompt alone.
  CHECK(answers_in(folder,
                   "\r\n"
                   R"({"prompt": "at", "completion": "h", "id": 3})") == Names{"h<|endoftext|>"});
}

TEST_CASE("where a template rewrites earlier answers, each answer is a sample of its own", "[tuning]") {
  const ChatModel folder(
      "{% for m in messages %}<|im_start|>{{ m.role[0] }}{{ 'x' if loop.last and m.role == 'assistant' }}{{ m.content "
      "}}<|im_end|>{% endfor %}");
  CHECK(answers_in(folder, two_turns) == Names{"xcd<|im_end|>", "xf<|im_end|>"});
  const ChatModel moving("{{ messages | length }}" + std::string(ChatModel::turns));
  CHECK_THROWS_WITH(tokens_of(moving, two_turns), says("line 1") && says("before message 2"));
}

TEST_CASE("a system message that moves to the last question is learned where the model will see it", "[tuning]") {
  const ChatModel folder(
      "{% for m in messages if m.role != 'system' %}<|im_start|>{{ m.role[0] }}"
      "{{ messages[0].content if loop.last and m.role == 'user' and messages[0].role == 'system' }}{{ m.content "
      "}}<|im_end|>{% endfor %}");
  const std::string line = R"({"system": "s", )" + std::string(two_turns.substr(1));
  CHECK(answers_in(folder, line) == Names{"cd<|im_end|>", "f<|im_end|>"});
  CHECK(folder.open().tokenizer().decode(tokens_of(folder, line).get(0).input) ==
        "<|im_start|>usab<|im_end|><|im_start|>acd");
}

TEST_CASE("a turn that the template would drop is refused", "[tuning]") {
  const ChatModel folder(
      "{% for m in messages if m.role != 'tool' %}<|im_start|>{{ m.role[0] }}{{ m.content }}{% endfor %}");
  CHECK_THROWS_WITH(
      tokens_of(folder, R"({"messages": [{"role": "tool", "content": "a"}, {"role": "assistant", "content": "b"}]})"),
      says("no place for the role tool"));
}

TEST_CASE("a chat that is cut is counted, and never left without an answer", "[tuning]") {
  const ChatModel folder;
  CHECK(answers_in(folder, two_turns, 7) == Names{"c"});
  CHECK(tokens_of(folder, two_turns, 7).cut == 1);
  CHECK_THROWS_WITH(tokens_of(folder, two_turns, 6), says("line 1: 7 tokens come before its answer"));
}

TEST_CASE("a bad line of instructions is named", "[tuning]") {
  using Case = std::pair<std::string, std::string>;
  const auto [line, words] = GENERATE(
      Case{R"({"messages": [)", ""}, Case{"[]", "one JSON object"}, Case{R"({"text": "a"})", "but it has 'text'"},
      Case{R"({"prompt": "a", "completion": 3})", "completion"},
      Case{R"({"messages": [{"role": "user"}]})", "message 1: content"},
      Case{R"({"messages": [{"role": "user", "content": "a"}, {"role": "gpt", "content": "b"}]})",
           "message 2: its role is 'gpt'"},
      Case{R"({"messages": [{"role": "user", "content": "a"}]})", "nothing to learn"},
      Case{R"({"system": "s", "prompt": "a", "completion": "b"})", "no place for 'system'"},
      Case{
          R"({"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "", "tool_calls": [1]}]})",
          "no place for tool_calls"});
  CHECK_THROWS_WITH(tokens_of(ChatModel(), fmt::format("{}\n\n{}\n", two_turns, line)),
                    says("data.jsonl: line 3") && says(words));
}

TEST_CASE("the loss is a mean over the answers' tokens, however a batch is split", "[tuning]") {
  const CopiedModel folder(GENERATE("llama", "t5"));
  folder.set("dropout_rate", "0");
  const auto run = [&](std::int64_t passes) {
    return tune(folder, std::to_string(passes),
                {.steps = 2, .optimizer = tasks::Optimizer::sgd, .lr = 0.1, .accumulate = passes});
  };
  const tasks::TrainedRun whole = run(1);
  CHECK(run(6).test->scores.at("loss") == Approx(whole.test->scores.at("loss")).epsilon(1e-5));

  const AnyModel model = AnyModel::open<Base>(whole.folder);
  const bool has_encoder = model.card().architecture().is_encoder_decoder();
  double total = 0;
  const text::AnsweredTokens test = tokens_of(folder, io::read_file(folder.scratch / "data/test.jsonl"));
  for (const auto& [input, target] : test.samples) {
    StateDict inputs{{"input_ids", text::pad({input})}};
    text::Tokens shifted{0};
    shifted.insert(shifted.end(), target.begin(), target.end() - 1);
    if (has_encoder) inputs["decoder_input_ids"] = text::pad({shifted});
    const auto logits = Tensor<Base, 2>::from(model.run(inputs).at("logits").row(0));
    total += cross_entropy<Reduction::sum>(logits, Tensor<Base, 1, Int>::from(target, {target.size()})).item();
  }
  CHECK(whole.test->scores.at("loss") == Approx(total / static_cast<double>(test.answer_tokens())).epsilon(1e-5));
}

TEST_CASE("a run with LoRA leaves an adapter that gives its base the merged model's outputs", "[tuning]") {
  const std::string name = GENERATE("llama", "gpt2", "t5");
  const nn::Quantization bits = GENERATE(nn::Quantization::none, nn::Quantization::int4);
  CAPTURE(name);
  const CopiedModel folder(name);
  const tasks::TrainedRun run =
      tune(folder, "run", {.steps = 5, .lr = 0.02, .lora = 2, .quantize = bits, .restore_best = true});
  const AnyModel base = AnyModel::open<Base>(folder.path);
  const TensorData before = base.predict(some_tokens);
  const Adapter adapter = Adapter::open(run.folder);
  const TensorData merged = AnyModel::open<Base>(run.folder).predict(some_tokens);
  CHECK(error_of(merged, before) > 0.01);
  CHECK(error_of(base.with_adapter(adapter).predict(some_tokens), merged) < 1e-5);
  CHECK(base.predict(some_tokens) == before);
  CHECK(io::read_file(run.folder + "/best_adapter/adapter_model.safetensors") ==
        io::read_file(run.adapter_folder + "/adapter_model.safetensors"));
  const AnyModel as_trained = AnyModel::open<Base>(folder.path, {.quantize = bits}).with_adapter(adapter);
  CHECK(tasks::evaluate(as_trained, folder.scratch / "data", {.batch_size = 6}).scores.at("loss") ==
        Approx(run.test->scores.at("loss")).epsilon(1e-4));

  for (const std::string file : {"/checkpoint.safetensors", "/best.safetensors"}) {
    for (const auto& [tensor, data] : io::read_safetensors(run.folder + file).tensors)
      CHECK_THAT(tensor, !says(".weight"));
  }
  CHECK_THROWS_WITH(AnyModel::open<Base>(run.weights_file).with_adapter(adapter), says("merged in already"));
  AnyModel again = AnyModel::open<Base>(run.folder);
  again.add_lora({.rank = 1, .layers = "*.0*"});
  CHECK(error_of(AnyModel::open<Base>(run.folder).with_adapter(again.adapter()).predict(some_tokens), merged) < 1e-5);
  CHECK_THROWS_WITH(as_trained.with_adapter(adapter), says("has updates already"));
  CHECK_THROWS_WITH(AnyModel::open<Base>(tiny("qwen3")).with_adapter(adapter), says("but the model is a qwen3"));
}

TEST_CASE("an adapter brings its own classes", "[tuning]") {
  const CopiedModel folder(GENERATE("bert", "roberta", "llama"));
  folder.scratch.write("d.csv", "text,label\nab,x\ncd,y\nef,x\ngh,y\nij,x\n");
  const tasks::TrainedRun run = tune(folder, "run", {.data = folder.scratch / "d.csv", .steps = 2, .lora = 2});
  const pretrained::TextModel tuned = folder.open().with_adapter(Adapter::open(run.adapter_folder));
  CHECK(tuned.classes() == Names{"x", "y"});
  CHECK(error_of(tuned.classify({"ab", "k"}), pretrained::TextModel::open<Base>(run.folder).classify({"ab", "k"})) <
        1e-5);
}

TEST_CASE("a run with LoRA resumes from a checkpoint that has all weights, but not on another base", "[tuning]") {
  const CopiedModel folder("llama");
  const nn::Quantization bits = GENERATE(nn::Quantization::none, nn::Quantization::int4);
  const auto run = [&](const std::string& out, std::int64_t epochs) {
    return tune(folder, out,
                {.resume = true, .epochs = epochs, .schedule = tasks::Schedule::constant, .lora = 2, .quantize = bits});
  };
  const std::string checkpoint = run("parts", 1).folder + "/checkpoint.safetensors";
  io::TensorFile full = io::read_safetensors(checkpoint);
  for (const auto& [name, data] : io::read_safetensors(folder.path + "/model.safetensors").tensors)
    full.tensors["model/" + name] = data;
  io::write_safetensors(checkpoint, full);
  CHECK(io::read_safetensors(run("parts", 2).weights_file).tensors ==
        io::read_safetensors(run("whole", 2).weights_file).tensors);

  folder.change_tensors(
      [](StateDict& all) { all.at("model.layers.0.mlp.up_proj.weight").mutable_values<float>()[0] += 1; });
  CHECK_THROWS_WITH(run("parts", 3), says("frozen_weights_checksum"));
}

TEST_CASE("an adapter that peft wrote gives peft's logits, and one of another method is refused", "[tuning]") {
  const CopiedModel folder("gpt2_adapter");
  const AnyModel base = AnyModel::open<Base>(tiny("gpt2"));
  const auto logits = [&] {
    return base.with_adapter(Adapter::open(folder.path)).predict(reference_of("gpt2").at("input"));
  };
  CHECK(error_of(logits(), reference_of("gpt2_adapter").at("logits")) < 1e-5);
  CHECK_THROWS_WITH(AnyModel::open<Base>(tiny("llama")).with_adapter(Adapter::open(folder.path)),
                    says("no such linear layer"));

  using Case = std::pair<std::string, std::string>;
  const auto [key, value] = GENERATE(Case{"use_dora", "true"}, Case{"peft_type", R"("IA3")"},
                                     Case{"init_lora_weights", R"("pissa")"}, Case{"alpha_pattern", R"({"c_fc": 3})"});
  folder.set(key, value, "adapter_config.json");
  CHECK_THROWS_WITH(logits(), says(key));
}

}  // namespace kiln::test
