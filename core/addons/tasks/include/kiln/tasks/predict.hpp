#pragma once

#include "kiln/tasks/input_options.hpp"
#include "kiln/tasks/task.hpp"

namespace kiln::tasks {

/// The options of `predict`.
struct PredictOptions {
  InputOptions input = {};       ///< How the files are read.
  std::int64_t top = 5;          ///< How many classes a prediction lists.
  std::int64_t batch_size = 64;  ///< How many inputs the model gets at once.
};

/// One prediction for each picture, row or text in `files`, in order. They are pictures and folders of them, one table,
/// files of texts or one .npy batch, and are read as the model's training data was. The entities, answers and fillings
/// of masks that some models give for texts have no `output`.
std::vector<Prediction> predict(const AnyModel& model, const std::vector<std::string>& files,
                                const PredictOptions& options = {});
/// The same, handing each to `take` as soon as it is known.
void for_each_prediction(const AnyModel& model, const std::vector<std::string>& files, const PredictOptions& options,
                         const std::function<void(Prediction)>& take);

/// What `embed` returns.
struct Embeddings {
  TensorData vectors = {};                 ///< f32 [N, width].
  std::vector<std::string> pictures = {};  ///< The file of each row, if they are pictures.
};

/// A vector for each text or picture in `files`, as `TextModel::embed` or `AnyModel::embed` gives it.
Embeddings embed(const AnyModel& model, const std::vector<std::string>& files, const PredictOptions& options = {});

/// `AnyModel::open` for weights that Kiln did not write: an exported model loses its last softmax, and `files` tell
/// what shape a sample has.
AnyModel open_to_predict(BackendChoice backend, pretrained::StoredModel stored, const std::vector<std::string>& files,
                         const InputOptions& input = {}, const nn::LoadOptions& options = {});

/// `stored` with the sample shape that `input` gives, which an export then takes.
pretrained::StoredModel with_sample_shape(pretrained::StoredModel stored, const InputOptions& input);

}  // namespace kiln::tasks
