#pragma once

#include "matrix.hpp"

namespace kiln::detail::cpu {

/// c = a b, where `c` is contiguous.
template <class T>
struct MatrixJob {
  Matrix<T> a;
  Matrix<T> b;
  T* c;
  Index threads = Cpu::threads();
  /// The array of `b`, if that is likely to be used again, and so to be worth keeping in packed form.
  const Array* weight = nullptr;
  const Finish* finish = nullptr;
  Arithmetic arithmetic = Arithmetic::f32;
};

/// Chooses a method by the sizes and strides.
template <class T>
void multiply(const MatrixJob<T>& job);

}  // namespace kiln::detail::cpu
