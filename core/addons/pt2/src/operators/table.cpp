#include "formula.hpp"
#include "operators.hpp"

namespace kiln {
namespace detail::pt2 {
namespace {

std::vector<std::string_view> split_at(std::string_view whole, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (std::size_t first = 0; first < whole.size();) {
    const std::size_t end = std::min(whole.find(separator, first), whole.size());
    parts.push_back(whole.substr(first, end - first));
    first = end + separator.size();
  }
  return parts;
}

/// A list has no spaces: "[-2,-1]".
Argument default_in(std::string_view written) {
  if (written == "None") return {};
  if (written.starts_with('[')) return {map_operand(default_in, split_at(written.substr(1, written.size() - 2), ","))};
  if (written.starts_with('\'')) return {std::string(written.substr(1, written.size() - 2))};
  return {SizeFormula::parse(written).value().evaluate({})};
}

unsigned kind_of(const Argument& given, const Graph& graph) {
  if (given.slot() != no_slot) {
    const Recorded& value = graph.values[given.slot()];
    if (!value.is_tensor) return Accepted::number;
    return value.type->is_complex ? Accepted::complex : Accepted::tensor;
  }
  if (given.is_none()) return Accepted::none;
  if (given.as<Scalar>() != nullptr || given.as<bool>() != nullptr) return Accepted::number;
  if (given.as<std::complex<double>>() != nullptr) return Accepted::complex;
  if (given.as<std::string>() != nullptr) return Accepted::string;
  return given.as<std::shared_ptr<Graph>>() != nullptr ? Accepted::graph : Accepted::other;
}

std::optional<double> plain_number(const Argument& given) {
  if (const auto* truth = given.as<bool>()) return *truth;
  return given.as<Scalar>() != nullptr ? std::optional(given.as<Scalar>()->real()) : std::nullopt;
}

bool takes(const Overload& overload, const Overload::Parameter& parameter, const Argument& given, const Graph& graph) {
  if (parameter.is_fixed)
    return given.is_none() || (plain_number(given) && plain_number(given) == plain_number(*parameter.fallback));
  const auto is_among = [&](const Argument& item, unsigned kinds) {
    const bool takes_complex = overload.goes_by_parts && (kinds & Accepted::tensor) != 0;
    return (kind_of(item, graph) & (takes_complex ? kinds | Accepted::complex : kinds)) != 0;
  };
  const auto* items = given.as<Arguments>();
  if (items == nullptr) return is_among(given, parameter.accepted.alone);
  return parameter.accepted.in_a_list != 0 && std::ranges::all_of(*items, [&](const Argument& item) {
           return is_among(item, parameter.accepted.in_a_list);
         });
}

/// The file records the result's dtype, and the others choose only among ways to the same result.
bool changes_no_result(std::string_view argument) {
  return std::ranges::count(names("dtype", "copy", "implicit", "cudnn_enabled", "cudnn_enable", "sparse", "sparse_grad",
                                  "half_to_float", "compute_mode", "path", "stable"),
                            argument) > 0;
}

std::optional<Arguments> bound_to(const Overload& overload, const Node& node, const Graph& graph) {
  std::vector<std::optional<Argument>> values =
      map_operand([](const Overload::Parameter& each) { return each.fallback; }, overload.parameters);
  for (std::size_t i = 0; i < node.arguments.size(); ++i) {
    const auto& [name, given] = node.arguments[i];
    const auto named = std::ranges::find(overload.parameters, name, &Overload::Parameter::name);
    const std::size_t place = name.empty() ? i : static_cast<std::size_t>(named - overload.parameters.begin());
    if (place >= values.size()) {
      if (given.is_none() || changes_no_result(name)) continue;
      return std::nullopt;
    }
    if (given.is_none() && values[place]) continue;
    if (!takes(overload, overload.parameters[place], given, graph)) return std::nullopt;
    values[place] = given;
  }
  Arguments arguments;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!values[i]) return std::nullopt;
    if (!overload.parameters[i].is_fixed) arguments.push_back(std::move(*values[i]));
  }
  return arguments;
}

Arguments by_parts(const Overload& overload, Call& call) {
  Call of_real = call;
  of_real.part = Part::real;
  call.part = Part::imaginary;
  Arguments results = overload.invoke(overload.function, of_real);
  const Arguments imaginary = overload.invoke(overload.function, call);
  for (std::size_t i = 0; i < results.size(); ++i)
    results[i] = {Complex{take<Array>(call, results[i]), take<Array>(call, imaginary.at(i))}};
  return results;
}

}  // namespace

