// Attention and recurrent layers.

#include "operators.hpp"

namespace kiln::detail::pt2 {
namespace {

Array attended(const Call& call, Promoted query, Promoted key, Promoted value, MaybeArray given_mask, double dropout_p,
               bool is_causal, std::optional<double> scale, bool has_groups) {
  const std::size_t rank = std::max({query.rank(), key.rank(), value.rank(), std::size_t{3}});
  const auto batch_of = [&](const Array& x) { return with_rank(x, rank).shape().before(rank - 3); };
  const auto heads_of = [&](const Array& x) { return Shape{with_rank(x, rank).size(-3)}; };
  const Shape batch = broadcast_shapes(batch_of(query), broadcast_shapes(batch_of(key), batch_of(value)));
  const Shape key_heads = broadcast_shapes(heads_of(key), heads_of(value));
  const Shape heads = has_groups ? heads_of(query) : broadcast_shapes(heads_of(query), key_heads);
  const auto with_four_axes = [&](const Array& x, const Shape& own_heads) {
    const Shape last = own_heads + with_rank(x, rank).shape().from(rank - 2);
    return x.expand(batch + last).reshape(Shape{batch.sym_numel()} + last);
  };
  MaybeArray mask = std::move(given_mask);
  if (mask && mask->dtype() != DType::boolean) mask = mask->cast(query.dtype());
  if (mask && rank > 4) mask = with_four_axes(*mask, heads_of(*mask));
  const bool drops = call.trains(dropout_p > 0);
  const op::Attention attention = op::Attention::with_next_seed({drops ? dropout_p : 0, is_causal, scale});
  const Array y = run(attention, with_four_axes(query, heads), with_four_axes(key, key_heads),
                      with_four_axes(value, key_heads), handle_of(mask));
  const Shape shape = batch + y.shape().from(1);
  return y.reshape(query.rank() == 2 && key.rank() == 2 ? shape.from(rank - 2) : shape);
}

/// An LSTM's h and c side by side, as the ops take them.
Array joined_state(const Arrays& parts, CellKind kind) {
  require(std::ssize(parts) == state_parts_of(kind), "the state has {} parts", parts.size());
  return Array::concat(parts, -1);
}

void add_state_parts(const Array& state, CellKind kind, Arrays& results) {
  const SymInt width = state.size(-1) / state_parts_of(kind);
  for (std::int64_t part = 0; part < state_parts_of(kind); ++part)
    results.push_back(state.slice(-1, part * width, (part + 1) * width));
}

/// The outputs of one direction of one layer, and then the parts of its last state.
Arrays recurrence(CellKind kind, const Array& gates, const Arrays& first, const Array& weight, const Array& bias,
                  bool reverses) {
  const Array states =
      run(op::Recurrence{kind, reverses}, gates, joined_state(first, kind), weight, bias, std::optional<AnyHandle>());
  Arrays results{kind == CellKind::lstm ? states.slice(2, 0, weight.size(1)) : states};
  add_state_parts(select(states, 0, reverses ? 0 : -1), kind, results);
  return results;
}

/// The same for an LSTM with `proj_size`, which has no op, and so goes step by step.
Arrays projected_lstm(const Array& gates, const Arrays& first, const Array& weight, const Array& bias,
                      const Array& projection, bool reverses) {
  Array h = first.at(0);
  Array c = first.at(1);
  Arrays outputs;
  for (std::int64_t t = 0; t < gates.size(0); ++t) {
    const Cell<Interpreted> cell{CellKind::lstm, select(gates, 0, reverses ? -1 - t : t),
                                 run(op::Linear{}, h, weight, std::optional<AnyHandle>(bias)),
                                 Array::concat({c, c}, -1)};
    Arrays state;
    add_state_parts(cell.next_state(), CellKind::lstm, state);
    outputs.push_back(h = product(state[0], projection.mT()));
    c = state[1];
  }
  if (reverses) std::ranges::reverse(outputs);
  return {Array::stack(outputs, 0), h, c};
}

/// All layers of an LSTM, through the one kernel that some backends have for them.
Arrays fused_layers(const Array& x, const Arrays& initial, const Arrays& weights, bool has_biases,
                    std::int64_t directions, double dropout_p) {
  LstmWeights<AnyBackend> all;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    all.emplace_back(AnyHandle(weights[i]));
    if (!has_biases && i % 2 == 1) all.insert(all.end(), 2, std::nullopt);
  }
  using Plain = Value<AnyBackend>;
  std::function<Plain(Plain)> between;
  if (dropout_p != 0) between = [&](const AnyHandle& y) { return AnyHandle(dropped_out(y, dropout_p)); };
  const AnyHandle first = joined_state(initial, CellKind::lstm);
  const auto [output, last] = fused_lstm<AnyBackend>(AnyHandle(x), first, all, directions, between);
  Arrays results{AnyHandle(output)};
  add_state_parts(AnyHandle(last), CellKind::lstm, results);
  return results;
}

template <CellKind Kind>
Arrays recurrent_layers(const Call& call, Array x, Arrays initial, Arrays weights, bool has_biases, std::int64_t layers,
                        double dropout_p, bool train, bool is_bidirectional, bool is_batch_first) {
  const std::int64_t directions = is_bidirectional ? 2 : 1;
  require(std::ssize(initial) == state_parts_of(Kind), "the state has {} parts", initial.size());
  const bool projects = initial.front().size(-1) != initial.back().size(-1);
  const std::int64_t each = (has_biases ? 4 : 2) + (projects ? 1 : 0);
  require(layers > 0 && std::ssize(weights) % (directions * each) == 0 &&
              std::ssize(weights) / (directions * each) == layers,
          "there are {} weights for {} layers", weights.size(), layers);
  if (is_batch_first) x = x.transpose(0, 1);
  const bool drops = call.trains(train);
  if (Kind == CellKind::lstm && !projects && Interpreted::takes_fused_lstm(x)) {
    Arrays results = fused_layers(x, initial, weights, has_biases, directions, drops ? dropout_p : 0);
    if (is_batch_first) results[0] = results[0].transpose(0, 1);
    return results;
  }
  std::vector<Arrays> last(initial.size());
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    if (layer > 0 && drops) x = dropped_out(x, dropout_p);
    Arrays outputs;
    for (const bool reverses : {false, true}) {
      if (reverses && !is_bidirectional) break;
      const std::size_t place = last[0].size();
      const Array* own = &weights[place * each];
      const Array bias = has_biases ? own[3] : filled({own[1].size(0)}, 0, x.dtype());
      const Arrays first = map_operand([&](const Array& part) { return select(part, 0, place); }, initial);
      const Array gates = run(op::Linear{}, x, own[0], handle_of(has_biases ? MaybeArray(own[2]) : std::nullopt));
      const Arrays made = projects ? projected_lstm(gates, first, own[1], bias, own[each - 1], reverses)
                                   : recurrence(Kind, gates, first, own[1], bias, reverses);
      outputs.push_back(made[0]);
      for (std::size_t part = 0; part < last.size(); ++part) last[part].push_back(made[part + 1]);
    }
    x = Array::concat(outputs, 2);
  }
  Arrays results{is_batch_first ? x.transpose(0, 1) : x};
  for (const Arrays& part : last) results.push_back(Array::stack(part, 0));
  return results;
}

