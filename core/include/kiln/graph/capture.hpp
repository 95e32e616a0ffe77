#pragma once

#include "kiln/graph/graph.hpp"
#include "kiln/nn/convert.hpp"

namespace kiln::graph {

/// A backend that computes nothing, and appends each op to the graph of this thread's `Recorder`.
/// A user's own op is recorded as the ops that it decomposes into.
struct Capture {
  static constexpr std::string_view name = "capture";

  struct Primitive {
    TensorMeta described;
    std::size_t id = 0;
    std::uint64_t recording = 0;
  };

  static const TensorMeta& meta(const Primitive& x) { return x.described; }
  [[noreturn]] static TensorData read(const Primitive& x);
  static void sync(Device) {}
  /// The executor checks indices, once there are values.
  static Primitive check_indices(const IndexRange&, Primitive indices) { return indices; }

  static Primitive run(const op::ConvWeightLayout&, Primitive weight) { return weight; }

  template <BuiltInOp O, class... Operands>
  static Result<Capture, O> run(const O& op, Operands... operands) {
    std::vector<Primitive> flat;
    (append(flat, operands), ...);
    const std::vector<Primitive> made = record(op, flat);
    Result<Capture, O> result;
    if constexpr (std::same_as<decltype(result), Primitive>)
      result = made[0];
    else
      for (std::size_t i = 0; i < result.size(); ++i) result[i] = made[i];
    return result;
  }

 private:
  static std::vector<Primitive> record(const AnyOp& op, const std::vector<Primitive>& operands);
  static void append(std::vector<Primitive>& flat, const Primitive& x) { flat.push_back(x); }
  static void append(std::vector<Primitive>& flat, const std::vector<Primitive>& all) {
    flat.insert(flat.end(), all.begin(), all.end());
  }
  static void append(std::vector<Primitive>& flat, const std::optional<Primitive>& x) {
    if (x) flat.push_back(*x);
  }
};

/// While it lives, what this thread runs on `Capture`, or on `Autodiff<Capture>`, goes into its graph.
class Recorder {
 public:
  Recorder();
  ~Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  /// A graph input. A size of -1 stays open and is 1 while recording; that suits a forward pass, but a backward pass
  /// records the sizes that it saw.
  template <class B, std::size_t Rank, class Kind = Float>
  Tensor<B, Rank, Kind> input(const std::string& name, const Dims& shape,
                              DType dtype = dtype_of<typename Kind::Element>) {
    if constexpr (std::same_as<B, Capture>)
      return Tensor<B, Rank, Kind>(add_input({name, shape, dtype}));
    else
      return Tensor<B, Rank, Kind>::from_inner(input<typename B::Inner, Rank, Kind>(name, shape, dtype));
  }

  /// Turns each parameter and buffer of a model on `Capture` into a graph input of the same name. Without this,
  /// their values become constants in the graph.
  template <class Model>
  void make_inputs(Model& model) {
    nn::walk(model, [&](const std::string& name, nn::Stored auto& field) { field.set(input_like(name, field.get())); });
  }

  template <class B, std::size_t Rank, class Kind>
  void output(const std::string& name, const Tensor<B, Rank, Kind>& value) {
    if constexpr (std::same_as<B, Capture>)
      graph_.add_output(describe(value.primitive()), name);
    else
      output(name, value.inner());
  }

  /// The part of the recording that the outputs need.
  Graph graph() const { return graph_.pruned(); }

 private:
  friend struct Capture;

  template <class B, std::size_t Rank, class Kind>
  Tensor<B, Rank, Kind> input_like(const std::string& name, const Tensor<B, Rank, Kind>& x) {
    return input<B, Rank, Kind>(name, x.shape().dims(), x.dtype());
  }

  Capture::Primitive add_input(const Input& input);
  TensorDescription describe(const Capture::Primitive& x) const;

  Graph graph_;
  std::uint64_t serial_;
  Recorder* outer_;
};

}  // namespace kiln::graph
