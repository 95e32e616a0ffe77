#include "checkpoint.hpp"

#include "kiln/base/option.hpp"

namespace kiln::detail {
namespace {

constexpr std::string_view weights_prefix = "model/";
constexpr std::string_view optimizer_prefix = "optimizer/";
constexpr std::string_view average_prefix = "average/";
constexpr const char* scaler_name = "kiln.loss_scaler";

StateDict part_of(const StateDict& all, std::string_view prefix) {
  StateDict part;
  for (const auto& [name, data] : all) {
    if (name.starts_with(prefix)) part[name.substr(prefix.size())] = data;
  }
  return part;
}

/// A setting that the checkpoint does not have passes, so that those of earlier releases stay valid.
void require_same_settings(const Json& saved, const Json* now, const std::string& name = "") {
  const bool has_same_type = now != nullptr && now->type() == saved.type();
  if (has_same_type && saved.type() == Json::Type::object) {
    for (const std::string& key : saved.keys())
      require_same_settings(saved.at(key), now->find(key), name.empty() ? option(key) : text("{}: {}", name, key));
    return;
  }
  const bool are_lists_of_objects = has_same_type && saved.type() == Json::Type::array && !saved.items().empty() &&
                                    saved.items()[0].type() == Json::Type::object;
  if (are_lists_of_objects && saved.items().size() == now->items().size()) {
    for (std::size_t i = 0; i < saved.items().size(); ++i)
      require_same_settings(saved.items()[i], &now->items()[i], text("{} {}", name, i + 1));
    return;
  }
  const std::string shown = now != nullptr ? now->dump() : "not set";
  require(saved.dump() == shown, "cannot resume with other settings: {} was {:.200}, but is now {:.200}", name,
          saved.dump(), shown);
}

/// Also lets the number of steps grow, and the learning rate change if that is allowed.
void require_resumable(const RunSettings& saved, const RunSettings& now, bool allows_lr_change) {
  require_same_settings(saved.given, &now.given);
  Json fixed = Json::object();
  for (const std::string& key : saved.trainer.keys()) {
    const Json& before = saved.trainer.at(key);
    const bool runs_longer = key == "steps" && before.integer() < now.trainer.at(key).integer();
    if (!runs_longer && key != "lr") fixed.add(key, before);
  }
  require_same_settings(fixed, &now.trainer);
  const Json* rates = saved.trainer.find("lr");
  if (rates == nullptr || allows_lr_change || rates->dump() == now.trainer.at("lr").dump()) return;
  fail("cannot resume with other settings: the learning rate was {}, but is now {}; set {} if that is meant",
       rates->dump(), now.trainer.at("lr").dump(), option("allow_lr_change"));
}

RunSettings read_settings(const std::string& path) {
  io::Metadata metadata = io::checkpoint_format.open(path).metadata;
  return in_context(path, [&]() -> RunSettings {
    require(metadata.contains("kiln.state"), "it is not a checkpoint");
    const Json given = Json::parse(metadata["kiln.settings"]);
    if (!metadata.contains("kiln.trainer")) return migrated_settings(given);
    return {given, Json::parse(metadata["kiln.trainer"])};
  });
}

/// Other processes may not see the folder, so rank 0 sends them all that it read.
void share_checkpoint(train::Communicator& job, Learner& learner, RunState& state) {
  state = from_json<RunState>(Json::parse(broadcast_text(job, to_json(state).dump())));
  share_weights(job, learner);

  learner.load_optimizer_state(from_rank_0(job, learner.optimizer_state()));
  learner.load_average(from_rank_0(job, learner.average()));
}

}  // namespace

StateDict with_loss_scaler(StateDict state, const std::optional<optim::LossScaler>& scaler) {
  if (scaler)
    state[scaler_name] = TensorData::from<double>({scaler->scale, static_cast<double>(scaler->finite_steps)}, {2});
  return state;
}

StateDict without_loss_scaler(StateDict state, std::optional<optim::LossScaler>& scaler) {
  const auto saved = state.extract(scaler_name);
  if (saved.empty() || !scaler) return state;
  const std::vector<double> numbers = saved.mapped().to_vector<double>();
  require(numbers.size() == 2 && numbers[0] > 0 && numbers[1] >= 0 && numbers[1] < 0x1p53, "its loss scale is damaged");
  scaler->scale = numbers[0];
  scaler->finite_steps = static_cast<std::int64_t>(numbers[1]);
  return state;
}

StateDict from_rank_0(train::Communicator& job, StateDict state) {
  if (job.size() == 1) return state;
  Json layout = Json::array();
  for (const auto& [name, data] : state)
    layout.push_back(Json::array({name, to_json(data.shape()), to_json(data.dtype())}));
  layout = Json::parse(broadcast_text(job, layout.dump()));
  if (job.rank() != 0) state.clear();
  for (const Json& entry : layout.items()) {
    state.emplace(entry.items()[0].string(),
                  TensorData::allocate(from_json<Shape>(entry.items()[1]), from_json<DType>(entry.items()[2])));
  }
  broadcast_state(job, state);
  return state;
}

void share_weights(train::Communicator& job, Learner& learner) {
  StateDict weights = learner.weights();
  broadcast_state(job, weights);
  learner.load_weights(weights);
}

void save_checkpoint(const train::RunFolder& folder, const StateDict& weights, const Learner& learner,
                     const RunState& state, const RunSettings& settings) {
  io::TensorFile file{{},
                      {{"kiln.state", to_json(state).dump()},
                       {"kiln.settings", settings.given.dump()},
                       {"kiln.trainer", settings.trainer.dump()}}};
  for (const auto& [name, data] : weights) file.tensors[std::string(weights_prefix) + name] = data;
  for (const auto& [name, data] : learner.average()) file.tensors[std::string(average_prefix) + name] = data;
  for (const auto& [name, data] : learner.optimizer_state()) file.tensors[std::string(optimizer_prefix) + name] = data;
  io::checkpoint_format.write(folder.checkpoint_file(), std::move(file));
}

std::uint64_t seed_of_run(const AnyLoader& loader, const train::RunFolder* folder, train::Communicator& job) {
  if (loader.options().seed) return loader.seed();
  std::array chosen{loader.seed()};
  if (job.rank() == 0 && folder != nullptr && folder->has_checkpoint()) {
    const RunSettings settings = read_settings(folder->checkpoint_file());
    if (const Json* saved = settings.trainer.find("seed")) chosen[0] = from_json<std::uint64_t>(*saved);
  }
  job.broadcast(std::as_writable_bytes(std::span(chosen)));
  return chosen[0];
}

std::string broadcast_text(train::Communicator& job, std::string text) {
  std::array size{text.size()};
  job.broadcast(std::as_writable_bytes(std::span(size)));
  text.resize(size[0]);
  job.broadcast(std::as_writable_bytes(std::span(text)));
  return text;
}

Json checkpoint_settings(const std::string& path) { return read_settings(path).given; }

RunState restore_checkpoint(const train::RunFolder* folder, Learner& learner, const RunSettings& settings,
                            bool allows_lr_change, train::Communicator& job) {
  RunState state{.random_state = random_state()};
  if (folder != nullptr && folder->has_checkpoint()) {
    const RunSettings saved = read_settings(folder->checkpoint_file());
    io::TensorFile file = io::checkpoint_format.read(folder->checkpoint_file());
    in_context(folder->checkpoint_file(), [&] {
      require_resumable(saved, settings, allows_lr_change);
      state = from_json<RunState>(Json::parse(file.metadata["kiln.state"]));
      state.planned_steps = saved.trainer.at("steps").integer();
      require(state.step >= 0, "its step is {}", state.step);
      learner.load_weights(part_of(file.tensors, weights_prefix));
      learner.load_optimizer_state(part_of(file.tensors, optimizer_prefix));
      learner.load_average(part_of(file.tensors, average_prefix));
    });
  }
  if (job.size() > 1) share_checkpoint(job, learner, state);
  set_random_state(state.random_state);
  return state;
}

}  // namespace kiln::detail