const OperatorTable& OperatorTable::instance() {
  static const OperatorTable all = [] {
    OperatorTable table;
    for (const auto add :
         {add_activations, add_arithmetic, add_arranging, add_comparisons, add_control_flow, add_convs,   add_creation,
          add_indexing,    add_linalg,     add_losses,    add_math,        add_norms,        add_order,   add_products,
          add_random,      add_reductions, add_resize,    add_sequences,   add_shapes,       add_complex, add_fourier})
      add(table);
    return table;
  }();
  return all;
}

void OperatorTable::add_overload(std::string_view signature, const std::vector<Accepted>& accepted, Overload overload) {
  const std::size_t open = signature.find('(');
  std::size_t passed = 0;
  for (const std::string_view written : split_at(signature.substr(open + 1, signature.size() - open - 2), ", ")) {
    const std::size_t end = written.find_first_of("=:");
    Overload::Parameter& parameter =
        overload.parameters.emplace_back(Overload::Parameter{std::string(written.substr(0, end))});
    if (end != written.npos) parameter.fallback = default_in(written.substr(end + 1));
    parameter.is_fixed = end != written.npos && written[end] == ':';
    if (!parameter.is_fixed && passed++ < accepted.size()) parameter.accepted = accepted[passed - 1];
  }
  require(passed == accepted.size(), "the signature {} does not fit its function", signature);
  for (const std::string_view name : split_at(signature.substr(0, open), "|"))
    overloads_.emplace(name.find('.') == name.npos ? text("aten.{}", name) : std::string(name), overload);
}

std::optional<Kernel> OperatorTable::bind(const Node& node, const Graph& graph, Step& step) const {
  std::string name = overloads_.contains(node.target()) ? node.target() : node.space + "." + node.name;
  // Each view has a twin that copies, which is all the same here.
  constexpr std::string_view suffix = "_copy";
  if (!overloads_.contains(name) && name.ends_with(suffix)) name.resize(name.size() - suffix.size());
  const bool is_complex = std::ranges::any_of(node.outputs, [&](Slot slot) {
    return graph.values[slot].type != nullptr && graph.values[slot].type->is_complex;
  });
  const bool wants_several = step.outputs.size() > 1 && std::any_of(step.outputs.begin() + 1, step.outputs.end(),
                                                                    [](Slot slot) { return slot != no_slot; });
  for (auto [entry, end] = overloads_.equal_range(name); entry != end; ++entry) {
    const Overload* overload = &entry->second;
    if (is_complex && !overload->goes_by_parts && !overload->gives_complex) continue;
    if (wants_several && overload->gives_one) continue;
    std::optional<Arguments> bound = bound_to(*overload, node, graph);
    if (!bound) continue;
    step.arguments = std::move(*bound);
    if (is_complex && overload->goes_by_parts) return [overload](Call& call) { return by_parts(*overload, call); };
    return [overload](Call& call) { return overload->invoke(overload->function, call); };
  }
  return std::nullopt;
}

std::vector<std::string> OperatorTable::names() const {
  std::set<std::string> all;
  for (const auto& [name, overload] : overloads_) {
    if (!name.starts_with("kiln.") && std::ranges::count(name, '.') == 1) all.insert(name);
  }
  return {all.begin(), all.end()};
}

}  // namespace detail::pt2

std::vector<std::string> pt2::supported_operators() { return detail::pt2::OperatorTable::instance().names(); }

}  // namespace kiln
