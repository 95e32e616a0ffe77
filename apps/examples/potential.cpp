// Learns the energy of a molecule from energies and forces, and then simulates it. The forces are the gradient of the
// energy, so the simulation conserves that, and training on them takes second derivatives.

#include "backend.hpp"
#include "timed_steps.hpp"

using namespace kiln;
using namespace kiln::indexing;

namespace {

constexpr int atoms = 6;

/// Of all pairs of `positions` [N, atoms, 3]. An atom has the distance 1 from itself, since 0 has no gradient.
template <class B>
Tensor<B, 3> distances(const Tensor<B, 3>& positions) {
  const auto offsets = positions.index(Slice(), None) - positions.index(Slice(), Slice(), None);
  return sqrt(sum(square(offsets), -1) + eye<B>(atoms));
}

/// What the network is to learn: a Morse bond between each two atoms.
struct Morse {
  auto operator()(const auto& positions) const { return 0.5 * sum(square(1 - exp(1 - distances(positions))), {1, 2}); }
};

template <Backend B>
struct Potential {
  nn::Buffer<B, 1> centres = linspace<B>(0.4, 2, 16);
  nn::Linear<B> pair{{16, 32}};
  nn::Linear<B> atom{{32, 32}};
  nn::Linear<B> energy{{32, 1}};

  Tensor<B, 1> forward(const Tensor<B, 3>& positions) const {
    const auto basis = exp(-10 * square(unsqueeze(distances(positions), -1) - centres.get()));
    const auto surroundings = mean(silu(pair.forward(basis)), 2);
    return sum(energy.forward(silu(atom.forward(surroundings))), {1, 2});
  }
};

/// The energies, and their gradients, which are minus the forces.
template <class B>
auto predict(const Potential<B>& model, const Tensor<B, 3>& positions) {
  const auto energies = [](const auto& x, const auto& net) { return net.forward(x); };
  return vjp(energies, positions, Tensor<B, 1>::ones({positions.size(0)}), model);
}

Tensor<Training, 3> shaken_octahedra(int count) {
  return 0.65 * concat({eye<Training>(3), -eye<Training>(3)}) + 0.1 * Tensor<Training, 3>::randn({count, atoms, 3});
}

/// By velocity Verlet, with masses of 1. Returns how far the total energy strays, as a share of the kinetic energy.
double simulate(const Potential<Base>& model, Tensor<Base, 3> positions) {
  constexpr double dt = 0.02;
  auto velocities = zeros_like(positions);
  auto now = predict(model, positions);
  const double first_energy = now.output.item();
  double drift = 0;
  double most_kinetic = 0;
  for (int step = 0; step < 300; ++step) {
    velocities -= dt / 2 * now.derivative;
    positions += dt * velocities;
    now = predict(model, positions);
    velocities -= dt / 2 * now.derivative;
    const double kinetic = sum(square(velocities)).item() / 2;
    drift = std::max(drift, std::abs(now.output.item() + kinetic - first_energy));
    most_kinetic = std::max(most_kinetic, kinetic);
  }
  return drift / most_kinetic;
}

}  // namespace

int main() {
  return run_example([] {
    const auto positions = shaken_octahedra(32);
    const auto truth = vjp(Morse(), positions, Tensor<Training, 1>::ones({32}));
    Potential<Training> model;
    optim::Adam<Training> adam{{.lr = 0.01}};
    take_steps(600, [&] {
      const auto [energies, gradients] = predict(model, positions);
      const auto loss = mse_loss(energies, truth.output) + 10 * mse_loss(gradients, truth.derivative);
      adam.step(model, loss.backward());
      return loss.item();
    });

    const auto unseen = shaken_octahedra(100).inner();
    const auto wanted = vjp(Morse(), unseen, Tensor<Base, 1>::ones({100})).derivative;
    const double error = (norm(predict(inner(model), unseen).derivative - wanted) / norm(wanted)).item();
    const double drift = simulate(inner(model), unseen[Slice(0, 1)]);
    fmt::println("the forces are off by {:.1f}%, and the energy drifts by {:.2f}%", 100 * error, 100 * drift);
    return error < 0.1 && drift < 0.01;
  });
}
