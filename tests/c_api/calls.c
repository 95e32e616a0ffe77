// Takes the folder of the test's programs.

#include <kiln.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(holds) check(holds, __LINE__)
#define WORKS(call) CHECK((call) == KILN_OK)
#define REFUSES(call, words) CHECK((call) == KILN_ERROR && strstr(kiln_last_error(), words) != NULL)

static const char* folder;

static void check(int holds, int line) {
  if (holds) return;
  printf("line %d fails; the last error is: %s\n", line, kiln_last_error());
  exit(1);
}

static const char* file(const char* name) {
  static char path[4096];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  return path;
}

static kiln_array matrix(void* data, int dtype, int64_t rows, int64_t columns) {
  const kiln_array array = {data, dtype, 2, {rows, columns}, {0}};
  return array;
}

static void gradients_are_the_slopes_of_the_output(void) {
  kiln_model* model;
  WORKS(kiln_open(file("potential.pt2"), &model));
  kiln_port port;
  WORKS(kiln_input(model, 0, &port));
  CHECK(strcmp(port.name, "positions") == 0 && port.dtype == KILN_F64 && port.shape[0] == -1 && port.shape[1] == 3);

  double positions[2][3] = {{0.1, 0.5, -0.3}, {0.9, -0.2, 0.4}}, columns[3][2], energy, moved, one = 1;
  const kiln_array x = matrix(positions, KILN_F64, 2, 3);
  const kiln_array transposed = {columns, KILN_F64, 2, {2, 3}, {1, 2}};
  const kiln_array y = {&energy, KILN_F64, 0, {0}, {0}}, seed = {&one, KILN_F64, 0, {0}, {0}};
  const kiln_array later = {&moved, KILN_F64, 0, {0}, {0}};
  WORKS(kiln_input_gradients(model, &x, &transposed, 1, &y, &seed, 1));
  positions[1][0] += 1e-6;
  WORKS(kiln_run(model, &x, 1, &later, 1));
  CHECK(fabs(columns[0][1]) > 0.01 && fabs((moved - energy) / 1e-6 - columns[0][1]) < 1e-4);
  WORKS(kiln_close(model));
}

static void both_ways_to_train_agree_and_a_saved_run_goes_on(void) {
  // With letters that are not ASCII.
  const char *program = "mod\xC3\xA8le-\xE7\x81\xAB.pt2", *state = "\xC3\xA9tat.safetensors";
  float inputs[4][3] = {{0, 1, 2}, {1, 0, 1}, {2, 1, 0}, {-1, 0, 1}}, wanted[4] = {1, -1, 2, 0}, found[4], own[4];
  const kiln_array x = matrix(inputs, KILN_F32, 4, 3), target = matrix(wanted, KILN_F32, 4, 1);
  const kiln_array y = matrix(found, KILN_F32, 4, 1), other_y = matrix(own, KILN_F32, 4, 1);
  kiln_model *model, *other;
  WORKS(kiln_open(file("surrogate.pt2"), &model));
  WORKS(kiln_set_optimizer(model, KILN_ADAM, 0.02, 0));
  double first, last;
  WORKS(kiln_train(model, &x, 1, KILN_MSE, &target, &first));
  WORKS(kiln_save(model, program));
  WORKS(kiln_save_optimizer(model, state));
  WORKS(kiln_open(program, &other));
  WORKS(kiln_set_optimizer(other, KILN_ADAM, 0.02, 0));
  WORKS(kiln_load_optimizer(other, state));

  for (int step = 0; step < 40; ++step) {
    WORKS(kiln_train(model, &x, 1, KILN_MSE, &target, &last));
    WORKS(kiln_forward(other, &x, 1, &other_y, 1));
    for (int i = 0; i < 4; ++i) own[i] = 2 * (own[i] - wanted[i]) / 4;
    WORKS(kiln_step(other, &other_y, 1));
  }
  CHECK(last < first / 5);
  REFUSES(kiln_step(other, &other_y, 1), "kiln_forward");
  WORKS(kiln_run(model, &x, 1, &y, 1));
  WORKS(kiln_run(other, &x, 1, &other_y, 1));
  for (int i = 0; i < 4; ++i) CHECK(fabsf(found[i] - own[i]) < 1e-4);

  kiln_plan* plan;
  WORKS(kiln_plan_create(model, &x, 1, &y, 1, &plan));
  WORKS(kiln_close(model));
  memset(own, 0, sizeof own);
  WORKS(kiln_plan_run(plan, &x, 1, &other_y, 1));
  for (int i = 0; i < 4; ++i) CHECK(fabsf(found[i] - own[i]) < 1e-5);
  REFUSES(kiln_plan_run(plan, &target, 1, &y, 1), "input 0 has another");
  WORKS(kiln_plan_destroy(plan));
  WORKS(kiln_close(other));
}

