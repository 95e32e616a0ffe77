#pragma once

#include <optional>
#include <vector>

#include "kiln/base/meta.hpp"

/// What the file of an exported model says about its ends.
namespace kiln::graph {

/// An input or an output of a model.
struct Port {
  std::string name;                          ///< Its name in the file.
  std::string type;                          ///< The file's name for its element type, such as "FLOAT" or "INT8".
  DType dtype = DType::f32;                  ///< What Kiln holds that in.
  std::optional<Dims> shape = {};            ///< With -1 for an open size. The file need not say.
  std::vector<std::string> size_names = {};  ///< The name of each open size, or "".

  /// Whether it is one number for each sample.
  bool has_one_score() const;
};

/// As in "input: FLOAT [batch, 3, 224, 224]".
std::string to_string(const Port& port);

/// What a model does with the scores of its last layer, for its first output.
enum class Ending : std::uint8_t {
  logits,   ///< Nothing.
  softmax,  ///< A softmax or its logarithm.
  sigmoid,  ///< A sigmoid for each.
  other     ///< Something from which the scores cannot be had back, such as the mean of two softmaxes.
};

}  // namespace kiln::graph
