// Kiln's tensors never change. So a write gives a new value to its target and to each tensor that the target is a view
// of, and any other view of those is taken again when it is next read.

#include "views.hpp"

namespace kiln::detail::pt2 {
namespace {

Argument value_in(Slot slot) { return {Reference{slot}}; }

/// The operator that `name` is the in-place form of: "add" for "add_", and "__and__" for "__iand__".
std::optional<std::string> out_of_place(const std::string& name) {
  if (name.starts_with("__i") && name != "__invert__") return "__" + name.substr(3);
  if (name.ends_with('_') && !name.ends_with("__")) return name.substr(0, name.size() - 1);
  return std::nullopt;
}

class Functionalizer {
 public:
  explicit Functionalizer(Graph& graph) : graph_(graph) {}

  std::map<Slot, Slot> run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      const std::string label = node.target();
      in_context(text("{:.80}", label), [&] { add(std::move(node)); });
    }
    for (Argument& output : graph_.outputs) update(output);
    std::map<Slot, Slot> changed;
    for (const Slot input : graph_.inputs) {
      if (writes_[input] > 0) changed[input] = read(input);
    }
    return changed;
  }

 private:
  struct View {
    ViewKind kind;
    /// It made the view as its output number `place`.
    std::shared_ptr<const Node> node;
    std::size_t place;
    Slot parent;
    Slot root;
    std::size_t depth;
    /// How often the root had been written when the view was last taken.
    std::size_t seen_writes;
  };

  /// The result of an in-place operator is its target under another name.
  Slot tensor_of(Slot slot) const { return targets_.contains(slot) ? targets_.at(slot) : slot; }
  Slot root_of(Slot tensor) const { return views_.contains(tensor) ? views_.at(tensor).root : tensor; }
  Slot value_like(Slot slot) { return graph_.add_value(graph_.values[slot]); }

  void update(Argument& argument) {
    argument.for_each([&](Argument& item) {
      if (item.slot() != no_slot) item = value_in(read(item.slot()));
    });
  }

  /// The slot that has the present value.
  Slot read(Slot slot) {
    const Slot tensor = tensor_of(slot);
    const auto found = views_.find(tensor);
    if (found != views_.end() && found->second.seen_writes != writes_[found->second.root]) {
      found->second.seen_writes = writes_[found->second.root];
      present_[tensor] = view_again(found->second, read(parent_of(found->second)));
    }
    return present_.contains(tensor) ? present_.at(tensor) : tensor;
  }

  static Slot parent_of(const View& view) {
    constexpr std::size_t deepest = 200;
    require(view.depth <= deepest, "views of a tensor that is written nest deeper than the limit of {}", deepest);
    return view.parent;
  }

  /// The same view of `operand`, which may have another dtype.
  Slot view_again(const View& view, Slot operand, const ScalarType* type = nullptr) {
    Node node = *view.node;
    *viewed_operand(node, view.place) = value_in(operand);
    for (Slot& output : node.outputs) {
      output = value_like(output);
      if (type != nullptr) graph_.values[output].type = type;
    }
    return graph_.nodes.emplace_back(std::move(node)).outputs[view.place];
  }

  /// Adds a node whose result is like the tensor in `like`.
  Slot emit(const std::string& space, const std::string& name, const std::vector<Slot>& operands, Slot like) {
    Node node{.space = space, .name = name, .outputs = {value_like(like)}};
    for (const Slot operand : operands) node.arguments.emplace_back("", value_in(operand));
    return graph_.nodes.emplace_back(std::move(node)).outputs[0];
  }

  /// The parent of `view` after `values` were written to that.
  Slot parent_after(const View& view, Slot values) {
    const Slot parent = read(parent_of(view));
    const Node& made_by = *view.node;
    switch (view.kind) {
      case ViewKind::reshape: return emit("aten", "reshape_as", {values, parent}, parent);
      case ViewKind::detach: return emit("kiln", "with_values", {parent, values}, parent);
      case ViewKind::part: {
        const Slot result = emit("aten", made_by.name + "_scatter", {parent, values}, parent);
        auto& arguments = graph_.nodes.back().arguments;
        arguments.insert(arguments.end(), made_by.arguments.begin() + 1, made_by.arguments.end());
        return result;
      }
      case ViewKind::complex: {
        if (made_by.name == "view_as_real") return emit("aten", "view_as_complex", {values}, parent);
        if (made_by.name == "view_as_complex") return emit("aten", "view_as_real", {values}, parent);
        const bool is_real = made_by.name == "real";
        const Slot other = emit("aten", is_real ? "imag" : "real", {parent}, values);
        return emit("aten", "complex", {is_real ? values : other, is_real ? other : values}, parent);
      }
      case ViewKind::elements: {
        const ScalarType* integers = &ScalarType::of(DType::i64);
        const Slot positions = emit("kiln", "positions", {parent}, parent);
        graph_.values[positions].type = integers;
        return emit("aten", "put", {parent, view_again(view, positions, integers), values}, parent);
      }
      case ViewKind::none:
      case ViewKind::unknown: break;
    }
    fail("it writes to the result of {:.80}, which Kiln does not implement", made_by.target());
  }

  void write(Slot slot, Slot values, bool is_under_no_grad) {
    Slot tensor = tensor_of(slot);
    const Slot root = root_of(tensor);
    for (; tensor != root; tensor = views_.at(tensor).parent) values = parent_after(views_.at(tensor), values);
    if (is_under_no_grad) values = emit("kiln", "with_values", {read(root), values}, root);
    present_[root] = values;
    ++writes_[root];
  }

