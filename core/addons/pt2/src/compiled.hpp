#pragma once

#include "archive.hpp"
#include "size_rules.hpp"
#include "step.hpp"

namespace kiln::detail::pt2 {

/// What feeds one input of the graph.
struct Source {
  enum class Kind : std::uint8_t { nothing, user, stored, constant };

  Kind kind = Kind::nothing;
  /// For a stored tensor or a constant, its first name.
  std::string name = {};
};

/// What stands behind a `Program`.
struct Compiled {
  Archive archive;
  kiln::pt2::Operators own_operators;
  /// The file's tensors that are no weights. One that the program changes is a buffer of the model too.
  StateDict constants = {};

  /// It is functional. Its outputs are the program's, and then the last values of the inputs that it changes.
  Graph graph = {};
  /// How many of the graph's outputs are the program's.
  std::size_t output_count = 0;
  /// One for each input of the graph.
  std::vector<Source> sources = {};
  /// For each output of the graph: its name, or the source that it is the new value of.
  std::vector<Source> results = {};
  Block body = {};
  SizeRules size_rules = {};

  std::vector<graph::Port> inputs = {};
  std::vector<graph::Port> outputs = {};
  std::string torch_version = {};
  std::map<std::string, std::int64_t> operator_counts = {};
  std::set<std::string> missing_operators = {};
  std::optional<std::string_view> obstacle = {};
  std::set<std::string> changed_buffers = {};
  /// Those of them that change only in training.
  std::set<std::string> statistics = {};
  StoredNames stored_names = {};
  NamedUsages usages = {};
};

/// Fills in `graph`, `output_count`, `sources`, `results` and `changed_buffers` from the archive.
void read_graph_and_signature(Compiled& program);
/// `tensors` has the archive's. `edit` may change the graph once it is functional.
kiln::pt2::File compile_file(Archive archive, const StateDict& tensors, kiln::pt2::Operators own,
                             const std::function<void(Graph&)>& edit = {});

/// The parameters, the buffers and the constants.
StateDict all_tensors(const kiln::pt2::File& file);

/// The name of the parameter, buffer or constant in `slot`, or null.
const std::string* stored_name_of(const Compiled& program, Slot slot);

NamedUsages usages_of(const Compiled& program, const StateDict& parameters);

}  // namespace kiln::detail::pt2
