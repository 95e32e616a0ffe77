#pragma once

#include "kiln/graph/model_plans.hpp"
#include "kiln/graph/port.hpp"
#include "kiln/io/stored_tensors.hpp"
#include "kiln/nn/quantize.hpp"
#include "kiln/nn/shared_batch.hpp"
#include "kiln/pt2/node.hpp"

namespace kiln {

namespace detail::pt2 {

struct Compiled;

/// What a model adds to its program for one call.
struct Switches {
  bool training = true;
  /// The buffers that the call changes.
  std::set<std::string> changing = {};
  /// Whether its ops are recorded, and not computed.
  bool is_recorded = false;
  /// Set if processes share the batch.
  SharedNormResult<AnyHandle> (*shared_batch_norm)(const AnyHandles& operands, double eps) = nullptr;
};

/// A parameter or a buffer may have the name of an input, so among a call's values it goes by this.
inline std::string key_of_stored(const std::string& name) { return "self." + name; }

}  // namespace detail::pt2

namespace pt2 {

using kiln::graph::Ending;
using kiln::graph::Port;

/// An exported program without its parameters and buffers. It does not change, so copies share it, and threads may run
/// it at once.
class Program {
 public:
  /// The arguments of `forward` that must be fed, in their order. A number is fed as a tensor of rank 0.
  const std::vector<Port>& inputs() const;
  /// "output_0", "output_1" and so on, flattened as PyTorch flattens them. One that is `None` is left out.
  const std::vector<Port>& outputs() const;
  /// The version of PyTorch that exported it.
  const std::string& torch_version() const;
  /// How many nodes of each operator it has, those in branches and loops included.
  const std::map<std::string, std::int64_t>& operator_counts() const;
  /// Those of its operators that neither Kiln nor you have. `LibTorch` runs the ones that ATen has.
  const std::set<std::string>& missing_operators() const;
  /// The buffers that it changes.
  const std::set<std::string>& changed_buffers() const;
  /// What was given to `write`.
  const io::Metadata& metadata() const;
  /// What follows its last layer, for its first output.
  Ending ending() const;

  /// Writes the program with the parameters and buffers in `state`, atomically. `torch.export.load` opens the file.
  void write(const std::string& path, const StateDict& state, const io::Metadata& metadata = {}) const;

  /// \cond
  explicit Program(std::shared_ptr<const detail::pt2::Compiled> compiled) : compiled_(std::move(compiled)) {}
  const detail::pt2::Compiled& compiled() const { return *compiled_; }

  /// Throws, and lists them, if there are missing operators that `has_aten` does not know either. It may be null.
  void require_operators(bool (*has_aten)(std::string_view name)) const;
  /// A norm's statistics change only in `training`, and any other state in every call.
  bool changes(const std::string& buffer, bool training) const;
  detail::Interpretable interpretable(detail::pt2::Switches switches) const;
  const detail::StoredNames& stored_names() const;
  bool is_frozen(const std::string& parameter) const;
  /// How the operators use each parameter: as the weight of a conv, or as a matrix that may be quantized.
  const detail::NamedUsages& usages() const;
  /// \endcond

 private:
  std::shared_ptr<const detail::pt2::Compiled> compiled_;
};

/// The content of a file from `torch.export.save`. Tied tensors stand once, under their first name.
struct File {
  Program program;       ///< All but the parameters and buffers.
  StateDict parameters;  ///< Under their names in `named_parameters()`.
  StateDict buffers;     ///< Those that are persistent, or that the program changes.

  ///@{
  /// Reads and checks a file, or its bytes. `own` are operators of your own.
  static File open(const std::string& path, const Operators& own = {});
  static File open(std::span<const std::byte> bytes, const Operators& own = {});
  ///@}

  /// The model as a classifier to train, which gives logits: a softmax or sigmoid at its end is not run, and a single
  /// sigmoid becomes two classes. It is still written with that end. With `classes`, its last layer is new and has that
  /// many outputs, which nothing follows; it is drawn from the global generator. Throws for `Ending::other`.
  File as_classifier(std::optional<std::int64_t> classes = {}) const;
  /// The model with each output of its last layer times its `scale` and plus its `offset`.
  File with_scaled_output(const std::vector<double>& scale, const std::vector<double>& offset) const;
};

/// The names of the operators that Kiln runs on every backend, without their overloads.
std::vector<std::string> supported_operators();

}  // namespace pt2
}  // namespace kiln
