#include "kiln/io/hub.hpp"

#include <algorithm>
#include <mutex>
#include <thread>

#include "hub_cache.hpp"
#include "hub_client.hpp"
#include "kiln/base/progress_bar.hpp"
#include "kiln/base/text.hpp"
#include "sha256.hpp"

namespace kiln::io {
namespace {

using detail::HubFileInfo;
using detail::require;

constexpr std::uint64_t smallest_shown_download = 10'000'000;

/// Repeats `attempt` after a `TransientError`. An attempt that raises `progress` resets the count of retries.
template <class Attempt>
auto with_retries(const HubOptions& options, const Attempt& attempt, const std::uint64_t& progress = 0) {
  // The hub counts requests in windows of this length.
  constexpr std::uint64_t longest_wait_seconds = 300;
  constexpr std::uint64_t longest_silent_wait_seconds = 10;
  for (int failures = 0;; ++failures) {
    const std::uint64_t before = progress;
    try {
      return attempt();
    } catch (const detail::TransientError& error) {
      if (progress > before) failures = 0;
      if (failures >= options.retries) throw;
      const std::uint64_t seconds = std::min(error.retry_after_seconds, longest_wait_seconds);
      if (seconds > longest_silent_wait_seconds)
        std::fputs(detail::text("{}; waiting for {} s\n", error.what(), seconds).c_str(), stderr);
      const std::chrono::milliseconds asked = std::chrono::seconds(seconds);
      std::this_thread::sleep_for(std::max(asked, options.retry_delay * (1 << std::min(failures, 6))));
    }
  }
}

}  // namespace

class HubRepository::State {
 public:
  State(std::string repository, std::string revision, HubOptions options)
      : repository_(std::move(repository)),
        revision_(std::move(revision)),
        options_(std::move(options)),
        cache_(options_.cache_folder, repository_),
        client_(repository_, options_) {}

  std::string name_of(const std::string& file) const {
    return detail::text("hf:{}: {}", repository_, detail::printable(file));
  }

  std::optional<std::string> find(const std::string& file) {
    const std::scoped_lock lock(mutex_);
    const std::optional<HubFileInfo> info = ask_hub(file);
    if (!info) return cache_.find(commit_, file);
    std::optional<std::string> path = cache_.find(commit_, file);
    if (info->exists && !path) path = download(file, *info);
    // Only now, so that a download that fails leaves the older snapshot in use.
    cache_.record_commit(revision_, commit_);
    return path;
  }

  std::optional<bool> contains(const std::string& file) {
    const std::scoped_lock lock(mutex_);
    try {
      const std::optional<HubFileInfo> info = ask_hub(file);
      return info ? info->exists : cache_.find(commit_, file).has_value();
    } catch (const detail::UnreachableError&) {
      return std::nullopt;
    }
  }

 private:
  std::string cached_commit() const {
    if (!commit_.empty()) return commit_;
    return detail::is_commit_hash(revision_) ? revision_ : cache_.commit_of(revision_).value_or("");
  }

  /// Returns nothing if the cache answers for `file`. Either way, `commit_` is then set.
  std::optional<HubFileInfo> ask_hub(const std::string& file) {
    using Knowledge = detail::HubCache::Knowledge;
    require(detail::is_relative_path(file), "it is not the name of a file within a repository");
    const std::string commit = cached_commit();
    const Knowledge known = commit.empty() ? Knowledge::none : cache_.knowledge_of(commit, file);
    if (known == Knowledge::none) return describe_surely(file);
    const bool may_have_moved = commit_.empty() && revision_ != commit;
    if (!options_.offline && is_reachable_ && (may_have_moved || known == Knowledge::doubtful)) {
      // One try is enough where the cache has an answer to fall back on.
      try {
        return describe(file);
      } catch (const detail::UnreachableError&) {
        is_reachable_ = false;
      } catch (const Error&) {
        if (client_.has_listed(file) && !cache_.find(commit, file)) return describe_surely(file);
      }
    }
    commit_ = commit;
    return std::nullopt;
  }

