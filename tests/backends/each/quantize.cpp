#include <catch2/catch_get_random_seed.hpp>

#include "kiln/graph/compile.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

using Matrix = Tensor<Base, 2>;

template <Backend B>
struct TiedNet {
  nn::Embedding<B> tokens{{50, 64}};
  nn::MultiheadAttention<B> attention{{.embed_dim = 64, .num_heads = 2, .batch_first = true}};
  nn::TransposedLinear<B> up{{64, 70}};
  nn::Linear<B> down{{70, 64}};
  nn::LayerNorm<B> norm{{64}};

  Tensor<B, 3> forward(const Tensor<B, 2, Int>& ids) const {
    Tensor<B, 3> x = tokens.forward(ids);
    x = attention.forward(x, x, x) + x;
    return linear(norm.forward(down.forward(gelu(up.forward(x))) + x), tokens.weight);
  }
};

template <class B = Base>
Tensor<B, 2, Int> some_ids() {
  return reshape(arange<B>(1, 46, 2), {1, 23});
}

Matrix rounded(const Matrix& x, std::int64_t dim = 1) { return call<Matrix>(op::RoundWeights{.dim = dim}, x); }

Matrix in_4_bits(const Matrix& x, std::int64_t dim = 1) {
  return call<Matrix>(op::RoundWeights{Rounding::round_to_int4, dim}, x);
}

/// Halves the whole numbers `x`, but keeps the first of each group, whose neighbour becomes its opposite.
Matrix with_small_pairs(const Matrix& x) {
  const auto place = remainder(arange<Base>(x.size(1)), 32);
  return where(place == 0, x, where(place == 1, -roll(x, 1, 1), trunc(x / 2)));
}

Names quantized_names(const auto& model) {
  Names found;
  for (const auto& [name, usage] : detail::quantized_weights(model)) found.push_back(name);
  return found;
}

template <class Layer>
void check_damage_is_refused(Layer layer, const std::string& path, const std::function<void(io::TensorFile&)>& damage,
                             const std::string& words) {
  const Scratch folder;
  io::TensorFile file = io::read_safetensors(path);
  damage(file);
  io::write_safetensors(folder / "damaged.safetensors", file);
  CHECK_THROWS_WITH(load(layer, folder / "damaged.safetensors"), says(words));
}

}  // namespace

// An input loses nothing when it is rounded if it has one magnitude, or whole numbers that reach 127 in each group.
// For int8 weights, each pair of neighbours among those must add up to 126 at most.
TEST_CASE("products with int8 and int4 weights are exact, also at the ends of the range", "[quantize][sweep]") {
  seed(Catch::getSeed());
  Generator random(Catch::getSeed());
  const auto size = [&] { return Ints{1, 2, 7, 32, 33, 64, 100, 257}[random.below(8)]; };
  const GuardPages guard;
  for (int draw = 0; draw < 30; ++draw) {
    const std::int64_t depth = size();
    const auto values = [&](std::int64_t rows) {
      const Matrix x = Matrix::uniform({rows, depth}, -127, 127);
      const Matrix ends = sign(x) * 127;
      return draw % 3 == 0 ? ends : where(remainder(arange<Base>(depth), 32) == 0, ends, round(x));
    };
    const bool has_8_bits = draw % 4 < 2;
    Matrix x = values(size());
    if (has_8_bits && draw % 3 != 0) x = with_small_pairs(x);
    const Matrix floats = values(size()) * Matrix::rand({1, 1});
    const Matrix weight = has_8_bits ? rounded(floats) : in_4_bits(floats);
    const auto bias = Tensor<Base, 1>::randn({weight.size(0)});
    const Matrix residual = Matrix::randn({x.size(0), weight.size(0)});
    INFO(fmt::format("x {}, weight {}", x.shape(), weight.shape()));
    const Matrix expected = linear(x.to(DType::f64), weight.to(DType::f64));
    CHECK(error_of(matmul(x, transpose(weight)).data(), expected.data()) < 1e-5);
    CHECK(error_of(relu(linear(x, weight, bias) + residual).data(), relu(expected + bias + residual).data()) < 1e-5);
    const std::int64_t first = std::min<std::int64_t>(draw % 2 == 0 ? 32 : 5, weight.size(0) - 1);
    CHECK(error_of(linear(x, slice(weight, 0, first)).data(), slice(expected, 1, first).data()) < 1e-5);
  }
}

TEST_CASE("an input of int8 weights is rounded by at most half a step of 7 bits", "[quantize][sweep]") {
  seed(Catch::getSeed());
  const double size = GENERATE(1.0, 3e38);
  const Matrix x = Matrix::uniform({50, 70}, GENERATE(-1.0, 0.5), 1) * size;
  const Matrix found = linear(x, rounded(eye<Base>(70) * (127.0 / 128))) * (128.0 / 127);
  CHECK(max(abs(found - x)).item() < size / 125);
}

