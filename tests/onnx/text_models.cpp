// An ONNX file with a tokenizer beside it is a model of text.

#include "kiln/pretrained.hpp"
#include "written.hpp"

namespace kiln::test {
namespace {

/// Its hidden state for a token is the token's id, its type, and the number of real tokens in its text.
const char* const counting_encoder = R"(
  encoder (int64[N, T] input_ids, int64[N, T] attention_mask, int32[N, T] token_type_ids) => (float[N, T, 3] last_hidden_state) {
    one = Constant<value_ints = [1]>()
    two = Constant<value_ints = [2]>()
    count = ReduceSum(attention_mask, one)
    counts = Mul(attention_mask, count)
    types = Cast<to = 7>(token_type_ids)
    a = Unsqueeze(input_ids, two)
    b = Unsqueeze(types, two)
    c = Unsqueeze(counts, two)
    joined = Concat<axis = 2>(a, b, c)
    last_hidden_state = Cast<to = 1>(joined)
  })";

/// Its one logit is the number of tokens in the second text.
const char* const counting_reranker = R"(
  reranker (int64[N, T] input_ids, int64[N, T] token_type_ids) => (float[N, 1] logits) {
    one = Constant<value_ints = [1]>()
    count = ReduceSum(token_type_ids, one)
    logits = Cast<to = 1>(count)
  })";

/// The files of an offline cache for the repository owner/name.
std::string cached(const Scratch& cache, const std::string& graph) {
  const std::string commit(40, '1');
  const std::string repository = "models--owner--name/";
  cache.write(repository + "refs/main", commit);
  for (const char* name : {"config.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
                           "modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"})
    cache.write(fmt::format("{}.no_exist/{}/{}", repository, commit, name), "");
  const std::string snapshot = repository + "snapshots/" + commit;
  cache.write(snapshot + "/tokenizer.json", io::read_file(test_file("models/bert/tokenizer.json")));
  cache.write(snapshot + "/onnx/model.onnx", parsed_model(graph).SerializeAsString());
  return cache / "";
}

}  // namespace

TEST_CASE("an ONNX file on the hub embeds with its repository's tokenizer", "[onnx]") {
  const Scratch cache;
  const std::string texts = cache.write("texts.txt", "good\nbad good bad\n");
  const std::string command = fmt::format(
      "HF_HUB_OFFLINE=1 HF_HUB_CACHE='{}' '{}' embed --weights hf:owner/name/onnx/model.onnx --out '{}' '{}' "
      ">/dev/null",
      cached(cache, counting_encoder), KILN_PROGRAM, cache / "vectors.npy", texts);
  REQUIRE(std::system(command.c_str()) == 0);
  CHECK(error_of(io::read_npy(cache / "vectors.npy"), TensorData::from(Floats{61.0F / 3, 0, 3, 35, 0, 5}, {2, 3})) <
        1e-6);
}

TEST_CASE("an exported reranker without a mask gets no padding, and needs its tokenizer", "[onnx]") {
  const Scratch folder;
  const std::string path = folder.write("model.onnx", parsed_model(counting_reranker).SerializeAsString());
  CHECK_THROWS_WITH(pretrained::TextModel::open<Base>(path), says("tokenizer beside it"));
  folder.write("tokenizer.json", io::read_file(test_file("models/bert/tokenizer.json")));
  folder.write("config.json", R"({"model_type": "unheard_of", "id2label": {"0": "relevance"}})");
  const auto model = pretrained::TextModel::open<Base>(path);
  CHECK(model.classes() == Names{"relevance"});
  CHECK(model.classify_pairs({{"good", "bad"}, {"good", "bad bad bad"}}).to_vector<float>() == Floats{2, 4});
}

}  // namespace kiln::test
