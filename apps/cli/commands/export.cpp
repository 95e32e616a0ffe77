#include "cli/trained_model.hpp"
#include "kiln/graph/file.hpp"

namespace kiln::cli {
namespace {

/// The model of pictures or rows, and its card. For ONNX, --shape may begin with a batch size.
std::pair<ModelSpec, ModelCard> with_sample(const ExportFlags& flags, const StoredModel& stored) {
  WeightsFlags given = flags.trained;
  std::vector<std::int64_t>& shape = given.input.shape;
  if (is_onnx(flags.out) && shape.size() == facts_of(stored.card->model).spatial_axes + 2) shape.erase(shape.begin());
  const TrainedModel trained(stored, given);
  return {trained.card().spec(trained.sample_shape(given.input), stored.weights.config), trained.card()};
}

/// What lets `kiln predict` read inputs for the exported model as it did for the weights.
io::Metadata exported_metadata(ModelCard card) {
  if (card.regression_target() != nullptr) {
    // The model restores the units itself.
    card.preprocessing->table->target->mean = 0;
    card.preprocessing->table->target->deviation = 1;
  }
  card.model = ModelKind::onnx;
  return card.metadata({});
}

}  // namespace

int run_command(const ExportFlags& flags) {
  if (flags.trained.classes) require_not_an_input(flags.out, {*flags.trained.classes});
  const StoredModel stored(flags.trained.weights, flags.trained.model);
  stored.require_not_its_file(flags.out);
  stored.require_not_its_file(flags.out + ".data");  // where a large model's parameters go
  const ModelFacts& facts = facts_of(stored.required_card().model);
  if (!is_onnx(flags.out) && (facts.has_config || stored.onnx_file))
    throw UsageError(
        detail::text("{}: a model of the kind {} is exported only as ONNX, not as a graph file; end --out with .onnx",
                     flags.trained.weights, facts.kind));
  const auto [spec, card] =
      facts.reads_text() || stored.onnx_file
          ? std::pair(ModelSpec{.kind = facts.kind, .config = stored.weights.config, .file = stored.onnx_file},
                      *stored.card)
          : with_sample(flags, stored);
  const StateDict weights = stored.onnx_file && stored.weights.file.tensors.empty() ? stored.onnx_file->parameters
                                                                                    : stored.weights.file.read();
  if (is_onnx(flags.out)) {
    detail::in_context(flags.trained.weights, [&] { export_onnx(spec, weights, flags.out, exported_metadata(card)); });
    say(detail::text("wrote {}", flags.out));
    return 0;
  }
  graph::save_graph(detail::in_context(flags.trained.weights, [&] { return record_model(spec, weights); }), flags.out);
  say(detail::text("wrote {}, which maps 'input' {} and the weights to 'logits'", flags.out,
                   Dims{-1} + spec.sample.dims()));
  return 0;
}

}  // namespace kiln::cli
