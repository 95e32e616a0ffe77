#pragma once

#include "graph.hpp"
#include "kiln/io/stored_tensors.hpp"
#include "kiln/io/torch_archive.hpp"

/// The records of a file from `torch.export.save`.
namespace kiln::detail::pt2 {

inline constexpr std::string_view archive_landmark = "archive_format";

/// A parameter, a buffer or a constant.
struct StoredValue {
  /// Whether it is among the weights, which are a module's `state_dict`, or among the constants.
  bool is_weight;
  /// Its entry in the config of those.
  Json entry;
  Recorded recorded;
  /// Its own name, or that of the first tensor that it is tied to.
  std::string first_name;
  /// Whether that one has a gradient and this one has none, as after `register_buffer("copy", weight.detach())`.
  bool is_detached = false;
  /// Whether it shares some elements with a tensor that it is not tied to.
  bool overlaps = false;

  bool is_parameter() const { return is_weight && entry.at("is_param").boolean(); }
  bool requires_grad() const { return entry.at("tensor_meta").at("requires_grad").boolean(); }
};

/// All of a file but the values of its tensors.
struct Archive {
  Json model;
  std::map<std::string, StoredValue> stored = {};
  io::Metadata metadata = {};
  /// The records that are only written again.
  std::map<std::string, std::string> others = {};
};

/// `tensors` gets the values, each under its `first_name`. A complex one has a last axis of 2.
Archive read_archive(const TorchArchive& zip, StateDict& tensors);
/// Writes a file that `torch.export.load` opens. `tensors` are as `read_archive` gives them.
void write_archive(const std::string& path, const Archive& archive, const StateDict& tensors);

/// The shape in which Kiln holds a tensor whose sizes are fixed.
Shape held_shape(const Recorded& tensor);

/// The records that both directions name.
struct RecordNames {
  static constexpr auto model = "models/model.json";
  static constexpr auto metadata = "extra/kiln.json";
  static constexpr std::int64_t metadata_version = 1;

  static std::string folder(bool of_weights) { return of_weights ? "data/weights/" : "data/constants/"; }
  static std::string config(bool of_weights) {
    return folder(of_weights) + (of_weights ? "model_weights_config.json" : "model_constants_config.json");
  }
};

}  // namespace kiln::detail::pt2
