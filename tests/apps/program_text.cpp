#include "kiln/io/image.hpp"
#include "kiln/models/resnet.hpp"
#include "kiln/pretrained.hpp"
#include "program.hpp"

namespace kiln::test {
namespace {

std::string tiny_model(const std::string& name) { return test_file("models/" + name); }

void write_rhyme(const Program& kiln) {
  std::string text;
  for (int i = 0; i < 60; ++i) text += "The potter fires the clay,\nand then the <b>glaze\n";
  io::write_file(kiln / "rhyme.txt", text);
}

void write_reviews(const Program& kiln) {
  std::string table = "review,mood\n";
  for (int i = 0; i < 60; ++i)
    table += fmt::format("{} {},{}\n", std::string(1 + i % 7, 'x'), i % 2 == 0 ? "good" : "bad",
                         i % 2 == 0 ? "glad" : "<sad>");
  io::write_file(kiln / "reviews.csv", table);
}

constexpr std::string_view small_gpt = "--layers 1 --width 32 --heads 2 --context 16";

}  // namespace

TEST_CASE("published models give transformers' logits and greedy text on each backend", "[program]") {
  const Program kiln;
  const std::string name = GENERATE("gpt2", "llama", "qwen2", "bert", "vit");
  const StateDict reference = io::read_safetensors(tiny_model(name) + "/reference.safetensors").tensors;
  io::write_npy(kiln / "x.npy", reference.at("input"));
  for (const std::string backend : {KILN_BACKEND_NAMES}) {
    CAPTURE(name, backend);
    const std::string flags = fmt::format(" --weights '{}' --backend {}", tiny_model(name), backend);
    kiln.succeeds("predict x.npy --out y.npy" + flags);
    CHECK(error_of(io::read_npy(kiln / "y.npy"), reference.at("logits")) < 1e-5);
    if (!reference.contains("greedy")) continue;
    const Json written =
        kiln.succeeds("generate --prompt 'In the kiln' --max-tokens 12 --temperature 0 --json" + flags).json();
    CHECK(from_json<Ints>(written.at("ids")) == reference.at("greedy").to_vector<std::int64_t>());
  }
}

TEST_CASE("the commands for text say what is wrong", "[program]") {
  const Program kiln;
  write_rhyme(kiln);
  const std::string gpt2 = fmt::format(" '{}'", tiny_model("gpt2"));
  const std::string bert = fmt::format(" '{}'", tiny_model("bert"));
  for (const std::int64_t id : {70, -1}) {
    io::write_npy(kiln / "ids.npy", TensorData::from(Ints{1, id}, {1, 2}));
    kiln.refuses("predict ids.npy --out y.npy --weights" + gpt2, 1, std::to_string(id));
  }
  kiln.refuses("predict data/test_images.npy --out y.npy --weights" + gpt2, 1, "token ids");
  kiln.refuses("predict rhyme.txt --weights" + gpt2, 2, "embed and generate take text");
  kiln.refuses("generate --prompt " + std::string(40, 'x') + " --weights" + gpt2, 1, "40 tokens");
  kiln.refuses("generate --weights" + bert, 1, "encoder");
  kiln.refuses("generate --weights some/model", 1, "hf:some/model");
  kiln.refuses("train --data rhyme.txt --context 33 --init" + gpt2, 2, "holds 32");
  kiln.refuses("train --data rhyme.txt --layers 2 --init" + gpt2, 2, "--layers");
  kiln.refuses("train --data rhyme.txt --init" + bert, 1, "CSV");
  kiln.refuses("train --data rhyme.txt --context 999", 1, "too few");
  kiln.refuses("train --data rows.json --init" + gpt2, 1, "a .jsonl file");
  std::filesystem::copy(tiny_model("gpt2"), kiln / "own");
  kiln.refuses("embed rhyme.txt --weights own --out own/model.safetensors", 2, "would be lost");
  std::filesystem::rename(kiln / "own/model.safetensors", kiln / "own/pytorch_model.bin");
  kiln.refuses("train --data rhyme.txt --context 8 --out own", 1, "another model");
  kiln.refuses("train --model llama", 2, "--init");
}

TEST_CASE("a model of text exports as a graph file that takes any batch and length", "[program]") {
  const Program kiln;
  write_rhyme(kiln);
  const std::string name = GENERATE("gpt2", "llama", "bert", "lstm");
  CAPTURE(name);
  if (name == "lstm") kiln.succeeds("train --model lstm --data rhyme.txt --context 8 --steps 1 --out lstm");
  const std::string folder = name == "lstm" ? kiln / name : tiny_model(name);
  kiln.succeeds(fmt::format("export --out graph.json --weights '{}'", folder));
  const auto model = pretrained::AnyModel::open<Base>(folder);
  const BackendScope scope = model.scope();
  save(model, kiln / "weights.safetensors");
  for (const Shape& shape : {Shape{1, 1}, Shape{3, 7}}) {
    const TensorData ids = Tensor<Base, 2, Int>::uniform(shape, 0, 50).data();
    io::write_safetensors(kiln / "ids.safetensors", {{{"input", ids}}});
    kiln.succeeds("run graph.json --inputs weights.safetensors --inputs ids.safetensors --out y.safetensors");
    CHECK(error_of(io::read_safetensors(kiln / "y.safetensors").tensors.at("logits"), model.predict(ids)) < 1e-5);
  }
}

TEST_CASE("tokenize, embed, inspect and bench take a model's folder", "[program]") {
  const Program kiln;
  const std::string bert = fmt::format(" '{}'", tiny_model("bert"));
  io::write_file(kiln / "texts.txt", "Good\r\nab bad\r\n");
  CHECK(kiln.succeeds("tokenize texts.txt --weights" + bert).out == "2 56 3\n2 4 31 57 3\n");
  CHECK(kiln.succeeds("tokenize texts.txt --json --weights" + bert).json().at("texts").items()[1] ==
        Json("[CLS] ab bad [SEP]"));
  kiln.succeeds("embed texts.txt --out vectors.npy --weights" + bert);
  CHECK(io::read_npy(kiln / "vectors.npy").shape() == Shape{2, 12});
  CHECK_THAT(kiln.succeeds("inspect" + bert).out, says("hidden_size: 12") && says("classifier.weight"));
  CHECK(kiln.succeeds("bench --shape 2,8 --seconds 0 --json --weights" + bert).json().at("tokens_per_second").real() >
        0);
}

TEST_CASE("generate takes a whole chat from a file", "[program]") {
  const Program kiln;
  std::filesystem::copy(tiny_model("qwen2"), kiln / "model");
  io::write_file(kiln / "model/chat_template.jinja", "{% for m in messages %}{{ m.content }}{% endfor %}");
  io::write_file(kiln / "chat.json", R"([{"role": "system", "content": "a"}, {"role": "user", "content": "b"}])");
  for (const std::string chat : {"--messages chat.json", "--system a --prompt b"}) {
    const Json written = kiln.succeeds("generate --weights model --max-tokens 1 --json --chat " + chat).json();
    CHECK(from_json<Ints>(written.at("prompt_ids")) == Ints{3, 4});
  }
}

TEST_CASE("a classifier learns from pairs of texts, and predicts for them", "[program]") {
  const Program kiln;
  std::string table = "text,text_pair,label\n";
  for (int i = 0; i < 60; ++i) table += i % 2 == 0 ? "so,good,glad\n" : "so,bad,sad\n";
  io::write_file(kiln / "pairs.csv", table);
  kiln.succeeds(fmt::format("train --init '{}' --data pairs.csv --epochs 20 --lr 0.01 --out run", tiny_model("bert")));
  CHECK_THAT(kiln.succeeds("predict --weights run --top 1 pairs.csv").out,
             says("so | good: glad") && says("so | bad: sad"));
}

TEST_CASE("a run from timm's ResNet gets a config with its classes and its preprocessing", "[program]") {
  const Program kiln;
  save(models::ResNet18<Base>::make({{3, 32, 32}, 5}), kiln / "timm/model.safetensors");
  io::write_file(kiln / "timm/config.json",
                 R"({"architecture": "resnet18", "num_classes": 5, "pretrained_cfg": {"input_size": [3, 32, 32]}})");
  for (int i = 0; i < 6; ++i)
    io::write_image(kiln / fmt::format("pictures/{}/{}.png", i % 2 == 0 ? "cup" : "jug", i),
                    TensorData::full({3, 9, 9}, i, DType::u8));
  kiln.succeeds("train --init timm --data pictures --size 40 --steps 1 --out run");
  const Json config = Json::parse(io::read_file(kiln / "run/config.json"));
  CHECK(from_json<Names>(config.at("label_names")) == Names{"cup", "jug"});
  CHECK(from_json<Ints>(config.at("pretrained_cfg").at("input_size")) == Ints{3, 40, 40});
  CHECK_THAT(kiln.succeeds("predict --weights run pictures/cup/0.png").out, says("jug"));
}

TEST_CASE("a new language model learns a text, and writes it", "[program]") {
  const Program kiln;
  write_rhyme(kiln);
  const std::string model = GENERATE(std::string(small_gpt), std::string("--model lstm --context 16"));
  const Finished done =
      kiln.succeeds("train --data rhyme.txt --steps 100 --batch-size 8 --lr 0.01 --out run --json " + model);
  CHECK(done.json().at("test_loss").real() < 0.5);
  CHECK(kiln.succeeds("eval --weights run --data rhyme.txt --context 16 --json").json().at("test_loss").real() ==
        Approx(done.json().at("test_loss").real()));
  CHECK_THAT(kiln.succeeds("generate --weights run/best.safetensors --prompt 'The pot' --temperature 0").out,
             says("ter fires the clay,\nand"));
  CHECK_THAT(io::read_file(kiln / "run/report.html"), says("glaze") && says("&#60;b&#62;"));
}

TEST_CASE("a .txt file of numbers is still a table", "[program]") {
  const Program kiln;
  std::string rows;
  for (int i = 0; i < 40; ++i) rows += fmt::format("{}.5 {}.25 {}\n", i, i % 7, i % 2 == 0 ? "setosa" : "virginica");
  io::write_file(kiln / "rows.txt", rows);
  CHECK_THAT(kiln.succeeds("train --data rows.txt --steps 1").out, says("mlp with"));
}

TEST_CASE("a run on text resumes to the bit, with LoRA and dropout too", "[program]") {
  const Program kiln;
  write_rhyme(kiln);
  write_reviews(kiln);
  const std::string recipe =
      GENERATE(fmt::format("--data rhyme.txt {}", small_gpt),
               fmt::format("--data reviews.csv --text-column review --lora 2 --init '{}'", tiny_model("bert")));
  const std::string train = "train --schedule constant --batch-size 8 " + recipe;
  kiln.succeeds(train + " --epochs 2 --out whole");
  kiln.succeeds(train + " --epochs 1 --out parts");
  kiln.succeeds(train + " --epochs 2 --out parts --resume");
  CHECK(io::read_safetensors(kiln / "parts/model.safetensors").tensors ==
        io::read_safetensors(kiln / "whole/model.safetensors").tensors);
}

TEST_CASE("an encoder learns the classes of a table of texts", "[program]") {
  const Program kiln;
  write_reviews(kiln);
  const std::string train = fmt::format("train --data reviews.csv --init '{}'", tiny_model("bert"));
  kiln.refuses(train, 1, "--text-column");
  const Finished done =
      kiln.succeeds(train + " --text-column review --epochs 20 --batch-size 8 --lr 0.01 --out run --json");
  CHECK(done.json().at("test_accuracy").real() == 1);
  const Json scored = kiln.succeeds("eval --weights run --data reviews.csv --json").json();
  CHECK(scored.at("held_out").boolean());
  CHECK(scored.at("test_loss").real() == Approx(done.json().at("test_loss").real()).epsilon(1e-3));
  io::write_file(kiln / "new.txt", "xx bad\n");
  CHECK_THAT(kiln.succeeds("predict --weights run new.txt").out, says("xx bad: <sad>"));
  CHECK_THAT(io::read_file(kiln / "run/report.html"), !says("<sad>"));
  kiln.refuses("train --data reviews.csv --init run --out run --resume", 2, "would be lost");
}

TEST_CASE("a fine-tuned classifier keeps its length and its pooling, and has one class for each text", "[program]") {
  const Program kiln;
  std::filesystem::copy(tiny_model("bert"), kiln / "bert");
  io::write_file(kiln / "bert/config.json", R"({"problem_type": "multi_label_classification",)" +
                                                io::read_file(kiln / "bert/config.json").substr(1));
  io::write_file(kiln / "bert/modules.json", R"([{"type": "models.Pooling", "path": "1_Pooling"}])");
  io::write_file(kiln / "bert/1_Pooling/config.json", R"({"pooling_mode": "cls"})");
  io::write_file(kiln / "rows.csv", "text,label\ngood a,0\ngood b,1\nbad,2\n,0\n");
  CHECK_THAT(kiln.succeeds("train --init bert --data rows.csv --context 3 --steps 1 --out run").out,
             says("0 is 'low'"));
  kiln.succeeds("predict --weights run rows.csv --out y.npy");
  CHECK(error_of(io::read_npy(kiln / "y.npy").row(0), io::read_npy(kiln / "y.npy").row(1)) < 1e-6);
  CHECK_THAT(io::read_file(kiln / "run/config.json"), !says("multi_label"));
  CHECK(io::read_file(kiln / "run/1_Pooling/config.json") == io::read_file(kiln / "bert/1_Pooling/config.json"));
}

TEST_CASE("a published picture model gets a head for other classes, and keeps its preprocessing", "[program]") {
  const Program kiln;
  std::filesystem::copy(tiny_model("vit"), kiln / "vit");
  io::write_file(kiln / "vit/preprocessor_config.json", R"({"size": {"height": 8, "width": 8}})");
  for (int i = 0; i < 30; ++i)
    io::write_image(kiln / fmt::format("pictures/shade{}/{}.png", i % 3, i),
                    TensorData::full({3, 9 + i, 20}, i % 3 * 120, DType::u8));
  CHECK_THAT(kiln.succeeds("predict --weights vit pictures/shade0/0.png").out, says("vase"));
  const StateDict reference = io::read_safetensors(kiln / "vit/reference.safetensors").tensors;
  io::write_npy(kiln / "x.npy", reference.at("input"));
  kiln.succeeds("predict --weights vit x.npy --out y.npy");
  CHECK(error_of(io::read_npy(kiln / "y.npy"), reference.at("logits")) < 1e-5);
  kiln.succeeds("train --init vit --data pictures --epochs 30 --lr 0.01 --out run");
  CHECK_THAT(kiln.succeeds("predict --weights run --top 1 pictures/shade2/2.png").out, says(": shade2"));
  CHECK_THAT(io::read_file(kiln / "run/config.json"), says(R"("2": "shade2")"));
}

TEST_CASE("two ranks train a language model as one does", "[.mpi]") {
  const Program kiln;
  write_rhyme(kiln);
  const std::string train = fmt::format(
      "train --data rhyme.txt {} --steps 5 --batch-size 7 --optimizer sgd --lr 0.1 --threads 1 --json", small_gpt);
  CHECK(kiln.succeeds(train + " --out two", two_ranks()).json().at("test_loss").real() ==
        Approx(kiln.succeeds(train + " --out one").json().at("test_loss").real()).epsilon(1e-5));
}

}  // namespace kiln::test
