#include "kiln/text/decoding.hpp"

#include <algorithm>
#include <ranges>

namespace kiln::detail {

using kiln::text::Tokens;

TensorData Decoding::logits_after(std::span<const std::int64_t> tokens) {
  // If the model throws, its cache is in no known state.
  Tokens known = std::exchange(known_, {});
  // The last token is always read, since its logits were not kept.
  reused_ = std::ranges::mismatch(known, tokens.first(tokens.size() - 1)).in1 - known.begin();
  if (known.empty() || reused_ < std::ssize(known)) reused_ = truncate(reused_);
  const Tokens unread(tokens.begin() + reused_, tokens.end());
  TensorData logits = read(kiln::text::pad({unread}));
  known.resize(static_cast<std::size_t>(reused_));
  known.insert(known.end(), unread.begin(), unread.end());
  known_ = std::move(known);
  row_count_ = 1;
  return logits;
}

TensorData Decoding::start_rows(const std::vector<Tokens>& prompts) {
  // Each is read alone, so no work goes into padding, and a start that they share is read once.
  std::vector<TensorData> logits;
  join_rows(prompts.size(), [&](std::size_t row) { logits.push_back(logits_after(prompts[row]).row(0)); });
  known_.clear();
  row_count_ = prompts.size();
  return TensorData::stack(logits);
}

TensorData Decoding::continue_rows(const Tokens& rows, const Tokens& ids) {
  known_.clear();
  const bool are_the_same =
      std::ranges::equal(rows, std::views::iota(std::int64_t{0}, static_cast<std::int64_t>(row_count_)));
  if (!are_the_same) select_rows(rows);
  row_count_ = rows.size();
  return read(TensorData::from(ids, {std::ssize(ids), 1}));
}

}  // namespace kiln::detail
