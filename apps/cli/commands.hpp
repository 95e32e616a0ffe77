#pragma once

#include "cli/console.hpp"
#include "cli/engine.hpp"
#include "kiln/data/vision.hpp"
#include "kiln/text/sampler.hpp"

/// The subcommands, each a struct of its flags and a function that returns the exit code.
namespace kiln::cli {

/// Flags that do not go together. The exit code is 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

enum class Precision : std::uint8_t { f32, bf16, f16, int8 };
constexpr auto names_of(Precision) { return names("f32", "bf16", "f16", "int8"); }

struct ComputeFlags {
  /// By default the native backend on a CPU, where it was compiled in.
  std::optional<std::string> backend;
  std::string device = "cpu";
  std::optional<int> threads;
  /// By default f32, but weights that are stored as int8 stay so for inference.
  std::optional<std::string> precision;
  GpuFlags gpu;
  bool json = false;
  /// This process's number among those of its job on this machine.
  int local_rank = 0;

  /// Chooses the backend and sets it up. Throws if it `needs_gradients` and the precision has none.
  Engine start(bool needs_gradients = false) const;
};

/// How files become samples.
struct InputFlags {
  std::optional<std::string> preprocess;
  std::optional<std::int64_t> size;
  std::vector<std::int64_t> shape;
  std::optional<std::string> channel_axis;
  std::optional<bool> header;
  std::optional<std::string> decimal_mark;
  std::optional<std::string> date_order;

  /// `saved` with what these flags change.
  data::OpenOptions options(ModelKind model, data::OpenOptions saved = {}) const;
};

/// The sizes of `--model gpt`.
struct GptFlags {
  std::optional<std::int64_t> layers;
  std::optional<std::int64_t> width;
  std::optional<std::int64_t> heads;

  /// The config of a `model` that has none of its own, if it is one of Kiln's models of bytes.
  std::optional<Json> config_for(ModelKind model, std::int64_t context) const;
  /// Throws if any is given.
  void require_unused() const;
};

/// How a text or a table of texts is read.
struct TextFlags {
  std::optional<std::int64_t> context;
  std::optional<std::string> text_column;
};

inline constexpr std::int64_t usual_context = 128;

struct TrainFlags {
  ComputeFlags compute;
  InputFlags input;
  /// These four have defaults that depend on the data; see `Recipe`.
  std::optional<std::string> model;
  std::optional<std::int64_t> epochs;
  std::optional<std::int64_t> batch_size;
  std::optional<double> lr;
  std::string data;
  std::optional<std::string> label_column;
  std::vector<std::string> ignored_columns;
  std::vector<std::string> kept_columns;
  std::optional<std::string> task;
  std::optional<std::int64_t> steps;
  std::string optimizer = "adam";
  double momentum = 0;
  double weight_decay = 0;
  std::string schedule = "cosine";
  std::uint64_t seed = 0;
  bool no_shuffle = false;
  std::vector<std::string> augment;
  std::optional<std::string> init;
  bool new_head = false;
  std::vector<std::string> freeze;
  std::optional<std::string> out;
  bool resume = false;
  std::optional<std::int64_t> checkpoint_every;
  std::optional<std::int64_t> patience;
  std::optional<std::string> monitor;
  bool restore_best = false;
  bool local_batch_norm = false;
  std::int64_t accumulate = 1;
  std::optional<double> clip;
  std::int64_t warmup = 0;
  std::optional<double> weight_average;
  std::optional<int> workers;
  GptFlags gpt;
  TextFlags text;
  std::optional<std::int64_t> lora;
};

/// Which weights to use, and what they do not say themselves.
struct WeightsFlags {
  std::string weights;
  std::optional<std::string> model;
  std::optional<std::string> classes;
  InputFlags input;
};

struct EvalFlags {
  ComputeFlags compute;
  WeightsFlags trained;
  std::string data;
  std::string split = "auto";
  std::optional<std::uint64_t> seed;
  std::optional<std::int64_t> batch_size;
  TextFlags text;
  std::optional<std::string> label_column;
};

struct PredictFlags {
  ComputeFlags compute;
  WeightsFlags trained;
  std::vector<std::string> inputs;
  std::optional<std::string> out;
  std::int64_t top = 5;
  std::int64_t batch_size = 64;
  std::optional<std::string> text_column;
};

struct GenerateFlags {
  ComputeFlags compute;
  std::string weights;
  std::optional<std::string> model;
  std::string prompt;
  bool chat = false;
  std::optional<std::string> system;
  std::optional<std::string> messages;
  /// Those that are not given follow the model's files.
  std::optional<std::int64_t> max_tokens;
  text::SamplingOptions sampling = {.seed = 0};
  std::optional<double> repetition_penalty;
  std::optional<std::int64_t> no_repeat_ngram_size;
};

struct EmbedFlags {
  ComputeFlags compute;
  std::string weights;
  std::string texts;
  std::string text_column = "text";
  std::optional<bool> header;
  std::string out;
  std::int64_t batch_size = 32;
};

struct TokenizeFlags {
  /// Only `json` matters. The others are taken since every command takes them.
  ComputeFlags compute;
  std::string weights;
  std::string texts;
  std::string text_column = "text";
  std::optional<bool> header;
};

struct BenchFlags {
  ComputeFlags compute;
  std::optional<std::string> model;
  std::optional<std::string> weights;
  std::vector<std::string> inputs;
  GptFlags gpt;
  std::vector<std::int64_t> shape;
  std::string mode = "train";
  double seconds = 2;
};

struct RunFlags {
  ComputeFlags compute;
  std::string graph;
  std::vector<std::string> inputs;
  std::string out;
  bool backward = false;
};

struct ExportFlags {
  WeightsFlags trained;
  std::string out;
};

struct QuantizeFlags {
  std::string weights;
  std::string out;
};

struct InspectFlags {
  std::string file;
  std::vector<std::string> inputs;
  std::optional<std::string> dot;
};

int run_command(const TrainFlags& flags);
int run_command(const EvalFlags& flags);
int run_command(const PredictFlags& flags);
int run_command(const GenerateFlags& flags);
int run_command(const EmbedFlags& flags);
int run_command(const TokenizeFlags& flags);
int run_command(const BenchFlags& flags);
int run_command(const RunFlags& flags);
int run_command(const ExportFlags& flags);
int run_command(const QuantizeFlags& flags);
int run_command(const InspectFlags& flags);

/// Refuses an output path that is one of the inputs, which writing would destroy.
void require_not_an_input(const std::string& output, const std::vector<std::string>& inputs);

/// The tensors of several safetensors files, of which no two may have one name.
StateDict read_all(const std::vector<std::string>& files);
graph::Metas metas_of(const StateDict& tensors);

}  // namespace kiln::cli
