// The kernel multiplies a' = a - 128 with b' = b - 128. With p = 128 - a_zero and q = 128 - b_zero, the sum that is
// asked for is that of (a' + p) (b' + q), which needs only the sums of the rows and of the columns besides.

#include <cmath>
#include <cstring>

#include "fusion.hpp"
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
    auto* sums = reinterpret_cast<std::uint32_t*>(out + sums_at);
    parallel_for(layout.panels(columns), 2 * layout.panel_bytes(), [&](Index first_panel, Index last_panel) {
      for (Index first = first_panel * layout.width; first < last_panel * layout.width; first += layout.width) {
        const Index count = std::min(layout.width, columns - first);
        std::fill_n(sums + first, count, 0);
        for (Index k = 0; k < b.shape()[0]; ++k) {
          const std::byte* row = b.data + k * b.strides[0] + first * b.strides[1];
          std::byte* words = out + layout.value_at(first, k);
          for (Index j = 0; j < count; ++j) {
            const std::byte value = words[j * int8_word] = row[j * b.strides[1]];
            sums[first + j] += std::to_integer<std::uint32_t>(value) - int8_shift;
          }
        }
      }
    });
  };
  return b.packed({static_cast<Index>(Packing::bytes)}, sums_at + columns * Index{sizeof(std::uint32_t)}, pack);
}

/// The operands of `op::IntegerProduct`.
struct ByteProduct {
  Array a;
  Array a_zero;
  Array b;
  Array b_zero;

  static ByteProduct of(Handle a, Handle a_zero, Handle b, Handle b_zero) {
    const Shape rows{Cpu::meta(a_zero).shape[0], Cpu::meta(b).shape[0]};
    return {with_contiguous_rows(reshaped(take(std::move(a)), rows)), contiguous(take(std::move(a_zero))),
            take(std::move(b)), contiguous(take(std::move(b_zero)))};
  }

  /// Writes the sums to `out` as i32, or with a `finish` as f32.
  void run(const Array& out, const Finish* finish) const {
    const Index rows = a.shape()[0];
    const Index depth = a.shape()[1];
    const Index columns = b.shape()[1];
    const Int8Layout layout(depth);
    const auto right = packed_bytes(b, layout);
    const Index words = layout.row_words();
    const Buffer<std::int32_t> left(rows * words);
    const Buffer<std::int32_t> row_sums(rows);
    parallel_for(rows, depth, [&](Index first, Index last) {
      for (Index i = first; i < last; ++i)
        row_sums.get()[i] =
            simd().shift_left_row(depth, a.as<std::uint8_t>() + i * a.strides[0], left.get() + i * words);
    });
    // Unsigned, since the standard lets the sums wrap around.
    using Sum = std::uint32_t;
    const auto* column_sums =
        reinterpret_cast<const Sum*>(right->get() + layout.panels(columns) * layout.panel_bytes());
    layout.for_each_block(rows, columns, [&](Index row, Index height, Index first_panel, Index last_panel) {
      const Index first = first_panel * layout.width;
      const Index count = std::min(columns, last_panel * layout.width) - first;
      simd().integer_product({height, count, layout.groups, left.get() + row * words,
                              right->get() + layout.value_at(first, 0), out.as<Sum>() + row * columns + first,
                              columns});
      for (Index i = row; i < row + height; ++i) {
        const Sum p = Sum{int8_shift} - a_zero.as<std::uint8_t>()[i];
        const Sum of_row = static_cast<Sum>(row_sums.get()[i]) + static_cast<Sum>(depth) * p;
        const Index at = i * columns + first;
        simd().add_zero_points(count, b_zero.as<std::uint8_t>() + first, of_row, p, column_sums + first,
                               finish != nullptr, out.as<Sum>() + at);
        if (finish == nullptr) continue;
        Finish own = finish->from_channel(first);
        if (own.residual != nullptr) own.residual += i * columns;
        simd().finish(1, count, out.as<float>() + at, own, out.as<float>() + at);
      }
    });
  }
};

struct IntegerLinearRecipe final : EpilogueHost {
  bool is_linear() const override { return true; }
  Index kept_bytes() const override { return product.a.storage->bytes + product.b.storage->bytes; }

  Array make_with(const TensorMeta& meta, const Epilogue& given) const override {
    Epilogue epilogue = with_bias(given, bias);
    for (std::size_t k = 0; k < scale.size(); ++k) epilogue.scale[k] *= scale[k];
    const Finish finish = epilogue.finish_at(0);
    Array y = Array::allocate(meta);
    product.run(y, &finish);
    return y;
  }

  ByteProduct product;
  std::vector<float> scale;
  std::vector<float> bias;
};

}  // namespace
}  // namespace detail::cpu

using namespace detail::cpu;

Handle Cpu::run(const op::IntegerProduct& op, Primitive a, Primitive a_zero, Primitive b, Primitive b_zero) {
  const TensorMeta result = op.infer(meta(a), meta(a_zero), meta(b), meta(b_zero));
  if (result.shape.numel() == 0 || meta(a).shape[1] == 0) return Value<Cpu>::full(result, 0);
  Array out = Array::allocate(result);
  ByteProduct::of(std::move(a), std::move(a_zero), std::move(b), std::move(b_zero)).run(out, nullptr);
  return wrap(std::move(out));
}

Handle Cpu::run(const op::IntegerLinear& op, Primitive a, Primitive a_zero, Primitive b, Primitive b_zero,
                Primitive scale, std::optional<Primitive> bias) {
  if (meta(a).shape.numel() == 0 || meta(b).shape.numel() == 0)
    return op.decompose<Cpu>(a, a_zero, b, b_zero, scale, bias);
  const TensorMeta result{meta(a).shape.with(meta(a).shape.rank() - 1, meta(b).shape[1]), DType::f32};
  auto recipe = std::make_shared<IntegerLinearRecipe>();
  recipe->product = ByteProduct::of(std::move(a), std::move(a_zero), std::move(b), std::move(b_zero));
  recipe->scale = coefficients_of(std::move(scale));
  recipe->bias = bias ? coefficients_of(std::move(*bias)) : std::vector<float>(recipe->scale.size());
  return defer(result, std::move(recipe));
}

std::array<Handle, 3> Cpu::run(const op::QuantizeDynamically& op, Primitive x) {
  const Array in = contiguous(take(x));
  const Index parts = parts_for(in.numel(), 1);
  std::vector<std::array<float, 2>> bounds(static_cast<std::size_t>(parts));
  split(in.numel(), parts, [&](Index part, Index first, Index last) {
    bounds[part] = simd().bounds(last - first, in.as<float>() + first);
  });
  float low = 0;
  float high = 0;
  for (const auto [least, greatest] : bounds) {
    if (std::isnan(least)) return op.decompose<Cpu>(std::move(x));
    low = std::min(low, least);
    high = std::max(high, greatest);
  }
  const float scale = high == low ? 1 : (high - low) / 255;
  if (!std::isnormal(scale)) return op.decompose<Cpu>(std::move(x));
  const float zero_point = std::min(std::nearbyint(-low / scale), 255.0F);
  Array bytes = Array::allocate(in.meta.with(DType::u8));
  split(in.numel(), parts, [&](Index, Index first, Index last) {
    simd().quantize(last - first, in.as<float>() + first, scale, zero_point, bytes.as<std::uint8_t>() + first);
  });
  return {wrap(std::move(bytes)), run(op::Full{{}, scale, DType::f32}),
          run(op::Full{{}, static_cast<int>(zero_point), DType::u8})};
}

}  // namespace kiln
