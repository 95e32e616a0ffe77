#include "fixed_product.hpp"

namespace kiln::detail::realtime {

cpu::OffsetGrid grid_of(const Array& x, std::size_t first, std::size_t count) {
  cpu::OffsetGrid grid;
  for (std::size_t axis = first; axis < first + count; ++axis) grid.append(x.shape()[axis], x.strides[axis]);
  return grid;
}

template <class T>
FixedProduct<T>::FixedProduct(const cpu::Product<T>& product, bool is_constant, const float* bias)
    : a_(product.a),
      b_(product.b.data),
      c_(product.c),
      a_rows_(product.a_rows.offsets()),
      a_depth_(product.a_depth.offsets()),
      c_rows_(product.c_rows.offsets()),
      columns_(product.b.columns),
      b_stride_(cpu::panel_width<T>()),
      panel_step_(cpu::panel_width<T>()) {
  if (is_constant) {
    packed_ = std::make_shared<const cpu::Buffer<T>>(product.b.packed_size());
    product.b.pack(packed_->get(), 1);
    b_ = packed_->get();
    panel_step_ *= std::ssize(a_depth_);
  } else {
    const std::vector<Index> rows = product.b.depth.offsets();
    b_stride_ = rows.size() > 1 ? rows[1] - rows[0] : 0;
  }
  if (bias == nullptr) return;
  scale_and_shift_.assign(static_cast<std::size_t>(columns_), 1);
  scale_and_shift_.insert(scale_and_shift_.end(), bias, bias + columns_);
}

template <class T>
void FixedProduct<T>::operator()(const T* a, T* c) const {
  const Index width = cpu::panel_width<T>();
  cpu::Finish finish;
  const T* panel = b_;
  for (Index column = 0; column < columns_; column += width) {
    if (column > 0) panel += panel_step_;
    if (!scale_and_shift_.empty()) finish = {&scale_and_shift_[column], &scale_and_shift_[columns_ + column]};
    cpu::multiply_panel(cpu::PanelProduct<T>{.rows = std::ssize(a_rows_),
                                             .columns = std::min(width, columns_ - column),
                                             .depth = std::ssize(a_depth_),
                                             .a = a,
                                             .a_rows = a_rows_.data(),
                                             .a_depth = a_depth_.data(),
                                             .b = panel,
                                             .b_stride = b_stride_,
                                             .c = c + column,
                                             .c_rows = c_rows_.data(),
                                             .accumulates = false,
                                             .finish = scale_and_shift_.empty() ? nullptr : &finish});
  }
}

template class FixedProduct<float>;
template class FixedProduct<double>;

}  // namespace kiln::detail::realtime
