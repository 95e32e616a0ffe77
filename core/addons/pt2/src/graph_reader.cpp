// Reads a graph in the schema of torch/_export/serde/schema.py.

#include <cmath>

#include "graph.hpp"

namespace kiln::detail::pt2 {
namespace {

double read_float(const Json& json) {
  if (json.type() != Json::Type::string) return json.real();
  if (json.string() == "NaN") return NAN;
  require(json.string() == "Infinity" || json.string() == "-Infinity", "'{:.40}' is no number", json.string());
  return json.string() == "Infinity" ? HUGE_VAL : -HUGE_VAL;
}

/// As in "torch.ops.aten.sum.dim_IntList" or "_operator.add".
Node node_for(std::string_view target) {
  constexpr std::string_view prefix = "torch.ops.";
  if (target.starts_with(prefix)) target.remove_prefix(prefix.size());
  const auto next_word = [&] {
    const std::string_view word = target.substr(0, target.find('.'));
    target.remove_prefix(std::min(word.size() + 1, target.size()));
    return std::string(word);
  };
  return {next_word(), next_word(), std::string(target)};
}

/// Kiln chooses the device and the layout in memory.
bool is_about_placement(const Node& node, std::string_view argument) {
  return node.space == "aten" &&
         std::ranges::count(names("device", "layout", "pin_memory", "memory_format", "non_blocking"), argument) > 0;
}

/// Reads the nodes of one graph of the file into `graph`.
class GraphReader {
 public:
  GraphReader(const Json& json, Graph& graph, bool is_under_no_grad)
      : json_(json), graph_(graph), is_under_no_grad_(is_under_no_grad) {
    const Json& tensors = json.at("tensor_values");
    for (std::size_t i = 0; i < tensors.keys().size(); ++i) tensors_[tensors.keys()[i]] = &tensors.values()[i];
  }

  void declare_inputs(const std::map<std::size_t, Tie>& ties) {
    for (const Json& input : json_.at("inputs").items()) {
      const std::vector<Recorded> named = named_in(input);
      require(named.size() == 1, "an input is a list");
      const auto tie = ties.find(graph_.inputs.size());
      graph_.inputs.push_back(tie == ties.end() ? declare(named[0]) : declare_tied(named[0], tie->second));
    }
  }

  /// Returns the outputs.
  Arguments read_nodes() {
    for (const Json& node : json_.at("nodes").items()) read_node(node);
    return map_operand([&](const Json& output) { return argument(output); }, json_.at("outputs").items());
  }

 private:
  /// The values that an output or an input stands for. One that has no name is `None` or a constant.
  std::vector<Recorded> named_in(const Json& json) const {
    const auto [kind, value] = choice_in(json);
    const auto one = [&, type = kind](const Json& item) -> Recorded {
      if (type.starts_with("as_tensor")) return tensor_called(item.at("name").string());
      const Json* name = type.starts_with("as_sym_") ? item.find("as_name") : nullptr;
      if (name == nullptr) return {};
      if (type.starts_with("as_sym_int")) return {name->string(), &ScalarType::of(DType::i64)};
      return {name->string(), &ScalarType::of(type.starts_with("as_sym_bool") ? DType::boolean : DType::f64)};
    };
    return value.type() == Json::Type::array ? map_operand(one, value.items()) : std::vector{one(value)};
  }

  Recorded tensor_called(const std::string& name) const {
    const auto found = tensors_.find(name);
    require(found != tensors_.end(), "the tensor '{:.80}' is not described", name);
    Recorded tensor = read_tensor_meta(*found->second);
    tensor.name = name;
    return tensor;
  }

  Slot declare(const Recorded& value) {
    if (value.type == nullptr) return no_slot;
    const Slot slot = graph_.add_value(value);
    known_[value.name] = {Reference{slot}};
    return slot;
  }

  /// Returns the slot of the earlier input.
  Slot declare_tied(const Recorded& value, const Tie& tie) {
    const Slot earlier = graph_.inputs.at(tie.input);
    require(earlier != no_slot, "a tensor is tied to an input that is none");
    const Argument same{Reference{earlier}};
    if (tie.is_detached)
      graph_.nodes.push_back(
          {.space = "aten", .name = "detach", .arguments = {{"self", same}}, .outputs = {declare(value)}});
    else
      known_[value.name] = same;
    return earlier;
  }

  Argument subgraph(const Json& json) const {
    const auto inner = std::make_shared<Graph>(Graph{.bytes = graph_.bytes});
    GraphReader reader(json, *inner, false);
    reader.declare_inputs({});
    inner->outputs = reader.read_nodes();
    return {inner};
  }

  /// A list or a graph under a name could be doubled by each region that passes it on.
  static Argument single(Argument value) {
    require(value.as<Arguments>() == nullptr && value.as<std::shared_ptr<Graph>>() == nullptr &&
                value.as<std::string>() == nullptr,
            "a region takes or gives something else than tensors and numbers");
    return value;
  }

  Argument value_called(const Json& name) const {
    const auto found = known_.find(name.string());
    require(found != known_.end(), "the value '{:.80}' is used, but nothing before it makes it", name.string());
    return found->second;
  }

  Argument argument(const Json& json) const {
    const auto [kind, value] = choice_in(json);
    return argument(kind, value);
  }