template <CellKind Kind>
Arrays recurrent_step(Array x, Arrays state, Array weight_ih, Array weight_hh, MaybeArray bias_ih, MaybeArray bias_hh) {
  const Array previous = joined_state(state, Kind);
  const Cell<Interpreted> cell{Kind, run(op::Linear{}, x, weight_ih, handle_of(bias_ih)),
                               run(op::Linear{}, state[0], weight_hh, handle_of(bias_hh)), previous};
  Arrays results;
  add_state_parts(cell.next_state(), Kind, results);
  return results;
}

template <CellKind Kind>
void add_cell(OperatorTable& table) {
  table.add(text("{}(input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first)", Kind),
            recurrent_layers<Kind>);
  table.add(text("{}_cell(input, hx, w_ih, w_hh, b_ih=None, b_hh=None)", Kind), recurrent_step<Kind>);
}

}  // namespace

void add_sequences(OperatorTable& table) {
  table.add(
      "scaled_dot_product_attention(query, key, value, attn_mask=None, dropout_p=0, is_causal=False, scale=None, "
      "enable_gqa=False)",
      attended);
  add_cell<CellKind::lstm>(table);
  add_cell<CellKind::gru>(table);
  add_cell<CellKind::rnn_tanh>(table);
  add_cell<CellKind::rnn_relu>(table);
}

}  // namespace kiln::detail::pt2
