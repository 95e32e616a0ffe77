#include "captured_node.hpp"

namespace kiln::detail::onnx {

std::optional<CapturedNode> CapturedNode::producer(std::size_t operand) const {
  const std::optional<std::size_t> index = graph_.values()[node().inputs[operand]].producer;
  return index ? std::optional(CapturedNode(graph_, *index, file_, names_)) : std::nullopt;
}

const Name& CapturedNode::operator[](std::size_t operand) const {
  const auto found = names_.find(node().inputs[operand]);
  require(found != names_.end(), "its operand {} is a result that ONNX's operator does not give", operand + 1);
  return found->second;
}

Names CapturedNode::operands() const {
  Names all;
  while (all.size() < size()) all.push_back((*this)[all.size()]);
  return all;
}

Name CapturedNode::sizes(const Dims& list) const {
  if (!list.is_open()) return integers(as_list(list));
  Names each;
  while (each.size() < list.size()) each.push_back(file_.size(list.sym(each.size())));
  return each.size() == 1 ? each[0] : add("Concat", each, {{"axis", 0}});
}

Name CapturedNode::scalar_size(SymInt size) const {
  return size.is_open() ? add("Squeeze", {file_.size(size)}) : literal(TensorData::scalar<std::int64_t>(size));
}

Name CapturedNode::number(Scalar value) const {
  if (value.is_open()) return converted(scalar_size(value.size()), result().dtype);
  return literal(TensorData::full({}, value, result().dtype));
}

Name CapturedNode::range(SymInt start, SymInt stop, std::int64_t step) const {
  return add("Range", {scalar_size(start), scalar_size(stop), scalar_size(step)});
}

}  // namespace kiln::detail::onnx
