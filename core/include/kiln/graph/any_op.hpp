#pragma once

#include <functional>

#include "kiln/any_backend.hpp"

namespace kiln {

namespace detail {

/// A bit mask, by operand position, of the optional operands that are omitted although a later one is given.
using AbsentOperands = std::uint32_t;

/// Turns an op's operands into a flat list.
template <class T>
class OperandWriter {
 public:
  void put(const T& x) {
    absent |= std::exchange(skipped_, 0);
    present.push_back(x);
    ++place_;
  }
  void put(const std::vector<T>& all) { present.insert(present.end(), all.begin(), all.end()); }
  void put(const std::optional<T>& x) {
    if (x)
      put(*x);
    else
      skipped_ |= 1U << place_++;
  }

  std::vector<T> present;
  AbsentOperands absent = 0;

 private:
  AbsentOperands skipped_ = 0;
  unsigned place_ = 0;
};

/// The inverse of `OperandWriter`: regroups a flat list into the operands that an op takes.
template <class T>
class OperandReader {
 public:
  OperandReader(std::span<T> operands, AbsentOperands absent) : rest_(operands), absent_(absent) {}

  template <class Meta>
  typename Substitute<T, Meta>::Type take() {
    [[maybe_unused]] const bool is_absent = (std::exchange(absent_, absent_ >> 1U) & 1U) != 0;
    if constexpr (is_a<Meta, std::vector>) {
      const std::span<T> all = std::exchange(rest_, {});
      return {std::make_move_iterator(all.begin()), std::make_move_iterator(all.end())};
    } else {
      if constexpr (is_a<Meta, std::optional>) {
        if (is_absent || rest_.empty()) return std::nullopt;
      }
      return std::move(std::exchange(rest_, rest_.subspan(1)).front());
    }
  }

 private:
  std::span<T> rest_;
  AbsentOperands absent_;
};

/// Calls `function` with `operands` grouped as `Meta...`, and flattens what it returns. The count must be right.
template <class T, class... Meta, class Function>
std::vector<T> call_flat(TypeList<Meta...>, std::span<T> operands, AbsentOperands absent, const Function& function) {
  [[maybe_unused]] OperandReader<T> reader(operands, absent);
  auto result =
      std::apply(function, std::tuple<typename Substitute<T, Meta>::Type...>{reader.template take<Meta>()...});
  std::vector<T> flat;
  if constexpr (std::same_as<decltype(result), T>)
    flat.push_back(std::move(result));
  else
    for (T& one : result) flat.push_back(std::move(one));
  return flat;
}

}  // namespace detail

namespace graph {

/// One of Kiln's own ops, as opposed to a user's.
template <class O>
concept BuiltInOp = detail::position_in<O>(op::All{}) < detail::length_of(op::All{});

/// A type-erased value that holds any of Kiln's own ops.
class AnyOp {
 public:
  /// Holds a copy of `op`.
  template <BuiltInOp O>
  AnyOp(O op) : AnyOp(detail::position_in<O>(op::All{}), &op) {}

  /// The op called `name` in a graph file. The operands tell how many spatial axes a conv or a pool has.
  static AnyOp parse(std::string_view name, const Json& attributes, std::span<const TensorMeta> operands);

  /// The op's name in a graph file.
  std::string_view name() const;
  /// The op's attributes, as in a graph file.
  Json attributes() const;
  /// The shapes and dtypes of the results. Checks the number of operands, and treats all as being on the CPU.
  std::vector<TensorMeta> infer(std::vector<TensorMeta> operands) const;

  /// The op if it is an `O`, else null.
  template <BuiltInOp O>
  const O* as() const {
    return type_ == detail::position_in<O>(op::All{}) ? static_cast<const O*>(op_.get()) : nullptr;
  }

  /// The index of the op's type in `op::All`.
  std::size_t type() const { return type_; }
  /// The same op, called without the optional operands whose bits are set in `places`. Trailing ones need no bit.
  AnyOp without_operands(std::uint32_t places) const;
  /// The bits that `without_operands` set.
  std::uint32_t absent_operands() const { return absent_; }

  /// \cond
  /// The same op with `replace(size)` in the place of each open size among its attributes. `owner` has their formulas.
  AnyOp with_sizes(const detail::OpenSizes& owner, const std::function<SymInt(SymInt)>& replace) const;
  /// \endcond
  /// Whether an attribute is an open size.
  bool has_open_sizes() const;

  bool operator==(const AnyOp& other) const;

 private:
  AnyOp(std::size_t type, const void* op);
  AnyOp(std::size_t type, std::shared_ptr<const void> op) : type_(type), op_(std::move(op)) {}

  std::size_t type_;
  std::shared_ptr<const void> op_;
  detail::AbsentOperands absent_ = 0;
};

/// The op's name and attributes, as text.
std::string to_string(const AnyOp& op);

}  // namespace graph

namespace detail {

/// Calls `function` with `op` as an `AnyOp` and with its operands as one list, and regroups the list that it returns.
template <class B, class O, class Function, class... Operands>
Result<B, O> call_erased(const Function& function, const O& op, Operands&&... operands) {
  OperandWriter<Primitive<B>> flat;
  (flat.put(std::exchange(operands, {})), ...);
  std::vector<Primitive<B>> made = function(graph::AnyOp(op).without_operands(flat.absent), std::move(flat.present));
  Result<B, O> result;
  if constexpr (std::same_as<decltype(result), Primitive<B>>)
    result = std::move(made[0]);
  else
    for (std::size_t i = 0; i < result.size(); ++i) result[i] = std::move(made[i]);
  return result;
}

/// Checks and runs an op that is known only at run time on `AnyBackend`, and makes constants on `device`.
AnyHandles run_any_op(const graph::AnyOp& op, std::span<AnyHandle> operands, Device device);

}  // namespace detail
}  // namespace kiln

template <>
struct fmt::formatter<kiln::graph::AnyOp> : kiln::detail::TextFormatter {};

template <>
struct std::hash<kiln::graph::AnyOp> {
  std::size_t operator()(const kiln::graph::AnyOp& op) const {
    return std::hash<std::string_view>{}(op.name()) ^ op.attributes().hash();
  }
};
