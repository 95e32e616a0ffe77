#pragma once

#include "kiln/pretrained/exported_model.hpp"
#include "kiln/pretrained/files.hpp"
#include "kiln/pretrained/registry.hpp"

namespace kiln::pretrained {

/// A model on disk or on the hub, with the card that its files give. Its tensors are read when it is loaded.
struct StoredModel {
  /// `source` is what `Files` takes, or the file of an `ExportedModel`. A lone weights file that Kiln did not write
  /// needs the name of its `model`, and if that is a language model of bytes, its `sizes`.
  explicit StoredModel(const std::string& source, const std::optional<std::string>& model = {},
                       const models::ModelSizes& sizes = {});
  /// `bytes` are those of an `ExportedModel`, or of weights that Kiln wrote with their card. They must outlive this.
  explicit StoredModel(std::span<const std::byte> bytes);

  /// Its row in the registry. Throws a `UsageError` if nothing has named one.
  const Registered& architecture() const;
  /// How many outputs it has, if its last layer or its files tell.
  std::optional<std::int64_t> output_count() const;

  /// Has an exported model end in logits, as training and scoring need.
  void give_logits();
  /// Has the card name each output: as `names` does, which must fit, or else by its number if it has no name yet.
  void name_classes(const std::optional<std::vector<std::string>>& names = {});
  /// Throws a `UsageError` if writing to `path` would damage the model.
  void require_not_its_file(const std::string& path) const;

  Files files;                      ///< Where it is.
  Weights weights;                  ///< An exported model has its tensors by itself.
  ExportedModel::Pointer exported;  ///< Null unless its file has its graph.
  ModelCard card;                   ///< Its `model` is empty if nothing has named one.
  bool is_own = false;              ///< Whether Kiln wrote the card.

  /// Whether the files say which model it is.
  bool names_its_model() const { return is_own || exported != nullptr || weights.has_config(); }

 private:
  void open_exported();
  void read_card(const std::optional<std::string>& model);
};

}  // namespace kiln::pretrained

namespace kiln::detail {
/// Throws a `UsageError` if `output` is one of `inputs`, which writing would destroy.
void require_not_an_input(const std::string& output, const std::vector<std::string>& inputs);
}  // namespace kiln::detail
