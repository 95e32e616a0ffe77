#include <CLI/CLI.hpp>
#include <csignal>
#include <cstring>
#include <sstream>

#include "cli/commands.hpp"
#include "kiln/base/table.hpp"

namespace kiln::cli {
namespace {

template <NamedEnum E>
CLI::IsMember one_of() {
  const auto all = names_of(E{});
  return CLI::IsMember(std::vector<std::string>(all.begin(), all.end()));
}

CLI::IsMember one_of(std::vector<std::string> choices) { return CLI::IsMember(std::move(choices)); }

CLI::Validator count_up_to(int most = INT32_MAX) { return CLI::Range(1, most).description(""); }

/// CLI11's own ranges let NaN through, and spell their upper bound out in 300 digits.
CLI::Validator not_negative() {
  const auto check = [](const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    return value >= 0 && std::isfinite(value) ? "" : text + " is not a finite number of at least 0";
  };
  return {check, ""};
}

void add_flags(CLI::App& app, ComputeFlags& flags) {
  std::vector<std::string> backends;
  for (const EngineChoice& engine : engines()) backends.emplace_back(engine.name);
  const auto is_device = [](const std::string& text) -> std::string {
    try {
      return Device::parse(text) == Device::meta() ? "the meta device computes nothing" : "";
    } catch (const Error& error) {
      return error.what();
    }
  };
  app.add_option("--backend", flags.backend, "By default cpu, or libtorch for a GPU")->check(one_of(backends));
  app.add_option("--device", flags.device, "cpu, cuda or cuda:N")->check(CLI::Validator(is_device, ""));
  app.add_option("--threads", flags.threads, "By default OMP_NUM_THREADS, or all cores")->check(count_up_to(1024));
  app.add_option("--precision", flags.precision, "Of products and convs; by default f32. int8 is for inference")
      ->check(one_of<Precision>());
  app.add_flag("--cudnn-benchmark", flags.gpu.cudnn_benchmark, "On a GPU, find the fastest algorithm for each conv");
  app.add_flag("--deterministic", flags.gpu.deterministic, "On a GPU, give the same bits in each run, as a CPU does");
  app.add_option("--tf32", flags.gpu.tf32, "On a GPU, round f32 operands to TF32; by default only those of convs")
      ->check(one_of({"on", "off"}));
  app.add_flag("--json", flags.json, "End with the result as JSON");
}

void add_header(CLI::App& app, std::optional<bool>& header) {
  app.add_option_function<std::string>(
         "--header", [&header](const std::string& word) { header = word == "yes"; },
         "Whether a table's first row is a header, if the file does not show it")
      ->check(one_of({"yes", "no"}));
}

void add_flags(CLI::App& app, InputFlags& flags) {
  app.add_option("--preprocess", flags.preprocess, "imagenet: resize, crop to 224 and normalise")
      ->check(one_of({"imagenet", "none"}));
  app.add_option("--size", flags.size, "Resize and crop pictures to a square of this side")
      ->check(count_up_to(1 << 14));
  app.add_option("--shape", flags.shape, "The shape of a sample that is stored flat, such as 3,32,32")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(count_up_to());
  app.add_option("--channel-axis", flags.channel_axis, "Where arrays have their channels")
      ->check(one_of<data::ChannelAxis>());
  add_header(app, flags.header);
  app.add_option("--decimal-mark", flags.decimal_mark, "For a table in which only numbers such as 2,805 have one")
      ->check(one_of<data::DecimalMark>());
  app.add_option("--date-order", flags.date_order, "For a table in which no day is above 12")
      ->check(one_of<data::DateOrder>());
}

CLI::Option* add_weights(CLI::App& app, auto& weights) {
  return app.add_option("--weights", weights,
                        "A safetensors, torch.save or ONNX file, a model's folder, or hf:OWNER/NAME");
}

void add_text_column(CLI::App& app, auto& column) {
  app.add_option("--text-column", column, "The column or field that has the texts; by default text");
}

void add_flags(CLI::App& app, GptFlags& flags) {
  app.add_option("--layers", flags.layers, "Of --model gpt; by default 4")->check(count_up_to(1024));
  app.add_option("--width", flags.width, "Of --model gpt; by default 128")->check(count_up_to(1 << 16));
  app.add_option("--heads", flags.heads, "Of --model gpt; by default 4")->check(count_up_to(1024));
}

void add_flags(CLI::App& app, TextFlags& flags) {
  app.add_option("--context", flags.context,
                 "The tokens in a sample of text; by default 128, or all that a classifier takes")
      ->check(count_up_to(1 << 24));
  add_text_column(app, flags.text_column);
}

void add_flags(CLI::App& app, WeightsFlags& flags) {
  add_weights(app, flags.weights)->required();
  app.add_option("--model", flags.model, "Needed for a lone weights file that kiln train did not write")
      ->check(one_of<ModelKind>());
  app.add_option("--classes", flags.classes, "A text file with the name of one class on each line");
  add_flags(app, flags.input);
}

void add_flags(CLI::App& app, TrainFlags& flags) {
  app.add_option("--model", flags.model, "By default that of --init, or mlp for a table, gpt for a text, else cnn")
      ->check(one_of<ModelKind>());
  app.add_option("--data", flags.data, "A path, fashion-mnist or mnist; by default an embedded sample");
  app.add_option("--label-column", flags.label_column, "The column to predict, by its heading or its number from 1");
  app.add_option("--ignore-column", flags.ignored_columns, "A column that is no feature; may be repeated");
  app.add_option("--keep-column", flags.kept_columns, "A feature that looks like ids; may be repeated");
  app.add_option("--task", flags.task, "By default classification")->check(one_of<data::Task>());
  app.add_option("--epochs", flags.epochs, "By default 5; more for a small table, and fewer for text")
      ->check(count_up_to());
  app.add_option("--steps", flags.steps, "Optimizer steps across epochs; overrides --epochs")->check(count_up_to());
  app.add_option("--batch-size", flags.batch_size,
                 "Summed over all processes; by default 64, or less for tables and text")
      ->check(count_up_to());
  app.add_option("--optimizer", flags.optimizer)->check(one_of<OptimizerKind>());
  app.add_option("--lr", flags.lr, "The learning rate; by default 0.001, or what suits a table or text")
      ->check(not_negative());
  app.add_option("--warmup", flags.warmup, "Raise the learning rate from 0 over this many steps")
      ->check(CLI::Range(0, INT32_MAX).description(""));
  app.add_option("--clip", flags.clip, "Clip the gradients' joint norm to this")->check(not_negative());
  app.add_option("--accumulate", flags.accumulate, "Split each batch into this many passes, to save memory")
      ->check(count_up_to(4096));
  app.add_flag("--local-batch-norm", flags.local_batch_norm,
               "In several processes, normalize each one's share of a batch by itself, which is faster");
  app.add_option("--weight-average", flags.weight_average,
                 "Test and save a moving average with this decay, such as 0.999")
      ->check(not_negative());
  app.add_option("--momentum", flags.momentum, "For sgd")->check(not_negative());
  app.add_option("--weight-decay", flags.weight_decay)->check(not_negative());
  app.add_option("--schedule", flags.schedule)->check(one_of({"cosine", "constant"}));
  app.add_option("--seed", flags.seed)->check(not_negative());
  app.add_flag("--no-shuffle", flags.no_shuffle, "Keep the data's order");
  app.add_option("--augment", flags.augment, "Change training samples at random")
      ->delimiter(',')
      ->check(one_of({"flip", "crop"}));
  CLI::Option* init =
      app.add_option("--init", flags.init, "Start from a weights file, a model's folder or hf:OWNER/NAME");
  app.add_flag("--new-head", flags.new_head, "Start the last layer afresh")->needs(init);
  app.add_option("--lora", flags.lora, "Train only updates of this rank to a transformer's blocks, and a new head")
      ->check(count_up_to(4096))
      ->needs(init);
  app.add_option("--freeze", flags.freeze, "Leave matching parameters and statistics alone, such as 'layer*'")
      ->delimiter(',')
      ->needs(init);
  CLI::Option* out =
      app.add_option("--out", flags.out, "The run's folder; by default a new one under runs/")->take_last();
  app.add_flag("--resume", flags.resume, "Continue from the last checkpoint in --out, or start if there is none")
      ->needs(out);
  app.add_option("--checkpoint-every", flags.checkpoint_every, "In steps; there is always one after each epoch")
      ->check(count_up_to());
  app.add_option("--monitor", flags.monitor, "The score that decides the best epoch; by default accuracy or rmse")
      ->check(one_of({"loss", "accuracy", "f1", "auc", "rmse", "mae", "r2"}));
  app.add_flag("--restore-best", flags.restore_best, "End with the weights of the best epoch");
  app.add_option("--patience", flags.patience, "Stop after this many epochs without a better score")
      ->check(count_up_to());
  app.add_option("--workers", flags.workers, "Threads that prepare batches")->check(CLI::Range(0, 256));
  add_flags(app, flags.gpt);
  add_flags(app, flags.text);
  add_flags(app, flags.input);
  add_flags(app, flags.compute);
}

void add_flags(CLI::App& app, EvalFlags& flags) {
  add_flags(app, flags.trained);
  app.add_option("--data", flags.data, "Its test split is scored; by default the embedded sample");
  app.add_option("--split", flags.split,
                 "For data with no test split. auto: the held-out tenth of the training data, or all of any other")
      ->check(one_of({"auto", "held-out", "all"}));
  app.add_option("--seed", flags.seed, "That of the run, for --split held-out, if the weights do not record it")
      ->check(not_negative());
  app.add_option("--batch-size", flags.batch_size, "By default 64, or 16 for a language model")->check(count_up_to());
  app.add_option("--label-column", flags.label_column, "The classes of a table of texts; by default as in training");
  add_flags(app, flags.text);
  add_flags(app, flags.compute);
}

void add_flags(CLI::App& app, PredictFlags& flags) {
  app.add_option("input", flags.inputs, "Pictures or folders of them, a CSV file, a file of texts or one .npy batch")
      ->required();
  add_flags(app, flags.trained);
  app.add_option("--out", flags.out, "Write the logits, or a regression's values, to this .npy file");
  app.add_option("--top", flags.top, "How many classes to print")->check(count_up_to());
  add_text_column(app, flags.text_column);
  app.add_option("--batch-size", flags.batch_size)->check(count_up_to());
  add_flags(app, flags.compute);
}

void add_flags(CLI::App& app, GenerateFlags& flags) {
  add_weights(app, flags.weights)->required();
  app.add_option("--model", flags.model, "Needed for a lone weights file that kiln train did not write")
      ->check(one_of({"gpt", "lstm"}));
  CLI::Option* prompt =
      app.add_option("--prompt", flags.prompt, "The text to continue, or with --chat the user's message");
  CLI::Option* chat = app.add_flag("--chat", flags.chat, "Answer the prompt, as the model's chat template lays it out");
  CLI::Option* system = app.add_option("--system", flags.system, "The chat's system message")->needs(chat);
  app.add_option("--messages", flags.messages, "A JSON file with a whole chat: an array of {role, content}")
      ->excludes(prompt, system);
  app.add_option("--max-tokens", flags.max_tokens, "The most new tokens; by default as the model says, or 200")
      ->check(CLI::Range(0, INT32_MAX).description(""));
  app.add_option("--temperature", flags.sampling.temperature,
                 "0 always takes the likeliest token; by default as the model says")
      ->check(not_negative());
  app.add_option("--top-k", flags.sampling.top_k, "Draw from this many of the likeliest tokens; 0 for all")
      ->check(not_negative());
  app.add_option("--top-p", flags.sampling.top_p, "Draw from the fewest tokens that have this much probability")
      ->check(not_negative());
  app.add_option("--min-p", flags.sampling.min_p, "Draw from the tokens with this share of the likeliest one's chance")
      ->check(not_negative());
  app.add_option("--repetition-penalty", flags.repetition_penalty, "Above 1, tokens that came before are less likely")
      ->check(not_negative());
  app.add_option("--no-repeat-ngram-size", flags.no_repeat_ngram_size, "No run of this many tokens comes twice")
      ->check(not_negative());
  app.add_option("--seed", flags.sampling.seed, "By default 0")->check(not_negative());
  add_flags(app, flags.compute);
}

void add_texts(CLI::App& app, auto& flags) {
  app.add_option("texts", flags.texts, "A .txt file with a text on each line, a .jsonl file or a CSV file")->required();
  add_weights(app, flags.weights)->required();
  add_text_column(app, flags.text_column);
  add_header(app, flags.header);
}

void add_flags(CLI::App& app, EmbedFlags& flags) {
  add_texts(app, flags);
  app.add_option("--out", flags.out, "The .npy file to write, with a row for each text")->required();
  app.add_option("--batch-size", flags.batch_size)->check(count_up_to());
  add_flags(app, flags.compute);
}

void add_flags(CLI::App& app, TokenizeFlags& flags) {
  add_texts(app, flags);
  add_flags(app, flags.compute);
}

void add_flags(CLI::App& app, BenchFlags& flags) {
  app.add_option("--model", flags.model, "By default that of --weights, else cnn")->check(one_of<ModelKind>());
  CLI::Option* weights = add_weights(app, flags.weights);
  app.add_option("--inputs", flags.inputs, "A safetensors file with the inputs of an ONNX model, for --mode infer")
      ->needs(weights)
      ->allow_extra_args(false);
  add_flags(app, flags.gpt);
  app.add_option("--shape", flags.shape, "N,C,H,W or N,C,D,H,W, or N,T for text")->delimiter(',')->check(count_up_to());
  app.add_option("--mode", flags.mode)->check(one_of({"train", "infer"}));
  app.add_option("--seconds", flags.seconds)->check(not_negative());
  add_flags(app, flags.compute);
}

void add_flags(CLI::App& app, RunFlags& flags) {
  app.add_option("graph", flags.graph, "A graph file or an ONNX model")->required();
  app.add_option("--inputs", flags.inputs, "A safetensors file with inputs; may be repeated")->allow_extra_args(false);
  app.add_option("--out", flags.out, "The safetensors file to write")->required();
  app.add_flag("--backward", flags.backward,
               "Seed each output Y with the input Y.grad, and write X.grad for each float input");
  add_flags(app, flags.compute);
}

void add_flags(CLI::App& app, ExportFlags& flags) {
  add_flags(app, flags.trained);
  app.add_option("--out", flags.out, "The .onnx file or the graph file to write")->required();
}

void add_flags(CLI::App& app, QuantizeFlags& flags) {
  app.add_option("--weights", flags.weights, "A transformer's folder, or hf:OWNER/NAME")->required();
  app.add_option("--out", flags.out, "The folder to write")->required();
}

void add_flags(CLI::App& app, InspectFlags& flags) {
  app.add_option("file", flags.file, "A graph, an ONNX model, a weights file, a model's folder or hf:OWNER/NAME")
      ->required();
  app.add_option("--inputs", flags.inputs, "Tensors that give the graph's inputs their shapes")
      ->allow_extra_args(false);
  app.add_option("--dot", flags.dot, "Write the graph for Graphviz to this file");
}

template <class Flags>
void add_command(CLI::App& app, const std::string& name, const std::string& purpose, int& exit_code) {
  const auto flags = std::make_shared<Flags>();
  CLI::App* command = app.add_subcommand(name, purpose);
  add_flags(*command, *flags);
  command->callback([flags, &exit_code] { exit_code = run_command(*flags); });
}

int refuse(std::string_view message, int exit_code) {
  std::string shown;
  for (const std::string& line : CLI::detail::split(std::string(message), '\n'))
    shown += (shown.empty() ? "kiln: " : "      ") + detail::printable(line) + '\n';
  std::fputs(shown.c_str(), stderr);
  return exit_code;
}

/// `word` as a shell needs it.
std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || std::strchr("_-./:=,", c) != nullptr; };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

/// The command as it was typed, with a target added.
std::string command_with_target(std::span<char*> words, const data::UnknownTarget& error) {
  std::string command;
  for (const char* word : words) command += shell_word(word) + ' ';
  return command + "--label-column " + shell_word(error.example) + (error.is_amount ? " --task regression" : "");
}

int run_program(int argc, char** argv) {
  int exit_code = 0;
  CLI::App app("Trains and runs neural networks.", "kiln");
  app.option_defaults()->always_capture_default();
  app.set_version_flag("--version", KILN_VERSION);
  app.require_subcommand(0, 1);
  add_command<TrainFlags>(app, "train", "Train a classifier, a regression or a language model", exit_code);
  add_command<EvalFlags>(app, "eval", "Score trained weights on labelled data", exit_code);
  add_command<PredictFlags>(app, "predict", "Apply trained weights to pictures, rows, texts or arrays", exit_code);
  add_command<GenerateFlags>(app, "generate", "Continue a text, or answer it, with a language model", exit_code);
  add_command<EmbedFlags>(app, "embed", "Turn texts into vectors", exit_code);
  add_command<TokenizeFlags>(app, "tokenize", "Turn texts into token ids", exit_code);
  add_command<BenchFlags>(app, "bench", "Time one step of training or inference", exit_code);
  add_command<RunFlags>(app, "run", "Run a graph file or an ONNX model", exit_code);
  add_command<ExportFlags>(app, "export", "Write a trained model as ONNX, or its graph", exit_code);
  add_command<QuantizeFlags>(app, "quantize", "Write a model with its weights as int8", exit_code);
  add_command<InspectFlags>(app, "inspect", "Show a model or its weights as a table", exit_code);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& done) {
    std::ostringstream help;
    app.exit(done, help);
    print(help.str());
    return 0;
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  if (app.get_subcommands().empty())
    throw UsageError(
        "expected train, eval, predict, generate, embed, tokenize, bench, run, export, quantize or inspect");
  // The trainer prints its progress by itself, and goes on if that fails.
  detail::require(std::ferror(stdout) == 0, "some of the output could not be written to standard output");
  return exit_code;
}

}  // namespace
}  // namespace kiln::cli

int main(int argc, char** argv) {
  using namespace kiln::cli;
  std::signal(SIGXFSZ,
              SIG_IGN);  // a file size limit then fails a write, like a full disk, instead of ending the process
  try {
    return run_program(argc, argv);
  } catch (const UsageError& error) {
    return refuse(std::string(error.what()) + "\n--help lists the flags.", 2);
  } catch (const kiln::data::UnknownTarget& error) {
    return refuse(with_flag_names(error.what()) + "\nFor example:\n" + command_with_target({argv, argv + argc}, error),
                  1);
  } catch (const std::bad_alloc&) {
    return refuse("there is not enough memory; try a smaller batch or less data", 1);
  } catch (const std::exception& error) {
    return refuse(with_flag_names(error.what()), 1);
  }
}