  /// For each result of a node whose arguments are not yet updated, the tensor that it may be a view of.
  std::vector<Slot> parents_of(Node& node) const {
    std::vector<Slot> parents;
    while (parents.size() < node.outputs.size()) {
      const Argument* operand = viewed_operand(node, parents.size());
      parents.push_back(operand != nullptr ? tensor_of(operand->slot()) : no_slot);
    }
    return parents;
  }

  void note_views(const Node& node, const std::vector<Slot>& parents) {
    const ViewKind kind = view_kind_of(node, graph_);
    if (kind == ViewKind::none) return;
    const auto shared = std::make_shared<const Node>(node);
    for (std::size_t place = 0; place < node.outputs.size(); ++place) {
      const Slot parent = parents[place];
      if (parent == no_slot || node.outputs[place] == no_slot) continue;
      const Slot root = root_of(parent);
      const std::size_t depth = parent == root ? 1 : views_.at(parent).depth + 1;
      views_[node.outputs[place]] = {kind, shared, place, parent, root, depth, writes_[root]};
    }
  }

  /// These change their running statistics, though neither their names nor their schemas say so.
  static bool updates_statistics(const Node& node) {
    const Argument& flag = node.argument(node.name == "instance_norm" ? "use_input_stats" : "training");
    return node.is({"batch_norm", "instance_norm", "native_batch_norm", "_native_batch_norm_legit",
                    "_native_batch_norm_legit_functional"}) &&
           flag.is_true() && node.argument("running_mean").slot() != no_slot &&
           node.argument("running_var").slot() != no_slot && !node.outputs.empty();
  }

  /// Kiln's operators give the new statistics as two more results.
  void add_norm(Node node) {
    const bool is_functional = node.name.ends_with("_functional");
    const std::array given{node.argument("running_mean").slot(), node.argument("running_var").slot()};
    for (auto& [name, argument] : node.arguments) update(argument);
    if (!is_functional) node.outputs.insert(node.outputs.end(), {value_like(given[0]), value_like(given[1])});
    require(node.outputs.size() > given.size(), "it has too few results");
    const std::array fresh{node.outputs.end()[-2], node.outputs.back()};
    for (std::size_t i = 0; i < given.size(); ++i) {
      const Slot origin = statistics_.contains(given[i]) ? statistics_.at(given[i]) : tensor_of(given[i]);
      node.statistics.push_back(statistics_[fresh[i]] = origin);
    }
    graph_.nodes.push_back(std::move(node));
    for (std::size_t i = 0; !is_functional && i < given.size(); ++i) write(given[i], fresh[i], false);
  }

  /// The caller may fill an input's memory again, so only there is a copy worth making.
  void keep_copy_of_input(Node& node, Slot operand) const {
    if (!node.is({"clone"}) || !std::ranges::binary_search(inputs_, root_of(operand))) return;
    node.space = "kiln";
    node.name = "copied";
  }

  /// `as_strided` needs to know how its operand lies in memory.
  void add_memory_order(Node& node, Slot operand) const {
    const Recorded& layout = graph_.values[operand];
    const std::optional<Dims> order = node.is({"as_strided"}) ? dense_order_of(layout) : std::nullopt;
    if (!order || layout.offset != Size{0}) return;
    Arguments axes;
    for (const std::int64_t axis : *order) axes.push_back({Scalar(axis)});
    node.arguments.emplace_back("memory_order", Argument{axes});
  }

  void add(Node node) {
    if (updates_statistics(node)) return add_norm(std::move(node));
    if (is_identity(node, graph_)) node.is_under_no_grad = false;
    const Slot operand = tensor_of(node.first());
    const std::vector<Slot> parents = parents_of(node);
    Slot target = node.space == "aten" ? node.argument("out").slot() : no_slot;
    if (target != no_slot) {
      std::erase_if(node.arguments, [](const auto& named) { return named.first == "out"; });
      node.overload.clear();
    }
    if (const auto name = node.space == "aten" ? out_of_place(node.name) : std::nullopt) {
      // Without `p`, the other form would take the probabilities from the tensor.
      if (*name == "bernoulli" && node.arguments.size() == 1) node.arguments.emplace_back("p", Argument{Scalar(0.5)});
      node.name = *name;
      node.overload.clear();
      // `squeeze_` and its like change no element, and later nodes read their result.
      if (view_kind_of(node, graph_) == ViewKind::none || node.is_dropout()) target = operand;
      if (!node.arguments.empty() && node.is_dropout()) node.arguments[0].first = "input";
    }
    for (auto& [name, argument] : node.arguments) update(argument);
    if (target == no_slot) note_views(node, parents);
    keep_copy_of_input(node, operand);
    add_memory_order(node, operand);
    const Node& added = graph_.nodes.emplace_back(std::move(node));
    if (target == no_slot) return;
    require(added.outputs.size() == 1 && added.outputs[0] != no_slot, "it changes a tensor, but has no single result");
    const Slot result = added.outputs[0];
    write(target, result, added.is_under_no_grad);
    targets_[result] = tensor_of(target);
  }

  static std::vector<Slot> in_order(std::vector<Slot> slots) {
    std::ranges::sort(slots);
    return slots;
  }

  Graph& graph_;
  std::vector<Slot> inputs_ = in_order(graph_.inputs);
  std::map<Slot, View> views_;
  std::map<Slot, Slot> targets_;
  std::map<Slot, Slot> present_;
  std::map<Slot, std::size_t> writes_;
  /// For new running statistics, the input that they started from.
  std::map<Slot, Slot> statistics_;
};

}  // namespace

std::map<Slot, Slot> functionalize(Graph& graph) { return Functionalizer(graph).run(); }

}  // namespace kiln::detail::pt2
