#pragma once

#include "kiln/pretrained/any_model.hpp"

/// Running a model of text on many texts.
namespace kiln::detail {

/// Throws unless `model` has that `head`, which it needs in order to do the `job`.
void require_head(const pretrained::AnyModel& model, models::Head head, std::string_view job);
/// Its config.json, also if it is an exported model. Without one, it is an empty object.
Json config_of_text_model(const pretrained::AnyModel& model);
/// The most tokens that it takes.
std::int64_t context_of(const pretrained::AnyModel& model);

/// From a batch of `text::pad_pairs` to the output for it.
using BatchFunction = std::function<TensorData(const TensorData&)>;
/// Runs `function`, which stands for `model`, on batches of texts of like length. `take` gets each text's number and
/// its row of the output, as f32, in no particular order.
void for_each_output(const pretrained::AnyModel& model, const std::vector<kiln::text::Encoding>& texts,
                     std::int64_t batch_size, const BatchFunction& function,
                     const std::function<void(std::size_t, const TensorData&)>& take);
/// The model's own output for each text. Where that has a row for each token, it goes on into the padding.
std::vector<TensorData> outputs_for(const pretrained::AnyModel& model, const std::vector<kiln::text::Encoding>& texts,
                                    std::int64_t batch_size);

}  // namespace kiln::detail
