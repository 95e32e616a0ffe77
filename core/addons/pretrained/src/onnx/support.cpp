#include "exported_formats.hpp"
#include "kiln/onnx.hpp"
#include "kiln/pretrained/module.hpp"

namespace kiln::detail {
namespace {

using kiln::onnx::File;
using pretrained::ExportedModel;

class OnnxModule final : public ModuleWith<OnnxModule, kiln::onnx::Model<Dynamic>> {
 public:
  using ModuleWith::ModuleWith;

  DynamicValues forward(DynamicValues inputs) const override { return model().run(std::move(inputs)); }
};

class OnnxModel final : public ExportedModel {
 public:
  explicit OnnxModel(File file)
      : file_(std::move(file)),
        facts_{.format = "onnx",
               .inputs = file_.graph.inputs(),
               .outputs = file_.graph.outputs(),
               .ending = file_.graph.ending(),
               .parameters = file_.parameters,
               .fixed_parameters = file_.graph.fixed_parameters(),
               .metadata = file_.graph.metadata(),
               .data_files = file_.data_files,
               .version = text("opset {}", file_.graph.opset()),
               .operator_counts = file_.graph.operator_counts()} {}

  const Facts& facts() const override { return facts_; }
  bool takes(const std::string& name) const override { return file_.graph.takes(name); }

  Pointer with_parameters(const StateDict& parameters) const override {
    match_state(metas_in(file_.parameters), metas_in(parameters), {});
    File changed = file_;
    for (auto& [name, data] : changed.parameters) data = parameters.at(name).cast(data.dtype());
    return std::make_shared<OnnxModel>(std::move(changed));
  }
  Pointer as_classifier(std::optional<std::int64_t> classes) const override {
    return std::make_shared<OnnxModel>(file_.as_classifier(classes));
  }
  Pointer with_scaled_output(const std::vector<double>& scale, const std::vector<double>& offset) const override {
    return std::make_shared<OnnxModel>(file_.with_scaled_output(scale, offset));
  }

  void write(const std::string& path, const io::Metadata& metadata) const override {
    file_.graph.write(path, file_.parameters, metadata);
  }

  double flops(BackendChoice backend, const StateDict& inputs) const override {
    const BackendScope scope(backend);
    AnyValues values;
    for (const StateDict* tensors : {&inputs, &file_.parameters}) {
      for (const auto& [name, data] : *tensors) {
        if (takes(name)) values.emplace(name, Value<AnyBackend>::from(data, default_device()));
      }
    }
    double count = 0;
    onnx::interpretable(file_.graph).run(std::move(values), {default_device(), &count});
    return count;
  }

  std::unique_ptr<Module> make_module() const override {
    return std::make_unique<OnnxModule>(kiln::onnx::Model<Dynamic>::from(file_));
  }

 private:
  File file_;
  Facts facts_;
};

template <class Source>
ExportedModel::Pointer open_onnx_file(Source source) {
  return std::make_shared<OnnxModel>(File::open(source));
}

void write_onnx_file(const std::string& path, const graph::Input& input, const StateDict& weights,
                     const OnnxSupport::Forward& forward, const io::Metadata& metadata) {
  const auto trace = [&](graph::Recorder& recorder, const kiln::onnx::Traced& inputs) {
    return kiln::onnx::Traced{{"logits", forward(recorder, inputs.at(input.name))}};
  };
  onnx::export_recording(path, {input}, weights, trace, metadata);
}

}  // namespace
}  // namespace kiln::detail

const kiln::detail::OnnxSupport* kiln_onnx_support() {
  static constexpr kiln::detail::OnnxSupport support{kiln::detail::open_onnx_file, kiln::detail::open_onnx_file,
                                                     kiln::detail::write_onnx_file};
  return &support;
}
