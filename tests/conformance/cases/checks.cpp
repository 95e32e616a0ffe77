#include "checks.hpp"

#include <algorithm>
#include <catch2/catch_get_random_seed.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <numeric>

namespace kiln::conformance {

Grid Grid::of(const Shape& shape, const std::function<double(const Dims&)>& value) {
  Grid grid(shape);
  for_each_place(shape, [&](const Dims& place) { grid[place] = value(place); });
  return grid;
}

bool Grid::contains(const Dims& place) const {
  return std::ranges::equal(place, shape_,
                            [](std::int64_t index, std::int64_t size) { return index >= 0 && index < size; });
}

std::int64_t Grid::offset(const Dims& place) const {
  std::int64_t flat = 0;
  for (std::size_t axis = 0; axis < place.size(); ++axis) flat = flat * shape_[axis] + place[axis];
  return flat;
}

double Grid::broadcast(const Dims& place) const {
  Dims own;
  for (const std::int64_t size : shape_)
    own.push_back(size == 1 ? 0 : place[place.size() - shape_.rank() + own.size()]);
  return (*this)[own];
}

void for_each_place(const Shape& shape, const std::function<void(const Dims&)>& visit) {
  Dims place = Dims::filled(shape.rank(), 0);
  for (std::int64_t i = 0; i < shape.numel(); ++i) {
    visit(place);
    for (std::size_t axis = shape.rank(); axis-- > 0; place[axis] = 0) {
      if (++place[axis] < shape[axis]) break;
    }
  }
}

Dims replaced(Dims place, std::size_t axis, std::int64_t value) {
  place[axis] = value;
  return place;
}

double dot(const TensorData& a, const TensorData& b) {
  const std::vector<double> left = a.to_vector<double>();
  return std::inner_product(left.begin(), left.end(), b.to_vector<double>().begin(), 0.0);
}

TensorData reals(const std::vector<double>& values, const Shape& shape) { return TensorData::from(values, shape); }
TensorData reals(const std::vector<double>& values) { return reals(values, {std::ssize(values)}); }
TensorData integers(const std::vector<std::int64_t>& values, const Shape& shape) {
  return TensorData::from(values, shape);
}
TensorData integers(const std::vector<std::int64_t>& values) { return integers(values, {std::ssize(values)}); }

Dice::Dice() : generator_(Catch::getSeed()) {}

Dims Dice::sizes(std::size_t count, std::int64_t low, std::int64_t high) {
  Dims all;
  while (all.size() < count) all.push_back(between(low, high));
  return all;
}

TensorData Dice::normal(const Shape& shape) {
  return op::Random{Distribution::normal, 0, 1, generator_.bits(), shape}.generate().cast(DType::f64);
}

TensorData Dice::uniform(const Shape& shape, double low, double high) {
  return op::Random{Distribution::uniform, low, high, generator_.bits(), shape}.generate().cast(DType::f64);
}

TensorData Dice::indices(const Shape& shape, std::int64_t limit) {
  return op::Random{Distribution::integers, 0, limit, generator_.bits(), shape, DType::i64}.generate();
}

namespace {

TensorData narrowed(const TensorData& data) { return data.dtype() == DType::f64 ? data.cast(DType::f32) : data; }

Arrays narrowed(Arrays arrays) {
  for (TensorData& data : arrays) data = narrowed(data);
  return arrays;
}

std::string call_text(const AnyOp& op, const Arrays& inputs) {
  std::string text = to_string(op);
  for (const TensorData& input : inputs) text += " " + to_string(input.meta());
  return text;
}

/// `arrays + step * directions`, for those that hold floats.
Arrays moved(Arrays arrays, const Arrays& directions, double step) {
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (!is_float(arrays[i].dtype())) continue;
    const std::span<double> values = arrays[i].mutable_values<double>();
    std::ranges::transform(values, directions[i].values<double>(), values.begin(),
                           [&](double x, double d) { return x + step * d; });
  }
  return arrays;
}

double total_dot(const Arrays& a, const Arrays& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(), dot);
}

/// The step is small enough to cross no kink, since distinct f32 inputs lie further apart.
void check_against_differences(double slope, const std::function<double(double)>& value, double magnitude) {
  constexpr double step = 1e-8;
  const double numeric = (value(step) - value(-step)) / (2 * step);
  CHECK(std::abs(slope - numeric) <= 1e-5 * (1 + std::abs(numeric) + magnitude));
}

}  // namespace

double largest_in(const Arrays& arrays) {
  double largest = 0;
  for (const TensorData& array : arrays) {
    if (!is_float(array.dtype())) continue;
    for (const double value : array.to_vector<double>())
      largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  }
  return largest;
}

