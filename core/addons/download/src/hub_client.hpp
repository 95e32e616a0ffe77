#pragma once

#include <set>

#include "http.hpp"
#include "kiln/io/hub.hpp"
#include "partial_file.hpp"

namespace kiln::detail {

/// What the hub says about a file. The commit and the etag are safe to use in paths.
struct HubFileInfo {
  std::string commit;
  bool exists = false;
  std::string etag = {};
  std::uint64_t size = 0;
};

/// The requests for one repository. Each is tried once, and throws a `TransientError` if it is worth repeating.
class HubClient {
 public:
  HubClient(std::string repository, const io::HubOptions& options);

  /// A file counts as missing only if the hub itself says so, or does not list it.
  HubFileInfo describe(const std::string& revision, const std::string& file);
  /// Whether the hub's list of files has been needed, and has this one.
  bool has_listed(const std::string& file) const { return listing_ && listing_->files.contains(file); }
  /// Appends the bytes that `partial` lacks, and calls `on_progress` as they arrive.
  void download(const std::string& file, const HubFileInfo& info, PartialFile& partial,
                const std::function<void()>& on_progress) const;

 private:
  struct Listing {
    std::string commit;
    std::set<std::string> files;
  };

  std::string url_of(const std::string& revision, const std::string& file) const;
  HttpResponse send(HttpRequest request) const;
  HubFileInfo describe_absent(const std::string& revision, const std::string& file, long status);
  Listing list_files(const std::string& revision) const;
  [[noreturn]] void fail_with(const HttpResponse& response, const std::string& revision) const;
  std::string token_advice() const;

  std::string repository_;
  std::string endpoint_;
  std::string origin_;
  std::string token_;
  std::chrono::seconds timeout_;
  std::optional<Listing> listing_;
};

}  // namespace kiln::detail
