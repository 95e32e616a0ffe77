#pragma once

#include <cmath>
#include "kiln/base/open_sizes.hpp"

#include "kiln/nn/activation.hpp"
#include "kiln/nn/linear.hpp"
#include "kiln/ops/fused.hpp"
#include "kiln/ops/recurrence.hpp"

namespace kiln {
namespace nn {

/// The activation of a plain `RNN`.
enum class Nonlinearity : std::uint8_t { tanh, relu };
constexpr auto names_of(Nonlinearity) { return names("tanh", "relu"); }

/// The options of `LSTM`, `GRU` and `RNN`, under PyTorch's names.
struct RecurrentOptions {
  static constexpr std::string_view type_name = "RecurrentOptions";
  std::int64_t input_size = 0;   ///< The width of the input.
  std::int64_t hidden_size = 0;  ///< The width of the state.
  std::int64_t num_layers = 1;   ///< How many layers are stacked.
  bool bias = true;              ///< Whether the layers have biases.
  bool batch_first = false;      ///< Whether sequences are [N, T, ...]. Otherwise they are [T, N, ...].
  double dropout = 0;            ///< Applied between the layers, in training.
  bool bidirectional = false;    ///< Whether each layer also reads the sequence backward.
  Nonlinearity nonlinearity = Nonlinearity::tanh;  ///< Only for `RNN`.

  /// 2 if `bidirectional`, else 1.
  std::int64_t directions() const { return bidirectional ? 2 : 1; }
};

/// An LSTM's state. Each part is [num_layers * directions, N, hidden_size].
template <class B>
struct LSTMState {
  Tensor<B, 3> h;  ///< The hidden state.
  Tensor<B, 3> c;  ///< The cell state.
};

/// What a recurrent layer returns: `auto [output, state] = lstm.forward(x)`.
template <class B, class State>
struct RecurrentResult {
  Tensor<B, 3> output;  ///< The last layer's h at each step, with the directions side by side.
  State state;          ///< After the last valid step; for the backward direction, after the first.
};

}  // namespace nn

namespace detail {

/// The parameters of one layer in one direction.
template <class B>
struct RecurrentWeights {
  nn::Parameter<B, 2> weight_ih;
  nn::Parameter<B, 2> weight_hh;
  std::optional<nn::Parameter<B, 1>> bias_ih = {};
  std::optional<nn::Parameter<B, 1>> bias_hh = {};
};

template <class B, CellKind Kind>
struct RecurrentFields {
  static constexpr bool is_lstm = Kind == CellKind::lstm;
  static constexpr std::string_view layer_name = is_lstm ? "LSTM" : Kind == CellKind::gru ? "GRU" : "RNN";
  using State = std::conditional_t<is_lstm, nn::LSTMState<B>, Tensor<B, 3>>;

  nn::RecurrentOptions options;
  std::vector<RecurrentWeights<B>> weights = first_weights();
  nn::Dropout<B> dropout{{options.dropout}};

  /// PyTorch puts the layer's number after the name, as in "weight_ih_l1_reverse".
  void visit(const auto& field) {
    for (std::int64_t i = 0; i < std::ssize(weights); ++i) {
      const std::string suffix =
          text("_l{}{}", i / options.directions(), i % options.directions() == 1 ? "_reverse" : "");
      for_each_field(weights[i],
                     [&](std::string_view name, auto& weight) { field(std::string(name) + suffix, weight); });
    }
    field("dropout", dropout);
  }

  nn::RecurrentResult<B, State> forward(Tensor<B, 3> x, const std::optional<State>& initial = {},
                                        const std::optional<Tensor<B, 1, Int>>& lengths = {}) const {
    return run_layers(std::move(x), initial, lengths, std::nullopt);
  }

  nn::RecurrentResult<B, State> forward_tokens(const nn::Embedding<B>& table, const Tensor<B, 2, Int>& ids,
                                               const std::optional<State>& initial = {},
                                               const std::optional<Tensor<B, 1, Int>>& lengths = {}) const {
    // The lookup of gates, and its gradient, cost something too, so the product must at least be halved.
    constexpr std::int64_t least_repeats = 2;
    // A recorded graph keeps the plain form, which ONNX has an operator for.
    const bool is_recorded = OpenSizes::Scope::innermost() != nullptr;
    // A padding row gives the table no gradient, but does give one to the layer's weight.
    const bool can_multiply_table = !is_recorded && !table.options.padding_idx;
    std::optional<Lookup> lookup;
    if (can_multiply_table && ids.numel() >= least_repeats * table.options.num_embeddings)
      lookup = {table.weight.get(), options.batch_first ? transpose(ids, 0, 1) : ids};
    return run_layers(table.forward(ids), initial, lengths, lookup);
  }

