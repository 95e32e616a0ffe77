#include "kiln/graph/file.hpp"

#include <algorithm>
#include <queue>

#include "kiln/io/file.hpp"

namespace kiln::graph {
namespace {

using detail::require;
using Names = std::vector<std::string>;

constexpr std::string_view format_name = "kiln-graph";

struct NodeInFile {
  std::string name;
  std::string op;
  const Json* attributes = nullptr;
  Names inputs;
  Names outputs;
  Names control_inputs;

  /// The node's name, or that of its first output if it has none.
  const std::string& label() const { return name.empty() ? outputs.front() : name; }
};

Names names_at(const Json& object, std::string_view key) {
  const Json* list = object.find(key);
  return list == nullptr ? Names() : detail::in_context(key, [&] { return from_json<Names>(*list); });
}

NodeInFile parse_node(const Json& json) {
  json.allow_keys({"name", "op", "inputs", "outputs", "attributes", "control_inputs"});
  const Json* name = json.find("name");
  NodeInFile node{.name = name != nullptr ? name->string() : "",
                  .op = json.at("op").string(),
                  .attributes = json.find("attributes"),
                  .inputs = names_at(json, "inputs"),
                  .outputs = names_at(json, "outputs"),
                  .control_inputs = names_at(json, "control_inputs")};
  require(!node.outputs.empty(), "it names no outputs");
  return node;
}

Input parse_input(const Json& json) {
  if (json.type() == Json::Type::string) return {json.string()};
  json.allow_keys({"name", "shape", "dtype", "size_names", "example"});
  Input input{.name = json.at("name").string(), .size_names = names_at(json, "size_names")};
  if (const Json* shape = json.find("shape")) input.shape = Dims(from_json<std::vector<std::int64_t>>(*shape));
  if (const Json* dtype = json.find("dtype")) input.dtype = from_json<DType>(*dtype);
  return input;
}

void add_input(Graph& graph, const Json& json, const Metas& fed) {
  std::optional<TensorMeta> example;
  const Input input = detail::in_context(detail::text("input {}", graph.inputs().size()), [&] {
    Input parsed = parse_input(json);
    if (const Json* sizes = json.type() == Json::Type::object ? json.find("example") : nullptr)
      example = {Dims(from_json<std::vector<std::int64_t>>(*sizes)), parsed.dtype.value_or(DType::f32)};
    return parsed;
  });
  if (const auto given = fed.find(input.name); given != fed.end()) example = given->second;
  graph.add_input(input, example);
}

void add_formulas(detail::OpenSizes& sizes, const Json& file) {
  const detail::OpenSizes::Scope formulas(sizes);
  if (const Json* named = file.find("sizes")) {
    for (std::size_t i = 0; i < named->keys().size(); ++i)
      detail::in_context("sizes", [&] { sizes.parse_abbreviation(named->keys()[i], named->values()[i].string()); });
  }
  for (const std::string& condition : names_at(file, "conditions")) sizes.parse_condition(condition);
}

/// Sorts nodes topologically, keeping the file's order where it can.
class NodeSorter {
 public:
  explicit NodeSorter(const std::vector<NodeInFile>& nodes) : nodes_(nodes), predecessors_(nodes.size()) {
    std::unordered_map<std::string_view, std::size_t> producers;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      for (const std::string& output : nodes[i].outputs) {
        require(producers.emplace(output, i).second, "{}: the value '{:.200}' is made twice", context(i), output);
      }
      require(nodes[i].name.empty() || by_name_.emplace(nodes[i].name, i).second, "{}: another node has this name",
              context(i));
    }
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      for (const std::string& input : nodes[i].inputs) {
        if (const auto found = producers.find(input); found != producers.end())
          predecessors_[i].push_back(found->second);
      }
      for (const std::string& earlier : nodes[i].control_inputs) {
        require(has_node(earlier), "{}: the control input '{:.200}' is not the name of a node", context(i), earlier);
        predecessors_[i].push_back(node_called(earlier));
      }
    }
  }

