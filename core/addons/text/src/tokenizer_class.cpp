#include "tokenizer_class.hpp"

#include <algorithm>

#include "kiln/base/settings.hpp"

namespace kiln::detail::tokenizer {
namespace {

Json bert_tokens() {
  return Json::object({{"unk_token", "[UNK]"},
                       {"sep_token", "[SEP]"},
                       {"pad_token", "[PAD]"},
                       {"cls_token", "[CLS]"},
                       {"mask_token", "[MASK]"}});
}

Json roberta_tokens(const Json& unknown, const Json& mask) {
  return Json::object({{"bos_token", "<s>"},
                       {"eos_token", "</s>"},
                       {"unk_token", unknown},
                       {"sep_token", "</s>"},
                       {"pad_token", "<pad>"},
                       {"cls_token", "<s>"},
                       {"mask_token", mask}});
}

}  // namespace

TokenizerClass class_of(const Json& config) {
  std::string name = setting_or<std::string>(config, "tokenizer_class", "PreTrainedTokenizer");
  if (name.ends_with("Fast")) name.resize(name.size() - 4);
  const auto is_among = [&](std::initializer_list<std::string_view> all) { return std::ranges::count(all, name) > 0; };
  const Json end = "<|endoftext|>";
  if (is_among({"PreTrainedTokenizer", "TokenizersBackend"})) return {name, Family::generic};
  if (is_among({"BertTokenizer", "DistilBertTokenizer", "ElectraTokenizer", "MobileBertTokenizer"}))
    return {name, Family::bert, bert_tokens(), "BertProcessing", name != "DistilBertTokenizer"};
  if (name == "MPNetTokenizer") {
    const Json mask = Json::object({{"content", "<mask>"}, {"lstrip", true}});
    return {name, Family::bert, roberta_tokens("[UNK]", mask), "RobertaProcessing"};
  }
  if (is_among({"GPT2Tokenizer", "GPTNeoXTokenizer", "WhisperTokenizer"}))
    return {name, Family::byte_level, Json::object({{"unk_token", end}, {"bos_token", end}, {"eos_token", end}})};
  if (name == "Qwen2Tokenizer")
    return {name, Family::byte_level, Json::object({{"unk_token", end}, {"eos_token", end}, {"pad_token", end}})};
  if (is_among({"RobertaTokenizer", "BartTokenizer"}))
    return {name, Family::byte_level, roberta_tokens("<unk>", "<mask>"), "RobertaProcessing"};
  if (name == "LlamaTokenizer")
    return {name, Family::llama, Json::object({{"unk_token", "<unk>"}, {"bos_token", "<s>"}, {"eos_token", "</s>"}})};
  if (name == "T5Tokenizer")
    return {name, Family::t5, Json::object({{"unk_token", "<unk>"}, {"eos_token", "</s>"}, {"pad_token", "<pad>"}})};
  if (name == "XLMRobertaTokenizer") return {name, Family::xlm_roberta, roberta_tokens("<unk>", "<mask>")};
  return {name};
}

}  // namespace kiln::detail::tokenizer
