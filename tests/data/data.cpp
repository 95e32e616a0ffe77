#include "kiln/data.hpp"

#include <numeric>

#include "kiln/base/buffer_pool.hpp"
#include "kiln/data/csv.hpp"
#include "kiln/data/vision.hpp"
#include "kiln/io/image.hpp"
#include "kiln/io/npz.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

/// Sample `i` is `i` and a random number.
struct Noisy {
  std::int64_t count;
  std::int64_t broken = -1;

  std::int64_t size() const { return count; }
  std::pair<std::int64_t, double> get(std::int64_t i) const {
    if (i == broken) throw std::out_of_range("a broken sample");
    return {i, next_generator().uniform()};
  }
};

auto all_batches(const auto& loader, std::int64_t epoch, data::Shard shard = {}) {
  std::vector<std::pair<TensorData, TensorData>> batches;
  for (const auto& batch : loader.epoch(epoch, shard)) batches.push_back(batch);
  return batches;
}

}  // namespace

TEST_CASE("a seed gives the same batches at any number of workers", "[data]") {
  const auto loader = [](int workers) {
    return data::Loader(Noisy{23}, {.batch_size = 5, .shuffle = true, .seed = 4, .workers = workers});
  };
  const auto expected = all_batches(loader(0), 1);
  CHECK(expected.back().first.shape() == Shape{3});
  CHECK(all_batches(loader(GENERATE(1, 4)), 1) == expected);
  CHECK(all_batches(loader(0), 2) != expected);
  CHECK(data::Loader(Noisy{23}, {.batch_size = 5, .drop_last = true}).size() == 4);
}

TEST_CASE("the global seed decides the order of a loader that has none of its own", "[data]") {
  const auto order_after = [](std::uint64_t value) {
    seed(value);
    const data::Loader loader(Noisy{23}, {.shuffle = true});
    return (*loader.epoch(0).begin()).first;
  };
  CHECK(order_after(1) == order_after(1));
  CHECK(order_after(1) != order_after(2));
}

TEST_CASE("a worker's exception reaches the caller, and leaving early stops the workers", "[data]") {
  const data::Loader loader(Noisy{1000, 12}, {.batch_size = 5, .workers = 3});
  CHECK_THROWS_AS(all_batches(loader, 0), std::out_of_range);
  CHECK((*loader.epoch(0).begin()).first.to_vector<std::int64_t>() == Ints{0, 1, 2, 3, 4});
}

TEST_CASE("the shards of each batch are disjoint and complete", "[data]") {
  const data::Loader loader(Noisy{17}, {.batch_size = 7, .shuffle = true});
  CHECK_THROWS_WITH(loader.epoch(0, {0, 4}), says("a batch of 3 is too small for 4 shards"));
  auto epoch = loader.epoch(0, {0, 3});
  epoch.begin();
  CHECK(epoch.share() == 3.0 / 7);
  const auto whole = all_batches(loader, 0);
  std::vector<Ints> joined(whole.size());
  for (int rank = 0; rank < 3; ++rank) {
    auto next = joined.begin();
    for (const auto& [indices, noise] : all_batches(loader, 0, {rank, 3}))
      std::ranges::copy(indices.values<std::int64_t>(), std::back_inserter(*next++));
  }
  for (std::size_t i = 0; i < whole.size(); ++i) CHECK(joined[i] == whole[i].first.to_vector<std::int64_t>());
}

TEST_CASE("data sets map, split and take a user's collation", "[data]") {
  const auto [kept, held_out] = data::split(data::map(Noisy{10}, [](auto sample) { return 1 << sample.first; }), 0.3);
  const auto add_up = [](const std::vector<int>& samples) {
    return std::accumulate(samples.begin(), samples.end(), 0);
  };
  CHECK(held_out.size() == 3);
  CHECK(*data::Loader(kept, {}, add_up).epoch(0).begin() + *data::Loader(held_out, {}, add_up).epoch(0).begin() ==
        1023);
}

TEST_CASE("tuples are stacked field by field", "[data]") {
  const auto [ids, features] = data::Stack{}(std::vector{std::tuple(1, Floats{2, 3}), std::tuple(4, Floats{5, 6})});
  CHECK(ids.to_vector<std::int64_t>() == Ints{1, 4});
  CHECK(features == TensorData::from<float>({2, 3, 5, 6}, {2, 2}));
}

TEST_CASE("resizing gives Pillow's pixels", "[data]") {
  const TensorData picture = remainder(arange<Base>(35) * 37, 256).data().cast(DType::u8).reshape({1, 5, 7});
  CHECK(data::resize(picture, 2, 3).to_vector<std::int64_t>() == Ints{30, 114, 198, 36, 120, 204});
  CHECK(data::resize(picture, 6, 4, data::Filter::bilinear).row(0).row(0).to_vector<std::int64_t>() ==
        Ints{19, 77, 145, 203});
  CHECK(data::normalize(picture.crop({0, 0, 0}, {1, 1, 1}), {0.5}, {0.25}).item<float>() == -2);
}

