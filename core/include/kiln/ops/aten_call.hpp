#pragma once

#include <complex>
#include <variant>

#include "kiln/ops/op.hpp"

/// A call of one of ATen's operators by its name, as it passes through decorators to `LibTorch`. It is no op, since it
/// has no shape rule and never stands in a graph.
namespace kiln::detail {

/// Stands for one of the tensors that go with a call.
struct AtenTensor {
  std::size_t number;
  /// Whether ATen is to see its last axis of 2 as complex numbers.
  bool is_complex = false;
};

struct AtenArgument;
using AtenList = std::vector<AtenArgument>;

struct AtenArgument {
  std::variant<std::monostate, AtenTensor, bool, Scalar, std::complex<double>, std::string, DType, AtenList> value = {};
  /// Empty for a positional argument.
  std::string name = {};
};

struct AtenCall {
  /// As in "linalg_qr", or with an overload as in "sum.dim_IntList".
  std::string name;
  AtenList arguments;
  /// Each entry turns the function into its backward pass for the result of that number. The pass takes one more
  /// tensor, which is that result's gradient, and gives the gradient of each of the others.
  std::vector<std::size_t> derivatives = {};
  /// An operator that draws takes it from Kiln's generator. Copies share it, so that a backward pass draws the same.
  std::shared_ptr<std::optional<std::uint64_t>> seed = std::make_shared<std::optional<std::uint64_t>>();
};

/// Such a backend has `has_aten(name)` too. Complex results have a last axis of 2, and numbers come as tensors.
template <class B>
concept CallsAten = requires(const AtenCall& call, std::vector<Primitive<B>> tensors) { B::call_aten(call, tensors); };

}  // namespace kiln::detail
