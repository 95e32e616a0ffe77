#include "kiln/graph/any_op.hpp"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "kiln/base/open_sizes.hpp"

namespace kiln::graph {
namespace {

using detail::require;
using Erased = std::shared_ptr<const void>;

template <class O>
constexpr std::size_t spatial_axes = 0;
template <template <std::size_t> class O, std::size_t Axes>
constexpr std::size_t spatial_axes<O<Axes>> = Axes;
template <class Forward>
constexpr std::size_t spatial_axes<op::ResampleBackward<Forward>> = spatial_axes<Forward>;

/// Replaces the open sizes in an op or in one of its fields.
struct SizeReplacer {
  const detail::OpenSizes& owner;
  const std::function<SymInt(SymInt)>& replace;
  bool has_found_any = false;

  SymInt replaced(SymInt size) {
    has_found_any = has_found_any || size.is_open();
    return size.is_open() ? replace(size) : size;
  }

  void apply_to(SymInt& size) { size = replaced(size); }
  void apply_to(Scalar& number) {
    if (number.is_open()) number = replaced(number.size());
  }
  void apply_to(Dims& list) {
    has_found_any = has_found_any || list.is_open();
    Dims fresh;
    while (fresh.size() < list.size()) fresh.push_back(replaced(owner.entry_of(list, fresh.size())));
    list = fresh;
  }
  void apply_to(Shape& shape) {
    Dims sizes = shape.dims();
    apply_to(sizes);
    shape = sizes;
  }
  template <std::size_t Axes>
  void apply_to(PerAxis<Axes>& sizes) {
    for (std::size_t axis = 0; axis < Axes; ++axis) sizes.set(axis, replaced(sizes.sym(axis)));
  }
  template <class T>
  void apply_to([[maybe_unused]] T& field) {
    if constexpr (Described<T>) detail::for_each_field(field, [&](std::string_view, auto& each) { apply_to(each); });
  }
};

/// The type-erased interface of one op type, like a vtable.
struct OpType {
  std::string_view name;
  /// For an op that graph files name by its kind, such as "add" for `Binary`, the names of the kinds.
  std::span<const std::string_view> kinds;
  std::size_t axes;
  std::size_t fewest_operands;
  std::size_t most_operands;
  detail::AbsentOperands optional_operands;
  Erased (*copy)(const void*);
  /// Null if it has no open size.
  Erased (*with_sizes)(const void*, SizeReplacer);
  Erased (*parse)(const Json&);
  Json (*fields)(const void*);
  std::string_view (*own_name)(const void*);
  std::vector<TensorMeta> (*infer)(const void*, std::span<TensorMeta>, detail::AbsentOperands);
};

template <class O>
struct Erasure {
  static const O& of(const void* op) { return *static_cast<const O*>(op); }
  static Erased own(O op) {
    return {new O(std::move(op)), Deleter{[](const void* held) { delete static_cast<const O*>(held); }}};
  }
  using Deleter = void (*)(const void*);

  static std::vector<TensorMeta> infer(const void* erased, std::span<TensorMeta> operands,
                                       detail::AbsentOperands absent) {
    O op = of(erased);
    if constexpr (requires { op.device; }) op.device = Device::cpu();
    return detail::call_flat(detail::OperandMetas<O>{}, operands, absent,
                             [&](const auto&... each) { return op.infer(each...); });
  }

  static Erased with_sizes(const void* erased, SizeReplacer replacer) {
    O op = of(erased);
    replacer.apply_to(op);
    return replacer.has_found_any ? own(std::move(op)) : nullptr;
  }

  static std::span<const std::string_view> kinds() {
    if constexpr (requires { O::named_by_kind; }) {
      static constexpr auto all = names_of(decltype(O::kind){});
      return all;
    }
    return {};
  }

