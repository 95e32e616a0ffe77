#include "hub_cache.hpp"

#include <algorithm>

#include "http.hpp"
#include "kiln/base/json.hpp"
#include "kiln/io/file.hpp"

namespace kiln::detail {
namespace {

namespace fs = std::filesystem;

bool is_hex(std::string_view digits) { return digits.find_first_not_of("0123456789abcdef") == digits.npos; }

bool is_existing_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  require(!error, "cannot create {}: {}", folder.string(), error.message());
}

/// Records only save requests, so a cache that is read-only works without them.
bool try_to_record(const fs::path& path, std::string_view content) {
  try {
    make_folder(path.parent_path());
    io::write_file(path, content);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

bool is_repository_name(std::string_view name) {
  // "--" stands for the slash in the folder's name, so two repositories would share a folder.
  return is_relative_path(name) && url_encoded_path(name) == name && std::ranges::count(name, '/') <= 1 &&
         name.find("--") == name.npos;
}

bool is_relative_path(std::string_view path) {
  const std::string enclosed = text("/{}/", path);
  const auto has = [&](std::string_view part) { return enclosed.find(part) != enclosed.npos; };
  return !has("//") && !has("/./") && !has("/../") && !has("\\") &&
         std::ranges::none_of(path, [](unsigned char letter) { return letter < ' ' || letter == 0x7F; });
}

bool is_commit_hash(std::string_view hash) { return hash.size() == 40 && is_hex(hash); }

bool is_etag(std::string_view etag) {
  return !etag.empty() && etag.size() <= 128 && url_encoded(etag) == etag && etag.find('.') == etag.npos;
}

bool is_sha256(std::string_view etag) { return etag.size() == 64 && is_hex(etag); }

HubCache::HubCache(const fs::path& root, std::string repository) {
  if (const std::size_t slash = repository.find('/'); slash != repository.npos) repository.replace(slash, 1, "--");
  folder_ = root / ("models--" + repository);
  locks_ = root / ".locks" / folder_.filename();
}

std::optional<std::string> HubCache::commit_of(const std::string& revision) const {
  const fs::path ref = folder_ / "refs" / revision;
  if (!is_existing_file(ref)) return std::nullopt;
  std::string commit = trimmed(io::read_file(ref));
  if (!is_commit_hash(commit)) return std::nullopt;
  return commit;
}

void HubCache::record_commit(const std::string& revision, const std::string& commit) const {
  if (revision != commit && commit_of(revision) != commit) try_to_record(folder_ / "refs" / revision, commit);
}

std::optional<std::string> HubCache::find(const std::string& commit, const std::string& file) const {
  const fs::path path = folder_ / "snapshots" / commit / file;
  if (!is_existing_file(path)) return std::nullopt;
  return path.string();
}

std::optional<bool> HubCache::is_listed(const std::string& commit, const std::string& file) const {
  try {
    const Json tree = Json::parse(io::read_file(folder_ / "trees" / (commit + ".json")));
    if (tree.at("format_version") != Json(1)) return std::nullopt;
    return tree.at("files").find(file) != nullptr;
  } catch (const Error&) {
    return std::nullopt;
  }
}

HubCache::Knowledge HubCache::knowledge_of(const std::string& commit, const std::string& file) const {
  if (find(commit, file)) return Knowledge::certain;
  if (const std::optional<bool> exists = is_listed(commit, file)) return *exists ? Knowledge::none : Knowledge::certain;
  const fs::path record = folder_ / ".no_exist" / commit / file;
  if (!is_existing_file(record)) return Knowledge::none;
  // An empty record may stem from a proxy's stray answer, so the hub is asked again where it can be.
  return fs::is_empty(record) ? Knowledge::doubtful : Knowledge::certain;
}

void HubCache::record_presence(const std::string& commit, const std::string& file, bool exists) const {
  const fs::path record = folder_ / ".no_exist" / commit / file;
  if (std::error_code ignored; exists)
    fs::remove(record, ignored);
  else
    try_to_record(record, "confirmed by the hub\n");
}

FileLock HubCache::lock_blob(const std::string& etag) const {
  make_folder(folder_ / "blobs");
  make_folder(locks_);
  return FileLock(locks_ / (etag + ".lock"));
}

std::string HubCache::link(const std::string& commit, const std::string& file, const std::string& etag) const {
  const fs::path path = folder_ / "snapshots" / commit / file;
  if (is_existing_file(path)) return path;
  make_folder(path.parent_path());
  const fs::path blob = blob_path(etag);
  std::error_code error;
  fs::remove(path, error);  // a link whose blob was deleted
  fs::create_symlink(blob.lexically_relative(path.parent_path()), path, error);
  // Some file systems have no links.
  if (error && !is_existing_file(path)) fs::rename(blob, path, error);
  require(is_existing_file(path), "cannot create {}: {}", path.string(), error.message());
  return path;
}

}  // namespace kiln::detail
