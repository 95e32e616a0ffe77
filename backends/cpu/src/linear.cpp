#include "fusion.hpp"
#include "int8.hpp"
#include "matmul.hpp"

namespace kiln {
namespace detail::cpu {
namespace {

/// `x` [rows, in] times `weight` [in, out], or times the transpose of `quantized` if that is set.
struct LinearRecipe final : EpilogueHost {
  bool is_linear() const override { return true; }
  Index kept_bytes() const override { return x.storage->bytes + (quantized == nullptr ? weight.storage->bytes : 0); }

  Array make_with(const TensorMeta& meta, const Epilogue& given) const override {
    Array y = Array::allocate(meta);
    const Epilogue epilogue = with_bias(given, bias);
    const Finish steps = epilogue.finish_at(0);
    const Finish* finish = epilogue.is_empty() ? nullptr : &steps;
    if (quantized != nullptr) {
      quantized->multiply(Matrix<float>::last_two_axes(with_contiguous_rows(x), 0), finish, y.as<float>());
    } else {
      multiply(MatrixJob<float>{.a = Matrix<float>::last_two_axes(x, 0),
                                .b = Matrix<float>::last_two_axes(weight, 0),
                                .c = y.as<float>(),
                                .weight = &weight,
                                .finish = finish,
                                .arithmetic = arithmetic});
    }
    return y;
  }

  Array x;
  Array weight;
  std::shared_ptr<const QuantizedMatrix> quantized;
  std::vector<float> bias;
  Arithmetic arithmetic = requested_arithmetic();
};

}  // namespace
}  // namespace detail::cpu

Cpu::Primitive Cpu::run(const op::Linear& op, Primitive x, Primitive weight, std::optional<Primitive> bias) {
  using namespace detail::cpu;
  const TensorMeta input = meta(x);
  const TensorMeta result = input.with(input.shape.with(input.shape.rank() - 1, meta(weight).shape[0]));
  if (input.dtype != DType::f32 || input.shape.numel() == 0 || result.shape.numel() == 0)
    return op.decompose<Cpu>(std::move(x), wrap(take(std::move(weight))), std::move(bias));
  auto recipe = std::make_shared<LinearRecipe>();
  if (bias) recipe->bias = coefficients_of(std::move(*bias));
  recipe->x =
      reshaped(take(std::move(x)), {result.shape.before(result.shape.rank() - 1).numel(), input.shape.size(-1)});
  recipe->quantized = quantized_matrix_along(1, weight);
  if (recipe->quantized == nullptr) recipe->weight = take(std::move(weight)).permuted({1, 0});
  return defer(result, std::move(recipe));
}

}  // namespace kiln
