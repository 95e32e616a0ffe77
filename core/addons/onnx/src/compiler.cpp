#include "compiler.hpp"

#include <fmt/ranges.h>

#include "schedule.hpp"

namespace kiln::detail::onnx {
namespace {

constexpr int oldest_opset = 7;
/// Of subgraphs and calls of functions, within each other.
constexpr int most_nesting = 30;
/// Each call of a function counts anew, so a small file cannot unfold into a huge program.
constexpr std::int64_t most_nodes = 1'000'000;
constexpr std::size_t most_unfolded_bytes = 256 << 20;

using Nodes = google::protobuf::RepeatedPtrField<proto::NodeProto>;

std::string usual_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }
std::string qualified(const std::string& domain, const std::string& type) {
  return usual_domain(domain).empty() ? type : domain + "." + type;
}

Opsets opsets_of(const auto& imports, Opsets opsets = {}) {
  for (const proto::OperatorSetIdProto& each : imports)
    opsets[usual_domain(each.domain())] = static_cast<int>(std::clamp<std::int64_t>(each.version(), 0, INT32_MAX));
  return opsets;
}

bool has_function(const proto::OpSchema& schema) {
  return schema.HasFunction() || schema.HasContextDependentFunction();
}

/// The names of one block. Those of outer blocks are visible too.
struct Scope {
  Scope* outer = nullptr;
  std::map<std::string, Slot> slots = {};
  /// What this block, or one within it, reads of outer ones.
  std::set<Slot> captured = {};

  Slot find(const std::string& name) {
    if (name.empty()) return no_slot;
    if (const auto found = slots.find(name); found != slots.end()) return found->second;
    require(outer != nullptr, "the value '{:.200}' is used, but nothing makes it", name);
    return *captured.insert(outer->find(name)).first;
  }
};

/// What all blocks of a model share while they are compiled.
struct Compilation {
  const kiln::onnx::Operators* own_operators = nullptr;
  std::map<std::pair<std::string, std::string>, const proto::FunctionProto*> functions = {};
  std::map<std::string, std::int64_t> operator_counts = {};
  std::set<std::string> missing_operators = {};
  std::int64_t nodes = 0;
  std::size_t unfolded_bytes = 0;

  void require_all_operators() const {
    if (!missing_operators.empty())
      fail("Kiln does not implement these operators: {:.2000}", fmt::format("{}", fmt::join(missing_operators, ", ")));
  }
};

/// Compiles the blocks that share one frame: a graph or a function's body, and the subgraphs within it.
class FrameCompiler {
 public:
  /// `arguments` are what a function's references to attributes stand for.
  FrameCompiler(Compilation& shared, Opsets opsets, int depth, Attributes arguments = {})
      : shared_(shared), opsets_(std::move(opsets)), depth_(depth), arguments_(std::move(arguments)) {}

  Block main_graph(const proto::GraphProto& graph, std::vector<std::string>& input_names) {
    Scope scope;
    Block block = declarations(graph, scope, &input_names);
    add_nodes(block, graph.node(), output_names(graph), scope);
    block.slot_count = next_slot_;
    return block;
  }

  Block function(const proto::FunctionProto& body) {
    is_function_ = true;
    for (const proto::AttributeProto& fallback : body.attribute_proto()) arguments_.emplace(fallback.name(), &fallback);
    Scope scope;
    Block block;
    for (const std::string& name : body.input()) block.inputs.push_back(declare(name, scope));
    // The standard's functions do not make an optional output that the node leaves out.
    std::vector<std::string> outputs(body.output().begin(), body.output().end());
    for (std::string& name : outputs) {
      const auto makes_it = [&](const proto::NodeProto& node) { return std::ranges::count(node.output(), name) > 0; };
      if (!scope.slots.contains(name) && std::ranges::none_of(body.node(), makes_it)) name.clear();
    }
    add_nodes(block, body.node(), outputs, scope);
    block.slot_count = next_slot_;
    return block;
  }

 private:
  static std::vector<std::string> output_names(const proto::GraphProto& graph) {
    std::vector<std::string> names;
    for (const proto::ValueInfoProto& output : graph.output()) names.push_back(output.name());
    return names;
  }