  bool has_node(std::string_view name) const { return by_name_.contains(name); }
  std::size_t node_called(std::string_view name) const { return by_name_.at(name); }

  std::vector<std::size_t> order() const {
    std::vector<std::vector<std::size_t>> successors(nodes_.size());
    std::vector<std::size_t> waiting_for(nodes_.size());
    std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready;
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      for (const std::size_t earlier : predecessors_[i]) successors[earlier].push_back(i);
      waiting_for[i] = predecessors_[i].size();
      if (waiting_for[i] == 0) ready.push(i);
    }
    std::vector<std::size_t> sorted;
    while (!ready.empty()) {
      sorted.push_back(ready.top());
      ready.pop();
      for (const std::size_t later : successors[sorted.back()]) {
        if (--waiting_for[later] == 0) ready.push(later);
      }
    }
    if (sorted.size() < nodes_.size()) detail::fail("{}: it is part of a cycle", context(node_on_cycle(waiting_for)));
    return sorted;
  }

 private:
  std::string context(std::size_t node) const { return detail::node_context(nodes_[node].label()); }

  /// Every unsorted node has an unsorted predecessor, so following them must revisit a node, which is on a cycle.
  std::size_t node_on_cycle(const std::vector<std::size_t>& waiting_for) const {
    const auto is_unsorted = [&](std::size_t node) { return waiting_for[node] > 0; };
    std::size_t node = 0;
    while (!is_unsorted(node)) ++node;
    for (std::vector<bool> seen(nodes_.size()); !seen[node];
         node = *std::ranges::find_if(predecessors_[node], is_unsorted))
      seen[node] = true;
    return node;
  }

  const std::vector<NodeInFile>& nodes_;
  std::vector<std::vector<std::size_t>> predecessors_;
  std::unordered_map<std::string_view, std::size_t> by_name_;
};

void add_nodes(Graph& graph, const std::vector<NodeInFile>& nodes) {
  const NodeSorter sorter(nodes);
  const Json no_attributes = Json::object();
  std::vector<std::size_t> positions(nodes.size());
  for (const std::size_t i : sorter.order()) {
    const NodeInFile& node = nodes[i];
    NodeOptions options{node.label(), node.outputs};
    while (node.name.empty() && sorter.has_node(options.name)) options.name = graph.unique_name(options.name + "_");
    for (const std::string& earlier : node.control_inputs)
      options.control_inputs.push_back(positions[sorter.node_called(earlier)]);
    std::vector<TensorDescription> operands;
    const AnyOp op = detail::in_context(detail::node_context(node.label()), [&] {
      std::vector<TensorMeta> metas;
      std::uint32_t absent = 0;
      for (std::size_t place = 0; place < node.inputs.size(); ++place) {
        if (node.inputs[place].empty() && place < 32)
          absent |= 1U << place;
        else
          metas.push_back(operands.emplace_back(graph.value(node.inputs[place])).meta());
      }
      const detail::OpenSizes::Scope formulas(graph.open_sizes());
      return AnyOp::parse(node.op, node.attributes != nullptr ? *node.attributes : no_attributes, metas)
          .without_operands(absent);
    });
    positions[i] = graph.add(op, operands, options).node;
  }
}

}  // namespace

