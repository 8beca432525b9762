#include "runtime/algorithms/network.h"

#include <errno.h>
#include <stdlib.h>

#include "runtime/algorithms/plan.h"
#include "runtime/algorithms/sum.h"

/* A round has at most seven actions, and a job at most four times log2(size) rounds. */
enum { FIXED_ACTIONS = 32, ACTIONS_PER_DOUBLING = 28 };

/* What a network needs once it is used. */
struct engine {
  struct layout layout;
  struct task task;
  struct pipeline pipeline;
};

struct network {
  struct network_parts parts;
  struct engine *engine;
};

static bool plan_next(struct task *task, struct job *job) {
  const struct method *method = &task->method;
  struct plan plan;
  plan_begin(&plan, task, job);
  if (job->number == 0 && !method->opens) {
    plan_opening(&plan);
    return true;
  }
  struct piece piece;
  if (!method->walk || !method->walk(task, &piece)) {
    return false;
  }
  plan_route(&plan, piece.root, piece.turn);
  method->plan(&plan, &piece);
  return true;
}

static void engine_close(struct engine *engine) {
  if (engine) {
    pipeline_close(&engine->pipeline);
    free(engine->task.cuts);
    free((void *)engine->task.sources);
    layout_free(&engine->layout);
    free(engine);
  }
}

static flocc_status engine_fill(struct engine *engine, const struct network_parts *parts) {
  TRY(layout_build(parts, &engine->layout));
  const size_t size = (size_t)parts->size;
  const size_t host_size = (size_t)engine->layout.host_size;
  struct task *task = &engine->task;
  task->layout = &engine->layout;
  task->cuts = malloc((size + 1 + 2 * host_size) * sizeof *task->cuts);
  task->sources = (const void **)malloc(size * sizeof *task->sources);
  if (!task->cuts || !task->sources) {
    return error_system(ENOMEM, "cannot plan collectives of %d ranks", parts->size);
  }
  task->counts = task->cuts + size + 1;
  task->displs = task->counts + host_size;

  struct pipeline *pipeline = &engine->pipeline;
  pipeline->group = parts->group;
  pipeline->channel = parts->channel;
  pipeline->task = task;
  pipeline->planner = plan_next;
  return pipeline_open(pipeline,
                       FIXED_ACTIONS + ACTIONS_PER_DOUBLING * (size_t)ceil_log2(parts->size));
}

/* NULL, with the error set, if there is no memory. */
static struct engine *engine_open(const struct network_parts *parts) {
  struct engine *engine = calloc(1, sizeof *engine);
  if (!engine) {
    error_system(ENOMEM, "cannot start a collective between hosts");
  } else if (engine_fill(engine, parts) != FLOCC_OK) {
    engine_close(engine);
    engine = NULL;
  }
  return engine;
}

flocc_status network_open(const struct network_parts *parts, struct network **network) {
  *network = calloc(1, sizeof **network);
  if (!*network) {
    return error_system(ENOMEM, "cannot open a communicator between hosts");
  }
  (*network)->parts = *parts;
  return FLOCC_OK;
}

void network_close(struct network *network) {
  if (network) {
    engine_close(network->engine);
    free(network);
  }
}

flocc_status network_start(struct network *network, const struct call *call) {
  if (!network->engine) {
    network->engine = engine_open(&network->parts);
  }
  struct engine *engine = network->engine;
  if (!engine) {
    return error_last()->status;
  }
  struct task *task = &engine->task;
  task->call = call;
  task->method = method_select(&engine->layout, network->parts.settings, call);
  task->offset = 0;
  task->visit = 0;
  if (call->reducer.stages) {
    sum_prepare(task);
  }
  return pipeline_start(&engine->pipeline, &call->signature, task->method.window,
                        task->method.span);
}

enum step network_step(struct network *network) {
  return pipeline_step(&network->engine->pipeline);
}

uint64_t network_progress(const struct network *network) {
  return network->engine ? network->engine->pipeline.progress : 0;
}
