// The operators that Kiln does not have: a user's own, and ATen's.

#include "operators/table.hpp"

namespace kiln {
namespace detail::pt2 {
namespace {

Arguments as_results(const Call& call, const AnyHandles& tensors) {
  Arguments results;
  for (const Array y : tensors) {
    const std::size_t place = results.size();
    const ScalarType* type = place < call.step.results.size() ? call.step.results[place].type : nullptr;
    results.push_back(type != nullptr && type->is_complex ? Argument{unpacked(y)} : Argument{y});
  }
  return results;
}

AtenArgument for_aten(const Argument& given, AnyHandles& tensors) {
  const auto convert = [&]<class T>(const T& value) -> AtenArgument {
    if constexpr (std::same_as<T, Array>) {
      tensors.push_back(value);
      return {AtenTensor{tensors.size() - 1}};
    } else if constexpr (std::same_as<T, Complex>) {
      tensors.push_back(packed(value));
      return {AtenTensor{tensors.size() - 1, true}};
    } else if constexpr (std::same_as<T, Arguments>) {
      return {map_operand([&](const Argument& item) { return for_aten(item, tensors); }, value)};
    } else if constexpr (std::same_as<T, const ScalarType*>) {
      require(!value->is_complex, "Kiln cannot pass the dtype {} to ATen", value->name);
      return {value->held_in()};
    } else if constexpr (is_one_of<T, std::monostate, bool, Scalar, std::complex<double>, std::string>) {
      return {value};
    } else {
      fail("ATen takes no graph");
    }
  };
  return std::visit(convert, given.value);
}

const Argument* find_argument(const Call& call, std::string_view name) {
  const auto found = std::ranges::find(call.step.names, name);
  return found != call.step.names.end() ? &call.arguments[found - call.step.names.begin()] : nullptr;
}

}  // namespace

Kernel aten_kernel(const Node& node) {
  return [name = node.target().substr(node.space.size() + 1)](Call& call) {
    AtenCall aten{.name = name, .arguments = {}};
    AnyHandles tensors;
    for (std::size_t i = 0; i < call.arguments.size(); ++i) {
      const std::string& keyword = call.step.names[i];
      if (keyword == "train" || keyword == "training") call.arguments[i] = {call.trains(call.arguments[i].is_true())};
      aten.arguments.push_back({for_aten(call.arguments[i], tensors).value, keyword});
    }
    AnyHandles results = kiln::AnyBackend::call_aten(aten, tensors);
    // An operator without operands has made its results on the CPU. The interpreter fills in the model's device.
    if (tensors.empty())
      results = map_operand([](const AnyHandle& y) { return Interpreted::run(op::ToDevice{}, y); }, results);
    return as_results(call, results);
  };
}

Kernel own_kernel(kiln::pt2::Operator function) {
  return [function = std::move(function)](Call& call) {
    for (Argument& argument : call.arguments) {
      argument.for_each([](Argument& item) {
        if (const auto* z = item.as<Complex>()) item = {packed(*z)};
      });
    }
    const Arrays results = function(kiln::pt2::Node(call));
    return as_results(call, {results.begin(), results.end()});
  };
}

}  // namespace detail::pt2

namespace pt2 {

template <class T>
T Node::argument(std::string_view name) const {
  const detail::pt2::Argument* found = detail::pt2::find_argument(call_, name);
  detail::require(found != nullptr, "it has no argument '{}'", name);
  return detail::in_context(detail::text("its argument '{}'", name),
                            [&] { return detail::pt2::take<T>(call_, *found); });
}

bool Node::has(std::string_view name) const {
  const detail::pt2::Argument* found = detail::pt2::find_argument(call_, name);
  return found != nullptr && !found->is_none();
}

Array Node::tensor(std::string_view name) const { return argument<Array>(name); }
std::vector<Array> Node::tensors(std::string_view name) const { return argument<std::vector<Array>>(name); }
bool Node::boolean(std::string_view name) const { return argument<bool>(name); }
std::int64_t Node::integer(std::string_view name) const { return argument<std::int64_t>(name); }
std::vector<std::int64_t> Node::integers(std::string_view name) const { return argument<detail::pt2::Ints>(name); }
double Node::real(std::string_view name) const { return argument<double>(name); }
std::vector<double> Node::reals(std::string_view name) const { return argument<std::vector<double>>(name); }
std::string Node::string(std::string_view name) const { return argument<std::string>(name); }

}  // namespace pt2
}  // namespace kiln