static void mistakes_are_errors(void) {
  kiln_model* model;
  REFUSES(kiln_open(NULL, &model), "kiln_open: path is null");
  REFUSES(kiln_open("missing.pt2", &model), "missing.pt2");
  REFUSES(kiln_open_memory("PK\3\4", 4, &model), "memory");
  CHECK(model == NULL);
  REFUSES(kiln_run(model, NULL, 0, NULL, 0), "model is null");
  WORKS(kiln_open(file("surrogate.pt2"), &model));

  float values[6] = {0}, results[2] = {7, 7};
  double loss;
  const kiln_array x = matrix(values, KILN_F32, 2, 3), y = matrix(results, KILN_F32, 2, 1);
  const struct {
    kiln_array input;
    const char* words;
  } wrong[] = {{matrix(NULL, KILN_F32, 2, 3), "null"},
               {matrix(values, 77, 2, 3), "no kiln_dtype"},
               {matrix(values, KILN_NONE, 2, 3), "dtype"},
               {matrix(values, KILN_F32, -2, 3), "-2"},
               {matrix(values, KILN_F32, 3, 2), "[3, 2]"},
               {matrix(values, KILN_I32, 2, 3), "i32"},
               {matrix(values, KILN_F32, 1, 3), "[1, 1]"},
               {{values, KILN_F32, 9, {0}, {0}}, "rank is 9"},
               {{values, KILN_F32, 2, {2, 3}, {-3, 1}}, "negative"}};
  for (size_t i = 0; i < sizeof wrong / sizeof *wrong; ++i)
    REFUSES(kiln_run(model, &wrong[i].input, 1, &y, 1), wrong[i].words);
  const kiln_array overlapping = {results, KILN_F32, 2, {2, 1}, {0, 1}};
  REFUSES(kiln_run(model, &x, 1, &overlapping, 1), "overlap");
  REFUSES(kiln_run(model, NULL, 1, &y, 1), "list of inputs is null");
  REFUSES(kiln_run(model, &x, 1, &y, 2), "from 0 to 1");
  REFUSES(kiln_run(model, &x, 0, &y, 1), "input");
  CHECK(results[0] == 7);

  REFUSES(kiln_train(model, &x, 1, KILN_MSE, &y, &loss), "kiln_set_optimizer");
  REFUSES(kiln_set_optimizer(model, KILN_SGD, NAN, 0), "learning rate");
  WORKS(kiln_set_optimizer(model, KILN_SGD, 0.1, 0));
  REFUSES(kiln_train(model, &x, 1, KILN_MSE, &x, &loss), "the target is f32 [2, 3], but must be f32 [2, 1]");
  REFUSES(kiln_train(model, &x, 1, 9, &y, &loss), "no kiln_loss");
  WORKS(kiln_train(model, &x, 1, KILN_MSE, &y, &loss));
  WORKS(kiln_save_optimizer(model, "sgd.safetensors"));
  WORKS(kiln_set_optimizer(model, KILN_ADAM, 0.1, 0));
  REFUSES(kiln_load_optimizer(model, "sgd.safetensors"), "another optimizer");
  REFUSES(kiln_save(model, "model.onnx"), ".safetensors or .pt2");
  REFUSES(kiln_output(model, 1, NULL), "kiln_output");
  REFUSES(kiln_set_threads(0), "0");
  WORKS(kiln_close(model));
}

int main(int count, char** arguments) {
  CHECK(count == 2);
  folder = arguments[1];
  gradients_are_the_slopes_of_the_output();
  both_ways_to_train_agree_and_a_saved_run_goes_on();
  mistakes_are_errors();
}
