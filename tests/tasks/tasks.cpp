#include "kiln/tasks.hpp"

#include "kiln/io/image.hpp"
#include "kiln/io/npy.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

using pretrained::AnyModel;

/// Noise in which some boxes of 3 cells a side are bright (class 1) and some dark (class 2).
struct Scenes {
  explicit Scenes(std::int64_t count, const Shape& cells = {9, 10})
      : masks(TensorData::full(Shape{count} + cells, 0, DType::i64)) {
    Generator random(count);
    const std::int64_t width = cells.size(-1);
    const std::int64_t plane = cells.numel();
    Floats values;
    Floats counts(2 * count);
    const std::span<std::int64_t> all = masks.mutable_values<std::int64_t>();
    for (std::int64_t i = 0; i < count; ++i) {
      for (std::int64_t kind = 1; kind <= 2; ++kind) {
        if (random.below(3) == 0) continue;
        const std::int64_t corner = random.below(plane / width - 2) * width + random.below(width - 2);
        for (std::int64_t cell = 0; cell < 9; ++cell) all[i * plane + corner + cell / 3 * width + cell % 3] = kind;
      }
      for (const std::int64_t kind : all.subspan(i * plane, plane)) {
        values.push_back(static_cast<float>(std::array{0.0, 1.0, -1.0}[kind] + random.uniform() / 5));
        if (kind > 0) ++counts[2 * i + kind - 1];
      }
    }
    pictures = TensorData::from(values, Shape{count, 1} + cells);
    areas = Tensor<Base, 2>::from(counts, {count, 2});
  }

  TensorData pictures;
  TensorData masks;
  Tensor<Base, 2> areas;
};

class Arrays {
 public:
  /// Trains on 300 scenes, and tests on 50.
  tasks::TrainedRun train(const std::function<TensorData(const Scenes&)>& targets, tasks::TrainOptions options,
                          const Shape& cells = {9, 10}) {
    for (const auto& [split, count] : {std::pair("train", 300), std::pair("test", 50)}) {
      const Scenes scenes(count, cells);
      io::write_npy(scratch / fmt::format("data/x_{}.npy", split), scenes.pictures);
      io::write_npy(scratch / fmt::format("data/y_{}.npy", split), test_targets = targets(scenes));
    }
    options.data = scratch / "data";
    options.out = scratch / fmt::format("run{}", runs_++);
    options.batch_size = 16;
    options.prints_progress = false;
    return tasks::train<Base>(options);
  }

  TensorData outputs(const std::string& weights) const {
    std::vector<TensorData> rows;
    for (const tasks::Prediction& each : tasks::predict(AnyModel::open<Base>(weights), {scratch / "data/x_test.npy"}))
      rows.push_back(each.output);
    return TensorData::stack(rows);
  }

  /// `evaluate` and the exported model must agree with the run.
  void check_reopened(const tasks::TrainedRun& run) const {
    for (const auto& [name, score] : tasks::evaluate(AnyModel::open<Base>(run.folder), scratch / "data").scores)
      CHECK(score == Approx(run.test->scores.at(name)).epsilon(1e-4));
    pretrained::export_onnx(pretrained::StoredModel(run.folder), scratch / "exported.onnx");
    CHECK(error_of(outputs(scratch / "exported.onnx"), outputs(run.folder)) < 1e-4);
  }

  Scratch scratch;
  TensorData test_targets;

 private:
  int runs_ = 0;
};

TensorData in_two_units(const Scenes& scenes) {
  return (scenes.areas * Tensor<Base, 1>::from({1000, 0.01}, {2}) + 5).data();
}
TensorData labels_of(const Scenes& scenes) { return (scenes.areas > 0).data(); }
TensorData masks_of(const Scenes& scenes) { return scenes.masks; }

}  // namespace

