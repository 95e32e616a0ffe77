#include "int8.hpp"

#include <cstring>

#include "kiln/base/elements.hpp"

namespace kiln {
namespace detail::cpu {
namespace {

/// The handle's tensor is `matrix`, or its transpose if `group_axis` is 0.
struct QuantizedRecipe final : Recipe {
  QuantizedRecipe(std::shared_ptr<const QuantizedMatrix> given, std::size_t axis)
      : matrix(std::move(given)), group_axis(axis) {}

  Array make(const TensorMeta& meta) const override {
    const Index depth = meta.shape[group_axis];
    const Array rows = Array::allocate({{matrix->rows(), depth}});
    parallel_for(matrix->rows(), depth, [&](Index first, Index last) {
      for (Index row = first; row < last; ++row) matrix->read_row(row, rows.as<float>() + row * depth);
    });
    return group_axis == 1 ? rows : rows.permuted({1, 0});
  }
  bool is_only_an_encoding() const override { return true; }
  bool stays_encoded() const override { return true; }

  std::shared_ptr<const QuantizedMatrix> matrix;
  std::size_t group_axis;
};

const QuantizedRecipe* quantized_recipe_of(const Handle& x) {
  return dynamic_cast<const QuantizedRecipe*>(lasting_recipe_of(x));
}

}  // namespace

void Int8Layout::for_each_block(Index rows, Index columns, Callback<Index, Index, Index, Index> block) const {
  constexpr Index most_rows = 16 * tile_rows;  // they stay in the L2 cache while the panels pass
  const Index height = round_up(ceil_div(rows, ceil_div(rows, most_rows)), tile_rows);
  const Index across = panels(columns);
  const Index tasks = ceil_div(rows, height) * across;
  const Index parts = parts_for(tasks, panel_bytes() * ceil_div(std::min(rows, height), 4));
  // A single row is read fastest in long runs.
  if (rows == 1) return split(across, parts, [&](Index, Index first, Index last) { block(0, 1, first, last); });
  share_out_in_runs(tasks, 1, tasks, parts, [&](Index first, Index last) {
    for (Index task = first, count = 0; task < last; task += count) {
      const Index row = task / across * height;
      count = std::min(last - task, across - task % across);
      block(row, std::min(height, rows - row), task % across, task % across + count);
    }
  });
}

QuantizedMatrix::QuantizedMatrix(const Matrix<float>& values, Rounding rounding)
    : rows_(values.rows),
      depth_(values.columns),
      layout_(depth_, rounding),
      memory_(std::make_shared<Buffer<std::byte>>(layout_.panels(rows_) * layout_.panel_bytes())),
      panels_(memory_->get()) {
  parallel_for(layout_.panels(rows_), 4 * layout_.panel_bytes(), [&](Index first, Index last) {
    for (Index row = first * layout_.width; row < last * layout_.width; ++row) {
      for (Index k = 0; k < depth_; k += int8_group) {
        std::array<std::uint8_t, int8_group> bytes;
        const BFloat16 scale(layout_.kernels().round_weights(row < rows_ ? std::min(int8_group, depth_ - k) : 0,
                                                             values.row(std::min(row, rows_ - 1)) + k, bytes.data()));
        std::memcpy(panels_ + layout_.scale_at(row, k / int8_group), &scale, sizeof(scale));
        std::byte* word = panels_ + layout_.value_at(row, k);
        for (Index i = 0; i < layout_.value_bytes; i += int8_word)
          std::memcpy(word + i * layout_.width, &bytes[i], int8_word);
      }
    }
  });
}

QuantizedMatrix::QuantizedMatrix(const std::vector<std::shared_ptr<const QuantizedMatrix>>& parts)
    : QuantizedMatrix(*parts[0]) {
  rows_ = 0;
  for (const auto& part : parts) rows_ += part->rows_;
  memory_ = std::make_shared<Buffer<std::byte>>(layout_.panels(rows_) * layout_.panel_bytes());
  std::byte* next = panels_ = memory_->get();
  for (const auto& part : parts)
    next = std::copy_n(part->panels_, layout_.panels(part->rows_) * layout_.panel_bytes(), next);
}

QuantizedMatrix QuantizedMatrix::with_rows(Index first, Index count) const {
  QuantizedMatrix view = *this;
  view.rows_ = count;
  view.panels_ += layout_.value_at(first, 0);
  return view;
}

void QuantizedMatrix::read_row(Index row, float* out) const {
  for (Index k = 0; k < depth_; k += int8_group) {
    BFloat16 scale;
    std::memcpy(static_cast<void*>(&scale), panels_ + layout_.scale_at(row, k / int8_group), sizeof(scale));
    const std::byte* words = panels_ + layout_.value_at(row, k);
    std::array<std::uint8_t, int8_group> bytes;
    for (Index i = 0; i < layout_.value_bytes; i += int8_word)
      std::memcpy(&bytes[i], words + i * layout_.width, int8_word);
    std::array<float, int8_group> values;
    if (rounding() == Rounding::round_to_int8) {
      for (Index i = 0; i < int8_group; ++i) values[i] = static_cast<float>(bytes[i] - int8_shift) * scale;
    } else {
      std::array<float, int4_levels.size()> levels;
      for (std::size_t i = 0; i < levels.size(); ++i) levels[i] = static_cast<float>(int4_levels[i]) * scale;
      for (Index i = 0; i < int8_group / 2; ++i)
        std::tie(values[i], values[i + int8_group / 2]) = std::pair(levels[bytes[i] & 0xF], levels[bytes[i] >> 4]);
    }
    std::copy_n(values.begin(), std::min(int8_group, depth_ - k), out + k);
  }
}

void QuantizedMatrix::round_row(const float* a, std::int32_t* rounded) const {
  layout_.kernels().round_left_row(depth_, a, rounded);
}

void QuantizedMatrix::multiply_panels(Index rows, const std::int32_t* rounded, Index first_panel, Index last_panel,
                                      float* c) const {
  const Index first = first_panel * layout_.width;
  layout_.kernels().product({rows, std::min(rows_, last_panel * layout_.width) - first, layout_.groups, rounded,
                             panels_ + layout_.value_at(first, 0), c + first, rows_});
}

void QuantizedMatrix::multiply(const Matrix<float>& a, const Finish* finish, float* c) const {
  const Index words = layout_.row_words();
  const Buffer<std::int32_t> left(a.rows * words);
  parallel_for(a.rows, 2 * depth_, [&](Index first, Index last) {
    for (Index row = first; row < last; ++row) round_row(a.row(row), left.get() + row * words);
  });
  layout_.for_each_block(a.rows, rows_, [&](Index row, Index height, Index first_panel, Index last_panel) {
    const Index first = first_panel * layout_.width;
    const Index columns = std::min(rows_, last_panel * layout_.width) - first;
    float* corner = c + row * rows_ + first;
    multiply_panels(height, left.get() + row * words, first_panel, last_panel, c + row * rows_);
    for (Index i = 0; finish != nullptr && i < height; ++i) {
      Finish own = finish->from_channel(first);
      if (own.residual != nullptr) own.residual += (row + i) * rows_;
      simd().finish(1, columns, corner + i * rows_, own, corner + i * rows_);
    }
  });
}

std::shared_ptr<const QuantizedMatrix> quantized_matrix_along(std::size_t axis, const Handle& x) {
  const QuantizedRecipe* recipe = quantized_recipe_of(x);
  return recipe != nullptr && recipe->group_axis == axis ? recipe->matrix : nullptr;
}

std::optional<Handle> product_in_slabs(const Handle& a, const Handle& b) {
  const auto matrix = quantized_matrix_along(1, b);
  if (matrix == nullptr) return std::nullopt;
  constexpr Index slab_elements = 1 << 22;
  const Index height = round_up(std::max<Index>(slab_elements / Cpu::meta(b).shape[1], 1), Int8Layout(0).width);
  if (matrix->rows() <= height) return std::nullopt;
  const auto part = [&](Index first) {
    return matmul(Value<Cpu>(a).slice(-1, first, first + height), Value<Cpu>(b).slice(0, first, first + height));
  };
  Value<Cpu> sum = part(0);
  for (Index first = height; first < matrix->rows(); first += height) sum = std::move(sum) + part(first);
  return sum;
}

std::optional<Handle> permuted_quantized(const op::Permute& op, const Handle& x) {
  const QuantizedRecipe* recipe = quantized_recipe_of(x);
  if (recipe == nullptr) return std::nullopt;
  if (Cpu::meta(x).shape.axis(op.dims[0]) == 0) return x;
  return defer(op.infer(Cpu::meta(x)), std::make_shared<QuantizedRecipe>(recipe->matrix, 1 - recipe->group_axis));
}

std::optional<Handle> sliced_quantized(const op::Slice& op, const Handle& x) {
  const auto matrix = quantized_matrix_along(1, x);
  if (matrix == nullptr) return std::nullopt;
  const TensorMeta& whole = Cpu::meta(x);
  const TensorMeta part = op.infer(whole);
  const Index first = op.clipped_to(whole.shape).start;
  if (whole.shape.axis(op.dim) != 0 || op.step != 1 || part.shape[0] == 0 || first % Int8Layout(0).width != 0)
    return std::nullopt;
  return defer(part, std::make_shared<QuantizedRecipe>(
                         std::make_shared<QuantizedMatrix>(matrix->with_rows(first, part.shape[0])), 1));
}

std::optional<Handle> concatenated_quantized(const op::Concat& op, const TensorMeta& whole,
                                             const std::vector<Handle>& parts) {
  std::vector<std::shared_ptr<const QuantizedMatrix>> matrices;
  for (const Handle& part : parts) {
    const auto matrix = quantized_matrix_along(1, part);
    if (matrix == nullptr || whole.shape.axis(op.dim) != 0) return std::nullopt;
    const bool follows = matrices.empty() || (matrices.back()->rounding() == matrix->rounding() &&
                                              matrices.back()->rows() % Int8Layout(0).width == 0);
    if (!follows) return std::nullopt;
    matrices.push_back(matrix);
  }
  return defer(whole, std::make_shared<QuantizedRecipe>(std::make_shared<QuantizedMatrix>(matrices), 1));
}

}  // namespace detail::cpu

Cpu::Primitive Cpu::run(const op::RoundWeights& op, Primitive matrix) {
  using namespace detail::cpu;
  const TensorMeta whole = meta(matrix);
  const std::size_t axis = whole.shape.axis(op.dim);
  const auto already = quantized_matrix_along(axis, matrix);
  if (whole.shape.numel() == 0 || (already != nullptr && already->rounding() == op.kind)) return matrix;
  const Array values = take(std::move(matrix));
  const Array rows = with_contiguous_rows(axis == 1 ? values : values.permuted({1, 0}));
  return defer(whole, std::make_shared<QuantizedRecipe>(
                          std::make_shared<QuantizedMatrix>(Matrix<float>::last_two_axes(rows, 0), op.kind), axis));
}

}  // namespace kiln
