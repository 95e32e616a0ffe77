// Times single ops on one backend, for compare.py. Each line of input is a case as JSON, and each line of output the
// milliseconds of its passes.

#include <algorithm>
#include <chrono>
#include <iostream>

#include KILN_BACKEND_HEADER
#include "kiln/autodiff.hpp"
#include "kiln/kiln.hpp"

namespace {

using namespace kiln;
using Base = KILN_BACKEND;

double median_ms(double seconds, const auto& work) {
  std::vector<double> times;
  work();
  for (double total = 0; total < seconds * 1e3 || times.size() < 3; total += times.back()) {
    const auto start = std::chrono::steady_clock::now();
    work();
    times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// Reading one element makes a backend finish work that it has put off.
void finish(const AnyTensor auto& y) {
  static_cast<void>(slice(slice(slice(slice(y, 0, 0, 1), 1, 0, 1), -1, 0, 1), -2, 0, 1).data());
}

template <std::size_t Rank>
Tensor<Base, Rank> channels_last_noise(const Shape& shape) {
  const Dims order = Dims{0, Rank - 1} + Dims::range(1, Rank - 1);
  return call<Tensor<Base, Rank>>(op::Permute{order},
                                  Tensor<Base, Rank>::randn(shape.before(1) + shape.from(2) + Shape{shape[1]}));
}

template <std::size_t Axes>
Json time_conv(const Json& given, double seconds) {
  const auto options = from_json<ConvOptions<Axes>>(given.at("options"));
  const auto x = channels_last_noise<Axes + 2>(from_json<Shape>(given.at("input")));
  const nn::Parameter<Base, Axes + 2> weight(Tensor<Base, Axes + 2>::randn(from_json<Shape>(given.at("weight"))),
                                             nn::Usage::conv_weight);
  const detail::ConvFunction<Axes, op::Conv> conv;
  const auto grad = channels_last_noise<Axes + 2>(conv(x, weight, options).shape());
  const ConvBackward<Base, Axes> backward{x, weight, options.stride, options.padding, options.dilation, options.groups};
  return Json::array({median_ms(seconds, [&] { finish(conv(x, weight, options)); }),
                      median_ms(seconds, [&] { finish(backward.input_gradient(grad)); }),
                      median_ms(seconds, [&] { finish(backward.weight_gradient(grad)); })});
}

template <std::size_t Axes>
Json time_pool(const Json& given, double seconds) {
  const auto options = from_json<MaxPoolOptions<Axes>>(given.at("options"));
  const auto x = channels_last_noise<Axes + 2>(from_json<Shape>(given.at("input")));
  const detail::SpatialFunction<Axes, op::MaxPoolWithIndices> pool;
  const auto pooled = pool(x, options);
  const auto backward = [&] {
    return Tensor<Base, Axes + 2>(apply<Base>(op::MaxPoolWithIndicesBackward<Axes>{options}, x.primitive(),
                                              pooled.values.primitive(), pooled.indices.primitive()));
  };
  return Json::array(
      {median_ms(seconds, [&] { finish(pool(x, options).values); }), median_ms(seconds, [&] { finish(backward()); })});
}

Json time_linear(const Json& given, double seconds) {
  const auto x = Tensor<Base, 2>::randn(from_json<Shape>(given.at("input")));
  const auto weight = Tensor<Base, 2>::randn(from_json<Shape>(given.at("weight")));
  const auto grad = randn_like(linear(x, weight));
  return Json::array({median_ms(seconds, [&] { finish(linear(x, weight)); }),
                      median_ms(seconds, [&] { finish(matmul(grad, weight)); }),
                      median_ms(seconds, [&] { finish(matmul(transpose(grad), x)); })});
}

}  // namespace

int main() try {
  for (std::string line; std::getline(std::cin, line);) {
    const Json given = Json::parse(line);
    const double seconds = given.at("seconds").real();
    const std::size_t rank = given.at("input").items().size();
    auto* time = rank == 5 ? time_pool<3> : time_pool<2>;
    if (given.find("weight") != nullptr) time = rank == 2 ? time_linear : rank == 5 ? time_conv<3> : time_conv<2>;
    std::cout << time(given, seconds).dump() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
