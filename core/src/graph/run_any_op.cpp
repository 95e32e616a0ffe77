#include "kiln/graph/any_op.hpp"

namespace kiln::detail {
namespace {

template <class O>
AnyHandles run_as(const graph::AnyOp& erased, std::span<AnyHandle> operands, [[maybe_unused]] Device device) {
  O op = *erased.as<O>();
  if constexpr (requires { op.device; }) op.device = device;
  return call_flat(OperandMetas<O>{}, operands, erased.absent_operands(),
                   [&](auto&&... each) { return apply_checked<AnyBackend>(op, std::move(each)...); });
}

}  // namespace

AnyHandles run_any_op(const graph::AnyOp& op, std::span<AnyHandle> operands, Device device) {
  static constexpr auto by_type = []<class... O>(TypeList<O...>) { return std::array{&run_as<O>...}; }(op::All{});
  return by_type[op.type()](op, operands, device);
}

}  // namespace kiln::detail
