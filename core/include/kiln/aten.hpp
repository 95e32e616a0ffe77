#pragma once

#include "kiln/ops/aten_call.hpp"
#include "kiln/tensor/tensor.hpp"

namespace kiln {

namespace aten {

/// An argument that is given by its name: `aten::Keyword{"upper", true}`.
template <class T>
struct Keyword {
  const char* name;  ///< As in the operator's schema.
  T value;           ///< Anything that `call` takes.
};
/// Deduces the value's type.
template <class T>
Keyword(const char*, T) -> Keyword<T>;

}  // namespace aten

namespace detail {

/// Appends the tensors in `given` to `tensors`.
template <class B, class T>
AtenArgument aten_argument(const T& given, std::vector<Primitive<B>>& tensors) {
  if constexpr (AnyTensor<T>) {
    static_assert(std::same_as<typename T::Backend, B>, "the tensors are on different backends");
    tensors.push_back(given.primitive());
    return {AtenTensor{tensors.size() - 1}};
  } else if constexpr (is_a<T, aten::Keyword>) {
    return {aten_argument<B>(given.value, tensors).value, given.name};
  } else if constexpr (std::same_as<T, std::nullopt_t>) {
    return {};
  } else if constexpr (is_a<T, std::optional>) {
    return given ? aten_argument<B>(*given, tensors) : AtenArgument{};
  } else if constexpr (is_one_of<T, bool, DType>) {
    return {given};
  } else if constexpr (std::convertible_to<T, Scalar>) {
    return {Scalar(given)};
  } else if constexpr (std::convertible_to<T, std::string_view>) {
    return {std::string(given)};
  } else {
    AtenList items;
    for (const auto& item : given) items.push_back(aten_argument<B>(item, tensors));
    return {std::move(items)};
  }
}

}  // namespace detail

/// Any of ATen's operators, on `LibTorch` and on `Autodiff` around it.
namespace aten {

/// The results of the operator `name`, such as "linalg_eigvals" or "sum.dim_IntList". An argument is a tensor, a
/// number, a bool, a string, a `DType`, `std::nullopt`, a container of those, or a `Keyword`. `Tensor<B, Rank>(result)`
/// makes a tensor of each result. A complex one has a last axis of 2.
template <Backend B, class... Arguments>
std::vector<Primitive<B>> call_untyped(std::string name, const Arguments&... arguments) {
  static_assert(detail::CallsAten<B>, "ATen's operators need the LibTorch backend");
  std::vector<Primitive<B>> tensors;
  const detail::AtenCall call{std::move(name), {detail::aten_argument<B>(arguments, tensors)...}};
  return B::call_aten(call, std::move(tensors));
}

/// The first result as a tensor: `aten::call<Tensor<B, 2>>("special_i0", x)`.
template <AnyTensor Out, class... Arguments>
Out call(const std::string& name, const Arguments&... arguments) {
  auto results = call_untyped<typename Out::Backend>(name, arguments...);
  detail::require(!results.empty(), "aten.{}: it has no result", name);
  return Out(std::move(results[0]));
}

}  // namespace aten
}  // namespace kiln
