#include "numbers.hpp"
#include "step.hpp"

namespace kiln::detail::pt2 {
namespace {

void resolve(Argument& argument, const std::function<Argument(std::size_t)>& value_of) {
  argument.for_each([&](Argument& item) {
    if (const auto* reference = item.as<Reference>()) item = value_of(reference->number);
  });
}

Argument detached(Argument value) {
  if (const auto* x = value.as<Array>()) return {x->detach()};
  if (const auto* z = value.as<Complex>()) return {Complex{z->re.detach(), z->im.detach()}};
  return value;
}

bool has_recorded_shape(const Shape& shape, const Recorded& recorded) {
  const auto fits = [](std::int64_t size, const Size& wanted) {
    return !wanted.formula.empty() || size == wanted.example;
  };
  return std::ranges::equal(shape.example(), recorded.sizes, fits);
}

/// Operators may treat a tensor of rank 0 as a vector, and may compute in a wider dtype.
Array as_recorded(Array x, const Recorded& recorded) {
  if (recorded.sizes.empty() && x.shape().example().numel() == 1) x = std::move(x).reshape({});
  require(has_recorded_shape(x.shape(), recorded), "its result {} has another shape than the file gives for '{:.80}'",
          x.shape(), recorded.name);
  if (x.dtype() != recorded.type->held_in()) x = x.cast(recorded.type->held_in());
  if (!recorded.type->is_narrow()) return x;
  const std::int64_t half = std::int64_t{1} << (8 * recorded.type->stored.size - 1);
  return (x + half) % (2 * half) - half;
}

Argument as_recorded(Argument result, const Recorded& recorded) {
  auto* x = std::get_if<Array>(&result.value);
  const auto* z = result.as<Complex>();
  if (!recorded.is_tensor) return x == nullptr ? result : Argument{as_number(*x)};
  require(x != nullptr || z != nullptr, "its operator gives no tensor for '{:.80}'", recorded.name);
  Array re = as_recorded(z != nullptr ? Array(z->re) : std::move(*x), recorded);
  if (!recorded.type->is_complex) return {std::move(re)};
  return {Complex{re, z != nullptr ? as_recorded(z->im, recorded) : Array::full(re.meta(), 0)}};
}

Arguments run_step(const Step& step, Arguments inputs, const Switches& switches) {
  Call call{step, switches, step.arguments};
  for (Argument& argument : call.arguments) {
    resolve(argument, [&](std::size_t input) {
      return step.is_under_no_grad ? detached(std::move(inputs[input])) : std::move(inputs[input]);
    });
  }
  Arguments results = step.kernel(call);
  results.resize(step.outputs.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (step.outputs[i] != no_slot) results[i] = as_recorded(std::move(results[i]), step.results[i]);
  }
  return results;
}

}  // namespace

Arguments run_block(const Block& block, Arguments inputs, const Switches& switches) {
  require(inputs.size() == block.inputs.size(), "its graph has {} inputs, but gets {}", block.inputs.size(),
          inputs.size());
  Arguments frame(block.slot_count);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (block.inputs[i] != no_slot) frame[block.inputs[i]] = std::move(inputs[i]);
  }
  run_steps(block.steps, frame,
            [&](const Step& step, Arguments given) { return run_step(step, std::move(given), switches); });
  Arguments outputs = block.outputs;
  for (Argument& output : outputs) resolve(output, [&](Slot slot) { return frame[slot]; });
  return outputs;
}

const ScalarType& Call::type() const {
  require(!step.results.empty() && step.results[0].type != nullptr, "it has no result");
  return *step.results[0].type;
}

Array packed(const Complex& z) { return Array::stack({z.re, z.im}, -1); }

Complex unpacked(const Array& x) {
  require(x.rank() > 0 && x.size(-1) == 2, "the complex tensor {} must end in an axis of 2", x.shape());
  return {select(x, -1, 0), select(x, -1, 1)};
}

Scalar as_number(const Array& x) {
  const TensorData data = Interpreted::read(x);
  return is_float(data.dtype()) ? Scalar(data.item<double>()) : Scalar(data.item<std::int64_t>());
}

Array as_tensor(const Argument& value, const ScalarType& type) {
  if (const auto* x = value.as<Array>()) return *x;
  if (const auto* z = value.as<Complex>()) return packed(*z);
  if (const auto* truth = value.as<bool>()) return Array::full({{}, type.held_in()}, *truth);
  require(value.as<Scalar>() != nullptr, "a tensor or a number is expected");
  return Array::full({{}, type.held_in()}, *value.as<Scalar>());
}

}  // namespace kiln::detail::pt2
