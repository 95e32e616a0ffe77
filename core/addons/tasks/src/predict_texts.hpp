#pragma once

#include "kiln/tasks/predict.hpp"

namespace kiln::tasks {

/// Whether it is an architecture for text, or an exported model with its tokenizer.
bool takes_text(const ModelCard& card);

/// Does the job of the model's head. A classifier's predictions still lack their `text` and `fields`.
void predict_texts(const AnyModel& model, const std::vector<std::string>& files, const PredictOptions& options,
                   const std::function<void(Prediction)>& take);
TensorData embed_texts(const AnyModel& model, const std::vector<std::string>& files, const PredictOptions& options);

}  // namespace kiln::tasks
