#include "linear.hpp"

#include "fusion.hpp"
#include "int8.hpp"
#include "matmul.hpp"

namespace kiln {
namespace detail::cpu {
namespace {

/// `x` [rows, in] times `weight` [in, out], or times the transpose of `quantized` if that is set.
struct LinearOperands {
  Array x;
  Array weight = {};
  std::shared_ptr<const QuantizedMatrix> quantized = {};
  Arithmetic arithmetic = requested_arithmetic();
};

class LinearRecipe final : public Recipe {
 public:
  LinearRecipe(LinearOperands operands, Epilogue epilogue)
      : operands_(std::move(operands)), epilogue_(std::move(epilogue)) {}

  const Epilogue& epilogue() const { return epilogue_; }
  std::shared_ptr<LinearRecipe> with(Epilogue epilogue) const {
    return std::make_shared<LinearRecipe>(operands_, std::move(epilogue));
  }

  Index kept_bytes() const override {
    const Index weight = operands_.quantized == nullptr ? operands_.weight.storage->bytes : 0;
    return operands_.x.storage->bytes + weight + epilogue_.kept_bytes();
  }

  Array make(const TensorMeta& meta) const override {
    const auto& [x, weight, quantized, arithmetic] = operands_;
    Array y = Array::allocate(meta);
    const Finish steps = epilogue_.finish_at(0);
    const Finish* finish = epilogue_.is_empty() ? nullptr : &steps;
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

 private:
  LinearOperands operands_;
  Epilogue epilogue_;
};

/// The recipe of `x`, if more can be added to its epilogue. With another handle, its work would be done twice.
std::shared_ptr<const LinearRecipe> open_linear(const Handle& x) {
  auto recipe = is_only_handle(x) ? recipe_as<LinearRecipe>(x) : nullptr;
  return recipe == nullptr || recipe->epilogue().activation ? nullptr : recipe;
}

}  // namespace

std::optional<Handle> fuse_add_into_linear(Handle& a, Handle& b) {
  for (const auto& [host, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    const auto recipe = open_linear(*host);
    if (recipe == nullptr || recipe->epilogue().residual || Cpu::meta(a) != Cpu::meta(b)) continue;
    const TensorMeta meta = Cpu::meta(std::exchange(*host, {}));
    Epilogue epilogue = recipe->epilogue();
    epilogue.residual = contiguous(take(std::move(*other)));
    return defer(meta, recipe->with(std::move(epilogue)));
  }
  return std::nullopt;
}

std::optional<Handle> fuse_activation_into_linear(Handle& x, const Nonlinearity& function) {
  const auto recipe = open_linear(x);
  if (recipe == nullptr) return std::nullopt;
  const TensorMeta meta = Cpu::meta(std::exchange(x, {}));
  Epilogue epilogue = recipe->epilogue();
  epilogue.activation = function;
  return defer(meta, recipe->with(std::move(epilogue)));
}

}  // namespace detail::cpu

Cpu::Primitive Cpu::run(const op::Linear& op, Primitive x, Primitive weight, std::optional<Primitive> bias) {
  using namespace detail::cpu;
  const TensorMeta input = meta(x);
  const TensorMeta result = input.with(input.shape.with(input.shape.rank() - 1, meta(weight).shape[0]));
  if (input.dtype != DType::f32 || input.shape.numel() == 0 || result.shape.numel() == 0)
    return op.decompose<Cpu>(std::move(x), wrap(take(std::move(weight))), std::move(bias));
  Epilogue epilogue;
  if (bias) {
    const Array values = contiguous(take(std::move(*bias)));
    epilogue.shift.assign(values.as<float>(), values.as<float>() + values.numel());
    epilogue.scale.assign(epilogue.shift.size(), 1);
  }
  const Shape rows{result.shape.before(result.shape.rank() - 1).numel(), input.shape.size(-1)};
  LinearOperands operands{.x = reshaped(take(std::move(x)), rows), .quantized = quantized_matrix_along(1, weight)};
  if (operands.quantized == nullptr) operands.weight = take(std::move(weight)).permuted({1, 0});
  return defer(result, std::make_shared<LinearRecipe>(std::move(operands), std::move(epilogue)));
}

}  // namespace kiln
