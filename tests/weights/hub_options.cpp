#include "local_hub.hpp"

namespace kiln::test::weights {
namespace {

/// Clears the variables that the hub client reads and makes `home` the home folder, until the test ends.
class HubEnvironment {
 public:
  HubEnvironment() {
    for (const char* name : {"HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "HF_ENDPOINT", "HF_TOKEN",
                             "HF_TOKEN_PATH", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HUGGINGFACE_HUB_CACHE",
                             "HUGGING_FACE_HUB_TOKEN", "HF_HUB_DISABLE_IMPLICIT_TOKEN"}) {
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

TEST_CASE_METHOD(HubEnvironment, "the most specific variable chooses the cache folder", "[hub]") {
  CHECK(io::HubOptions::from_environment().cache_folder == home / "./.cache/huggingface/hub");
  CHECK(set("XDG_CACHE_HOME", home / "caches").cache_folder == home / "caches/huggingface/hub");
  CHECK(set("HF_HOME", "~/hf").cache_folder == home / "./hf/hub");
  CHECK(set("HUGGINGFACE_HUB_CACHE", "${HOME}/old").cache_folder == home / "./old");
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
  CHECK(set("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1").token.empty());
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
  CHECK(set("TRANSFORMERS_OFFLINE", "1").offline);
}

}  // namespace kiln::test::weights
