#pragma once

#include "kiln/base/json.hpp"
#include "kiln/base/shape.hpp"

/// Changed copies of the parts of a program's JSON.
namespace kiln::detail::pt2 {

/// `object` with `value` under the path of `keys`, which it has.
Json with_member(const Json& object, std::span<const std::string_view> keys, const Json& value);
inline Json with_member(const Json& object, std::initializer_list<std::string_view> keys, const Json& value) {
  return with_member(object, std::span(keys.begin(), keys.size()), value);
}
/// The schema's `TensorMeta` with `shape`, whose axes lie densely in `order`.
Json with_layout(const Json& meta, const Shape& shape, const Dims& order);

}  // namespace kiln::detail::pt2