  Slot declare(const std::string& name, Scope& scope) {
    require(scope.slots.emplace(name, next_slot_).second, "two values are called '{:.200}'", name);
    return next_slot_++;
  }

  /// `input_names` is given for the main graph, whose parameters are inputs too.
  Block declarations(const proto::GraphProto& graph, Scope& scope, std::vector<std::string>* input_names = nullptr) {
    require(graph.sparse_initializer().empty(), "Kiln does not implement sparse initializers");
    Block block;
    const auto add_input = [&](const std::string& name) {
      block.inputs.push_back(declare(name, scope));
      if (input_names != nullptr) input_names->push_back(name);
    };
    for (const proto::ValueInfoProto& input : graph.input()) add_input(input.name());
    std::set<std::string> seen;
    for (const proto::TensorProto& tensor : graph.initializer()) {
      require(seen.insert(tensor.name()).second, "two initializers are called '{:.200}'", tensor.name());
      const bool is_input = scope.slots.contains(tensor.name());
      if (input_names == nullptr || !is_parameter(tensor))
        block.constants.emplace_back(is_input ? scope.find(tensor.name()) : declare(tensor.name(), scope),
                                     literal(tensor));
      else if (!is_input)
        add_input(tensor.name());
    }
    return block;
  }

  static Literal literal(const proto::TensorProto& tensor) {
    const bool is_shifted = is_byte_weight(tensor) && tensor.data_type() == proto::TensorProto::INT8;
    const TensorData data = is_shifted ? read_shifted(tensor) : read_tensor(tensor);
    return {data.sealed(), &ElementType::numbered(tensor.data_type()), is_shifted};
  }

  void add_nodes(Block& block, const Nodes& nodes, const std::vector<std::string>& outputs, Scope& scope) {
    require(++depth_ <= most_nesting,
            "subgraphs and functions nest deeper than the limit of {}, or a function calls itself", most_nesting);
    shared_.nodes += nodes.size();
    require(shared_.nodes <= most_nodes, "with its functions unfolded, it has more than the limit of {} nodes",
            most_nodes);
    for (const proto::NodeProto& node : nodes) {
      for (const std::string& name : node.output()) {
        if (!name.empty()) declare(name, scope);
      }
    }
    for (const proto::NodeProto& node : nodes) {
      const std::string& name = node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
      Step& step = block.steps.emplace_back(Step{{.label = text("node '{:.80}' ({:.80})", name, node.op_type())}});
      // Only the innermost node is named, so that the message stays short.
      const bool has_blocks = shared_.functions.contains({qualified(node.domain(), node.op_type()), node.overload()}) ||
                              std::ranges::any_of(node.attribute(), &proto::AttributeProto::has_g);
      const auto fill = [&] { fill_step(step, with_arguments(node), scope); };
      has_blocks ? fill() : in_context(step.label, fill);
    }
    for (const std::string& name : outputs) block.outputs.push_back(scope.find(name));
    std::set<Slot> own;
    for (const auto& [name, slot] : scope.slots) own.insert(slot);
    block.steps = in_order(std::move(block.steps));
    note_last_reads(block.steps, block.outputs, own);
    --depth_;
  }

  proto::NodeProto with_arguments(proto::NodeProto node) const {
    auto& attributes = *node.mutable_attribute();
    for (auto attribute = attributes.begin(); attribute != attributes.end();) {
      if (!attribute->ref_attr_name().empty()) {
        const auto given = arguments_.find(attribute->ref_attr_name());
        if (given == arguments_.end()) {
          attribute = attributes.erase(attribute);
          continue;
        }
        const std::string name = attribute->name();
        *attribute = *given->second;
        attribute->set_name(name);
      }
      ++attribute;
    }
    return node;
  }

