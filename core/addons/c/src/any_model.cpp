#include "kiln/pretrained/any_model.hpp"

#include "network.hpp"

namespace kiln::detail::c {
namespace {

using pretrained::AnyModel;

std::vector<graph::Port> inputs_in(const pretrained::ModelCard& card) {
  const models::Architecture& row = card.architecture();
  if (row.input == models::Input::text) {
    const auto tokens = [](const char* name) { return graph::Port{name, "", DType::i64, Dims{-1, -1}}; };
    return {tokens("input_ids"), tokens("attention_mask"), tokens("token_type_ids")};
  }
  if (row.input == models::Input::audio)
    return {{"input_features", "", DType::f32, Dims{-1, -1, -1}}, {"decoder_input_ids", "", DType::i64, Dims{-1, -1}}};
  Dims sizes = Dims{-1} + card.sample_shape.value_or(row.usual_batch.from(1)).dims();
  for (std::size_t axis = 2; row.takes_any_size && axis < sizes.size(); ++axis) sizes[axis] = -1;
  return {{"input", "", DType::f32, sizes}};
}

class AnyNetwork final : public NetworkOf<AnyModel> {
 public:
  explicit AnyNetwork(AnyModel loaded) : NetworkOf(std::move(loaded)) {
    if (const pretrained::ExportedModel* exported = module().exported()) {
      inputs = exported->facts().inputs;
      outputs = exported->facts().outputs;
      ending = exported->facts().ending;
      format = exported->facts().format;
      has_state = !exported->facts().changed_buffers.empty();
    } else {
      inputs = inputs_in(module().card());
      outputs = {{module().output_names().at(0), ""}};
    }
  }

  void save_weights(const std::string& path) const override { pretrained::save(module(), path); }
  void write(const std::string& path) const override {
    module().exported()->with_parameters(nn::state_dict(module()))->write(path, {});
  }

 private:
  Values forward_of(const AnyModel& model, Values given) const override { return model.forward(std::move(given)); }
};

std::unique_ptr<Network> network_of(pretrained::StoredModel stored) {
  stored.name_classes();
  return std::make_unique<AnyNetwork>(AnyModel::load(BackendChoice::of<Cpu>(), stored));
}

}  // namespace

std::unique_ptr<Network> open_any_model(const std::string& path) { return network_of(pretrained::StoredModel(path)); }

std::unique_ptr<Network> open_any_model(std::span<const std::byte> bytes) {
  return network_of(pretrained::StoredModel(bytes));
}

}  // namespace kiln::detail::c
