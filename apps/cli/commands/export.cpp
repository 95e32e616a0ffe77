#include "cli/trained_model.hpp"
#include "kiln/graph/file.hpp"

namespace kiln::cli {

int run_command(const ExportFlags& flags) {
  require_not_an_input(flags.out, {flags.trained.weights});
  const StoredModel stored(flags.trained.weights, flags.trained.model);
  const ModelKind kind = stored.required_card().model;
  detail::require(!facts_of(kind).has_config, "{}: a {} cannot be written as a graph file", flags.trained.weights,
                  kind);
  const TrainedModel trained(stored, flags.trained);
  const Shape sample = trained.sample_shape(flags.trained.input);
  const graph::Graph graph = detail::in_context(
      flags.trained.weights, [&] { return record_model(trained.card().spec(sample, {}), stored.weights.file.read()); });
  graph::save_graph(graph, flags.out);
  say(detail::text("wrote {}, which maps 'input' {} and the weights to 'logits'", flags.out, Dims{-1} + sample.dims()));
  return 0;
}

}  // namespace kiln::cli