  std::shared_ptr<const Block> subgraph(const proto::GraphProto& graph, Step& step, Scope& outer) {
    Scope scope{.outer = &outer};
    Block block = declarations(graph, scope);
    add_nodes(block, graph.node(), output_names(graph), scope);
    step.captured.insert(step.captured.end(), scope.captured.begin(), scope.captured.end());
    for (const proto::ValueInfoProto& output : graph.output()) {
      const proto::TypeProto::Tensor& type = output.type().tensor_type();
      Dims sizes{0};
      for (const auto& size : type.shape().dim()) {
        if (sizes.size() < max_rank) sizes.push_back(std::max<std::int64_t>(0, size.dim_value()));
      }
      block.empty_stacks.push_back(
          {sizes, type.elem_type() != 0 ? ElementType::numbered(type.elem_type()).held_in : DType::f32});
    }
    return std::make_shared<const Block>(std::move(block));
  }

  void add_attribute(const proto::AttributeProto& given, Step& step, Scope& scope) {
    using Type = proto::AttributeProto;
    if (step.attributes.contains(given.name())) return;
    Attribute& value = step.attributes[given.name()];
    switch (given.type()) {
      case Type::INT: value = given.i(); break;
      case Type::FLOAT: value = double{given.f()}; break;
      case Type::STRING: value = given.s(); break;
      case Type::INTS: value = Ints(given.ints().begin(), given.ints().end()); break;
      case Type::FLOATS: value = std::vector<double>(given.floats().begin(), given.floats().end()); break;
      case Type::STRINGS: value = std::vector<std::string>(given.strings().begin(), given.strings().end()); break;
      case Type::TENSOR: value = literal(given.t()); break;
      case Type::GRAPH: value = subgraph(given.g(), step, scope); break;
      case Type::TYPE_PROTO: break;  // only says what an empty optional would hold
      default:
        fail("Kiln does not implement attributes of the type {}, as '{:.80}' is",
             Type::AttributeType_Name(given.type()), given.name());
    }
  }

  /// The standard's entry for the node, unless it has none or an opset before 7 gave the operator another meaning.
  static const proto::OpSchema* schema_of(const proto::NodeProto& node, int opset) {
    const std::string domain = usual_domain(node.domain());
    const proto::OpSchema* schema = proto::OpSchemaRegistry::Schema(node.op_type(), opset, domain);
    const bool is_outdated = domain.empty() && opset < oldest_opset &&
                             schema != proto::OpSchemaRegistry::Schema(node.op_type(), oldest_opset, domain);
    require(!is_outdated,
            "the model uses opset {}, but Kiln implements {} and later; onnx.version_converter updates it", opset,
            oldest_opset);
    return schema;
  }

  void apply_schema(const proto::OpSchema& schema, const proto::NodeProto& node, Step& step, Scope& scope) {
    try {
      if (!schema.deprecated()) schema.Verify(node);
    } catch (const std::exception& error) {
      const std::string_view message = error.what();
      fail("{:.300}", message.substr(0, message.find('\n')));
    }
    for (const auto& [name, attribute] : schema.attributes()) {
      if (attribute.default_value.has_name()) add_attribute(attribute.default_value, step, scope);
    }
    for (std::size_t output = 0; output < step.outputs.size() && !schema.outputs().empty(); ++output) {
      const auto& made = schema.outputs()[std::min(output, schema.outputs().size() - 1)];
      std::optional<std::size_t>& source = step.type_sources.emplace_back();
      for (std::size_t input = std::min(step.inputs.size(), schema.inputs().size()); input-- > 0;) {
        if (made.GetIsHomogeneous() && step.inputs[input] != no_slot &&
            schema.inputs()[input].GetTypeStr() == made.GetTypeStr())
          source = input;
      }
    }
    if (has_function(schema)) step.expansion = standard_function(schema, node, opsets_);
  }

  Kernel local_function(const proto::FunctionProto& body, const proto::NodeProto& node) {
    Attributes arguments;
    for (const proto::AttributeProto& attribute : node.attribute()) arguments[attribute.name()] = &attribute;
    FrameCompiler inner(shared_, opsets_of(body.opset_import(), opsets_), depth_, std::move(arguments));
    return [block = std::make_shared<const Block>(inner.function(body))](Call& call) {
      return run_function(*block, call.inputs());
    };
  }

