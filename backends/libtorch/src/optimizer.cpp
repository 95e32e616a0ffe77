#include <ATen/ops/_foreach_add.h>
#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/_foreach_mul.h>
#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/empty_like.h>

#include "narrow.hpp"

namespace kiln {
namespace detail::libtorch {
namespace {

using TensorList = std::vector<at::Tensor>;

/// `writable` for each, with all copies in one call.
void make_writable(TensorList& tensors) {
  std::vector<std::size_t> places;
  TensorList shared;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (is_reusable(tensors[i])) continue;
    places.push_back(i);
    shared.push_back(tensors[i]);
  }
  if (shared.empty()) return;
  TensorList copies = shared.size() == 1 ? TensorList{shared[0].clone()} : at::_foreach_mul(shared, 1);
  for (std::size_t i = 0; i < places.size(); ++i) tensors[places[i]] = std::move(copies[i]);
}

/// With the narrow ones widened in one call, where `kernel` would make a call for each.
Handles widened_together(std::string_view op, Handles all) {
  Handles narrow;
  for (const Handle& x : all) {
    if (is_narrow(x)) narrow.push_back(as_held(x));
  }
  if (narrow.empty()) return all;
  const auto widen = [](const TensorList& from) {
    TensorList to;
    for (const at::Tensor& x : from) to.push_back(at::empty_like(x, at::kFloat));
    at::_foreach_copy_(to, from);
    return to;
  };
  Handles wide = kernel(op, widen, narrow);
  for (std::size_t next = 0; Handle& x : all) {
    if (is_narrow(x)) x = std::move(wide[next++]);
  }
  return all;
}

}  // namespace

// On a CPU, the copy of a parameter should still be in the cache when it is updated.
std::int64_t list_capacity(const Handle& x) { return LibTorch::meta(x).device == Device::cpu() ? 1 << 16 : 1 << 24; }

Handles add_scaled_each(Handles a, double scale, Handles b) {
  if (scale == 0) return a;
  a = widened_together("add_scaled", std::move(a));
  b = widened_together("add_scaled", std::move(b));
  return kernel(
      "add_scaled", [&](const TensorList& x, const TensorList& y) { return at::_foreach_add(x, y, scale); }, a, b);
}

std::array<Handles, 3> adam_step_each(const op::AdamStep& op, Handles parameters, Handles gradients, Handles means,
                                      Handles squares) {
  gradients = widened_together(op.name, std::move(gradients));
  return kernel(
      op.name,
      [&](TensorList p, TensorList g, TensorList m, TensorList v) {
        // The fused kernel ignores strides, so all four tensors need the same ones. A channels-last gradient, as a
        // conv's is, makes the parameter channels-last too.
        for (std::size_t i = 0; i < p.size(); ++i) {
          if (g[i].dim() >= 3 && g[i].strides() == list_of(channels_last_strides(g[i].sizes())))
            p[i] = channels_last(std::move(p[i]));
        }
        make_writable(p);
        for (std::size_t i = 0; i < p.size(); ++i) {
          g[i] = with_strides(std::move(g[i]), p[i].strides());
          m[i] = writable(with_strides(std::move(m[i]), p[i].strides()));
          v[i] = writable(with_strides(std::move(v[i]), p[i].strides()));
        }
        const TensorList steps(p.size(), p[0].new_full({}, op.step, at::kFloat));
        if (op.decoupled)
          at::_fused_adamw_(p, g, m, v, {}, steps, op.lr, op.beta1, op.beta2, op.weight_decay, op.eps, false, false);
        else
          at::_fused_adam_(p, g, m, v, {}, steps, op.lr, op.beta1, op.beta2, op.weight_decay, op.eps, false, false);
        return std::tuple(std::move(p), std::move(m), std::move(v));
      },
      parameters, gradients, means, squares);
}

}  // namespace detail::libtorch

detail::libtorch::Triple LibTorch::run(const op::AdamStep& op, Primitive parameter, Primitive grad, Primitive mean,
                                       Primitive square) {
  const auto alone = [](Primitive& x) {
    detail::libtorch::Handles list;
    list.push_back(std::move(x));
    return list;
  };
  auto [p, m, v] = adam_step_each(op, alone(parameter), alone(grad), alone(mean), alone(square));
  return {std::move(p[0]), std::move(m[0]), std::move(v[0])};
}

}  // namespace kiln
