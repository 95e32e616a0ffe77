#include "kiln/pretrained/export.hpp"

#include <filesystem>

#include "kiln/pretrained/any_model.hpp"
#include "onnx_support.hpp"

namespace kiln {
namespace {

using graph::Capture;
using pretrained::AnyModel;
using pretrained::Dynamic;
using pretrained::ModelCard;

/// What gives a regression's standardised outputs their units back.
struct OutputUnits {
  explicit OutputUnits(const ModelCard& card) {
    for (const data::ColumnEncoding& target : card.regression_targets()) {
      scale.push_back(target.deviation);
      offset.push_back(target.mean);
    }
  }
  bool are_needed() const {
    return std::ranges::count(scale, 1) < std::ssize(scale) || std::ranges::count(offset, 0) < std::ssize(offset);
  }

  std::vector<double> scale;
  std::vector<double> offset;
};

/// A model without values, which records its ops.
class CapturedModel {
 public:
  explicit CapturedModel(const ModelCard& card) : model_(without_values(card)), units_(card) {}

  const AnyModel& model() const { return model_; }

  graph::Input input(const Dims& sample) const {
    return {"input", Dims{-1} + sample,
            model_.card().architecture().input == models::Input::text ? DType::i64 : DType::f32};
  }

  /// Makes the weights inputs of `recorder`.
  Capture::Primitive forward(graph::Recorder& recorder, const Capture::Primitive& x) {
    const BackendScope scope = model_.scope();
    model_.replace_tensors([&](const std::string& name, const detail::AnyHandle& old) {
      const TensorMeta& meta = AnyBackend::meta(old);
      return AnyBackend::wrap<Capture>(detail::RecorderAccess::input(recorder, {name, meta.shape.dims(), meta.dtype}));
    });
    const Primitive<Dynamic> given = Dynamic::from_inner(AnyBackend::wrap<Capture>(x));
    Value<Dynamic> output = model_.forward({{model_.input_names().front(), given}}).begin()->second;
    if (units_.are_needed()) output = output * constant(units_.scale) + constant(units_.offset);
    return AnyBackend::unwrap<Capture>(Dynamic::inner(output));
  }

  graph::Graph record(const Dims& sample) {
    graph::Recorder recorder;
    graph::Input port = input(sample);
    detail::name_sizes_by_axis({&port, 1});
    const Capture::Primitive x = detail::RecorderAccess::input(recorder, port);
    detail::RecorderAccess::output(recorder, "logits", forward(recorder, x));
    return recorder.graph();
  }

 private:
  static AnyModel without_values(const ModelCard& card) {
    const LocalSeed unused_draws(0);
    const graph::Recorder discarded;
    return nn::without_initial_values([&] { return inner(AnyModel::make(BackendChoice::of<Capture>(), card)); });
  }

  static Value<Dynamic> constant(const std::vector<double>& values) {
    return Value<Dynamic>::from(TensorData::from(values, {std::ssize(values)}).cast(DType::f32), Device::cpu());
  }

  AnyModel model_;
  OutputUnits units_;
};

/// What lets the exported model's inputs be read as the weights' were.
io::Metadata exported_metadata(ModelCard card) {
  card.model = detail::onnx_model_name;
  card.config = {};
  if (!card.has_class_names) card.classes.clear();
  // The model restores the units itself.
  const auto keep_units = [](data::ColumnEncoding& target) {
    std::tie(target.mean, target.deviation) = std::pair(0, 1);
  };
  if (!card.regression_targets().empty()) {
    std::ranges::for_each(card.preprocessing->targets, keep_units);
    if (card.preprocessing->table && card.preprocessing->table->target) keep_units(*card.preprocessing->table->target);
  }
  return card.metadata();
}

/// A text has any length.
Dims required_sample(const pretrained::StoredModel& stored) {
  if (stored.architecture().input == models::Input::text) return {-1};
  detail::require_usage(stored.card.sample_shape.has_value(),
                        "{}: these weights do not say what shape a sample has; give it with {}", stored.files.name(),
                        detail::option("shape"));
  return stored.card.sample_shape->dims();
}

}  // namespace

graph::Graph detail::record_graph(const ModelCard& card, const Shape& sample) {
  return CapturedModel(card).record(sample.dims());
}

std::int64_t detail::context_length_of(const ModelCard& card) {
  return CapturedModel(card).model().module().context_length();
}

void pretrained::export_onnx(StoredModel stored, const std::string& path) {
  stored.require_not_its_file(path);
  stored.require_not_its_file(path + ".data");  // where a large model's parameters go
  stored.name_classes();
  const io::Metadata metadata = exported_metadata(stored.card);
  if (stored.exported) {
    const OutputUnits units(stored.card);
    if (units.are_needed()) stored.exported = stored.exported->with_scaled_output(units.scale, units.offset);
    return stored.exported->write(path, metadata);
  }
  const Dims sample = required_sample(stored);
  detail::in_context(stored.files.name(), [&] {
    CapturedModel captured(stored.card);
    const detail::NamedMetas metas = detail::metas_in_model(captured.model());
    StateDict weights;
    for (const auto& [name, source] : detail::match_state(metas, detail::metas_in(stored.weights.file), {}))
      weights[name] = stored.weights.file.tensors.at(source).read().cast(metas.at(name).dtype);
    const auto forward = [&](graph::Recorder& recorder, const Capture::Primitive& x) {
      return captured.forward(recorder, x);
    };
    detail::onnx_support().write(path, captured.input(sample), weights, forward, metadata);
  });
}

graph::Graph pretrained::export_graph(StoredModel stored) {
  detail::require_usage(!stored.exported,
                        "{}: an ONNX model is exported only as ONNX, not as a graph file; end {} with .onnx",
                        stored.files.name(), detail::option("out"));
  stored.name_classes();
  const Dims sample = required_sample(stored);
  return detail::in_context(stored.files.name(), [&] {
    CapturedModel captured(stored.card);
    detail::match_state(detail::metas_in_model(captured.model()), detail::metas_in(stored.weights.file), {});
    return captured.record(sample);
  });
}

std::string pretrained::export_int8(BackendChoice backend, const StoredModel& stored, const std::string& folder) {
  namespace fs = std::filesystem;
  detail::require_usage(stored.card.has_config(),
                        "{}: quantize takes the folder of a transformer or an LSTM, with its config.json",
                        stored.files.name());
  detail::require(!fs::exists(folder) || (fs::is_directory(folder) && fs::is_empty(folder)),
                  "{} exists already; choose a new folder", folder);
  const AnyModel model = AnyModel::load(backend, stored, {.quantize = true});
  stored.files.copy_to(folder, stored.card.config);
  std::string path = fs::path(folder) / "model.safetensors";
  const BackendScope scope = model.scope();
  kiln::save(model, path, stored.weights.file.metadata);
  return path;
}

}  // namespace kiln
