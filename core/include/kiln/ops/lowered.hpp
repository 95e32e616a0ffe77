#pragma once

#include "kiln/ops/attention.hpp"
#include "kiln/ops/conv.hpp"
#include "kiln/ops/recurrence.hpp"

namespace kiln::detail {

template <class O, template <std::size_t> class... Spatial>
concept OfAnyRank = (is_one_of<O, Spatial<1>, Spatial<2>, Spatial<3>> || ...);

template <class O>
concept AnyProduct = is_one_of<O, op::MatrixProduct, op::Linear>;
template <class O>
concept AnyConv = OfAnyRank<O, op::Conv, op::ConvBackwardInput, op::ConvBackwardWeight>;
template <class O>
concept AnyRecurrence = is_one_of<O, op::Recurrence, op::RecurrenceBackward>;

/// `x` as a product that sums over `terms` will round it, if `B` can hold it so. A gradient rule calls this on what it
/// gives to several products, which is then rounded once and saved in 16 bits. It leaves frozen weights alone,
/// since those are most of the memory when a model is tuned.
template <class B>
Value<B> rounded_operand(Value<B> x, SymInt terms) {
  if constexpr (requires { B::rounded_operand(std::move(x), terms); })
    return B::rounded_operand(std::move(x), terms);
  else
    return x;
}

/// An op on f32 tensors that may multiply in the 16-bit `dtype`, which is how `Autocast` hands it to a backend. A
/// backend that has no `run` for this gets `with_casts`.
template <class O>
struct Lowered {
  O op;
  DType dtype;

  /// Runs the op on narrowed operands, and widens its results.
  template <class B, class... Operands>
  Result<B, O> with_casts(Operands... operands) const {
    if constexpr (AnyRecurrence<O>) {
      return apply<B>(op, std::move(operands)...);  // a narrow state would lose a little in every step
    } else {
      return map_operand([](Primitive<B> y) -> Primitive<B> { return Value<B>(std::move(y)).widened(); },
                         on_narrowed<B>(std::move(operands)...));
    }
  }

  /// The same without widening the results.
  template <class B, class... Operands>
  Result<B, O> on_narrowed(Operands... operands) const {
    return narrowly<B>(std::index_sequence_for<Operands...>(), std::move(operands)...);
  }

 private:
  /// The operands that give only a shape are not copied.
  static constexpr bool is_stand_in(std::size_t place) {
    return (OfAnyRank<O, op::ConvBackwardInput> && place == 0) || (OfAnyRank<O, op::ConvBackwardWeight> && place == 1);
  }

  template <class B, std::size_t... Place, class... Operands>
  Result<B, O> narrowly(std::index_sequence<Place...>, Operands... operands) const {
    const auto narrowed = [this](std::size_t place) {
      return [this, place](Primitive<B> given) -> Primitive<B> {
        Value<B> x = std::move(given);
        const bool is_log_sums = std::same_as<O, op::AttentionBackward> && place == 4;
        if (is_log_sums || !is_float(x.dtype()) || x.dtype() == dtype) return x;
        return is_stand_in(place) ? Value<B>::stand_in(x.meta().with(dtype)) : x.cast(dtype);
      };
    };
    return apply<B>(op, map_operand(narrowed(Place), std::move(operands))...);
  }
};

}  // namespace kiln::detail
