// Proximal policy optimization learns to balance a pole on a cart. Sixteen carts run side by side, as the rows of a
// tensor.

#include "backend.hpp"

using namespace kiln;
using namespace kiln::indexing;
using distributions::Categorical;
using distributions::from_logits;

namespace {

using States = Tensor<Base, 2>;  // rows of the cart's place and speed, and the pole's angle and its speed
constexpr int carts = 16;
constexpr int horizon = 128;

States fresh_states() { return States::uniform({carts, 4}, -0.05, 0.05); }

/// One step of 20 ms, by the equations of Barto, Sutton and Anderson (1983). Action 1 pushes right.
States pushed(const States& states, const Tensor<Base, 1, Int>& actions) {
  const auto angle = states.index(Slice(), 2);
  const auto spin = states.index(Slice(), 3);
  const auto push = (cast<Float>(actions) * 20 - 10 + 0.05 * square(spin) * sin(angle)) / 1.1;
  const auto turn = (9.8 * sin(angle) - cos(angle) * push) / (2.0 / 3 - square(cos(angle)) / 22);
  return states + 0.02 * stack({states.index(Slice(), 1), push - turn * cos(angle) / 22, spin, turn}, 1);
}

Tensor<Base, 1, Bool> has_fallen(const States& states) {
  return (abs(states.index(Slice(), 0)) > 2.4) | (abs(states.index(Slice(), 2)) > 0.21);
}

template <Backend B>
struct Agent {
  nn::Sequential<nn::Linear<B>, nn::Tanh, nn::Linear<B>> actor{{{4, 64}}, {}, {{64, 2}}};
  nn::Sequential<nn::Linear<B>, nn::Tanh, nn::Linear<B>> critic{{{4, 64}}, {}, {{64, 1}}};

  auto policy(const AnyTensor auto& states) const { return Categorical(from_logits, actor.forward(states)); }
  auto value(const AnyTensor auto& states) const { return squeeze(critic.forward(states), -1); }
};

/// What happened to each cart at each time.
struct Rollout {
  Tensor<Base, 3> states = Tensor<Base, 3>::zeros({horizon, carts, 4});
  Tensor<Base, 2, Int> actions = Tensor<Base, 2, Int>::zeros({horizon, carts});
  Tensor<Base, 2> falls = Tensor<Base, 2>::zeros({horizon, carts});
};

Rollout play(const Agent<Base>& agent, States& states) {
  Rollout rollout;
  for (int t = 0; t < horizon; ++t) {
    rollout.states.at(t) = states;
    rollout.actions.at(t) = agent.policy(states).sample();
    states = pushed(states, rollout.actions[t]);
    rollout.falls.at(t) = cast<Float>(has_fallen(states));
    states = where(unsqueeze(has_fallen(states), 1), fresh_states(), states);
  }
  return rollout;
}

/// Generalized advantage estimation, with a reward of -1 for a fall. `values` has one more row than `falls`.
Tensor<Base, 2> advantages_of(const Tensor<Base, 2>& values, const Tensor<Base, 2>& falls) {
  const auto discounts = 0.99 * (1 - falls);
  auto advantages = discounts * values[Slice(1)] - falls - values[Slice(None, -1)];
  for (int t = horizon - 2; t >= 0; --t) advantages.at(t) += 0.95 * discounts[t] * advantages[t + 1];
  return advantages;
}

void learn(Agent<Training>& agent, optim::Adam<Training>& adam, const Rollout& rollout, const States& last) {
  const Agent<Base> old = inner(agent);
  const auto values = old.value(concat({rollout.states, last[None]}));
  const auto advantages = advantages_of(values, rollout.falls);
  const auto states = Tensor<Training, 3>::from_inner(rollout.states);
  const auto actions = Tensor<Training, 2, Int>::from_inner(rollout.actions);
  const auto returns = Tensor<Training, 2>::from_inner(advantages + values[Slice(None, -1)]);
  const auto gains = Tensor<Training, 2>::from_inner((advantages - mean(advantages)) / (stddev(advantages) + 1e-8));
  const auto old_log_probs = agent.policy(states).log_prob(actions).detach();
  for (int epoch = 0; epoch < 20; ++epoch) {
    const auto policy = agent.policy(states);
    const auto ratios = exp(policy.log_prob(actions) - old_log_probs);
    const auto gain = mean(minimum(ratios * gains, clamp(ratios, 0.8, 1.2) * gains)) + 0.01 * mean(policy.entropy());
    adam.step(agent, (mse_loss(agent.value(states), returns) - gain).backward());
  }
}

}  // namespace

int main() {
  return run_example([] {
    Agent<Training> agent;
    optim::Adam<Training> adam{{.lr = 0.003}};
    States states = fresh_states();
    double recent_falls = 0;
    for (int round = 0; round < 40; ++round) {
      const Rollout rollout = play(inner(agent), states);
      learn(agent, adam, rollout, states);
      if (round % 5 == 0) fmt::println("round {}: {} falls", round, sum(rollout.falls).item());
      if (round >= 30) recent_falls += sum(rollout.falls).item();
    }
    // A random policy falls every 22 steps.
    fmt::println("{} falls in the last {} steps", recent_falls, 10 * horizon * carts);
    return recent_falls < 10.0 * horizon * carts / 200;
  });
}
