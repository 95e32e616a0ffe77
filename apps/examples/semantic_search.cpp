// Finds the paragraphs in a folder of text files that are closest in meaning to a question.
// Usage: example.semantic_search FOLDER QUESTION [MODEL]

#include <filesystem>
#include <kiln/pretrained.hpp>
#include <kiln/text.hpp>

#include "backend.hpp"

using namespace kiln;

namespace {

struct Paragraphs {
  std::vector<std::string> texts;
  std::vector<std::string> places;

  void add_file(const std::string& path) {
    bool is_between = true;
    for (int number = 1; const std::string& line : io::read_lines(path)) {
      if (is_between && !line.empty()) {
        texts.emplace_back();
        places.push_back(fmt::format("{:?}, line {}", path, number));
      }
      is_between = line.empty();
      if (!is_between) texts.back() += line + ' ';
      ++number;
    }
  }
};

bool search(const std::string& folder, const std::string& question, const std::string& source) {
  Paragraphs paragraphs;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.path().extension() == ".txt" || entry.path().extension() == ".md") paragraphs.add_file(entry.path());
  }
  const auto model = pretrained::TextModel::open<Base>(source);
  const auto vectors = Tensor<Base, 2>::from(model.embed(paragraphs.texts));
  const auto similarity = cosine_similarity(vectors, Tensor<Base, 2>::from(model.embed({question})));
  const auto [scores, best] = topk(similarity, std::min<std::int64_t>(3, similarity.size(0)));
  for (std::size_t rank = 0; const std::int64_t i : best.to_vector())
    fmt::println("{:.2f}  {}\n      {:.200?}", scores.to_vector()[rank++], paragraphs.places[i], paragraphs.texts[i]);
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  return run_example([&] {
    if (argc < 3) throw Error("usage: example.semantic_search FOLDER QUESTION [MODEL]");
    return search(argv[1], argv[2], argc > 3 ? argv[3] : "hf:sentence-transformers/all-MiniLM-L6-v2");
  });
}
