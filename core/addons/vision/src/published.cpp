#include "sources.hpp"

#ifdef KILN_WITH_DOWNLOAD
#include "kiln/io/download.hpp"
#endif

namespace kiln::detail::vision {
namespace {

struct PublishedFile {
  std::string_view name;
  std::uint64_t size;
  std::string_view sha256;
};

struct Published {
  std::string_view name;
  std::string_view url;
  std::array<PublishedFile, 4> files;
};

constexpr std::array<Published, 2> published_sets{{
    {"fashion-mnist",
     "https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion",
     {{{"train-images-idx3-ubyte.gz", 26421880, "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"},
       {"train-labels-idx1-ubyte.gz", 29515, "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"},
       {"t10k-images-idx3-ubyte.gz", 4422102, "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"},
       {"t10k-labels-idx1-ubyte.gz", 5148, "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"}}}},
    {"mnist",
     "https://storage.googleapis.com/cvdf-datasets/mnist",
     {{{"train-images-idx3-ubyte.gz", 9912422, "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"},
       {"train-labels-idx1-ubyte.gz", 28881, "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"},
       {"t10k-images-idx3-ubyte.gz", 1648877, "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"},
       {"t10k-labels-idx1-ubyte.gz", 4542, "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"}}}},
}};

#ifdef KILN_WITH_DOWNLOAD
std::string setting(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

fs::path downloaded(const Published& set) {
  const fs::path cache =
      setting("XDG_CACHE_HOME").empty() ? fs::path(setting("HOME")) / ".cache" : fs::path(setting("XDG_CACHE_HOME"));
  fs::path folder = cache / "kiln" / "data" / set.name;
  const std::string mirror = setting("KILN_DATA_MIRROR");
  const std::string base = mirror.empty() ? std::string(set.url) : text("{}/{}", mirror, set.name);
  try {
    for (const PublishedFile& file : set.files)
      io::download({text("{}/{}", base, file.name), file.size, std::string(file.sha256)}, folder / file.name);
  } catch (const Error& error) {
    fail("{}\nWithout a connection, get the four IDX files of {} some other way, and give their folder instead.",
         error.what(), set.name);
  }
  return folder;
}
#else
fs::path downloaded(const Published& set) {
  fail("this Kiln was built without downloads; get the four IDX files of {}, and give their folder", set.name);
}
#endif

}  // namespace

const std::vector<std::string>& fashion_classes() {
  static const std::vector<std::string> classes{"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat",
                                                "Sandal",      "Shirt",   "Sneaker",  "Bag",   "Ankle boot"};
  return classes;
}

std::optional<Splits> open_published(const std::string& name, const ReadOptions& options) {
  const auto* set = std::ranges::find(published_sets, name, &Published::name);
  if (set == published_sets.end()) return std::nullopt;
  std::optional<Splits> splits;
  // Debian's dataset-fashion-mnist installs here.
  if (const fs::path installed = fs::path("/usr/share/datasets") / name; fs::is_directory(installed))
    splits = open_idx_folder(installed, options);
  if (!splits) splits = open_idx_folder(downloaded(*set), options);
  if (splits && name == "fashion-mnist") splits->classes = fashion_classes();
  return splits;
}

}  // namespace kiln::detail::vision
