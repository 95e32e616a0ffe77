#include "kiln/data/loader.hpp"

#include <condition_variable>
#include <future>
#include <mutex>
#include <numeric>
#include <thread>

namespace kiln::detail {

AnyLoader::AnyLoader(std::int64_t sample_count, const data::LoaderOptions& options, Make make)
    : sample_count_(sample_count), options_(options), make_(std::move(make)) {
  require(sample_count >= 0, "Loader: the data set's size is {}", sample_count);
  require(options.batch_size > 0, "Loader: batch_size is {}, but must be positive", options.batch_size);
  require(options.workers >= 0 && options.workers <= 256, "Loader: workers is {}, but must be from 0 to 256",
          options.workers);
}

std::int64_t AnyLoader::size() const {
  return sample_count_ / options_.batch_size +
         (!options_.drop_last && sample_count_ % options_.batch_size != 0 ? 1 : 0);
}

AnyLoader AnyLoader::with_seed(std::uint64_t value) const {
  AnyLoader seeded = *this;
  seeded.options_.seed = value;
  return seeded;
}

void AnyLoader::require_samples_for(int shards) const {
  const std::int64_t last = std::min(options_.batch_size, sample_count_ - (size() - 1) * options_.batch_size);
  require(last >= shards, "Loader: a batch of {} is too small for {} shards; set drop_last, or another batch_size",
          last, shards);
}

class AnyLoader::Stream::Workers {
 public:
  Workers(const AnyLoader& loader, std::int64_t epoch, std::int64_t first_batch, data::Shard shard, int streams)
      : loader_(loader), shard_(shard), next_to_take_(first_batch), next_to_make_(first_batch) {
    require(shard.rank >= 0 && shard.rank < shard.count, "Loader: there is no shard {} of {}", shard.rank, shard.count);
    Generator generator = Generator::stream(loader.seed(), static_cast<std::uint64_t>(epoch));
    seed_ = generator.bits();
    if (loader.options_.shuffle) order_ = generator.permutation(loader.sample_count_);
    loader_.options_.workers = (loader.options_.workers + streams - 1) / streams;
    for (int i = 0; i < loader_.options_.workers; ++i)
      threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }

  bool next(Item& item) {
    if (next_to_take_ >= loader_.size()) return false;
    if (threads_.empty()) {
      item = make(next_to_take_++);
      return true;
    }
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return started_.contains(next_to_take_); });
    std::future<Item> batch = std::move(started_.extract(next_to_take_++).mapped());
    lock.unlock();
    changed_.notify_all();
    item = batch.get();
    return true;
  }

 private:
  Item make(std::int64_t batch) const {
    const std::int64_t start = batch * loader_.options_.batch_size;
    Item item{nullptr, {}, std::min(loader_.options_.batch_size, loader_.sample_count_ - start)};
    // Rounding up gives rank 0 a sample of every batch.
    const auto bound = [&](int rank) { return start + (item.full_size * rank + shard_.count - 1) / shard_.count; };
    for (std::int64_t place = bound(shard_.rank); place < bound(shard_.rank + 1); ++place) {
      item.indices.push_back(order_.empty() ? place : order_[static_cast<std::size_t>(place)]);
    }
    if (!item.indices.empty()) item.batch = loader_.make_(item.indices, seed_);
    return item;
  }

  void work(const std::stop_token& stop) {
    const std::int64_t most_ahead = std::int64_t{2} * loader_.options_.workers;
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, stop, [&] { return next_to_make_ - next_to_take_ < most_ahead; });
      if (stop.stop_requested() || next_to_make_ >= loader_.size()) return;
      const std::int64_t batch = next_to_make_++;
      std::packaged_task<Item()> task([this, batch] { return make(batch); });
      started_.emplace(batch, task.get_future());
      lock.unlock();
      changed_.notify_all();
      task();
    }
  }

  AnyLoader loader_;
  data::Shard shard_;
  std::uint64_t seed_ = 0;
  std::vector<std::int64_t> order_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::int64_t next_to_take_;
  std::int64_t next_to_make_;
  std::map<std::int64_t, std::future<Item>> started_;
  std::vector<std::jthread> threads_;  // last, so that they are joined before the rest goes
};

AnyLoader::Stream::Stream(const AnyLoader& loader, std::int64_t epoch, std::int64_t first_batch, data::Shard shard,
                          int streams)
    : workers_(std::make_unique<Workers>(loader, epoch, first_batch, shard, streams)) {}
AnyLoader::Stream::Stream(Stream&& other) noexcept = default;
AnyLoader::Stream& AnyLoader::Stream::operator=(Stream&& other) noexcept = default;
AnyLoader::Stream::~Stream() = default;

bool AnyLoader::Stream::next(Item& item) { return workers_->next(item); }

}  // namespace kiln::detail
