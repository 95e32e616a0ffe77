#include "transformer_facts.hpp"

namespace kiln::detail {

const TransformerFacts* transformer_facts(pretrained::ModelType type) {
  using enum pretrained::ModelType;
  static constexpr std::array<TransformerFacts, 5> all{{
      {gpt2,
       "transformer.",
       "transformer.wte.weight",
       {"GPT2Model", "GPT2LMHeadModel", "GPT2ForSequenceClassification"},
       "score"},
      {llama,
       "model.",
       "model.embed_tokens.weight",
       {"LlamaModel", "LlamaForCausalLM", "LlamaForSequenceClassification"},
       "score"},
      {qwen2,
       "model.",
       "model.embed_tokens.weight",
       {"Qwen2Model", "Qwen2ForCausalLM", "Qwen2ForSequenceClassification"},
       "score"},
      {bert,
       "bert.",
       "bert.embeddings.word_embeddings.weight",
       {"BertModel", "BertForMaskedLM", "BertForSequenceClassification", "BertForTokenClassification"},
       "classifier"},
      {vit, "vit.", "", {"ViTModel", "", "ViTForImageClassification"}, "classifier"},
  }};
  const auto* found = std::ranges::find(all, type, &TransformerFacts::type);
  return found != all.end() ? found : nullptr;
}

}  // namespace kiln::detail
