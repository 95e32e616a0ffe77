#pragma once

#include "kiln/graph/plans.hpp"
#include "kiln/pretrained/adapter.hpp"
#include "kiln/pretrained/module.hpp"
#include "kiln/pretrained/stored_model.hpp"

namespace kiln {

namespace pretrained {
class AnyModel;
}

template <>
struct detail::BackendSearch<pretrained::AnyModel> {
  using Type = pretrained::Dynamic;
};

namespace pretrained {

/// A model whose architecture and backend are chosen at run time. Several threads may predict with one at once.
///
/// It is also a module on `Dynamic`. While its `scope` lives, `save`, `nn::freeze`, `nn::quantize`, the optimizers and
/// `Trainer` take it as they take any other, and so do `forward` and the functions of its tensors.
class AnyModel {
 public:
  using Values = graph::Values<Dynamic>;  ///< Tensors by name.

  /// Opens a run's folder, or anything else that `StoredModel` takes, for inference on backend `B`.
  template <Backend B>
  static AnyModel open(const std::string& source, const nn::LoadOptions& options = {}) {
    return open(BackendChoice::of<B>(), StoredModel(source), options);
  }
  /// The same for the bytes of one file.
  template <Backend B>
  static AnyModel open(std::span<const std::byte> bytes, const nn::LoadOptions& options = {}) {
    return open(BackendChoice::of<B>(), StoredModel(bytes), options);
  }
  /// The same on a backend that is chosen at run time.
  static AnyModel open(BackendChoice backend, StoredModel stored, const nn::LoadOptions& options = {});
  /// The model that `stored.card` describes, with those weights, ready to train.
  static AnyModel load(BackendChoice backend, const StoredModel& stored, const nn::LoadOptions& options = {});
  /// The model that `card` describes, with new weights, ready to train.
  static AnyModel make(BackendChoice backend, ModelCard card);

  /// As `nn::clone`. A copy may get other weights, so it is not compiled.
  AnyModel(const AnyModel& other);
  AnyModel(AnyModel&& other) noexcept;
  /// As `nn::clone`.
  AnyModel& operator=(const AnyModel& other);
  AnyModel& operator=(AnyModel&& other) noexcept;
  ~AnyModel();

  /// What it is, reads and predicts.
  const ModelCard& card() const { return card_; }
  /// Where it was loaded from, or null.
  const Files* files() const { return files_.get(); }
  /// What messages call it.
  const std::string& name() const { return files_ ? files_->name() : card_.model; }
  /// The file that has its graph, or null. That keeps the weights which the model started with.
  const ExportedModel* exported() const { return exported_.get(); }
  /// What it runs on.
  BackendChoice backend() const { return backend_; }
  /// Has this thread's ops on `Dynamic` run there, while the result lives.
  [[nodiscard]] BackendScope scope() const { return BackendScope(backend_); }

  /// "input", or for text "input_ids", or for speech "input_features" and "decoder_input_ids", or those of an exported
  /// model. Text may also have an "attention_mask", "token_type_ids", and for an encoder-decoder "decoder_input_ids".
  std::vector<std::string> input_names() const;
  /// "logits", or without a head "last_hidden_state", or those of an exported model.
  std::vector<std::string> output_names() const;

  /// Maps named inputs to named outputs.
  StateDict run(const StateDict& inputs) const;
  /// The first output for a batch: preprocessed samples [N, C, ...], or tokens as `text::pad_pairs` gives them.
  TensorData predict(const TensorData& batch) const;
  /// [N, width]: a vector for each of the preprocessed pictures, from before the model's last layer.
  TensorData embed(const TensorData& pictures) const;

  /// `run` with gradients.
  Values forward(Values inputs) const;
  /// `predict` with gradients.
  Value<Dynamic> forward(const TensorData& batch) const;
  /// The inputs that such a batch stands for, on the model's device.
  Values inputs_for(const TensorData& batch) const;

  /// As `nn::add_lora`.
  void add_lora(const nn::LoraOptions& options);
  /// A model for inference that has the updates and any head of `adapter`, and shares all other weights with this one,
  /// which must have no updates. It takes about as long as copying the adapter.
  AnyModel with_adapter(const Adapter& adapter) const;
  /// The updates of `add_lora`, with a classifier's head and whatever else is not frozen.
  Adapter adapter() const;

  /// \cond
  friend AnyModel inner(const AnyModel& model);
  friend AnyModel compile(const AnyModel& model);
  const detail::Module& module() const { return *module_; }
  detail::NamedUsages quantizable_weights() const { return module_->quantizable_weights(); }
  detail::StoredNames stored_names() const { return module_->stored_names(); }
  /// Gives each parameter and buffer the tensor that `change` returns for its name and its present one.
  void replace_tensors(const std::function<detail::AnyHandle(const std::string&, const detail::AnyHandle&)>& change);
  void visit(const auto& field) {
    for (const auto& entry : fields_)
      std::visit([&](auto* pointer) { field(std::string_view(entry.first), *pointer); }, entry.second);
  }
  /// \endcond

 private:
  AnyModel(BackendChoice backend, ModelCard card, std::unique_ptr<detail::Module> module);

  void stop_training();
  Device device() const;
  void require_its_inputs(const Values& inputs) const;
  Values forward_by_plan(const Values& inputs) const;

  BackendChoice backend_;
  ModelCard card_;
  std::shared_ptr<const Files> files_;
  ExportedModel::Pointer exported_;
  std::unique_ptr<detail::Module> module_;
  detail::FieldPointers fields_;
  std::optional<detail::Plans> plans_;
  // These two follow from the card, and each call needs them.
  models::Input input_;
  std::string first_output_;
};

/// The model for inference: in evaluation mode, frozen, and sharing storage.
AnyModel inner(const AnyModel& model);
/// The same, and as `kiln::compile` has it if it reads pictures or volumes. It rounds differently.
AnyModel compile(const AnyModel& model);

/// Writes the model's weights with its card, so that `AnyModel::open` needs nothing else but a tokenizer. It needs no
/// scope.
void save(const AnyModel& model, const std::string& path);

}  // namespace pretrained
}  // namespace kiln
