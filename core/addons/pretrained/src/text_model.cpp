#include "kiln/pretrained/text_model.hpp"

#include "text_batches.hpp"
#include "text_model_settings.hpp"

namespace kiln::pretrained {
namespace {

const Files& files_of_text(const AnyModel& model) {
  const ModelCard& card = model.card();
  detail::require_not_for_speech(card);
  detail::require(
      model.exported() == nullptr || card.exported_text_head,
      "{}: an exported model reads text only if it has its tokenizer beside it, and no inputs but input_ids, "
      "attention_mask and token_type_ids",
      model.name());
  detail::require(card.exported_text_head || card.architecture().input == models::Input::text,
                  "{}: it is a {}, which takes no text", model.name(), card.model);
  detail::require(model.files() != nullptr, "TextModel needs a model that was loaded from files, for their tokenizer");
  return *model.files();
}

std::vector<text::TextPair> singles(const std::vector<std::string>& texts, const std::string& prefix = "") {
  std::vector<text::TextPair> all;
  all.reserve(texts.size());
  for (const std::string& each : texts) all.push_back({prefix + each});
  return all;
}

}  // namespace

TextModel::TextModel(const AnyModel& model)
    : model_(std::make_shared<const AnyModel>(inner(model))), tokenizer_(files_of_text(model).tokenizer()) {
  const Files& files = *model.files();
  Settings settings;
  settings.sentences = {files.name(), [&] { return detail::SentenceSettings::read(files, tokenizer_); }};
  if (model.module().has_decoder()) {
    settings.generation = {files.name(), [&] { return detail::GenerationSettings(files, model.card().config); }};
    settings.chat = {files.name(), [&] { return detail::ChatLayout(files, tokenizer_); }};
  }
  settings_ = std::make_shared<const Settings>(std::move(settings));
}

std::vector<std::string> TextModel::classes() const {
  if (model_->card().head() != models::Head::token_classifier) return model_->card().classes;
  return class_names(detail::config_of_text_model(*model_));
}

TextModel TextModel::with_adapter(const Adapter& adapter) const {
  TextModel tuned = *this;
  tuned.model_ = std::make_shared<const AnyModel>(model_->with_adapter(adapter));
  return tuned;
}

std::int64_t TextModel::longest_input() const {
  return std::min(max_length_of(detail::config_of_text_model(*model_), tokenizer_), detail::context_of(*model_));
}

std::vector<text::Encoding> TextModel::encode_all(const std::vector<text::TextPair>& texts,
                                                  std::int64_t max_length) const {
  detail::require(!texts.empty(), "there is no text");
  std::vector<text::Encoding> all;
  for (const text::TextPair& each : texts) {
    detail::in_context(detail::text("text {}", all.size() + 1),
                       [&] { all.push_back(detail::at_least_one_token(tokenizer_, each, max_length)); });
  }
  detail::warn_of_cut_texts(on_warning, std::ranges::count(all, true, &text::Encoding::is_cut), std::ssize(all),
                            max_length);
  return all;
}

TensorData TextModel::embed(const std::vector<std::string>& texts, std::int64_t batch_size) const {
  // Only an architecture of Kiln's can be run without its head.
  if (model_->exported() != nullptr) detail::require_head(*model_, models::Head::none, "gives hidden states");
  const detail::SentenceSettings& settings = settings_->sentences.get();
  const auto hidden_states = [&](const TensorData& batch) {
    if (model_->exported() != nullptr) return model_->predict(batch);
    const BackendScope scope = model_->scope();
    return Dynamic::read(model_->module().hidden_states(model_->inputs_for(batch)));
  };
  const std::vector<text::Encoding> all =
      encode_all(singles(texts, settings.prompt), std::min(settings.max_length, detail::context_of(*model_)));
  std::vector<TensorData> vectors(all.size());
  detail::for_each_output(*model_, all, batch_size, hidden_states, [&](std::size_t i, const TensorData& hidden) {
    vectors[i] = settings.pooled(hidden.rows(0, std::ssize(all[i].ids)));
  });
  return TensorData::stack(vectors);
}

TensorData TextModel::classify(const std::vector<std::string>& texts, std::int64_t batch_size) const {
  return classify_pairs(singles(texts), batch_size);
}

TensorData TextModel::classify_pairs(const std::vector<text::TextPair>& pairs, std::int64_t batch_size) const {
  detail::require_head(*model_, models::Head::classifier, "classifies texts");
  return TensorData::stack(detail::outputs_for(*model_, encode_all(pairs, longest_input()), batch_size));
}

std::vector<Ranked> TextModel::rerank(const std::string& query, const std::vector<std::string>& passages,
                                      std::int64_t batch_size) const {
  if (passages.empty()) return {};
  std::vector<text::TextPair> pairs;
  pairs.reserve(passages.size());
  // An empty second text would make the query stand alone.
  for (const std::string& passage : passages) pairs.push_back({query, passage.empty() ? " " : passage});
  const TensorData logits = classify_pairs(pairs, batch_size);
  detail::require(logits.shape()[1] == 1, "{}: it has {} classes, but a reranker has one score", model_->name(),
                  logits.shape()[1]);
  std::vector<Ranked> ranked;
  for (const float logit : logits.values<float>()) ranked.push_back({ranked.size(), logit});
  std::ranges::stable_sort(ranked, std::greater(), &Ranked::score);
  return ranked;
}

}  // namespace kiln::pretrained
