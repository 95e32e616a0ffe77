// Compiled once for each model of text and each backend, which KILN_MODEL and KILN_BACKEND name.

#include "cli/per_backend/backend.hpp"
#include KILN_MODEL_HEADER
#include "cli/per_model/trained_by.hpp"
#include "kiln/pretrained/config.hpp"
#include "kiln/pretrained/text_functions.hpp"

namespace kiln::cli {
namespace {

using Model = models::KILN_MODEL<Autodiff<Base>>;
constexpr ModelKind kind = ModelKind::KILN_MODEL_KIND;

/// Either objective, so that one trainer is compiled for both.
struct ChosenObjective {
  bool classifies = false;

  template <class M>
  train::Scored<nn::BackendOf<M>, 2> operator()(const M& model, const data::Example& batch) const {
    constexpr bool is_decoder = requires { typename M::Cache; };
    if constexpr (requires { model.config.num_labels; }) {
      if (classifies || !is_decoder) return text::TextClassification()(model, batch);
    }
    if constexpr (is_decoder) {
      // No metric looks at a language model's output.
      const auto loss = text::NextToken()(model, batch);
      return {loss, reshape(loss, {1, 1}), {}};
    }
    throw Error("the model has no objective");
  }
};

class TextNetwork final : public TrainedBy<kind, Model, ChosenObjective> {
 public:
  using TrainedBy::TrainedBy;

  detail::TextFunctions text_functions() const override { return detail::TextFunctions::of(without_gradients()); }
  std::function<TensorData(const TensorData&)> predictor() const override { return text_functions().predict; }
};

}  // namespace

template <ModelKind Kind, class B>
std::unique_ptr<Network> make_network(const ModelSpec& model, const OptimizerSpec& optimizer) {
  return std::make_unique<TextNetwork>(pretrained::make<Model>(model.config), optimizer,
                                       ChosenObjective{pretrained::head_of(model.config) == models::Head::classifier});
}

template std::unique_ptr<Network> make_network<kind, Base>(const ModelSpec&, const OptimizerSpec&);

}  // namespace kiln::cli
