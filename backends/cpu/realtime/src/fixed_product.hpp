#pragma once

#include "product.hpp"
#include "steps.hpp"

namespace kiln::detail::realtime {

/// The offsets of `count` axes of `x`, from `first` on.
cpu::OffsetGrid grid_of(const Array& x, std::size_t first, std::size_t count);

/// A `cpu::Product` whose tables of offsets are made once. If its right matrix is constant, that is packed once too.
template <class T>
class FixedProduct {
 public:
  /// A right matrix that is not constant must have one axis of depth and contiguous rows, and is read in place. `bias`
  /// is for f32, and may be null.
  FixedProduct(const cpu::Product<T>& product, bool is_constant, const float* bias = nullptr);

  void operator()() const { (*this)(a_, c_); }
  /// With other matrices of the same layout.
  void operator()(const T* a, T* c) const;

 private:
  const T* a_;
  const T* b_;
  T* c_;
  std::vector<Index> a_rows_;
  std::vector<Index> a_depth_;
  std::vector<Index> c_rows_;
  Index columns_;
  Index b_stride_;
  /// From one panel of the right matrix to the next.
  Index panel_step_;
  std::shared_ptr<const cpu::Buffer<T>> packed_;
  /// Ones, and then the bias. Empty without one.
  std::vector<float> scale_and_shift_;
};

}  // namespace kiln::detail::realtime
