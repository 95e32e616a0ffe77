// The kernel multiplies a' = a - 128 with b' = b - 128. With p = 128 - a_zero and q = 128 - b_zero, the sum that is
// asked for is that of (a' + p) (b' + q), which needs only the sums of the rows and of the columns besides.

#include <cstring>

#include "deferred.hpp"
#include "int8_layout.hpp"

namespace kiln {
namespace detail::cpu {
namespace {

/// The panels of `b`, and after them the sum of b' in each column.
std::shared_ptr<const Buffer<std::byte>> packed_bytes(const Array& b, const Int8Layout& layout) {
  const Index columns = b.shape()[1];
  const Index sums_at = layout.panels(columns) * layout.panel_bytes();
  const auto pack = [&](std::byte* out) {
    std::memset(out, int8_shift, sums_at);
    parallel_for(columns, 4 * b.shape()[0], [&](Index first, Index last) {
      for (Index j = first; j < last; ++j) {
        std::uint32_t sum = 0;
        for (Index k = 0; k < b.shape()[0]; ++k) {
          const std::byte value = out[layout.value_at(j, k)] = b.data[k * b.strides[0] + j * b.strides[1]];
          sum += std::to_integer<std::uint32_t>(value) - int8_shift;
        }
        reinterpret_cast<std::uint32_t*>(out + sums_at)[j] = sum;
      }
    });
  };
  return b.packed({static_cast<Index>(Packing::bytes)}, sums_at + columns * Index{sizeof(std::uint32_t)}, pack);
}

}  // namespace
}  // namespace detail::cpu

Cpu::Primitive Cpu::run(const op::IntegerProduct& op, Primitive a, Primitive a_zero, Primitive b, Primitive b_zero) {
  using namespace detail::cpu;
  const TensorMeta result = op.infer(meta(a), meta(a_zero), meta(b), meta(b_zero));
  const Index depth = meta(a).shape[1];
  if (result.shape.numel() == 0 || depth == 0) return Value<Cpu>::full(result, 0);
  const Index rows = result.shape[0];
  const Index columns = result.shape[1];
  const Int8Layout layout(depth);
  const auto right = packed_bytes(take(std::move(b)), layout);
  const Array left = with_contiguous_rows(take(std::move(a)));
  const Array row_zeros = contiguous(take(std::move(a_zero)));
  const Array column_zeros = contiguous(take(std::move(b_zero)));

  const Index words = layout.row_words();
  const Buffer<std::int32_t> left_words(rows * words);
  const Buffer<std::int32_t> row_sums(rows);
  parallel_for(rows, depth, [&](Index first, Index last) {
    for (Index i = first; i < last; ++i) {
      row_sums.get()[i] =
          simd().shift_left_row(depth, left.as<std::uint8_t>() + i * left.strides[0], left_words.get() + i * words);
    }
  });
  // Unsigned, since the standard lets the sums wrap around.
  using Sum = std::uint32_t;
  const auto* column_sums = reinterpret_cast<const Sum*>(right->get() + layout.panels(columns) * layout.panel_bytes());
  Array out = Array::allocate(result);
  layout.for_each_block(rows, columns, [&](Index row, Index height, Index first_panel, Index last_panel) {
    const Index first = first_panel * layout.width;
    const Index last = std::min(columns, last_panel * layout.width);
    simd().integer_product({height, last - first, layout.groups, left_words.get() + row * words,
                            right->get() + layout.value_at(first, 0), out.as<Sum>() + row * columns + first, columns});
    const std::uint8_t* zeros = column_zeros.as<std::uint8_t>();
    for (Index i = row; i < row + height; ++i) {
      const Sum p = Sum{int8_shift} - row_zeros.as<std::uint8_t>()[i];
      const Sum of_row = static_cast<Sum>(row_sums.get()[i]) + static_cast<Sum>(depth) * p;
      simd().add_zero_points(last - first, zeros + first, of_row, p, column_sums + first,
                             out.as<Sum>() + i * columns + first);
    }
  });
  return wrap(std::move(out));
}

}  // namespace kiln
