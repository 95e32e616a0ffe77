#include "fusion.hpp"

namespace kiln::detail::cpu {

void PieceRecipe::produce_all(const Array& out, Index size, Index work) const {
  const Index total = out.numel();
  parallel_for(ceil_div(total, size), size * work, [&](Index first, Index last) {
    const Buffer<float> scratch(size);
    for (Index at = first * size; at < std::min(total, last * size); at += size)
      produce(at, std::min(size, total - at), out.as<float>() + at, scratch.get());
  });
}

PieceSource::PieceSource(Handle x, const Dims& strides, bool has_scratch) : recipe_(recipe_as<PieceRecipe>(x)) {
  if (recipe_ != nullptr && recipe_->strides() == strides && (has_scratch || !recipe_->needs_scratch())) {
    recipe_->prepare();
  } else {
    recipe_ = nullptr;
    array_ = with_strides(take(std::move(x)), strides);
  }
}

const float* PieceSource::read(Index first, Index count, float* buffer, float* scratch) const {
  if (recipe_ == nullptr) return array_.as<float>() + first;
  recipe_->produce(first, count, buffer, scratch);
  return buffer;
}

Finish Epilogue::finish_at(Index offset, Index first_coefficient) const {
  return {scale.empty() ? nullptr : scale.data() + first_coefficient,
          shift.empty() ? nullptr : shift.data() + first_coefficient,
          residual ? residual->as<float>() + offset : nullptr, activation};
}

std::vector<float> coefficients_of(Handle x) {
  const Array values = contiguous(take(std::move(x)));
  return {values.as<float>(), values.as<float>() + values.numel()};
}

Epilogue with_bias(Epilogue epilogue, const std::vector<float>& bias) {
  if (epilogue.scale.empty()) {
    epilogue.scale.assign(bias.size(), 1);
    epilogue.shift = bias;
    return epilogue;
  }
  for (std::size_t k = 0; k < bias.size(); ++k) epilogue.shift[k] += bias[k] * epilogue.scale[k];
  return epilogue;
}

}  // namespace kiln::detail::cpu