TEST_CASE("a CSV table reads alike however it was saved", "[data]") {
  using namespace std::string_literals;
  for (const std::string& text :
       {"7,1.5,-2\n8,3,4"s, "\xEF\xBB\xBFLabel;a;b\r\n7;1,5;-2\r\n8;3;4\r\n"s, "a,b,label\r1.5,-2,7\r3,4,8\r"s,
        "Scans\n\n,label,a,b,\n0,7, 1.5 ,\"-2\",\n,,,,\n1,8,+3,4e0,\n"s, "class\ta\tb\n7\t1.5\t-2\n8\t3\t4\n"s,
        "\xFF\xFE"
        "7\0,\0"
        "1\0.\0"
        "5\0,\0-\0"
        "2\0\n\0"
        "8\0,\0"
        "3\0,\0"
        "4\0"s}) {
    INFO(text);
    const data::CsvTable table = data::parse_csv(text);
    CHECK(table.labels == Names{"7", "8"});
    CHECK(table.features == TensorData::from<float>({1.5, -2, 3, 4}, {2, 2}));
  }
  CHECK_THROWS_WITH(data::parse_csv("label,a,b\n1,2\n1,2,3\n1,2,3"), says("line 2 has 2 fields"));
  for (const std::string damaged : {"setosa,5,,,", "setosa,NA,NA,1,2"})
    CHECK_THROWS_WITH(data::parse_csv("species,a,b,c,d\n" + damaged + "\nx,1,2,3,4\ny,1,2,3,4"), says("line 2"));
  CHECK_THROWS_WITH(data::parse_csv("1,2,3\n1,x,3"), says("line 2, 'column 2': 'x'"));
  CHECK_THROWS_WITH(data::parse_csv("1,2,3\n1,NaN,3"), says("finite"));
  CHECK_THROWS_WITH(data::parse_csv("1;2,5;3\n1;1.2;3"), says("decimal comma"));
}

