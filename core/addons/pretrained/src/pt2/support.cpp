#include "exported_formats.hpp"
#include "kiln/pretrained/module.hpp"
#include "kiln/pt2.hpp"

namespace kiln::detail {
namespace {

using pretrained::ExportedModel;

class ProgramModule final : public ModuleWith<ProgramModule, kiln::pt2::Model<Dynamic>> {
 public:
  using ModuleWith::ModuleWith;

  DynamicValues forward(DynamicValues inputs) const override { return model().run(std::move(inputs)); }
};

ExportedModel::Facts facts_of_file(const kiln::pt2::File& file) {
  const kiln::pt2::Program& program = file.program;
  ExportedModel::Facts facts{.format = "pt2",
                             .inputs = program.inputs(),
                             .outputs = program.outputs(),
                             .ending = program.ending(),
                             .parameters = file.parameters,
                             .fixed_parameters = {},
                             .metadata = program.metadata(),
                             .data_files = {},
                             .version = text("torch.export of PyTorch {:.40}", program.torch_version()),
                             .operator_counts = program.operator_counts(),
                             .missing_operators = program.missing_operators(),
                             .changed_buffers = program.changed_buffers()};
  for (const auto& [name, data] : file.buffers) facts.parameters.emplace(name, data);
  for (const auto& [name, data] : file.parameters) {
    if (program.is_frozen(name)) facts.fixed_parameters.insert(name);
  }
  return facts;
}

class ProgramModel final : public ExportedModel {
 public:
  explicit ProgramModel(kiln::pt2::File file) : file_(std::move(file)), facts_(facts_of_file(file_)) {}

  const Facts& facts() const override { return facts_; }
  bool takes(const std::string& name) const override {
    return facts_.parameters.contains(name) || std::ranges::count(facts_.inputs, name, &graph::Port::name) > 0;
  }

  Pointer with_parameters(const StateDict& state) const override {
    kiln::pt2::File changed = file_;
    for (const auto& [name, source] :
         match_state(metas_in(facts_.parameters), metas_in(state), {}, file_.program.stored_names())) {
      TensorData& data = (changed.parameters.contains(name) ? changed.parameters : changed.buffers).at(name);
      data = state.at(source).cast(data.dtype());
    }
    return std::make_shared<ProgramModel>(std::move(changed));
  }
  Pointer as_classifier(std::optional<std::int64_t> classes) const override {
    return std::make_shared<ProgramModel>(file_.as_classifier(classes));
  }
  Pointer with_scaled_output(const std::vector<double>& scale, const std::vector<double>& offset) const override {
    return std::make_shared<ProgramModel>(file_.with_scaled_output(scale, offset));
  }

  void write(const std::string& path, const io::Metadata& metadata) const override {
    file_.program.write(path, facts_.parameters, metadata);
  }

  double flops(BackendChoice backend, const StateDict& inputs) const override {
    const BackendScope scope(backend);
    file_.program.require_operators(AnyBackend::has_aten);
    const Interpretable program = file_.program.interpretable({.training = false});
    ModelPlans::Call call{program, {}, {}};
    const auto on_backend = [](const TensorData& data) { return Value<AnyBackend>::from(data, default_device()); };
    for (const auto& [name, data] : facts_.parameters)
      call.weights.emplace_back(pt2::key_of_stored(name), on_backend(data));
    for (const auto& [name, data] : inputs) {
      if (takes(name)) call.inputs.emplace(name, on_backend(data));
    }
    double count = 0;
    call.interpreted(&count);
    return count;
  }

  std::unique_ptr<Module> make_module() const override {
    return std::make_unique<ProgramModule>(kiln::pt2::Model<Dynamic>::from(file_));
  }

 private:
  kiln::pt2::File file_;
  Facts facts_;
};

template <class Source>
ExportedModel::Pointer open_program(Source source) {
  return std::make_shared<ProgramModel>(kiln::pt2::File::open(source));
}

}  // namespace
}  // namespace kiln::detail

const kiln::detail::Pt2Support* kiln_pt2_support() {
  static constexpr kiln::detail::Pt2Support support{kiln::detail::open_program, kiln::detail::open_program};
  return &support;
}
