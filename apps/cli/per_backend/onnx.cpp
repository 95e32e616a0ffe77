// Compiled once for each backend, which KILN_BACKEND names.

#include "cli/per_backend/backend.hpp"
#include "cli/per_model/trained_by.hpp"
#include "kiln/onnx/model.hpp"

// run_graph.cpp has it.
extern template std::vector<kiln::Primitive<kiln::Autodiff<kiln::cli::Base>>>
kiln::detail::run_any_op<kiln::Autodiff<kiln::cli::Base>>(const graph::AnyOp&,
                                                          std::span<Primitive<Autodiff<cli::Base>>>, Device);

namespace kiln::cli {
namespace {

template <class B>
Value<B> output_of_batch(const onnx::Model<B>& model, const TensorData& batch) {
  const onnx::Graph& graph = model.graph.value;
  const Value<B> output =
      model.run({{graph.inputs()[0].name, Value<B>::from(batch, default_device())}}).at(graph.outputs()[0].name);
  detail::require(output.rank() > 0 && output.size(0) == batch.shape()[0], "the model's output is {} for a batch of {}",
                  output.shape(), batch.shape()[0]);
  return output;
}

/// A model for one batch size may have that size in any node, so it gets such batches. The last row fills the last one.
template <class B>
Value<B> output_in_pieces(const onnx::Model<B>& model, const TensorData& batch, std::int64_t piece) {
  const std::int64_t count = batch.shape()[0];
  detail::require(piece <= 1 << 16, "the model takes batches of {}", piece);
  std::vector<Primitive<B>> outputs;
  for (std::int64_t first = 0; first < count; first += piece) {
    std::vector<TensorData> rows;
    while (std::ssize(rows) < piece) rows.push_back(batch.row(std::min(first + std::ssize(rows), count - 1)));
    outputs.push_back(output_of_batch(model, TensorData::stack(rows)).slice(0, 0, count - first));
  }
  return apply_checked<B>(op::Concat{0}, std::move(outputs));
}

/// The model's first output. The rows of a table are flattened for a model that takes a matrix.
template <class B>
Value<B> first_output(const onnx::Model<B>& model, TensorData batch) {
  const onnx::Port& port = model.graph.value.inputs()[0];
  const Dims sizes = port.shape.value_or(Dims());
  if (sizes.size() == 2) batch = batch.reshape({batch.shape()[0], batch.shape().from(1).numel()});
  if (is_float(batch.dtype()) && is_float(port.dtype)) batch = batch.cast(port.dtype);
  const Value<B> output =
      !sizes.empty() && sizes[0] > 0 ? output_in_pieces(model, batch, sizes[0]) : output_of_batch(model, batch);
  // A last conv leaves axes of size 1.
  return output.rank() == 4 && output.shape().from(2).numel() == 1 ? output.flatten(1) : output;
}

struct OnnxClassification {
  template <class B>
  auto operator()(const onnx::Model<B>& model, const data::Example& batch) const {
    const Value<B> output = first_output(model, batch.input);
    detail::require(output.rank() == 2, "the model's output is {}, but a classifier's is [N, classes]", output.shape());
    const Tensor<B, 2> logits(output);
    return train::Scored{cross_entropy(logits, Tensor<B, 1, Int>::from(batch.target)), logits, batch.target};
  }
};

class OnnxNetwork final : public TrainedBy<ModelKind::onnx, onnx::Model<Autodiff<Base>>, OnnxClassification> {
 public:
  using TrainedBy::TrainedBy;

  std::function<TensorData(const TensorData&)> predictor() const override {
    return [model = without_gradients()](const TensorData& batch) { return Base::read(first_output(model, batch)); };
  }
};

}  // namespace

template <ModelKind Kind, class B>
std::unique_ptr<Network> make_network(const ModelSpec& model, const OptimizerSpec& optimizer) {
  detail::require(model.file != nullptr, "an ONNX model comes from its file, which --init or --weights names");
  return std::make_unique<OnnxNetwork>(onnx::Model<Autodiff<B>>::from(*model.file), optimizer, OnnxClassification());
}

template <class B>
std::function<StateDict(double*)> onnx_step(const onnx::File& file, const StateDict& inputs, bool quantizes) {
  graph::Values<B> fed;
  for (const auto& [name, data] : inputs) {
    if (file.graph.takes(name)) fed[name] = Value<B>::from(data, default_device());
  }
  auto model = onnx::Model<B>::from(file);
  if (quantizes) nn::quantize(model);
  return [model = std::move(model), fed](double* flops) {
    StateDict outputs;
    for (const auto& [name, y] : flops == nullptr ? model.run(fed) : detail::onnx::interpret(model, fed, flops))
      outputs[name] = B::read(y);
    return outputs;
  };
}

template std::unique_ptr<Network> make_network<ModelKind::onnx, Base>(const ModelSpec&, const OptimizerSpec&);
template std::function<StateDict(double*)> onnx_step<Base>(const onnx::File&, const StateDict&, bool);

}  // namespace kiln::cli
