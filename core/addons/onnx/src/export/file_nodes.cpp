#include "file_nodes.hpp"

#include "proto.hpp"

namespace kiln::detail::onnx {
namespace {

void add_attribute(proto::AttributeProto& attribute, const std::string& name, const Settings::mapped_type& value) {
  using Type = proto::AttributeProto;
  attribute.set_name(name);
  attribute.set_type(std::array{Type::INT, Type::FLOAT, Type::STRING, Type::INTS, Type::STRINGS}[value.index()]);
  if (const auto* number = std::get_if<std::int64_t>(&value)) attribute.set_i(*number);
  if (const auto* real = std::get_if<double>(&value)) attribute.set_f(static_cast<float>(*real));
  if (const auto* word = std::get_if<std::string>(&value)) attribute.set_s(*word);
  if (const auto* numbers = std::get_if<Ints>(&value)) attribute.mutable_ints()->Add(numbers->begin(), numbers->end());
  if (const auto* words = std::get_if<Names>(&value)) attribute.mutable_strings()->Add(words->begin(), words->end());
}

}  // namespace

FileNodes::FileNodes(proto::GraphProto& file, const graph::Graph& source, std::span<const graph::Input> inputs)
    : file_(file),
      sizes_(source.open_sizes()),
      inputs_(inputs),
      formulas_{.sizes = &sizes_,
                .constant = [this](std::int64_t number) { return integer(number); },
                .open_size = [this](const std::string& name) { return input_size(name); },
                .combine = [this](SizeOp op, const Name& a, const Name& b) { return combined(op, a, b); }} {
  for (const graph::Graph::NamedValue& value : source.values()) taken_.insert(value.name);
}

Names FileNodes::add(std::string_view type, const Names& inputs, const Settings& settings, std::size_t outputs) {
  proto::NodeProto& node = *file_.add_node();
  node.set_op_type(std::string(type));
  for (const Name& input : inputs) node.add_input(input);
  for (const auto& [name, value] : settings) add_attribute(*node.add_attribute(), name, value);
  Names made;
  while (made.size() < outputs) node.add_output(made.emplace_back(fresh_name(type)));
  return made;
}

// As a node, since an initializer of floats would count as a parameter.
Name FileNodes::literal(const TensorData& data) {
  proto::TensorProto tensor;
  store_tensor(data, tensor);
  Name& name = literals_[tensor.SerializeAsString()];
  if (!name.empty()) return name;
  name = add("Constant", {})[0];
  proto::AttributeProto& value = *file_.mutable_node()->rbegin()->add_attribute();
  value.set_name("value");
  value.set_type(proto::AttributeProto::TENSOR);
  *value.mutable_t() = std::move(tensor);
  return name;
}

Name FileNodes::size(SymInt size) { return formulas_(sizes_.formula_of(size)); }

Name FileNodes::fresh_name(std::string_view type) {
  for (std::size_t number = taken_.size();; ++number) {
    if (const auto [name, is_new] = taken_.insert(text("{}_{}", type, number)); is_new) return *name;
  }
}

Name FileNodes::axis_size(const Name& x, std::size_t axis) {
  const auto dim = static_cast<std::int64_t>(axis);
  return add("Shape", {x}, {{"start", dim}, {"end", dim + 1}})[0];
}

Name FileNodes::input_size(const std::string& name) {
  for (const graph::Input& input : inputs_) {
    const auto found = std::ranges::find(input.size_names, name);
    if (found != input.size_names.end()) return axis_size(input.name, found - input.size_names.begin());
  }
  fail("no input has the open size {}", name);
}

Name FileNodes::combined(SizeOp op, const Name& a, const Name& b) {
  switch (op) {
    case SizeOp::add: return add("Add", {a, b})[0];
    case SizeOp::subtract: return add("Sub", {a, b})[0];
    case SizeOp::multiply: return add("Mul", {a, b})[0];
    case SizeOp::divide: return add("Div", {a, b})[0];
    case SizeOp::remainder: return add("Sub", {a, add("Mul", {add("Div", {a, b})[0], b})[0]})[0];
    case SizeOp::min: return add("Min", {a, b})[0];
    case SizeOp::max: return add("Max", {a, b})[0];
    case SizeOp::broadcast: break;
  }
  return add("Where", {add("Equal", {a, integer(1)})[0], b, a})[0];
}

void FileNodes::drop_unused() {
  std::set<Name> needed;
  for (const proto::ValueInfoProto& output : file_.output()) needed.insert(output.name());
  const auto is_unused = [&](const proto::NodeProto& node) {
    return std::ranges::none_of(node.output(), [&](const Name& name) { return needed.contains(name); });
  };
  for (auto node = file_.node().rbegin(); node != file_.node().rend(); ++node) {
    if (!is_unused(*node)) needed.insert(node->input().begin(), node->input().end());
  }
  remove_where(*file_.mutable_node(), is_unused);
}

// ONNX has no assertion, but an index that is out of range is an error in every runtime.
Name FileNodes::guard(const Name& a, Relation relation, const Name& b, const std::string& needed) {
  Name fails;
  switch (relation) {
    case Relation::equal: fails = add("Not", add("Equal", {a, b}))[0]; break;
    case Relation::unequal: fails = add("Equal", {a, b})[0]; break;
    case Relation::at_least: fails = add("Less", {a, b})[0]; break;
    case Relation::at_most: fails = add("Greater", {a, b})[0]; break;
  }
  Name zero = add("Gather", {integer(0), converted(fails, DType::i64)})[0];
  file_.mutable_node()->rbegin()->set_name("the model needs " + needed);
  return zero;
}

Names FileNodes::guards() {
  Names zeros;
  std::map<std::string, const graph::Input*> first_with;
  for (const graph::Input& input : inputs_) {
    for (std::size_t axis = 0; axis < input.size_names.size(); ++axis) {
      const std::string& name = input.size_names[axis];
      if (name.empty() || first_with.try_emplace(name, &input).second) continue;
      const Name own = axis_size(input.name, axis);
      zeros.push_back(guard(own, Relation::equal, input_size(name),
                            text("one {} in '{}' and '{}'", name, first_with[name]->name, input.name)));
    }
  }
  for (const SizeCondition& condition : sizes_.conditions()) {
    const Name size = formulas_(condition.size);
    zeros.push_back(guard(size, condition.relation, integer(condition.number), sizes_.text_of(condition)));
  }
  return zeros;
}

Name FileNodes::plus_zero(const Name& x, DType dtype, const Name& zero) {
  return add(dtype == DType::boolean ? "Or" : "Add", {x, converted(zero, dtype)})[0];
}

bool FileNodes::has_output_of_input_values() const {
  std::set<Name> found;
  for (const graph::Input& input : inputs_) found.insert(input.name);
  const auto is_found = [&](const Name& name) { return found.contains(name); };
  for (const proto::NodeProto& node : file_.node()) {
    const bool reads_values = node.op_type() != "Shape" && node.op_type() != "Size";
    if (reads_values && std::ranges::any_of(node.input(), is_found))
      found.insert(node.output().begin(), node.output().end());
  }
  return std::ranges::any_of(file_.output(), is_found, [](const proto::ValueInfoProto& port) { return port.name(); });
}

void FileNodes::guard_inputs() {
  // The guards will come first, so they cannot use what has been written.
  literals_.clear();
  formulas_.known.clear();
  const int unguarded = file_.node_size();
  const Names zeros = guards();
  if (zeros.empty()) return;
  Name zero = zeros[0];
  for (const Name& next : std::span(zeros).subspan(1)) zero = combined(SizeOp::add, zero, next);
  zero = add("Squeeze", {zero})[0];
  // Adding that 0 to the inputs makes a runtime check before it computes anything else.
  std::map<Name, Name> checked;
  for (const graph::Input& input : inputs_) checked[input.name] = plus_zero(input.name, input.dtype.value(), zero);
  auto& nodes = *file_.mutable_node();
  for (int i = 0; i < unguarded; ++i) {
    for (Name& name : *nodes[i].mutable_input()) {
      if (checked.contains(name)) name = checked[name];
    }
  }
  std::rotate(nodes.pointer_begin(), nodes.pointer_begin() + unguarded, nodes.pointer_end());
  if (!has_output_of_input_values()) make_output_need(zero);
}

void FileNodes::make_output_need(const Name& zero) {
  const proto::ValueInfoProto& output = file_.output(0);
  const Name unchecked = fresh_name("Unchecked");
  for (proto::NodeProto& node : *file_.mutable_node()) {
    std::ranges::replace(*node.mutable_input(), output.name(), unchecked);
    std::ranges::replace(*node.mutable_output(), output.name(), unchecked);
  }
  plus_zero(unchecked, ElementType::numbered(output.type().tensor_type().elem_type()).held_in, zero);
  file_.mutable_node()->rbegin()->set_output(0, output.name());
}

}  // namespace kiln::detail::onnx