TEST_CASE_METHOD(Arrays, "a regression on pictures predicts each target in its own units", "[tasks]") {
  const tasks::TrainedRun run = train(in_two_units, {.task = "regression", .epochs = 10});
  CHECK(run.test->scores.at("r2") > 0.7);
  const auto errors = Tensor<Base, 2>::from(outputs(run.folder)) - Tensor<Base, 2>::from(test_targets);
  CHECK(run.test->scores.at("rmse") == Approx(item<double>(sqrt(mean(errors * errors)))).epsilon(1e-3));
  CHECK(run.test->scores.at("mae") == Approx(item<double>(mean(abs(errors)))).epsilon(1e-3));
  check_reopened(run);

  CHECK(train(in_two_units, {.init = run.folder, .steps = 1}).test->scores.at("r2") > 0.5);
  CHECK_THROWS_WITH(train(labels_of, {.init = run.folder, .task = "multilabel"}), says("trained for regression"));
  CHECK(train(labels_of, {.init = run.folder, .task = "multilabel", .steps = 1, .new_head = true})
            .test->scores.contains("f1"));
}

TEST_CASE_METHOD(Arrays, "several labels are scored together, and listed", "[tasks]") {
  CHECK_THROWS_WITH(train(labels_of, {}), says("multilabel"));
  const tasks::TrainedRun run = train(labels_of, {.task = "multilabel", .epochs = 6});
  const auto got = (Tensor<Base, 2>::from(outputs(run.folder)) > 0).data().cast(DType::f32);
  const auto found = Tensor<Base, 2>::from(got);
  const auto wanted = Tensor<Base, 2>::from(test_targets.cast(DType::f32));
  CHECK(run.test->scores.at("f1") == Approx(item<double>(2 * sum(found * wanted) / sum(found + wanted))));
  CHECK(run.test->scores.at("f1") > 0.9);
  const auto first = tasks::predict(AnyModel::open<Base>(run.folder), {scratch / "data/x_test.npy"}).at(0);
  CHECK(std::ssize(first.fields.at("labels").items()) == item<std::int64_t>(sum(select(found, 0, 0))));
  check_reopened(run);
}

TEST_CASE_METHOD(Arrays, "a unet segments pictures and volumes of any size, with masks that follow the augmentation",
                 "[tasks]") {
  const Shape cells = GENERATE(Shape{9, 10}, Shape{3, 4, 5});
  const tasks::TrainedRun run =
      train(masks_of, {.model = "unet", .augment = {.flip = true, .crop = true}, .epochs = 8}, cells);
  CHECK(run.test->scores.at("iou") > 0.9);
  CHECK(outputs(run.folder).shape() == Shape{50, 3} + cells);
  CHECK_THAT(io::read_file(run.report_file), says("Worst masks") && says("data:image/png"));
  check_reopened(run);
}

TEST_CASE_METHOD(Arrays, "a unet trains on sparse masks, and on one small sample at a time", "[tasks]") {
  const auto sparse = [](const Scenes& scenes) {
    const auto masks = Tensor<Base, 3, Int>::from(scenes.masks);
    return where(reshape(arange<Base>(masks.size(0)), {-1, 1, 1}) < 5, masks, -1).data();
  };
  const tasks::TrainedRun run =
      train(sparse, {.model = "unet", .steps = 3, .accumulate = 16, .shuffle = false}, {8, 8});
  CHECK(std::isfinite(run.test->scores.at("loss")));
  check_reopened(run);
  CHECK(std::isfinite(train(sparse, {.model = "unet", .steps = 3, .shuffle = false}, {8, 8}).test->scores.at("loss")));
}

TEST_CASE("targets that differ only in their last digits are learnt, and held out alike after an export", "[tasks]") {
  const Scratch scratch;
  const auto x = Tensor<Base, 2>::rand({200, 3}, {.dtype = DType::f64});
  io::write_npy(scratch / "data/x_train.npy", x.data());
  io::write_npy(scratch / "data/y_train.npy", (sum(x, 1) * 10 + 1.7e9).data());
  tasks::TrainOptions options{.data = scratch / "data",
                              .task = "regression",
                              .out = scratch / "run",
                              .epochs = 60,
                              .lr = 0.02,
                              .prints_progress = false};
  const tasks::TrainedRun run = tasks::train<Base>(options);
  CHECK(run.test->scores.at("r2") > 0.9);
  CHECK(run.test->scores.at("rmse") > 0);
  pretrained::export_onnx(pretrained::StoredModel(run.folder), scratch / "model.onnx");
  CHECK(tasks::evaluate(AnyModel::open<Base>(scratch / "model.onnx"), options.data).is_held_out);

  io::write_npy(scratch / "data/y_train.npy", sum(x, 1).data());
  std::tie(options.init, options.out) = std::pair(run.folder, scratch / "again");
  CHECK_THROWS_WITH(tasks::train<Base>(options), says("new_head"));
}

