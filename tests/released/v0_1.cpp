// A program written against Kiln 0.1. It must build and pass with every later release, but for the upgrade steps of
// CHANGELOG.md, and is edited for no other reason.
// It includes each released header by its path, and exits with 1 at the first result that differs.

#include <fmt/format.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <source_location>
#include <unordered_set>

#include <kiln/autodiff.hpp>
#include <kiln/autodiff/checkpoint.hpp>
#include <kiln/autodiff/decorator.hpp>
#include <kiln/autodiff/gradcheck.hpp>
#include <kiln/autodiff/node.hpp>
#include <kiln/autodiff/rule.hpp>
#include <kiln/autodiff/rules/activation.hpp>
#include <kiln/autodiff/rules/conv.hpp>
#include <kiln/autodiff/rules/creation.hpp>
#include <kiln/autodiff/rules/elementwise.hpp>
#include <kiln/autodiff/rules/index.hpp>
#include <kiln/autodiff/rules/loss.hpp>
#include <kiln/autodiff/rules/matmul.hpp>
#include <kiln/autodiff/rules/norm.hpp>
#include <kiln/autodiff/rules/pool.hpp>
#include <kiln/autodiff/rules/reduce.hpp>
#include <kiln/autodiff/rules/resample.hpp>
#include <kiln/autodiff/rules/view.hpp>
#include <kiln/base/buffer_pool.hpp>
#include <kiln/base/describe.hpp>
#include <kiln/base/dtype.hpp>
#include <kiln/base/elements.hpp>
#include <kiln/base/error.hpp>
#include <kiln/base/json.hpp>
#include <kiln/base/machine.hpp>
#include <kiln/base/meta.hpp>
#include <kiln/base/named_enum.hpp>
#include <kiln/base/random.hpp>
#include <kiln/base/scalar.hpp>
#include <kiln/base/shape.hpp>
#include <kiln/base/table.hpp>
#include <kiln/base/tensor_data.hpp>
#include <kiln/data.hpp>
#include <kiln/data/csv.hpp>
#include <kiln/data/dataset.hpp>
#include <kiln/data/loader.hpp>
#include <kiln/data/transform.hpp>
#include <kiln/data/vision.hpp>
#include <kiln/graph.hpp>
#include <kiln/graph/any_op.hpp>
#include <kiln/graph/builders.hpp>
#include <kiln/graph/capture.hpp>
#include <kiln/graph/description.hpp>
#include <kiln/graph/execute.hpp>
#include <kiln/graph/file.hpp>
#include <kiln/graph/graph.hpp>
#include <kiln/graph/inspect.hpp>
#include <kiln/graph/scope.hpp>
#include <kiln/io/download.hpp>
#include <kiln/io/file.hpp>
#include <kiln/io/idx.hpp>
#include <kiln/io/image.hpp>
#include <kiln/io/npy.hpp>
#include <kiln/io/npz.hpp>
#include <kiln/io/safetensors.hpp>
#include <kiln/io/weights.hpp>
#include <kiln/kiln.hpp>
#include <kiln/nn.hpp>
#include <kiln/nn/activation.hpp>
#include <kiln/nn/conv.hpp>
#include <kiln/nn/convert.hpp>
#include <kiln/nn/init.hpp>
#include <kiln/nn/linear.hpp>
#include <kiln/nn/module.hpp>
#include <kiln/nn/norm.hpp>
#include <kiln/nn/parameter.hpp>
#include <kiln/nn/pool.hpp>
#include <kiln/nn/sequential.hpp>
#include <kiln/nn/summary.hpp>
#include <kiln/nn/walk.hpp>
#include <kiln/ops/activation.hpp>
#include <kiln/ops/adam.hpp>
#include <kiln/ops/all.hpp>
#include <kiln/ops/backend.hpp>
#include <kiln/ops/conv.hpp>
#include <kiln/ops/creation.hpp>
#include <kiln/ops/elementwise.hpp>
#include <kiln/ops/index.hpp>
#include <kiln/ops/loss.hpp>
#include <kiln/ops/matmul.hpp>
#include <kiln/ops/norm.hpp>
#include <kiln/ops/op.hpp>
#include <kiln/ops/pool.hpp>
#include <kiln/ops/reduce.hpp>
#include <kiln/ops/resample.hpp>
#include <kiln/ops/tensorflow.hpp>
#include <kiln/ops/value.hpp>
#include <kiln/ops/view.hpp>
#include <kiln/ops/window.hpp>
#include <kiln/optim/clip.hpp>
#include <kiln/optim/methods.hpp>
#include <kiln/optim/optimizer.hpp>
#include <kiln/optim/schedule.hpp>
#include <kiln/tensor.hpp>
#include <kiln/tensor/activation.hpp>
#include <kiln/tensor/conv.hpp>
#include <kiln/tensor/creation.hpp>
#include <kiln/tensor/elementwise.hpp>
#include <kiln/tensor/gradients.hpp>
#include <kiln/tensor/index.hpp>
#include <kiln/tensor/loss.hpp>
#include <kiln/tensor/matmul.hpp>
#include <kiln/tensor/norm.hpp>
#include <kiln/tensor/pool.hpp>
#include <kiln/tensor/reduce.hpp>
#include <kiln/tensor/tensor.hpp>
#include <kiln/tensor/view.hpp>
#include <kiln/train.hpp>
#include <kiln/train/communicator.hpp>
#include <kiln/train/loop.hpp>
#include <kiln/train/mpi.hpp>
#include <kiln/train/report.hpp>
#include <kiln/train/run_folder.hpp>
#include <kiln/train/trainer.hpp>

