#pragma once

#include <array>
#include <concepts>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "kiln/base/describe.hpp"
#include "kiln/ops/watch.hpp"

/// What an op is, and how it reaches a backend.
namespace kiln {

/// How `Autodiff` treats an op: by its `rule`, through the ops of its `decompose`, or as a constant.
enum class Gradient : std::uint8_t { rule, decompose, none };

/// A plain struct of attributes. The parameters of its `infer` declare its operands, and the return type its results.
template <class T>
concept Op = requires {
  { T::name } -> std::convertible_to<std::string_view>;
  { T::gradient } -> std::convertible_to<Gradient>;
  &T::infer;
};

/// The tensor handle of backend `B`. Its shape, dtype and device are known only at run time.
template <class B>
using Primitive = typename B::Primitive;

template <class B>
class Value;

/// The values that an op's index operand may hold: 0 to `limit - 1`, and `ignored`.
struct IndexRange {
  std::string_view op;                       ///< The op's name, for the error message.
  std::string_view noun;                     ///< What the message calls a value: "index" or "label".
  std::int64_t limit = 0;                    ///< One more than the greatest valid index.
  std::optional<std::int64_t> ignored = {};  ///< A value that is allowed besides, such as `ignore_index`.
  /// Whether -`limit` to -1 count from the end. Kernels never see those: `check_indices` adds `limit` to them.
  bool from_end = false;

  /// Throws unless `index` is in [0, limit) or is `ignored`.
  void check(std::int64_t index) const;
  /// Checks each of the i64 `indices`.
  void check(const TensorData& indices) const;
  /// Checks `indices`. If any counts from the end, returns a copy in which `limit` is added to those.
  std::optional<TensorData> resolve(const TensorData& indices) const;
  bool operator==(const IndexRange&) const = default;
};

namespace op {
using kiln::operator==;
/// In the signature of `infer`, an operand that may be absent.
using OptionalMeta = std::optional<TensorMeta>;
}  // namespace op

namespace detail {

template <class... T>
struct TypeList {};

template <class Infer>
struct InferSignature;
template <class Owner, class Returned, class... Parameter>
struct InferSignature<Returned (Owner::*)(Parameter...) const> {
  using OperandList = TypeList<std::remove_cvref_t<Parameter>...>;
  using Results = Returned;
};
template <class Returned, class... Parameter>
struct InferSignature<Returned (*)(Parameter...)> {
  using OperandList = TypeList<std::remove_cvref_t<Parameter>...>;
  using Results = Returned;
};

template <class O>
using OperandMetas = typename InferSignature<decltype(&O::infer)>::OperandList;
template <class O>
using ResultMetas = typename InferSignature<decltype(&O::infer)>::Results;

/// `Meta` with each `TensorMeta` replaced by `T`.
template <class T, class Meta>
struct Substitute {
  using Type = T;
};
template <class T>
struct Substitute<T, std::optional<TensorMeta>> {
  using Type = std::optional<T>;
};
template <class T>
struct Substitute<T, std::vector<TensorMeta>> {
  using Type = std::vector<T>;
};
template <class T, std::size_t N>
struct Substitute<T, std::array<TensorMeta, N>> {
  using Type = std::array<T, N>;
};

template <class B, class Meta>
using Operand = typename Substitute<Primitive<B>, Meta>::Type;

/// `each(x)` for one operand, or the same `optional`, `vector` or `array` of its results for several.
template <class Each, class T>
decltype(auto) map_operand(const Each& each, T&& operand) {
  using Plain = std::remove_cvref_t<T>;
  if constexpr (is_a<Plain, std::optional>) {
    using Mapped = std::optional<std::remove_cvref_t<decltype(each(*std::forward<T>(operand)))>>;
    return operand ? Mapped(each(*std::forward<T>(operand))) : Mapped();
  } else if constexpr (is_a<Plain, std::vector>) {
    using Item = std::conditional_t<std::is_lvalue_reference_v<T>, const typename Plain::value_type&,
                                    typename Plain::value_type&&>;
    std::vector<std::remove_cvref_t<decltype(each(std::declval<Item>()))>> mapped;
    mapped.reserve(operand.size());
    for (auto& item : operand) mapped.push_back(each(static_cast<Item>(item)));
    return mapped;
  } else if constexpr (requires { std::tuple_size<Plain>::value; }) {
    return std::apply([&]<class... Item>(Item&&... item) { return std::array{each(std::forward<Item>(item))...}; },
                      std::forward<T>(operand));
  } else {
    return each(std::forward<T>(operand));
  }
}

/// An operand's metadata for checks that a graph repeats when it runs, so that they fix no open size.
template <class B>
struct MetaOf {
  TensorMeta operator()(const Primitive<B>& x) const { return B::meta(x).example(); }
};

template <class B>
struct SizeType {
  using Type = std::int64_t;
};
template <class B>
  requires requires { typename B::Size; }
struct SizeType<B> {
  using Type = typename B::Size;
};
template <class B>
  requires requires { typename B::Inner; }
struct SizeType<B> : SizeType<typename B::Inner> {};

}  // namespace detail

/// A tensor's size on `B`. It is a `SymInt` where sizes may be open, as on `graph::Capture`, and else `std::int64_t`.
template <class B>
using SizeOf = typename detail::SizeType<B>::Type;

/// What `O` returns on `B`: a primitive or an array of them.
template <class B, class O>
using Result = detail::Operand<B, detail::ResultMetas<O>>;

/// Throws unless all `indices` are in `range`. A backend that cannot read values at once has its own `check_indices`.
template <class B>
Primitive<B> check_indices(const IndexRange& range, Primitive<B> indices) {
  if constexpr (requires { B::check_indices(range, std::move(indices)); }) {
    return B::check_indices(range, std::move(indices));
  } else {
    const std::optional<TensorData> resolved = range.resolve(B::read(indices));
    if (resolved) return Value<B>::from(*resolved, B::meta(indices).device);
    return indices;
  }
}

/// The name in graphs and errors. An op that is `named_by_kind` goes by its kind: "add", not "binary".
template <Op O>
std::string_view name_of(const O& op) {
  if constexpr (requires { O::named_by_kind; })
    return to_string(op.kind);
  else
    return O::name;
}

namespace detail {

template <class B, class O, class Metas = OperandMetas<O>>
struct Dispatch;

template <class B, class O, class... Meta>
struct Dispatch<B, O, TypeList<Meta...>> {
  static constexpr bool has_kernel = requires(const O& op, Operand<B, Meta>... operands) {
    { B::run(op, std::move(operands)...) } -> std::same_as<Result<B, O>>;
  };

