#pragma once

#include <memory>
#include <set>

#include "kiln/any_backend.hpp"
#include "kiln/graph/port.hpp"
#include "kiln/io/stored_tensors.hpp"

namespace kiln {

namespace detail {
class Module;
}  // namespace detail

namespace pretrained {

/// A model whose file has its graph too, and so needs no architecture: an ONNX model, or a program from `torch.export`.
/// It does not change.
class ExportedModel {
 public:
  using Pointer = std::shared_ptr<const ExportedModel>;  ///< How one is held.

  /// The suffixes of such files. A card calls the architecture of one by that too.
  static constexpr std::array<std::string_view, 2> formats{"onnx", "pt2"};

  /// What the file says.
  struct Facts {
    std::string format;                                   ///< One of `formats`.
    std::vector<graph::Port> inputs;                      ///< Those that must be fed.
    std::vector<graph::Port> outputs;                     ///< In the file's order.
    graph::Ending ending;                                 ///< What follows its last layer.
    StateDict parameters;                                 ///< Its weights, buffers included.
    std::set<std::string> fixed_parameters;               ///< Those that training should leave alone.
    io::Metadata metadata;                                ///< Its free-form strings.
    std::vector<std::string> data_files;                  ///< The other files that it was read from.
    std::string version;                                  ///< Of its operators, such as "opset 18".
    std::map<std::string, std::int64_t> operator_counts;  ///< How many nodes of each it has.
    std::set<std::string> missing_operators = {};         ///< Those that only LibTorch may have.
    std::set<std::string> changed_buffers = {};           ///< The weights that a call changes.

    /// What a run's folder calls the file.
    std::string file_name() const { return "model." + format; }
  };

  /// Whether `source` names such a file, by its suffix. It may be on the hub, as `Files` takes it.
  static bool is_file(const std::string& source);
  ///@{
  /// Reads one, or its bytes.
  static Pointer open(const std::string& path);
  static Pointer open(std::span<const std::byte> bytes);
  ///@}

  ExportedModel() = default;
  ExportedModel(const ExportedModel&) = delete;
  ExportedModel& operator=(const ExportedModel&) = delete;
  virtual ~ExportedModel() = default;

  /// What the file says.
  virtual const Facts& facts() const = 0;
  /// Whether `name` may be fed: an input, or a tensor of the file that an input may replace.
  virtual bool takes(const std::string& name) const = 0;

  /// The model with these parameters in the place of its own of the same names.
  virtual Pointer with_parameters(const StateDict& parameters) const = 0;
  /// The model as `onnx::File::as_classifier` gives it.
  virtual Pointer as_classifier(std::optional<std::int64_t> classes = {}) const = 0;
  /// The model as `onnx::File::with_scaled_output` gives it.
  virtual Pointer with_scaled_output(const std::vector<double>& scale, const std::vector<double>& offset) const = 0;

  /// Writes it with `metadata` added, atomically.
  virtual void write(const std::string& path, const io::Metadata& metadata) const = 0;
  /// Runs it once, and counts the FLOPs of its convs and matrix products.
  virtual double flops(BackendChoice backend, const StateDict& inputs) const = 0;

  /// \cond
  virtual std::unique_ptr<detail::Module> make_module() const = 0;
  /// \endcond
};

}  // namespace pretrained
}  // namespace kiln