#include KILN_BACKEND_HEADER

namespace user {

using namespace kiln;
using Base = KILN_BACKEND;
using Training = Autodiff<Base>;
using Floats = std::vector<float>;
using Ints = std::vector<std::int64_t>;

void expect(bool holds, std::source_location where = std::source_location::current()) {
  if (!holds) throw std::runtime_error(fmt::format("line {} does not hold", where.line()));
}

bool near(double a, double b) { return std::abs(a - b) < 1e-4; }

bool throws(const auto& work) {
  try {
    work();
  } catch (const Error&) {
    return true;
  }
  return false;
}

void values() {
  const Shape shape{2, 3};
  expect(shape.numel() == 6 && shape.size(-1) == 3 && shape.strides() == Dims{3, 1} &&
         shape.from(1) + Shape{4} == Shape{3, 4});
  expect(is_float(DType::bf16) && size_of(DType::i32) == 4 && parse_enum<DType>("bool") == DType::boolean);
  expect(static_cast<int>(DType::boolean) == 7 && accumulator_of(DType::f16) == DType::f32 &&
         names_of(DType{})[1] == "f64");
  expect(Device::parse("cuda:1") == Device::cuda(1) && available_cores() > 0 && memory_limit() > 0 &&
         default_thread_count() > 0);
  const TensorData data = TensorData::from<float>({1, 2, 3, 4, 5, 6}, shape);
  expect(data.permute({1, 0}).row(2).to_vector<double>() == std::vector<double>{3, 6});
  expect(fmt::format("{}", data.meta()) == "f32 [2, 3]" && Scalar(3).is_integer());
  Json json = Json::parse(R"({"a": [1, 2.5], "b": "text"})");
  json.add("c", true);
  expect(json.at("a").items()[1].real() == 2.5 && json.keys().size() == 3 && json.find("d") == nullptr);
  expect(json.dump() == R"({"a": [1, 2.5], "b": "text", "c": true})");
  const ConvOptions<2> options{{1, 2}, "same", 1, 1};
  expect(from_json<ConvOptions<2>>(to_json(options)) == options && std::unordered_set{options}.size() == 1);
  expect(Generator(1).bits() == 0x910A2DEC89025CC1U);
}

void tensors() {
  using Matrix = Tensor<Base, 2>;
  const Matrix x = Matrix::from({1, -2, 3, 4, 5, -6}, {2, 3});
  expect(sum(x).item() == 5 && kiln::max(x, 1).to_vector() == Floats{3, 5} &&
         mean(x, {0, 1}, keepdim).shape() == Shape{1, 1});
  expect(argmax(x, 1).to_vector() == Ints{2, 1} && topk(x, 1).indices.to_vector() == Ints{2, 1});
  expect(sort(x, {.dim = 1, .descending = true}).values.to_vector() == Floats{3, 1, -2, 5, 4, -6});
  expect(matmul(x, transpose(x)).to_vector() == Floats{14, -24, -24, 77} && cumsum(x, 0).to_vector()[5] == -3);
  expect(where(x > 0, x, 0).data() == relu(x).data() && clamp(x, -1, 1).to_vector()[1] == -1 && any(x < 0).item());
  expect(near(item<double>(sum(softmax(x, 1))), 2) && near(gelu(x).to_vector()[0], 0.841345) &&
         near(var(x).item(), 17.36667));
  expect(concat({x, x}, 1).size(1) == 6 && stack({x, x}).rank == 3 && split(x, 2, 1).size() == 2 &&
         flatten<0>(x).numel() == 6);
  expect(select(slice(flip(x, 1), 1, 0, 2), 0, 1).to_vector() == Floats{-6, 5} && masked_select(x, x > 3).numel() == 2);
  expect(gather(x, 1, Tensor<Base, 2, Int>::from({2, 0}, {2, 1})).to_vector() == Floats{3, 4});
  expect(one_hot(arange<Base>(2), 2).data() == cast<Int>(eye<Base>(2)).data() &&
         linspace<Base>(0, 1, 3).to_vector()[1] == 0.5);
  expect(mse_loss<Reduction::sum>(x, zeros_like(x)).item() == 91 && x.to(DType::f64).dtype() == DType::f64);
  expect(throws([&] { return x + Matrix::ones({3, 2}); }) && throws([&] { return reshape(x, {4}); }));

  // These are objects, which can be passed on and stored.
  const auto reduce = kiln::sum;
  const auto apply_to = [](const auto& function, const auto& in) { return function(in); };
  expect(reduce(x, 0).to_vector() == Floats{5, 3, -3} && apply_to(kiln::mean, x).rank == 0);

  const auto image = Tensor<Base, 4>::ones({1, 2, 4, 4});
  const auto weight = Tensor<Base, 4>::ones({3, 2, 3, 3});
  const auto y = kiln::conv2d(image, weight, Tensor<Base, 1>::ones({3}), {.stride = 1, .padding = 0});
  expect(y.to_vector()[0] == 19 && conv_transpose2d(y, weight).shape() == image.shape());
  expect(Conv2dBackward<Base>{image, weight}(ones_like(y)).weight.to_vector()[0] == 4);
  const auto pooled = max_pool2d_with_indices(image, {.kernel_size = 2});
  expect(sum(max_pool2d_with_indices_backward(image, pooled.values, pooled.indices, {.kernel_size = 2})).item() == 8);
  expect(interpolate(avg_pool2d(image, {2}), {.scale_factor = 2}).data() == image.data());
  expect(pad2d(adaptive_avg_pool2d(image, {1}), {.padding = 1}).size(3) == 3);
}

struct Cube {
  static constexpr std::string_view name = "cube";
  static constexpr Gradient gradient = Gradient::rule;
  static TensorMeta infer(const TensorMeta& x) { return x; }
  template <class B>
  Result<B, Cube> decompose(const Value<B>& x) const {
    return x * x * x;
  }
};

template <class B>
Recorded<B> rule(const Cube& op, Needs, const Value<B>& x) {
  return {kiln::apply<B>(op, x), [x](const Value<B>& grad, Sink<B> sink) { sink.give(0, grad * x * x * 3); }};
}

/// A decorator that counts kernels.
struct Counted {
  using Primitive = Base::Primitive;
  static constexpr std::string_view name = "counted";
  static inline int kernels = 0;
  static TensorMeta meta(const Primitive& x) { return Base::meta(x); }
  static TensorData read(const Primitive& x) { return Base::read(x); }
  static void sync(Device device) { Base::sync(device); }
  template <Op O, class... Operands>
  static Result<Counted, O> run(const O& op, Operands... operands) {
    ++kernels;
    return kiln::apply<Base>(op, std::move(operands)...);
  }
};

void gradients() {
  using Vector = Tensor<Training, 1>;
  const Vector x = Vector::from({1, 2}, {2}).require_grad();
  const auto cube = [](const Vector& in) { return call<Vector>(Cube{}, in); };
  const Gradients<Training> found = sum(checkpoint(cube, x)).backward();
  expect(found.at(x).to_vector() == Floats{3, 12} && (found + found * 2.0).find(x)->to_vector()[0] == 9);
  expect(found.size() == 1 && found.find(x).has_value());
  expect(static_cast<bool>(gradcheck(cube, x.to(DType::f64))));
  const auto twice = Tensor<Autodiff<Training>, 1>::from_inner(x).require_grad();
  expect(sum(sum(twice * twice * twice).backward().at(twice)).backward().at(x).to_vector() == Floats{6, 12});
  expect(exp(Tensor<Counted, 0>::zeros({})).item() == 1 && Counted::kernels == 2);
}

template <Backend B>
class Scale {
 public:
  void visit(const auto& field) { field("factor", factor_); }
  Tensor<B, 2> forward(const Tensor<B, 2>& x) const { return x * factor_; }

