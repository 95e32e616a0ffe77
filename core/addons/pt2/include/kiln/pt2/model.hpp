#pragma once

#include "kiln/nn/by_rank.hpp"
#include "kiln/nn/convert.hpp"
#include "kiln/pt2/program.hpp"

namespace kiln {

namespace detail::pt2 {

template <class B>
struct Buffers {
  ByRank<BufferFamily<B, Float>> floats = {};
  ByRank<BufferFamily<B, Int>> integers = {};
  ByRank<BufferFamily<B, Bool>> masks = {};

  void add(const std::string& name, const TensorData& data) {
    if (is_float(data.dtype()))
      floats.add(name, data, false);
    else if (is_integer(data.dtype()))
      integers.add(name, data, false);
    else
      masks.add(name, data, false);
  }

  static constexpr bool visit_only_names = true;
  void visit(const auto& field) {
    floats.visit(field);
    integers.visit(field);
    masks.visit(field);
  }
};

template <class B>
SharedNormResult<AnyHandle> shared_batch_norm(const AnyHandles& operands, double eps) {
  const ActiveRunner below_the_program;
  const auto whole = SharedBatchNorm<B>::run(*SharedBatch::active(), unwrapped<B>(operands[0]),
                                             unwrapped<B>(operands[1]), unwrapped<B>(operands[2]), eps);
  return {wrapped<B>(whole.output), wrapped<B>(whole.mean), wrapped<B>(whole.inverse_std), whole.count};
}

/// What a model gives its program for one call.
template <class B>
struct ModelCall {
  Switches switches;
  Named<Primitive<B>> weights = {};
  /// The buffers that change are among these, so that a plan outlasts the call.
  graph::Values<B> inputs;
};

}  // namespace detail::pt2

namespace pt2 {

/// A program from `torch.export` as a module, with PyTorch's names for its parameters and buffers. It works with
/// `save`, `nn::freeze`, `nn::quantize`, `compile`, `outer`, the optimizers and `Trainer`.
template <Backend B>
struct Model {
  nn::Ignore<Program> program;  ///< Its nodes, inputs and outputs: `model.program.value.inputs()`.
  detail::ByRank<detail::ParameterFamily<B>> parameters = {};  ///< Reach them with `nn::walk`.
  mutable detail::pt2::Buffers<B> buffers = {};                ///< Reach them with `nn::walk`. `run` may change them.
  /// At first it runs as it was exported. In evaluation mode, it draws no dropout and its batch norms use their running
  /// statistics.
  nn::Mode<B> mode = {true};
  /// What `run` keeps from call to call.
  nn::Ignore<detail::ModelPlans> plans = {};

  ///@{
  /// Opens a file, or its bytes. `own` are operators of your own. Those that neither you nor the backend have are
  /// refused, all by name.
  static Model load(const std::string& path, const Operators& own = {}) {
    const File file = File::open(path, own);
    return detail::in_context(path, [&] { return from(file); });
  }
  static Model load(std::span<const std::byte> bytes, const Operators& own = {}) {
    return from(File::open(bytes, own));
  }
  ///@}

  /// The model in an open file.
  static Model from(const File& file) {
    if constexpr (detail::CallsAten<B>)
      file.program.require_operators(B::has_aten);
    else
      file.program.require_operators(nullptr);
    Model model{{file.program}};
    for (const auto& [name, data] : file.parameters) {
      const bool is_of_a_conv = file.program.usages().at(name) == nn::Usage::conv_weight;
      model.parameters.add(name, data, file.program.is_frozen(name),
                           is_of_a_conv ? nn::Usage::conv_weight : nn::Usage::general);
    }
    for (const auto& [name, data] : file.buffers) model.buffers.add(name, data);
    return model;
  }

  /// Maps named inputs to named outputs. `x.primitive()` goes in, and `Tensor<B, Rank>(outputs.at(name))` comes out. An
  /// input that the program writes to comes out under its own name. Where no gradient is needed, `Cpu` and `LibTorch`
  /// run it by a plan for the inputs' shapes, as after `compile`.
  graph::Values<B> run(graph::Values<B> inputs) const {
    detail::pt2::ModelCall<B> call = call_with(std::move(inputs));
    graph::Values<B> outputs = detail::run_model<B>(plans.value, program.value.interpretable(call.switches),
                                                    std::move(call.weights), std::move(call.inputs));
    if (call.switches.changing.empty()) return outputs;
    nn::walk(buffers, [&](const std::string& name, nn::AnyBuffer auto& buffer) {
      auto fresh = outputs.extract(detail::pt2::key_of_stored(name));
      if (fresh && !detail::DrawTape::is_replaying()) buffer.set(decltype(buffer.get())(std::move(fresh.mapped())));
    });
    return outputs;
  }

  /// The first output, which has `Rank` axes, for the inputs in their order.
  template <std::size_t Rank = 2, AnyTensor... Input>
  Tensor<B, Rank> forward(const Input&... inputs) const {
    const std::vector<Port>& ports = program.value.inputs();
    detail::require(ports.size() == sizeof...(Input), "forward: the program has {} inputs, but {} are given",
                    ports.size(), sizeof...(Input));
    [[maybe_unused]] auto port = ports.begin();
    return Tensor<B, Rank>(run({{(port++)->name, inputs.primitive()}...}).at(program.value.outputs().at(0).name));
  }

  /// The ops that `run` replays for inputs like these, as `Compiled::plan` gives them. It needs `Cpu` or `LibTorch`.
  graph::Graph plan(const graph::Values<B>& inputs) const {
    detail::pt2::ModelCall<B> call = call_with(inputs);
    return detail::plan_of_model<B>(plans.value, program.value.interpretable(call.switches), std::move(call.weights),
                                    std::move(call.inputs));
  }

  /// Writes the program again, with what is now in its `state_dict`.
  void write(const std::string& path) const { program.value.write(path, nn::state_dict(*this)); }

  /// \cond
  static constexpr bool visit_only_names = true;
  void visit(const auto& field) {
    parameters.visit(field);
    buffers.visit(field);
    field("mode", mode);
  }
  const detail::StoredNames& stored_names() const { return program.value.stored_names(); }
  detail::NamedUsages quantizable_weights() const {
    detail::NamedUsages matrices = program.value.usages();
    std::erase_if(matrices, [](const auto& named) { return !is_quantized(named.second); });
    return matrices;
  }
  /// \endcond

 private:
  detail::pt2::ModelCall<B> call_with(graph::Values<B> inputs) const {
    detail::pt2::ModelCall<B> call{.switches = {mode.training, {}, detail::records_a_graph<B>()},
                                   .inputs = std::move(inputs)};
    nn::walk(*this, [&](const std::string& name, const nn::Stored auto& field) {
      if (program.value.changes(name, mode.training && !field.is_frozen())) {
        call.switches.changing.insert(name);
        call.inputs.emplace(detail::pt2::key_of_stored(name), field.get().primitive());
      } else {
        call.weights.emplace_back(detail::pt2::key_of_stored(name), field.get().primitive());
      }
    });
    if constexpr (requires { detail::SharedBatchNorm<B>::run; }) {
      if (mode.training && detail::SharedBatch::active() != nullptr)
        call.switches.shared_batch_norm = detail::pt2::shared_batch_norm<B>;
    }
    return call;
  }
};

}  // namespace pt2
}  // namespace kiln
