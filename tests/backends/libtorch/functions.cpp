#include <torch/nn/functional.h>
#undef CHECK  // LibTorch's logging has a macro of this name

#include "kiln/libtorch/interop.hpp"
#include "support.hpp"

// The functions that are formulas of other ops, against LibTorch's own with its autograd.
namespace kiln::test {
namespace {

using Cube = Tensor<Training, 3>;

/// Compares values and gradients on two f64 tensors [4, 4, 4], which hold zeros and the activations' corners.
void check_function(const std::string& name, const auto& own, const auto& twin) {
  INFO(name);
  const auto draw = [] {
    const Cube noise = Cube::randn({4, 4, 4}, {DType::f64}) * 3;
    return where(Cube::rand({4, 4, 4}) < 0.3, round(noise / 3) * 3, noise).require_grad();
  };
  const std::array inputs{draw(), draw()};
  const std::array twins{to_aten(inputs[0].inner()).requires_grad_(), to_aten(inputs[1].inner()).requires_grad_()};
  const auto y = own(inputs[0], inputs[1]);
  const at::Tensor twin_y = twin(twins[0], twins[1]);
  CHECK(error_of(y.data(), from_aten<y.rank>(twin_y).data()) < 1e-12);
  if (!twin_y.requires_grad()) return;
  const auto seed = randn_like(y.inner());
  const auto gradients = y.backward(seed);
  twin_y.backward(to_aten(seed));
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (twins[i].grad().defined())
      CHECK(error_of(gradients.at(inputs[i]).data(), from_aten<3>(twins[i].grad()).data()) < 1e-7);
  }
}

#define CHECK_LIKE(own, twin)                                                  \
  check_function(                                                              \
      #own, [](const Cube& a, [[maybe_unused]] const Cube& b) { return own; }, \
      [](const at::Tensor& a, [[maybe_unused]] const at::Tensor& b) { return twin; })

}  // namespace

TEST_CASE("activations and elementwise formulas match LibTorch's", "[libtorch]") {
  seed(1);
  CHECK_LIKE(gelu_tanh(a), at::gelu(a, "tanh"));
  CHECK_LIKE(relu6(a * 2) + hardtanh(b, -3, 0), at::relu6(a * 2) + at::hardtanh(b, -3, 0));
  CHECK_LIKE(hardsigmoid(a) + hardswish(b), at::hardsigmoid(a) + at::hardswish(b));
  CHECK_LIKE(mish(a) + selu(b), at::mish(a) + at::selu(b));
  CHECK_LIKE(celu(a, 2) + logsigmoid(b) + softsign(b), at::celu(a, 2) + at::log_sigmoid(b) + b / (b.abs() + 1));
  CHECK_LIKE(prelu(glu(a), sum(b, {0, 1})), at::prelu(at::glu(a), b.sum({0, 1})));
  CHECK_LIKE(log2(exp2(a) + 1) + log10(b * b + 1) + trunc(b), (a.exp2() + 1).log2() + (b * b + 1).log10() + b.trunc());
  CHECK_LIKE(logaddexp(a, b), at::logaddexp(a, b));
  CHECK_LIKE(lerp(a, b, 0.75) + lerp(a, b, b), a.lerp(b, 0.75) + a.lerp(b, b));
}

TEST_CASE("products, norms and losses match LibTorch's", "[libtorch]") {
  seed(2);
  CHECK_LIKE(prod(slice(a, 1, 1), 1) + prod(b, 0), a.slice(1, 1).prod(1) + b.prod(0));
  CHECK_LIKE(cumprod(a, -1), a.cumprod(-1));
  CHECK_LIKE(norm(a) + norm(b, 1), a.norm() + b.norm(1));
  CHECK_LIKE(norm(relu(a), 3, 1) + norm(relu(b), 2, {0, 2}), a.relu().norm(3, 1) + b.relu().norm(2, {0, 2}));
  CHECK_LIKE(normalize(a), torch::nn::functional::normalize(a));
  CHECK_LIKE(cosine_similarity(a, b, -1), at::cosine_similarity(a, b, -1));
  CHECK_LIKE(smooth_l1_loss(a, b, 2), at::smooth_l1_loss(a, b, at::Reduction::Mean, 2));
  CHECK_LIKE(kl_div(log_softmax(a, 1), softmax(b, 1)), at::kl_div(a.log_softmax(1), b.softmax(1)));
  CHECK_LIKE(kl_div<Reduction::none>(a, b, true), at::kl_div(a, b, at::Reduction::None, true));
}

TEST_CASE("rearrangements match LibTorch's", "[libtorch]") {
  seed(3);
  CHECK_LIKE(tril(a, 1) + triu(b, -1), a.tril(1) + b.triu(-1));
  CHECK_LIKE(diag_embed(diagonal(slice(a, 2, 1))) * trace(select(b, 0, 0)),
             at::linalg_diagonal(a.slice(2, 1)).diag_embed() * b[0].trace());
  CHECK_LIKE(repeat(a, {2, 1, 3, 2}), a.repeat({2, 1, 3, 2}));
  CHECK_LIKE(repeat_interleave(roll(a, -5, 2), 3, 1), a.roll(-5, 2).repeat_interleave(3, 1));
  CHECK_LIKE(chunk(narrow(a, 1, -3, 3), 2, 1).back() * unbind(b, 2)[1],
             a.narrow(1, -3, 3).chunk(2, 1).back() * b.unbind(2)[1]);
  CHECK_LIKE(pixel_shuffle(reshape(a, {1, 8, 2, 4}), 2), at::pixel_shuffle(a.reshape({1, 8, 2, 4}), 2));
  CHECK_LIKE(scatter(a, 1, slice(argsort(b, {.dim = 1}), 1, 0, 2), slice(b, 1, 2)),
             a.scatter(1, b.argsort(true, 1).slice(1, 0, 2), b.slice(1, 2)));
  CHECK_LIKE(cast<Float>(nonzero(a > 0)), (a > 0).nonzero().to(at::kFloat));
}

TEST_CASE("einsum matches LibTorch's", "[libtorch]") {
  seed(4);
  CHECK_LIKE(einsum<"bij,bjk->bik">(a, b), at::einsum("bij,bjk->bik", {a, b}));
  CHECK_LIKE(einsum<"kij, lmi">(a, b), at::einsum("kij,lmi", {a, b}));
  CHECK_LIKE(einsum<"iji,jjj->i">(a, b), at::einsum("iji,jjj->i", {a, b}));
  CHECK_LIKE(einsum<"...j,...j->...">(a, select(slice(b, 1, 3), 0, 0)),
             at::einsum("...j,...j->...", {a, b.slice(1, 3)[0]}));
  CHECK_LIKE(einsum<"abc,cde,eab->">(a, b, a), at::einsum("abc,cde,eab->", {a, b, a}));
  CHECK_LIKE(einsum<"i...i">(a), at::einsum("i...i", {a}));
  CHECK_THROWS_WITH(einsum<"ij,j">(Tensor<Base, 2>::ones({2, 3}), Tensor<Base, 1>::ones({4})),
                    says("einsum 'ij,j'") && says("'j' has 3"));
}

}  // namespace kiln::test
