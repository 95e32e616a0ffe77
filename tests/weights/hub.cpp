#include "kiln/io/hub.hpp"

#include <algorithm>
#include <future>

#include "local_server.hpp"

namespace kiln::test::weights {
namespace {

namespace fs = std::filesystem;

constexpr const char* first_commit = "1111111111111111111111111111111111111111";
constexpr const char* second_commit = "2222222222222222222222222222222222222222";
constexpr const char* model_checksum = "ee31aa941d48444586ef45ee258d016ceb5f969c9f88d624cbd29dc17c07fbb4";

/// Long enough to arrive in several pieces, and no stretch of it repeats.
const std::string& model_bytes() {
  static const std::string bytes = [] {
    std::string numbers;
    for (int i = 0; i < 10000; ++i) numbers += fmt::format("{} ", i);
    return numbers;
  }();
  return bytes;
}

Reply hub_error(int status, const std::string& code) { return {.status = status, .headers = {{"X-Error-Code", code}}}; }

/// The repository owner/name. Its model.bin has a checksum as its etag, and its config.json holds the commit's hash.
Reply hub_reply(const Request& request, const std::string& main = first_commit) {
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

/// Clears the variables that the hub client reads and makes `home` the home folder, until the test ends.
class HubEnvironment {
 public:
  HubEnvironment() {
    for (const char* name : {"HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "HF_ENDPOINT", "HF_TOKEN",
                             "HF_TOKEN_PATH", "HF_HUB_OFFLINE"}) {
      const char* value = std::getenv(name);
      saved_[name] = value != nullptr ? std::optional<std::string>(value) : std::nullopt;
      unsetenv(name);
    }
    set("HOME", home / ".");
  }
  ~HubEnvironment() {
    for (const auto& [name, value] : saved_) value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }
  HubEnvironment(const HubEnvironment&) = delete;
  HubEnvironment& operator=(const HubEnvironment&) = delete;

  /// Returns the options that then apply.
  static io::HubOptions set(const char* name, const std::string& value) {
    setenv(name, value.c_str(), 1);
    return io::HubOptions::from_environment();
  }

  Folder home;

 private:
  std::map<std::string, std::optional<std::string>> saved_;
};

}  // namespace

TEST_CASE_METHOD(LocalHub, "a download lands in the cache layout of huggingface_hub", "[hub]") {
  const std::string path = find("sub folder/model.bin").value();
  CHECK(path == cached(fmt::format("snapshots/{}/sub folder/model.bin", first_commit)));
  CHECK(io::read_file(path) == model_bytes());
  CHECK(fs::read_symlink(path) == fs::path("../../../blobs") / model_checksum);
  CHECK(io::read_file(cached("refs/main")) == first_commit);
}

TEST_CASE_METHOD(LocalHub, "an empty file can be downloaded", "[hub]") { CHECK(read("empty").empty()); }

TEST_CASE_METHOD(LocalHub, "a cached file is not downloaded again", "[hub]") {
  const auto path = find("model.bin");
  CHECK(find("model.bin") == path);
  CHECK(downloads().size() == 1);
}

TEST_CASE_METHOD(LocalHub, "a cached file of a named commit needs no request", "[hub]") {
  find("model.bin");
  server.take_requests();
  CHECK(read("model.bin", fmt::format("owner/name@{}", first_commit)) == model_bytes());
  CHECK(server.take_requests().empty());
}

TEST_CASE_METHOD(LocalHub, "a revision may have slashes", "[hub]") {
  CHECK(read("config.json", "owner/name@refs/pr/1") == first_commit);
}

TEST_CASE_METHOD(LocalHub, "a branch that moved gives its new files", "[hub]") {
  find("config.json");
  move_main();
  CHECK(read("config.json") == second_commit);
}

TEST_CASE_METHOD(LocalHub, "two commits share a file that did not change", "[hub]") {
  const auto older = find("model.bin");
  move_main();
  CHECK(find("model.bin") != older);
  CHECK(downloads().size() == 1);
}

TEST_CASE_METHOD(LocalHub, "the first file fixes the commit of the others", "[hub]") {
  const io::HubRepository repository("owner/name", options);
  repository.find("model.bin");
  move_main();
  CHECK(io::read_file(repository.find("config.json").value()) == first_commit);
}

TEST_CASE_METHOD(LocalHub, "a file whose blob was deleted is downloaded again", "[hub]") {
  fs::remove(fs::canonical(find("model.bin").value()));
  CHECK(read("model.bin") == model_bytes());
}

TEST_CASE_METHOD(LocalHub, "progress rises to the file's size", "[hub]") {
  std::vector<std::uint64_t> steps;
  options.progress = [&](const std::string& file, std::uint64_t done, std::uint64_t total) {
    CHECK(file == "model.bin");
    CHECK(total == model_bytes().size());
    steps.push_back(done);
  };
  find("model.bin");
  REQUIRE(steps.size() > 1);
  CHECK(std::ranges::is_sorted(steps));
  CHECK(steps.back() == model_bytes().size());
}

TEST_CASE_METHOD(LocalHub, "a progress callback can stop a download by throwing", "[hub]") {
  options.progress = [](const std::string&, std::uint64_t, std::uint64_t) { throw std::logic_error("stop"); };
  CHECK_THROWS_AS(find("model.bin"), std::logic_error);
  CHECK_FALSE(shows_model());
}

TEST_CASE_METHOD(LocalHub, "a request is repeated after a passing failure", "[hub]") {
  const int status = GENERATE(500, 503, 429);
  server.answer_with([status, count = 0](const Request& request) mutable {
    return ++count % 3 == 0 ? hub_reply(request) : Reply{.status = status, .body = "try later"};
  });
  CHECK(read("model.bin") == model_bytes());
}

TEST_CASE_METHOD(LocalHub, "retries end at their limit", "[hub]") {
  always_answer({.status = 503});
  CHECK_THROWS_WITH(find("model.bin"), says("hf:owner/name: model.bin") && says("HTTP status 503"));
  CHECK(server.take_requests().size() == 3);
}

TEST_CASE_METHOD(LocalHub, "a cut download resumes for as long as bytes arrive", "[hub]") {
  spoil_downloads(4, [](Reply& reply) { reply.cut_after = 1000; });
  CHECK(read("model.bin") == model_bytes());
  CHECK(downloads() == Names{"", "bytes=1000-", "bytes=2000-", "bytes=3000-", "bytes=4000-"});
}

TEST_CASE_METHOD(LocalHub, "a later run resumes a download", "[hub]") {
  interrupt_download();
  CHECK(read("model.bin") == model_bytes());
  CHECK(downloads() == Names{"bytes=1000-"});
}

TEST_CASE_METHOD(LocalHub, "damaged bytes from an earlier run are replaced", "[hub]") {
  interrupt_download();
  io::write_file(cached(fmt::format("blobs/{}.incomplete", model_checksum)), "damage");
  CHECK(read("model.bin") == model_bytes());
  CHECK(downloads() == Names{"bytes=6-", ""});
}

TEST_CASE_METHOD(LocalHub, "a server that ignores Range gives the right file", "[hub]") {
  interrupt_download();
  spoil_downloads(1, [](Reply& reply) { reply = {.body = model_bytes()}; });
  CHECK(read("model.bin") == model_bytes());
  CHECK(downloads() == Names{"bytes=1000-"});
}

TEST_CASE_METHOD(LocalHub, "a download starts over if the server refuses the range or sends another", "[hub]") {
  const int status = GENERATE(416, 206);
  interrupt_download();
  spoil_downloads(1, [status](Reply& reply) {
    reply = {.status = status, .headers = {{"Content-Range", "bytes 5-7/9"}}, .body = "abc"};
  });
  CHECK(read("model.bin") == model_bytes());
  CHECK(downloads() == Names{"bytes=1000-", ""});
}

TEST_CASE_METHOD(LocalHub, "a server that ignores Range and always cuts is given up on", "[hub]") {
  spoil_downloads(100, [](Reply& reply) { reply = {.body = model_bytes(), .cut_after = 1000}; });
  CHECK_THROWS_WITH(find("model.bin"), says("lost the connection"));
  CHECK(downloads().size() == 3);
}

TEST_CASE_METHOD(LocalHub, "half a file is never visible in the cache", "[hub]") {
  interrupt_download();
  CHECK_FALSE(shows_model());
  options.progress = [&](const std::string&, std::uint64_t, std::uint64_t) { CHECK_FALSE(shows_model()); };
  find("model.bin");
  CHECK(shows_model());
}

TEST_CASE_METHOD(LocalHub, "a download with a wrong checksum is not kept", "[hub]") {
  spoil_downloads(1, [](Reply& reply) { reply.body[5] = '!'; });
  CHECK_THROWS_WITH(find("model.bin"), says("checksum") && says(model_checksum));
  CHECK(fs::is_empty(cached("blobs")));
}

TEST_CASE_METHOD(LocalHub, "a download that is longer than announced is not kept", "[hub]") {
  spoil_downloads(1, [](Reply& reply) { reply.body += "more"; });
  CHECK_THROWS_WITH(find("config.json"), says("more than the 40 bytes"));
  CHECK(fs::is_empty(cached("blobs")));
}

TEST_CASE_METHOD(LocalHub, "a redirect to another port gets no token", "[hub]") {
  LocalServer storage([](const Request&) { return Reply{.body = model_bytes()}; });
  always_answer({.status = 302,
                 .headers = {{"Location", storage.url() + "/blob"},
                             {"X-Repo-Commit", first_commit},
                             {"X-Linked-Etag", model_checksum},
                             {"X-Linked-Size", std::to_string(model_bytes().size())}}});
  options.token = "secret";
  CHECK(read("model.bin") == model_bytes());
  CHECK(server.take_requests().at(1).header("Authorization") == "Bearer secret");
  const std::vector<Request> redirected = storage.take_requests();
  REQUIRE(redirected.size() == 1);
  CHECK_FALSE(redirected[0].headers.contains("Authorization"));
}

TEST_CASE_METHOD(LocalHub, "a redirect within the hub keeps the token", "[hub]") {
  server.answer_with([](const Request& request) {
    if (request.header("Authorization") != "Bearer secret") return Reply{.status = 401};
    if (!request.path.starts_with("/old/")) return hub_reply(request);
    return Reply{.status = 307, .headers = {{"Location", "/owner" + request.path.substr(4)}}};
  });
  options.token = "secret\n";
  CHECK(read("config.json", "old/name") == first_commit);
}

TEST_CASE_METHOD(LocalHub, "a loop of redirects ends", "[hub]") {
  always_answer({.status = 302, .headers = {{"Location", "/again"}}});
  CHECK_THROWS_WITH(find("model.bin"), says("redirects more than 10 times"));
}

TEST_CASE_METHOD(LocalHub, "a redirect to a local file is refused", "[hub]") {
  io::write_file(folder / "private", "text");
  always_answer({.status = 302, .headers = {{"Location", "file://" + folder / "private"}}});
  CHECK_THROWS_WITH(find("model.bin"), says("a redirect") && says("http://"));
}

TEST_CASE_METHOD(LocalHub, "a token with a line break is refused without being shown", "[hub]") {
  options.token = "secret\r\nX-Other: 1";
  CHECK_THROWS_WITH(find("model.bin"), says("line break") && !says("secret"));
}

TEST_CASE_METHOD(LocalHub, "a file that the repository lacks gives nothing", "[hub]") {
  CHECK_FALSE(find("absent.json"));
}

TEST_CASE_METHOD(LocalHub, "a proxy's list of files tells a missing file from an unknown repository", "[hub]") {
  const int status = GENERATE(403, 404);
  server.answer_with([status](const Request& request) {
    if (request.path != "/api/models/owner/name") return Reply{.status = status};
    return Reply{.body = fmt::format(R"({{"sha": "{}", "siblings": [{{"rfilename": "held.bin"}}]}})", first_commit)};
  });
  CHECK_FALSE(find("absent.json"));
  CHECK_THROWS_WITH(find("held.bin"), says("lists the file, but does not serve it"));
  CHECK_THROWS_WITH(find("absent.json", "owner/other"), says("was not found"));
}

TEST_CASE_METHOD(LocalHub, "an unknown repository is reported as not found", "[hub]") {
  always_answer(GENERATE(hub_error(404, "RepoNotFound"), Reply{.status = 401}));
  CHECK_THROWS_WITH(find("config.json"), says("the repository was not found; check the name") && says("HF_TOKEN"));
}

TEST_CASE_METHOD(LocalHub, "an unknown revision is named", "[hub]") {
  CHECK_THROWS_WITH(find("config.json", "owner/name@v9"), says("no branch, tag or commit 'v9'"));
}

TEST_CASE_METHOD(LocalHub, "a gated repository says how to get access", "[hub]") {
  always_answer(hub_error(GENERATE(401, 403), "GatedRepo"));
  CHECK_THROWS_WITH(find("config.json"), says("is gated: accept its terms") && says("HF_TOKEN"));
}

TEST_CASE_METHOD(LocalHub, "a token that the hub rejects is blamed, but not shown", "[hub]") {
  always_answer({.status = 401, .headers = {{"X-Error-Message", "secret is not valid"}}});
  options.token = "secret";
  CHECK_THROWS_WITH(find("config.json"), says("check that your token is valid") && !says("secret"));
}

TEST_CASE_METHOD(LocalHub, "offline mode answers from the cache alone", "[hub]") {
  find("model.bin");
  find("absent.json");
  server.take_requests();
  options.offline = true;
  CHECK(read("model.bin") == model_bytes());
  CHECK_FALSE(find("absent.json"));
  CHECK_THROWS_WITH(find("config.json"), says("not in the cache") && says("HF_HUB_OFFLINE"));
  CHECK(server.take_requests().empty());
}

TEST_CASE_METHOD(LocalHub, "the cache answers while the hub is down", "[hub]") {
  find("model.bin");
  always_answer({.status = 503});
  CHECK(read("model.bin") == model_bytes());
}

TEST_CASE_METHOD(LocalHub, "a file name that leaves the repository is refused", "[hub]") {
  const std::string file = GENERATE("../a", "a/../../b", "..", "/a", "a\\..\\b", "a/", "", "a\nb");
  CHECK_THROWS_WITH(find(file), says("not the name of a file within a repository"));
  CHECK(server.take_requests().empty());
}

TEST_CASE_METHOD(LocalHub, "a malformed repository name is refused", "[hub]") {
  const std::string name = GENERATE("../name", "owner/..", "a/b/c", "a--b/c", "a/b?c", "", "a/b@", "a/b@../../c");
  CHECK_THROWS_WITH(io::HubRepository(name, options), says("OWNER/NAME"));
}

TEST_CASE_METHOD(LocalHub, "a server cannot choose a path outside the cache", "[hub]") {
  Reply reply{.headers = {{"X-Repo-Commit", first_commit}, {"ETag", "abc"}}, .body = "text"};
  reply.headers[GENERATE("X-Repo-Commit", "ETag", "X-Linked-Etag")] = "../../../escaped";
  always_answer(reply);
  CHECK_THROWS_WITH(find("config.json"), says("no valid"));
  CHECK(fs::is_empty(folder / "."));
}

TEST_CASE_METHOD(LocalHub, "two threads that want one file download it once", "[hub]") {
  const io::HubRepository first("owner/name", options);
  const io::HubRepository second = GENERATE(false, true) ? first : io::HubRepository("owner/name", options);
  spoil_downloads(1, [](Reply& reply) { reply.cut_after = 1000; });
  auto other = std::async(std::launch::async, [&] { return io::read_file(second.find("model.bin").value()); });
  CHECK(io::read_file(first.find("model.bin").value()) == model_bytes());
  CHECK(other.get() == model_bytes());
  CHECK(downloads() == Names{"", "bytes=1000-"});
}

TEST_CASE_METHOD(HubEnvironment, "the most specific variable chooses the cache folder", "[hub]") {
  CHECK(io::HubOptions::from_environment().cache_folder == home / "./.cache/huggingface/hub");
  CHECK(set("XDG_CACHE_HOME", home / "caches").cache_folder == home / "caches/huggingface/hub");
  CHECK(set("HF_HOME", "~/hf").cache_folder == home / "./hf/hub");
  CHECK(set("HF_HUB_CACHE", home / "models").cache_folder == home / "models");
}

TEST_CASE_METHOD(HubEnvironment, "without a home there is no cache folder", "[hub]") {
  CHECK_THROWS_WITH(io::HubRepository("owner/name", set("HOME", "")), says("no cache folder; set HF_HOME"));
}

TEST_CASE_METHOD(HubEnvironment, "HF_TOKEN comes before a saved token", "[hub]") {
  CHECK(io::HubOptions::from_environment().token.empty());
  io::write_file(home / "token", "saved\n");
  io::write_file(home / "other", "chosen\r\n");
  CHECK(set("HF_HOME", home / ".").token == "saved");
  CHECK(set("HF_TOKEN_PATH", home / "other").token == "chosen");
  CHECK(set("HF_TOKEN", "given").token == "given");
}

TEST_CASE_METHOD(HubEnvironment, "HF_ENDPOINT replaces the hub's address", "[hub]") {
  CHECK(io::HubOptions::from_environment().endpoint == "https://huggingface.co");
  const LocalHub hub;
  set("HF_ENDPOINT", hub.server.url() + "/");
  CHECK(io::read_file(io::HubRepository("owner/name").find("config.json").value()) == first_commit);
}

TEST_CASE_METHOD(HubEnvironment, "HF_HUB_OFFLINE takes the words that Python takes", "[hub]") {
  for (const char* word : {"1", "true", "YES", "On"}) CHECK(set("HF_HUB_OFFLINE", word).offline);
  for (const char* word : {"0", "false", ""}) CHECK_FALSE(set("HF_HUB_OFFLINE", word).offline);
}

}  // namespace kiln::test::weights
