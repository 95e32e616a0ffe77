#include "predict_texts.hpp"

#include "data/reading.hpp"
#include "kiln/pretrained/text_model.hpp"
#include "kiln/text/texts.hpp"

namespace kiln::tasks {
namespace {

using pretrained::Span;
using pretrained::TextModel;
using TextPairs = std::vector<text::TextPair>;

Prediction prediction_for(const text::TextPair& texts) {
  const std::string name = texts.text_pair.empty() ? detail::text("{:.60}", texts.text)
                                                   : detail::text("{:.30} | {:.40}", texts.text, texts.text_pair);
  return {texts.text, name, {}};
}

void add_to_list(std::string& list, const std::string& item, std::string_view separator = ", ") {
  list.append(list.empty() ? "" : separator).append(item);
}

/// Adds where `span` lies, by the `character_offsets` of its text, since programs that read JSON count characters.
void add_place(Json& fields, const Span& span, const std::vector<std::int64_t>& characters) {
  fields.add("start", characters.at(span.begin));
  fields.add("end", characters.at(span.end));
  fields.add("probability", span.probability);
}

std::vector<Prediction> classes_of(const TextModel& model, const TextPairs& texts, const PredictOptions& options) {
  const TensorData logits = model.classify_pairs(texts, options.batch_size);
  std::vector<Prediction> all;
  for (std::int64_t i = 0; i < std::ssize(texts); ++i)
    all.emplace_back(prediction_for(texts[i])).output = logits.row(i);
  return all;
}

std::vector<Prediction> entities_in(const TextModel& model, const std::vector<std::string>& texts,
                                    const PredictOptions& options) {
  std::vector<Prediction> all;
  for (const std::vector<Span>& entities : model.find_entities(texts, options.batch_size)) {
    Prediction prediction = prediction_for({texts[all.size()]});
    const std::vector<std::int64_t> characters = text::character_offsets(prediction.input);
    Json listed = Json::array();
    for (const Span& entity : entities) {
      Json fields = Json::object({{"class", entity.label}, {"text", entity.text}});
      add_place(fields, entity, characters);
      listed.push_back(std::move(fields));
      add_to_list(prediction.text, detail::text("{} ({})", entity.text, entity.label));
    }
    if (entities.empty()) prediction.text = "no entities";
    prediction.fields.add("entities", std::move(listed));
    all.push_back(std::move(prediction));
  }
  return all;
}

std::vector<Prediction> answers_to(const TextModel& model, const TextPairs& questions, const PredictOptions& options) {
  std::vector<Prediction> all;
  for (const Span& answer : model.answer_each(questions, options.batch_size)) {
    const auto& [question, context] = questions[all.size()];
    Prediction& prediction = all.emplace_back(prediction_for({question}));
    prediction.text = detail::text("{} ({:.1f}%)", answer.text, 100 * answer.probability);
    prediction.fields.add("answer", answer.text);
    add_place(prediction.fields, answer, text::character_offsets(context));
  }
  return all;
}

std::vector<Prediction> fillings_of(const TextModel& model, const std::vector<std::string>& texts,
                                    const PredictOptions& options) {
  std::vector<Prediction> all;
  for (const std::string& each : texts) {
    Prediction& prediction = all.emplace_back(prediction_for({each}));
    Json masks = Json::array();
    for (const std::vector<pretrained::Filling>& fillings : model.fill_mask(each, options.top)) {
      Json listed = Json::array();
      std::string shown;
      for (const auto& [token, id, probability] : fillings) {
        listed.push_back(Json::object({{"text", token}, {"id", id}, {"probability", probability}}));
        add_to_list(shown, detail::text("{} {:.1f}%", token, 100 * probability));
      }
      masks.push_back(std::move(listed));
      add_to_list(prediction.text, shown, "; ");
    }
    prediction.fields.add("masks", std::move(masks));
  }
  return all;
}

TextModel text_model_for(const AnyModel& model, const InputOptions& input) {
  TextModel reader(model);
  reader.on_warning = input.on_warning;
  return reader;
}

std::vector<Prediction> predictions_for_file(const TextModel& model, const ModelCard& card, const std::string& file,
                                             const PredictOptions& options) {
  const std::string column = options.input.text_column.value_or(card.text_column.value_or("text"));
  const auto run = [&](const auto& job, const auto& texts) {
    detail::require(!texts.empty(), "{}: it has no texts", file);
    return detail::in_context(file, [&] { return job(model, texts, options); });
  };
  if (card.head() == models::Head::classifier)
    return run(classes_of, text::read_text_pairs(file, column, options.input.header));
  if (card.head() == models::Head::question_answering)
    return run(answers_to, text::read_questions(file, options.input.header));
  return run(card.head() == models::Head::token_classifier ? entities_in : fillings_of,
             text::read_texts(file, column, options.input.header));
}

}  // namespace

bool takes_text(const ModelCard& card) { return reads_text(card) || card.exported_text_head; }

void predict_texts(const AnyModel& model, const std::vector<std::string>& files, const PredictOptions& options,
                   const std::function<void(Prediction)>& take) {
  const models::Head head = model.card().head();
  const bool only_generates = head == models::Head::language_model && model.module().has_decoder();
  detail::require_usage(
      head != models::Head::none && !only_generates,
      "{} is no text classifier, so it predicts only for token ids in a .npy file; embed and generate take text",
      model.name());
  const TextModel reader = text_model_for(model, options.input);
  for (const std::string& file : files) {
    for (Prediction& prediction : predictions_for_file(reader, model.card(), file, options))
      take(std::move(prediction));
  }
}

TensorData embed_texts(const AnyModel& model, const std::vector<std::string>& files, const PredictOptions& options) {
  const TextModel reader = text_model_for(model, options.input);
  std::vector<std::string> all;
  for (const std::string& file : files) {
    const std::vector<std::string> texts =
        text::read_texts(file, options.input.text_column.value_or("text"), options.input.header);
    detail::require(!texts.empty(), "{}: it has no texts", file);
    all.insert(all.end(), texts.begin(), texts.end());
  }
  return reader.embed(all, options.batch_size);
}

}  // namespace kiln::tasks