Graph parse_graph(std::string_view text, const Metas& fed) {
  require(text.size() <= most_file_bytes, "the graph has {} bytes, but the limit is {}", text.size(), most_file_bytes);
  const Json file = Json::parse(text);
  const Json* format = file.find("format");
  require(format != nullptr && *format == Json(format_name), R"(it is not a graph file, which has "format": "{}")",
          format_name);
  const std::int64_t version = file.at("version").integer();
  require(version >= 1 && version <= file_version, "the graph has version {}, but this Kiln reads 1 to {}", version,
          file_version);
  file.allow_keys({"format", "version", "inputs", "sizes", "conditions", "nodes", "outputs"});

  Graph graph;
  for (const Json& entry : file.at("inputs").items()) add_input(graph, entry, fed);
  add_formulas(graph.open_sizes(), file);
  const std::vector<Json>& entries = file.at("nodes").items();
  require(entries.size() <= most_nodes, "the graph has {} nodes, but the limit is {}", entries.size(), most_nodes);
  std::vector<NodeInFile> nodes;
  nodes.reserve(entries.size());
  for (const Json& entry : entries)
    nodes.push_back(detail::in_context(detail::text("node {}", nodes.size()), [&] { return parse_node(entry); }));
  add_nodes(graph, nodes);
  detail::in_context("outputs", [&] {
    for (const Json& name : file.at("outputs").items()) graph.add_output(graph.value(name.string()));
  });
  return graph;
}

Graph load_graph(const std::string& path, const Metas& fed) {
  const std::string text = io::read_file(path, most_file_bytes);
  return detail::in_context(path, [&] { return parse_graph(text, fed); });
}

std::string graph_text(const Graph& graph) {
  const auto value_names = [&](const std::vector<std::size_t>& ids, std::uint32_t absent = 0) {
    Json list = Json::array();
    for (const std::size_t id : ids) {
      for (; (absent & 1U) != 0; absent >>= 1U) list.push_back("");
      list.push_back(graph.values()[id].name);
      absent >>= 1U;
    }
    return list;
  };
  const auto add_line = [](std::string& lines, const Json& entry) {
    lines += (lines.empty() ? "\n  " : ",\n  ") + entry.dump();
  };
  std::string inputs;
  for (const auto& [input, id] : graph.inputs()) {
    Json entry = Json::object({{"name", input.name}});
    if (input.shape) entry.add("shape", to_json(input.shape));
    if (input.dtype) entry.add("dtype", to_json(input.dtype));
    if (!input.size_names.empty()) {
      entry.add("size_names", to_json(input.size_names));
      entry.add("example", to_json(graph.values()[id].meta.shape));
    }
    add_line(inputs, entry);
  }
  detail::OpenSizes sizes = graph.open_sizes();
  const detail::OpenSizes::Scope with_formulas(sizes);
  Json named = Json::object();
  for (const auto& [name, formula] : sizes.abbreviations()) named.add(name, formula);
  std::string formulas;
  if (!named.keys().empty()) formulas = detail::text(" \"sizes\": {},\n", named.dump());
  const std::vector<std::string> conditions = graph.conditions();
  if (!conditions.empty()) formulas += detail::text(" \"conditions\": {},\n", to_json(conditions).dump());
  std::string nodes;
  for (const Graph::Node& node : graph.nodes()) {
    Json entry = Json::object({{"name", node.name},
                               {"op", node.op.name()},
                               {"inputs", value_names(node.inputs, node.op.absent_operands())},
                               {"outputs", value_names(node.outputs)}});
    entry.add("attributes", node.op.attributes());
    Json earlier = Json::array();
    for (const std::size_t index : node.control_inputs) earlier.push_back(graph.nodes()[index].name);
    if (!node.control_inputs.empty()) entry.add("control_inputs", std::move(earlier));
    add_line(nodes, entry);
  }
  return detail::text(
      "{{\"format\": \"{}\", \"version\": {},\n \"inputs\": [{}],\n{} \"nodes\": [{}],\n \"outputs\": {}}}\n",
      format_name, file_version, inputs, formulas, nodes, value_names(graph.outputs()).dump());
}

void save_graph(const Graph& graph, const std::string& path) {
  const std::string text = graph_text(graph);
  require(text.size() <= most_file_bytes && graph.nodes().size() <= most_nodes,
          "{}: the graph would not load again: it has {} nodes in {} bytes, and the limits are {} and {}; feed large "
          "constants as inputs",
          path, graph.nodes().size(), text.size(), most_nodes, most_file_bytes);
  io::write_file(path, text);
}

}  // namespace kiln::graph
