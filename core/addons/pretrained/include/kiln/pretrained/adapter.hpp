#pragma once

#include "kiln/nn/lora.hpp"
#include "kiln/pretrained/model_card.hpp"

namespace kiln::pretrained {

/// What LoRA has learned, without the model that it started from. Its files are peft's.
struct Adapter {
  /// Reads a folder or "hf:OWNER/NAME" with an adapter_config.json, or a run's folder. Throws on a method or a setting
  /// that Kiln does not implement, such as DoRA.
  static Adapter open(const std::string& source);
  /// Writes the files that `peft.PeftModel.from_pretrained` opens in `folder`, which is made if need be.
  void save(const std::string& folder) const;

  nn::LoraUpdates updates;               ///< By their layers' names in transformers.
  StateDict tensors = {};                ///< Those that take the place of the model's own, such as a classifier's head.
  std::optional<ModelCard> card = {};    ///< That of the tuned model, if Kiln has tuned it.
  std::optional<std::string> task = {};  ///< peft's `task_type`, such as "CAUSAL_LM".
  std::string base = {};                 ///< The model that it was trained on, as it was named then.
  std::string name = "the adapter";      ///< What messages call it.

  /// The names of the two files that `save` writes.
  static constexpr std::array<std::string_view, 2> file_names{"adapter_config.json", "adapter_model.safetensors"};
};

}  // namespace kiln::pretrained
