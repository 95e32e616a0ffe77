#include "archive.hpp"
#include "json_edits.hpp"
#include "views.hpp"

namespace kiln::detail::pt2 {
namespace {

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
