#pragma once

#include <memory>
#include <mutex>

#include "kiln/io/torch_archive.hpp"

namespace kiln::detail {

/// Reads a tensor's elements from its storage in row-major order, from any thread.
class TorchViewReader {
 public:
  TorchViewReader(TorchView tensor, std::shared_ptr<const io::ByteSource> storage);

  TensorData read(std::int64_t first, std::int64_t count);

 private:
  bool is_contiguous() const;
  void read_stored(std::int64_t position, std::span<std::byte> out) const;
  void gather(std::int64_t first, std::int64_t count, std::span<std::byte> out);
  TensorData whole_extent(bool is_last_use);

  TorchView tensor_;
  std::shared_ptr<const io::ByteSource> storage_;
  std::int64_t extent_size_;
  std::mutex mutex_;
  TensorData extent_;
};

}  // namespace kiln::detail
