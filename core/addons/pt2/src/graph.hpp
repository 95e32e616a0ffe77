#pragma once

#include <complex>
#include <variant>

#include "kiln/pt2/node.hpp"
#include "scalar_type.hpp"

/// A program's graph as its file has it.
namespace kiln::detail::pt2 {

using kiln::pt2::Array;
using Arrays = std::vector<Array>;

struct Complex {
  Array re;
  Array im;
};

/// In a node, a slot of its graph. In a step, the number of one of its inputs.
struct Reference {
  std::size_t number;
};

struct Graph;
struct Block;
using Arguments = std::vector<Argument>;

/// What an operator takes or gives, and so also what a slot holds.
struct Argument {
  std::variant<std::monostate, Array, Complex, bool, Scalar, std::complex<double>, std::string, const ScalarType*,
               Arguments, Reference, std::shared_ptr<Graph>, std::shared_ptr<const Block>>
      value = {};

  template <class T>
  const T* as() const {
    return std::get_if<T>(&value);
  }
  bool is_none() const { return as<std::monostate>() != nullptr; }
  bool is_true() const { return as<bool>() != nullptr && *as<bool>(); }
  /// `no_slot` unless it is a `Reference`.
  Slot slot() const { return as<Reference>() != nullptr ? as<Reference>()->number : no_slot; }

  /// Calls `visit` on itself, or on each item if it is a list.
  void for_each(const std::function<void(Argument&)>& visit);
};

struct Size {
  /// At the inputs that the program was exported with; -1 if it depends on their values.
  std::int64_t example;
  /// Empty if the size is fixed.
  std::string formula = {};

  bool operator==(const Size&) const = default;
};

/// What the file says of a tensor or a number.
struct Recorded {
  std::string name = {};
  const ScalarType* type = nullptr;
  bool is_tensor = false;
  std::vector<Size> sizes = {};
  std::vector<Size> strides = {};
  Size offset = {0};
  std::string device = {};
};

struct Node {
  /// As in "aten", "sum" and "dim_IntList".
  std::string space;
  std::string name;
  std::string overload = {};
  /// A positional one has no name.
  std::vector<std::pair<std::string, Argument>> arguments = {};
  std::vector<Slot> outputs = {};
  bool is_under_no_grad = false;
  /// For a norm with running statistics: the inputs of the graph that hold them.
  std::vector<Slot> statistics = {};

  std::string target() const { return space + "." + name + (overload.empty() ? "" : "." + overload); }
  /// `None` if there is no such argument.
  const Argument& argument(std::string_view wanted) const;
  /// The slot of the first argument, or `no_slot`.
  Slot first() const { return arguments.empty() ? no_slot : arguments[0].second.slot(); }
  bool is(std::initializer_list<std::string_view> names) const;
  bool is_conv() const;
  bool is_dropout() const;
};

struct Graph {
  /// By slot.
  std::vector<Recorded> values = {Recorded()};
  /// An input that is no tensor and no open number has `no_slot`.
  std::vector<Slot> inputs = {};
  std::vector<Node> nodes = {};
  Arguments outputs = {};

  /// The memory that the values take, counted over all the graphs of a program.
  std::shared_ptr<std::size_t> bytes = std::make_shared<std::size_t>();

  Slot add_value(Recorded value);
  /// Null for an input.
  const Node* producer(Slot slot) const;
  /// For each slot, how many arguments and outputs read its elements.
  std::vector<std::size_t> reader_counts() const;
};

/// An input of a graph that is the same tensor as an earlier one.
struct Tie {
  std::size_t input;
  /// Whether only the earlier one has a gradient.
  bool is_detached;
};

/// Regions of `no_grad` and `autocast` are written out in their place. `ties` are by the number of the input.
Graph read_graph(const Json& json, const std::map<std::size_t, Tie>& ties);
/// The key and the value of a union in the schema.
std::pair<std::string_view, const Json&> choice_in(const Json& json);
Size read_size(const Json& json);
Recorded read_tensor_meta(const Json& json);

/// Rewrites every operator that changes a tensor into one that gives a new one. Returns, for each input that the graph
/// changes, the slot of its last value.
std::map<Slot, Slot> functionalize(Graph& graph);
/// Rewrites the nodes of a functional graph that would otherwise mean something else at other sizes or in another mode.
void generalize(Graph& graph);

}  // namespace kiln::detail::pt2
