#pragma once

#include "kiln/data/preprocessing.hpp"
#include "kiln/pretrained/weights.hpp"
#include "kiln/text/tokenizer.hpp"

namespace kiln::pretrained {

/// The contents of the files that stand beside a model's weights, by their names.
using FileContents = std::map<std::string, std::string>;

/// The files of one model. On the hub, each is downloaded when it is first needed.
class Files {
 public:
  /// `source` is a folder, "hf:OWNER/NAME", "hf:OWNER/NAME/PATH.onnx", or a file: safetensors, an index of shards, a
  /// file of `torch.save`, or an `ExportedModel`. `fallback_config` serves where the source has no config of its own;
  /// with one, a weights file does not look for a config.json beside it.
  explicit Files(std::string source, const std::optional<Json>& fallback_config = {});

  /// Those of a model in memory, which has none but the config in its weights' `metadata`.
  static Files in_memory(const io::Metadata& metadata);

  /// The source as it was given.
  const std::string& name() const { return name_; }
  /// The content of config.json, or null if there is none.
  const Json& config() const { return config_; }

  /// The local path of `file`, if the model has it.
  std::optional<std::string> find(const std::string& file) const;
  /// The content of a JSON file, if the model has it.
  std::optional<Json> find_json(const std::string& file) const;

  /// The local path of the `ExportedModel` that the source names, if it names one.
  std::optional<std::string> exported_path() const;
  /// Opens the weights, in whichever form they have, under the names of Kiln's model.
  Weights weights() const;
  /// The same under the files' own names, also for a model that Kiln does not know.
  io::StoredTensors stored_tensors() const;
  /// Whether it has a tokenizer.json, or the vocabulary that older models have in its place.
  bool has_tokenizer() const;
  /// That of those files and their config, or for Kiln's byte models `Tokenizer::bytes()`.
  text::Tokenizer tokenizer() const;
  /// How a picture becomes the model's input, if the files say.
  std::optional<data::Preprocessing> preprocessing() const;

  /// The files for a model that was trained from this one: its `config`, and those of the tokenizer, preprocessing
  /// and pooling. `trained_with` is its preprocessing, if that may be another.
  FileContents files_for(const Json& config, const std::optional<data::Preprocessing>& trained_with = {}) const;
  /// Writes those in `folder`. With a model.safetensors from `save` or from a `Trainer`, transformers then opens it.
  void copy_to(const std::string& folder, const Json& config,
               const std::optional<data::Preprocessing>& trained_with = {}) const;

 private:
  Files() = default;

  void open_repository();

  std::string name_;
  /// These are `HubRepository::find` and `contains`, and empty for local files.
  std::function<std::optional<std::string>(const std::string&)> find_on_hub_;
  std::function<std::optional<bool>(const std::string&)> is_on_hub_;
  /// Absolute, since the working directory may change. It is empty for a model in memory.
  std::string folder_;
  std::optional<std::string> weights_file_;
  /// The path of an exported model within its repository.
  std::optional<std::string> exported_on_hub_;
  Json config_;
};

/// `config` with the number of tokens that a classifier's texts were cut to in training.
Json with_max_length(const Json& config, std::int64_t tokens);
/// That number, or else the tokenizer's limit.
std::int64_t max_length_of(const Json& config, const text::Tokenizer& tokenizer);
/// timm's `config` for a classifier of these `classes`, which takes samples of that shape after that `preprocessing`.
Json with_timm_training(const Json& config, const std::vector<std::string>& classes,
                        const data::Preprocessing& preprocessing, const Shape& sample);

/// The content of a config.json.
std::string config_file(const Json& config);
/// Writes `files` in `folder`, which is made if need be.
void write_files(const std::string& folder, const FileContents& files);

/// The same as `load(Files(source).weights())`: `load<models::Bert<Cpu>>("hf:google-bert/bert-base-uncased")`.
template <class Model>
Model load(const std::string& source, const nn::LoadOptions& options = {}) {
  return load<Model>(Files(source).weights(), options);
}

}  // namespace kiln::pretrained
