#include "kiln/pretrained/export.hpp"

#include <filesystem>

#include "exported_formats.hpp"
#include "kiln/pretrained/any_model.hpp"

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
  explicit CapturedModel(const ModelCard& card)
      : model_(without_values([&](BackendChoice capture) { return AnyModel::make(capture, card); })), units_(card) {}
  explicit CapturedModel(const pretrained::StoredModel& exported)
      : model_(without_values([&](BackendChoice capture) { return AnyModel::load(capture, exported); })),
        units_(exported.card) {}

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
    Value<Dynamic> output = model_.forward({{model_.input_names().front(), given}}).at(model_.output_names().front());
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
  static AnyModel without_values(const std::function<AnyModel(BackendChoice)>& build) {
    const LocalSeed unused_draws(0);
    const graph::Recorder discarded;
    return nn::without_initial_values([&] { return inner(build(BackendChoice::of<Capture>())); });
  }

  static Value<Dynamic> constant(const std::vector<double>& values) {
    return Value<Dynamic>::from(TensorData::from(values, {std::ssize(values)}).cast(DType::f32), Device::cpu());
  }

  AnyModel model_;
  OutputUnits units_;
};

/// What lets the exported model's inputs be read as the weights' were.
io::Metadata exported_metadata(ModelCard card, const std::string& format) {
  card.model = format;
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
  detail::require_not_for_speech(stored.card);
  if (stored.architecture().input == models::Input::text) return {-1};
  detail::require_usage(stored.card.sample_shape.has_value(),
                        "{}: these weights do not say what shape a sample has; give it with {}", stored.files.name(),
                        detail::option("shape"));
  return stored.card.sample_shape->dims();
}

void write_in_its_own_format(const pretrained::StoredModel& stored, const std::string& path) {
  const OutputUnits units(stored.card);
  const auto model =
      units.are_needed() ? stored.exported->with_scaled_output(units.scale, units.offset) : stored.exported;
  model->write(path, exported_metadata(stored.card, model->facts().format));
}

void write_as_onnx(CapturedModel& captured, const graph::Input& input, const StateDict& weights, const ModelCard& card,
                   const std::string& path) {
  const auto forward = [&](graph::Recorder& recorder, const Capture::Primitive& x) {
    return captured.forward(recorder, x);
  };
  detail::onnx_support().write(path, input, weights, forward, exported_metadata(card, "onnx"));
}

void convert_to_onnx(const pretrained::StoredModel& stored, const std::string& path) {
  const pretrained::ExportedModel::Facts& facts = stored.exported->facts();
  detail::require(facts.inputs.size() == 1 && facts.outputs.size() == 1,
                  "only a program with one input and one output is converted to ONNX, but it has {} and {}",
                  facts.inputs.size(), facts.outputs.size());
  CapturedModel captured(stored);
  write_as_onnx(captured, {"input", facts.inputs[0].shape, facts.inputs[0].dtype}, facts.parameters, stored.card, path);
}

}  // namespace

graph::Graph detail::record_graph(const ModelCard& card, const Shape& sample) {
  return CapturedModel(card).record(sample.dims());
}

detail::NamedMetas detail::tensors_of(const ModelCard& card) { return metas_in_model(CapturedModel(card).model()); }

std::int64_t detail::context_length_of(const ModelCard& card) {
  return CapturedModel(card).model().module().context_length();
}

void pretrained::export_onnx(StoredModel stored, const std::string& path) {
  stored.require_not_its_file(path);
  stored.require_not_its_file(path + ".data");  // where a large model's parameters go
  stored.name_classes();
  if (stored.exported && stored.exported->facts().format == "onnx") return write_in_its_own_format(stored, path);
  if (stored.exported) return detail::in_context(stored.files.name(), [&] { convert_to_onnx(stored, path); });
  const Dims sample = required_sample(stored);
  detail::in_context(stored.files.name(), [&] {
    CapturedModel captured(stored.card);
    const detail::NamedMetas metas = detail::metas_in_model(captured.model());
    StateDict weights;
    for (const auto& [name, source] : detail::match_state(metas, detail::metas_in(stored.weights.file), {}))
      weights[name] = stored.weights.file.tensors.at(source).read().cast(metas.at(name).dtype);
    write_as_onnx(captured, captured.input(sample), weights, stored.card, path);
  });
}

void pretrained::export_pt2(StoredModel stored, const std::string& path) {
  detail::require_usage(stored.exported && stored.exported->facts().format == "pt2",
                        "{}: only a program that came from torch.export is written as one; end {} with .onnx",
                        stored.files.name(), detail::option("out"));
  stored.require_not_its_file(path);
  stored.name_classes();
  detail::in_context(stored.files.name(), [&] { write_in_its_own_format(stored, path); });
}

graph::Graph pretrained::export_graph(StoredModel stored) {
  detail::require_usage(
      !stored.exported,
      "{}: a model that came from ONNX or torch.export is not exported as a graph file; end {} with .onnx",
      stored.files.name(), detail::option("out"));
  stored.name_classes();
  const Dims sample = required_sample(stored);
  return detail::in_context(stored.files.name(), [&] {
    CapturedModel captured(stored.card);
    detail::match_state(detail::metas_in_model(captured.model()), detail::metas_in(stored.weights.file), {});
    return captured.record(sample);
  });
}

std::string pretrained::export_quantized(BackendChoice backend, const StoredModel& stored, const std::string& folder,
                                         nn::Quantization quantization) {
  namespace fs = std::filesystem;
  detail::require_usage(stored.card.has_config(),
                        "{}: quantize takes the folder of a transformer or an LSTM, with its config.json",
                        stored.files.name());
  detail::require(!fs::exists(folder) || (fs::is_directory(folder) && fs::is_empty(folder)),
                  "{} exists already; choose a new folder", folder);
  const AnyModel model = AnyModel::load(backend, stored, {.quantize = quantization});
  stored.files.copy_to(folder, stored.card.config);
  std::string path = fs::path(folder) / "model.safetensors";
  const BackendScope scope = model.scope();
  kiln::save(model, path, stored.weights.file.metadata);
  return path;
}

}  // namespace kiln
