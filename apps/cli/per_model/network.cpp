// Compiled once for each model of pictures or rows and each backend, which KILN_MODEL and KILN_BACKEND name.

#include "cli/per_backend/backend.hpp"
#include KILN_MODEL_HEADER
#include "cli/per_model/new_model.hpp"
#include "cli/per_model/trained_by.hpp"
#include "kiln/graph/compile.hpp"

namespace kiln::cli {
namespace {

using Model = models::KILN_MODEL<Autodiff<Base>>;
constexpr ModelKind kind = ModelKind::KILN_MODEL_KIND;
constexpr std::size_t input_rank = facts_of(kind).spatial_axes + 2;

/// Either objective, so that one trainer is compiled for both.
struct ChosenObjective {
  bool is_regression = false;

  auto operator()(const auto& model, const data::Example& batch) const {
    return is_regression ? train::Regression<input_rank>{}(model, batch)
                         : train::Classification<input_rank>{}(model, batch);
  }
};

/// What the model's head gives, or without one its last hidden state. `prepare` gets the function for that, and returns
/// one of the input alone.
std::function<TensorData(const Tensor<Base, input_rank>&)> output_of(const auto& model, const auto& prepare) {
  if constexpr (requires(Tensor<Base, input_rank> x) { model.hidden_states(x); }) {
    if (model.config.head == models::Head::none)
      return prepare(model, [](const auto& body, const auto& x) { return body.hidden_states(x); });
  }
  return prepare(model, detail::CallForward{});
}

constexpr auto as_it_is = [](const auto& model, auto function) {
  return [model, function](const auto& x) { return function(model, x).data(); };
};

constexpr auto compiled = [](const auto& model, auto function) {
  return [fast = compile(model, function)](const auto& x) { return fast.forward(x).data(); };
};

class ArrayNetwork final : public TrainedBy<kind, Model, ChosenObjective> {
 public:
  using TrainedBy::TrainedBy;

  std::function<TensorData(const TensorData&)> predictor() const override { return predictor_with(as_it_is); }
  std::function<TensorData(const TensorData&)> fast_predictor() const override { return predictor_with(compiled); }

 private:
  std::function<TensorData(const TensorData&)> predictor_with(const auto& prepare) const {
    return [output = output_of(without_gradients(), prepare)](const TensorData& inputs) {
      return output(Tensor<Base, input_rank>::from(inputs));
    };
  }

  std::function<void()> inference_step(const TensorData& input) const override {
    return
        [output = output_of(without_gradients(), compiled), x = Tensor<Base, input_rank>::from(input)] { output(x); };
  }
};

}  // namespace

template <ModelKind Kind, class B>
std::unique_ptr<Network> make_network(const ModelSpec& model, const OptimizerSpec& optimizer) {
  return std::make_unique<ArrayNetwork>(new_model<kind, Model>(model), optimizer, ChosenObjective{model.is_regression});
}

template std::unique_ptr<Network> make_network<kind, Base>(const ModelSpec&, const OptimizerSpec&);

}  // namespace kiln::cli
