// The kernel multiplies a - shift with b, where each row has a shift of its own. The sums of
// (a - a_zero) (b - b_zero) that are asked for need only the sums of the rows and of the columns besides.

#include <cmath>

#include "fusion.hpp"
#include "int8_layout.hpp"

namespace kiln {
namespace detail::cpu {
namespace {

/// Unsigned, since the standard lets the sums wrap around.
using Sum = std::uint32_t;

/// Some columns of `b` as the kernel reads them: their panels, and after those the sum of each.
struct PackedColumns {
  static Index bytes(const Int8Layout& layout, Index count) {
    return layout.panels(count) * layout.panel_bytes() + count * Index{sizeof(Sum)};
  }

  std::byte* panel_of(Index column) const { return memory + layout.value_at(column, 0); }
  Sum* sums() const { return reinterpret_cast<Sum*>(memory + layout.panels(count) * layout.panel_bytes()); }

  /// Fills `width` columns from `first` on, with those of `b` from `source` on.
  void fill(Index first, Index width, const Array& b, Index source, const std::int32_t* row_of_ones) const {
    const std::uint8_t* values = b.as<std::uint8_t>() + source * b.strides[1];
    if (b.strides[1] == 1)
      simd().pack_bytes(b.shape()[0], width, values, b.strides[0], panel_of(first));
    else
      simd().pack_transposed_bytes(b.shape()[0], width, values, b.strides[1], panel_of(first));
    simd().bytes.product({1, width, layout.groups, row_of_ones, panel_of(first), sums() + first, width});
  }

  const Int8Layout& layout;
  Index count;
  std::byte* memory;
};

/// The right matrix of a product. Its packed copy is kept while there is room for such copies, and is else made
/// piece by piece in the cache, so that a large model does not take twice its size.
class RightBytes {
 public:
  RightBytes(const Array& b, const Int8Layout& layout) : b_(b), layout_(layout) {
    const std::vector<Index> key{static_cast<Index>(Packing::bytes)};
    const Index bytes = PackedColumns::bytes(layout, b.shape()[1]);
    const auto pack = [&](std::byte* out) { pack_all({layout, b.shape()[1], out}); };
    kept_ = b.packed_if_reused(key, bytes, most_packed_bytes, pack);
  }

  /// Calls `use(first_column, count, panels, column_sums)` for pieces that cover the columns from `first` to `last`.
  void for_each_piece(Index first, Index last, Callback<Index, Index, const std::byte*, const Sum*> use) const {
    if (kept_ != nullptr) {
      const PackedColumns all{layout_, b_.shape()[1], kept_->get()};
      use(first, last - first, all.panel_of(first), all.sums() + first);
      return;
    }
    const Buffer<std::byte> memory(PackedColumns::bytes(layout_, piece_width));
    const Buffer<std::int32_t> ones = row_of_ones();
    for (; first < last; first += piece_width) {
      const PackedColumns piece{layout_, std::min(piece_width, last - first), memory.get()};
      piece.fill(0, piece.count, b_, first, ones.get());
      use(first, piece.count, piece.panel_of(0), piece.sums());
    }
  }

 private:
  /// One cache line of each row, and a whole number of panels on any processor.
  static constexpr Index piece_width = 64;

  /// Its product gives the sums of the columns.
  Buffer<std::int32_t> row_of_ones() const {
    Buffer<std::int32_t> row(layout_.row_words());
    std::fill_n(row.get(), layout_.row_words(), word_of_ones);
    return row;
  }

  void pack_all(const PackedColumns& all) const {
    const Buffer<std::int32_t> ones = row_of_ones();
    parallel_for(ceil_div(all.count, piece_width), piece_width * b_.shape()[0], [&](Index first, Index last) {
      for (Index column = first * piece_width; column < last * piece_width; column += piece_width)
        all.fill(column, std::min(piece_width, all.count - column), b_, column, ones.get());
    });
  }

