#include "kiln/io/stored_tensors.hpp"

#include <memory>

namespace kiln::io {

StoredTensor StoredTensor::made_by(const TensorMeta& meta, std::function<TensorData()> make) {
  const std::int64_t size = meta.shape.numel();
  const auto flat = std::make_shared<std::optional<TensorData>>();
  return {meta, [size, flat, make = std::move(make)](std::int64_t first, std::int64_t count) {
            if (!*flat) *flat = make().reshape({size});
            TensorData piece = (*flat)->rows(first, count);
            if (first + count == size) flat->reset();
            return piece;
          }};
}

}  // namespace kiln::io
