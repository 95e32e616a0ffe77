#include "pt2/programs.hpp"

namespace kiln::test {
namespace {

/// A copy with about one in `rarity` of its numbers, flags, names and lists changed. Changed bytes would only break the
/// JSON.
class JsonMutator {
 public:
  JsonMutator(Generator& random, std::int64_t rarity) : random_(random), rarity_(rarity) {}

  Json operator()(const Json& json) {
    const bool changes = random_.below(rarity_) == 0;
    constexpr std::array<std::int64_t, 10> numbers{-2, -1, 0, 1, 2, 3, 5, 12, INT64_MAX, INT64_MIN};
    switch (json.type()) {
      case Json::Type::number: return changes ? Json(numbers.at(random_.below(std::ssize(numbers)))) : json;
      case Json::Type::boolean: return changes != json.boolean();
      case Json::Type::string:
        texts_.push_back(json);
        return changes ? texts_.at(random_.below(std::ssize(texts_))) : json;
      case Json::Type::array: return mutated_list(json.items(), changes);
      case Json::Type::null: return json;
      case Json::Type::object: break;
    }
    Json object = Json::object();
    for (const std::string& key : json.keys()) object.add(key, (*this)(json.at(key)));
    return object;
  }

 private:
  Json mutated_list(std::vector<Json> items, bool changes) {
    if (changes && !items.empty() && random_.below(2) == 0) items.pop_back();
    if (changes && !items.empty() && random_.below(2) == 0) items.push_back(Json(items[0]));
    for (Json& item : items) item = (*this)(item);
    return Json::array(std::move(items));
  }

  Generator& random_;
  std::int64_t rarity_;
  std::vector<Json> texts_;
};

}  // namespace

TEST_CASE("a mutated program is refused, or runs or fails cleanly", "[pt2]") {
  // A mutated while_loop may never end, so "loops" is not among them.
  const std::string name = GENERATE("operators", "writes", "classifier", "potential");
  const char* wanted = std::getenv("KILN_FUZZ_ROUNDS");
  const int rounds = wanted != nullptr ? std::stoi(wanted) : 30;
  const Records sound(program_file(name));
  const StateDict inputs = recorded_for(name);
  const Scratch folder;
  Generator random(7);
  int ran = 0;
  for (int round = 0; round < rounds; ++round) {
    CAPTURE(name, round);
    Records records = sound;
    std::string& json = records.all.at(round % 5 == 0 ? "data/weights/model_weights_config.json" : "models/model.json");
    json = JsonMutator(random, std::ssize(json) / 20 + 1)(Json::parse(json)).dump();
    std::string bytes = io::read_file(records.write(folder / "mutated.pt2"));
    if (round % 7 == 0) bytes[bytes.size() - 1 - random.below(900)] = static_cast<char>(random.below(256));
    try {
      const pt2::File file = pt2::File::open(std::as_bytes(std::span(bytes)));
      graph::Values<Base> given;
      for (const pt2::Port& port : file.program.inputs()) {
        if (inputs.contains(port.name)) given[port.name] = Value<Base>::from(inputs.at(port.name), {});
      }
      const auto model = pt2::Model<Base>::from(file);
      for (const auto& [output, y] : model.run(given)) Base::read(y);
      ++ran;
      model.write(folder / "again.pt2");
      file.as_classifier(2);
    } catch (const Error&) {
      continue;
    }
  }
  CHECK(ran > 0);
  CHECK(ran < rounds);
}

}  // namespace kiln::test
