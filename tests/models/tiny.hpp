#pragma once

#include "kiln/models.hpp"
#include "kiln/pretrained.hpp"
#include "support.hpp"

namespace kiln::test {

inline std::string tiny(const std::string& name) { return test_file("models/" + name); }
inline StateDict reference_of(const std::string& name) {
  return io::read_safetensors(tiny(name) + "/reference.safetensors").tensors;
}

inline Json facts_of(const std::string& name) { return Json::parse(io::read_file(tiny(name) + "/reference.json")); }
/// What make_jobs.py gives to the models.
inline const std::string reference_text = "the kiln at etruria was fired by Zo\u00EB, twice";

/// A tiny model's folder, which a test may change.
struct CopiedModel {
  explicit CopiedModel(const std::string& name) { std::filesystem::copy(tiny(name), path); }

  void set(const std::string& key, const std::string& json, const std::string& file = "config.json") const {
    const std::string name = path + "/" + file;
    const Json old = std::filesystem::exists(name) ? Json::parse(io::read_file(name)) : Json::object();
    Json config = Json::object({{key, Json::parse(json)}});
    for (const std::string& each : old.keys()) {
      if (each != key) config.add(each, old.at(each));
    }
    io::write_file(name, config.dump());
  }

  void change_tensors(const std::function<void(StateDict&)>& change) const {
    io::TensorFile file = io::read_safetensors(path + "/model.safetensors");
    change(file.tensors);
    io::write_safetensors(path + "/model.safetensors", file);
  }

  pretrained::TextModel open() const { return pretrained::TextModel::open<Base>(path); }

  Scratch scratch;
  std::string path = scratch / "model";
};

/// A Llama whose tokens are mostly letters, with a chat template. Its context holds 64.
struct ChatModel : CopiedModel {
  static constexpr std::string_view turns =
      "{% for m in messages %}<|im_start|>{{ m.role[0] }}{{ m.content }}<|im_end|>{% endfor %}";

  explicit ChatModel(std::string_view layout = turns) : CopiedModel("llama") {
    scratch.write("model/chat_template.jinja",
                  std::string(layout) + "{% if add_generation_prompt %}<|im_start|>a{% endif %}");
  }
};

}  // namespace kiln::test
