#include "kiln/base/tensor_data.hpp"

#include <algorithm>
#include <cstring>

#include "kiln/base/buffer_pool.hpp"
#include "kiln/base/elements.hpp"
#include "kiln/base/machine.hpp"

namespace kiln {

using detail::require;

TensorData TensorData::allocate(const Shape& shape, DType dtype) {
  TensorData data;
  data.shape_ = shape;
  data.dtype_ = dtype;
  const std::size_t size = data.meta().byte_count();
  // Batches and gradients recur with each step, so they are pooled. A whole data set does not, so it uses malloc.
  const bool is_pooled = size <= (64 << 20);
  void* memory = is_pooled                ? detail::buffer_pool::try_allocate(size)
                 : size <= memory_limit() ? std::malloc(size)
                                          : nullptr;
  require(memory != nullptr, "there is not enough memory for {}, which takes {} bytes", data.meta(), size);
  data.memory_.reset(static_cast<std::byte*>(memory), is_pooled ? detail::buffer_pool::release : std::free);
  return data;
}

TensorData TensorData::full(const Shape& shape, Scalar value, DType dtype) {
  TensorData data = allocate(shape, dtype);
  detail::with_element(dtype, [&]<class T>(T) {
    std::fill_n(reinterpret_cast<T*>(data.memory_.get()), shape.numel(), detail::element_of<T>(value));
  });
  return data;
}

std::span<std::byte> TensorData::mutable_bytes() & {
  if (memory_.use_count() > 1) *this = copy_strided(shape_, shape_.strides(), 0);
  is_sealed_ = false;
  return {memory_.get(), meta().byte_count()};
}

TensorData TensorData::cast(DType dtype) const {
  if (dtype == dtype_) return *this;
  TensorData result = allocate(shape_, dtype);
  detail::with_element(dtype_, [&]<class From>(From) {
    detail::with_element(dtype, [&]<class To>(To) {
      const auto* in = reinterpret_cast<const From*>(memory_.get());
      std::transform(in, in + shape_.numel(), reinterpret_cast<To*>(result.memory_.get()),
                     [](From value) { return detail::convert_element<To>(value); });
    });
  });
  return result;
}

TensorData TensorData::reshape(const Shape& shape) const {
  require_count(static_cast<std::size_t>(shape_.numel()), shape);
  TensorData result = *this;
  result.shape_ = shape;
  return result;
}

TensorData TensorData::reinterpret(const Shape& shape, DType dtype) const {
  TensorData result = *this;
  result.shape_ = shape;
  result.dtype_ = dtype;
  require(result.meta().byte_count() == meta().byte_count(), "{} and {} differ in size", meta(), result.meta());
  return result;
}

TensorData TensorData::permute(const Dims& order) const {
  const Dims all = Dims::range(0, shape_.rank());
  require(std::ranges::is_permutation(order, all), "permute: {} is not an order of the axes of {}", order, shape_);
  if (order == all) return *this;
  const Dims own_strides = shape_.strides();
  Dims sizes;
  Dims strides;
  for (const std::int64_t dim : order) {
    sizes.push_back(shape_.size(dim));
    strides.push_back(own_strides[shape_.axis(dim)]);
  }
  return copy_strided(sizes, strides, 0);
}

TensorData TensorData::flip(std::int64_t dim) const {
  const std::size_t axis = shape_.axis(dim);
  Dims strides = shape_.strides();
  const std::int64_t last = (shape_[axis] - 1) * strides[axis];
  strides[axis] = -strides[axis];
  return copy_strided(shape_, strides, last);
}

TensorData TensorData::crop(const Dims& start, const Shape& sizes) const {
  const Dims strides = shape_.strides();
  bool fits = start.size() == shape_.rank() && sizes.rank() == shape_.rank();
  std::int64_t offset = 0;
  for (std::size_t axis = 0; fits && axis < start.size(); ++axis) {
    fits = start[axis] >= 0 && start[axis] <= shape_[axis] - sizes[axis];
    if (fits) offset += start[axis] * strides[axis];
  }
  require(fits, "crop: a block of {} at {} does not lie within {}", sizes, start, shape_);
  return copy_strided(sizes, strides, offset);
}

TensorData TensorData::row(std::int64_t index) const { return rows(index, 1).reshape(shape_.from(1)); }

TensorData TensorData::rows(std::int64_t first, std::int64_t count) const {
  require(shape_.rank() > 0 && first >= 0 && count >= 0 && first <= shape_[0] - count,
          "{} rows from row {} on do not lie within {}", count, first, shape_);
  TensorData result = *this;
  result.shape_ = shape_.with(0, count);
  const std::size_t row_bytes = meta().with(shape_.from(1)).byte_count();
  result.memory_ = {memory_, memory_.get() + static_cast<std::size_t>(first) * row_bytes};
  return result;
}

TensorData TensorData::stack(std::span<const TensorData> parts) {
  require(!parts.empty(), "stack: there is nothing to stack");
  TensorData result = allocate(Shape{std::ssize(parts)} + parts[0].shape_, parts[0].dtype_);
  std::byte* out = result.memory_.get();
  for (const TensorData& part : parts) {
    require(part.meta() == parts[0].meta(), "stack: entry {} is {}, but entry 0 is {}", &part - parts.data(),
            part.meta(), parts[0].meta());
    out = std::ranges::copy(part.bytes(), out).out;
  }
  return result;
}

bool TensorData::operator==(const TensorData& other) const {
  return meta() == other.meta() && std::ranges::equal(bytes(), other.bytes());
}

void TensorData::require_count(std::size_t count, const Shape& shape) {
  require(count == static_cast<std::size_t>(shape.numel()), "{} values arrived, but the shape {} holds {}", count,
          shape, shape.numel());
}

void TensorData::require_dtype(DType wanted) const {
  require(dtype_ == wanted, "the array holds {}, not {}; cast it first", dtype_, wanted);
}

TensorData TensorData::copy_strided(const Shape& shape, const Dims& strides, std::int64_t offset) const {
  TensorData result = allocate(shape, dtype_);
  if (shape.numel() == 0) return result;
  const std::size_t outer_rank = std::max<std::size_t>(shape.rank(), 1) - 1;
  const std::int64_t length = shape.rank() == 0 ? 1 : shape[outer_rank];
  const std::int64_t step = shape.rank() == 0 ? 0 : strides[outer_rank];
  detail::with_element(dtype_, [&]<class T>(T) {
    const T* in = reinterpret_cast<const T*>(memory_.get());
    T* out = reinterpret_cast<T*>(result.memory_.get());
    Dims coordinates = Dims::filled(outer_rank, 0);
    for (std::int64_t lines = shape.numel() / length; lines > 0; --lines) {
      for (std::int64_t i = 0; i < length; ++i) *out++ = in[offset + i * step];
      for (std::size_t axis = outer_rank; axis-- > 0;) {
        offset += strides[axis];
        if (++coordinates[axis] < shape[axis]) break;
        offset -= strides[axis] * shape[axis];
        coordinates[axis] = 0;
      }
    }
  });
  return result;
}

}  // namespace kiln
