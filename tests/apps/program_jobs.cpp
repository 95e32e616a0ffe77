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

}  // namespace kiln::test
