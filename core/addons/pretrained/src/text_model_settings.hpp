#pragma once

#include "chat_layout.hpp"
#include "generation_settings.hpp"
#include "kiln/pretrained/text_model.hpp"
#include "sentence_settings.hpp"

namespace kiln::detail {

/// What was read when the model was opened, or why it could not be. A setting that Kiln refuses must stop only the job
/// that it belongs to.
template <class T>
class OrError {
 public:
  OrError() = default;
  OrError(const std::string& context, const std::function<T()>& read) {
    try {
      value_.emplace(in_context(context, read));
    } catch (const Error& error) {
      error_ = error.what();
    }
  }

  const T& get() const {
    if (!value_) throw Error(error_);
    return *value_;
  }

 private:
  std::optional<T> value_;
  std::string error_;
};

}  // namespace kiln::detail

struct kiln::pretrained::TextModel::Settings {
  detail::OrError<detail::SentenceSettings> sentences;
  /// An encoder has neither of these.
  detail::OrError<detail::GenerationSettings> generation;
  detail::OrError<detail::ChatLayout> chat;
};
