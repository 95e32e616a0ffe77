#pragma once

/// Kiln for C, and for any language that can call it. Models run on the `Cpu` backend. Every function but
/// `kiln_last_error` returns `KILN_OK` or `KILN_ERROR`, and after an error has changed neither the model nor an array.
/// Paths are UTF-8.

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using, performance-enum-size): this is C.

/// What a function returns.
enum kiln_status { KILN_OK, KILN_ERROR };
/// The type of an array's elements. A zeroed `kiln_array` has `KILN_NONE`, and stands for one that is left out.
enum kiln_dtype { KILN_NONE, KILN_F32, KILN_F64, KILN_F16, KILN_BF16, KILN_I64, KILN_I32, KILN_U8, KILN_BOOL };
/// PyTorch's optimizers. SGD has no momentum, and the others have PyTorch's betas and eps.
enum kiln_optimizer { KILN_SGD, KILN_ADAM, KILN_ADAMW };
/// PyTorch's losses, as means. The last two take logits, and cross-entropy takes a class for each sample.
enum kiln_loss { KILN_MSE, KILN_L1, KILN_CROSS_ENTROPY, KILN_BCE_WITH_LOGITS };
/// The most axes that an array can have.
enum kiln_limits { KILN_MAX_RANK = 8 };

/// Memory of yours. Kiln never writes to an input, and keeps no address after a call.
typedef struct kiln_array {
  void* data;                    ///< The element at index 0 of every axis.
  int32_t dtype;                 ///< A `kiln_dtype`.
  int32_t rank;                  ///< The number of axes.
  int64_t shape[KILN_MAX_RANK];  ///< Their sizes, in PyTorch's order.
  /// For each axis, the elements from one index to the next. All zeros stand for C's row-major order, so they cannot
  /// broadcast a single value over every axis.
  int64_t strides[KILN_MAX_RANK];
} kiln_array;

/// An input or an output of a model.
typedef struct kiln_port {
  const char* name;              ///< It lives as long as the model.
  int32_t dtype;                 ///< A `kiln_dtype`.
  int32_t rank;                  ///< -1 if the file does not say.
  int64_t shape[KILN_MAX_RANK];  ///< With -1 for a size that is open.
} kiln_port;

/// A model, with its optimizer.
typedef struct kiln_model kiln_model;
/// A model's plan for a real-time loop.
typedef struct kiln_plan kiln_plan;

// NOLINTEND(modernize-use-using, performance-enum-size)

/// The cause of this thread's last error. It lives until the next one.
const char* kiln_last_error(void);
/// Sets the number of threads that an op may use, for the whole process.
int kiln_set_threads(int count);
/// Seeds dropout, for the whole process.
int kiln_seed(uint64_t seed);

/// Opens a file from `torch.export`, an ONNX file, a run's folder, or anything else that `AnyModel` opens.
int kiln_open(const char* path, kiln_model** model);
/// The same for the bytes of one file, which are not needed afterwards.
int kiln_open_memory(const void* bytes, size_t size, kiln_model** model);
/// Frees a model. As with `free`, it may be null.
int kiln_close(kiln_model* model);

///@{
/// The number of inputs or outputs.
int kiln_input_count(const kiln_model* model, int* count);
int kiln_output_count(const kiln_model* model, int* count);
///@}
///@{
/// One of them, counted from 0. Lists of arrays are in this order, and may end early. The last outputs are the new
/// values of any inputs that the program writes to.
int kiln_input(const kiln_model* model, int index, kiln_port* port);
int kiln_output(const kiln_model* model, int index, kiln_port* port);
///@}

/// Runs the model in evaluation mode, and fills `outputs`, which have the dtypes and shapes of its results. An output
/// may be the memory of an input. Several threads may call this function and the next two on one model at once.
/// They take turns if it changes its buffers, which this function and `kiln_input_gradients` then do.
int kiln_run(const kiln_model* model, const kiln_array* inputs, int input_count, const kiln_array* outputs,
             int output_count);
/// Runs it likewise, but only says which dtypes and shapes its results have for these inputs.
int kiln_output_shapes(const kiln_model* model, const kiln_array* inputs, int input_count, kiln_port* outputs,
                       int output_count);
/// `kiln_run`, and then the gradient of the sum of each output times its `output_gradients`, with respect to the
/// inputs. `input_gradients` is as long as `inputs`, and `output_gradients` as `outputs`.
int kiln_input_gradients(const kiln_model* model, const kiln_array* inputs, const kiln_array* input_gradients,
                         int input_count, const kiln_array* outputs, const kiln_array* output_gradients,
                         int output_count);

/// Gives the model a new `kiln_optimizer`.
int kiln_set_optimizer(kiln_model* model, int optimizer, double learning_rate, double weight_decay);
/// Changes the optimizer's learning rate, and keeps its state.
int kiln_set_learning_rate(kiln_model* model, double learning_rate);
/// Takes one step on a `kiln_loss` of the first output, in training mode, and gives the loss from before it. A loss or
/// a gradient that is NaN or infinite is an error.
int kiln_train(kiln_model* model, const kiln_array* inputs, int input_count, int loss, const kiln_array* target,
               double* value);
/// For a loss of your own: `kiln_run` in training mode. It keeps what `kiln_step` needs, until the next such call.
/// Buffers, such as a batch norm's statistics, change only with that step.
int kiln_forward(kiln_model* model, const kiln_array* inputs, int input_count, const kiln_array* outputs,
                 int output_count);
/// Takes one step, given your loss's gradients with respect to the outputs of the last `kiln_forward`.
int kiln_step(kiln_model* model, const kiln_array* output_gradients, int output_count);

/// Writes the weights to a .safetensors file, or a model from a .pt2 or .onnx file to one of the same kind. The file
/// is replaced atomically.
int kiln_save(const kiln_model* model, const char* path);
/// Reads weights from a .safetensors file that has the model's names and shapes.
int kiln_load_weights(kiln_model* model, const char* path);
///@{
/// Writes or reads the optimizer's state, to go on with training later. Call `kiln_set_optimizer` before reading.
int kiln_save_optimizer(const kiln_model* model, const char* path);
int kiln_load_optimizer(kiln_model* model, const char* path);
///@}

/// Prepares `kiln_run` for arrays like these, which have no gaps, with the weights that the model has now. The plan
/// does not need the model afterwards. A model that changes its buffers is refused; pass its state in and out.
int kiln_plan_create(const kiln_model* model, const kiln_array* inputs, int input_count, const kiln_array* outputs,
                     int output_count, kiln_plan** plan);
/// Runs it on arrays that differ from those only in their addresses. Unless it fails, it does not allocate, lock or
/// call the system. One thread may use a plan at a time.
int kiln_plan_run(kiln_plan* plan, const kiln_array* inputs, int input_count, const kiln_array* outputs,
                  int output_count);
/// Frees a plan, which may be null.
int kiln_plan_destroy(kiln_plan* plan);

#ifdef __cplusplus
}
#endif
