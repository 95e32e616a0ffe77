#pragma once

#include "aten.hpp"

/// On a GPU, `Autocast` leaves a product's result in 16 bits, as a narrow handle whose dtype is still f32. `kernel`
/// widens such an operand. The ops that `torch.autocast` runs in 16 bits too use these functions instead.
namespace kiln::detail::libtorch {

inline bool is_narrow(const Handle& x) { return Access::width(x) != Width::full; }

/// `x` in the 16 bits of `model`, if that is narrow.
inline Handle held_like(const Handle& model, Handle x) {
  if (!is_narrow(model)) return x;
  return LibTorch::run(op::Cast{LibTorch::meta(as_held(model)).dtype}, std::move(x));
}

/// `kernel`, but a narrow `first` operand stays in 16 bits, and so do the results that have them.
template <class Work, class... Rest>
auto kernel_as_held(std::string_view op, const Work& work, Handle& first, Rest&... rest) {
  if (!is_narrow(first)) return kernel(op, work, first, rest...);
  first = as_held(std::move(first));
  return map_operand(widened_lazily, kernel(op, work, first, rest...));
}

}  // namespace kiln::detail::libtorch
