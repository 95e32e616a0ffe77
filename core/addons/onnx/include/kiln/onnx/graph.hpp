#pragma once

#include <set>

#include "kiln/graph/model_plans.hpp"
#include "kiln/graph/port.hpp"
#include "kiln/io/stored_tensors.hpp"
#include "kiln/nn/by_rank.hpp"
#include "kiln/onnx/node.hpp"

namespace kiln {

namespace detail::onnx {
struct Program;
}

namespace onnx {

using kiln::graph::Ending;
using kiln::graph::Port;

/// An ONNX model without its parameters. It does not change, so copies share it, and threads may run it at once.
class Graph {
 public:
  /// Those that must be fed.
  const std::vector<Port>& inputs() const;
  /// Whether `name` may be fed: an input, a parameter, or another initializer that is also declared as an input.
  bool takes(const std::string& name) const;
  /// In the file's order.
  const std::vector<Port>& outputs() const;
  /// The version of ONNX's own operators that it uses.
  int opset() const;
  /// How many nodes of each operator it has, those in subgraphs included.
  const std::map<std::string, std::int64_t>& operator_counts() const;
  /// The file's `metadata_props`.
  io::Metadata metadata() const;
  /// Reshapes, casts and quantizers after the last activation do not change it.
  Ending ending() const;
  /// The parameters that training should leave alone: scalars, statistics, masks, what prepares the input, and settings
  /// of operators.
  const std::set<std::string>& fixed_parameters() const;

  /// Writes the model with these `parameters` and with `metadata` added, atomically. From 1.5 GB on, the parameters go
  /// to a second file, whose name has ".data" added.
  void write(const std::string& path, const StateDict& parameters, const io::Metadata& metadata = {}) const;

  /// \cond
  explicit Graph(std::shared_ptr<const detail::onnx::Program> program) : program_(std::move(program)) {}
  const detail::onnx::Program& program() const { return *program_; }
  std::shared_ptr<const void> identity() const { return program_; }
  /// \endcond

 private:
  std::shared_ptr<const detail::onnx::Program> program_;
};

/// The content of an ONNX file.
struct File {
  Graph graph;           ///< All but the parameters.
  StateDict parameters;  ///< The main graph's float initializers of up to 6 axes.
  /// The files that its external data came from.
  std::vector<std::string> data_files = {};

  /// Reads and checks a file and its external data. Operators that neither Kiln nor `own` has are refused, all by name.
  static File open(const std::string& path, const Operators& own = {});
  /// The same for the bytes of a file that has no external data.
  static File open(std::span<const std::byte> bytes, const Operators& own = {});

  /// The model as a classifier to train, which gives logits: it loses a softmax or sigmoid at its end, and a single
  /// sigmoid becomes two classes. With `classes`, its last layer is new and has that many outputs; it is drawn from the
  /// global generator. Throws for `Ending::other`.
  File as_classifier(std::optional<std::int64_t> classes = {}) const;
  /// The model with its first output as [N, K], each column times its `scale` and plus its `offset`.
  File with_scaled_output(const std::vector<double>& scale, const std::vector<double>& offset) const;
};

/// An operator that Kiln runs.
struct OperatorInfo {
  std::string name;  ///< After its domain, if it has one.
  bool is_native;    ///< If not, it runs as the function of other operators that the standard gives for it.
};

/// All of them, by name.
std::vector<OperatorInfo> supported_operators();

}  // namespace onnx

namespace detail::onnx {

Interpretable interpretable(const kiln::onnx::Graph& graph);

}  // namespace detail::onnx
}  // namespace kiln
