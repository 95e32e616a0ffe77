#include "exported_batches.hpp"

namespace kiln::detail {
namespace {

Value<Dynamic> output_of_batch(const pretrained::AnyModel& model, const TensorData& batch) {
  Value<Dynamic> output = model.forward(model.inputs_for(batch)).at(model.exported()->facts().outputs[0].name);
  require(output.rank() > 0 && output.size(0) == batch.shape()[0], "the model's output is {} for a batch of {}",
          output.shape(), batch.shape()[0]);
  return output;
}

/// A model for one batch size may have that size in any node, so it gets such batches. The last row fills the last one.
Value<Dynamic> output_in_pieces(const pretrained::AnyModel& model, const TensorData& batch, std::int64_t piece) {
  const std::int64_t count = batch.shape()[0];
  require(piece <= 1 << 16, "the model takes batches of {}", piece);
  std::vector<Primitive<Dynamic>> outputs;
  for (std::int64_t first = 0; first < count; first += piece) {
    std::vector<TensorData> rows;
    while (std::ssize(rows) < piece) rows.push_back(batch.row(std::min(first + std::ssize(rows), count - 1)));
    outputs.push_back(output_of_batch(model, TensorData::stack(rows)).slice(0, 0, count - first));
  }
  return apply_checked<Dynamic>(op::Concat{0}, std::move(outputs));
}

}  // namespace

Value<Dynamic> exported_output(const pretrained::AnyModel& model, TensorData batch) {
  const std::vector<graph::Port>& inputs = model.exported()->facts().inputs;
  require(inputs.size() == 1, "{}: it has {} inputs, so it can only be run with tensors by name", model.name(),
          inputs.size());
  const Dims sizes = inputs[0].shape.value_or(Dims());
  // The rows of a table are flattened for a model that takes a matrix.
  if (sizes.size() == 2) batch = batch.reshape({batch.shape()[0], batch.shape().from(1).numel()});
  if (is_float(batch.dtype()) && is_float(inputs[0].dtype)) batch = batch.cast(inputs[0].dtype);
  const bool has_fixed_batch = !sizes.empty() && sizes[0] > 0;
  const Value<Dynamic> output =
      has_fixed_batch ? output_in_pieces(model, batch, sizes[0]) : output_of_batch(model, batch);
  // A last conv leaves axes of size 1.
  return output.rank() == 4 && output.shape().from(2).numel() == 1 ? output.flatten(1) : output;
}

}  // namespace kiln::detail
