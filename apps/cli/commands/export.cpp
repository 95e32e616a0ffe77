#include "cli/trained_model.hpp"
#include "kiln/graph/file.hpp"

namespace kiln::cli {

int run_command(const ExportFlags& flags) {
  require_not_an_input(flags.out, {flags.trained.weights});
  const TrainedModel trained(flags.trained);
  const Shape sample = trained.sample_shape(flags.trained.input);
  const graph::Graph graph = detail::in_context(
      flags.trained.weights, [&] { return record_model(trained.card().spec(sample), trained.weights()); });
  graph::save_graph(graph, flags.out);
  say(detail::text("wrote {}, which maps 'input' {} and the weights to 'logits'", flags.out, Dims{-1} + sample.dims()));
  return 0;
}

}  // namespace kiln::cli
