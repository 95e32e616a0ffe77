// Branches and loops, and the numbers that a program reads from its tensors.

#include "operators.hpp"

namespace kiln::detail::pt2 {
namespace {

bool is_met(const Call& call, const Argument& condition) {
  const auto* x = condition.as<Array>();
  return x != nullptr ? Interpreted::read(*x).item<bool>() : take<bool>(call, condition);
}

Arguments run_with(const Call& call, const Subgraph& graph, Arguments inputs, const Arguments& shared) {
  inputs.insert(inputs.end(), shared.begin(), shared.end());
  return run_block(*graph, std::move(inputs), call.switches);
}

Arguments as_arguments(const Arrays& all) {
  return map_operand([](const Array& x) { return Argument{x}; }, all);
}

Arguments while_loop(const Call& call, Subgraph condition, Subgraph body, Arguments carried, Arguments shared) {
  for (;;) {
    const Arguments goes_on = run_with(call, condition, carried, shared);
    require(goes_on.size() == 1, "its condition has {} results", goes_on.size());
    if (!is_met(call, goes_on[0])) return carried;
    carried = run_with(call, body, std::move(carried), shared);
  }
}

/// The last `carried` values, and then each other result of `body`, stacked.
Arguments scanned(const Call& call, Subgraph body, Arguments carried, Arrays sequences, Arguments shared) {
  require(!sequences.empty() && sequences[0].size(0) > 0, "there is nothing to loop over");
  const std::size_t count = carried.size();
  std::vector<Arrays> steps(call.step.results.size());
  for (std::int64_t t = 0; t < sequences[0].size(0); ++t) {
    for (const Array& sequence : sequences) carried.push_back({select(sequence, 0, t)});
    carried = run_with(call, body, std::move(carried), shared);
    require(carried.size() == steps.size() && count <= steps.size(), "its graph has {} results", carried.size());
    for (std::size_t i = count; i < steps.size(); ++i) steps[i].push_back(take<Array>(call, carried[i]));
    carried.resize(count);
  }
  for (std::size_t i = count; i < steps.size(); ++i) carried.push_back({Array::stack(steps[i], 0)});
  return carried;
}

/// Its graph takes single entries, so it is a loop too.
Arrays associatively_scanned(const Call& call, Subgraph combine, Arrays sequences, Arguments shared) {
  require(!sequences.empty(), "there is nothing to loop over");
  std::vector<Arrays> steps(sequences.size());
  Arrays total;
  for (std::int64_t t = 0; t < sequences[0].size(0); ++t) {
    for (const Array& sequence : sequences) total.push_back(select(sequence, 0, t));
    if (t > 0) total = take<Arrays>(call, {run_with(call, combine, as_arguments(total), shared)});
    require(total.size() == steps.size(), "its graph has {} results", total.size());
    for (std::size_t i = 0; i < steps.size(); ++i) steps[i].push_back(total[i]);
  }
  return map_operand([](const Arrays& all) { return Array::stack(all, 0); }, steps);
}

}  // namespace

void add_control_flow(OperatorTable& table) {
  table.add("higher_order.cond(pred, true_fn, false_fn, operands)",
            [](const Call& call, Argument condition, Subgraph if_true, Subgraph if_false, Arguments operands) {
              return run_with(call, is_met(call, condition) ? if_true : if_false, std::move(operands), {});
            });
  table.add("higher_order.while_loop(cond_fn, body_fn, carried_inputs, additional_inputs)", while_loop);
  table.add("higher_order.scan(combine_fn, init, xs, additional_inputs)", scanned);
  table.add("higher_order.map_impl(f, xs, pos_args)",
            [](const Call& call, Subgraph body, Arrays sequences, Arguments shared) {
              return scanned(call, std::move(body), {}, std::move(sequences), std::move(shared));
            });
  table.add("higher_order.associative_scan(combine_fn, xs, additional_inputs)", associatively_scanned);

  // The result is read on the host, since the file records it as a number.
  table.add("item|_local_scalar_dense(self)", [](Array x) { return x; });
  table.add("is_nonzero(self)", truth_of);
  table.add("_assert_scalar|_assert_async(self, assert_msg='')",
            [](const Call& call, Argument condition, std::string message) {
              require(is_met(call, condition), "an assertion of the program fails: {:.300}", message);
            });
}

}  // namespace kiln::detail::pt2
