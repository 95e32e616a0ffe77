#pragma once

#include "kiln/tensor/elementwise.hpp"
#include "kiln/tensor/selection.hpp"

// C++20 reads `x[i, j]` as `x[j]`, and only warns that this is deprecated.
#ifdef __clang__
#pragma clang diagnostic error "-Wdeprecated-comma-subscript"
#else
#pragma GCC diagnostic error "-Wcomma-subscript"
#endif

/// What stands between Python's brackets, under LibTorch's names.
namespace kiln::indexing {

/// The type of `None`.
struct NoneType {};
/// A new axis of size 1, or a bound of a `Slice` that is left out.
inline constexpr NoneType None;  // NOLINT(readability-identifier-naming)

/// The type of `Ellipsis`.
struct EllipsisType {};
/// `...`: all the axes that no other index is for.
inline constexpr EllipsisType Ellipsis;  // NOLINT(readability-identifier-naming)

/// A number, or `None`.
struct Bound {
  Bound(NoneType) {}                                            ///< Left out.
  Bound(detail::SizeLike auto given) : value(SymInt(given)) {}  ///< Counts from the end if negative.

  std::optional<SymInt> value;  ///< Empty for `None`.
};

/// `start:stop:step`, where the step is positive. `Slice()` is `:`, `Slice(1)` is `1:` and `Slice(None, -1)` is `:-1`.
struct Slice {
  Bound start = None;  ///< The first entry.
  Bound stop = None;   ///< The entry after the last.
  Bound step = None;   ///< The distance between entries.

  /// Takes the fields in their order.
  explicit Slice(Bound first = None, Bound end = None, Bound stride = None) : start(first), stop(end), step(stride) {}
};

}  // namespace kiln::indexing

namespace kiln {
namespace detail {

template <class T, class B, class Kind>
concept TensorOf = requires(const T& x) { []<std::size_t Rank>(const Tensor<B, Rank, Kind>&) {}(x); };

/// What one index does to the rank.
struct IndexAxes {
  std::size_t taken = 0;
  std::size_t given = 0;
  /// Tensors broadcast together, so only the largest of these counts.
  std::size_t broadcast = 0;
};

template <class B, class Index>
constexpr IndexAxes axes_of_index() {
  if constexpr (std::same_as<Index, indexing::Slice>) {
    return {.taken = 1, .given = 1};
  } else if constexpr (std::same_as<Index, indexing::NoneType>) {
    return {.given = 1};
  } else if constexpr (std::same_as<Index, indexing::EllipsisType>) {
    return {};
  } else if constexpr (AnyTensor<Index>) {
    static_assert(!FloatTensor<Index>, "a Float tensor is no index; write cast<Int>(x)");
    static_assert(std::same_as<typename Index::Backend, B>, "the index is on another backend than the tensor");
    if (NumericTensor<Index>) return {.taken = 1, .broadcast = Index::rank};
    return {.taken = Index::rank, .broadcast = 1};
  } else {
    static_assert(SizeLike<Index> && !std::same_as<Index, bool>,
                  "an index is an integer, an Int or Bool tensor, or a Slice, None or Ellipsis of kiln::indexing");
    return {.taken = 1};
  }
}

constexpr IndexAxes operator+(IndexAxes a, IndexAxes b) {
  return {a.taken + b.taken, a.given + b.given, larger(a.broadcast, b.broadcast)};
}

}  // namespace detail

/// What `Tensor::at` returns: some elements of a tensor, which it refers to. Values broadcast to them, and take the
/// tensor's dtype. If an index repeats, the last value wins.
template <class B, std::size_t Rank, class Kind, class... Index>
class Part<Tensor<B, Rank, Kind>, Index...> {
 public:
  /// Throws if `whole` has no such elements.
  Part(Tensor<B, Rank, Kind>& whole, const Index&... indices) : whole_(whole), selection_(select(whole, indices...)) {}
  Part(const Part&) = delete;
  ~Part() = default;

