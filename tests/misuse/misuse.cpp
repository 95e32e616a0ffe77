// Each case must fail to compile, with a message that tests/CMakeLists.txt looks for.

#include KILN_BACKEND_HEADER
#include "kiln/autodiff.hpp"
#include "kiln/kiln.hpp"
#include "kiln/train.hpp"

using namespace kiln;
using B = KILN_BACKEND;

template <Backend On>
struct WithConstructor {
  nn::Linear<On> layer;
  explicit WithConstructor(int width) : layer({width, width}) {}
};

template <Backend On>
struct AroundIt {
  WithConstructor<On> block{3};
};

void misuse() {
#if defined(MISUSE_RANK)
  conv2d(Tensor<B, 3>(), Tensor<B, 4>());
#elif defined(MISUSE_BACKENDS)
  Tensor<B, 1>() + Tensor<Autodiff<B>, 1>();
#elif defined(MISUSE_BACKWARD)
  sum(Tensor<B, 1>()).backward();
#elif defined(MISUSE_LOSS)
  cross_entropy(Tensor<Autodiff<B>, 2>(), Tensor<B, 1, Int>(), {.label_smoothing = 0.1});
#elif defined(MISUSE_EINSUM)
  einsum<"ij,jk">(Tensor<B, 2>(), Tensor<B, 3>());
#elif defined(MISUSE_TRAINER)
  struct Net {
    nn::Linear<Autodiff<B> > layer{{1, 1}};
  } net;
  optim::SGD<Autodiff<B> > sgd;
  train::Trainer(net, sgd, train::Classification<2>{}).step(data::Example{});
#elif defined(MISUSE_MISSING_OP)
  struct Lacking : B {
    static void run() {}
  };
  Tensor<Lacking, 1>();
#elif defined(MISUSE_FIELD)
  struct Net {
    Tensor<B, 1> forgotten;
  };
  nn::parameter_count(Net{});
#elif defined(MISUSE_CONSTRUCTOR)
  inner(AroundIt<Autodiff<B> >());
#elif defined(MISUSE_ASSIGNMENT)
  Tensor<B, 2>()[0] = 1;
#elif defined(MISUSE_INCREMENT)
  Tensor<B, 2>()[0] += 1;
#elif defined(MISUSE_COMMA)
  Tensor<B, 2>()[0, 1];
#elif defined(MISUSE_BRACES)
  Tensor<B, 2>().index({indexing::Slice(), 0});
#elif defined(MISUSE_MASK)
  1 - Tensor<B, 1, Bool>();
#elif defined(MISUSE_CAPTURE)
  const Tensor<B, 1> x;
  grad([&](const auto& y) { return sum(x * y); }, x);
#endif
}