TEST_CASE("targets that a task would misread are refused", "[tasks]") {
  const Scratch scratch;
  io::write_npy(scratch / "keras/x_train.npy", TensorData::full({20, 8, 8, 3}, 0, DType::f32));
  io::write_npy(scratch / "keras/y_train.npy", TensorData::full({20, 8, 8, 3}, 1, DType::u8));
  CHECK_THROWS_WITH(data::open_splits(scratch / "keras", {.task = data::Task::segmentation}), says("one-hot"));
  std::string amounts = "a,label\n";
  std::string semicolons = amounts;
  for (int i = 0; i < 40; ++i) {
    amounts += fmt::format("{}.5,{}.25\n", i % 7, i);
    semicolons += fmt::format("{}.5,{}\n", i % 7, i % 2 == 0 ? "cat" : "cat;dog");
  }
  const data::OpenOptions labels{.task = data::Task::multilabel};
  CHECK_THROWS_WITH(data::open_splits(scratch.write("amounts.csv", amounts), labels), says("regression"));
  CHECK_THROWS_WITH(data::open_splits(scratch.write("semicolons.csv", semicolons), labels), says("separated by |"));
}

TEST_CASE("a regression that the first release exported still predicts", "[tasks]") {
  const AnyModel model = AnyModel::open<Base>(test_file("regression_v1/model.onnx"));
  // This is what that release gives.
  CHECK(tasks::predict(model, {test_file("regression_v1/table.csv")}).at(0).fields.at("value").real() ==
        Approx(9.545334));
}

TEST_CASE_METHOD(Arrays, "a task refuses a model whose outputs cannot serve it", "[tasks]") {
  CHECK_THROWS_WITH(train(masks_of, {.model = "cnn", .task = "segmentation"}), says("each whole sample"));
  CHECK_THROWS_WITH(train(labels_of, {.model = "unet", .task = "multilabel"}), says("each cell"));
  CHECK_THROWS_WITH(train(labels_of, {.task = "ranking"}), says("no task called 'ranking'"));
}

TEST_CASE("folders of images and masks train a unet, whose classes are the masks' values", "[tasks]") {
  const Scratch scratch;
  const Scenes scenes(60);
  for (std::int64_t i = 0; i < 60; ++i) {
    const auto bright = Tensor<Base, 3>::from(scenes.pictures.row(i)) > 0.5;
    const TensorData mask = (Tensor<Base, 3>::from(bright.data().cast(DType::f32)) * 255).data().cast(DType::u8);
    io::write_image(scratch / fmt::format("data/images/{}.png", i), mask);
    io::write_image(scratch / fmt::format("data/masks/{}.png", i), mask);
  }
  tasks::TrainOptions options{.data = scratch / "data", .out = scratch / "run", .epochs = 6, .prints_progress = false};
  CHECK_THROWS_WITH(tasks::train<Base>(options), says("segmentation"));
  options.task = "multilabel";
  CHECK_THROWS_WITH(tasks::train<Base>(options), says("segmentation"));
  options.task = "segmentation";
  const tasks::TrainedRun run = tasks::train<Base>(options);
  CHECK(run.test->scores.at("iou") > 0.9);
  const AnyModel model = AnyModel::open<Base>(run.folder);
  CHECK(model.card().classes == Names{"0", "255"});
  CHECK(tasks::evaluate(model, options.data, {.input = {.size = 12}}).is_held_out);
  CHECK(tasks::predict(model, {scratch / "data/images/0.png"}).at(0).output.shape() == Shape{2, 9, 10});
}

