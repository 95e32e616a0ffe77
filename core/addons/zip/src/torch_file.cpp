#include "kiln/io/torch_file.hpp"

#include "kiln/base/text.hpp"
#include "torch_container.hpp"
#include "torch_view.hpp"

namespace kiln::io {
namespace {

using detail::require;

std::shared_ptr<const ByteSource> checked_storage(const detail::TorchContainer& container,
                                                  const detail::TorchTensor& tensor, detail::TorchSizeLimit& limit) {
  const auto found = container.storages.find(tensor.storage.key);
  require(found != container.storages.end(), "its storage is not in the file");
  const std::uint64_t size = found->second->size();
  require(size == tensor.storage.byte_count(), "its storage has {} bytes in the file, but should have {}", size,
          tensor.storage.byte_count());
  limit.add(tensor.view, size);
  return found->second;
}

StoredTensors open_tensors(const std::string& path) {
  const detail::TorchContainer container = detail::open_torch_container(path);
  StoredTensors opened;
  detail::TorchSizeLimit limit(container.file_size);
  for (const auto& entry : container.tensors) {
    const detail::TorchTensor& tensor = entry.second;
    const std::string name = detail::printable(entry.first);
    auto reader = std::make_shared<detail::TorchViewReader>(
        tensor.view, detail::in_context(name, [&] { return checked_storage(container, tensor, limit); }));
    const auto read = [reader, context = detail::text("{}: {}", path, name)](std::int64_t first, std::int64_t count) {
      return detail::in_context(context, [&] { return reader->read(first, count); });
    };
    opened.tensors[entry.first] = {.meta = {tensor.view.shape, tensor.view.type.dtype()}, .read_elements = read};
  }
  return opened;
}

}  // namespace

StoredTensors open_torch_file(const std::string& path) {
  return detail::in_context(path, [&] { return open_tensors(path); });
}

bool is_torch_file(const std::string& path) {
  try {
    return detail::is_torch_container(path);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace kiln::io
