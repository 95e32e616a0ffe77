#pragma once

#include "kiln/nn/walk.hpp"
#include "kiln/tensor/math.hpp"

namespace kiln::nn {

/// Calls `visitor(name, in_first, in_second)` on each pair of parameters or buffers of two models of one type, skipping
/// pairs that it cannot be called with. It is like `zip(a.parameters(), b.parameters())`, but first throws unless the
/// names and shapes agree.
template <class First, class Second, class Visitor>
  requires std::same_as<std::remove_const_t<First>, std::remove_const_t<Second>>
void walk_together(First& first, Second& second, Visitor visitor) {
  std::map<std::string, std::pair<Shape, const void*>> others;
  walk(second,
       [&](const std::string& name, const Stored auto& field) { others[name] = {field.get().shape(), &field}; });
  std::size_t matched = 0;
  walk(first, [&](const std::string& name, const Stored auto& field) {
    const auto found = others.find(name);
    detail::require(found != others.end() && found->second.first == field.get().shape(),
                    "walk_together: the second model has no tensor '{}' of shape {}", name, field.get().shape());
    ++matched;
  });
  detail::require(matched == others.size(), "walk_together: the first model has {} tensors, but the second has {}",
                  matched, others.size());
  walk(first, [&]<Stored Field>(const std::string& name, Field& field) {
    using Other = std::conditional_t<std::is_const_v<Second>, const Field, std::remove_const_t<Field>>;
    if constexpr (std::is_invocable_v<Visitor&, const std::string&, Field&, Other&>)
      visitor(name, field, *static_cast<Other*>(const_cast<void*>(others.at(name).second)));
  });
}

/// Polyak averaging, the soft update of a target network: sets each float tensor of `target` to `lerp(target, source,
/// weight)`, and copies the other tensors. A weight of 1 copies everything.
template <class Model>
void lerp_toward(Model& target, const Model& source, double weight) {
  walk_together(target, source, [&](const std::string&, auto& own, const auto& other) {
    const auto theirs = detail::without_history(other.get());
    if constexpr (FloatTensor<std::remove_const_t<decltype(theirs)>>) {
      const auto ours = detail::without_history(own.get());
      // Equal elements are kept, since `lerp` would turn the infinities of a mask into NaN.
      own.set((weight == 1 ? theirs : where(ours == theirs, ours, lerp(ours, theirs, weight))).to(ours.dtype()));
    } else {
      own.set(theirs);
    }
  });
}

}  // namespace kiln::nn
