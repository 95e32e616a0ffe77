#include "kiln/io/hub.hpp"

#include <algorithm>
#include <mutex>
#include <thread>

#include "hub_cache.hpp"
#include "hub_client.hpp"
#include "kiln/base/text.hpp"
#include "progress.hpp"
#include "sha256.hpp"

namespace kiln::io {
namespace {

using detail::environment_variable;
using detail::HubFileInfo;
using detail::require;

/// The path in the variable `name`, with a leading "~" expanded as Python does, or else `part` within `parent`.
std::string path_from_environment(const char* name, const std::string& parent, const std::string& part) {
  const std::string path = environment_variable(name);
  if (path == "~" || path.starts_with("~/")) return environment_variable("HOME") + path.substr(1);
  return !path.empty() || parent.empty() ? path : parent + "/" + part;
}

std::string saved_token(const std::string& path) {
  try {
    return detail::trimmed(read_file(path, 1 << 16));
  } catch (const Error&) {
    return "";  // Public repositories need none.
  }
}

/// Repeats `attempt` after a `TransientError`. An attempt that raises `progress` resets the count of retries.
template <class Attempt>
auto with_retries(const HubOptions& options, const Attempt& attempt, const std::uint64_t& progress = 0) {
  constexpr std::uint64_t longest_wait_seconds = 60;
  for (int failures = 0;; ++failures) {
    const std::uint64_t before = progress;
    try {
      return attempt();
    } catch (const detail::TransientError& error) {
      if (progress > before) failures = 0;
      if (failures >= options.retries) throw;
      const std::chrono::milliseconds asked =
          std::chrono::seconds(std::min(error.retry_after_seconds, longest_wait_seconds));
      std::this_thread::sleep_for(std::max(asked, options.retry_delay * (1 << std::min(failures, 6))));
    }
  }
}

}  // namespace

HubOptions HubOptions::from_environment() {
  HubOptions options;
  if (std::string endpoint = environment_variable("HF_ENDPOINT"); !endpoint.empty())
    options.endpoint = std::move(endpoint);
  const std::string caches = path_from_environment("XDG_CACHE_HOME", environment_variable("HOME"), ".cache");
  const std::string home = path_from_environment("HF_HOME", caches, "huggingface");
  options.cache_folder = path_from_environment("HF_HUB_CACHE", home, "hub");
  options.token = detail::trimmed(environment_variable("HF_TOKEN"));
  if (options.token.empty()) options.token = saved_token(path_from_environment("HF_TOKEN_PATH", home, "token"));
  const std::string offline = detail::lower_case(environment_variable("HF_HUB_OFFLINE"));
  options.offline = offline == "1" || offline == "true" || offline == "yes" || offline == "on";
  return options;
}

class HubRepository::State {
 public:
  State(std::string repository, std::string revision, HubOptions options)
      : repository_(std::move(repository)),
        revision_(std::move(revision)),
        options_(std::move(options)),
        cache_(options_.cache_folder, repository_),
        client_(repository_, options_) {}

  const std::string& repository() const { return repository_; }

  std::optional<std::string> find(const std::string& file) {
    const std::scoped_lock lock(mutex_);
    const std::optional<HubFileInfo> info = ask_hub(file);
    if (!info) return cache_.find(commit_, file);
    commit_ = info->commit;
    if (!info->exists) cache_.record_missing(commit_, file);
    std::optional<std::string> path = cache_.find(commit_, file);
    if (info->exists && !path) path = download(file, *info);
    // Only now, so that a download that fails leaves the older snapshot in use.
    cache_.record_commit(revision_, commit_);
    return path;
  }

 private:
  std::string cached_commit() const {
    if (!commit_.empty()) return commit_;
    return detail::is_commit_hash(revision_) ? revision_ : cache_.commit_of(revision_).value_or("");
  }

  /// Returns nothing if the cache answers for `file`, and then `commit_` is set.
  std::optional<HubFileInfo> ask_hub(const std::string& file) {
    const bool is_known = !commit_.empty();
    const std::string commit = cached_commit();
    if (commit.empty() || !(cache_.find(commit, file) || cache_.is_missing(commit, file))) {
      require(!options_.offline, "the file is not in the cache {}, and downloads are off (HF_HUB_OFFLINE)",
              options_.cache_folder);
      return with_retries(options_, [&] { return client_.describe(is_known ? commit : revision_, file, is_known); });
    }
    if (!is_known && !options_.offline && revision_ != commit) {
      // The branch may have moved. One try is enough, since there is a copy to fall back on.
      if (std::optional<HubFileInfo> info = try_to_describe(file)) return info;
    }
    commit_ = commit;
    return std::nullopt;
  }

  std::optional<HubFileInfo> try_to_describe(const std::string& file) const {
    try {
      return client_.describe(revision_, file, false);
    } catch (const Error&) {
      return std::nullopt;
    }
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
    if (!has_checksum || partial.size() > info.size) partial.clear();

    detail::DownloadProgress display(file, info.size);
    std::uint64_t furthest = partial.size();
    const auto on_progress = [&] {
      furthest = std::max(furthest, partial.size());
      options_.progress ? options_.progress(file, partial.size(), info.size) : display.show(partial.size());
    };
    const auto attempt = [&] {
      const bool is_resumed = partial.size() > 0;
      if (partial.size() < info.size) client_.download(file, info, partial, on_progress);
      const std::string checksum = has_checksum ? detail::sha256_of(InputFile(partial.path())) : info.etag;
      if (checksum == info.etag) return;
      partial.clear();
      const std::string message =
          detail::text("the checksum of the download is {}, but {} is expected", checksum, info.etag);
      if (is_resumed) throw detail::TransientError(message);
      throw Error(message);
    };
    with_retries(options_, attempt, furthest);
    partial.commit();
  }

  std::string repository_;
  std::string revision_;
  HubOptions options_;
  detail::HubCache cache_;
  detail::HubClient client_;
  std::mutex mutex_;
  std::string commit_;  ///< Empty until the hub or the cache has answered for a file.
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
  return detail::in_context(detail::text("hf:{}: {}", state_->repository(), detail::printable(file)), [&] {
    require(detail::is_relative_path(file), "it is not the name of a file within a repository");
    return state_->find(file);
  });
}

}  // namespace kiln::io