TEST_CASE("tags in a table are several labels, and never a class of their own", "[tasks]") {
  const Scratch scratch;
  const bool is_text = GENERATE(false, true);
  std::string rows = is_text ? "text,label\n" : "a,b,label\n";
  for (int i = 0; i < 150; ++i) {
    const std::string inputs = is_text ? Names{"a a", "c c", "a c"}[i % 3]
                                       : fmt::format("{}.{},{}.5", i % 3 != 1 ? 5 : 0, i % 7, i % 3 != 0 ? 5 : 0);
    rows += inputs + "," + Names{"cat", "dog", "cat|dog"}[i % 3] + "\n";
  }
  tasks::TrainOptions options{.data = scratch.write("pets.csv", rows),
                              .out = scratch / "run",
                              .epochs = 30,
                              .lr = 0.01,
                              .prints_progress = false};
  if (is_text) options.init = test_file("models/bert");
  CHECK_THROWS_WITH(tasks::train<Base>(options), says("multilabel"));
  options.task = "multilabel";
  const tasks::TrainedRun run = tasks::train<Base>(options);
  const AnyModel model = AnyModel::open<Base>(run.folder);
  CHECK(tasks::evaluate(model, options.data).scores.at("f1") == 1);
  CHECK(tasks::predict(model, {options.data}).at(2).fields.at("labels") == Json::array({"cat", "dog"}));
  if (is_text) CHECK(model.files()->config().at("problem_type") == Json("multi_label_classification"));
}

TEST_CASE("an encoder learns amounts from texts", "[tasks]") {
  const Scratch scratch;
  std::string rows = "text,label\n";
  for (int i = 0; i < 200; ++i) rows += i % 2 == 0 ? "a b a,100.5\n" : "c d d,300.5\n";
  const tasks::TrainedRun run = tasks::train<Base>({.data = scratch.write("prices.csv", rows),
                                                    .init = test_file("models/bert"),
                                                    .task = "regression",
                                                    .out = scratch / "run",
                                                    .epochs = 15,
                                                    .lr = 0.01,
                                                    .prints_progress = false});
  const AnyModel model = AnyModel::open<Base>(run.folder);
  CHECK(tasks::predict(model, {scratch / "prices.csv"}).at(1).fields.at("value").real() == Approx(300.5).margin(20));
  CHECK(tasks::evaluate(model, scratch / "prices.csv").scores.at("rmse") ==
        Approx(run.test->scores.at("rmse")).epsilon(1e-3));
}

TEST_CASE("a review counts by class, gives values their units, and keeps names as text", "[tasks]") {
  const auto page_of = [](const pretrained::ModelCard& card, const TensorData& output, const TensorData& target) {
    const std::unique_ptr<tasks::Review> review = tasks::task_of(card).review(card);
    review->add(output, target);
    report::Page page("<script>", {"a & b"});
    const tasks::Split test{.batches = {}, .name = [](std::int64_t index) { return fmt::format("<row {}>", index); }};
    review->write(page, AnyModel::make(BackendChoice::of<Base>(), card), test);
    return page.html();
  };
  pretrained::ModelCard card{.model = "mlp", .sample_shape = Shape{1, 1, 1}, .classes = Names(3, "\"><img onerror=x>")};
  CHECK_THAT(page_of(card, eye<Base>(3).data(), TensorData::from<std::int64_t>({0, 0, 2}, {3})),
             !says("<script") && !says("<img") && says("<td>100.0%</td><td>50.0%</td>") && says("&#60;row 1") &&
                 !says("row 0"));
  card.task = "regression";
  card.classes = {};
  card.preprocessing = data::Preprocessing{.targets = {{.name = "price", .mean = 100, .deviation = 10}}};
  CHECK_THAT(page_of(card, TensorData::from<float>({1, 4}, {2, 1}), TensorData::from<float>({1, 2}, {2})),
             says("Predictions of price") && says("<td>120</td><td>140</td>"));
}

TEST_CASE("a card reads back from its metadata", "[tasks]") {
  const pretrained::ModelCard card{.model = "cnn",
                                   .task = "multilabel",
                                   .sample_shape = Shape{1, 8, 8},
                                   .classes = {"cat", "dog"},
                                   .held_out = pretrained::HeldOut{3, 4}};
  CHECK(card.metadata().at("kiln.classes") == R"(["cat", "dog"])");
  CHECK(pretrained::ModelCard::from(card.metadata()).metadata() == card.metadata());
}

}  // namespace kiln::test
