#include "kiln/base/machine.hpp"
#include "kiln/base/table.hpp"
#include "kiln/base/text.hpp"
#include "support.hpp"

namespace kiln::test {

TEST_CASE("a shape refuses negative sizes, overflow and too many axes", "[base]") {
  CHECK(Shape{2, 0, 3}.numel() == 0);
  CHECK(Shape{2, 3}.size(-1) == 3);
  CHECK_THROWS_WITH((Shape{2, -1}), says("negative"));
  CHECK_THROWS_WITH((Shape{0, INT64_MAX, 2}), says("too many elements"));
  CHECK_THROWS_WITH(Dims::filled(9, 1), says("at most 8 axes"));
}

TEST_CASE("devices parse and print", "[base]") {
  CHECK(Device::parse("cuda:2") == Device::cuda(2));
  CHECK(to_string(Device::parse("cuda")) == "cuda:0");
  CHECK_THROWS_WITH(Device::parse("cuda:-1"), says("not a device"));
}

TEST_CASE("the generator is SplitMix64, so seeds mean the same everywhere", "[base]") {
  CHECK(Generator(0).bits() == 0xE220A8397B1DCDAFU);
  seed(5);
  const std::uint64_t state = random_state();
  {
    const LocalSeed own(1);
    CHECK(next_generator().state() == Generator(1).bits());
  }
  CHECK(random_state() == state);
}

TEST_CASE("host arrays copy on write, and round to the nearest 16-bit float", "[base]") {
  const auto original = TensorData::from<float>({1, 1.00390625F, 1.01171875F}, {3});
  TensorData copy = original;
  copy.mutable_values<float>()[0] = 7;
  CHECK(original.cast(DType::bf16).to_vector<float>() == Floats{1, 1, 1.015625F});
  CHECK_THROWS_WITH(original.crop({2}, {2}), says("does not lie within"));
  CHECK_THROWS_WITH(TensorData::allocate({std::int64_t{1} << 50}, DType::f32), says("not enough memory"));
}

TEST_CASE("JSON keeps 64-bit integers and non-finite numbers, and refuses what is ambiguous", "[base]") {
  CHECK(Json::parse("[9007199254740993]").items()[0].integer() == 9007199254740993);
  CHECK(std::isnan(Json::parse(Json(std::nan("")).dump()).real()));
  CHECK_THROWS_WITH(Json::parse(R"({"a": 1, "a": 2})"), says("twice"));
  CHECK_THROWS_WITH(Json::parse(std::string(100000, '[')), says("nested"));
  CHECK_THROWS_WITH(Json::parse("{"), says("malformed JSON"));
}

TEST_CASE("a shape is not cut beyond its axes", "[base]") {
  CHECK(Shape{2}.from(1) == Shape{});
  CHECK_THROWS_WITH(Shape{2}.from(3), says("[2] cannot be cut at axis 3"));
  CHECK_THROWS_WITH(Shape{2}.before(2), says("[2] cannot be cut at axis 2"));
  CHECK_THROWS_WITH(Shape{2}.with(1, 1), says("[2] has no axis 1"));
}

TEST_CASE("names cannot steer a terminal", "[base]") { CHECK(detail::printable("a\x1b[2Jé") == "a\\x1b[2Jé"); }

TEST_CASE("names cannot steer a terminal, and stay different", "[base]") {
  CHECK(detail::printable("caf\u00e9 \U0001F600") == "caf\u00e9 \U0001F600");
  CHECK(detail::printable("a\x1b\xC2\x9B"
                          "b\xE9\xE8\xED\xA0\x80") == R"(a\x1b\u009bb\xe9\xe8\xed\xa0\x80)");
  const std::string steering{'\x7F', '\xE2', '\x80', '\xAE'};  // with a direction override
  CHECK(Json(steering).dump() == R"("\u007f\u202e")");
  CHECK(Json::parse(Json(steering).dump()).string() == steering);
}

TEST_CASE("the tightest limits of a control group and its parents count", "[base]") {
  const Scratch root;
  CHECK_FALSE(detail::CgroupLimits::read(root / "").cores);
  SECTION("version 2") {
    root.write("proc/self/cgroup", "0::/pod/job\n");
    root.write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
    root.write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
    root.write("sys/fs/cgroup/pod/memory.max", "max\n");
    root.write("sys/fs/cgroup/pod/job/memory.max", "4096\n");
  }
  SECTION("version 1, in a container that sees only its own group") {
    root.write("proc/self/cgroup", "4:memory:/docker/a1\n3:cpu,cpuacct:/docker/a1\n");
    root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "300000\n");
    root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n");
  }
  CHECK(detail::CgroupLimits::read(root / "").cores == 3);
  CHECK(detail::CgroupLimits::read(root / "").bytes == 4096);
}

}  // namespace kiln::test
