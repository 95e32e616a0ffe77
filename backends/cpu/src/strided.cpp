#include "strided.hpp"

#include <cstring>

#include "simd/kernels.hpp"

namespace kiln::detail::cpu {
namespace {

constexpr Index staged_elements = 512;

template <class T>
void copy_elements(Index count, const T* in, Index from_stride, T* out, Index to_stride) {
  if (from_stride == 1 && to_stride == 1)
    std::copy_n(in, count, out);
  else if (from_stride == 0 && to_stride == 1)
    std::fill_n(out, count, *in);
  else
    for (Index i = 0; i < count; ++i) out[i * to_stride] = in[i * from_stride];
}

void copy_run(DType dtype, Index count, const std::byte* from, Index from_stride, std::byte* to, Index to_stride) {
  with_bits(dtype, [&]<class T>(T) {
    copy_elements(count, reinterpret_cast<const T*>(from), from_stride, reinterpret_cast<T*>(to), to_stride);
  });
}

std::byte* element(const Array& x, Index offset) { return x.data + offset * static_cast<Index>(size_of(x.dtype())); }

/// The distances between the rows of a block, and between its columns.
struct BlockStrides {
  Index row;
  Index column;
};

void copy_block(DType dtype, Index rows, Index columns, const std::byte* from, BlockStrides from_strides, std::byte* to,
                BlockStrides to_strides) {
  // The inner loop had better be the long one.
  constexpr Index narrow = 4;
  if (columns <= narrow) {
    std::swap(rows, columns);
    std::swap(from_strides.row, from_strides.column);
    std::swap(to_strides.row, to_strides.column);
  }
  with_bits(dtype, [&]<class T>(T) {
    for (Index row = 0; row < rows; ++row) {
      copy_elements(columns, reinterpret_cast<const T*>(from) + row * from_strides.row, from_strides.column,
                    reinterpret_cast<T*>(to) + row * to_strides.row, to_strides.column);
    }
  });
}

/// A call for each short run, as of coordinates or of complex numbers, would cost more than its work. So these loops go
/// over whole runs, as the rows of blocks.
struct ShortRows {
  static bool suit(const Loops& all) { return all.rank > 1 && all.sizes[all.rank - 1] <= staged_elements / 8; }

  explicit ShortRows(const Loops& all) : loops(all), columns(all.sizes[all.rank - 1]), steps(all.inner_strides()) {
    --loops.rank;
  }

  BlockStrides strides_of(std::size_t operand) const { return {loops.inner_strides()[operand], steps[operand]}; }

  Loops loops;
  Index columns;
  Offsets steps;
};

using Staged = std::array<std::array<std::byte, staged_elements * sizeof(double)>, most_operands - 1>;

void map_short_rows(const ShortRows& rows, const Array& out, Operands inputs, RunKernel kernel, Index work) {
  const Index columns = rows.columns;
  rows.loops.for_each_run(staged_elements / columns, work * columns, [&](const Offsets& at, Index count) {
    alignas(64) Staged staged;
    std::array<const void*, most_operands - 1> sources{};
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const std::byte* first = element(*inputs[i], at[i + 1]);
      const BlockStrides strides = rows.strides_of(i + 1);
      const bool is_dense = strides.row == columns && strides.column == 1;
      if (strides.row == 0 && strides.column == 0)
        copy_run(inputs[i]->dtype(), count * columns, first, 0, staged[i].data(), 1);
      else if (!is_dense)
        copy_block(inputs[i]->dtype(), count, columns, first, strides, staged[i].data(), {columns, 1});
      sources[i] = is_dense ? first : staged[i].data();
    }
    kernel(count * columns, element(out, at[0]), sources.data());
  });
}

/// If source and destination are contiguous along different axes, this copies by transposing blocks in registers.
bool copy_transposed(const Array& from, const Array& to, Loops loops, Index work) {
  const std::size_t inner = loops.rank - 1;
  const auto across = static_cast<std::size_t>(
      std::ranges::find(loops.strides, 1, [](const Offsets& steps) { return steps[1]; }) - loops.strides.begin());
  if (from.dtype() != DType::f32 || loops.strides[inner][0] != 1 || across >= inner) return false;
  const Index rows = loops.sizes[inner];
  const Index row_stride = loops.strides[inner][1];
  std::rotate(&loops.sizes[across], &loops.sizes[across + 1], &loops.sizes[inner]);
  std::rotate(&loops.strides[across], &loops.strides[across + 1], &loops.strides[inner]);
  --loops.rank;
  loops.for_each_run(std::max<Index>(16, 256 / rows * 4), rows * work, [&](const Offsets& at, Index columns) {
    simd().transpose(rows, columns, from.as<float>() + at[1], row_stride, to.as<float>() + at[0],
                     loops.inner_strides()[0]);
  });
  return true;
}

Array output_for(const TensorMeta& result, Operands inputs) {
  for (const Array* input : inputs) {
    if (input->shape() == result.shape && input->dtype() == result.dtype && claim_for_writing(*input)) return *input;
  }
  return Array::allocate(result, strides_like(result.shape, inputs));
}

}  // namespace