  HubFileInfo describe(const std::string& file) {
    HubFileInfo info = client_.describe(commit_.empty() ? revision_ : commit_, file);
    commit_ = info.commit;
    cache_.record_presence(commit_, file, info.exists);
    return info;
  }

  HubFileInfo describe_surely(const std::string& file) {
    if (options_.offline) {
      throw detail::UnreachableError(
          detail::text("the file is not in the cache {}, which does not say whether the repository has it either, and "
                       "downloads are off (HF_HUB_OFFLINE); open the model once with them on",
                       options_.cache_folder));
    }
    return is_reachable_ ? with_retries(options_, [&] { return describe(file); }) : describe(file);
  }

  std::string download(const std::string& file, const HubFileInfo& info) const {
    const detail::FileLock lock = cache_.lock_blob(info.etag);
    // Another commit may have the same blob, or another process fetched it while this one waited for the lock.
    if (std::optional<std::string> path = cache_.find(info.commit, file)) return *path;
    std::error_code error;
    if (std::filesystem::file_size(cache_.blob_path(info.etag), error) != info.size || error) download_blob(file, info);
    return cache_.link(info.commit, file, info.etag);
  }

  void download_blob(const std::string& file, const HubFileInfo& info) const {
    detail::PartialFile partial(cache_.blob_path(info.etag));
    // Bytes from an earlier run are trusted only if a checksum will cover them.
    const bool has_checksum = detail::is_sha256(info.etag);
    partial.take_over_leftovers(has_checksum ? info.size : 0);

    const bool is_shown = !options_.progress && info.size >= smallest_shown_download;
    const auto size = static_cast<double>(info.size);
    if (is_shown)
      std::fputs(detail::text("Downloading {} ({:.0f} MB)\n", detail::printable(file), size / 1e6).c_str(), stderr);
    detail::ProgressBar bar;
    std::uint64_t furthest = partial.size();
    const auto on_progress = [&] {
      furthest = std::max(furthest, partial.size());
      if (options_.progress) options_.progress(file, partial.size(), info.size);
      if (is_shown) bar.show(file, static_cast<double>(partial.size()) / size);
    };
    const auto attempt = [&] {
      const bool is_resumed = partial.size() > 0;
      if (partial.size() < info.size) client_.download(file, info, partial, on_progress);
      const std::string checksum = has_checksum ? detail::sha256_of(partial) : info.etag;
      if (checksum == info.etag) return;
      partial.clear();
      const std::string message =
          detail::text("the checksum of the download is {}, but {} is expected", checksum, info.etag);
      if (is_resumed) throw detail::TransientError(message);
      throw Error(message);
    };
    with_retries(options_, attempt, furthest);
    partial.finish();
  }

  std::string repository_;
  std::string revision_;
  HubOptions options_;
  detail::HubCache cache_;
  detail::HubClient client_;
  std::mutex mutex_;
  std::string commit_;  ///< Empty until the hub or the cache has answered for a file.
  bool is_reachable_ = true;
};

HubRepository::HubRepository(std::string name, HubOptions options) {
  const std::size_t at = name.find('@');
  std::string revision = at == name.npos ? "main" : name.substr(at + 1);
  require(detail::is_repository_name(name.substr(0, at)) && detail::is_relative_path(revision),
          "'{}' is not the name of a repository, which is OWNER/NAME or OWNER/NAME@REVISION", detail::printable(name));
  require(!options.cache_folder.empty(), "{}: there is no cache folder; set HF_HOME or HubOptions::cache_folder",
          detail::printable(name));
  name.resize(std::min(at, name.size()));
  state_ = std::make_shared<State>(std::move(name), std::move(revision), std::move(options));
}

std::optional<std::string> HubRepository::find(const std::string& file) const {
  return detail::in_context(state_->name_of(file), [&] { return state_->find(file); });
}

std::optional<bool> HubRepository::contains(const std::string& file) const {
  return detail::in_context(state_->name_of(file), [&] { return state_->contains(file); });
}

}  // namespace kiln::io
