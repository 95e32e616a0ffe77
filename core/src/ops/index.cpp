#include "kiln/ops/index.hpp"

#include "check.hpp"

namespace kiln::op {
namespace {

using detail::Check;

TensorMeta gathered(const Check& check, std::int64_t dim, const TensorMeta& x, const TensorMeta& indices) {
  const std::size_t along = check.axis(x.shape, dim);
  check.goes_with(x, "index tensor", indices, DType::i64);
  check.has_rank("index tensor", indices, x.shape.rank());
  for (std::size_t axis = 0; axis < x.shape.rank(); ++axis) {
    check(axis == along || indices.shape.example()[axis] <= x.shape.example()[axis],
          "the index tensor {} is larger than the input {} in dim {}", indices.shape, x.shape, axis);
  }
  return x.with(indices.shape);
}

TensorMeta selected(const Check& check, std::int64_t dim, const TensorMeta& x, const TensorMeta& indices) {
  const std::size_t axis = check.axis(x.shape, dim);
  check.goes_with(x, "index tensor", indices, DType::i64);
  return x.with(x.shape.before(axis) + indices.shape + x.shape.from(axis + 1));
}

}  // namespace

TensorMeta Gather::infer(const TensorMeta& x, const TensorMeta& indices) const {
  return gathered(Check(name), dim, x, indices);
}

TensorMeta ScatterAdd::infer(const TensorMeta& x, const TensorMeta& indices, const TensorMeta& values) const {
  const Check check(name);
  check.is_numeric("input", x);
  check.matches("value", values, gathered(check, dim, x, indices));
  return x;
}

TensorMeta IndexSelect::infer(const TensorMeta& x, const TensorMeta& indices) const {
  return selected(Check(name), dim, x, indices);
}

TensorMeta IndexAdd::infer(const TensorMeta& x, const TensorMeta& indices, const TensorMeta& values) const {
  const Check check(name);
  check.is_numeric("input", x);
  check.matches("value", values, selected(check, dim, x, indices));
  return x;
}

TensorMeta OneHot::infer(const TensorMeta& labels) const {
  const Check check(name);
  check(labels.dtype == DType::i64, "the labels are {}, but must be i64", labels);
  check(classes.example() > 0, "classes is {}, but must be positive", classes);
  return labels.with(check.shape(labels.shape.dims() + Dims{classes}));
}

}  // namespace kiln::op