 private:
  /// Where the first layer's inputs come from, if it is less work to multiply the table than them.
  struct Lookup {
    Tensor<B, 2> table;
    Tensor<B, 2, Int> ids;
  };

  nn::RecurrentResult<B, State> run_layers(Tensor<B, 3> x, const std::optional<State>& initial,
                                           const std::optional<Tensor<B, 1, Int>>& lengths,
                                           const std::optional<Lookup>& lookup) const {
    return in_layer(*this, [&]() -> nn::RecurrentResult<B, State> {
      if (options.batch_first) x = transpose(std::move(x), 0, 1);
      const Tensor<B, 3> first = joined_state(initial, x);
      auto [output, last] = output_and_last_state(std::move(x), first, lengths, lookup);
      return {options.batch_first ? transpose(std::move(output), 0, 1) : std::move(output), parted_state(last)};
    });
  }

  std::array<Tensor<B, 3>, 2> output_and_last_state(Tensor<B, 3> x, const Tensor<B, 3>& first,
                                                    const std::optional<Tensor<B, 1, Int>>& lengths,
                                                    const std::optional<Lookup>& lookup) const {
    if constexpr (is_lstm && RunsFusedKernels<B>) {
      if (!lengths && takes_fused_kernels<B>(x.primitive())) return run_fused(x, first);
    }
    const auto is_valid = lengths ? std::optional(valid_steps(*lengths, x)) : std::nullopt;
    std::vector<Tensor<B, 2>> last;
    x = run_layer(0, x, lookup, first, is_valid, last);
    for (std::int64_t layer = 1; layer < options.num_layers; ++layer)
      x = run_layer(layer, dropout.forward(std::move(x)), std::nullopt, first, is_valid, last);
    if (is_valid) x = where(unsqueeze(*is_valid, 2), x, 0);
    return {std::move(x), stack(last)};
  }

  std::array<Tensor<B, 3>, 2> run_fused(const Tensor<B, 3>& x, const Tensor<B, 3>& first) const {
    LstmWeights<B> all;
    for (const RecurrentWeights<B>& own : weights) {
      all.insert(all.end(), {own.weight_ih.get().primitive(), own.weight_hh.get().primitive()});
      all.push_back(own.bias_ih ? std::optional(own.bias_ih->get().primitive()) : std::nullopt);
      all.push_back(own.bias_hh ? std::optional(own.bias_hh->get().primitive()) : std::nullopt);
    }
    std::function<Value<B>(Value<B>)> between;
    if (dropout.mode.training && dropout.options.p != 0)
      between = [&](Value<B> y) -> Value<B> { return dropout.forward(Tensor<B, 3>(std::move(y))).primitive(); };
    const auto [output, last] = fused_lstm<B>(x.primitive(), first.primitive(), all, options.directions(), between);
    return {Tensor<B, 3>(output), Tensor<B, 3>(last)};
  }

  std::vector<RecurrentWeights<B>> first_weights() const {
    require(Kind == CellKind::rnn_tanh || options.nonlinearity == nn::Nonlinearity::tanh,
            "{}: it takes no nonlinearity", layer_name);
    const std::int64_t width = layer_size(layer_name, "hidden_size", options.hidden_size);
    const std::int64_t gates = gates_of(Kind) * width;
    const double bound = 1 / std::sqrt(static_cast<double>(width));
    std::vector<RecurrentWeights<B>> all;
    for (std::int64_t i = 0; i < layer_size(layer_name, "num_layers", options.num_layers) * options.directions(); ++i) {
      const std::int64_t inputs = i < options.directions() ? layer_size(layer_name, "input_size", options.input_size)
                                                           : width * options.directions();
      all.push_back({Tensor<B, 2>::uniform({gates, inputs}, -bound, bound),
                     Tensor<B, 2>::uniform({gates, width}, -bound, bound)});
      if (!options.bias) continue;
      all.back().bias_ih = Tensor<B, 1>::uniform({gates}, -bound, bound);
      all.back().bias_hh = Tensor<B, 1>::uniform({gates}, -bound, bound);
    }
    return all;
  }

