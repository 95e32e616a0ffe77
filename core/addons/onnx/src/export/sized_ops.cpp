// Ops whose attributes may hold an open size.

#include "captured_node.hpp"

namespace kiln::detail::onnx {
namespace {

Name filled_tensor(const CapturedNode& node, const op::Full& op) {
  const Name value = node.number(op.value);
  return op.shape.rank() == 0 ? value : node.add("Expand", {value, node.sizes(op.shape.dims())});
}

Name sliced_along(const CapturedNode& node, const Name& x, std::int64_t dim, const op::Slice& slice) {
  return node.add("Slice", {x, node.sizes({slice.start}), node.sizes({slice.stop}), node.integers({dim}),
                            node.sizes({slice.step})});
}

/// The first operand, with `values` put at or added to `places` [count] along `dim`.
Name scattered_along(const CapturedNode& node, std::int64_t dim, const Name& places, const Name& values,
                     const std::string& reduction) {
  const Shape& shape = node.meta(0).shape;
  Ints along(shape.rank(), 1);
  along[shape.axis(dim)] = -1;
  const Name indices =
      node.add("Expand", {node.add("Reshape", {places, node.integers(along)}), node.add("Shape", {values})});
  return node.add("ScatterElements", {node[0], indices, values}, {{"axis", dim}, {"reduction", reduction}});
}

Name assigned_slice(const CapturedNode& node, const op::Slice& slice) {
  const Name places = node.range(0, node.meta(0).shape.sym_size(slice.dim));
  return scattered_along(node, slice.dim, sliced_along(node, places, 0, slice), node[1], "none");
}

Name reshaped_to(const CapturedNode& node, const Name& x, const Shape& shape) {
  // Without allowzero, a size of 0 would stand for the input's.
  const bool may_have_zero = shape.dims().is_open() || shape.numel() == 0;
  return node.add("Reshape", {x, node.sizes(shape.dims())}, {{"allowzero", int{may_have_zero}}});
}

Name added_at_indices(const CapturedNode& node, std::int64_t dim) {
  const Shape& shape = node.meta(0).shape;
  const Name values = reshaped_to(node, node[2], shape.with(shape.axis(dim), node.meta(1).shape.sym_numel()));
  return scattered_along(node, dim, node[1], values, "add");
}

Name random_tensor(const CapturedNode& node, const op::Random& op) {
  const Name like = node.add("ConstantOfShape", {node.sizes(op.shape.dims())});
  const Name draws = op.distribution == Distribution::normal
                         ? node.add("RandomNormalLike", {like}, {{"mean", op.a.real()}, {"scale", op.b.real()}})
                         : node.add("RandomUniformLike", {like}, {{"low", op.a.real()}, {"high", op.b.real()}});
  return node.converted(op.distribution == Distribution::integers ? node.add("Floor", {draws}) : draws, op.dtype);
}

}  // namespace

std::optional<Names> write_sized_op(const CapturedNode& node) {
  if (const auto* op = node.as<op::Constant>()) return Names{node.literal(op->data)};
  if (const auto* op = node.as<op::Arange>())
    return Names{node.converted(node.range(op->start, op->stop, op->step), op->dtype)};
  if (const auto* op = node.as<op::Full>()) return Names{filled_tensor(node, *op)};
  if (const auto* op = node.as<op::Random>()) return Names{random_tensor(node, *op)};
  if (node.as<op::Reshape>() != nullptr || node.as<op::Flatten>() != nullptr)
    return Names{reshaped_to(node, node[0], node.result().shape)};
  if (node.as<op::Expand>() != nullptr)
    return Names{node.add("Expand", {node[0], node.sizes(node.result().shape.dims())})};
  if (const auto* op = node.as<op::Slice>()) return Names{sliced_along(node, node[0], op->dim, *op)};
  if (const auto* op = node.as<op::SliceAssign>()) return Names{assigned_slice(node, op->options)};
  if (const auto* op = node.as<op::IndexAdd>()) return Names{added_at_indices(node, op->dim)};
  if (const auto* op = node.as<op::TopK>())
    return node.add_with_outputs("TopK", {node[0], node.sizes({op->k})},
                                 {{"axis", op->dim}, {"largest", int{op->largest}}}, 2);
  if (const auto* op = node.as<op::OneHot>())
    return Names{node.add("OneHot", {node[0], node.sizes({op->classes}), node.integers({0, 1})})};
  return std::nullopt;
}

}  // namespace kiln::detail::onnx
