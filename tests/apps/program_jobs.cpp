// What the program prints for the jobs of published models.

#include "program.hpp"

namespace kiln::test {
namespace {

std::string tiny_weights(const std::string& name) {
  return fmt::format("--weights '{}' ", test_file("models/" + name));
}

}  // namespace

TEST_CASE("predict gives entities, answers and fillings, with places in characters", "[program]") {
  const Program program;
  io::write_file(program / "texts.txt", "\u00E9\u00E9 the kiln at etruria was fired by\n");
  const Json last =
      program.succeeds("predict --json texts.txt " + tiny_weights("mpnet")).json().at("entities").items().back();
  CHECK(last.at("text").string() ==
        std::string("ee the kiln at etruria was fired by")
            .substr(last.at("start").integer(), last.at("end").integer() - last.at("start").integer()));
  program.refuses("predict --out y.npy texts.txt " + tiny_weights("mpnet"), 2, "no array");

  io::write_file(program / "asked.csv", "context,question\nkiln,what is hot\n");
  CHECK(program.succeeds("predict --json asked.csv " + tiny_weights("distilbert")).json().at("answer") == Json("kiln"));
  io::write_file(program / "asked.jsonl", R"({"question": "what"})");
  program.refuses("predict asked.jsonl " + tiny_weights("distilbert"), 1, "line 1: there is no field 'context'");

  io::write_file(program / "masks.txt", "a <mask> is <mask>\n");
  const Json masks = program.succeeds("predict --json --top 3 masks.txt " + tiny_weights("roberta")).json().at("masks");
  CHECK((masks.items().size() == 2 && masks.items()[1].items().size() == 3));
}

TEST_CASE("embed takes pictures, and says which row is whose", "[program]") {
  const Program program;
  const std::string pictures = fmt::format("'{}' '{}' ", test_file("colour.bmp"), test_file("palette.png"));
  const Json said =
      program.succeeds("embed --json --out e.npy --preprocess none --size 16 " + pictures + tiny_weights("dinov2"))
          .json();
  CHECK(io::read_npy(program / "e.npy").shape() == Shape{2, 8});
  CHECK_THAT(said.at("rows").items().at(1).string(), says("palette.png"));
}

TEST_CASE("the program counts cut texts, and sends a model of speech to transcribe", "[program]") {
  const Program program;
  io::write_file(program / "texts.txt", "good\n" + std::string(50, 'a') + "\n");
  CHECK_THAT(program.succeeds("embed --out e.npy texts.txt " + tiny_weights("bert")).errors,
             says("1 of 2 texts was cut"));
  for (const std::string command : {"predict texts.txt ", "eval ", "bench ", "generate ", "export --out m.onnx "})
    program.refuses(command + tiny_weights("whisper"), 2, "kiln transcribe");
  program.refuses("transcribe texts.txt " + tiny_weights("whisper"), 1, "texts.txt: it is not a sound file");
  program.refuses("transcribe texts.txt " + tiny_weights("bert"), 1, "transcribes no speech");
}

TEST_CASE("the program tunes a chat model over 4 bits, and talks to it through the adapter", "[program]") {
  const Program program;
  std::filesystem::copy(test_file("models/llama"), program / "base");
  io::write_file(program / "base/chat_template.jinja",
                 "{% for m in messages %}{{ m.content }}<|endoftext|>{% endfor %}");
  std::string lines;
  for (int i = 0; i < 10; ++i)
    lines += R"({"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "hot"}]})"
             "\n";
  io::write_file(program / "chats.jsonl", lines);
  program.refuses("train --data chats.jsonl", 2, "--init");
  program.refuses("train --data chats.jsonl --init base --precision int4", 2, "--lora");
  const Json run =
      program
          .succeeds(
              "train --data chats.jsonl --init base --lora 8 --precision int4 --steps 80 --lr 0.02 --out run --json")
          .json();
  const std::string tuned = " --weights base --precision int4 --json --adapter " + run.at("adapter").string();
  const Json scored = program.succeeds("eval --data chats.jsonl" + tuned).json();
  CHECK(scored.at("held_out").boolean());
  CHECK(scored.at("test_loss").real() == Approx(run.at("test_loss").real()).epsilon(1e-3));

  io::write_file(program / "typed.txt", "a\n\na\n/reset\na\n");
  const Finished talk = program.succeeds("chat --max-tokens 9 <typed.txt" + tuned);
  CHECK(std::ranges::count(talk.out, '\n') == 3);
  CHECK(talk.json().at("text") == Json("hot"));
  CHECK(talk.json().at("prompt_ids").items().size() == 2);
  io::write_file(program / "prompts.txt", "a\na\n");
  CHECK(program.succeeds("generate --weights run --chat --prompts prompts.txt --stop t").out == "ho\nho\n");
}

TEST_CASE("text that is drawn without a seed differs from the last", "[program]") {
  const Program program;
  const std::string draw = "generate --prompts p.txt --temperature 5 --max-tokens 20 " + tiny_weights("llama");
  io::write_file(program / "p.txt", "a\nb\nc\nd\n");
  CHECK(program.succeeds(draw).out != program.succeeds(draw).out);
  CHECK(program.succeeds(draw + "--seed 1").out == program.succeeds(draw + "--seed 1").out);
}

}  // namespace kiln::test