  const Array& b_;
  const Int8Layout& layout_;
  std::shared_ptr<const Buffer<std::byte>> kept_;
};

/// The operands of `op::IntegerProduct`.
struct ByteProduct {
  Array a;
  Array a_zero;
  /// Its rows or its columns are contiguous.
  Array b;
  Array b_zero;

  static ByteProduct of(Handle a, Handle a_zero, Handle b, Handle b_zero) {
    const Shape rows{Cpu::meta(a_zero).shape[0], Cpu::meta(b).shape[0]};
    Array right = take(std::move(b));
    if (right.strides[0] != 1) right = with_contiguous_rows(std::move(right));
    return {with_contiguous_rows(reshaped(take(std::move(a)), rows)), contiguous(take(std::move(a_zero))),
            std::move(right), contiguous(take(std::move(b_zero)))};
  }

  /// Judges by a few rows whether `a` has too much excess. The sums are the same either way.
  const ByteKernels& faster_kernels(const Int8Layout& layout) const {
    if (simd().bytes.product == simd().bytes_without_excess.product) return simd().bytes;
    constexpr Index most_samples = 8;
    constexpr Index bytes_per_excess = 64;  // about where both take the same time on Zen 3
    const Index depth = a.shape()[1];
    const Buffer<std::int32_t> words(layout.row_words());
    Index bytes = 0;
    Index excess = 0;
    for (Index i = 0; i < a.shape()[0]; i += ceil_div(a.shape()[0], most_samples)) {
      const ShiftedRow row = simd().bytes.shift_left_row(depth, a.as<std::uint8_t>() + i * a.strides[0], words.get());
      excess += std::ssize(row.excess);
      bytes += depth;
    }
    return excess * bytes_per_excess > bytes ? simd().bytes_without_excess : simd().bytes;
  }

  /// Writes the sums to `out` as i32, or with a `finish` as f32.
  void run(const Array& out, const Finish* finish) const {
    const Index rows = a.shape()[0];
    const Index depth = a.shape()[1];
    const Index columns = b.shape()[1];
    const Int8Layout layout(depth);
    const RightBytes right(b, layout);
    const ByteKernels& kernels = faster_kernels(layout);
    const Index words = layout.row_words();
    const Buffer<std::int32_t> left(rows * words);
    std::vector<ShiftedRow> shifted(static_cast<std::size_t>(rows));
    parallel_for(rows, depth, [&](Index first, Index last) {
      for (Index i = first; i < last; ++i)
        shifted[i] = kernels.shift_left_row(depth, a.as<std::uint8_t>() + i * a.strides[0], left.get() + i * words);
    });
    const auto multiply = [&](Index row, Index height, Index first, Index count, const std::byte* panels,
                              const Sum* column_sums) {
      kernels.product({height, count, layout.groups, left.get() + row * words, panels,
                       out.as<Sum>() + row * columns + first, columns});
      for (Index i = row; i < row + height; ++i) {
        const Sum zero = a_zero.as<std::uint8_t>()[i];
        const Index at = i * columns + first;
        simd().complete_row({.excess = shifted[i].excess,
                             .shift = shifted[i].shift - zero,
                             .sum = shifted[i].sum - static_cast<Sum>(depth) * zero,
                             .groups = layout.groups,
                             .b = panels,
                             .b_zero = b_zero.as<std::uint8_t>() + first,
                             .column_sums = column_sums,
                             .makes_floats = finish != nullptr},
                            count, out.as<Sum>() + at);
        if (finish == nullptr) continue;
        Finish own = finish->from_channel(first);
        if (own.residual != nullptr) own.residual += i * columns;
        simd().finish(1, count, out.as<float>() + at, own, out.as<float>() + at);
      }
    };
    layout.for_each_block(rows, columns, [&](Index row, Index height, Index first_panel, Index last_panel) {
      right.for_each_piece(first_panel * layout.width, std::min(columns, last_panel * layout.width),
                           [&](auto... piece) { multiply(row, height, piece...); });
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