  void fill_step(Step& step, const proto::NodeProto& node, Scope& scope) {
    shared_.unfolded_bytes += is_function_ ? node.ByteSizeLong() : 0;
    require(shared_.unfolded_bytes <= most_unfolded_bytes, "its functions unfold to more than the limit of {} bytes",
            most_unfolded_bytes);
    for (const std::string& name : node.input()) step.inputs.push_back(scope.find(name));
    for (const std::string& name : node.output()) step.outputs.push_back(scope.find(name));
    // A split counts the outputs that it leaves out too.
    while (node.op_type() != "Split" && !step.outputs.empty() && step.outputs.back() == no_slot)
      step.outputs.pop_back();
    const auto imported = opsets_.find(usual_domain(node.domain()));
    step.opset = imported != opsets_.end() ? imported->second : 0;
    const std::string type = qualified(node.domain(), node.op_type());
    const bool is_own = shared_.own_operators != nullptr && shared_.own_operators->contains(type);
    if (const auto local = shared_.functions.find({type, node.overload()});
        !is_own && local != shared_.functions.end()) {
      step.kernel = local_function(*local->second, node);
      return;
    }
    ++shared_.operator_counts[type];
    const proto::OpSchema* schema = schema_of(node, step.opset);
    const auto native = native_operators().find(type);
    if (!is_own && (schema == nullptr || (native == native_operators().end() && !has_function(*schema)))) {
      const bool is_of_other_opset = native != native_operators().end();
      shared_.missing_operators.insert(is_of_other_opset ? text("{} in opset {}", type, step.opset)
                                                         : text("{:.80}", type));
      return;
    }
    for (const proto::AttributeProto& attribute : node.attribute()) add_attribute(attribute, step, scope);
    if (step.attributes.contains("seed")) step.draws = std::make_shared<std::atomic<std::uint64_t>>();
    if (schema != nullptr) apply_schema(*schema, node, step, scope);
    step.kernel = is_own                               ? Kernel(shared_.own_operators->at(type))
                  : native != native_operators().end() ? native->second
                                                       : step.expansion;
  }

  Compilation& shared_;
  Opsets opsets_;
  int depth_;
  Attributes arguments_;
  bool is_function_ = false;
  Slot next_slot_ = no_slot + 1;
};

}  // namespace

Block compile_function(const proto::FunctionProto& body, const Opsets& opsets, Attributes arguments) {
  Compilation compilation;
  Block block =
      FrameCompiler(compilation, opsets_of(body.opset_import(), opsets), 0, std::move(arguments)).function(body);
  compilation.require_all_operators();
  return block;
}

void compile_main_graph(Program& program) {
  const Opsets opsets = opsets_of(program.source.opset_import());
  program.opset = opsets.contains("") ? opsets.at("") : 0;
  const int newest = proto::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
  require(program.opset <= newest, "it uses opset {}, but this Kiln knows up to {}", program.opset, newest);
  Compilation compilation{.own_operators = &program.own_operators};
  for (const proto::FunctionProto& function : program.source.functions()) {
    const std::string type = qualified(function.domain(), function.name());
    require(!native_operators().contains(type),
            "it defines a function {:.80}, which is one of the standard's operators", type);
    compilation.functions[{type, function.overload()}] = &function;
  }
  program.body = FrameCompiler(compilation, opsets, 0).main_graph(program.source.graph(), program.body_inputs);
  compilation.require_all_operators();
  program.operator_counts = std::move(compilation.operator_counts);
}

}  // namespace kiln::detail::onnx

std::vector<kiln::onnx::OperatorInfo> kiln::onnx::supported_operators() {
  std::map<std::string, bool> found;
  for (const auto& schema : detail::onnx::proto::OpSchemaRegistry::get_all_schemas()) {
    if (detail::onnx::has_function(schema)) found[detail::onnx::qualified(schema.domain(), schema.Name())] = false;
  }
  for (const auto& [name, kernel] : detail::onnx::native_operators()) found[name] = true;
  std::vector<OperatorInfo> all;
  all.reserve(found.size());
  for (const auto& [name, is_native] : found) all.push_back({name, is_native});
  return all;
}
