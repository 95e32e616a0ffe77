#include "archive.hpp"
#include "views.hpp"

namespace kiln::detail::pt2 {
namespace {

Json size_list(const Dims& sizes) {
  Json list = Json::array();
  for (const std::int64_t size : sizes) list.push_back(Json::object({{"as_int", size}}));
  return list;
}

/// The graph's views of a tensor were made for its layout, so that is kept where it is dense.
Dims order_to_write(const Recorded& tensor) {
  return dense_order_of(tensor).value_or(Dims::range(0, tensor.sizes.size()));
}

TensorData bytes_to_write(const Recorded& tensor, const TensorData& data) {
  const Dims order = order_to_write(tensor);
  TensorData stored = data.cast(tensor.type->held_in()).permute(order + Dims::range(order.size(), data.shape().rank()));
  if (!tensor.type->is_narrow()) return stored;
  const std::int64_t count = stored.shape().numel();
  const auto low_bytes = static_cast<std::int64_t>(tensor.type->stored.size);
  return stored.reinterpret({count, sizeof(std::int32_t)}, DType::u8).crop({0, 0}, {count, low_bytes});
}

std::string metadata_text(const io::Metadata& metadata) {
  Json entries = Json::object();
  for (const auto& [key, value] : metadata) entries.add(key, value);
  return Json::object({{"version", RecordNames::metadata_version}, {"metadata", entries}}).dump();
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

void write_archive(const std::string& path, const Archive& archive, const StateDict& tensors) {
  std::map<std::string, std::string> texts{{RecordNames::model, archive.model.dump()}};
  if (!archive.metadata.empty()) texts[RecordNames::metadata] = metadata_text(archive.metadata);
  StateDict storages;
  for (const bool of_weights : {true, false}) {
    std::map<std::string, std::string> files;
    Json config = Json::object();
    for (const auto& [name, value] : archive.stored) {
      if (value.is_weight != of_weights) continue;
      const auto [file, is_new] =
          files.emplace(value.first_name, text("{}_{}", of_weights ? "weight" : "tensor", files.size()));
      if (is_new)
        storages[RecordNames::folder(of_weights) + file->second] =
            bytes_to_write(value.recorded, tensors.at(value.first_name));
      const Json meta =
          with_layout(value.entry.at("tensor_meta"), held_shape(value.recorded).before(value.recorded.sizes.size()),
                      order_to_write(value.recorded));
      config.add(name, with_member(with_member(value.entry, {"path_name"}, file->second), {"tensor_meta"}, meta));
    }
    texts[RecordNames::config(of_weights)] = Json::object({{"config", config}}).dump();
  }
  std::map<std::string, std::span<const std::byte>> records;
  for (const auto& [name, content] : archive.others) records[name] = bytes_of(content);
  for (const auto& [name, content] : texts) records[name] = bytes_of(content);
  for (const auto& [name, data] : storages) records[name] = data.bytes();
  TorchArchive::write(path, records);
}

}  // namespace kiln::detail::pt2