TEST_CASE("a single row gets the result that it has in a batch", "[quantize]") {
  const GuardPages guard;
  const Matrix x = Matrix::randn({2, 300});
  const Matrix floats = Matrix::randn({GENERATE(47, 96, 191, 500), 300});
  for (const Matrix& weight : {rounded(floats), in_4_bits(floats)})
    CHECK(error_of(linear(slice(x, 0, 1), weight).data(), slice(linear(x, weight), 0, 1).data()) < 1e-5);
}

TEST_CASE("a NaN or an infinity passes through a product with int8 weights", "[quantize]") {
  const double bad = GENERATE(NAN, INFINITY);
  const Matrix x = slice_assign(Matrix::ones({2, 40}), {0, 1, 2}, Matrix::full({1, 40}, bad));
  for (const Matrix& y : {linear(x, rounded(Matrix::ones({1, 40}))), linear(Matrix::ones({1, 40}), rounded(x))}) {
    CHECK(y.to_vector()[0] == Approx(40).epsilon(0.01));
    CHECK_FALSE(std::isfinite(y.to_vector()[1]));
  }
  CHECK(linear(Matrix::zeros({0, 40}), rounded(x)).shape() == Shape{0, 2});
}

TEST_CASE("a quantized model keeps its type and nearly its output", "[quantize]") {
  seed(1);
  TiedNet<Base> net;
  const TensorData before = net.forward(some_ids()).data();
  nn::quantize(net);
  CHECK(quantized_names(net) ==
        Names{"attention.in_proj_weight", "attention.out_proj.weight", "down.weight", "tokens.weight", "up.weight"});
  const TensorData after = net.forward(some_ids()).data();
  CHECK(error_of(after, before) > 0);
  CHECK(error_of(after, before) < 0.01);
  CHECK(nn::state_dict(net).at("up.weight") == rounded(net.up.weight, 0).data());
  CHECK(net.forward(some_ids()).data() == after);
  CHECK(nn::clone(net).forward(some_ids()).data() == after);
  CHECK(inner(to_backend<Training>(net)).forward(some_ids()).data() == after);
  CHECK(error_of(compile(net).forward(some_ids()).data(), after) < 1e-3);
}

TEST_CASE("quantize freezes the weights that it takes, until they are unfrozen", "[quantize]") {
  TiedNet<Training> net;
  nn::quantize(net, "up");
  CHECK(quantized_names(net) == Names{"up.weight"});
  const auto gradients = sum(net.forward(some_ids<Training>())).backward();
  CHECK_FALSE(gradients.find(net.up.weight.get()));
  CHECK(gradients.find(net.up.bias->get()));
  nn::freeze(net, "up", false);
  CHECK(quantized_names(net).empty());
  CHECK(sum(net.forward(some_ids<Training>())).backward().find(net.up.weight.get()));

  CHECK_THROWS_WITH(nn::quantize(net, "norm"), says("no linear layer or embedding whose name matches 'norm'"));
  auto wide = to(net, DType::f64);
  CHECK_THROWS_WITH(nn::quantize(wide), says("'tokens.weight' is f64"));
}

TEST_CASE("a quantized model is saved small, and loads with the same bits", "[quantize]") {
  const Scratch folder;
  TiedNet<Base> net;
  save(net, folder / "f32.safetensors");
  nn::quantize(net);
  save(net, folder / "int8.safetensors");
  CHECK(3 * std::filesystem::file_size(folder / "int8.safetensors") <
        std::filesystem::file_size(folder / "f32.safetensors"));
  const auto loaded = [&](const std::string& name, std::optional<bool> quantize) {
    auto model = nn::without_initial_values([] { return TiedNet<Base>(); });
    load(model, folder / name, {.quantize = quantize});
    return model;
  };
  for (const auto& twin : {loaded("int8.safetensors", {}), loaded("f32.safetensors", true)}) {
    CHECK(quantized_names(twin) == quantized_names(net));
    CHECK(twin.forward(some_ids()).data() == net.forward(some_ids()).data());
  }
  const auto as_floats = loaded("int8.safetensors", false);
  CHECK(quantized_names(as_floats).empty());
  CHECK(error_of(as_floats.up.weight.data(), net.up.weight.data()) == 0);
}

TEST_CASE("int8 weights have an empty tensor in the place of each matrix, at which other programs stop", "[quantize]") {
  nn::Linear<Base> layer{{64, 2}};
  nn::quantize(layer);
  const Scratch folder;
  save(layer, folder / "int8.safetensors");
  CHECK(io::read_safetensors(folder / "int8.safetensors").tensors.at("weight").shape() == Shape{0});
}

