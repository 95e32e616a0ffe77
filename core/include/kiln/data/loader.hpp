#pragma once

#include <iterator>

#include "kiln/base/describe.hpp"
#include "kiln/data/dataset.hpp"

namespace kiln {

namespace data {

using kiln::operator==;

/// How a `Loader` makes batches.
struct LoaderOptions {
  static constexpr std::string_view type_name = "LoaderOptions";
  /// Summed over all processes.
  std::int64_t batch_size = 64;
  /// Gives each epoch a random order of its own.
  bool shuffle = false;
  /// Decides the order and each sample's randomness, whatever the number of workers. By default it is `initial_seed()`.
  /// Processes must agree on the order, so a `Trainer` takes rank 0's, and an `epoch` in shards takes 0.
  std::optional<std::uint64_t> seed = {};
  /// Leaves out a last batch that is not full.
  bool drop_last = false;
  /// Threads that prepare batches ahead. With 0, the caller's thread prepares each when it is asked for.
  int workers = 1;
};

/// Of `count` processes, number `rank` reads only its own part of each batch.
struct Shard {
  int rank = 0;   ///< This process, counted from 0.
  int count = 1;  ///< All processes.
};

}  // namespace data

namespace detail {

/// Where the random draws of one sample start, in an epoch with `seed`.
inline std::uint64_t sample_seed(std::uint64_t seed, std::int64_t index) {
  return Generator::stream(seed, static_cast<std::uint64_t>(index)).state();
}

/// The part of a loader that does not depend on the type of a batch.
class AnyLoader {
 public:
  /// Makes a batch of the samples at `indices`. `seed` is the epoch's.
  using Make = std::function<std::shared_ptr<void>(std::span<const std::int64_t> indices, std::uint64_t seed)>;

  struct Item {
    /// Null if this process's share of the batch is empty.
    std::shared_ptr<void> batch;
    std::vector<std::int64_t> indices;
    /// The samples of all processes.
    std::int64_t full_size = 0;

    double share() const { return static_cast<double>(indices.size()) / static_cast<double>(full_size); }
  };

  /// One epoch's batches in order. Its workers stop when it is destroyed.
  class Stream {
   public:
    /// The loader's workers are shared out among so many `streams` that run side by side.
    Stream(const AnyLoader& loader, std::int64_t epoch, std::int64_t first_batch = 0, data::Shard shard = {},
           int streams = 1);
    Stream(Stream&& other) noexcept;
    Stream& operator=(Stream&& other) noexcept;
    ~Stream();

    /// False at the end. Throws what making this batch threw.
    bool next(Item& item);

   private:
    class Workers;
    std::unique_ptr<Workers> workers_;
  };

  AnyLoader(std::int64_t sample_count, const data::LoaderOptions& options, Make make);

  std::int64_t sample_count() const { return sample_count_; }
  /// The batches in one epoch.
  std::int64_t size() const;
  const data::LoaderOptions& options() const { return options_; }
  /// That of the options, or the default.
  std::uint64_t seed() const { return options_.seed.value_or(default_seed_); }
  AnyLoader with_seed(std::uint64_t value) const;

 protected:
  void require_samples_for(int shards) const;

 private:
  std::int64_t sample_count_;
  data::LoaderOptions options_;
  std::uint64_t default_seed_ = initial_seed();
  Make make_;
};

}  // namespace detail

namespace data {

/// Puts a data set's samples into batches: `for (auto& batch : loader.epoch(e))`.
template <class Batch>
class Loader : public detail::AnyLoader {
 public:
  /// `collate` turns a `std::vector` of samples into a batch.
  template <Dataset D, class Collate = Stack>
  explicit Loader(D dataset, const LoaderOptions& options = {}, Collate collate = {})
      : Loader(options, std::make_shared<const D>(std::move(dataset)), std::move(collate)) {}

  /// A range that can be gone through once.
  class Epoch {
   public:
    /// `Loader::epoch` makes one.
    explicit Epoch(Stream stream) : stream_(std::move(stream)) {}

    /// Goes through the batches, for a range-based `for`.
    struct Iterator {
      /// \cond
      using value_type = Batch;
      using difference_type = std::ptrdiff_t;
      Epoch* epoch;

      Batch& operator*() const { return *static_cast<Batch*>(epoch->item_.batch.get()); }
      Iterator& operator++() {
        epoch->advance();
        return *this;
      }
      void operator++(int) { ++*this; }
      bool operator==(std::default_sentinel_t) const { return epoch->item_.batch == nullptr; }
      /// \endcond
    };

    /// Prepares the first batch.
    Iterator begin() { return ++Iterator{this}; }
    /// Where the batches end.
    static std::default_sentinel_t end() { return {}; }

    /// This shard's part of the present batch's samples, for `average_gradients`.
    double share() const { return item_.share(); }

   private:
    void advance() {
      item_ = {};
      stream_.next(item_);
    }

    Stream stream_;
    Item item_;
  };

  /// With `shuffle`, each epoch has an order of its own.
  Epoch epoch(std::int64_t index) const { return Epoch(Stream(*this, index)); }

  /// One process's part of each batch. Throws if a batch has fewer samples than there are shards, since a process that
  /// skipped it would leave the others waiting.
  Epoch epoch(std::int64_t index, Shard shard) const {
    require_samples_for(shard.count);
    // Processes may have seeded themselves differently, and must still cut up the same order.
    return Epoch(Stream(with_seed(options().seed.value_or(0)), index, 0, shard));
  }

 private:
  template <class D, class Collate>
  Loader(const LoaderOptions& options, const std::shared_ptr<const D>& dataset, Collate collate)
      : AnyLoader(static_cast<std::int64_t>(dataset->size()), options,
                  [dataset, collate = std::move(collate)](std::span<const std::int64_t> indices, std::uint64_t seed) {
                    return std::make_shared<Batch>(make_batch(*dataset, collate, indices, seed));
                  }) {}

  template <class D, class Collate>
  static Batch make_batch(const D& dataset, const Collate& collate, std::span<const std::int64_t> indices,
                          std::uint64_t seed) {
    // A data set may know a faster way to the same batch.
    if constexpr (std::same_as<Collate, Stack> && requires { dataset.get_batch(indices, seed); }) {
      return dataset.get_batch(indices, seed);
    } else {
      std::vector<SampleOf<D>> samples;
      samples.reserve(indices.size());
      for (const std::int64_t index : indices) {
        const LocalSeed own(detail::sample_seed(seed, index));
        samples.push_back(dataset.get(index));
      }
      const LocalSeed for_collation(detail::sample_seed(~seed, indices[0]));
      return collate(std::move(samples));
    }
  }
};

/// The type of a batch is what `collate` returns.
template <Dataset D, class Collate = Stack>
Loader(D, const LoaderOptions& = {}, Collate = {})
    -> Loader<std::invoke_result_t<const Collate&, std::vector<SampleOf<D>>>>;

}  // namespace data
}  // namespace kiln