void check_close(const TensorData& found, const TensorData& expected, std::optional<double> tolerance, double terms) {
  REQUIRE(to_string(found.meta()) == to_string(expected.meta()));
  if (!is_float(expected.dtype())) {
    CHECK(found.to_vector<std::int64_t>() == expected.to_vector<std::int64_t>());
    return;
  }
  const std::vector<double> got = found.to_vector<double>();
  const std::vector<double> wanted = expected.to_vector<double>();
  const bool is_f64 = expected.dtype() == DType::f64;
  const double allowed =
      largest_in({expected}) * tolerance.value_or(is_f64 ? 1e-10 : 1e-4) + terms * (is_f64 ? 0x1p-50 : 0x1p-21);
  const auto agree = [&](double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= allowed;
  };
  const auto [own, other] = std::ranges::mismatch(got, wanted, agree);
  INFO((own == got.end() ? "" : detail::text("element {} is {}, not {}", own - got.begin(), *own, *other)));
  CHECK((own == got.end()));
}

void check_values(const AnyOp& op, const Arrays& inputs, const Arrays& expected) {
  INFO(call_text(op, inputs));
  for (const auto& [operands, wanted] :
       {std::pair(inputs, expected), std::pair(narrowed(inputs), narrowed(expected))}) {
    for (const Form form : all_forms) {
      INFO(to_string(form));
      for (const Arrays& results : {subject::run(op, operands, form), subject::run_tracked(op, operands, form)}) {
        REQUIRE(results.size() >= wanted.size());
        for (std::size_t i = 0; i < wanted.size(); ++i)
          check_close(results[i], wanted[i], {}, std::min(largest_in(inputs), 1.0));
      }
    }
  }
}

void check_gradients(const AnyOp& op, const Arrays& inputs, std::size_t constants) {
  INFO(call_text(op, inputs));
  Dice dice;
  dice.between(0, 1);  // another sequence than the one that made the inputs
  const TensorData y = subject::run(op, inputs)[0];
  const TensorData seed = dice.normal(y.shape());
  const Arrays gradients = subject::gradients(op, inputs, seed, Form::owned, constants);
  for (const Form form : all_forms) {
    INFO(to_string(form));
    const Arrays wide = subject::gradients(op, inputs, seed, form, constants);
    const Arrays narrow = subject::gradients(op, narrowed(inputs), narrowed(seed), form, constants);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      INFO("the gradient of input " << i);
      REQUIRE(gradients[i].meta() == inputs[i].meta());
      check_close(wide[i], gradients[i], {}, largest_in({seed}));
      check_close(narrow[i], narrowed(gradients[i]), {}, largest_in({seed}));
    }
  }

  const auto draw_directions = [&] {
    Arrays all;
    for (const TensorData& x : inputs)
      all.push_back(all.size() + constants < inputs.size() ? dice.normal(x.shape()) : Grid(x.shape()).as(DType::f64));
    return all;
  };
  const Arrays first = draw_directions();
  check_against_differences(
      total_dot(gradients, first),
      [&](double step) { return dot(subject::run(op, moved(inputs, first, step))[0], seed); }, std::sqrt(dot(y, y)));

  INFO("the second derivative");
  Arrays second = draw_directions();
  second.push_back(dice.normal(seed.shape()));
  const auto first_derivative = [&](double step) {
    return total_dot(subject::gradients(op, moved(inputs, second, step), moved({seed}, {second.back()}, step)[0],
                                        Form::owned, constants),
                     first);
  };
  check_against_differences(total_dot(subject::second_gradients(op, inputs, seed, first, constants), second),
                            first_derivative, std::sqrt(total_dot(gradients, gradients)));
}

void check_slope(const AnyOp& op, const Arrays& inputs, const TensorData& expected) {
  INFO(call_text(op, inputs));
  const TensorData ones = Grid(subject::run(op, inputs)[0].shape(), 1);
  check_close(subject::gradients(op, inputs, ones, Form::owned)[0], expected);
  check_close(subject::gradients(op, narrowed(inputs), narrowed(ones), Form::owned)[0], narrowed(expected));
}

void check_refusal(const AnyOp& op, const Arrays& inputs, const std::vector<std::string>& words) {
  INFO(call_text(op, inputs));
  std::string message = "nothing was thrown";
  try {
    subject::run(op, inputs);
  } catch (const Error& error) {
    message = error.what();
  }
  for (const std::string& word : words) CHECK_THAT(message, Catch::Matchers::ContainsSubstring(word));
}

}  // namespace kiln::conformance