  /// `whole.index(indices...)`.
  static auto read(const Tensor<B, Rank, Kind>& whole, const Index&... indices) {
    return read_from(whole, select(whole, indices...));
  }

  /// The only element.
  auto item() const { return read_from(whole_, selection_).item(); }

  // NOLINTBEGIN(misc-unconventional-assign-operator): nothing is left to chain to.
  ///@{
  /// Replaces the elements.
  template <std::size_t ValueRank>
  void operator=(const Tensor<B, ValueRank, Kind>& values) && {
    detail::require(values.device() == whole_.device(), "at: the values are {}, but the tensor is {}", values.meta(),
                    whole_.meta());
    detail::in_context("at", [&] { selection_.write(whole_.primitive(), detail::checked(values.to(whole_.dtype()))); });
  }
  void operator=(Scalar value) && { std::move(*this) = detail::as_tensor(value, whole_); }
  ///@}
  /// \cond
  template <class Other>
    requires(!std::convertible_to<Other, Scalar> && !detail::TensorOf<Other, B, Kind>)
  void operator=(Other&&) && {
    static_assert(detail::never<Other>,
                  "x.at(...) takes a number, or a tensor of its own backend and kind; read with y.index(...), and "
                  "convert with cast<Kind>(y)");
  }
  /// \endcond
  // NOLINTEND(misc-unconventional-assign-operator)

  ///@{
  /// Replaces the elements by a result of their old values.
  void operator+=(const TensorOrNumber auto& other) && { std::move(*this) = read_from(whole_, selection_) + other; }
  void operator-=(const TensorOrNumber auto& other) && { std::move(*this) = read_from(whole_, selection_) - other; }
  void operator*=(const TensorOrNumber auto& other) && { std::move(*this) = read_from(whole_, selection_) * other; }
  void operator/=(const TensorOrNumber auto& other) && { std::move(*this) = read_from(whole_, selection_) / other; }
  ///@}

 private:
  using Selection = detail::Selection<detail::Checked<B>>;
  static constexpr detail::IndexAxes axes = (detail::IndexAxes{} + ... + detail::axes_of_index<B, Index>());
  static constexpr int ellipses = (0 + ... + int{std::same_as<Index, indexing::EllipsisType>});
  static_assert(axes.taken <= Rank, "wrong rank: there are more indices than the tensor has axes");
  static_assert(ellipses <= 1, "only one index may be an Ellipsis");
  static constexpr std::size_t other_axes = Rank - std::min(axes.taken, Rank);

  static Selection select(const Tensor<B, Rank, Kind>& whole, const Index&... indices) {
    return detail::in_context("index", [&] {
      Selection selection(whole.shape());
      (add(selection, indices), ...);
      if (ellipses == 0) selection.skip(other_axes);
      return selection;
    });
  }

  static void add(Selection& selection, detail::SizeLike auto entry) { selection.add_entry(SizeOf<B>(entry)); }
  static void add(Selection& selection, indexing::NoneType) { selection.add_new_axis(); }
  static void add(Selection& selection, indexing::EllipsisType) { selection.skip(other_axes); }
  static void add(Selection& selection, const AnyTensor auto& x) { selection.add_tensor(detail::checked(x)); }
  static void add(Selection& selection, const indexing::Slice& slice) {
    selection.add_slice(SizeOf<B>(slice.start.value.value_or(0)), SizeOf<B>(slice.stop.value.value_or(INT64_MAX)),
                        SizeOf<B>(slice.step.value.value_or(1)));
  }

  static auto read_from(const Tensor<B, Rank, Kind>& whole, const Selection& selection) {
    return detail::result_of<Tensor<B, other_axes + axes.given + axes.broadcast, Kind>>(
        "index", [&] { return selection.read(detail::checked(whole)); });
  }

  Tensor<B, Rank, Kind>& whole_;
  Selection selection_;
};

}  // namespace kiln
