#pragma once

#include "kiln/io/hub.hpp"
#include "local_server.hpp"

namespace kiln::test::weights {

namespace fs = std::filesystem;

inline constexpr const char* first_commit = "1111111111111111111111111111111111111111";
inline constexpr const char* second_commit = "2222222222222222222222222222222222222222";
inline constexpr const char* model_checksum = "ee31aa941d48444586ef45ee258d016ceb5f969c9f88d624cbd29dc17c07fbb4";

/// Long enough to arrive in several pieces, and no stretch of it repeats.
inline const std::string& model_bytes() {
  static const std::string bytes = [] {
    std::string numbers;
    for (int i = 0; i < 10000; ++i) numbers += fmt::format("{} ", i);
    return numbers;
  }();
  return bytes;
}

inline Reply hub_error(int status, const std::string& code) {
  return {.status = status, .headers = {{"X-Error-Code", code}}};
}

/// The repository owner/name. Its model.bin has a checksum as its etag, and its config.json holds the commit's hash.
inline Reply hub_reply(const Request& request, const std::string& main = first_commit) {
  const std::string prefix = "/owner/name/resolve/";
  if (!request.path.starts_with(prefix)) return hub_error(404, "RepoNotFound");
  const std::string revision =
      request.path.substr(prefix.size(), request.path.find('/', prefix.size()) - prefix.size());
  const std::string commit = revision == "main" || revision == "refs%2Fpr%2F1" ? main : revision;
  if (commit != first_commit && commit != second_commit) return hub_error(404, "RevisionNotFound");

  Reply reply = hub_error(404, "EntryNotFound");
  if (request.path.ends_with("/model.bin"))
    reply = {.headers = {{"ETag", fmt::format("\"{}\"", model_checksum)}}, .body = model_bytes()};
  if (request.path.ends_with("/config.json")) reply = {.headers = {{"ETag", "W/\"c" + commit + '"'}}, .body = commit};
  if (request.path.ends_with("/empty")) reply = {.headers = {{"ETag", "\"e\""}}};
  reply.headers["X-Repo-Commit"] = commit;
  if (const std::string range = request.header("Range"); !range.empty()) {
    const std::size_t first = std::stoul(range.substr(range.find('=') + 1));
    reply.status = 206;
    reply.headers["Content-Range"] = fmt::format("bytes {}-{}/{}", first, reply.body.size() - 1, reply.body.size());
    reply.body.erase(0, first);
  }
  return reply;
}

/// A hub and an empty cache.
struct LocalHub {
  Folder folder;
  LocalServer server{[](const Request& request) { return hub_reply(request); }};
  io::HubOptions options{.endpoint = server.url(),
                         .cache_folder = folder / "cache",
                         .retries = 2,
                         .retry_delay = std::chrono::milliseconds(1)};

  std::optional<std::string> find(const std::string& file, const std::string& name = "owner/name") const {
    return io::HubRepository(name, options).find(file);
  }

  std::string read(const std::string& file, const std::string& name = "owner/name") const {
    return io::read_file(find(file, name).value());
  }

  std::string cached(const std::string& path) const { return folder / ("cache/models--owner--name/" + path); }

  bool shows_model() const {
    return fs::exists(cached("blobs/") + model_checksum) ||
           fs::exists(cached(fmt::format("snapshots/{}/model.bin", first_commit)));
  }

  void always_answer(const Reply& reply) {
    server.answer_with([reply](const Request&) { return reply; });
  }

  /// As a proxy may, although its list of files has config.json.
  void answer_once_with_a_bare_404() {
    server.answer_with([is_first = true](const Request& request) mutable {
      if (request.path.starts_with("/api/"))
        return Reply{.body =
                         fmt::format(R"({{"sha": "{}", "siblings": [{{"rfilename": "config.json"}}]}})", first_commit)};
      return std::exchange(is_first, false) ? Reply{.status = 404} : hub_reply(request);
    });
  }

  void move_main() {
    server.answer_with([](const Request& request) { return hub_reply(request, second_commit); });
  }

  /// `change` alters the replies to the next `count` GET requests.
  void spoil_downloads(int count, const std::function<void(Reply&)>& change) {
    server.answer_with([count, change](const Request& request) mutable {
      Reply reply = hub_reply(request);
      if (request.method == "GET" && count-- > 0) change(reply);
      return reply;
    });
  }

  /// Leaves the first 1000 bytes of model.bin in the cache.
  void interrupt_download() {
    spoil_downloads(1, [](Reply& reply) { reply.cut_after = 1000; });
    io::HubOptions impatient = options;
    impatient.retries = 0;
    REQUIRE_THROWS_WITH(io::HubRepository("owner/name", impatient).find("model.bin"), says("lost the connection"));
    server.take_requests();
  }

  /// The Range header of each GET request since the last look at the requests.
  Names downloads() {
    Names ranges;
    for (const Request& request : server.take_requests()) {
      if (request.method == "GET") ranges.push_back(request.header("Range"));
    }
    return ranges;
  }
};

}  // namespace kiln::test::weights
