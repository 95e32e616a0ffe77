#include "operators.hpp"

#include <fmt/ranges.h>

#include "kiln/tensor/promotion.hpp"

namespace kiln::detail::pt2 {

Array number(Scalar value, DType dtype) {
  if (is_float(dtype)) return Array::full({{}, dtype}, value);
  return Array::full({{}, value.is_integer() ? DType::i64 : DType::f64}, value).cast(dtype);
}

Array filled(const Shape& shape, Scalar value, DType dtype) { return Array::full({shape, dtype}, value); }
Array counting(SymInt count) { return Array::arange(0, count, {}); }
Array copied(const Array& x) { return run(op::Concat{0}, AnyHandles{at_least_1d(x)}).reshape(x.shape()); }

Array at_least_1d(const Array& x) { return with_rank(x, 1); }

Array at_least_3d(const Array& x) { return x.rank() >= 3 ? x : with_rank(x, 2).unsqueeze(2); }

Array with_rank(const Array& x, std::size_t rank) {
  return x.rank() >= rank ? x : x.reshape(Shape(Dims::filled(rank - x.rank(), 1)) + x.shape());
}

std::int64_t axis_of(const Array& x, std::int64_t dim) {
  return static_cast<std::int64_t>((x.rank() == 0 ? Shape{1} : x.shape()).axis(dim));
}

Array flat(const Array& x) { return x.reshape({x.numel()}); }
Array unless_kept(const Array& kept, std::int64_t dim, bool keepdim) { return keepdim ? kept : kept.squeeze(dim); }

Array merged_at_end(const Array& x, const Dims& dims) {
  if (dims.empty() || x.rank() == 0) return flat(x);
  Dims merged;
  for (const std::int64_t dim : dims) merged.push_back(axis_of(x, dim));
  Dims others;
  for (std::int64_t axis = 0; axis < x.ndim(); ++axis) {
    if (std::ranges::count(merged, axis) == 0) others.push_back(axis);
  }
  return permute(x, others + merged).flatten(std::ssize(others));
}

void require_one_of(std::string_view word, std::initializer_list<std::string_view> known) {
  if (std::ranges::count(known, word) == 0)
    fail("'{:.40}' is none of {}", word, fmt::format("{}", fmt::join(known, ", ")));
}

Array scaled(Array x, Scalar factor) { return factor == Scalar(1) ? std::move(x) : std::move(x) * factor; }

Array unit_for(const Array& a, const Array& b) {
  const Array larger = maximum(abs(a), abs(b)).detach();
  return where((larger == 0) | is_infinite(larger), 1, larger);
}

Array truth_of(const Array& x) { return x.dtype() == DType::boolean ? x : x != 0; }

Array is_infinite(const Array& x) {
  return is_float(x.dtype()) ? abs(x) == infinity : filled(x.shape(), false, DType::boolean);
}

std::array<Array, 2> in_common_dtype(const Argument& a, const Argument& b) {
  const Array* tensor = a.as<Array>() != nullptr ? a.as<Array>() : b.as<Array>();
  require(tensor != nullptr, "a tensor is expected");
  const auto as_array = [&](const Argument& given) {
    const auto* value = given.as<Scalar>();
    const DType of_number = value != nullptr && !value->is_integer() ? DType::f32 : DType::i64;
    return as_tensor(given, ScalarType::of(is_float(tensor->dtype()) ? tensor->dtype() : of_number));
  };
  const Array x = as_array(a);
  const Array y = as_array(b);
  const DType dtype = promoted_dtype(x.meta(), y.meta());
  return {x.cast(dtype), y.cast(dtype)};
}

}  // namespace kiln::detail::pt2
