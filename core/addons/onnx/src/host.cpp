// Exporters compute every size with a chain of tiny integer nodes. These run here, so that none waits for a device,
// and so that a size which is open in a recording stays open.

#include <numeric>

#include "array.hpp"

namespace kiln::detail::onnx {
namespace {

constexpr std::int64_t most_host_elements = 64;

bool is_short_list(const TensorMeta& x) {
  return !is_float(x.dtype) && x.shape.rank() <= 1 && x.shape.numel() <= most_host_elements;
}

bool is_on_host(const AnyBackend::Primitive& x) { return x.state->on_host || !x.state->open_sizes.empty(); }

/// Nothing for numbers so large that the result might wrap around, which a formula cannot.
std::optional<SymInt> binary_of_open_sizes(BinaryKind kind, SymInt a, SymInt b) {
  if (kind == BinaryKind::minimum) return sym_min(a, b);
  if (kind == BinaryKind::maximum) return sym_max(a, b);
  if (!std::in_range<std::int32_t>(a.example()) || !std::in_range<std::int32_t>(b.example())) return std::nullopt;
  if (kind == BinaryKind::add) return a + b;
  if (kind == BinaryKind::sub) return a - b;
  if (kind == BinaryKind::mul) return a * b;
  return std::nullopt;
}

std::optional<SymInt> quotient_on_host(BinaryKind kind, SymInt a, SymInt b) {
  if (a < 0 || b <= 0) return std::nullopt;
  return kind == BinaryKind::remainder ? a % b : a / b;
}

std::optional<SymInt> binary_on_host(BinaryKind kind, SymInt a, SymInt b) {
  if (kind == BinaryKind::floor_divide || kind == BinaryKind::remainder) return quotient_on_host(kind, a, b);
  if (a.is_open() || b.is_open()) return binary_of_open_sizes(kind, a, b);
  const auto x = static_cast<std::uint64_t>(a.example());
  const auto y = static_cast<std::uint64_t>(b.example());
  switch (kind) {
    case BinaryKind::add: return x + y;
    case BinaryKind::sub: return x - y;
    case BinaryKind::mul: return x * y;
    case BinaryKind::maximum:
    case BinaryKind::logical_or: return sym_max(a, b);
    case BinaryKind::minimum:
    case BinaryKind::logical_and: return sym_min(a, b);
    default: return std::nullopt;
  }
}

bool compare_on_host(CompareKind kind, SymInt a, SymInt b) {
  switch (kind) {
    case CompareKind::eq: return a == b;
    case CompareKind::ne: return a != b;
    case CompareKind::lt: return a < b;
    case CompareKind::le: return a <= b;
    case CompareKind::gt: return a > b;
    case CompareKind::ge: break;
  }
  return a >= b;
}

/// Element `i` of the result, where each operand is a list or a number.
std::optional<SymInt> element_on_host(const graph::AnyOp& op, const std::vector<Sizes>& lists, std::size_t i) {
  const auto at = [&](std::size_t operand) { return lists[operand][lists[operand].size() == 1 ? 0 : i]; };
  if (const auto* binary = op.as<op::Binary>()) return binary_on_host(binary->kind, at(0), at(1));
  if (const auto* compare = op.as<op::Compare>()) return compare_on_host(compare->kind, at(0), at(1));
  if (op.as<op::Where>() != nullptr) return at(at(0) != 0 ? 1 : 2);
  if (op.as<op::Expand>() != nullptr || op.as<op::Reshape>() != nullptr || op.as<op::Cast>() != nullptr) return at(0);
  if (const auto* slice = op.as<op::Slice>())
    return lists[0][slice->clipped_to({std::ssize(lists[0])}).start + i * slice->step];
  if (const auto* select = op.as<op::IndexSelect>()) {
    const std::int64_t index = at(1) < 0 && select->from_end ? at(1) + std::ssize(lists[0]) : at(1);
    if (index >= 0 && index < std::ssize(lists[0])) return lists[0][index];
  }
  if (op.as<op::Concat>() == nullptr) return std::nullopt;
  auto part = lists.begin();
  for (; i >= part->size(); ++part) i -= part->size();
  return (*part)[i];
}

}  // namespace

std::optional<Array> compute_on_host(const graph::AnyOp& op, const std::vector<AnyBackend::Primitive>& operands) {
  if (const auto* given = op.as<op::Constant>()) return constant(given->data);
  if (!std::ranges::all_of(operands, is_on_host)) return std::nullopt;
  const std::vector<TensorMeta> metas = map_operand(AnyBackend::meta, operands);
  const TensorMeta result = op.infer(metas)[0];
  if (result.shape.dims().is_open()) return std::nullopt;
  const TensorData* data = operands.size() == 1 && operands[0].state->on_host ? &*operands[0].state->on_host : nullptr;
  if (op.as<op::Reshape>() != nullptr && data != nullptr) return constant(data->reshape(result.shape));
  if (result.shape.numel() > most_host_elements) return std::nullopt;
  if (const auto* full = op.as<op::Full>(); full != nullptr && !full->value.is_open())
    return constant(TensorData::full(result.shape, full->value, result.dtype));
  if (op.as<op::Cast>() != nullptr && data != nullptr) return constant(data->cast(result.dtype));
  if (operands.empty() || result.shape.numel() == 0 || !is_short_list(result) ||
      !std::ranges::all_of(metas, is_short_list))
    return std::nullopt;

  const std::vector<Sizes> lists = map_operand([](const Array& x) { return sizes_in(x); }, operands);
  Sizes values;
  while (std::ssize(values) < result.shape.numel()) {
    const std::optional<SymInt> value = element_on_host(op, lists, values.size());
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return of_sizes(std::move(values), result);
}

}  // namespace kiln::detail::onnx
