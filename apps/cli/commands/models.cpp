#include <fmt/ranges.h>

#include <set>

#include "cli/commands/commands.hpp"

namespace kiln::cli {
namespace {

/// What a model of `row` does with that `head`.
std::string job_of(const models::Architecture& row, models::Head head) {
  switch (head) {
    case models::Head::none: return "embed";
    case models::Head::classifier: return row.is_dense ? "segment" : "classify";
    case models::Head::token_classifier: return "entities";
    case models::Head::question_answering: return "answer";
    case models::Head::language_model: break;
  }
  if (row.input == models::Input::audio) return "transcribe";
  return row.is_encoder() ? "fill masks" : "generate";
}

std::vector<std::string> jobs_of(const pretrained::Registered& row) {
  std::set<models::Head> heads;
  if (row.transformers) {
    for (const models::TransformersClass& each : row.transformers->classes) heads.insert(each.head);
  } else {
    heads = {row.input == models::Input::text ? models::Head::language_model : models::Head::classifier};
  }
  if (row.embeds) heads.insert(models::Head::none);
  std::vector<std::string> jobs;
  jobs.reserve(heads.size());
  for (const models::Head head : heads) jobs.push_back(job_of(row, head));
  return jobs;
}

struct Models {
  /// Only `json` matters. The others are taken since every command takes them.
  ComputeFlags compute;

  void add_to(CLI::App& app) { compute.add_to(app); }

  void run() const {
    const auto say_row = [](const auto&... cells) { say(fmt::format("{:<14}{:<13}{:<10}{}", cells...)); };
    if (!compute.json) say_row("--model", "config.json", "reads", "jobs");
    for (const pretrained::Registered& row : pretrained::architectures()) {
      if (std::ranges::count(pretrained::ExportedModel::formats, row.name) > 0) continue;
      const std::vector<std::string> jobs = jobs_of(row);
      if (compute.json)
        say(Json::object({{"model", row.name},
                          {"model_type", row.model_type},
                          {"input", to_json(row.input)},
                          {"jobs", to_json(jobs)}})
                .dump());
      else
        say_row(row.name, row.model_type, to_string(row.input), fmt::format("{}", fmt::join(jobs, ", ")));
    }
  }
};

}  // namespace

void define_models(CLI::App& app) { define<Models>(app); }

}  // namespace kiln::cli
