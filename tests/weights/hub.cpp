#include <algorithm>
#include <future>

#include "local_hub.hpp"

namespace kiln::test::weights {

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
  io::write_file(fs::directory_iterator(cached("blobs"))->path(), "damage");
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

TEST_CASE_METHOD(LocalHub, "a stray 404 is not taken for a missing file", "[hub]") {
  const io::HubRepository repository("owner/name", options);
  repository.find("model.bin");
  answer_once_with_a_bare_404();
  CHECK(repository.find("config.json").has_value());
}

TEST_CASE_METHOD(LocalHub, "a wrong record of a missing file is mended", "[hub]") {
  find("model.bin");
  const fs::path record = cached(fmt::format(".no_exist/{}/config.json", first_commit));
  fs::create_directories(record.parent_path());
  io::write_file(record, "");
  answer_once_with_a_bare_404();
  CHECK(read("config.json", fmt::format("owner/name@{}", first_commit)) == first_commit);
  CHECK_FALSE(fs::exists(record));
}

TEST_CASE_METHOD(LocalHub, "offline, the list of files that Python keeps tells which are missing", "[hub]") {
  find("model.bin");
  fs::create_directories(cached("trees"));
  io::write_file(cached(fmt::format("trees/{}.json", first_commit)),
                 R"({"format_version": 1, "files": {"model.bin": {}, "config.json": {}}})");
  options.offline = true;
  CHECK_FALSE(find("absent.json"));
  CHECK_THROWS_WITH(find("config.json"), says("not in the cache"));
}

TEST_CASE_METHOD(LocalHub, "a download is whole although no lock keeps another one out", "[hub]") {
  bool has_raced = false;
  const io::HubOptions other = options;
  options.progress = [&](const std::string&, std::uint64_t done, std::uint64_t) {
    if (done == 0 || std::exchange(has_raced, true)) return;
    fs::remove_all(folder / "cache/.locks");
    CHECK(io::read_file(io::HubRepository("owner/name", other).find("model.bin").value()) == model_bytes());
  };
  spoil_downloads(1, [](Reply& reply) { reply.cut_after = 1000; });
  CHECK(read("model.bin") == model_bytes());
  CHECK(has_raced);
}

TEST_CASE_METHOD(LocalHub, "a retry waits as long as the RateLimit header asks", "[hub]") {
  server.answer_with([is_first = true](const Request& request) mutable {
    if (!std::exchange(is_first, false)) return hub_reply(request);
    return Reply{.status = 429, .headers = {{"RateLimit", R"("resolvers";r=0;t=1)"}}};
  });
  const auto start = std::chrono::steady_clock::now();
  find("config.json");
  CHECK(std::chrono::steady_clock::now() - start >= std::chrono::seconds(1));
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
  CHECK_FALSE(io::HubRepository("owner/name", options).contains("config.json").has_value());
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

}  // namespace kiln::test::weights
