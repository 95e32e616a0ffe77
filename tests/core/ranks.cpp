#include <barrier>
#include <thread>

#include "kiln/train.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

/// One of two threads that stand for processes.
class ThreadRank final : public train::Communicator {
 public:
  struct Shared {
    std::barrier<> meeting{2};
    std::array<std::vector<double>, 2> values;
    std::span<std::byte> bytes;
  };

  ThreadRank(Shared& shared, int rank) : shared_(shared), rank_(rank) {}
  int rank() const override { return rank_; }
  int size() const override { return 2; }

  void sum(TensorData& values) override {
    shared_.values[rank_] = values.to_vector<double>();
    shared_.meeting.arrive_and_wait();
    std::vector<double> total = shared_.values[0];
    std::ranges::transform(total, shared_.values[1], total.begin(), std::plus());
    shared_.meeting.arrive_and_wait();
    values = TensorData::from(total, values.shape()).cast(values.dtype());
  }

  void broadcast(std::span<std::byte> bytes) override {
    if (rank_ == 0) shared_.bytes = bytes;
    shared_.meeting.arrive_and_wait();
    if (rank_ != 0) std::ranges::copy(shared_.bytes, bytes.begin());
    shared_.meeting.arrive_and_wait();
  }

 private:
  Shared& shared_;
  int rank_;
};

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

}  // namespace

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