 private:
  nn::Parameter<B, 0> factor_ = Tensor<B, 0>::ones({});
};

template <Backend B>
struct Net {
  nn::Sequential<nn::Conv1d<B>, nn::BatchNorm1d<B>, nn::ReLU, nn::MaxPool1d> features{
      {{1, 4, 3, 1, 1}}, {{4}}, {}, {{2}}};
  nn::Dropout<B> drop{{.p = 0.1}};
  nn::LayerNorm<B> norm{{.normalized_shape = 16}};
  std::vector<nn::Linear<B>> heads{{{.in_features = 16, .out_features = 2}}};
  Scale<B> scale;
  nn::Buffer<B, 0> temperature = Tensor<B, 0>::ones({});
  nn::Ignore<std::unordered_set<int>> notes = {};

  Tensor<B, 2> forward(const Tensor<B, 3>& x) const {
    const auto rows = reshape(features.forward(x), {-1, 4 * x.shape()[2] / 2});
    return scale.forward(heads[0].forward(norm.forward(drop.forward(rows)))) / temperature.get();
  }
};

struct Ramps {
  static std::int64_t size() { return 64; }
  static data::Example get(std::int64_t index) {
    Floats ramp;
    for (int i = 0; i < 8; ++i)
      ramp.push_back(static_cast<float>((index % 2 == 0 ? i : -i) + next_generator().normal()));
    return {TensorData::from(ramp, {1, 8}), TensorData::scalar(index % 2)};
  }
};

struct SignDescent {
  static constexpr auto slot_names = names("last");
  double lr = 0.5;
  void check() const {}
  template <class B>
  Value<B> update(Value<B> parameter, Value<B> grad, optim::ParameterState<B, 1>& state) const {
    state.slots[0] = state.take(0, parameter) + grad;
    return std::move(parameter) - sign(grad) * lr;
  }
};

void training(const std::string& folder) {
  seed(1);
  Net<Training> net;
  nn::init::kaiming_normal(net.heads[0].weight);
  nn::freeze(net, "scale");
  expect(nn::parameter_count(net) == 91 && nn::summary(net).find("Conv1d") != std::string::npos);
  optim::AdamW<Training> adam{{0.02, 0.9, 0.999, 1e-8, 0.01}};
  adam.add_group("*.bias", {.lr = 0.02, .weight_decay = 0});
  const auto [kept, held_out] = data::split(Ramps{}, 0.25);
  const data::Loader batches(kept, {.batch_size = 8, .shuffle = true, .seed = 2, .workers = 2});
  for (const data::Example& batch : batches.epoch(0)) {
    const auto logits = net.forward(Tensor<Training, 3>::from(batch.input));
    auto found =
        cross_entropy(logits, Tensor<Training, 1, Int>::from(batch.target), {.label_smoothing = 0.1}).backward();
    optim::clip_grad_norm(found, 1);
    adam.step(net, train::average_gradients(train::Communicator::alone(), net, found));
  }

  const train::RunFolder run(folder + "/run", false);
  const train::Metric samples{
      "ones", [](const TensorData& output, const TensorData&) { return static_cast<double>(output.shape()[0]); }};
  int epochs_seen = 0;
  train::Trainer trainer(
      net, adam, train::Classification<3>{},
      {.epochs = 3,
       .schedule = [](std::int64_t step, std::int64_t steps) { return optim::CosineSchedule{steps}(step); },
       .metrics = {train::accuracy(), samples},
       .monitor = "accuracy",
       .folder = &run,
       .prints_progress = false,
       .on_epoch = [&](const train::EpochReport&) { ++epochs_seen; }});
  const train::TrainResult result = trainer.fit(batches, data::Loader(held_out));
  expect(result.steps == 18 && epochs_seen == 3 && result.epochs.back().validation.at("ones") == 1);
  expect(trainer.evaluate(data::Loader(held_out)).at("accuracy") > 0.9 && run.has_checkpoint());
  expect(train::accuracy().total(eye<Base>(2).data(), arange<Base>(2).data()) == 2);

  const auto objective = []<class M>(const M& model, const data::Example& batch) {
    const auto output = model.forward(Tensor<nn::BackendOf<M>, 3>::from(batch.input));
    return train::Scored{mean(square(output)), output, batch.target};
  };
  Net<Training> copy = to(net, default_device());
  optim::Optimizer<Training, SignDescent> descent;
  expect(train::Trainer(copy, descent, objective).step(*batches.epoch(1).begin()) > 0);
  expect(descent.state_dict().contains("norm.bias.last"));

  save(net, folder + "/net.safetensors", {{"note", "mine"}});
  save(adam, folder + "/adam.safetensors");
  Net<Base> deployed;
  expect(load(deployed, folder + "/net.safetensors", {.skip = "norm", .strict = false}).at("note") == "mine");
  load(adam, folder + "/adam.safetensors");
  nn::load_state_dict(deployed, io::read_safetensors(run.weights_file()).tensors);
  expect(nn::state_dict(deployed) == nn::state_dict(inner(net)));

  graph::Recorder recorder;
  auto recorded = to_backend<graph::Capture>(deployed);
  recorder.output("logits", recorded.forward(recorder.input<graph::Capture, 3>("x", {-1, 1, 8})));
  graph::save_graph(recorder.graph(), folder + "/graph.json");
  const auto x = Tensor<Base, 3>::randn({5, 1, 8});
  const auto outputs = graph::execute<Base>(graph::load_graph(folder + "/graph.json"), {{"x", x.primitive()}});
  expect(kiln::max(abs(Tensor<Base, 2>(outputs.at("logits")) - deployed.forward(x))).item() < 1e-4);
}

void graphs() {
  const graph::Scope scope;
  const TensorDescription x = scope.placeholder("x", {-1, 2, 2, 2, 1});
  const auto filter = scope.constant(TensorData::full({2, 2, 2, 1, 1}, 1, DType::f32));
  const auto y = ops::Conv3D{}.strides({1, 2, 2, 2, 1}).padding("SAME").build(x, filter, scope.sub_scope("block"));
  scope.graph().add_output(scope.add(op::Activation{ActivationKind::relu}, {y}), "y");
  expect(x == TensorDescription{0, {1, 2, 2, 2, 1}, DType::f32} && from_json<TensorDescription>(to_json(x)) == x);
  expect(scope.graph().describe<op::TfConv3d>().size() == 1 && scope.graph().nodes()[1].op.name() == "conv3d");
  expect(graph::flops(scope.graph(), scope.graph().nodes()[1]) == 16 &&
         graph::to_dot(scope.graph()).starts_with("digraph"));
  const auto results =
      graph::execute<Training>(scope.graph(), {{"x", Tensor<Training, 5>::ones({3, 2, 2, 2, 1}).primitive()}});
  expect(Tensor<Training, 5>(results.at("y")).to_vector() == Floats{8, 8, 8});
}

void files(const std::string& folder) {
  const TensorData picture = TensorData::full({3, 4, 6}, 51, DType::u8);
  io::write_image(folder + "/a.png", picture);
  expect(io::read_image(folder + "/a.png") == picture && io::image_shape(folder + "/a.png") == picture.shape());
  expect(near(data::to_float(data::center_crop(data::resize(picture, 8, 8), {1, 1})).to_vector<double>()[0], 0.2));
  io::write_npy(folder + "/a.npy", picture);
  io::write_npz(folder + "/a.npz", {{"picture", picture}}, {.compress = true});
  expect(io::read_npz(folder + "/a.npz", "picture") == io::read_npy(folder + "/a.npy"));
  const data::CsvTable table = data::parse_csv("x;label;y\n1,5;cat;2\n3;dog;4\n");
  expect(table.features.to_vector<float>() == Floats{1.5, 2, 3, 4} && table.labels[1] == "dog" &&
         table.headings[1] == "y");
  const data::Splits splits = data::open_splits("", {.spatial_axes = 2, .augmentation = {.flip = true}});
  expect(splits.train.size() == 6000 && splits.test.sample_shape() == Shape{1, 28, 28} &&
         splits.classes[1] == "Trouser");
  train::Confusion confusion;
  confusion.add(eye<Base>(10).data(), arange<Base>(10).data());
  const train::Report report{"title", {}, {}, "test", splits.classes, confusion, splits.test};
  expect(confusion.accuracy() == 1 && train::report_html(report).find("Trouser") != std::string::npos);
}

}  // namespace user

int main() try {
  std::string folder = std::filesystem::temp_directory_path() / "kiln-XXXXXX";
  user::expect(mkdtemp(folder.data()) != nullptr);
  user::values();
  user::tensors();
  user::gradients();
  user::training(folder);
  user::graphs();
  user::files(folder);
  std::filesystem::remove_all(folder);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
