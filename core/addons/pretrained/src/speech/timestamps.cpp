#include "speech/timestamps.hpp"

#include <cmath>

#include "kiln/base/log_sum_exp.hpp"

namespace kiln::detail {
namespace {

/// Bans the tokens from `first` up to `end`, as far as there are such.
void ban_tokens(std::span<float> logits, std::int64_t first, std::int64_t end = INT64_MAX) {
  for (std::int64_t id = first; id < std::min(end, std::ssize(logits)); ++id) logits[id] = -HUGE_VALF;
}

}  // namespace

void apply_timestamp_rules(const SpeechSettings& settings, std::int64_t end_token, std::span<float> logits,
                           std::span<const std::int64_t> written) {
  const std::int64_t first_time = settings.first_timestamp_token();
  ban_tokens(logits, settings.no_timestamps_token, first_time);
  if (written.empty()) {
    ban_tokens(logits, 0, first_time);
    if (settings.latest_first_timestamp.value_or(INT64_MAX) < std::ssize(logits))
      ban_tokens(logits, first_time + *settings.latest_first_timestamp + 1);
    return;
  }
  const bool follows_a_time = written.back() >= first_time;
  const bool has_ended_a_segment = follows_a_time && written.size() > 1 && written[written.size() - 2] < first_time;
  if (has_ended_a_segment)
    ban_tokens(logits, 0, end_token);
  else if (follows_a_time)
    ban_tokens(logits, first_time);
  // Time never runs back, and a segment is not empty.
  ban_tokens(logits, first_time, std::ranges::max(written) + (has_ended_a_segment ? 0 : 1));
  // The chance that a segment ends here is spread over many times, so they are weighed together.
  if (log_sum_exp(logits.subspan(first_time)) > std::ranges::max(logits.first(first_time)))
    ban_tokens(logits, 0, first_time);
}

HeardWindow read_segments(const SpeechSettings& settings, std::span<const std::int64_t> written, std::int64_t samples) {
  HeardWindow heard{.segments = {}, .covered = samples};
  TimedTokens open{.start = 0, .end = samples, .ids = {}};
  bool has_begun_another = false;
  for (const std::int64_t id : written) {
    if (id < settings.first_timestamp_token()) {
      open.ids.push_back(id);
      continue;
    }
    const std::int64_t time =
        std::min((id - settings.first_timestamp_token()) * settings.samples_per_timestamp(), samples);
    has_begun_another = open.ids.empty();
    if (!has_begun_another) heard.segments.push_back({open.start, time, std::exchange(open.ids, {})});
    open.start = time;
  }
  if (has_begun_another && !heard.segments.empty() && heard.segments.back().end > 0)
    heard.covered = heard.segments.back().end;
  else if (!open.ids.empty())
    heard.segments.push_back(std::move(open));
  return heard;
}

}  // namespace kiln::detail
