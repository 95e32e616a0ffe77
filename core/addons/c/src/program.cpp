#include <algorithm>

#include "kiln/pt2.hpp"
#include "network.hpp"

namespace kiln::detail::c {
namespace {

class ProgramNetwork final : public NetworkOf<kiln::pt2::Model<Dynamic>> {
 public:
  using Module = kiln::pt2::Model<Dynamic>;

  explicit ProgramNetwork(Module loaded) : NetworkOf(std::move(loaded)) {
    const kiln::pt2::Program& program = module().program.value;
    inputs = program.inputs();
    outputs = program.outputs();
    const std::vector<std::string> results = program.interpretable({.training = false}).outputs;
    for (const graph::Port& input : inputs) {
      const bool is_written = std::ranges::count(results, input.name) > 0;
      if (is_written) outputs.push_back(input);
    }
    for (const std::string& buffer : program.changed_buffers()) has_state = has_state || program.changes(buffer, false);
    ending = program.ending();
    format = "pt2";
  }

  void save_weights(const std::string& path) const override { kiln::save(module(), path); }
  void write(const std::string& path) const override {
    module().program.value.write(path, nn::state_dict(module()), module().program.value.metadata());
  }

 private:
  Values forward_of(const Module& model, Values given) const override { return model.run(std::move(given)); }
};

}  // namespace

std::unique_ptr<Network> open_program(const std::string& path) {
  return std::make_unique<ProgramNetwork>(ProgramNetwork::Module::load(path));
}

std::unique_ptr<Network> open_program(std::span<const std::byte> bytes) {
  return std::make_unique<ProgramNetwork>(ProgramNetwork::Module::load(bytes));
}

}  // namespace kiln::detail::c