  Argument argument(std::string_view kind, const Json& value) const {
    if (kind.ends_with("s") && value.type() == Json::Type::array) {
      const std::string_view of_one = kind.substr(0, kind.size() - 1);
      return {map_operand([&](const Json& item) { return argument(of_one, item); }, value.items())};
    }
    if (kind == "as_none") return {};
    if (kind == "as_tensor") return value_called(value.at("name"));
    if (kind == "as_name") return value_called(value);
    if (kind == "as_optional_tensor" || kind.starts_with("as_sym_")) return argument(value);
    if (kind == "as_int" || kind == "as_layout" || kind == "as_memory_format") return {Scalar(value.integer())};
    if (kind == "as_float") return {Scalar(read_float(value))};
    if (kind == "as_complex") return {std::complex(read_float(value.at("real")), read_float(value.at("imag")))};
    if (kind == "as_bool") return {value.boolean()};
    if (kind == "as_string" || kind == "as_operator") return {value.string()};
    if (kind == "as_device") return {value.at("type").string()};
    if (kind == "as_scalar_type") return {&ScalarType::numbered(value.integer())};
    if (kind == "as_graph") return subgraph(value.at("graph"));
    fail("Kiln does not implement arguments of the kind '{:.80}'", kind);
  }

  void read_node(const Json& json) {
    Node node = node_for(json.at("target").string());
    std::span<const Json> inputs = json.at("inputs").items();
    std::vector<Recorded> outputs;
    for (const Json& output : json.at("outputs").items())
      std::ranges::move(named_in(output), std::back_inserter(outputs));
    const bool is_higher_order = node.space == "higher_order";
    if (is_higher_order && (node.name == "wrap_with_set_grad_enabled" || node.name == "wrap_with_autocast"))
      return write_out(node, inputs, outputs);
    // The token keeps side effects in order, which the nodes are in anyway.
    if (is_higher_order && node.name == "with_effects") {
      require(inputs.size() >= 2 && !outputs.empty(), "with_effects has no operator");
      node = node_for(inputs[1].at("arg").at("as_operator").string());
      inputs = inputs.subspan(2);
      known_[outputs[0].name] = {};
      outputs.erase(outputs.begin());
    }
    for (const Json& input : inputs) {
      const std::string& name = input.at("name").string();
      if (!is_about_placement(node, name)) node.arguments.emplace_back(name, argument(input.at("arg")));
    }
    for (const Recorded& output : outputs) node.outputs.push_back(declare(output));
    node.is_under_no_grad = is_under_no_grad_;
    graph_.nodes.push_back(std::move(node));
  }

  /// The dtypes that autocast chose are recorded with the region's values, so its settings do not matter.
  void write_out(const Node& region, std::span<const Json> inputs, const std::vector<Recorded>& outputs) {
    const bool is_autocast = region.name == "wrap_with_autocast";
    const std::size_t settings = is_autocast ? 4 : 1;
    require(inputs.size() > settings, "{} has no graph", region.name);
    const bool is_under_no_grad = is_autocast ? is_under_no_grad_ : !inputs[0].at("arg").at("as_bool").boolean();
    const Json& json = inputs[settings].at("arg").at("as_graph").at("graph");
    GraphReader inner(json, graph_, is_under_no_grad);
    const std::span<const Json> operands = inputs.subspan(settings + 1);
    require(json.at("inputs").items().size() == operands.size(), "{} has the wrong number of operands", region.name);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      for (const Recorded& input : inner.named_in(json.at("inputs").items()[i]))
        inner.known_[input.name] = single(argument(operands[i].at("arg")));
    }
    const Arguments results = inner.read_nodes();
    for (std::size_t i = 0; i < std::min(results.size(), outputs.size()); ++i)
      known_[outputs[i].name] = single(results[i]);
  }

  const Json& json_;
  Graph& graph_;
  bool is_under_no_grad_;
  std::map<std::string_view, const Json*> tensors_;
  std::map<std::string, Argument> known_;
};

}  // namespace

std::pair<std::string_view, const Json&> choice_in(const Json& json) {
  require(json.keys().size() == 1, "an object that should have one key has {}", json.keys().size());
  return {json.keys()[0], json.values()[0]};
}

Size read_size(const Json& json) {
  const auto [kind, value] = choice_in(json);
  if (kind == "as_int") return {value.integer()};
  const Json* hint = value.find("hint");
  const bool has_hint = hint != nullptr && hint->type() == Json::Type::object;
  return {has_hint ? hint->at("as_int").integer() : -1, value.at("expr_str").string()};
}

Recorded read_tensor_meta(const Json& json) {
  constexpr std::int64_t strided = 7;
  require(json.at("layout").integer() == strided, "it has a tensor that is not dense, which Kiln does not implement");
  Recorded tensor{.type = &ScalarType::numbered(json.at("dtype").integer()),
                  .is_tensor = true,
                  .sizes = map_operand(read_size, json.at("sizes").items()),
                  .strides = map_operand(read_size, json.at("strides").items()),
                  .offset = read_size(json.at("storage_offset")),
                  .device = json.at("device").dump()};
  require(tensor.sizes.size() <= max_rank, "it has a tensor of {} axes, but Kiln's have at most {}",
          tensor.sizes.size(), max_rank);
  require(tensor.strides.size() == tensor.sizes.size(), "a tensor has {} sizes and {} strides", tensor.sizes.size(),
          tensor.strides.size());
  return tensor;
}

Graph read_graph(const Json& json, const std::map<std::size_t, Tie>& ties) {
  Graph graph;
  GraphReader reader(json, graph, false);
  reader.declare_inputs(ties);
  graph.outputs = reader.read_nodes();
  return graph;
}

}  // namespace kiln::detail::pt2
