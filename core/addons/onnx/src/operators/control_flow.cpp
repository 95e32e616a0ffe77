// If, Loop and Scan. Only the steps that run are recorded for the gradient.

#include "operators.hpp"

namespace kiln::detail::onnx {
namespace {

/// The values that a loop's body gives for one of its scan outputs.
Array stack_of(const Arrays& steps, const Block& body, std::size_t output, std::int64_t dim) {
  if (!steps.empty()) return ElementType::of(steps[0]).holding(Array::stack(steps, dim));
  const Array empty = Array::full(body.empty_stacks[output], 0);
  return movedim(empty, 0, dim);
}

Arrays run_loop(Call& node) {
  const Block& body = node.subgraph("body");
  const std::int64_t most_turns = node.has(0) ? int_of(node[0]) : INT64_MAX;
  // The condition, and then the values that go from turn to turn.
  Arrays carried{node.has(1) ? node[1] : Array::full({{}, DType::boolean}, 1)};
  for (std::size_t i = 2; i < node.size(); ++i) carried.push_back(node.inputs()[i]);
  const std::size_t count = carried.size();
  require(body.outputs.size() >= count, "its body has {} outputs, but needs {} or more", body.outputs.size(), count);
  std::vector<Arrays> scanned(body.outputs.size());
  for (std::int64_t turn = 0; turn < most_turns && int_of(carried[0]) != 0; ++turn) {
    carried.insert(carried.begin(), list({turn}).reshape({}));
    carried = node.run(body, std::move(carried));
    for (std::size_t i = count; i < carried.size(); ++i) scanned[i].push_back(carried[i]);
    carried.resize(count);
  }
  for (std::size_t i = count; i < scanned.size(); ++i) carried.push_back(stack_of(scanned[i], body, i, 0));
  return {carried.begin() + 1, carried.end()};
}

Arrays scan_over(Call& node, const Arrays& inputs) {
  const Block& body = node.subgraph("body");
  const std::int64_t sequences = node.integer("num_scan_inputs");
  require(sequences > 0 && std::cmp_less_equal(sequences, inputs.size()), "num_scan_inputs is {}, of {} inputs",
          sequences, inputs.size());
  const std::size_t count = inputs.size() - sequences;
  require(body.outputs.size() >= count, "its body has {} outputs, but needs {} or more", body.outputs.size(), count);
  const auto setting = [&](std::string_view name, std::size_t place) {
    const Ints given = node.integers(name);
    require(given.empty() || place - count < given.size(), "its {} are too few", name);
    return given.empty() ? 0 : given[place - count];
  };
  const std::int64_t steps = inputs[count].size(setting("scan_input_axes", count));
  Arrays carried(inputs.begin(), inputs.end() - sequences);
  std::vector<Arrays> scanned(body.outputs.size());
  for (std::int64_t t = 0; t < steps; ++t) {
    for (std::size_t i = count; i < inputs.size(); ++i) {
      const std::int64_t dim = setting("scan_input_axes", i);
      require(inputs[i].size(dim) == steps, "its scan inputs have {} and {} steps", steps, inputs[i].size(dim));
      carried.push_back(ElementType::of(inputs[i]).holding(
          select(inputs[i], dim,
                 setting(node.opset() < 9 ? "directions" : "scan_input_directions", i) != 0 ? steps - 1 - t : t)));
    }
    carried = node.run(body, std::move(carried));
    for (std::size_t i = count; i < carried.size(); ++i) scanned[i].push_back(carried[i]);
    carried.resize(count);
  }
  for (std::size_t i = count; i < scanned.size(); ++i) {
    if (setting("scan_output_directions", i) != 0) std::ranges::reverse(scanned[i]);
    carried.push_back(stack_of(scanned[i], body, i, setting("scan_output_axes", i)));
  }
  return carried;
}

/// In opset 8, all inputs and outputs have a batch axis, and the first input has the lengths.
Arrays run_scan(Call& node) {
  if (node.opset() >= 9) return scan_over(node, node.inputs());
  require(!node.has(0), "Kiln does not implement its sequence_lens");
  std::vector<Arrays> batches(node.output_count());
  for (std::int64_t row = 0; row < node[1].size(0); ++row) {
    Arrays inputs;
    for (std::size_t i = 1; i < node.size(); ++i)
      inputs.push_back(ElementType::of(node[i]).holding(select(node[i], 0, row)));
    const Arrays outputs = scan_over(node, inputs);
    for (std::size_t i = 0; i < std::min(outputs.size(), batches.size()); ++i) batches[i].push_back(outputs[i]);
  }
  Arrays outputs;
  for (const Arrays& rows : batches) outputs.push_back(Array::stack(rows, 0));
  return outputs;
}

}  // namespace

void add_control_flow(KernelTable& table) {
  table["If"] = [](Call& node) {
    return node.run(node.subgraph(int_of(node[0]) != 0 ? "then_branch" : "else_branch"), {});
  };
  table["Loop"] = run_loop;
  table["Scan"] = run_scan;
}

}  // namespace kiln::detail::onnx
