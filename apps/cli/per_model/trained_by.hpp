#pragma once

#include "cli/optimizer.hpp"
#include "kiln/autodiff.hpp"
#include "kiln/nn/lora.hpp"
#include "kiln/train/trainer.hpp"

namespace kiln::cli {

/// The part of a `Network` that is the same whatever the model reads.
template <ModelKind Kind, class Model, class Objective>
class TrainedBy : public Network {
 public:
  TrainedBy(Model model, const OptimizerSpec& optimizer, Objective objective)
      : model_(std::move(model)),
        optimizer_(make_optimizer<Training>(optimizer)),
        trainer_(model_, *optimizer_, objective) {}

  void load(const io::StoredTensors& weights, const nn::LoadOptions& options) final {
    kiln::load(model_, weights, options);
  }
  void save(const std::string& path, const io::Metadata& metadata) const final { kiln::save(model_, path, metadata); }
  void quantize() final { nn::quantize(model_); }
  void freeze(const std::string& pattern, bool frozen) final { nn::freeze(model_, pattern, frozen); }

  void add_lora(std::int64_t rank) final {
    // Blocks are numbered, and heads are not.
    if constexpr (facts_of(Kind).has_config && Kind != ModelKind::lstm)
      nn::add_lora(model_, {.rank = rank, .layers = "*.[0-9]*"});
    else
      detail::fail("--lora is for transformers, and {} is none", Kind);
  }

  std::int64_t parameter_count(bool trainable_only) const final {
    std::int64_t count = 0;
    nn::walk(model_, [&](const std::string&, const nn::AnyParameter auto& parameter) {
      if (!trainable_only || !parameter.is_frozen()) count += parameter.numel();
    });
    return count;
  }

  train::TrainResult fit(const Batches& train, const Batches& validation, const train::TrainOptions& options) final {
    trainer_.options() = options;
    return trainer_.fit(train, validation);
  }
  double mean_loss(const Batches& batches) final {
    trainer_.options() = {};  // the other processes of a job have ended
    return trainer_.evaluate(batches).at("loss");
  }

  std::function<void()> bench_step(const data::Example& batch, bool trains) final {
    if (trains) return [this, batch] { trainer_.step(batch); };
    return inference_step(batch.input);
  }

 protected:
  auto without_gradients() const { return inner(model_); }

 private:
  using Training = nn::BackendOf<Model>;

  virtual std::function<void()> inference_step(const TensorData& input) const {
    return [predict = predictor(), input] { predict(input); };
  }

  Model model_;
  std::unique_ptr<ChosenOptimizer<Training>> optimizer_;
  train::Trainer<Model, ChosenOptimizer<Training>, Objective> trainer_;
};

}  // namespace kiln::cli
