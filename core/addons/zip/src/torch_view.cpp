#include "torch_view.hpp"

#include <cstring>

namespace kiln::detail {

std::int64_t TorchView::extent_in(std::uint64_t bytes) const {
  require(strides.size() == shape.rank(), "the shape {} does not go with the strides {}", shape, strides);
  if (shape.numel() == 0) return 0;
  const auto available = static_cast<std::int64_t>(bytes / type.size);
  std::int64_t last = offset;
  bool is_outside = offset < 0;
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    std::int64_t reach = 0;
    is_outside = is_outside || strides[axis] < 0 || __builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) ||
                 __builtin_add_overflow(last, reach, &last);
  }
  require(!is_outside && last < available,
          "the shape {} with strides {} and offset {} exceeds its storage of {} elements", shape, strides, offset,
          available);
  return last - offset + 1;
}

TensorData TorchView::read(std::shared_ptr<const io::ByteSource> storage) const {
  return TorchViewReader(*this, std::move(storage)).read(0, shape.numel()).reshape(shape);
}

void TorchSizeLimit::add(const TorchView& view, std::uint64_t storage_bytes) {
  constexpr std::uint64_t expansion_allowance = 16 << 20;
  constexpr std::uint64_t most_sharing = 64;
  const std::uint64_t bytes = static_cast<std::uint64_t>(view.shape.numel()) * view.type.size;
  require(bytes <= storage_bytes + expansion_allowance,
          "the shape {} repeats a storage of only {} bytes; save its contiguous() copy instead", view.shape,
          storage_bytes);
  total_ += bytes;
  require(total_ <= most_sharing * file_size_ + expansion_allowance,
          "its tensors share storages so much that they take over {} times the file's size", most_sharing);
}

TorchViewReader::TorchViewReader(TorchView tensor, std::shared_ptr<const io::ByteSource> storage)
    : tensor_(tensor), storage_(std::move(storage)), extent_size_(tensor_.extent_in(storage_->size())) {}

TensorData TorchViewReader::read(std::int64_t first, std::int64_t count) {
  require(first >= 0 && count >= 0 && first <= tensor_.shape.numel() - count,
          "{} elements from element {} on do not lie within {}", count, first, tensor_.shape);
  if (count == 0) return TensorData::allocate({0}, tensor_.type.dtype());
  TensorData raw = TensorData::allocate({count * static_cast<std::int64_t>(tensor_.type.size)}, DType::u8);
  is_contiguous() ? read_stored(first, raw.mutable_bytes()) : gather(first, count, raw.mutable_bytes());
  return tensor_.type.decode(std::move(raw), {count});
}

bool TorchViewReader::is_contiguous() const {
  const Dims row_major = tensor_.shape.strides();
  for (std::size_t axis = 0; axis < row_major.size(); ++axis) {
    if (tensor_.shape[axis] > 1 && tensor_.strides[axis] != row_major[axis]) return false;
  }
  return true;
}

void TorchViewReader::read_stored(std::int64_t position, std::span<std::byte> out) const {
  storage_->read(static_cast<std::uint64_t>(tensor_.offset + position) * tensor_.type.size, out);
}

void TorchViewReader::gather(std::int64_t first, std::int64_t count, std::span<std::byte> out) {
  const Shape& shape = tensor_.shape;
  const std::size_t size = tensor_.type.size;
  // A few elements that are far apart in a large storage are cheaper to read one by one.
  const bool is_scattered = extent_size_ / 1024 > shape.numel();
  const TensorData extent = is_scattered ? TensorData() : whole_extent(first + count == shape.numel());
  const std::byte* stored = extent.bytes().data();

  Dims index = Dims::filled(shape.rank(), 0);
  std::int64_t position = 0;
  for (std::size_t axis = shape.rank(); axis-- > 0; first /= shape[axis]) {
    index[axis] = first % shape[axis];
    position += index[axis] * tensor_.strides[axis];
  }
  for (std::size_t at = 0; at < out.size(); at += size) {
    if (is_scattered) {
      read_stored(position, out.subspan(at, size));
    } else {
      std::memcpy(&out[at], stored + static_cast<std::size_t>(position) * size, size);
    }
    for (std::size_t axis = shape.rank(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) {
        position += tensor_.strides[axis];
        break;
      }
      position -= (shape[axis] - 1) * tensor_.strides[axis];
      index[axis] = 0;
    }
  }
}

/// Each piece of a transposed tensor touches nearly all of its bytes, so they are kept until the last piece is read.
TensorData TorchViewReader::whole_extent(bool is_last_use) {
  const std::scoped_lock lock(mutex_);
  TensorData extent = std::exchange(extent_, {});
  if (extent.shape().numel() == 0) {
    extent = TensorData::allocate({extent_size_ * static_cast<std::int64_t>(tensor_.type.size)}, DType::u8);
    read_stored(0, extent.mutable_bytes());
  }
  if (!is_last_use) extent_ = extent;
  return extent;
}

}  // namespace kiln::detail
