#pragma once

#include <functional>

#include "kiln/base/option.hpp"
#include "kiln/base/settings.hpp"
#include "kiln/io/stored_tensors.hpp"

/// A model's row in the registry of `kiln::pretrained`. "Add a model" in docs/contributing.md shows one.
namespace kiln::models {

/// What stands on a transformer's last hidden state.
enum class Head : std::uint8_t { none, language_model, classifier, token_classifier, question_answering };
constexpr auto names_of(Head) {
  return names("none", "language_model", "classifier", "token_classifier", "question_answering");
}

/// What a model reads.
enum class Input : std::uint8_t {
  pictures,  ///< [N, C, H, W], which also serves for the rows of a table.
  volumes,   ///< [N, C, D, H, W].
  text,      ///< Token ids [N, T].
  audio,     ///< A log-mel spectrogram [N, bands, frames].
};
constexpr auto names_of(Input) { return names("pictures", "volumes", "text", "audio"); }

/// What a user may choose for a language model that is trained from scratch.
struct ModelSizes {
  std::optional<std::int64_t> layers = {};  ///< The number of blocks.
  std::optional<std::int64_t> width = {};   ///< That of the hidden state.
  std::optional<std::int64_t> heads = {};   ///< The number of attention heads.
  std::int64_t context = 128;               ///< The longest sequence.

  /// Throws if any of the first three is set, for a model whose sizes come from elsewhere.
  void require_unused() const {
    detail::require_usage(!layers && !width && !heads, "{}, {} and {} are only for a gpt that has no config.json",
                          detail::option("layers"), detail::option("width"), detail::option("heads"));
  }
};

/// A class that `architectures` in a config.json may name.
struct TransformersClass {
  std::string name;                      ///< Such as "BertForMaskedLM".
  Head head;                             ///< What it has on its body.
  std::vector<std::string> fields = {};  ///< The model's fields that make up that head.
  /// Whether the layers of its body stand beside those, as in a class without a head, and not under `body`.
  bool is_flat = head == Head::none;
};

/// How transformers names a model's classes and tensors.
struct TransformersNames {
  /// The first for a head is the one that is written.
  std::vector<TransformersClass> classes;
  /// The field that holds all but the head. The file of a bare model leaves it out of its names.
  std::string body;
  /// A layer of the body that only a classifier needs, so that the files of other heads may lack it.
  std::string pooler = {};
  /// Pairs of tensors that are one, of which the model has the first. A decoder's are tied only if its config says so.
  std::vector<std::pair<std::string, std::string>> tied = {};
  /// Patterns, as for `nn::name_matches`, of tensors that files may have and the model does not need.
  std::vector<std::string> unused = {};
  /// Whether a token sees only those before it.
  bool is_decoder = false;
  /// Whether it has an encoder, and a decoder that reads the encoder's output.
  bool is_encoder_decoder = false;
  /// The default of `tie_word_embeddings`.
  bool ties_embedding = false;
  /// The class of its tokenizer, where the files name none.
  std::string tokenizer_class = {};
  /// Whether that class holds also where they name another.
  bool overrules_tokenizer_class = false;
  /// Whether it tells the two texts of a pair apart by `token_type_ids`.
  bool has_token_types = false;
};

/// How an architecture is named, configured, loaded and given a head. A model lists its rows in `architectures()`.
struct Architecture {
  /// What `--model` and the weights call it.
  std::string name;
  /// What config.json calls it, as transformers' `model_type` or timm's `architecture`.
  std::string model_type = {};
  /// What it reads.
  Input input = Input::pictures;
  /// The layer that gives a task's outputs, and is replaced for other targets.
  std::string last_layer = {};
  /// Whether trained weights serve samples of another size.
  bool takes_any_size = false;
  /// Whether it has outputs for each cell of a sample, as segmentation needs.
  bool is_dense = false;
  /// The batch that a benchmark takes by default.
  Shape usual_batch = {8, 128};
  /// For a model of transformers.
  std::optional<TransformersNames> transformers = {};
  /// For a model of text that can start without published weights.
  std::function<Json(const ModelSizes&)> new_config = {};
  /// Adds to a config what only the tensors tell.
  std::function<Json(const Json& config, const io::StoredTensors& weights)> completed_config = {};

  /// What it is trained for on pictures or volumes, unless something names a task.
  std::string usual_task() const { return is_dense ? "segmentation" : "classification"; }
  /// Whether it is a transformer of text or pictures that has no decoder.
  bool is_encoder() const { return transformers && !transformers->is_decoder && !is_encoder_decoder(); }
  /// Whether a decoder writes what an encoder has read.
  bool is_encoder_decoder() const { return transformers && transformers->is_encoder_decoder; }
  /// The axes of a sample after its channels.
  std::size_t spatial_axes() const { return input == Input::volumes ? 3 : 2; }
};

}  // namespace kiln::models
