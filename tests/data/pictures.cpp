#include "kiln/data/vision.hpp"
#include "kiln/io/image.hpp"
#include "support.hpp"

namespace kiln::test {

TEST_CASE("BMP, WebP and TIFF pictures are read by their content", "[pictures]") {
  const TensorData colour = (arange<Base>(18) * 14).data().cast(DType::u8).reshape({3, 2, 3});
  const Scratch scratch;
  for (const std::string name : {"colour.bmp", "palette.bmp", "colour.webp", "turned.webp", "colour.tif", "turned.tif",
                                 "alpha.tif", "palette.tif", "planes.tif"}) {
    INFO(name);
    const std::string bytes = io::read_file(test_file(name));
    const std::string copy = scratch.write("picture.dat", bytes);
    CHECK(io::is_image(copy));
    CHECK(io::image_meta(copy).shape == colour.shape());
    CHECK(io::read_image(copy) == colour);
    CHECK_THROWS_AS(io::decode_image(bytes.substr(0, bytes.size() / 3)), Error);
  }
  CHECK(io::read_image(test_file("grey.bmp")) == colour.rows(0, 1));
  CHECK_THROWS_WITH(io::read_image(test_file("stack.tif")), says("several pages"));
}

TEST_CASE("a BMP may have its top row first and one bit a pixel, and names what it cannot be", "[pictures]") {
  const auto bmp = [](std::int32_t height, std::int32_t depth, std::int32_t compression, const std::string& rest) {
    const std::array<std::int32_t, 13> fields{0, 0,      depth == 1 ? 62 : 54, 40,
                                              2, height, 1 + (depth << 16),    compression};
    return "BM" + std::string(reinterpret_cast<const char*>(fields.data()), sizeof(fields)) + rest;
  };
  using namespace std::string_literals;
  const std::string black_and_white = "\0\0\0\0\xFF\xFF\xFF\0"s;
  const std::string rows = "\x80\0\0\0\xC0\0\0\0"s;
  CHECK(io::decode_image(bmp(-2, 1, 0, black_and_white + rows)).to_vector<int>() == std::vector{255, 0, 255, 255});
  CHECK(io::decode_image(bmp(2, 1, 0, black_and_white + rows)).to_vector<int>() == std::vector{255, 255, 255, 0});
  CHECK(io::decode_image(bmp(1, 32, 0, "\3\2\1\0\6\5\4\0"s)).to_vector<int>() == std::vector{1, 4, 2, 5, 3, 6});
  CHECK_THROWS_WITH(io::decode_image(bmp(1, 8, 1, std::string(2000, 0))), says("compressed"));
  CHECK_THROWS_WITH(io::decode_image(bmp(3, 1, 0, black_and_white + rows)), says("cut short"));
}

TEST_CASE("deep pictures keep their values, and are scaled by the range of the training split", "[pictures]") {
  CHECK(io::read_image_at_full_depth(test_file("dim16.tif")).to_vector<float>() == Floats{10, 20, 110});
  CHECK(io::read_image_at_full_depth(test_file("dim16.png")).to_vector<float>() == Floats{10, 60, 210});
  CHECK(io::read_image_at_full_depth(test_file("float.tif")).to_vector<float>() == Floats{-1.5, 0, 4000});
  CHECK_THROWS_WITH(io::read_image(test_file("float.tif")), says("no 8-bit scale"));

  const Scratch scratch;
  scratch.write("train/a/scan", io::read_file(test_file("dim16.tif")));
  scratch.write("test/a/scan.png", io::read_file(test_file("dim16.png")));
  const data::Splits splits = data::open_splits(scratch / "");
  CHECK(splits.test.get(0).input.to_vector<float>() == Floats{0, 0.5, 2});
  CHECK(data::open_inputs({scratch / "test"}, {.preprocessing = splits.preprocessing})->get(0, {}) ==
        splits.test.get(0).input);
  // A model that records no range was trained on 8 bits.
  CHECK(data::open_test_set(scratch / "", {}).examples.get(0).input.to_vector<float>() == Floats{0, 0, 1.0F / 255});
}

TEST_CASE("classes and splits are found below the folder that is given", "[pictures]") {
  const Scratch scratch;
  for (const std::string folder :
       {"high/trees", "intel/seg_train/seg_train", "intel/seg_test/seg_test", "sites/north", "sites/south"}) {
    for (const std::string name : {"/ash/1.png", "/oak/1.png"})
      io::write_image(scratch / (folder + name), TensorData::full({1, 2, 2}, 0, DType::u8));
  }
  std::string warnings;
  const data::OpenOptions options{.on_warning = [&](const std::string& message) { warnings += message; }};
  const data::Splits intel = data::open_splits(scratch / "intel", options);
  CHECK(intel.classes == Names{"ash", "oak"});
  CHECK(intel.test.labels() == Ints{0, 1});
  CHECK(warnings.empty());
  CHECK(data::open_splits(scratch / "high", options).classes == Names{"ash", "oak"});
  CHECK(data::open_splits(scratch / "sites", options).classes == Names{"north", "south"});
  CHECK_THAT(warnings, says("under 'trees'") && says("such as 'ash'"));
  CHECK(detail::open_splits_of_first_release(scratch / "intel", {}).classes == Names{"seg_test", "seg_train"});
}

}  // namespace kiln::test
