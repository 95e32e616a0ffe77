// Exporters compute every size with a chain of tiny integer nodes. These run here, so that none waits for a device.

#include <numeric>

#include "array.hpp"

namespace kiln::detail::onnx {
namespace {

constexpr std::int64_t most_host_elements = 64;

bool is_short_list(const TensorMeta& x) {
  return !is_float(x.dtype) && x.shape.rank() <= 1 && x.shape.numel() <= most_host_elements;
}

std::optional<std::int64_t> binary_on_host(BinaryKind kind, std::int64_t a, std::int64_t b) {
  const auto x = static_cast<std::uint64_t>(a);
  const auto y = static_cast<std::uint64_t>(b);
  switch (kind) {
    case BinaryKind::add: return x + y;
    case BinaryKind::sub: return x - y;
    case BinaryKind::mul: return x * y;
    case BinaryKind::maximum:
    case BinaryKind::logical_or: return std::max(a, b);
    case BinaryKind::minimum:
    case BinaryKind::logical_and: return std::min(a, b);
    default: break;
  }
  if (a < 0 || b <= 0) return std::nullopt;
  return kind == BinaryKind::remainder ? a % b : a / b;
}

bool compare_on_host(CompareKind kind, std::int64_t a, std::int64_t b) {
  using enum CompareKind;
  return a < b   ? kind == ne || kind == lt || kind == le
         : a > b ? kind == ne || kind == gt || kind == ge
                 : kind == eq || kind == le || kind == ge;
}

/// Element `i` of the result, where each operand is a list or a number.
std::optional<std::int64_t> element_on_host(const graph::AnyOp& op, const std::vector<Ints>& lists, std::size_t i) {
  const auto at = [&](std::size_t operand) { return lists[operand][lists[operand].size() == 1 ? 0 : i]; };
  if (const auto* binary = op.as<op::Binary>()) return binary_on_host(binary->kind, at(0), at(1));
  if (const auto* compare = op.as<op::Compare>()) return compare_on_host(compare->kind, at(0), at(1));
  if (op.as<op::Where>() != nullptr) return at(at(0) != 0 ? 1 : 2);
  if (op.as<op::Expand>() != nullptr) return at(0);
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

std::optional<TensorData> compute_on_host(const graph::AnyOp& op, const std::vector<TensorData>& operands) {
  if (const auto* given = op.as<op::Constant>()) return given->data;
  std::vector<TensorMeta> metas;
  metas.reserve(operands.size());
  for (const TensorData& x : operands) metas.push_back(x.meta());
  const TensorMeta result = op.infer(metas)[0];
  if (op.as<op::Reshape>() != nullptr) return operands[0].reshape(result.shape);
  if (result.shape.numel() > most_host_elements) return std::nullopt;
  if (const auto* full = op.as<op::Full>()) return TensorData::full(result.shape, full->value, result.dtype);
  if (op.as<op::Cast>() != nullptr) return operands[0].cast(result.dtype);
  if (operands.empty() || result.shape.numel() == 0 || !is_short_list(result) ||
      !std::ranges::all_of(metas, is_short_list))
    return std::nullopt;

  std::vector<Ints> lists;
  lists.reserve(operands.size());
  for (const TensorData& x : operands) lists.push_back(x.to_vector<std::int64_t>());
  Ints values;
  while (std::ssize(values) < result.shape.numel()) {
    const std::optional<std::int64_t> value = element_on_host(op, lists, values.size());
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return TensorData::from(values, result.shape).cast(result.dtype);
}

}  // namespace kiln::detail::onnx
