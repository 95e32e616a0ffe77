#include <cmath>

#include "kiln/text.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

using text::Sampler;

/// Draws from tokens with the probabilities 0.1, 0.4, 0.2, 0.3 and 0, and compares how often each comes up.
void check_shares(const text::SamplingOptions& options, const std::vector<double>& expected) {
  const Floats logits{0, std::log(4.0F), std::log(2.0F), std::log(3.0F), -INFINITY};
  constexpr int draws = 5000;
  Sampler sampler(options);
  std::vector<double> shares(logits.size());
  for (int i = 0; i < draws; ++i) shares.at(sampler.sample(logits)) += 1.0 / draws;
  for (std::size_t i = 0; i < shares.size(); ++i)
    CHECK(shares[i] == Approx(expected[i]).margin(expected[i] == 0 ? 0 : 0.03));
}

}  // namespace

TEST_CASE("temperature 0 takes the first of the largest logits", "[sampler]") {
  CHECK(Sampler({.temperature = 0}).sample(Floats{1, 3, 3, 2}) == 1);
}

TEST_CASE("tokens are drawn by the softmax of the scaled logits", "[sampler]") {
  check_shares({}, {0.1, 0.4, 0.2, 0.3, 0});
  check_shares({.temperature = 0.5}, {1.0 / 30, 16.0 / 30, 4.0 / 30, 9.0 / 30, 0});
  check_shares({.temperature = 1e-300}, {0, 1, 0, 0, 0});
}

TEST_CASE("top_k and top_p keep the likeliest tokens", "[sampler]") {
  check_shares({.top_k = 2}, {0, 4.0 / 7, 0, 3.0 / 7, 0});
  check_shares({.top_k = 99}, {0.1, 0.4, 0.2, 0.3, 0});
  check_shares({.top_p = 0.75}, {0, 4.0 / 9, 2.0 / 9, 3.0 / 9, 0});
  check_shares({.top_p = 1e-9}, {0, 1, 0, 0, 0});
}

TEST_CASE("top_p applies after the temperature and top_k", "[sampler]") {
  check_shares({.temperature = 0.5, .top_p = 0.5}, {0, 1, 0, 0, 0});
  check_shares({.top_k = 2, .top_p = 0.5}, {0, 1, 0, 0, 0});
}

TEST_CASE("the seed decides the draws", "[sampler]") {
  const auto draws = [](std::uint64_t seed) {
    Sampler sampler({.seed = seed});
    Ints ids(20);
    for (std::int64_t& id : ids) id = sampler.sample(Floats(100));
    return ids;
  };
  CHECK(draws(1) == draws(1));
  CHECK(draws(1) != draws(2));
}

TEST_CASE("bad sampling options and logits are errors", "[sampler]") {
  CHECK_THROWS_WITH(Sampler({.temperature = -1}), says("temperature"));
  CHECK_THROWS_WITH(Sampler({.temperature = NAN}), says("temperature"));
  CHECK_THROWS_WITH(Sampler({.top_k = -1}), says("top_k"));
  CHECK_THROWS_WITH(Sampler({.top_p = 0}), says("top_p"));
  CHECK_THROWS_WITH(Sampler().sample({}), says("no logits"));
  CHECK_THROWS_WITH(Sampler({.temperature = 0}).sample(Floats{1, NAN}), says("token 1 is NaN"));
  CHECK_THROWS_WITH(Sampler().sample(Floats{-INFINITY}), says("minus infinity"));
}

}  // namespace kiln::test
