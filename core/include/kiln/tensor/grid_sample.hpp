#pragma once

#include "kiln/ops/resample.hpp"
#include "kiln/tensor/checked.hpp"

/// Reading a picture or a volume between its cells.
namespace kiln {

/// What `grid_sample` finds outside its input: zeros, the nearest cell, or the input's mirror image.
enum class GridPadding : std::uint8_t { zeros, border, reflection };
constexpr auto names_of(GridPadding) { return names("zeros", "border", "reflection"); }

/// The options of `grid_sample`.
struct GridSampleOptions {
  static constexpr std::string_view type_name = "GridSampleOptions";
  InterpolateMode mode = InterpolateMode::linear;  ///< Here `nearest` rounds to the nearest cell.
  GridPadding padding_mode = GridPadding::zeros;   ///< What lies outside.
  bool align_corners = false;  ///< Whether -1 and 1 are the centres of the outer cells, and not their outer edges.
};

namespace detail {

/// An index along one axis for each sample, and how much the element there counts.
template <class B>
struct Tap {
  Value<B> index;
  Value<B> weight;
  /// Where this is false, the element counts as 0. A weight of 0 would let a NaN through.
  std::optional<Value<B>> is_inside = {};

  /// Outside the axis, the element is the nearest one.
  Tap clamped(SymInt size) const { return {at_most(at_least(index, 0), size - 1), weight}; }
  /// Outside the axis, the element counts as 0.
  Tap zero_outside(SymInt size) const {
    const Value<B> inside = clamped(size).index;
    return {inside, weight, inside == index};
  }
  Tap reflected(SymInt size, bool align_corners) const {
    const SymInt period = sym_max(1, align_corners ? 2 * size - 2 : 2 * size);
    const Value<B> place = index % period;
    return {where(place < size, place, Scalar(align_corners ? period : period - 1) - place), weight};
  }
};

template <class B>
std::vector<Tap<B>> taps_around(const Value<B>& given, InterpolateMode mode) {
  constexpr double farthest = 1e9;  // so that it fits an integer
  const Value<B> place = at_most(at_least(given, -farthest), farthest);
  if (mode == InterpolateMode::nearest) return {{round(place.detach()).cast(DType::i64), place.scalar(1)}};
  const Value<B> low = floor(place.detach());
  const Value<B> t = place - low;
  const Value<B> index = low.cast(DType::i64);
  if (mode == InterpolateMode::linear) return {{index, 1 - t}, {index + 1, t}};
  const std::array<Value<B>, 4> weights = cubic_weights(t);
  return {{index - 1, weights[0]}, {index, weights[1]}, {index + 1, weights[2]}, {index + 2, weights[3]}};
}

/// Each combination of one of `outer` with one of `inner`, which is along a later axis of `size`.
template <class B>
std::vector<Tap<B>> combined_taps(const std::vector<Tap<B>>& outer, const std::vector<Tap<B>>& inner, SymInt size) {
  std::vector<Tap<B>> all;
  for (const Tap<B>& a : outer) {
    for (const Tap<B>& b : inner) {
      all.push_back({a.index * size + b.index, a.weight * b.weight, a.is_inside ? a.is_inside : b.is_inside});
      if (a.is_inside && b.is_inside) all.back().is_inside = *a.is_inside & *b.is_inside;
    }
  }
  return all;
}

/// `planes` [N, C, cells] at the taps [N, 1, samples], whose terms [N, C, samples] are combined by `kind`.
template <class B>
Value<B> sampled_at(const Value<B>& planes, const std::vector<Tap<B>>& taps, BinaryKind kind = BinaryKind::add) {
  std::optional<Value<B>> result;
  for (const Tap<B>& tap : taps) {
    Value<B> term = planes.gather(2, tap.index.expand(planes.shape().with(2, tap.index.size(-1))));
    if (tap.is_inside) term = where(*tap.is_inside, term, 0);
    term = std::move(term) * tap.weight;
    result = result ? Value<B>(apply<B>(op::Binary{kind}, std::move(*result), std::move(term))) : std::move(term);
  }
  return result.value();
}

template <class B>
Value<B> grid_sample(const Value<B>& x, const Value<B>& grid, const GridSampleOptions& options) {
  const std::int64_t axes = grid.size(-1);
  require(axes > 0 && axes <= 3 && x.ndim() == axes + 2 && grid.rank() == x.rank() && grid.size(0) == x.size(0) &&
              x.shape().from(2).sym_numel() > 0,
          "the grid {} does not fit {}", grid.shape(), x.shape());
  const Value<B> planes = x.widened().flatten(2);
  const Shape samples = grid.shape().before(grid.rank() - 1).from(1);
  std::vector<Tap<B>> taps{{Value<B>::full({{}, DType::i64, x.device()}, 0), planes.scalar(1)}};
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    const SymInt size = x.size(axis + 2);
    const Value<B> given = select(grid, -1, axes - 1 - axis).widened().reshape({x.size(0), 1, samples.sym_numel()});
    const Value<B> share = (given + 1) / 2;
    std::vector<Tap<B>> along =
        taps_around(options.align_corners ? share * (size - 1) : share * size - 0.5, options.mode);
    for (Tap<B>& tap : along) {
      if (options.padding_mode == GridPadding::reflection) tap = tap.reflected(size, options.align_corners);
      tap = options.padding_mode == GridPadding::zeros ? tap.zero_outside(size) : tap.clamped(size);
    }
    taps = combined_taps(taps, along, size);
  }
  return sampled_at(planes, taps).reshape(x.shape().before(2) + samples).cast(x.dtype());
}

}  // namespace detail

/// `F.grid_sample`: `x` [N, C, H, W] at the places in `grid` [N, H', W', 2], as [N, C, H', W'], or the same with one or
/// three spatial axes. A place has the last axis first, and each axis runs from -1 to 1.
template <class B, std::size_t Rank>
Tensor<B, Rank> grid_sample(const Tensor<B, Rank>& x, const Tensor<B, Rank>& grid,
                            const GridSampleOptions& options = {}) {
  static_assert(Rank >= 3 && Rank <= 5, "wrong rank: grid_sample takes [N, C] and 1, 2 or 3 spatial axes");
  return detail::result_of<Tensor<B, Rank>>(
      "grid_sample", [&] { return detail::grid_sample(detail::checked(x), detail::checked(grid), options); });
}

}  // namespace kiln
