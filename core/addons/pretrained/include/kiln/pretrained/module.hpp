#pragma once

#include <variant>

#include "kiln/any_backend.hpp"
#include "kiln/autodiff.hpp"
#include "kiln/data/dataset.hpp"
#include "kiln/graph/execute.hpp"
#include "kiln/nn/by_rank.hpp"
#include "kiln/nn/convert.hpp"
#include "kiln/nn/lora.hpp"
#include "kiln/nn/quantize.hpp"
#include "kiln/text/generate.hpp"

namespace kiln {

namespace pretrained {

/// The backend that the registry's models are compiled for, once. With frozen parameters it records nothing, so it
/// serves for inference too.
using Dynamic = Autodiff<AnyBackend>;

}  // namespace pretrained

namespace detail {

using pretrained::Dynamic;
using DynamicValues = graph::Values<Dynamic>;
using DynamicCaches = std::vector<nn::KeyValueCache<Dynamic>>;

template <std::size_t... Rank>
std::variant<nn::Mode<Dynamic>*, nn::Parameter<Dynamic, Rank>*..., nn::Buffer<Dynamic, Rank>*...,
             nn::Buffer<Dynamic, Rank, Int>*..., nn::Buffer<Dynamic, Rank, Bool>*...>
    field_pointer_for(std::index_sequence<Rank...>);

/// A parameter or a buffer of up to 6 axes, or a mode.
using FieldPointer = decltype(field_pointer_for(std::make_index_sequence<most_stored_axes + 1>()));
using FieldPointers = std::vector<std::pair<std::string, FieldPointer>>;

/// What only a model's own type can do. `AnyModel` does the rest through `fields`.
class Module {
 public:
  Module() = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  virtual std::unique_ptr<Module> clone() const = 0;
  /// They are valid until `add_lora` or `set_lora`.
  virtual FieldPointers fields() = 0;
  virtual NamedUsages quantizable_weights() const = 0;
  virtual StoredNames stored_names() const = 0;
  virtual void add_lora(const nn::LoraOptions& options) = 0;
  virtual void set_lora(const nn::LoraUpdates& updates) = 0;
  virtual nn::LoraUpdates lora_updates() const = 0;
  virtual DynamicValues forward(DynamicValues inputs) const = 0;

  /// A vector for each picture.
  virtual Value<Dynamic> embed(Value<Dynamic>) const { fail("the model has no vectors for pictures"); }

  // Only a model of text or speech has these.
  virtual std::int64_t context_length() const { fail("the model takes no text"); }
  virtual Value<Dynamic> hidden_states(const DynamicValues&) const { fail("the model takes no text"); }
  /// A classifier's logits for a batch of `text::pad_pairs`, whose padding it may leave out.
  virtual Value<Dynamic> classify(const TensorData&) const { fail("the model classifies no text"); }
  virtual Tensor<Dynamic, 0> next_token_loss(const data::Example&) const { fail("the model predicts no next token"); }
  virtual bool has_decoder() const { return false; }
  /// It refers to this module. An encoder-decoder first reads `source`, and a decoder needs none.
  virtual std::unique_ptr<Decoding> start_decoding(const DynamicValues& /*source*/) const {
    fail("the model has no decoder");
  }
  /// A decoder's logits for the `ids` that follow those in its `caches`.
  virtual Value<Dynamic> cached_logits(const Tensor<Dynamic, 2, Int>& /*ids*/, DynamicCaches& /*caches*/) const {
    fail("the model has no cache of keys and values");
  }
};

/// Reads the tokens of `decoder`, which has `cached_logits`, by a real-time plan. Null unless the backend is `Cpu`.
std::unique_ptr<TokenShortcut<DynamicCaches>> planned_tokens(const Module& decoder);

/// `Self` adds `forward`.
template <class Self, class Model>
class ModuleWith : public Module {
 public:
  // NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): it is abstract, and `Self` inherits this.
  explicit ModuleWith(Model model) : model_(std::move(model)) {}

  std::unique_ptr<Module> clone() const final { return std::make_unique<Self>(nn::clone(model_)); }
  NamedUsages quantizable_weights() const final { return detail::quantizable_weights(model_); }
  StoredNames stored_names() const final { return stored_names_of(model_); }
  void add_lora(const nn::LoraOptions& options) final { nn::add_lora(model_, options); }
  void set_lora(const nn::LoraUpdates& updates) final { nn::set_lora(model_, updates); }
  nn::LoraUpdates lora_updates() const final { return nn::lora_updates(model_); }

  FieldPointers fields() final {
    FieldPointers all;
    nn::walk(model_, [&]<class Field>(const std::string& name, Field& field) {
      if constexpr (!nn::Layer<Field>) {
        static_assert(std::constructible_from<FieldPointer, Field*>,
                      "a model in the registry may have parameters and buffers of up to 6 axes");
        all.emplace_back(name, &field);
      }
    });
    return all;
  }

 protected:
  const Model& model() const { return model_; }

 private:
  Model model_;
};

}  // namespace detail
}  // namespace kiln
