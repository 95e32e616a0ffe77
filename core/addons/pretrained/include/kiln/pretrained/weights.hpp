#pragma once

#include "kiln/io/weights.hpp"
#include "kiln/pretrained/config.hpp"

namespace kiln::pretrained {

/// A model's config, and its tensors under the names that Kiln's model has. None of them has been read yet.
struct Weights {
  std::string name;        ///< Where they are from, for messages.
  Json config;             ///< Null for a lone weights file.
  io::StoredTensors file;  ///< The tensors.

  /// False for a lone weights file.
  bool has_config() const { return config != Json(); }
};

/// `weights` with a classifier for `classes` in the place of any head they have. It is drawn from the global generator.
/// `fresh`, if given, receives the names of the new layers.
Weights with_new_classifier(Weights weights, const std::vector<std::string>& classes,
                            std::vector<std::string>* fresh = nullptr);

/// `from_pretrained`: builds the model without initial values, and reads its tensors one at a time, as f32 unless the
/// options say otherwise. It is in evaluation mode unless its backend has `Autodiff`.
template <class Model>
Model load(const Weights& weights, const nn::LoadOptions& options = {}) {
  return detail::in_context(weights.name, [&] {
    detail::require(weights.has_config(), "there is no config.json to say which model this is");
    // Tensors that are not loaded need their initial values.
    const auto build = [&] { return make<Model>(weights.config); };
    Model model = options.strict && !options.skip ? nn::without_initial_values(build) : build();
    kiln::load(model, weights.file, options);
    return model;
  });
}

}  // namespace kiln::pretrained

namespace kiln::detail {
/// `weights` with the names that Kiln's model has, and its config with what only the tensors tell.
pretrained::Weights normalized(pretrained::Weights weights);
}  // namespace kiln::detail