  static Result<B, O> run(const O& op, Operand<B, Meta>... operands) {
    if constexpr (Watchable<B>) {
      if (Watcher::active() != nullptr) [[unlikely]]
        return run_watched(op, operands...);
    }
    return compute(op, operands...);
  }

  [[gnu::cold, gnu::noinline]] static Result<B, O> run_watched(const O& op, Operand<B, Meta>&... operands) {
    const WatchedOp watched(name_of(op));
    (watched.show_operand<B>(operands), ...);
    Result<B, O> result = compute(op, operands...);
    watched.show_result<B>(result);
    return result;
  }

  static Result<B, O> compute(const O& op, Operand<B, Meta>&... operands) {
    if constexpr (has_kernel) {
      return B::run(op, std::move(operands)...);
    } else if constexpr (requires { &O::template decompose<B>; }) {
      return op.template decompose<B>(std::move(operands)...);
    } else {
      static_assert(never<O>, "the backend has no kernel for this op, and the op has no decomposition");
    }
  }

  static Result<B, O> check_and_run(const O& op, Operand<B, Meta>... operands) {
    static_cast<void>(op.infer(map_operand(MetaOf<B>{}, operands)...));
    if constexpr (requires { O::index_operand; }) {
      const auto all = std::tie(operands...);
      Primitive<B>& indices = std::get<O::index_operand>(all);
      const IndexRange range = op.index_range(MetaOf<B>{}(std::get<0>(all)));
      indices = check_indices<B>(range, std::move(indices));
    }
    return run(op, std::move(operands)...);
  }
};

}  // namespace detail

/// `B` has a kernel of its own for `O`.
template <class B, class O>
concept Implements = detail::Dispatch<B, O>::has_kernel;

/// Runs `op` on B's own kernel if it has one, else through simpler ops. The operands must be valid.
template <class B, Op O, class... Operands>
Result<B, O> apply(const O& op, Operands&&... operands) {
  return detail::Dispatch<B, O>::run(op, std::forward<Operands>(operands)...);
}

/// `apply` for operands that come from a user: checks their shapes, dtypes, devices and indices first.
template <class B, Op O, class... Operands>
Result<B, O> apply_checked(const O& op, Operands&&... operands) {
  return detail::Dispatch<B, O>::check_and_run(op, std::forward<Operands>(operands)...);
}

}  // namespace kiln
