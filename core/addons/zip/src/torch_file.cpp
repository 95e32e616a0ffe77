#include "kiln/io/torch_file.hpp"

#include "kiln/base/text.hpp"
#include "torch_container.hpp"
#include "torch_view.hpp"

namespace kiln::io {
namespace {

using detail::require;

// Strides of 0 and shared storages let a small file describe tensors of any size.
constexpr std::uint64_t expansion_allowance = 16 << 20;
constexpr std::uint64_t most_sharing = 64;

std::uint64_t stored_bytes(const detail::TorchTensor& tensor) {
  return static_cast<std::uint64_t>(tensor.shape.numel()) * tensor.type.size;
}

std::shared_ptr<const ByteSource> checked_storage(const detail::TorchContainer& container,
                                                  const detail::TorchTensor& tensor) {
  const auto found = container.storages.find(tensor.storage.key);
  require(found != container.storages.end(), "its storage is not in the file");
  const std::uint64_t size = found->second->size();
  require(size == tensor.storage.byte_count(), "its storage has {} bytes in the file, but should have {}", size,
          tensor.storage.byte_count());
  require(stored_bytes(tensor) <= size + expansion_allowance,
          "the shape {} repeats a storage of only {} bytes; save its contiguous() copy instead", tensor.shape, size);
  return found->second;
}

StoredTensors open_tensors(const std::string& path) {
  const detail::TorchContainer container = detail::open_torch_container(path);
  StoredTensors opened;
  std::uint64_t total = 0;
  for (const auto& entry : container.tensors) {
    const detail::TorchTensor& tensor = entry.second;
    const std::string name = detail::printable(entry.first);
    auto reader = std::make_shared<detail::TorchViewReader>(
        tensor, detail::in_context(name, [&] { return checked_storage(container, tensor); }));
    total += stored_bytes(tensor);
    require(total <= most_sharing * container.file_size + expansion_allowance,
            "its tensors share storages so much that they take over {} times the file's size", most_sharing);
    const auto read = [reader, context = detail::text("{}: {}", path, name)](std::int64_t first, std::int64_t count) {
      return detail::in_context(context, [&] { return reader->read(first, count); });
    };
    opened.tensors[entry.first] = {.meta = {tensor.shape, tensor.type.dtype()}, .read_elements = read};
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
