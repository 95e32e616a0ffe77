// Each case must fail to compile, with a message that tests/CMakeLists.txt looks for.

#include KILN_BACKEND_HEADER
#include "kiln/autodiff.hpp"
#include "kiln/kiln.hpp"

using namespace kiln;
using B = KILN_BACKEND;

void misuse() {
#if defined(MISUSE_RANK)
  conv2d(Tensor<B, 3>(), Tensor<B, 4>());
#elif defined(MISUSE_BACKENDS)
  Tensor<B, 1>() + Tensor<Autodiff<B>, 1>();
#elif defined(MISUSE_KINDS)
  Tensor<B, 1>() * Tensor<B, 1, Int>();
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
#endif
}
