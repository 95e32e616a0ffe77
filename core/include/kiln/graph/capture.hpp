#pragma once

#include "kiln/graph/graph.hpp"
#include "kiln/nn/convert.hpp"

namespace kiln::detail {
struct RecorderAccess;
}

namespace kiln::graph {

/// A backend that computes nothing, and appends each op to the graph of this thread's `Recorder`.
/// A user's own op is recorded as the ops that it decomposes into.
struct Capture {
  static constexpr std::string_view name = "capture";
  /// A tensor's size is a formula of the inputs' open sizes.
  using Size = SymInt;

  /// A symbolic tensor: a value of the graph, without data.
  struct Primitive {
    TensorMeta described;         ///< Its shape and dtype.
    std::size_t id = 0;           ///< Its id in the graph.
    std::uint64_t recording = 0;  ///< Identifies the `Recorder` that made it.
  };

  /// The shape, dtype and device of `x`.
  static const TensorMeta& meta(const Primitive& x) { return x.described; }
  /// Always throws, since a captured tensor has no values.
  [[noreturn]] static TensorData read(const Primitive& x);
  /// Does nothing.
  static void sync(Device) {}
  /// Does nothing. Indices are checked when the graph runs.
  static Primitive check_indices(const IndexRange&, Primitive indices) { return indices; }

  /// Records nothing, since memory layout is up to the backend that runs the graph.
  static Primitive run(const op::ConvWeightLayout&, Primitive weight) { return weight; }

  /// Appends `op` to the graph, and returns its symbolic results.
  template <BuiltInOp O, class... Operands>
  static Result<Capture, O> run(const O& op, Operands... operands) {
    return detail::call_erased<Capture>(record, op, std::move(operands)...);
  }

 private:
  static std::vector<Primitive> record(const AnyOp& op, const std::vector<Primitive>& operands);
};

/// While in scope, records the ops that this thread runs on `Capture` or `Autodiff<Capture>`, like `torch.jit.trace`.
class Recorder {
 public:
  /// Starts recording on this thread. Recorders may nest, and the innermost one records.
  Recorder();
  ~Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  /// Adds a graph input. A size of -1 is open (dynamic), and its example is 1. Formulas and errors call it by the
  /// input and the axis: `x_0`. See `SymInt` for what keeps it open.
  template <class B, std::size_t Rank, class Kind = Float>
  Tensor<B, Rank, Kind> input(const std::string& name, const Dims& shape,
                              DType dtype = dtype_of<typename Kind::Element>) {
    return lifted<B, Rank, Kind>(add_input({name, shape, dtype}, {}));
  }

  /// Like `input`, but records with the sizes of `example`: `input_at<B, 2>("x", {-1, -1}, {2, 16})`.
  template <class B, std::size_t Rank, class Kind = Float>
  Tensor<B, Rank, Kind> input_at(const std::string& name, const Dims& shape, const Shape& example,
                                 DType dtype = dtype_of<typename Kind::Element>) {
    return lifted<B, Rank, Kind>(add_input({name, shape, dtype}, example));
  }

  /// Turns each parameter and buffer of a model on `Capture` into a graph input of the same name. Without this,
  /// their values become constants in the graph.
  template <class Model>
  void make_inputs(Model& model) {
    nn::walk(model, [&](const std::string& name, nn::Stored auto& field) { field.set(input_like(name, field.get())); });
  }

  /// Makes `value` an output of the graph, called `name`.
  template <class B, std::size_t Rank, class Kind>
  void output(const std::string& name, const Tensor<B, Rank, Kind>& value) {
    if constexpr (std::same_as<B, Capture>)
      add_output(value.primitive(), name);
    else
      output(name, value.inner());
  }

  /// The part of the recording that the outputs need.
  Graph graph() const;

 private:
  friend struct Capture;
  friend struct detail::RecorderAccess;

  template <class B, std::size_t Rank, class Kind>
  Tensor<B, Rank, Kind> input_like(const std::string& name, const Tensor<B, Rank, Kind>& x) {
    return input<B, Rank, Kind>(name, x.shape().dims(), x.dtype());
  }

  template <class B, std::size_t Rank, class Kind>
  static Tensor<B, Rank, Kind> lifted(const Capture::Primitive& x) {
    if constexpr (std::same_as<B, Capture>)
      return Tensor<B, Rank, Kind>(x);
    else
      return Tensor<B, Rank, Kind>::from_inner(lifted<typename B::Inner, Rank, Kind>(x));
  }

  Capture::Primitive add_input(const Input& input, const std::optional<Shape>& example);
  void add_output(const Capture::Primitive& x, const std::string& name);
  std::size_t id_of(const Capture::Primitive& x) const;
  Capture::Primitive captured(std::size_t id) const { return {graph_.values()[id].meta, id, serial_}; }

  detail::Unwatched unwatched_;
  Graph graph_;
  detail::OpenSizes::Scope formulas_{graph_.open_sizes()};
  std::uint64_t serial_;
  Recorder* outer_;
  /// As they were at the last output. What code reads after that cannot change the graph.
  detail::OpenSizes sizes_of_outputs_;
  bool is_for_a_plan_ = false;
};

}  // namespace kiln::graph

namespace kiln::detail {

/// Why a model has no plan. It is no `Error`, so that it passes a layer's or a node's context unchanged.
class Untraceable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// For inputs and outputs whose rank is known only at run time, and for the graph while it has its formulas.
struct RecorderAccess {
  static graph::Capture::Primitive input(graph::Recorder& recorder, const graph::Input& input,
                                         const std::optional<Shape>& example = {}) {
    return recorder.add_input(input, example);
  }
  static void output(graph::Recorder& recorder, const std::string& name, const graph::Capture::Primitive& x) {
    recorder.add_output(x, name);
  }
  static graph::Graph& graph(graph::Recorder& recorder) { return recorder.graph_; }
  static graph::Capture::Primitive captured(const graph::Recorder& recorder, std::size_t id) {
    return recorder.captured(id);
  }
  static std::size_t id_of(const graph::Recorder& recorder, const graph::Capture::Primitive& x) {
    return recorder.id_of(x);
  }
  /// Reading a tensor's values then throws `Untraceable`.
  static void record_for_a_plan(graph::Recorder& recorder) { recorder.is_for_a_plan_ = true; }
  static bool is_for_a_plan(const graph::Recorder& recorder) { return recorder.is_for_a_plan_; }
};

/// Ends this thread's recording of a model that no graph can stand for. A model that is being compiled then has no
/// plan.
[[noreturn]] void refuse_recording(const std::string& reason);

/// Names the open sizes by their axis, so that inputs share them: "batch", and "length" or else "size2" and so on.
void name_sizes_by_axis(std::span<graph::Input> inputs);

}  // namespace kiln::detail