  template <class... Meta>
  static OpType type(detail::TypeList<Meta...>) {
    detail::AbsentOperands optional = 0;
    [[maybe_unused]] unsigned place = 0;
    ((optional |= (detail::is_a<Meta, std::optional> ? 1U : 0U) << place++), ...);
    return {.name = O::name,
            .kinds = kinds(),
            .axes = spatial_axes<O>,
            .fewest_operands = (std::size_t{0} + ... + !detail::is_a<Meta, std::optional>),
            .most_operands = (detail::is_a<Meta, std::vector> || ...) ? SIZE_MAX : sizeof...(Meta),
            .optional_operands = optional,
            .copy = [](const void* op) { return own(of(op)); },
            .with_sizes = with_sizes,
            .parse = [](const Json& fields) { return own(from_json<O>(fields)); },
            .fields = [](const void* op) { return to_json(of(op)); },
            .own_name = [](const void* op) { return name_of(of(op)); },
            .infer = infer};
  }
};

const std::vector<OpType>& op_types() {
  static const auto types = []<class... O>(detail::TypeList<O...>) {
    return std::vector{Erasure<O>::type(detail::OperandMetas<O>{})...};
  }(op::All{});
  return types;
}

/// The op types called `name`: one, or one for each number of spatial axes.
const std::vector<std::size_t>& types_called(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, std::vector<std::size_t>> all;
    for (std::size_t i = 0; i < op_types().size(); ++i) {
      if (op_types()[i].kinds.empty()) all[op_types()[i].name].push_back(i);
      for (const std::string_view kind : op_types()[i].kinds) all[kind].push_back(i);
    }
    return all;
  }();
  const auto found = by_name.find(name);
  require(found != by_name.end(), "there is no op called '{:.80}'", name);
  return found->second;
}

std::size_t axes_of_call(std::string_view name, const Json& attributes, std::span<const TensorMeta> operands) {
  if (name.starts_with("pad")) {
    const std::size_t axes = detail::in_context(name, [&] { return attributes.at("padding").items().size(); });
    require(axes >= 1 && axes <= max_spatial_axes, "{}: the padding has {} entries; expected 1, 2 or 3", name, axes);
    return axes;
  }
  require(!operands.empty(), "{}: it has no input", name);
  const Shape& shape = operands[0].shape;
  require(shape.rank() >= 3 && shape.rank() <= 5, "{}: the input {} must be [N, C] and 1, 2 or 3 spatial axes", name,
          shape);
  return shape.rank() - 2;
}

}  // namespace

AnyOp::AnyOp(std::size_t type, const void* op) : AnyOp(type, op_types()[type].copy(op)) {}

AnyOp AnyOp::parse(std::string_view name, const Json& attributes, std::span<const TensorMeta> operands) {
  const std::vector<std::size_t>& candidates = types_called(name);
  const std::size_t axes = candidates.size() > 1 ? axes_of_call(name, attributes, operands) : 0;
  const std::size_t type = *std::ranges::find(candidates, axes, [](std::size_t i) { return op_types()[i].axes; });
  return detail::in_context(detail::text("the attributes of {}", name), [&] {
    if (op_types()[type].kinds.empty()) return AnyOp(type, op_types()[type].parse(attributes));
    require(attributes.find("kind") == nullptr, "'kind' is unknown");
    Json fields = attributes;
    fields.add("kind", name);
    return AnyOp(type, op_types()[type].parse(fields));
  });
}

std::string_view AnyOp::name() const { return op_types()[type_].own_name(op_.get()); }

Json AnyOp::attributes() const {
  Json fields = op_types()[type_].fields(op_.get());
  if (op_types()[type_].kinds.empty()) return fields;
  Json others = Json::object();
  for (const std::string& key : fields.keys()) {
    if (key != "kind" && fields.at(key).type() != Json::Type::null) others.add(key, fields.at(key));
  }
  return others;
}

std::vector<TensorMeta> AnyOp::infer(std::vector<TensorMeta> operands) const {
  const OpType& type = op_types()[type_];
  require(operands.size() >= type.fewest_operands, "{}: it has {} inputs, but needs {}", name(), operands.size(),
          type.fewest_operands);
  const std::size_t positions = operands.size() + static_cast<std::size_t>(std::popcount(absent_));
  require(positions <= type.most_operands, "{}: it has {} inputs, but takes at most {}", name(), positions,
          type.most_operands);
  return type.infer(op_.get(), operands, absent_);
}

AnyOp AnyOp::without_operands(std::uint32_t positions) const {
  const std::uint32_t required = positions & ~op_types()[type_].optional_operands;
  require(required == 0, "{}: input {} is left out, but is not optional", name(), std::countr_zero(required));
  AnyOp changed = *this;
  changed.absent_ = positions;
  return changed;
}

AnyOp AnyOp::with_sizes(const detail::OpenSizes& owner, const std::function<SymInt(SymInt)>& replace) const {
  AnyOp changed = *this;
  if (Erased op = op_types()[type_].with_sizes(op_.get(), {owner, replace})) changed.op_ = std::move(op);
  return changed;
}

bool AnyOp::has_open_sizes() const {
  return op_types()[type_].with_sizes(op_.get(), {{}, [](SymInt size) { return size; }}) != nullptr;
}

bool AnyOp::operator==(const AnyOp& other) const {
  return type_ == other.type_ && absent_ == other.absent_ &&
         op_types()[type_].fields(op_.get()) == op_types()[type_].fields(other.op_.get());
}

std::string to_string(const AnyOp& op) { return detail::call_text(op.name(), op.attributes()); }

}  // namespace kiln::graph
