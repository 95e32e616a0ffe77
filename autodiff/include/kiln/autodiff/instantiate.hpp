#pragma once

#include "kiln/autodiff.hpp"

/// Compiles the ops of `Autodiff<B>` in one file, for a `B` that `has_compiled_autodiff`:
///
///     template struct kiln::detail::autodiff::Instantiation<B>;
namespace kiln::detail::autodiff {

template <class Decorator, class O, class... Meta>
Result<Decorator, O> Compiled<Decorator, O, TypeList<Meta...>>::run(const O& op, Operand<Decorator, Meta>... operands) {
  return Decorator::run_and_record(op, std::move(operands)...);
}

template <class B>
struct Instantiation {
  using Addresses = std::array<void (*)(), length_of(op::All{})>;
  /// A function whose address is taken must be compiled.
  static Addresses addresses();
};

template <class B>
typename Instantiation<B>::Addresses Instantiation<B>::addresses() {
  return []<class... O>(TypeList<O...>) {
    return Addresses{reinterpret_cast<void (*)()>(&Compiled<Autodiff<B>, O>::run)...};
  }(op::All{});
}

}  // namespace kiln::detail::autodiff
