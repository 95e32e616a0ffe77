#include "steps.hpp"

#include "simd/kernels.hpp"

namespace kiln::detail::realtime {

Array Steps::allocate(const TensorMeta& meta, const Dims& strides) {
  const Index bytes = static_cast<Index>(meta.byte_count()) + cpu::simd().panel_width * Index{sizeof(float)};
  std::shared_ptr<cpu::Storage>* smallest = nullptr;
  for (std::shared_ptr<cpu::Storage>& buffer : buffers_) {
    const bool fits = buffer.use_count() == 1 && buffer->bytes >= bytes;
    if (fits && (smallest == nullptr || buffer->bytes < (*smallest)->bytes)) smallest = &buffer;
  }
  if (smallest == nullptr) {
    smallest = &buffers_.emplace_back(std::make_shared<cpu::Storage>(bytes));
    // This also maps its pages, which the first run would otherwise wait for.
    std::fill_n((*smallest)->memory.get(), bytes, std::byte{0});
  }
  return {meta, strides, (*smallest)->memory.get(), *smallest};
}

Operation::Operation(const std::vector<Place>& operands) {
  for (const Place& operand : operands) {
    if (!operand.is_constant()) steps_ = operand.steps;
  }
}

Place Operation::result(const TensorMeta& meta, const Dims& strides) const {
  return {steps_ != nullptr ? steps_->allocate(meta, strides) : Array::allocate(meta, strides), steps_};
}

Array Operation::use(const Place& place) const {
  if (steps_ != nullptr && place.is_constant()) steps_->keep(place.array);
  return {place.array.meta, place.array.strides, place.array.data, nullptr};
}

void Operation::then(std::function<void()> step) const {
  if (steps_ != nullptr)
    steps_->add(std::move(step));
  else
    step();
}

void Operation::copy(const Place& from, const Place& to) const {
  const Array source = use(from);
  const Array target = use(to);
  if (target.is_dense() && source.has_strides_of(target.strides))
    then([in = source.data, out = target.data, bytes = target.meta.byte_count()] { std::copy_n(in, bytes, out); });
  else
    then([source, target] { cpu::copy(source, target, cpu::on_this_thread); });
}

Place with_strides(const Place& x, const Dims& strides) {
  if (x.array.has_strides_of(strides)) return x.with(x.array.view(x.shape(), strides));
  const Operation operation({x});
  Place copied = operation.result(x.array.meta, strides);
  operation.copy(x, copied);
  return copied;
}

}  // namespace kiln::detail::realtime
