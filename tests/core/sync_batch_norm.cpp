#include <thread>

#include "support.hpp"
#include "thread_rank.hpp"

namespace kiln::test {
namespace {

template <Backend B>
struct NormedNet {
  nn::BatchNorm2d<B> whiten{{.num_features = 2, .affine = false}};
  nn::Conv2d<B> conv{{.in_channels = 2, .out_channels = 3, .kernel_size = 3, .bias = false}};
  nn::BatchNorm2d<B> spatial{{3}};
  nn::BatchNorm1d<B> flat{{12}};
  nn::Linear<B> fc{{12, 3}};

  Tensor<B, 2> forward(const Tensor<B, 4>& x) const {
    const auto block = [this](const Tensor<B, 4>& in) { return tanh(spatial.forward(conv.forward(in))); };
    return fc.forward(flat.forward(flatten(checkpoint(block, whiten.forward(x)))));
  }
};

struct Problem {
  std::int64_t samples;
  TensorData images = (Tensor<Base, 4>::randn({samples, 2, 4, 4}) * 3 + 5).data();
  TensorData labels = remainder(arange<Base>(samples), 3).data();
  NormedNet<Training> start = {};

  StateDict fit(train::Communicator& job) const {
    NormedNet<Training> model = nn::clone(start);
    // Class weights make the processes' shares of the loss differ from their shares of the samples.
    const auto objective = []<class M>(const M& net, const data::Example& batch) {
      using B = nn::BackendOf<M>;
      return cross_entropy(net.forward(Tensor<B, 4>::from(batch.input)), Tensor<B, 1, Int>::from(batch.target),
                           {.weight = Tensor<B, 1>::from({1, 3, 10}, {3})});
    };
    optim::SGD<Training> sgd{{.lr = 0.1}};
    train::Trainer(model, sgd, objective, {.epochs = 2, .job = &job, .prints_progress = false, .sync_batch_norm = true})
        .fit(data::Loader(data::ArrayDataset(images, labels), {.batch_size = 7}));
    return nn::state_dict(model);
  }
};

}  // namespace

// Of a last batch of 3, four ranks get one sample each or none.
TEST_CASE("ranks that share batch norm's statistics train as one process does", "[train]") {
  const int ranks = GENERATE(2, 4);
  seed(3);
  const Problem problem{GENERATE(14, 10)};
  CAPTURE(ranks, problem.samples);
  ThreadRank::Shared shared{ranks};
  std::vector<StateDict> found(ranks);
  {
    std::vector<std::jthread> threads(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      threads[rank] = std::jthread([&, rank] {
        ThreadRank job(shared, rank);
        found[rank] = problem.fit(job);
      });
    }
  }
  for (const auto& [name, expected] : problem.fit(train::Communicator::alone())) {
    CAPTURE(name);
    CHECK(error_of(found.back().at(name), expected) < 1e-4);
  }
}

TEST_CASE("sync_batch_norm refuses to accumulate", "[train]") {
  const Problem problem{4};
  NormedNet<Training> model;
  optim::SGD<Training> sgd;
  train::Trainer trainer(model, sgd, train::Classification<4>(), {.accumulate = 2, .sync_batch_norm = true});
  CHECK_THROWS_WITH(trainer.fit(data::Loader(data::ArrayDataset(problem.images, problem.labels), {.batch_size = 4})),
                    says("accumulate must be 1"));
}

}  // namespace kiln::test
