#include "operator_arguments.hpp"

#include <ATen/ScalarOps.h>
#include <ATen/core/jit_type.h>
#include <ATen/ops/view_as_complex.h>

#include <algorithm>

namespace kiln::detail::libtorch {
namespace {

using Converted = std::optional<c10::IValue>;

std::optional<at::Scalar> number_in(const AtenArgument& given) {
  if (const auto* number = std::get_if<Scalar>(&given.value)) return to_aten(*number);
  if (const auto* truth = std::get_if<bool>(&given.value)) return *truth;
  if (const auto* number = std::get_if<std::complex<double>>(&given.value)) return c10::complex<double>(*number);
  return std::nullopt;
}

Converted number_as(const at::Scalar& number, c10::TypeKind kind) {
  if (kind == c10::TypeKind::NumberType) return number;
  if (kind == c10::TypeKind::FloatType && !number.isComplex()) return number.toDouble();
  if (kind == c10::TypeKind::TensorType) return at::native::wrapped_scalar_tensor(number);
  if (!number.isIntegral(true)) return std::nullopt;
  if (kind == c10::TypeKind::BoolType) return number.toBool();
  return kind == c10::TypeKind::IntType || kind == c10::TypeKind::SymIntType ? Converted(number.toLong())
                                                                             : std::nullopt;
}

/// To the dispatcher, a dtype, a layout and a memory format are plain numbers, whose range it does not check.
bool suits_enum(const AtenArgument& given, const c10::Argument& wanted) {
  const std::string type = wanted.real_type()->str();
  const bool is_none = std::holds_alternative<std::monostate>(given.value);
  if (type.starts_with("Layout") || type.starts_with("MemoryFormat")) return is_none;
  return is_none || type.starts_with("ScalarType") == std::holds_alternative<DType>(given.value);
}

class Converter {
 public:
  explicit Converter(std::span<const at::Tensor> tensors) : tensors_(tensors) {}

  /// `count` is the N of a type such as `int[N]`, for which one number may stand.
  Converted convert(const AtenArgument& given, const c10::TypePtr& type, std::size_t count = 1) const {
    const bool is_none = std::holds_alternative<std::monostate>(given.value);
    if (const auto optional = type->cast<c10::OptionalType>())
      return is_none ? Converted(c10::IValue()) : convert(given, optional->getElementType(), count);
    if (const auto list = type->cast<c10::ListType>()) {
      if (const auto* items = std::get_if<AtenList>(&given.value)) return convert_each(*items, list->getElementType());
      return number_in(given) ? convert_each(AtenList(count, given), list->getElementType()) : std::nullopt;
    }
    if (const std::optional<at::Scalar> number = number_in(given)) return number_as(*number, type->kind());
    const auto* tensor = std::get_if<AtenTensor>(&given.value);
    if (tensor != nullptr && type->kind() == c10::TypeKind::TensorType) {
      const at::Tensor& x = tensors_[tensor->number];
      return tensor->is_complex ? at::view_as_complex(x.clone(at::MemoryFormat::Contiguous)) : x;
    }
    const auto* word = std::get_if<std::string>(&given.value);
    if (word != nullptr && type->kind() == c10::TypeKind::StringType) return *word;
    const auto* dtype = std::get_if<DType>(&given.value);
    if (dtype != nullptr && type->kind() == c10::TypeKind::IntType) return to_aten(*dtype);
    return std::nullopt;
  }

 private:
  Converted convert_each(const AtenList& items, const c10::TypePtr& type) const {
    c10::impl::GenericList list(type);
    for (const AtenArgument& item : items) {
      Converted value = convert(item, type);
      if (!value) return std::nullopt;
      list.push_back(std::move(*value));
    }
    return list;
  }

  std::span<const at::Tensor> tensors_;
};

}  // namespace

std::optional<std::vector<c10::IValue>> bound_arguments(const c10::FunctionSchema& schema, const AtenList& arguments,
                                                        std::span<const at::Tensor> tensors) {
  std::vector<c10::IValue> stack;
  std::size_t used = 0;
  for (const c10::Argument& wanted : schema.arguments()) {
    const bool is_positional = stack.size() < arguments.size() && arguments[stack.size()].name.empty();
    const auto given = is_positional ? arguments.begin() + std::ssize(stack)
                                     : std::ranges::find(arguments, wanted.name(), &AtenArgument::name);
    Converted value = wanted.default_value();
    if (given != arguments.end()) {
      if (!suits_enum(*given, wanted)) return std::nullopt;
      value = Converter(tensors).convert(*given, wanted.type(), static_cast<std::size_t>(wanted.N().value_or(1)));
      ++used;
    }
    // That flag turns an operator's checks of its indices off.
    if (!value || (wanted.name() == "unsafe" && value->toBool())) return std::nullopt;
    // Norms write to their running statistics, though their schemas do not say so.
    if (wanted.name().starts_with("running_") && value->isTensor()) value = value->toTensor().detach().clone();
    stack.push_back(std::move(*value));
  }
  return used == arguments.size() ? std::optional(std::move(stack)) : std::nullopt;
}

}  // namespace kiln::detail::libtorch
