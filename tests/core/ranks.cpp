#include <thread>

#include "kiln/train.hpp"
#include "support.hpp"
#include "thread_rank.hpp"

namespace kiln::test {
namespace {

/// The second half of the third batch is all ignored.
const Ints partly_ignored{0, -100, -100, 1, 2, 2, 2, 1, -100, 0, -100, -100, 1};

train::EpochReport fit_with_class_weights(nn::Linear<Training>& model, train::Communicator& job,
                                          std::int64_t eval_batch) {
  const TensorData points = op::Random{.distribution = Distribution::normal, .shape = {13, 2}}.generate();
  const data::ArrayDataset examples(points, TensorData::from(partly_ignored, {13}));
  const auto objective = []<class M>(const M& net, const data::Example& batch) {
    using B = nn::BackendOf<M>;
    return cross_entropy(net.forward(Tensor<B, 2>::from(batch.input)), Tensor<B, 1, Int>::from(batch.target),
                         {.weight = Tensor<B, 1>::from({1, 3, 10}, {3})});
  };
  optim::SGD<Training> sgd{{.lr = 0.5}};
  return train::Trainer(model, sgd, objective, {.epochs = 2, .job = &job, .prints_progress = false})
      .fit(data::Loader(examples, {.batch_size = 4}), data::Loader(examples, {.batch_size = eval_batch}))
      .epochs.back();
}

/// Each layer fills a bucket. `unused` gets no gradient, and `shared` gets two.
template <Backend B>
struct WideNet {
  nn::Linear<B> first{{1024, 1024}};
  nn::Linear<B> unused{{1, 1}};
  nn::Linear<B> shared{{1024, 1024}};
  nn::Linear<B> last{{1024, 1024}};

  Tensor<B, 2> forward(const Tensor<B, 2>& x) const {
    return last.forward(shared.forward(tanh(shared.forward(first.forward(x)))));
  }
};

void fit_wide_net(WideNet<Training>& model, train::Communicator& job, std::int64_t passes) {
  const TensorData points = op::Random{.distribution = Distribution::normal, .shape = {5, 1024}}.generate();
  optim::SGD<Training> sgd{{.lr = 10, .weight_decay = 0.01}};
  train::Trainer(model, sgd, train::Regression<2>(),
                 {.epochs = 1, .job = &job, .prints_progress = false, .accumulate = passes})
      .fit(data::Loader(data::ArrayDataset(points, points), {.batch_size = 4}));
}

}  // namespace

TEST_CASE("a leaf is reported as soon as its gradient is complete", "[train]") {
  const WideNet<Training> net;
  const auto loss = sum(net.forward(Tensor<Training, 2>::ones({1, 1024})));
  std::vector<std::pair<std::uint64_t, TensorData>> reported;
  const detail::LeafWatcher<Training> watcher(
      [&](std::uint64_t leaf, const Value<Base>& gradient) { reported.emplace_back(leaf, Base::read(gradient)); });
  const auto gradients = loss.backward();
  REQUIRE(reported.size() == 6);
  const std::array weights{net.last.weight, net.shared.weight, net.first.weight};
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const std::span layer = std::span(reported).subspan(2 * i, 2);
    CHECK(std::ranges::count(
              layer, std::pair(Training::leaf_id(weights[i].primitive()), gradients.at(weights[i].get()).data())) == 1);
  }
}

TEST_CASE("a bucket leaves once it and those before it are complete", "[train]") {
  struct Counting : train::Communicator {
    void start_sum(TensorData&) override { ++started; }
    int started = 0;
  } job;
  const TensorData ones = TensorData::full({1 << 20}, 1, DType::f32);
  detail::BucketedSum sum(job, std::vector(4, ones.meta()), [] { return 0.5; });
  sum.give(1, ones);
  CHECK(job.started == 0);
  sum.give(0, ones);
  CHECK(job.started == 2);
  sum.give(3, ones);
  const auto sums = sum.finish();
  CHECK(sums[3] == TensorData::full({1 << 20}, 0.5, DType::f32));
  CHECK_FALSE(sums[2]);
}

TEST_CASE("ranks that send several buckets step as one process does, also if one has no samples", "[train]") {
  const std::int64_t passes = GENERATE(1, 2);
  WideNet<Training> alone;
  std::array together{nn::clone(alone), nn::clone(alone)};
  fit_wide_net(alone, train::Communicator::alone(), 1);
  ThreadRank::Shared shared;
  ThreadRank first(shared, 0);
  ThreadRank second(shared, 1);
  std::jthread other([&] { fit_wide_net(together[1], second, passes); });
  fit_wide_net(together[0], first, passes);
  other.join();
  const StateDict found = nn::state_dict(together[1]);
  for (const auto& [name, expected] : nn::state_dict(alone)) CHECK(error_of(found.at(name), expected) < 1e-5);
}

TEST_CASE("ranks and batches count by their labels' weights", "[train]") {
  nn::Linear<Training> alone{{2, 3}};
  std::array together{nn::clone(alone), nn::clone(alone)};
  const train::EpochReport expected = fit_with_class_weights(alone, train::Communicator::alone(), 13);

  ThreadRank::Shared shared;
  ThreadRank first(shared, 0);
  ThreadRank second(shared, 1);
  const std::jthread other([&] { fit_with_class_weights(together[1], second, 2); });
  const train::EpochReport found = fit_with_class_weights(together[0], first, 2);
  CHECK(error_of(together[0].weight.data(), alone.weight.data()) < 1e-5);
  CHECK(found.train_loss == Approx(expected.train_loss));
  CHECK(found.validation.at("loss") == Approx(expected.validation.at("loss")));
}

}  // namespace kiln::test