TEST_CASE("each version of int8 weights opens, and a damaged file is refused", "[quantize]") {
  const std::string name = test_file(GENERATE("int8_weights_v1.safetensors", "int8_weights_v2.safetensors"));
  nn::TransposedLinear<Base> layer{{40, 2, false}};
  load(layer, name);
  CHECK(layer.weight.usage() == nn::Usage::int8_columns);
  CHECK(error_of(layer.weight.data(),
                 rounded(Matrix::from(arange<Base>(-40, 40).data().reshape({40, 2}).cast(DType::f32)), 0).data()) == 0);

  const auto refusal = std::bind_front(check_damage_is_refused<decltype(layer)>, layer, name);
  refusal([](io::TensorFile& file) { file.tensors.erase("weight.scales"); }, "scales are missing");
  refusal([](io::TensorFile& file) { file.tensors["weight.scales"] = TensorData::full({3, 2}, 1, DType::bf16); },
          "one for each 32 values");
  refusal([](io::TensorFile& file) { file.tensors["weight.int8"] = TensorData::full({80}, 1, DType::u8); }, "matrix");
  refusal([](io::TensorFile& file) { file.metadata["kiln.version"] = "3"; }, "version 3");
}

TEST_CASE("int4 leaves tables and small matrices in 8 bits, and is saved and loaded with the same bits", "[quantize]") {
  seed(2);
  const Scratch folder;
  TiedNet<Base> net{.up{{64, 400}}, .down{{400, 64}}};
  const TensorData before = net.forward(some_ids()).data();
  save(net, folder / "f32.safetensors");
  nn::quantize(net, nn::Quantization::int4);
  CHECK(net.up.weight.usage() == nn::Usage::int4_columns);
  CHECK(net.down.weight.usage() == nn::Usage::int4_rows);
  CHECK(net.tokens.weight.usage() == nn::Usage::int8_rows);
  CHECK(net.attention.out_proj.weight.usage() == nn::Usage::int8_rows);
  const TensorData after = net.forward(some_ids()).data();
  CHECK(error_of(after, before) < 0.05);

  save(net, folder / "int4.safetensors");
  CHECK(5 * std::filesystem::file_size(folder / "int4.safetensors") <
        std::filesystem::file_size(folder / "f32.safetensors"));
  for (const auto& [name, options] :
       {std::pair("int4.safetensors", nn::LoadOptions{}),
        std::pair("f32.safetensors", nn::LoadOptions{.quantize = nn::Quantization::int4})}) {
    TiedNet<Base> twin{.up{{64, 400}}, .down{{400, 64}}};
    load(twin, folder / name, options);
    CHECK(twin.forward(some_ids()).data() == after);
  }
}

TEST_CASE("a tall matrix is quantized in pieces as it is read, and passes gradients on in slabs", "[quantize]") {
  const nn::Quantization bits = GENERATE(nn::Quantization::int8, nn::Quantization::int4);
  const Scratch folder;
  nn::Linear<Training> whole{{520, 8200, false}};
  save(whole, folder / "f32.safetensors");
  nn::quantize(whole, bits);
  nn::Linear<Training> in_pieces{{520, 8200, false}};
  load(in_pieces, folder / "f32.safetensors", {.quantize = bits});
  CHECK(in_pieces.weight.data() == whole.weight.data());

  const auto x = Tensor<Training, 2>::randn({3, 520}).require_grad();
  const TensorData expected = expand(sum(Matrix::from(whole.weight.data()), 0, keepdim), {3, 520}).data();
  CHECK(error_of(sum(in_pieces.forward(x)).backward().at(x).data(), expected) < 1e-4);
}

TEST_CASE("each version of int4 weights opens, and a damaged file is refused", "[quantize]") {
  const std::string name = test_file("int4_weights_v1.safetensors");
  // Its rows are the 16 levels in turn, times 1/2 and -2.
  nn::Linear<Base> layer{{33, 2, false}};
  load(layer, name);
  CHECK(layer.weight.usage() == nn::Usage::int4_rows);
  const Floats values = layer.weight.to_vector();
  CHECK(Floats(values.begin(), values.begin() + 16) ==
        Floats{-17.5, -13.5, -10.5, -8.5, -6.5, -4.5, -3, -1.5, 0, 1.5, 3, 4.5, 6.5, 8.5, 11, 14.5});
  CHECK((values[32] == -17.5 && values[33] == 70 && values[64] == -58));

  const auto refusal = std::bind_front(check_damage_is_refused<decltype(layer)>, layer, name);
  refusal([](io::TensorFile& file) { file.tensors.erase("weight"); }, "its shape is missing");
  refusal([](io::TensorFile& file) { file.tensors["weight.int4"] = TensorData::full({32}, 1, DType::u8); },
          "each two values");
  refusal([](io::TensorFile& file) { file.metadata["kiln.version"] = "2"; }, "version 2");
}

}  // namespace kiln::test
