#include "int8.hpp"

#include <cstring>

#include "kiln/base/elements.hpp"

namespace kiln {
namespace detail::cpu {
namespace {

/// The handle's tensor is `matrix`, or its transpose if `group_axis` is 0.
struct Int8Recipe final : Recipe {
  Int8Recipe(std::shared_ptr<const Int8Matrix> given, std::size_t axis) : matrix(std::move(given)), group_axis(axis) {}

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

  std::shared_ptr<const Int8Matrix> matrix;
  std::size_t group_axis;
};

const Int8Recipe* int8_recipe_of(const Handle& x) { return dynamic_cast<const Int8Recipe*>(lasting_recipe_of(x)); }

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

Int8Matrix::Int8Matrix(const Matrix<float>& values)
    : rows_(values.rows),
      depth_(values.columns),
      layout_(depth_),
      memory_(std::make_shared<Buffer<std::byte>>(layout_.panels(rows_) * layout_.panel_bytes())),
      panels_(memory_->get()) {
  parallel_for(layout_.panels(rows_), 4 * layout_.panel_bytes(), [&](Index first, Index last) {
    for (Index row = first * layout_.width; row < last * layout_.width; ++row) {
      for (Index k = 0; k < depth_; k += int8_group) {
        std::array<std::uint8_t, int8_group> bytes;
        const BFloat16 scale(simd().round_weights(row < rows_ ? std::min(int8_group, depth_ - k) : 0,
                                                  values.row(std::min(row, rows_ - 1)) + k, bytes.data()));
        std::memcpy(panels_ + layout_.scale_at(row, k / int8_group), &scale, sizeof(scale));
        std::byte* word = panels_ + layout_.value_at(row, k);
        for (Index i = 0; i < int8_group; i += int8_word) std::memcpy(word + i * layout_.width, &bytes[i], int8_word);
      }
    }
  });
}

Int8Matrix Int8Matrix::with_rows(Index first, Index count) const {
  Int8Matrix view = *this;
  view.rows_ = count;
  view.panels_ += layout_.value_at(first, 0);
  return view;
}

void Int8Matrix::read_row(Index row, float* out) const {
  for (Index k = 0; k < depth_; k += int8_group) {
    BFloat16 scale;
    std::memcpy(static_cast<void*>(&scale), panels_ + layout_.scale_at(row, k / int8_group), sizeof(scale));
    const std::byte* words = panels_ + layout_.value_at(row, k);
    for (Index i = 0; i < std::min(int8_group, depth_ - k); ++i) {
      const int shifted = std::to_integer<int>(words[i / int8_word * int8_word * layout_.width + i % int8_word]);
      out[k + i] = static_cast<float>(shifted - int8_shift) * scale;
    }
  }
}

void Int8Matrix::multiply(const Matrix<float>& a, const Finish* finish, float* c) const {
  const Index words = layout_.row_words();
  const Buffer<std::int32_t> left(a.rows * words);
  parallel_for(a.rows, 2 * depth_, [&](Index first, Index last) {
    for (Index row = first; row < last; ++row) simd().round_left_row(depth_, a.row(row), left.get() + row * words);
  });
  layout_.for_each_block(a.rows, rows_, [&](Index row, Index height, Index first_panel, Index last_panel) {
    const Index first = first_panel * layout_.width;
    const Index columns = std::min(rows_, last_panel * layout_.width) - first;
    float* corner = c + row * rows_ + first;
    simd().int8_product({height, columns, layout_.groups, left.get() + row * words,
                         panels_ + layout_.value_at(first, 0), corner, rows_});
    for (Index i = 0; finish != nullptr && i < height; ++i) {
      Finish own = finish->from_channel(first);
      if (own.residual != nullptr) own.residual += (row + i) * rows_;
      simd().finish(1, columns, corner + i * rows_, own, corner + i * rows_);
    }
  });
}

std::shared_ptr<const Int8Matrix> int8_matrix_along(std::size_t axis, const Handle& x) {
  const Int8Recipe* recipe = int8_recipe_of(x);
  return recipe != nullptr && recipe->group_axis == axis ? recipe->matrix : nullptr;
}

std::optional<Handle> permuted_int8(const op::Permute& op, const Handle& x) {
  const Int8Recipe* recipe = int8_recipe_of(x);
  if (recipe == nullptr) return std::nullopt;
  if (Cpu::meta(x).shape.axis(op.dims[0]) == 0) return x;
  return defer(op.infer(Cpu::meta(x)), std::make_shared<Int8Recipe>(recipe->matrix, 1 - recipe->group_axis));
}

std::optional<Handle> sliced_int8(const op::Slice& op, const Handle& x) {
  const auto matrix = int8_matrix_along(1, x);
  if (matrix == nullptr) return std::nullopt;
  const TensorMeta& whole = Cpu::meta(x);
  const TensorMeta part = op.infer(whole);
  const Index first = op.clipped_to(whole.shape).start;
  if (whole.shape.axis(op.dim) != 0 || op.step != 1 || part.shape[0] == 0 || first % Int8Layout(0).width != 0)
    return std::nullopt;
  return defer(part,
               std::make_shared<Int8Recipe>(std::make_shared<Int8Matrix>(matrix->with_rows(first, part.shape[0])), 1));
}

}  // namespace detail::cpu

Cpu::Primitive Cpu::run(const op::RoundToInt8& op, Primitive matrix) {
  using namespace detail::cpu;
  const TensorMeta whole = meta(matrix);
  const std::size_t axis = whole.shape.axis(op.dim);
  if (whole.shape.numel() == 0 || int8_matrix_along(axis, matrix) != nullptr) return matrix;
  const Array values = take(std::move(matrix));
  const Array rows = with_contiguous_rows(axis == 1 ? values : values.permuted({1, 0}));
  return defer(whole,
               std::make_shared<Int8Recipe>(std::make_shared<Int8Matrix>(Matrix<float>::last_two_axes(rows, 0)), axis));
}

}  // namespace kiln