TEST_CASE("each form of data opens with its classes and scale", "[data]") {
  const Scratch scratch;
  const TensorData pictures = TensorData::full({4, 5, 6, 3}, 51, DType::u8);
  SECTION("NumPy, channels last, with validation and test") {
    const TensorData labels = TensorData::from<float>({0, 2, 1, 0}, {4, 1});
    io::write_npz(scratch / "a.npz", {{"x_train", pictures},
                                      {"y_train", labels},
                                      {"val_images", pictures},
                                      {"val_labels", labels},
                                      {"x_test", pictures},
                                      {"y_test", labels}});
    const data::Splits splits = data::open_splits(scratch / "a.npz");
    CHECK(splits.train.get(1).input == TensorData::full({3, 5, 6}, 0.2, DType::f32));
    CHECK(splits.classes.size() == 3);
    CHECK(splits.validation.has_value());
    CHECK(data::open_splits(scratch / "a.npz", {.spatial_axes = 3}).train.sample_shape() == Shape{1, 5, 6, 3});
  }
  SECTION("CSV with class names, and a test file without labels") {
    scratch.write("csv/train.csv", "label,a,b,c,d\ndog,0,0,0,255\ncat,0,0,0,255\n");
    scratch.write("csv/test.csv", "a,b,c,d\n1,2,3,4\n");
    const data::Splits splits = data::open_splits(scratch / "csv");
    CHECK(splits.classes == Names{"cat", "dog"});
    const data::Splits plain = data::open_splits(
        scratch / "csv", {.preprocessing = {.csv_bytes = true, .csv_headings = {"a", "b", "c", "d"}}});
    CHECK(data::open_inputs({scratch.write("swapped.csv", "d,a,b,c\n255,0,0,0\n")},
                            {.preprocessing = plain.preprocessing})
              ->get(0, {}) == plain.test.get(0).input);
    CHECK(plain.test.get(0).input == TensorData::from<float>({0, 0, 0, 1}, {1, 2, 2}));
  }
  SECTION("CSV with ids where the training file has its labels") {
    scratch.write("csv/train.csv", "label,a,b\n0,1,2\n1,1,2\n");
    scratch.write("csv/test.csv", "id,a,b\n70,1,2\n");
    CHECK(data::open_splits(scratch / "csv").classes == Names{"0", "1"});
    CHECK(data::open_test_set(scratch / "csv", {.takes_raw_features = true}).is_whole);
    scratch.write("csv/test.csv", "class,a,b\n1,1,2\n");
    CHECK(data::open_test_set(scratch / "csv", {.takes_raw_features = true}).examples.labels() == Ints{1});
  }
  SECTION("a table is not read without the scale that training gave it") {
    const std::string file = scratch.write("rows.csv", "label,a\n0,1000.5\n1,1001.5\n");
    CHECK_THROWS_WITH(data::open_inputs({file}, {}), says("`preprocessing`"));
    CHECK_THROWS_WITH(data::open_test_set(file, {}), says("`preprocessing`"));
  }
  SECTION("a validation split comes out of the training data") {
    const data::Splits plain = data::open_splits("");
    const data::Splits splits = data::open_splits("", {.needs_validation = true});
    CHECK(splits.validation.value().size() == plain.train.size() / 10);
    CHECK(splits.train.size() + splits.validation->size() == plain.train.size());
    CHECK(splits.test.fingerprint() == plain.test.fingerprint());
  }
  SECTION("folders that are splits") {
    for (const char* file : {"deep/training/a/1.png", "deep/testing/a/1.png", "flat/train/1.png", "flat/test/1.png"})
      io::write_image(scratch / file, TensorData::full({1, 2, 2}, 0, DType::u8));
    scratch.write("deep/other/notes.txt", "");
    CHECK(data::open_splits(scratch / "deep").classes == Names{"a"});
    CHECK_THAT(data::open_splits(scratch / "deep").notes.at(1), says("other lies beside the training split"));
    CHECK_THROWS_WITH(data::open_splits(scratch / "flat"), says("looks like a split"));
  }
  SECTION("pictures of mixed sizes and colours") {
    io::write_image(scratch / "p/b/1.JPG", pictures.row(0).permute({2, 0, 1}));
    io::write_image(scratch / "p/a/2.png", TensorData::full({1, 9, 9}, 51, DType::u8));
    scratch.write("p/a/._2.png", "Finder's");
    CHECK_THROWS_WITH(data::open_splits(scratch / "p"), says("1.JPG is 6 by 5") && says("`size`"));
    const data::Splits splits =
        data::open_splits(scratch / "p", {.preprocessing = {.size = 4}, .augmentation = {true, true}});
    CHECK(splits.classes == Names{"a", "b"});
    for (const auto& split : {splits.train, splits.test})
      CHECK(error_of(split.get(0).input, TensorData::full({3, 4, 4}, 0.2, DType::f32)) < 0.01);
  }
  SECTION("labels that are no classes") {
    io::write_npy(scratch / "n/train_images.npy", pictures);
    io::write_npy(scratch / "n/train_labels.npy", TensorData::from<std::int64_t>({0, 1, -1, 0}, {4}));
    CHECK_THROWS_WITH(data::open_splits(scratch / "n"), says("train_labels.npy: the label in row 2 is -1"));
    io::write_npy(scratch / "n/train_labels.npy", TensorData::full({4, 3}, 0, DType::u8));
    CHECK_THROWS_WITH(data::open_splits(scratch / "n"), says("multilabel"));
  }
}

TEST_CASE("a picture is cropped as if it had been resized whole, but a thin one takes little memory", "[data]") {
  for (const Shape& shape : {Shape{3, 50, 37}, Shape{1, 7, 90}, Shape{1, 20, 31}}) {
    const TensorData picture = Tensor<Base, 3, Int>::uniform(shape, 0, 256).data().cast(DType::u8);
    CHECK(data::resize_and_center_crop(picture, 20, 17) ==
          data::center_crop(data::resize_shorter_side(picture, 20), {17, 17}));
  }
  const std::size_t peak_before = detail::buffer_pool::usage().peak_live;
  for (const Shape& shape : {Shape{1, 1, 900'000}, Shape{3, 900'000, 1}})
    CHECK(data::Preprocessing::imagenet().apply(TensorData::full(shape, 9, DType::u8)).shape() == Shape{3, 224, 224});
  CHECK(detail::buffer_pool::usage().peak_live < peak_before + (16 << 20));
}

TEST_CASE("class folders whose names are not UTF-8 stay apart, also for weights of Kiln 0.1", "[data]") {
  const Scratch scratch;
  for (const std::string name : {"caf\xE8", "caf\xE9"})
    io::write_image(scratch / (name + "/a.png"), TensorData::full({1, 2, 2}, 0, DType::u8));
  const Names classes = data::open_splits(scratch / "").classes;
  CHECK(classes == Names{R"(caf\xe8)", R"(caf\xe9)"});
  for (const Names& trained : {from_json<Names>(Json::parse(to_json(classes).dump())), Names{"caf\uFFFD", "caf\uFFFD"}})
    CHECK(data::open_test_set(scratch / "", {.classes = trained}).examples.labels() == Ints{0, 1});
}

}  // namespace kiln::test
