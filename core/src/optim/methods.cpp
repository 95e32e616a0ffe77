#include "kiln/optim/methods.hpp"

#include <cmath>

namespace kiln::optim {
namespace {

using Settings = std::initializer_list<std::pair<std::string_view, double>>;

void require_not_negative(std::string_view method, Settings settings) {
  for (const auto& [name, value] : settings) {
    detail::require(value >= 0 && std::isfinite(value), "{}: {} is {}, but must be finite and at least 0", method, name,
                    value);
  }
}

void require_fractions(std::string_view method, Settings settings) {
  for (const auto& [name, value] : settings) {
    detail::require(value >= 0 && value < 1, "{}: {} is {}, but must be at least 0 and below 1", method, name, value);
  }
}

}  // namespace

void SGDOptions::check() const {
  require_not_negative("SGD",
                       {{"lr", lr}, {"momentum", momentum}, {"dampening", dampening}, {"weight_decay", weight_decay}});
  detail::require(!nesterov || (momentum > 0 && dampening == 0), "SGD: nesterov needs a momentum and no dampening");
}

template <bool Decoupled>
void BasicAdamOptions<Decoupled>::check() const {
  const std::string_view method = Decoupled ? "AdamW" : "Adam";
  require_not_negative(method, {{"lr", lr}, {"eps", eps}, {"weight_decay", weight_decay}});
  require_fractions(method, {{"beta1", beta1}, {"beta2", beta2}});
}

template struct BasicAdamOptions<false>;
template struct BasicAdamOptions<true>;

void RMSpropOptions::check() const {
  require_not_negative("RMSprop", {{"lr", lr}, {"eps", eps}, {"weight_decay", weight_decay}, {"momentum", momentum}});
  require_fractions("RMSprop", {{"alpha", alpha}});
}

}  // namespace kiln::optim
