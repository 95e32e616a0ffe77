#pragma once

#include <memory>

#include "torch_objects.hpp"

/// The two forms in which `torch.save` puts a pickle and its storages into a file.
namespace kiln::detail {

struct TorchContainer {
  std::uint64_t file_size = 0;
  std::map<std::string, TorchTensor> tensors;
  /// The bytes of the storages, by key. Each keeps the file open.
  std::map<std::string, std::shared_ptr<const io::ByteSource>> storages = {};
};

/// Reads everything but the storages' bytes.
TorchContainer open_torch_container(const std::string& path);

/// Throws if the file cannot be read.
bool is_torch_container(const std::string& path);

}  // namespace kiln::detail
