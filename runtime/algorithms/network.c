#include "runtime/algorithms/network.h"

#include <errno.h>
#include <stdlib.h>

#include "runtime/algorithms/method.h"
#include "runtime/algorithms/sum.h"
#include "runtime/message/staging.h"
#include "shm/schedule.h"

/* A round has at most seven actions, and a task at most four times log2(size) rounds. In an
 * alltoall by host, it may instead send to, and wait for, each rank of another host. */
enum { FIXED_ACTIONS = 32, ACTIONS_PER_DOUBLING = 28, ACTIONS_PER_RANK = 2 };

/* What a network needs once it is used. */
struct engine {
  struct layout layout;
  struct execution execution;
  struct pipeline pipeline;
};

struct network {
  struct network_parts parts;
  struct engine *engine;
};

static bool plan_next(struct execution *execution, struct task *task) {
  const struct method *method = &execution->method;
  struct plan plan;
  plan_begin(&plan, execution, task);
  if (task->number == 0 && !method->opens) {
    plan_opening(&plan);
    return true;
  }
  struct fragment fragment;
  if (!method->walk || !method->walk(execution, &fragment)) {
    return false;
  }
  plan_route(&plan, fragment.root, fragment.turn);
  method->plan(&plan, &fragment);
  return true;
}

static void engine_close(struct engine *engine) {
  if (engine) {
    pipeline_close(&engine->pipeline);
    free(engine->execution.starts);
    free((void *)engine->execution.sources);
    layout_free(&engine->layout);
    free(engine);
  }
}

static flocc_status engine_fill(struct engine *engine, const struct network_parts *parts) {
  TRY(layout_build(parts, &engine->layout));
  const struct layout *layout = &engine->layout;
  const size_t size = (size_t)parts->size;
  const size_t hosts = (size_t)layout->hosts;
  struct execution *execution = &engine->execution;
  execution->layout = layout;
  execution->workers = &parts->group->workers;
  execution->starts = malloc((size + 1 + 2 * (hosts + 1)) * sizeof *execution->starts);
  execution->sources = (const void **)malloc(size * sizeof *execution->sources);
  if (!execution->starts || !execution->sources) {
    return error_system(ENOMEM, "cannot plan collectives of %d ranks", parts->size);
  }
  execution->domain_cuts = execution->starts + size + 1;
  execution->host_cuts = execution->domain_cuts + hosts + 1;

  struct pipeline *pipeline = &engine->pipeline;
  pipeline->group = parts->group;
  pipeline->channel = parts->channel;
  pipeline->execution = execution;
  pipeline->planner = plan_next;
  return pipeline_open(pipeline,
                       FIXED_ACTIONS + ACTIONS_PER_DOUBLING * (size_t)ceil_log2(parts->size) +
                           ACTIONS_PER_RANK * (size_t)(layout->widest_host / layout->host_size));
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

static struct load load_of(const struct execution *execution) {
  const struct method *method = &execution->method;
  /* Several fragments hide each other's waits for their receives. */
  const bool pipelined = method->bandwidth && method->length >= 4 * method->fragment_size;
  return (struct load){.window = method->window,
                       .buffers = (size_t)method->buffers,
                       .span = method->span,
                       .direct = pipelined && execution->call->reducer.stages};
}

static int rank_of_next_host(const struct layout *layout) {
  return layout->ranks[layout->host_start[(layout->host + 1) % layout->hosts]];
}

flocc_status network_start(struct network *network, const struct call *call) {
  if (!network->engine) {
    network->engine = engine_open(&network->parts);
  }
  struct engine *engine = network->engine;
  if (!engine) {
    return error_last()->status;
  }
  struct execution *execution = &engine->execution;
  execution->call = call;
  execution->method = method_select(&engine->layout, network->parts.settings, call);
  execution->offset = 0;
  execution->visit = 0;
  if (call->reducer.stages) {
    sum_prepare(execution);
    execution->reducer.interleave = schedule_interleaves(network->parts.group, call);
    execution->staged =
        execution->method.bandwidth &&
        staging_is_direct(network->parts.channel, rank_of_next_host(&engine->layout));
  }
  return pipeline_start(&engine->pipeline, &call->signature, load_of(execution));
}

enum step network_step(struct network *network) {
  return pipeline_step(&network->engine->pipeline);
}

uint64_t network_progress(const struct network *network) {
  return network->engine ? network->engine->pipeline.progress : 0;
}
