#include "json_edits.hpp"

#include "kiln/ops/view.hpp"

namespace kiln::detail::pt2 {
namespace {

Json size_list(const Dims& sizes) {
  Json list = Json::array();
  for (const std::int64_t size : sizes) list.push_back(Json::object({{"as_int", size}}));
  return list;
}

}  // namespace

Json with_member(const Json& object, std::span<const std::string_view> keys, const Json& value) {
  if (keys.empty()) return value;
  Json changed = Json::object();
  for (std::size_t i = 0; i < object.keys().size(); ++i) {
    const Json& member = object.values()[i];
    changed.add(object.keys()[i], object.keys()[i] == keys[0] ? with_member(member, keys.subspan(1), value) : member);
  }
  return changed;
}

Json with_layout(const Json& meta, const Shape& shape, const Dims& order) {
  const op::Permute to_memory{order};
  const Dims in_memory = to_memory.infer({shape}).shape.strides();
  Dims strides;
  for (const std::int64_t place : to_memory.inverse().dims) strides.push_back(in_memory[place]);
  const Json sized =
      with_member(with_member(meta, {"sizes"}, size_list(shape.dims())), {"strides"}, size_list(strides));
  return with_member(sized, {"storage_offset"}, Json::object({{"as_int", 0}}));
}

}  // namespace kiln::detail::pt2
