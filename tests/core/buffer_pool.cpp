#include "kiln/base/buffer_pool.hpp"

#include <future>

#include "support.hpp"

// These run in a process of their own, since they would raise the peak that other tests look at.
namespace kiln::test {

namespace pool = detail::buffer_pool;

TEST_CASE("the buffer pool serves any size from what was freed", "[.pool]") {
  const auto held = [] { return pool::usage().live + pool::usage().idle; };
  const std::size_t before = held();
  for (std::size_t megabytes = 1; megabytes < 64; ++megabytes) pool::release(pool::allocate(megabytes << 20U));
  CHECK(held() <= before + (64 << 20));
}

TEST_CASE("the buffer pool gives free memory back before it takes more, and keeps what is in use", "[.pool]") {
  constexpr std::size_t small = (1 << 20) + 1;
  constexpr std::size_t large = 200 << 20;
  void* gap = pool::allocate(large);
  const std::span kept(static_cast<char*>(pool::allocate(small)), small);
  std::ranges::fill(kept, 'k');
  pool::release(pool::allocate(large));
  pool::release(gap);
  void* larger = pool::allocate(5 * large);
  CHECK(pool::usage().idle < large + large / 2);
  CHECK(std::ranges::count(kept, 'k') == small);
  pool::release(larger);
  pool::release(kept.data());
}

TEST_CASE("a model's memory goes back to the system with it", "[.pool]") {
  std::optional layer = nn::Linear<Base>{{4096, 8192}};
  layer->forward(Tensor<Base, 2>::ones({8, 4096})).data();
  const auto held = [] { return pool::usage().live + pool::usage().idle; };
  const std::size_t before = held();
  layer.reset();
  CHECK(held() + (120 << 20) < before);
}

TEST_CASE("small results that nobody reads do not keep their large inputs", "[.pool]") {
  const nn::Linear<Base> layer{{1 << 16, 2}};
  const auto answer = [&] { return layer.forward(Tensor<Base, 2>::rand({16, 1 << 16})); };
  // The second use packs the weight, in a size that depends on the instruction set.
  for (int use = 0; use < 2; ++use) answer().data();
  const std::size_t before = pool::usage().live;
  std::vector<Tensor<Base, 2>> logits;
  while (logits.size() < 20) logits.push_back(answer());
  while (logits.size() < 40) logits.push_back(std::async(std::launch::async, answer).get());
  CHECK(pool::usage().live < before + (16 << 20));
}

TEST_CASE("the buffer pool's blocks are aligned and do not overlap", "[.pool]") {
  const std::size_t live_before = pool::usage().live;
  Generator generator(1);
  std::map<std::uintptr_t, std::span<std::byte>> blocks;
  for (int round = 0; round < 3000; ++round) {
    if (blocks.size() == 40)
      pool::release(blocks.extract(std::next(blocks.begin(), generator.below(40))).mapped().data());
    const auto size = static_cast<std::size_t>(1 + generator.below(1 << 24));
    const std::span block(static_cast<std::byte*>(pool::allocate(size)), size);
    const auto start = reinterpret_cast<std::uintptr_t>(block.data());
    REQUIRE(start % 64 == 0);
    REQUIRE(std::ranges::all_of(blocks, [&](const auto& other) {
      return start + size <= other.first || other.first + other.second.size() <= start;
    }));
    blocks.emplace(start, block);
  }
  for (const auto& [start, block] : blocks) pool::release(block.data());
  CHECK(pool::usage().live == live_before);
}

}  // namespace kiln::test