Dims strides_like(const Shape& result, Operands inputs) {
  if (result.rank() <= 1) return result.strides();
  const Array* model = nullptr;
  for (const Array* input : inputs) {
    if (input->shape() == result && (model == nullptr || (!model->is_dense() && input->is_dense()))) model = input;
  }
  return model == nullptr ? result.strides() : dense_strides(result, memory_order(*model));
}

Loops::Loops(std::span<const Array* const> operands) {
  const Shape& shape = operands[0]->shape();
  for (const Index dim : memory_order(*operands[0])) {
    const auto axis = static_cast<std::size_t>(dim);
    if (shape[axis] == 1) continue;
    Offsets steps{};
    bool merges = rank > 0;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const Array& x = *operands[i];
      const std::size_t missing = shape.rank() - x.rank();
      steps[i] = axis < missing || x.shape()[axis - missing] == 1 ? 0 : x.strides[axis - missing];
      merges = merges && strides[rank - 1][i] == steps[i] * shape[axis];
    }
    if (!merges) sizes[rank++] = 1;
    sizes[rank - 1] *= shape[axis];
    strides[rank - 1] = steps;
  }
  if (rank == 0) sizes[rank++] = 1;
}

void Loops::for_each_run(Index longest, Index work, Callback<const Offsets&, Index> run) const {
  const std::size_t inner = rank - 1;
  Index total = 1;
  for (std::size_t axis = 0; axis < rank; ++axis) total *= sizes[axis];
  if (total == 0) return;
  parallel_for(total, work, [&](Index first, Index last) {
    std::array<Index, max_rank> coordinates{};
    Offsets at{};
    const auto move = [&](std::size_t axis, Index by) {
      coordinates[axis] += by;
      for (std::size_t i = 0; i < most_operands; ++i) at[i] += by * strides[axis][i];
    };
    Index rest = first;
    for (std::size_t axis = rank; rest > 0 && axis-- > 0; rest /= sizes[axis]) move(axis, rest % sizes[axis]);
    while (first < last) {
      const Index count = std::min({longest, last - first, sizes[inner] - coordinates[inner]});
      run(at, count);
      first += count;
      move(inner, count);
      for (std::size_t axis = inner; axis > 0 && coordinates[axis] == sizes[axis]; --axis) {
        move(axis, -sizes[axis]);
        move(axis - 1, 1);
      }
    }
  });
}

void copy(const Array& from, const Array& to, Index work) {
  if (to.numel() == 0) return;
  const Loops loops{&to, &from};
  if (loops.inner_strides()[1] > 1 && copy_transposed(from, to, loops, work)) return;
  if (ShortRows::suit(loops)) {
    const ShortRows rows(loops);
    return rows.loops.for_each_run(staged_elements, work * rows.columns, [&](const Offsets& at, Index count) {
      copy_block(to.dtype(), count, rows.columns, element(from, at[1]), rows.strides_of(1), element(to, at[0]),
                 rows.strides_of(0));
    });
  }
  loops.for_each_run(INT64_MAX, work, [&](const Offsets& at, Index count) {
    copy_run(to.dtype(), count, element(from, at[1]), loops.inner_strides()[1], element(to, at[0]),
             loops.inner_strides()[0]);
  });
}

void map_into(const Array& out, Operands inputs, RunKernel kernel, Index work) {
  std::array<const Array*, most_operands> operands{&out};
  std::ranges::copy(inputs, operands.begin() + 1);
  const auto run = [&](const Offsets& at, const Offsets& steps, Index count) {
    alignas(64) Staged staged;
    std::array<const void*, most_operands - 1> sources{};
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const std::byte* first = element(*operands[i + 1], at[i + 1]);
      if (steps[i + 1] != 1) copy_run(operands[i + 1]->dtype(), count, first, steps[i + 1], staged[i].data(), 1);
      sources[i] = steps[i + 1] == 1 ? first : staged[i].data();
    }
    kernel(count, element(out, at[0]), sources.data());
  };

  // Fast path: a small tensor whose operands are scalars or have its strides needs no loop nest.
  Offsets steps{1};
  bool is_simple = out.numel() <= staged_elements;
  for (std::size_t i = 1; is_simple && i <= inputs.size(); ++i) {
    steps[i] = operands[i]->numel() == 1 ? 0 : 1;
    is_simple = steps[i] == 0 || (operands[i]->shape() == out.shape() && operands[i]->has_strides_of(out.strides));
  }
  if (is_simple) return run({}, steps, out.numel());
  const Loops loops{std::span{operands}.first(inputs.size() + 1)};
  if (out.numel() > 0 && ShortRows::suit(loops)) return map_short_rows(ShortRows(loops), out, inputs, kernel, work);
  const bool is_staged = std::ranges::any_of(std::span(loops.inner_strides()).subspan(1, inputs.size()),
                                             [](Index step) { return step != 1; });
  loops.for_each_run(is_staged ? staged_elements : INT64_MAX, work,
                     [&](const Offsets& at, Index count) { run(at, loops.inner_strides(), count); });
}

Array map(const TensorMeta& result, std::initializer_list<const Array*> inputs, RunKernel kernel, Index work) {
  Array out = output_for(result, inputs);
  map_into(out, inputs, kernel, work);
  return out;
}

}  // namespace kiln::detail::cpu