  /// As the op takes it, with an LSTM's h and c side by side.
  Tensor<B, 3> joined_state(const std::optional<State>& given, const Tensor<B, 3>& x) const {
    const TensorMeta part = x.meta().with({std::ssize(weights), x.size(1), options.hidden_size});
    if (!given) return Tensor<B, 3>::zeros(part.shape.with(2, state_parts_of(Kind) * options.hidden_size), x.options());
    const auto checked = [&](const Tensor<B, 3>& state) {
      require(state.meta() == part, "the initial state is {}, but must be {}", state.meta(), part);
      return state;
    };
    if constexpr (is_lstm)
      return concat({checked(given->h), checked(given->c)}, 2);
    else
      return checked(*given);
  }

  State parted_state(const Tensor<B, 3>& joined) const {
    if constexpr (is_lstm)
      return {slice(joined, 2, 0, options.hidden_size), slice(joined, 2, options.hidden_size)};
    else
      return joined;
  }

  static Tensor<B, 2, Bool> valid_steps(const Tensor<B, 1, Int>& lengths, const Tensor<B, 3>& x) {
    require(lengths.size(0) == x.size(1), "there are {} lengths for {} sequences", lengths.size(0), x.size(1));
    const IndexRange range{.op = layer_name, .noun = "length", .limit = x.shape().example()[0] + 1};
    const Tensor<B, 1, Int> checked(check_indices<B>(range, lengths.to(DType::i64).to(x.device()).primitive()));
    // Looking the lengths up changes nothing, but a captured graph checks the indices of a lookup when it runs.
    const auto steps = arange<B>(0, x.size(0) + 1, 1, {.device = x.device()});
    return unsqueeze(slice(steps, 0, 0, -1), 1) < index_select(steps, 0, checked);
  }

  /// Appends the last state of each direction to `last`.
  Tensor<B, 3> run_layer(std::int64_t layer, const Tensor<B, 3>& x, const std::optional<Lookup>& lookup,
                         const Tensor<B, 3>& first, const std::optional<Tensor<B, 2, Bool>>& is_valid,
                         std::vector<Tensor<B, 2>>& last) const {
    std::vector<Tensor<B, 3>> outputs;
    for (std::int64_t direction = 0; direction < options.directions(); ++direction) {
      const std::int64_t index = layer * options.directions() + direction;
      const RecurrentWeights<B>& own = weights[index];
      const op::Recurrence op{options.nonlinearity == nn::Nonlinearity::relu ? CellKind::rnn_relu : Kind,
                              direction == 1};
      const Tensor<B, 1> bias =
          own.bias_hh ? own.bias_hh->get() : Tensor<B, 1>::zeros({own.weight_hh.size(0)}, x.options());
      Tensor<B, 3> gates = lookup ? embedding(lookup->ids, linear(lookup->table, own.weight_ih, own.bias_ih))
                                  : linear(x, own.weight_ih, own.bias_ih);
      const Tensor<B, 3> states(std::get<0>(
          call_untyped<B>(op, std::move(gates), select(first, 0, index), own.weight_hh.get(), bias, is_valid)));
      outputs.push_back(is_lstm ? slice(states, 2, 0, options.hidden_size) : states);
      last.push_back(select(states, 0, op.reverse ? 0 : -1));
    }
    return outputs.size() == 1 ? outputs[0] : concat(std::move(outputs), 2);
  }
};

}  // namespace detail

namespace nn {

/// `torch.nn.LSTM`, made from `RecurrentOptions`, with PyTorch's parameters. `forward(x, initial, lengths)` maps
/// [T, N, input_size] to an output [T, N, directions * hidden_size] and an `LSTMState`. `initial` defaults to zeros.
/// `lengths` [N] does what `pack_padded_sequence` does: later steps are not read, and their outputs are zeros.
/// `forward_tokens(embedding, ids, initial, lengths)` is `forward` of the embedded `ids`. Where they are many more than
/// the vocabulary has, it multiplies the table in their place, unless the backend has a kernel for the whole layer.
template <class B>
using LSTM = detail::Constructed<detail::RecurrentFields<B, CellKind::lstm>>;

/// `torch.nn.GRU`: as `LSTM`, with a state [num_layers * directions, N, hidden_size].
template <class B>
using GRU = detail::Constructed<detail::RecurrentFields<B, CellKind::gru>>;

/// `torch.nn.RNN`: as `GRU`, with the options' `nonlinearity`.
template <class B>
using RNN = detail::Constructed<detail::RecurrentFields<B, CellKind::rnn_tanh>>;

}  // namespace nn
}  // namespace kiln
