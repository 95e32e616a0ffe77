// Ops whose attributes may hold an open size.

#include <cmath>

#include "writer.hpp"

namespace kiln::detail::onnx {
namespace {

template <class O>
Name fitted_field(const TracedNode& node, const std::function<std::int64_t(const O&)>& field) {
  Ints values;
  for (const O& op : node.all<O>()) values.push_back(field(op));
  return node.fitted(values);
}

/// Only `arange` makes a constant that may depend on an open size.
Name constant_or_range(const TracedNode& node) {
  if (node.has_fixed_attributes()) return node.literal(node.as<op::Constant>()->data);
  const std::string_view no_range =
      "its values depend on an open size, and are no arange; compute them from one with tensor functions";
  const std::vector<op::Constant> all = node.all<op::Constant>();
  // The start, the stop and the step, as the traces suggest them. One with under two values does not tell them.
  std::array<Ints, 3> bounds;
  for (const op::Constant& each : all) {
    require(each.data.dtype() == DType::i64 && each.data.shape().rank() == 1, "{}", no_range);
    const std::span<const std::int64_t> values = each.data.values<std::int64_t>();
    const std::int64_t step = values.size() > 1 ? values[1] - values[0] : 1;
    bounds[0].push_back(values.empty() ? 0 : values[0]);
    bounds[1].push_back(values.empty() ? 0 : values.back() + step);
    bounds[2].push_back(step);
  }
  for (Ints& bound : bounds) {
    const std::optional<Polynomial> formula = node.traces().through_corners(bound);
    require(formula.has_value(), "{}", no_range);
    for (std::size_t trace = 0; trace < all.size(); ++trace) {
      if (all[trace].data.shape()[0] < 2) bound[trace] = std::llround(node.traces().value_in(trace, *formula));
    }
  }
  for (std::size_t trace = 0; trace < all.size(); ++trace) {
    const std::int64_t step = bounds[2][trace];
    require(step != 0 && all[trace].data == arange_data(bounds[0][trace], bounds[1][trace], step), "{}", no_range);
  }
  return node.range(node.fitted(bounds[0]), node.fitted(bounds[1]), node.fitted(bounds[2]));
}

Name filled_tensor(const TracedNode& node) {
  const std::vector<op::Full> all = node.all<op::Full>();
  Name value = node.number(all[0].value);
  if (std::ranges::count(all, all[0].value, &op::Full::value) != std::ssize(all)) {
    const Name size = fitted_field<op::Full>(node, [](const op::Full& op) {
      require(op.value.real() == std::floor(op.value.real()),
              "its value is a fraction that depends on an open size; compute it with tensor functions");
      return op.value.integer();
    });
    value = node.converted(node.add("Squeeze", {size}), node.result().dtype);
  }
  return node.result().shape.rank() == 0 ? value : node.add("Expand", {value, node.result_shape()});
}

/// `x` along the slice that `slice_of` finds in each trace's op.
template <class O>
Name sliced_by(const TracedNode& node, const Name& x, std::optional<std::int64_t> dim,
               op::Slice (*slice_of)(const O&)) {
  const auto bound = [&](std::int64_t op::Slice::* field) {
    return fitted_field<O>(node, [&](const O& op) { return slice_of(op).*field; });
  };
  return node.add("Slice", {x, bound(&op::Slice::start), bound(&op::Slice::stop),
                            node.integers({dim.value_or(slice_of(*node.as<O>()).dim)}), bound(&op::Slice::step)});
}

/// The first operand, with `values` put at or added to `places` [count] along `dim`.
Name scattered_along(const TracedNode& node, std::int64_t dim, const Name& places, const Name& values,
                     const std::string& reduction) {
  const Shape& shape = node.meta(0).shape;
  Ints along(shape.rank(), 1);
  along[shape.axis(dim)] = -1;
  const Name indices =
      node.add("Expand", {node.add("Reshape", {places, node.integers(along)}), node.add("Shape", {values})});
  return node.add("ScatterElements", {node[0], indices, values}, {{"axis", dim}, {"reduction", reduction}});
}

Name assigned_slice(const TracedNode& node) {
  const std::int64_t dim = node.as<op::SliceAssign>()->options.dim;
  const Name places = node.range(node.integers({0}), node.size_of(node[0], dim), node.integers({1}));
  return scattered_along(
      node, dim, sliced_by<op::SliceAssign>(node, places, 0, [](const op::SliceAssign& op) { return op.options; }),
      node[1], "none");
}

Name added_at_indices(const TracedNode& node) {
  const auto axis = static_cast<std::int64_t>(node.meta(0).shape.axis(node.as<op::IndexAdd>()->dim));
  const Name shape = node.add("Concat",
                              {node.add("Shape", {node[0]}, {{"end", axis}}), node.integers({-1}),
                               node.add("Shape", {node[0]}, {{"start", axis + 1}})},
                              {{"axis", 0}});
  return scattered_along(node, axis, node[1], node.add("Reshape", {node[2], shape}), "add");
}

Name random_tensor(const TracedNode& node) {
  const op::Random& op = *node.as<op::Random>();
  const Name like = node.add("ConstantOfShape", {node.result_shape()});
  const Name draws = op.distribution == Distribution::normal
                         ? node.add("RandomNormalLike", {like}, {{"mean", op.a.real()}, {"scale", op.b.real()}})
                         : node.add("RandomUniformLike", {like}, {{"low", op.a.real()}, {"high", op.b.real()}});
  return node.converted(op.distribution == Distribution::integers ? node.add("Floor", {draws}) : draws, op.dtype);
}

}  // namespace

std::optional<Names> write_sized_op(const TracedNode& node) {
  if (node.as<op::Constant>() != nullptr) return Names{constant_or_range(node)};
  if (node.as<op::Full>() != nullptr) return Names{filled_tensor(node)};
  if (node.as<op::Random>() != nullptr) return Names{random_tensor(node)};
  if (node.as<op::Reshape>() != nullptr || node.as<op::Flatten>() != nullptr) {
    const bool is_empty = node.result().shape.numel() == 0;
    return Names{node.add("Reshape", {node[0], node.result_shape(!is_empty)}, {{"allowzero", int{is_empty}}})};
  }
  if (node.as<op::Expand>() != nullptr) return Names{node.add("Expand", {node[0], node.result_shape()})};
  if (node.as<op::Slice>() != nullptr)
    return Names{sliced_by<op::Slice>(node, node[0], {}, [](const op::Slice& op) { return op; })};
  if (node.as<op::SliceAssign>() != nullptr) return Names{assigned_slice(node)};
  if (node.as<op::IndexAdd>() != nullptr) return Names{added_at_indices(node)};
  if (const auto* top = node.as<op::TopK>()) {
    const Name k = fitted_field<op::TopK>(node, [](const op::TopK& op) { return op.k; });
    return node.add_with_outputs("TopK", {node[0], k}, {{"axis", top->dim}, {"largest", int{top->largest}}}, 2);
  }
  if (node.as<op::OneHot>() != nullptr) {
    const Name classes = fitted_field<op::OneHot>(node, [](const op::OneHot& op) { return op.classes; });
    return Names{node.add("OneHot", {node[0], classes, node.integers({0, 1})})};
  }
  return std::nullopt;
}

}  // namespace kiln::detail::onnx
