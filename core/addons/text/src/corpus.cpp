#include "kiln/text/corpus.hpp"

#include <bit>

#include "token_file.hpp"

namespace kiln::text {
namespace {

/// Entry `index` of a random order of `count` numbers. A Feistel network gives it without a table, which for a large
/// text would take gigabytes.
std::int64_t shuffled_index(std::int64_t index, std::int64_t count, std::uint64_t seed) {
  const auto half_bits = static_cast<unsigned>(std::bit_width(static_cast<std::uint64_t>(count)) + 1) / 2;
  const std::uint64_t mask = (std::uint64_t{1} << half_bits) - 1;
  auto value = static_cast<std::uint64_t>(index);
  // It permutes a power of two, so a value beyond `count` goes through it again.
  do {
    for (std::uint64_t round = 0; round < 6; ++round) {
      const std::uint64_t low = value & mask;
      value = low << half_bits | ((value >> half_bits ^ Generator::stream(seed + round, low).bits()) & mask);
    }
  } while (std::cmp_greater_equal(value, count));
  return static_cast<std::int64_t>(value);
}

struct CorpusWindows {
  Corpus corpus;
  std::int64_t context;
  bool shuffles;

  std::int64_t size() const { return (corpus.size() - 1) / context; }

  data::Example starting_at(std::int64_t first) const {
    const TensorData tokens = TensorData::from(corpus.read(first, context + 1), {context + 1});
    return {tokens.rows(0, context), tokens.rows(1, context)};
  }

  data::Example get(std::int64_t index) const { return starting_at(index * context); }

  data::Example get_batch(std::span<const std::int64_t> indices, std::uint64_t seed) const {
    const std::int64_t shift = Generator(seed).below(context);
    std::vector<data::Example> samples;
    for (const std::int64_t index : indices) {
      const std::int64_t first = shuffles ? shuffled_index(index, size(), seed) * context + shift : index * context;
      samples.push_back(starting_at(std::min(first, corpus.size() - 1 - context)));
    }
    return data::Stack()(samples);
  }
};

}  // namespace

Corpus Corpus::from_file(const std::string& path, const Tokenizer& tokenizer, const CorpusOptions& options) {
  return detail::in_context(path, [&] {
    const auto file = std::make_shared<const detail::TokenFile>(io::InputFile(path), tokenizer, options);
    return Corpus(file, 0, file->size());
  });
}

Corpus Corpus::from_text(std::string_view text, const Tokenizer& tokenizer, const CorpusOptions& options) {
  const auto file = std::make_shared<const detail::TokenFile>(io::MemorySource(text), tokenizer, options);
  return {file, 0, file->size()};
}

Tokens Corpus::read(std::int64_t first, std::int64_t count) const {
  detail::require(first >= 0 && count >= 0 && count <= size_ - first,
                  "Corpus: of its {} tokens, there are no {} from {} on", size_, count, first);
  return file_->read(first_ + first, count);
}

std::uint64_t Corpus::fingerprint() const {
  return Generator::stream(file_->fingerprint() + static_cast<std::uint64_t>(first_), static_cast<std::uint64_t>(size_))
      .state();
}

std::pair<Corpus, Corpus> Corpus::split() const {
  const std::int64_t cut = size_ - size_ / 10;
  return {{file_, first_, cut}, {file_, first_ + cut, size_ - cut}};
}

data::Loader<data::Example> Corpus::loader(std::int64_t context, data::LoaderOptions options) const {
  detail::require(context > 0, "Corpus: the context is {}, but must be positive", context);
  detail::require(size_ > context, "{} tokens are too few for one sample with a context of {}", size_, context);
  const bool shuffles = std::exchange(options.shuffle, false);
  return data::Loader<data::Example>(CorpusWindows{*this, context, shuffles}, options);
}

}  // namespace kiln::text
