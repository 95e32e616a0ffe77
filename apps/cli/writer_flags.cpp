#include "cli/writer_flags.hpp"

namespace kiln::cli {

void WriterFlags::add_to(CLI::App& app) {
  add_weights(app, weights)->required();
  adapter.add_to(app);
  add_model(app, model, "Needed for a lone weights file that kiln train did not write");
  app.add_option("--max-tokens", options.max_tokens,
                 "The most new tokens; by default as the model says, or 200, or 2048 in kiln chat")
      ->check(CLI::Range(0, INT32_MAX).description(""));
  app.add_option("--temperature", options.sampling.temperature,
                 "0 always takes the likeliest token; by default as the model says")
      ->check(not_negative());
  app.add_option("--top-k", options.sampling.top_k, "Draw from this many of the likeliest tokens; 0 for all")
      ->check(not_negative());
  app.add_option("--top-p", options.sampling.top_p, "Draw from the fewest tokens that have this much probability")
      ->check(not_negative());
  app.add_option("--min-p", options.sampling.min_p,
                 "Draw from the tokens with this share of the likeliest one's chance")
      ->check(not_negative());
  app.add_option("--repetition-penalty", options.repetition_penalty, "Above 1, tokens that came before are less likely")
      ->check(not_negative());
  app.add_option("--no-repeat-ngram-size", options.no_repeat_ngram_size, "No run of this many tokens comes twice")
      ->check(not_negative());
  app.add_option("--beams", options.beams, "Search with this many beams; by default as the model says, or 1")
      ->check(count_up_to(1024));
  app.add_option("--length-penalty", options.length_penalty, "Above 0, beams prefer longer texts");
  app.add_option("--presence-penalty", options.presence_penalty,
                 "Lower the logit of each token that was written by this");
  app.add_option("--frequency-penalty", options.frequency_penalty, "The same, for each time that it was");
  app.add_option("--stop", options.stop_strings, "Stop before this text; may be repeated")->allow_extra_args(false);
  app.add_option("--seed", options.sampling.seed, "Draw the same tokens in each run")->check(not_negative());
  compute.add_to(app);
}

pretrained::AnyModel WriterFlags::open() const {
  if (options.sampling.top_p == 0 || options.sampling.top_p > 1)
    throw UsageError("--top-p must be above 0 and at most 1");
  if (options.sampling.min_p > 1) throw UsageError("--min-p must be at most 1");
  if (options.repetition_penalty == 0) throw UsageError("--repetition-penalty must be above 0");
  const BackendChoice backend = compute.start();
  return adapter.applied_to(
      pretrained::AnyModel::load(backend, pretrained::StoredModel(weights, model), {.quantize = compute.quantize()}));
}

void WriterFlags::say_result(const text::Generation& result) const {
  const Json fields = Json::object({{"prompt_ids", to_json(result.prompt_ids)},
                                    {"ids", to_json(result.ids)},
                                    {"text", result.text},
                                    {"prompt_ms", result.prompt_ms},
                                    {"token_ms", result.token_ms},
                                    {"reused_tokens", result.reused_tokens}});
  say(compute.json ? fields.dump() : "");
  if (result.is_context_full)
    warn(detail::text("stopped after {} tokens, since the model's context is full", result.ids.size()));
}

}  // namespace kiln::cli
