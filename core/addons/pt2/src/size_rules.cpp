#include "size_rules.hpp"

namespace kiln::detail::pt2 {
namespace {

std::optional<std::int64_t> bound_in(const Json& json) {
  return json.type() == Json::Type::null ? std::nullopt : std::optional(json.integer());
}

}  // namespace

SizeRules::SizeRules(const Json& model, const std::vector<Recorded>& inputs) {
  SizeFormula::Known examples;
  const auto add = [&](const std::string& name, std::string described, const Size& size) {
    examples[name] = size.example;
    if (size.formula.empty()) return;
    open_.push_back({name, std::move(described), size.example, SizeFormula::parse(size.formula)});
    if (!open_.back().formula || open_.back().formula->names().size() > 1) unread_ = size.formula;
  };
  const Json& listed = model.at("graph_module").at("graph").at("sym_int_values");
  std::map<std::string_view, const Json*> numbers;
  for (std::size_t i = 0; i < listed.keys().size(); ++i) numbers[listed.keys()[i]] = &listed.values()[i];
  for (const Recorded& input : inputs) {
    for (std::size_t axis = 0; axis < input.sizes.size(); ++axis) {
      add(SizeFormula::name_of_size(input.name, axis), text("size {} of the input '{:.80}'", axis, input.name),
          input.sizes[axis]);
    }
    if (!input.is_tensor && numbers.contains(input.name))
      add(input.name, text("the input '{:.80}'", input.name), read_size(*numbers.at(input.name)));
  }
  // A symbol by itself comes before any formula of it.
  std::ranges::stable_partition(open_, [](const Open& open) { return open.formula && !open.formula->name.empty(); });

  const Json& ranges = model.at("range_constraints");
  for (std::size_t i = 0; i < ranges.keys().size(); ++i)
    ranges_[ranges.keys()[i]] = {bound_in(ranges.values()[i].at("min_val")),
                                 bound_in(ranges.values()[i].at("max_val"))};
  if (const Json* guards = model.find("guards_code")) {
    for (const Json& guard : guards->items()) add_guard(guard.string(), examples);
  }
}

void SizeRules::add_guard(const std::string& guard, const SizeFormula::Known& examples) {
  // Kiln's results do not depend on how an input lies in memory.
  if (guard.find(".stride()") != guard.npos || guard.find(".storage_offset()") != guard.npos) return;
  std::optional<SizeFormula> formula = SizeFormula::parse(guard);
  if (formula &&
      std::ranges::all_of(formula->names(), [&](const std::string& name) { return examples.contains(name); }))
    guards_.emplace_back(guard, std::move(*formula));
  else
    unread_ = guard;
}

void SizeRules::check_open(const Open& open, SizeFormula::Known& values) const {
  const SymInt size = as_size(values.at(open.name));
  if (unread_) {
    return require(
        size == open.example,
        "{} is {}, but Kiln takes only the {} that it was exported with, since it cannot read the rule {:.300}",
        open.described, size, open.example, *unread_);
  }
  const SizeFormula& formula = open.formula.value();
  const auto at = [&](const std::string& symbol, SymInt value) { return as_size(formula.evaluate({{symbol, value}})); };
  for (const std::string& symbol : formula.names()) {
    if (values.contains(symbol)) continue;
    // PyTorch allows only formulas of the form a * symbol + b.
    const SymInt offset = at(symbol, 0);
    const SymInt value = combine_sizes(SizeOp::divide, combine_sizes(SizeOp::subtract, size, offset),
                                       combine_sizes(SizeOp::subtract, at(symbol, 1), offset));
    values[symbol] = value;
    const auto [least, most] = ranges_.contains(symbol) ? ranges_.at(symbol) : Range{};
    // PyTorch assumes at least 2 while it traces, and lets 0 and 1 pass all the same.
    const bool is_too_small = least > 2 && value < *least;
    if (!is_too_small && !(most && value > *most)) continue;
    fail("{} is {}, but the program takes {} {}", open.described, size, is_too_small ? "at least" : "at most",
         at(symbol, is_too_small ? *least : *most));
  }
  const SymInt expected = as_size(formula.evaluate(values));
  require(size == expected, "{} is {}, but the program needs {} there, to go with its other sizes", open.described,
          size, expected);
}

void SizeRules::check(SizeFormula::Known values) const {
  for (const Open& open : open_) check_open(open, values);
  for (const auto& [guard, formula] : guards_) {
    require(is_nonzero(formula.evaluate(values)), "the program was exported only for inputs with {:.300}", guard);
  }
}

}  // namespace kiln::detail::pt2
